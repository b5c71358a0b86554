import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { fileURLToPath } from 'node:url';
import { Driver } from './rig.js';
import { until } from './wire.js';

export const ROOT = fileURLToPath(new URL('../..', import.meta.url));
export const MAIN = `${ROOT}dist/bin/main.js`;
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
  child.untilOutput = (pattern, timeoutMs = 60_000) =>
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

let runsHere = 0;

/**
 * As `slashgate`, but in this process, where a command costs a twentieth of the time. It suits one that reads no input
 * or variable, prints with `console`, and leaves nothing open. Only one may run at a time.
 */
export async function slashgateHere(t, args) {
  const result = { code: 0, out: '', err: '' };
  const { argv } = process;
  const mocks = [
    t.mock.method(console, 'log', (line) => (result.out += `${line}\n`)),
    t.mock.method(console, 'error', (line) => (result.err += `${line}\n`)),
    t.mock.method(process.stderr, 'write', (text, done) => {
      result.err += text;
      done?.();
    }),
    t.mock.method(process, 'exit', (code) => (result.code = code)),
    // The command's handlers for signals and errors would outlast it.
    ...[process, process.stdout].map((emitter) => t.mock.method(emitter, 'on', () => emitter)),
  ];
  process.argv = [process.execPath, MAIN, ...args];
  try {
    // With a new query this one module runs again, and those that it imports stay loaded. The bundle would run only once.
    const { finished } = await import(`../../dist/cli/main.js?${runsHere++}`);
    await finished;
  } finally {
    process.argv = argv;
    for (const { mock } of mocks) mock.restore();
  }
  return result;
}
