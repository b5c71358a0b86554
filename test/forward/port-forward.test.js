// Connections through `slashgate port-forward`, against a scripted API server. test/system/lab has the real one.
import { deepEqual, equal, ok } from 'node:assert/strict';
import { once } from 'node:events';
import net from 'node:net';
import { test } from 'node:test';
import { setTimeout as sleep } from 'node:timers/promises';
import { forwarding, forwardingHere, lineFrom } from '../support/forwarding.js';
import { answer, pod, ScriptedPods, service } from '../support/scripted-pods.js';
import { until } from '../support/wire.js';

const MIB = 2 ** 20;
const DELETING = { deletionTimestamp: '2020-01-01T00:00:00Z' };

/** Forwards to the service "web", and resolves once it is watched. */
async function forwardTo(t, pods, args = ['svc/web', ':80'], start = forwardingHere) {
  const cluster = await ScriptedPods.start(t, [service('web'), ...pods]);
  const child = await start(t, args, { env: cluster.env });
  await until('the watches', () => cluster.watchCount === (args[0] === 'svc/web' ? 2 : 1));
  cluster.asked.length = 0;
  return { cluster, child };
}

const untilAnswer = (child, wanted) => until(wanted, async () => (await child.ask()) === wanted);

test('connections stay with a ready pod, cost no list, and follow pods and the selector', async (t) => {
  const c = pod('c');
  const { cluster, child } = await forwardTo(t, [pod('a', { ready: false }), pod('b', DELETING), c, pod('d')]);
  const open = child.connect();
  equal(await child.ask(), 'c 8080 who');
  cluster.set(pod('a', { port: 9000 }));
  equal(await child.ask(), 'c 8080 who');
  cluster.set(pod('c', { ...c.metadata, ...DELETING }));
  await untilAnswer(child, 'a 9000 who');
  deepEqual(new Set(cluster.asked.filter((what) => !what.startsWith('tunnel'))), new Set(['connect c', 'connect a']));
  cluster.set(pod('other', { app: 'other' }), service('web', { selector: { app: 'other' } }));
  await untilAnswer(child, 'other 8080 who');
  await until(
    "the old selector's watch to end",
    () => cluster.asked.includes('watch pods') && cluster.watchCount === 2,
  );
  open.write('still\n');
  equal(await lineFrom(open), 'c 8080 still');
});

test('without the right to watch, each connection reads the pods anew', async (t) => {
  const cluster = await ScriptedPods.start(t, [service('web'), pod('a')]);
  cluster.refusals = { 'list services': 403, 'watch pods': 403 };
  const child = await forwardingHere(t, ['svc/web', ':80'], { env: cluster.env });
  equal(await child.ask(), 'a 8080 who');
  cluster.set(pod('a', { ready: false }), pod('b'));
  equal(await child.ask(), 'b 8080 who');
  equal(cluster.asked.filter((what) => what === 'watch pods').length, 1);
});

test('a pod that is gone is replaced even if the watch says nothing', async (t) => {
  const { cluster, child } = await forwardTo(t, [pod('a')]);
  cluster.announcing = false;
  cluster.remove('pods/a');
  cluster.set(pod('b'));
  equal(await child.ask(), 'b 8080 who');
});

test('a connection waits for a pod, for a service that is made again, and for the API server', async (t) => {
  const { cluster, child } = await forwardTo(t, [pod('a')]);
  const waits = async (reason, mend) => {
    const reply = child.ask();
    await child.untilOutput(RegExp(`a connection for ${child.ports[0]} waits for service/web: ${reason}`));
    mend();
    equal(await reply, 'b 8080 who');
  };
  cluster.remove('pods/a');
  await waits('no pod matches', () => cluster.set(pod('b')));
  cluster.refusals = { 'tunnel b': 502 };
  cluster.set(pod('b'));
  await waits('pod b, port 8080: .*502', () => (cluster.refusals = {}));
  cluster.remove('services/web');
  cluster.refusals = { 'tunnel b': 502 };
  cluster.set(pod('b'));
  await waits('not found', () => Object.assign(cluster, { refusals: {} }).set(service('web')));
  await waits('.*(ECONN|closed)', cluster.goAway());
});

test('a named pod that refuses while it is deleted is waited for', async (t) => {
  const { cluster, child } = await forwardTo(t, [pod('a', DELETING)], ['a', ':http']);
  equal(await child.ask(), 'a 8080 who');
  cluster.onForward = (forward) => (forward.port === 8080 ? forward.refuse() : answer(forward));
  const reply = child.ask();
  await child.untilOutput(/waits for pod\/a: it is being deleted/);
  cluster.set(pod('a', { port: 9000 }));
  equal(await reply, 'a 9000 who');
});

