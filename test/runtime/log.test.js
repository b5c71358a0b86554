// The log with a reader that is slow, stopped or gone, on each kind of stderr.
import { deepEqual, equal, match, ok } from 'node:assert/strict';
import { execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import { closeSync, constants, existsSync, openSync, readFileSync } from 'node:fs';
import http from 'node:http';
import net from 'node:net';
import { join } from 'node:path';
import { test } from 'node:test';
import { FREE_PORTS, MAIN, ROOT, serve } from '../support/cli.js';
import { needing } from '../support/programs.js';
import { Driver, P, tempFile, tempFolder } from '../support/rig.js';
import { listen, until } from '../support/wire.js';
import { freeze } from '../support/workers.js';

const DROPPED = 'slashgate_log_lines_dropped_total';
/** With the long path, twice what the backlog holds. */
const MANY = 300;
const LONG_PATH = `${P}/${'x'.repeat(30_000)}`;

async function flagsFor(t) {
  const backend = http.createServer({ maxHeaderSize: 65_536 }, (_, reply) => reply.end());
  return ['--service', `web=http://127.0.0.1:${await listen(t, backend)}`, '--access-log'];
}

/** Starts a program that runs a gateway. `child.out` is all that it prints. */
async function start(t, [file, ...args], stdio) {
  const child = Object.assign(spawn(file, args, { stdio }), { out: '' });
  const exited = once(child, 'exit').then(([code]) => code);
  t.after(() => child.kill('SIGKILL'));
  child.stdout.on('data', (data) => (child.out += data));
  const [, url, adminUrl] = await until(
    'the banner',
    () => /listening on (\S+).*metrics: (\S+)\/\s/s.exec(child.out),
    60_000,
  );
  return Object.assign(new Driver(url, adminUrl), { child, exited });
}

async function serveWith(t, stderr, ...flags) {
  const command = [process.execPath, MAIN, 'serve', ...FREE_PORTS, ...(await flagsFor(t)), ...flags];
  return start(t, command, ['ignore', 'pipe', stderr]);
}

/** Nothing is taken from it until `read`, which returns a function for the text so far. */
function fifo(t) {
  const path = join(tempFolder(t), 'log');
  execFileSync('mkfifo', [path]);
  const readEnd = openSync(path, constants.O_RDONLY | constants.O_NONBLOCK);
  const fd = openSync(path, 'w');
  t.after(() => closeSync(fd));
  const read = () => {
    let text = '';
    const socket = new net.Socket({ fd: readEnd, writable: false }).on('data', (data) => (text += data));
    t.after(() => socket.destroy());
    return () => text;
  };
  return { fd, read, hangUp: () => closeSync(readEnd) };
}

/** Sends requests on one connection, which a second call uses again. */
async function ask(g, count, path = LONG_PATH) {
  g.agent ??= new http.Agent({ keepAlive: true });
  for (let i = 0; i < count; i++) {
    const [reply] = await once(
      http.get(g.url + path, { agent: g.agent, signal: AbortSignal.timeout(15_000) }),
      'response',
    );
    await reply.toArray();
    equal(reply.statusCode, 200);
  }
}

const linesIn = (text) =>
  text
    .split('\n')
    .slice(0, -1)
    .map((line) => JSON.parse(line));
const requestsIn = (text) => linesIn(text).filter(({ msg }) => msg === 'request').length;

/** Every request is in the log, or in both the metric and the lines about a gap. */
async function accountedFor(g, requests, log) {
  await until('the line about the gap', () => /"dropped".*\n/.test(log()));
  const told = () => linesIn(log()).reduce((sum, { dropped = 0 }) => sum + dropped, 0);
  await until('all lines', () => requestsIn(log()) + told() === requests);
  equal(await g.metric(DROPPED), told());
}

for (const workers of ['--workers=1', '--workers=2']) {
  test(`what nobody reads is dropped and counted (${workers})`, async (t) => {
    const log = fifo(t);
    const g = await serveWith(t, log.fd, workers);
    await ask(g, MANY);
    ok((await g.metric(DROPPED)) > 0);
    await accountedFor(g, MANY, log.read());
  });

  test(`a late reader gets every line at shutdown (${workers})`, async (t) => {
    const log = fifo(t);
    const g = await serveWith(t, log.fd, workers);
    await ask(g, 50);
    g.child.kill('SIGTERM');
    await until('the gateway to close', () => fetch(`${g.adminUrl}/livez`).then(() => false, Boolean));
    const text = log.read();
    equal(await g.exited, 0);
    await until('the last line', () => text().includes('stopping'));
    equal(requestsIn(text()), 50);
  });
}

test('a worker drops and counts the lines that the primary does not take', async (t) => {
  const g = await serve(t, [...(await flagsFor(t)), '--workers=2']);
  await ask(g, 1);
  const thaw = freeze(t, g.child.pid);
  await ask(g, MANY);
  thaw();
  await accountedFor(g, MANY + 1, () => g.child.err);
  ok(linesIn(g.child.err).some(({ dropped, worker }) => dropped && worker));
});

test('a reader that has stopped does not prevent the exit', async (t) => {
  const g = await serveWith(t, fifo(t).fd);
  await ask(g, 50);
  g.child.kill('SIGTERM');
  equal(await g.exited, 0);
});

test('lines for a reader that is gone are counted', async (t) => {
  const log = fifo(t);
  const g = await serveWith(t, log.fd);
  log.hangUp();
  await ask(g, 5);
  await until('the count', async () => (await g.metric(DROPPED)) >= 5);
});

test('lines for a full disk are counted', { skip: !existsSync('/dev/full') }, async (t) => {
  const g = await serveWith(t, openSync('/dev/full', 'w'));
  await ask(g, 5);
  await until('the count', async () => (await g.metric(DROPPED)) >= 5);
});

test('a file gets every line, in order', async (t) => {
  const path = tempFile(t, 'log', '');
  const g = await serveWith(t, openSync(path, 'w'));
  await ask(g, MANY);
  g.child.kill('SIGTERM');
  await g.exited;
  const messages = linesIn(readFileSync(path, 'utf8')).map(({ msg }) => msg.split(';')[0]);
  deepEqual(messages, ['listening', ...Array(MANY).fill('request'), 'stopping']);
});

test('a program that calls process.exit loses no line, in a file or a pipe', async (t) => {
  const program = `import { stderrLogger } from ${JSON.stringify(`${ROOT}dist/runtime/log.js`)};
      for (let i = 0; i < 100; i++) stderrLogger().info({}, 'request');
      process.exit();`;
  const path = tempFile(t, 'log', '');
  const runWith = (stderr) =>
    spawn(process.execPath, ['--input-type=module', '-e', program], { stdio: ['ignore', 'ignore', stderr] });
  await once(runWith(openSync(path, 'w')), 'exit');
  const piped = (await runWith('pipe').stderr.toArray()).join('');
  deepEqual([requestsIn(readFileSync(path, 'utf8')), requestsIn(piped)], [100, 100]);
});

const onLinux = process.platform === 'linux' ? needing('script') : { skip: "it needs Linux's script" };
test('a terminal that is paused holds up no request', onLinux, async (t) => {
  const [CONTROL_C, CONTROL_Q, CONTROL_S] = ['\x03', '\x11', '\x13'];
  const command = [process.execPath, MAIN, 'serve', ...FREE_PORTS, ...(await flagsFor(t))].map((word) => `'${word}'`);
  const g = await start(t, ['script', '-qec', `exec ${command.join(' ')}`, '/dev/null'], 'pipe');
  g.child.stdin.write(CONTROL_S);
  await until('dropped lines', () => ask(g, 50).then(() => g.metric(DROPPED)));
  g.child.stdin.write(CONTROL_Q);
  await until('the line about the gap', () => g.child.out.includes('dropped='));
  match(g.child.out, /WARN.* log lines were dropped/);
  g.child.stdin.write(CONTROL_C);
  equal(await g.exited, 0);
});
