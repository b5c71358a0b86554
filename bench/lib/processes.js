// Starting, pinning and measuring the programs of a benchmark. Figures come from /proc, so this needs Linux.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { existsSync, mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import net from 'node:net';
import { availableParallelism, tmpdir } from 'node:os';
import { delimiter, join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import { sumOf } from '../../test/support/metrics.js';

export const PROXY_CORE = '0';
export const LOAD_CORE = availableParallelism() > 1 ? '1' : '0';
export const SLASHGATE = fileURLToPath(new URL('../../dist/bin/main.js', import.meta.url));
export const scratch = mkdtempSync(join(tmpdir(), 'slashgate-bench-'));

const children = new Set();
process.on('exit', () => {
  for (const child of children) child.kill('SIGKILL');
  rmSync(scratch, { recursive: true, force: true });
});
for (const signal of ['SIGINT', 'SIGTERM']) process.on(signal, () => process.exit(1));

export const program = (name) => [process.execPath, fileURLToPath(new URL(`../programs/${name}.js`, import.meta.url))];

export function installed(name) {
  const folders = [...process.env.PATH.split(delimiter), '/usr/sbin'];
  return folders.map((folder) => join(folder, name)).find(existsSync);
}

export function scratchFile(name, content) {
  writeFileSync(join(scratch, name), content);
  return join(scratch, name);
}

export async function freePort() {
  const server = net.createServer().listen(0, '127.0.0.1');
  await once(server, 'listening');
  const { port } = server.address();
  await once(server.close(), 'close');
  return port;
}

/** `core` may be undefined, to leave the program where the kernel puts it. */
export function start(command, core, options = {}) {
  const [file, ...args] = core !== undefined && installed('taskset') ? ['taskset', '-c', core, ...command] : command;
  const child = spawn(file, args.map(String), { stdio: ['ignore', 'pipe', 'pipe'], ...options });
  child.output = child.errors = '';
  child.stdout.on('data', (data) => (child.output += data));
  child.stderr.on('data', (data) => (child.errors = (child.errors + data).slice(-4000)));
  child.ended = once(child, 'close').then(() => children.delete(child));
  children.add(child);
  return child;
}

export async function stop(child) {
  child.kill('SIGKILL');
  await child.ended;
}

export async function run(command, core) {
  const child = start(command, core);
  await child.ended;
  if (child.exitCode !== 0) throw new Error(`${command.join(' ')} failed: ${child.errors}${child.output}`);
  return child.output;
}

export async function waitFor(what, check, { timeoutMs = 60_000, pollMs = 20 } = {}) {
  for (const deadline = Date.now() + timeoutMs; Date.now() < deadline; await sleep(pollMs)) {
    const value = await check();
    if (value) return value;
  }
  throw new Error(`gave up waiting for ${what}`);
}

export function accepts(port) {
  return new Promise((resolve) => {
    const socket = net.connect(port, '127.0.0.1', () => resolve(Boolean(socket.destroy())));
    socket.on('error', () => resolve(false));
  });
}

export async function startServer(command, core, port, options) {
  const child = start(command, core, options);
  await waitFor(`${command.join(' ')} to listen`, () => {
    if (child.exitCode !== null) throw new Error(`${command.join(' ')} exited: ${child.errors}${child.output}`);
    return accepts(port);
  });
  return child;
}

/** Starts `slashgate serve` on free ports, and waits for /readyz. */
export async function startSlashgate(args, core, nodeArgs = []) {
  const [port, adminPort] = [await freePort(), await freePort()];
  const listen = ['--listen', `127.0.0.1:${port}`, '--admin-listen', `127.0.0.1:${adminPort}`];
  const child = await startServer(
    [process.execPath, ...nodeArgs, SLASHGATE, 'serve', ...listen, ...args],
    core,
    adminPort,
  );
  const admin = `http://127.0.0.1:${adminPort}`;
  await waitFor('/readyz', async () => (await fetch(`${admin}/readyz`)).ok);
  return Object.assign(child, { port, admin, url: `http://127.0.0.1:${port}` });
}

/** User and system time of all threads. */
export function cpuSeconds(pid) {
  const fields = readFileSync(`/proc/${pid}/stat`, 'utf8').split(') ')[1].split(' ');
  return (Number(fields[11]) + Number(fields[12])) / 100;
}

/** `VmRSS` is resident memory now, and `VmHWM` its peak. */
export function memoryMiB(pid, field = 'VmRSS') {
  return Number(new RegExp(`${field}:\\s+(\\d+)`).exec(readFileSync(`/proc/${pid}/status`, 'utf8'))[1]) / 1024;
}

export const descriptors = (pid) => readdirSync(`/proc/${pid}/fd`).length;

/** The sum of a metric over all its labels. It throws for an unknown metric. */
export async function metric(admin, name) {
  return sumOf(await (await fetch(`${admin}/metrics`)).text(), name);
}
