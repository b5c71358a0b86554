import { execFileSync, spawnSync } from 'node:child_process';

export function childrenOf({ pid }) {
  const rows = `${execFileSync('ps', ['-A', '-o', 'pid=,ppid='])}`.trim().split('\n');
  return rows
    .map((row) => row.trim().split(/\s+/).map(Number))
    .flatMap(([child, parent]) => (parent === pid ? [child] : []));
}

/** A process that has ended but is not yet reaped does not count. */
export const isRunning = (pid) => /^\s*[^\sZ]/.test(`${spawnSync('ps', ['-o', 'stat=', '-p', `${pid}`]).stdout}`);

/** Stops a process until the end of the test. Returns the function that lets it go on sooner. */
export function freeze(t, pid) {
  const thaw = () => isRunning(pid) && process.kill(pid, 'SIGCONT');
  process.kill(pid, 'SIGSTOP');
  t.after(thaw);
  return thaw;
}
