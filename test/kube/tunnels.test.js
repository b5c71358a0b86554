// Port-forward's tunnels against a scripted API server: how they are opened, used again, and ended. test/system/lab has the real one.
import { deepEqual, equal, ok, rejects } from 'node:assert/strict';
import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { buffer, text } from 'node:stream/consumers';
import { finished } from 'node:stream/promises';
import { test } from 'node:test';
import tls from 'node:tls';
import { ClusterApi } from '../../dist/kube/cluster-api.js';
import { retryAfterMsOf } from '../../dist/kube/retry-after.js';
import { streamsOf, TunnelPool } from '../../dist/kube/tunnels/pool.js';
import { ClusterDialer } from '../../dist/transport/cluster-dialer.js';
import { authority } from '../support/certificates.js';
import { FakeCluster } from '../support/fake-cluster.js';
import { controlFrame, refuseUpgrade, TYPE, verbOf, words } from '../support/spdy.js';
import { listen, until } from '../support/wire.js';

const LIMITS = { timeoutMs: 60_000 };
const podNamed = (name, uid) => ({ namespace: 'default', name, uid });

/** Its pods, web-0 and so on, send back what they get. */
async function start(t) {
  const cluster = await FakeCluster.start(t);
  cluster.deploy('web', Array(8).fill(1));
  const forwards = [];
  cluster.onForward = (forward) =>
    forwards.push(forward.on('data', (data) => forward.send(data)).once('data', (data) => (forward.word = `${data}`)));
  const api = new ClusterApi({ kubeconfig: cluster.kubeconfig });
  const pool = new TunnelPool(api);
  t.after(() => {
    pool.close();
    api.close();
  });
  const connect = (name = 'web-0', limits = LIMITS) => pool.connect(podNamed(name), 8080, limits);
  /** Resolves to a connection that has carried something, and its far end. */
  async function used(connecting = connect()) {
    const [stream, word] = [await connecting, randomBytes(8).toString('hex')];
    stream.write(word);
    equal(`${(await once(stream, 'data'))[0]}`, word);
    return [stream.pause(), forwards.find((forward) => forward.word === word)];
  }
  /** From now on handshakes wait, each until its function in the list is called. */
  function holdHandshakes() {
    const held = [];
    cluster.onHandshake = (_, socket) =>
      new Promise((resolve) => held.push(Object.assign(() => resolve(), { socket })));
    return held;
  }
  /** Leaves the pod with one tunnel, and no way to another. */
  async function oneTunnel() {
    await pool.prepare(podNamed('web-0'), LIMITS);
    return holdHandshakes();
  }
  return { cluster, api, pool, forwards, connect, used, holdHandshakes, oneTunnel };
}

const closed = ({ socket }) => until('the close', () => socket.destroyed);
const refusing =
  (verb, ...refusal) =>
  (request, socket) =>
    verbOf(request) === verb && (refuseUpgrade(socket, ...refusal) ?? true);

const FRONTS = {
  'a role with only create': [refusing('get', 403), ['create', 'create']],
  'a role with only get': [refusing('create', 403), ['create', 'get', 'get']],
  'a front that refuses SPDY': [refusing('create', 400), ['create', 'get', 'get']],
  'a front that closes on SPDY': [
    (request, socket) => verbOf(request) === 'create' && socket.end(),
    ['create', 'get', 'get'],
  ],
  'a front that closes after its 101': [
    (request, socket) =>
      verbOf(request) === 'create' && socket.end('HTTP/1.1 101 OK\r\nConnection: Upgrade\r\nUpgrade: SPDY/3.1\r\n\r\n'),
    ['create', 'get', 'get'],
  ],
};

for (const [what, [front, verbs]] of Object.entries(FRONTS)) {
  test(`with ${what}, 2 MiB pass both ways, and what works is remembered`, async (t) => {
    const { cluster, connect, forwards } = await start(t);
    const asked = [];
    cluster.onHandshake = (request, socket) => asked.push(verbOf(request)) && front(request, socket);
    const [stream, sent] = [await connect(), randomBytes(2 << 20)];
    const got = [];
    stream.on('data', (data) => got.push(data)).write(sent);
    await until('the echo', () => got.reduce((sum, { length }) => sum + length, 0) >= sent.length);
    ok(Buffer.concat(got).equals(sent));
    equal(forwards[0].port, 8080);
    await until('a spare', () => cluster.tunnels.length === 2);
    deepEqual(asked, verbs);
  });
}

test('when both ways are shut, a missing right is what is told, and a pod that is gone is asked for once', async (t) => {
  const { cluster, connect } = await start(t);
  await rejects(connect('none'), { statusCode: 404, code: undefined });
  equal(cluster.handshakes.length, 1);
  cluster.forbidden.add('portforward');
  cluster.onHandshake = refusing('create', 400);
  await rejects(connect(), { statusCode: 403, code: 'ENOTSUP', message: /portforward is forbidden/ });
});