test('a connection is reset when its wait is over or a right is lost, and the next one works', async (t) => {
  const { cluster, child } = await forwardTo(
    t,
    [pod('a')],
    ['svc/web', ':80', '--pod-running-timeout=200ms'],
    forwarding,
  );
  cluster.remove('pods/a');
  equal(await child.ask(), 'ECONNRESET');
  await child.untilOutput(/to service\/web failed: .*; gave up after --pod-running-timeout 200ms\n/);
  cluster.set(pod('b'));
  Object.assign(cluster, { refusals: { 'tunnel b': 403 }, message: 'no\x1b[2J' });
  equal(await child.ask(), 'ECONNRESET');
  await child.untilOutput(/to service\/web failed: .*no\\x1b\[2J\n/);
  cluster.refusals = {};
  equal(await child.ask(), 'b 8080 who');
});

test("after a refusal the client's bytes and its end go to the next pod, once", async (t) => {
  const { cluster, child } = await forwardTo(t, [pod('a'), pod('b'), pod('c', { port: 9000 })]);
  cluster.refusals = { 'tunnel b': 500 };
  cluster.onForward = (forward) =>
    forward.name === 'a' ? forward.once('data', () => forward.refuse()) : answer(forward);
  const client = child.connect();
  const line = Array.from({ length: 50_000 }, (_, i) => i).join();
  client.socket.end(`${line}\n`);
  await client.untilClosed();
  ok(client.text === `c 9000 ${line}\n`);
  ok(cluster.forwards[1].hasEnded);
  await child.ask();
  deepEqual(
    cluster.forwards.map(({ name }) => name),
    ['a', 'c', 'c'],
  );
});

test('a connection that every pod refuses is reset without a wait', async (t) => {
  const { cluster, child } = await forwardTo(t, [pod('a'), pod('b')]);
  cluster.onForward = (forward) => forward.refuse();
  equal(await child.ask(), 'ECONNRESET');
  await child.untilOutput(/failed: pod a, port 8080: the pod refused the connection\n/);
  equal(cluster.forwards.length, 2);
});

for (const [what, size, end] of [
  ['a reset', 1, (forward) => forward.close('read: connection reset by peer')],
  ['a lost tunnel', 1, (forward) => forward.tunnel.socket.destroy()],
  ['a refusal of more than is kept', MIB + 1, (forward) => forward.refuse()],
]) {
  test(`${what} resets the client, and nothing is sent again`, async (t) => {
    const { cluster, child } = await forwardTo(t, [pod('a'), pod('b')]);
    const client = child.connect();
    client.write('x'.repeat(size));
    await until('the bytes', () => cluster.forwards[0]?.text.length === size);
    end(cluster.forwards[0]);
    equal(await lineFrom(client), 'ECONNRESET');
    equal(cluster.forwards.length, 1);
    equal(await child.ask(), 'a 8080 who');
  });
}

test("a pod may speak first, its close is a close, and a client's reset reaches the pod", async (t) => {
  const { cluster, child } = await forwardTo(t, [pod('a')]);
  cluster.onForward = (forward) => forward.send('hello\n');
  const first = child.connect();
  equal(await lineFrom(first), 'hello');
  cluster.forwards[0].close();
  await first.untilClosed();
  equal(first.error, undefined);
  const second = child.connect();
  await lineFrom(second);
  second.socket.resetAndDestroy();
  await once(cluster.forwards[1], 'end');
  equal(child.err, '');
});

test('a client that half-closes is reset if the runtime cuts the reply, and that is not reported', async (t) => {
  const { cluster, child } = await forwardTo(t, [pod('a')]);
  // As containerd, which tells the pod nothing, and ends the streams a second later.
  cluster.onForward = (forward) => forward.on('end', () => setTimeout(() => forward.close(), 1000)).send('part');
  const client = child.connect();
  client.socket.end('question');
  await client.untilClosed();
  deepEqual([client.text, client.error?.code, child.err], ['part', 'ECONNRESET', '']);
});

test('a side that does not read holds up the other', async (t) => {
  const { cluster, child } = await forwardTo(t, [pod('a')]);
  const [piece, pieces] = ['x'.repeat(MIB), 128];
  cluster.onForward = (forward) => forward.removeAllListeners('data').tunnel.socket.pause();
  const client = net.connect(child.ports[0], '127.0.0.1').on('error', () => {});
  const forward = await until('the connection', () => cluster.forwards[0]);
  for (const [write, resume] of [
    [(done) => client.write(piece, done), () => forward.tunnel.socket.resume()],
    [(done) => forward.send(piece, done), () => client.resume()],
  ]) {
    let written = 0;
    const writing = (async () => {
      for (; written < pieces; written++) await new Promise(write);
    })();
    for (let before; before !== written; await sleep(300)) before = written;
    ok(written < pieces / 2, `${written} MiB were taken`);
    resume();
    await writing;
  }
  await until('every byte', () => client.bytesRead === pieces * MIB);
});

for (const signal of ['SIGINT', 'SIGTERM']) {
  test(`it outlives the reader of its output, and ${signal} resets its connections and ends it with 0`, async (t) => {
    const { child } = await forwardTo(t, [pod('a')], undefined, forwarding);
    child.stdout.destroy();
    await child.ask();
    const client = child.connect();
    client.write('who\n');
    equal(await lineFrom(client), 'a 8080 who');
    child.kill(signal);
    await client.untilClosed();
    deepEqual([await child.ended, client.error?.code], [0, 'ECONNRESET']);
  });
}
