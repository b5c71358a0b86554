// What the system lets this process use.
import { readFileSync } from 'node:fs';
import { availableParallelism } from 'node:os';
import { dirname } from 'node:path';

function readOrEmpty(path: string): string {
  try {
    return readFileSync(path, 'utf8').trim();
  } catch {
    return '';
  }
}

/** The cores that this process may use, within a container's CPU limit, which Node 20 does not look at. */
export function usableCores(read = readOrEmpty): number {
  const limits = [`${read('/sys/fs/cgroup/cpu/cpu.cfs_quota_us')} ${read('/sys/fs/cgroup/cpu/cpu.cfs_period_us')}`];
  // With cgroups v2 a limit on any group above this process's own applies too.
  for (let group = /^0::(\/.*)$/m.exec(read('/proc/self/cgroup'))?.[1] ?? '/'; ; group = dirname(group)) {
    limits.push(read(`/sys/fs/cgroup${group === '/' ? '' : group}/cpu.max`));
    if (group === '/') break;
  }
  const cores = limits.map((limit) => limit.split(' ').map(Number)).map(([quota = 0, period = 0]) => quota / period);
  return Math.min(availableParallelism(), ...cores.filter((share) => share > 0).map(Math.ceil));
}

/** The limit on open files, which Node has raised to the hard limit. Only Linux reports it. */
export function descriptorLimit(): number | undefined {
  return Number(/^Max open files +(\d+)/m.exec(readOrEmpty('/proc/self/limits'))?.[1]) || undefined;
}