test('one tunnel carries connection after connection, whichever side closes, and none hears of the last', async (t) => {
  const { cluster, connect, used, oneTunnel } = await start(t);
  await oneTunnel();
  const [first, far] = await used();
  const waiting = connect();
  far.send('bye');
  far.close();
  equal(await text(first), 'bye');
  const [second, left] = await used(waiting);
  second.destroy();
  const [third, last] = await used();
  ok(left.hasEnded);
  left.send('late');
  left.close('read: connection reset by peer');
  last.send('mine');
  last.close();
  equal(await text(third), 'mine');
  equal(cluster.tunnels.length, 1);
});

test('a spare is opened for the next connection, and a new pod of the same name gets tunnels of its own', async (t) => {
  const { cluster, pool, used, holdHandshakes } = await start(t);
  await used();
  await until('a spare', () => cluster.tunnels.length === 2);
  holdHandshakes();
  const [, far] = await used();
  equal(far.tunnel, cluster.tunnels[1]);
  cluster.onHandshake = () => false;
  await pool.prepare(podNamed('web-1', 'old'), LIMITS);
  const old = cluster.tunnels.at(-1);
  const [, other] = await used(pool.connect(podNamed('web-1', 'new'), 8080, LIMITS));
  ok(other.tunnel !== old);
});

const UNFIT = {
  'holds data that no pod reads': (stream, { tunnel }) => {
    tunnel.hasBlockedWorker = true;
    stream.destroy();
    return until('its pings', () => tunnel.pings >= 10);
  },
  'goes on with a download': (stream, far) => {
    stream.destroy();
    far.send('x'.repeat(1 << 20));
    return closed(far.tunnel);
  },
  'is going away': (stream, far) => {
    far.tunnel.socket.write(controlFrame(TYPE.GOAWAY, words(0, 0)));
    far.close();
    return Promise.all([text(stream), closed(far.tunnel)]);
  },
};

for (const [what, spoil] of Object.entries(UNFIT)) {
  test(`a tunnel that ${what} is not used again`, async (t) => {
    const { cluster, connect, used, oneTunnel } = await start(t);
    const held = await oneTunnel();
    await spoil(...(await used()));
    const next = used(connect());
    await until('another handshake', () => held.length > 1);
    for (const pass of held) pass();
    ok((await next)[1].tunnel !== cluster.tunnels[0]);
  });
}

const reset = (id) => controlFrame(TYPE.RST_STREAM, words(id, 5));
const ENDINGS = {
  "the pod's reset, told after the data's end": (far) => far.close('read: connection reset by peer'),
  'a reset of both streams': (far) => far.tunnel.socket.write(Buffer.concat([reset(far.dataId), reset(far.errorId)])),
  'a close of the tunnel': (far) => far.tunnel.socket.end(),
  'bytes that are no frame': (far) => far.tunnel.socket.write(Buffer.alloc(8, 0xff)),
};

for (const [what, end] of Object.entries(ENDINGS)) {
  test(`${what} is an error, after all that came before it`, async (t) => {
    const { used } = await start(t);
    const [stream, far] = await used();
    far.send('part');
    end(far);
    await closed(far.tunnel);
    let got = '';
    await rejects(finished(stream.on('data', (data) => (got += data)).resume()), { code: 'ECONNRESET' });
    equal(got, 'part');
  });
}

test("before the pod's first byte, a refusal is told apart from a runtime that does not forward", async (t) => {
  const { cluster, connect } = await start(t);
  for (const [reason, code] of [
    ['failed to connect to localhost:8080 inside namespace', 'ECONNREFUSED'],
    ['network namespace for sandbox "a1" is closed', 'ECONNREFUSED'],
    ['read: connection reset by peer', 'ECONNRESET'],
    ['not implemented', 'ENOTSUP'],
    ['', 'ENOTSUP'],
  ]) {
    cluster.onForward = (forward) => forward.close(reason) ?? true;
    await rejects(text(await connect()), { code }, reason);
  }
});

test("a client's half-close is held back while the pod may go on, and the pod's own close is then a clean end", async (t) => {
  const { used } = await start(t);
  t.mock.timers.enable({ apis: ['setTimeout'] });
  const [stream, far] = await used();
  await once(stream.end('question'), 'finish');
  equal(`${(await once(stream.resume(), 'data'))[0]}`, 'question');
  const rest = text(stream);
  equal(far.hasEnded, false);
  far.send('answer');
  far.close();
  equal(await rest, 'answer');
});

test('a TLS socket that is read late still gives the whole of what a pod sent before it closed', async (t) => {
  const cluster = await FakeCluster.start(t);
  // The TLS socket takes all of this unread, so the connection beneath it comes to its end.
  const sent = randomBytes(10_000);
  const server = tls.createServer(await (await authority()).issue(), (socket) => socket.end(sent));
  cluster.deploy('web', [await listen(t, server)]);
  const streams = streamsOf(new ClusterApi({ kubeconfig: cluster.kubeconfig }));
  t.after(() => streams.close());
  const peer = { host: '127.0.0.1', port: 8443, via: podNamed('web-0'), tls: { verify: false } };
  const socket = await new Promise((resolve) => new ClusterDialer(undefined, streams, 60_000).dial(peer, resolve));
  await until('the end of its connection', () => cluster.tunnels[0].forwards[0].hasEnded);
  ok((await buffer(socket)).equals(sent));
});

