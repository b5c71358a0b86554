import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { fileURLToPath } from 'node:url';
import { Driver } from './rig.js';
import { until } from './wire.js';

export const ROOT = fileURLToPath(new URL('../..', import.meta.url));
export const MAIN = `${ROOT}dist/cli/main.js`;
export const FREE_PORTS = ['--listen', '127.0.0.1:0', '--admin-listen', '127.0.0.1:0'];

/** Starts a program, which is killed after the test. `ended` resolves to its exit code. */
export function launch(t, [file, ...args], { env, input, ...options } = {}) {
  const child = spawn(file, args, {
    cwd: ROOT,
    env: { ...process.env, NODE_TEST_CONTEXT: undefined, ...env },
    ...options,
  });
  Object.assign(child, { out: '', err: '', ended: once(child, 'close').then(([code]) => code) });
  child.stdout.on('data', (data) => (child.out += data));
  child.stderr.on('data', (data) => (child.err += data));
  child.stdin.on('error', () => {}).end(input);
  child.untilOutput = (pattern, timeoutMs) =>
    until(
      `${file} to print ${pattern}`,
      () => {
        const found = pattern.exec(child.out + child.err);
        if (!found && child.exitCode !== null) throw new Error(`${file} exited: ${child.out}${child.err}`);
        return found;
      },
      timeoutMs,
    );
  t.after(() => child.kill('SIGKILL'));
  return child;
}

export async function run(t, command, options) {
  const child = launch(t, command, options);
  return { code: await child.ended, out: child.out, err: child.err };
}

export const slashgate = (t, args, options) => run(t, [process.execPath, MAIN, ...args], options);

/** A driver for the gateway that `child` is, once it has printed its addresses. */
export async function drive(t, child, { backend, ca } = {}) {
  const [, url] = await child.untilOutput(/listening on (\S+)\n/);
  const [, adminUrl] = await child.untilOutput(/metrics: (\S+)\/\n/);
  const driver = Object.assign(new Driver(url, adminUrl, ca), { child, backend });
  t.after(() => {
    for (const client of driver.clients) client.socket.destroy();
  });
  return driver;
}

/** `slashgate serve` as a process of its own, on free ports. */
export function serve(t, args, { backend, ca, command = 'serve', ...options } = {}) {
  return drive(t, launch(t, [process.execPath, MAIN, command, ...FREE_PORTS, ...args], options), { backend, ca });
}