test('tunnels are pinged and answer pings, and only one without a connection is given up for its silence', async (t) => {
  const { cluster, used, holdHandshakes } = await start(t);
  t.mock.timers.enable({ apis: ['setInterval', 'Date'] });
  const [stream, far] = await used();
  await until('a spare', () => cluster.tunnels.length === 2);
  const [busy, spare] = cluster.tunnels;
  spare.socket.write(controlFrame(TYPE.PING, words(2)));
  await until('the answer', () => spare.pongs.includes(2));
  const before = busy.pings;
  t.mock.timers.tick(5000);
  await until('the pings', () => busy.pings === before + 1 && spare.pings === 1);
  holdHandshakes();
  t.mock.timers.tick(20_000);
  await closed(spare);
  far.send('still');
  far.close();
  equal(await text(stream), 'still');
});

test('8 tunnels to a pod and 32 in all are opened at once, and the other connections get their turn', async (t) => {
  const { cluster, connect, used, holdHandshakes } = await start(t);
  const held = holdHandshakes();
  const many = (name) => Array.from({ length: 10 }, () => used(connect(name)));
  const all = many('web-0');
  await until('8 handshakes', () => held.length === 8);
  all.push(...[1, 2, 3, 4].flatMap((i) => many(`web-${i}`)));
  await until('32 handshakes', () => held.length === 32);
  // A handshake too many would have come before the answer to this.
  await rejects(
    new ClusterApi({ kubeconfig: cluster.kubeconfig }).get('/version', AbortSignal.timeout(60_000)),
    SyntaxError,
  );
  deepEqual([held.length, cluster.handshakes.filter((pod) => pod === 'web-0').length], [32, 8]);
  cluster.onHandshake = () => false;
  for (const pass of held) pass();
  equal(new Set((await Promise.all(all)).map(([, { tunnel }]) => tunnel)).size, 50);
});

test('connections that wait fail together if every handshake does, and not for one', async (t) => {
  const { cluster, connect, used, holdHandshakes } = await start(t);
  await Promise.all(Array.from({ length: 50 }, () => rejects(connect('none'), { statusCode: 404 })));
  equal(cluster.handshakes.length, 8);
  const held = holdHandshakes();
  const all = Array.from({ length: 12 }, () => used());
  await until('the handshakes', () => held.length === 8);
  const { socket } = held.shift();
  refuseUpgrade(socket, 404, '{"message":"not found"}');
  await once(socket.resume(), 'close');
  cluster.onHandshake = () => false;
  for (const pass of held) pass();
  await Promise.all(all);
});

test('a connection that leaves the queue is not made, and closing the pool ends the wait of the others', async (t) => {
  const { pool, connect, used, forwards, oneTunnel } = await start(t);
  await oneTunnel();
  const [first] = await used();
  const leaving = new AbortController();
  const [left, next, last] = [connect('web-0', { ...LIMITS, signal: leaving.signal }), connect(), connect()];
  await new Promise(setImmediate);
  leaving.abort(new Error('it left'));
  await rejects(left, /it left/);
  first.destroy();
  const [second, far] = await used(next);
  equal(forwards.length, 2);
  pool.close();
  await rejects(last, /have been closed/);
  second.destroy();
  await closed(far.tunnel);
});

test('a 429 is tried again after its Retry-After, for a tunnel and for a list, unless that is too far off', async (t) => {
  const { cluster, api, pool, connect, used } = await start(t);
  await pool.prepare(podNamed('web-1'), LIMITS);
  const tries = { tunnel: [], list: [] };
  const isFirst = (times) => times.push(performance.now()) === 1;
  cluster.onHandshake = (_, socket) =>
    isFirst(tries.tunnel) && (refuseUpgrade(socket, 429, '', 'Retry-After: 2') ?? true);
  cluster.answer = (_, reply) => reply.writeHead(isFirst(tries.list) ? 429 : 200, { 'retry-after': 2 }).end('{}');
  await Promise.all([used(), api.get('/version', AbortSignal.timeout(60_000))]);
  for (const [first, second] of Object.values(tries)) ok(second - first > 1900);
  // The limit may be on open tunnels, so one that idled has made room.
  await closed(cluster.tunnels[0]);

  cluster.onHandshake = refusing('create', 429, 'quota', 'Retry-After: 3600');
  cluster.answer = (_, reply) => reply.writeHead(429, { 'retry-after': 3600 }).end('{}');
  await rejects(connect(), { statusCode: 429, message: /quota/ });
  await rejects(api.get('/version', AbortSignal.timeout(60_000)), { statusCode: 429 });
  ok(retryAfterMsOf(new Date(Date.now() + 3_600_000).toUTCString()) > 3_000_000);
  deepEqual(['soon', '', undefined].map(retryAfterMsOf), [0, 0, 0]);
});
