// One client may use all of a limit, and gives way when another asks. Clients are told apart by loopback addresses.
import { deepEqual, equal, match, ok, rejects } from 'node:assert/strict';
import http from 'node:http';
import net from 'node:net';
import { test } from 'node:test';
import { ClusterReview } from '../../dist/access/cluster-review.js';
import { drive, FREE_PORTS, launch, MAIN, serve } from '../support/cli.js';
import { frameClient, headersFrame } from '../support/frames.js';
import { connectHttp2, request2 } from '../support/http2.js';
import { mountedRig } from '../support/mounted.js';
import { P, rig, secureRig, tempFile } from '../support/rig.js';
import { Backend, CHUNKED, chunk, listen, Peer, response, responseHead, UPGRADE, until } from '../support/wire.js';

const skip = process.platform !== 'linux';
const times = (count, make) => Array.from({ length: count }, (_, i) => make(i));
const from = (g, host) => ({ client: g.connect({ localAddress: `127.0.0.${host}` }) });
const statusesOf = (clients) => clients.map((client) => client.reply()?.status);

function connectToAdmin(g, localAddress) {
  const client = new Peer(net.connect({ port: new URL(g.adminUrl).port, host: '127.0.0.1', localAddress }));
  g.clients.push(client);
  return client;
}

/** It answers all but `/hold` and `/stream`. */
function holdingBackend(t) {
  const answers = { '/hold': () => {}, '/stream': () => responseHead('200 OK', [CHUNKED]) + chunk('part') };
  const usual = (request) =>
    request.get('upgrade') ? responseHead('101 OK', UPGRADE.slice(0, 2)) : response('200 OK');
  return Backend.start(t, { answer: (_, request) => (answers[request.target] ?? usual)(request) });
}

/** Opens requests one after another, each once the last has reached the backend. */
async function hold(g, count, options = () => ({}), path = '/hold') {
  const clients = [];
  for (let i = 0; i < count; i++) {
    const before = g.backend.hits(path).length;
    clients.push(g.open(P + path, options()));
    await g.backend.untilHit(path, before + 1);
  }
  return clients;
}

for (const [over, start] of [
  ['TCP', rig],
  ['TLS', secureRig],
  ['mounted', (t, options) => mountedRig(t, 'Express', options)],
]) {
  test(`${over}: one client may fill a service, and its newest request gives way to another's`, { skip }, async (t) => {
    const g = await start(t, { backend: await holdingBackend(t), maxRequestsPerService: 6 });
    const greedy = await hold(g, 6);
    equal((await g.send(`${P}/`)).status, 429);
    const others = await hold(g, 2, () => from(g, 2));
    await until('the refusals', () => greedy[4].reply()?.complete);
    deepEqual(statusesOf([...greedy, ...others]), [...times(4, () => undefined), 429, 429, undefined, undefined]);
    match(greedy[5].reply().body, /--max-requests-per-service.*gave way/);
    // Neither has twice as many as the other would then have, but a third client still gets in.
    for (const host of [1, 2]) equal((await g.send(`${P}/`, from(g, host))).status, 429);
    equal((await g.send(`${P}/`, from(g, 3))).status, 200);
  });
}

test('silent uploads over HTTP/2 lock nobody out of a service, with the default limits', { skip }, async (t) => {
  const server = http.createServer((request, reply) => request.resume().on('end', () => reply.end()));
  const g = await rig(t, { service: `web=http://127.0.0.1:${await listen(t, server)}` });
  const head = {
    ':method': 'POST',
    ':scheme': 'http',
    ':authority': 'localhost',
    ':path': `${P}/`,
    'content-length': '9',
  };
  const uploads = times(250, (i) => headersFrame(2 * i + 1, head));
  g.clients.push(...times(17, () => frameClient(g, uploads)));
  await until('a full service', async () => (await g.metric('slashgate_requests_in_flight')) === 4096, 60_000);
  equal((await g.send(`${P}/`)).status, 429);
  equal((await g.send(`${P}/`, from(g, 2))).status, 200);
});

test('a POST that the backend has, or a reply under way, is ended only when the limit is overdrawn', {
  skip,
}, async (t) => {
  for (const [path, options] of [
    ['/hold', { method: 'POST' }],
    ['/stream', {}],
  ]) {
    const g = await rig(t, { backend: await holdingBackend(t), set: 'web:max-requests=8' });
    const greedy = await hold(g, 8, () => options, path);
    if (path === '/stream') await until('the replies', () => greedy.every((client) => client.reply()));
    await hold(g, 1, () => from(g, 2));
    equal(await g.metric('slashgate_requests_in_flight'), 9);
    equal((await g.send(`${P}/`, from(g, 3))).status, 200);
    const ended = () => greedy.filter((client) => client.closed || client.reply()?.complete);
    await until('one to end', () => ended().length > 0);
    deepEqual(ended(), [greedy[7]]);
    deepEqual([greedy[7].reply().status, greedy[7].reply().complete], path === '/hold' ? [503, true] : [200, false]);
  }
});

test('a client is a user, or behind a trusted proxy an address or a /64', async (t) => {
  const tokenAuthFile = tempFile(t, 'tokens.csv', 'token-of-ann,ann,1\ntoken-of-bob,bob,2\n');
  const forwarded = (address) => `X-Forwarded-For: ${address}`;
  const [ann, bob] = ['ann', 'bob'].map((name) => `Authorization: Bearer token-of-${name}`);
  const trusting = { trustedProxies: '127.0.0.1' };
  for (const [options, greedy, same, other] of [
    [{ tokenAuthFile, ...trusting }, [ann], [ann, forwarded('192.0.2.9')], [bob]],
    [trusting, [forwarded('2001:db8::1')], [forwarded('2001:db8::2')], [forwarded('2001:db8:1::1')]],
    [{}, [], [forwarded('192.0.2.9')]],
  ]) {
    const g = await rig(t, { backend: await holdingBackend(t), maxRequestsPerService: 4, ...options });
    await hold(g, 4, () => ({ headers: greedy }));
    equal((await g.send(`${P}/`, { headers: same })).status, 429);
    if (other) equal((await g.send(`${P}/`, { headers: other })).status, 200);
  }
});

test("a caller past its rate limit takes nobody's place", { skip }, async (t) => {
  const g = await rig(t, { backend: await holdingBackend(t), maxRequestsPerService: 2, set: 'web:rate-limit=2/h' });
  for (let i = 0; i < 2; i++) await g.send(`${P}/`, from(g, 2));
  await hold(g, 2);
  match((await g.send(`${P}/`, from(g, 2))).body, /rate-limit/);
  equal(await g.metric('slashgate_requests_in_flight'), 2);
});

for (const [over, start] of [
  ['TCP', rig],
  ['TLS', secureRig],
]) {
  test(`${over}: one client may have all connections, and gives up an idle one first, then its newest`, {
    skip,
  }, async (t) => {
    const g = await start(t, { backend: await holdingBackend(t), maxConnections: 6 });
    const tunnel = async (options) => (await g.send(`${P}/`, { headers: UPGRADE, ...options })).client;
    const greedy = [await tunnel(), await tunnel(), (await g.send(`${P}/`)).client];
    while (greedy.length < 6) greedy.push(await tunnel());
    equal((await g.send(`${P}/`)).status, over === 'TCP' ? 503 : undefined);
    for (const loser of [2, 5]) {
      equal((await tunnel(from(g, 2))).reply().status, 101);
      await greedy[loser].untilClosed();
    }
    deepEqual([greedy[5].error.code, greedy.filter(({ closed }) => closed).length], ['ECONNRESET', 2]);
  });
}

test('connections that never begin their TLS handshake give way too', { skip }, async (t) => {
  const g = await secureRig(t, { maxConnections: 4 });
  g.clients.push(...times(4, () => new Peer(net.connect(g.port, '127.0.0.1'))));
  await until('a full listener', async () => (await g.metric('slashgate_connections_open')) === 4);
  equal((await g.send(`${P}/`, from(g, 2))).status, 200);
});

test("one client's tunnels through a trusted proxy leave room for that proxy's other clients", async (t) => {
  const g = await rig(t, { backend: await holdingBackend(t), maxConnections: 6, trustedProxies: '127.0.0.1' });
  const tunnelFor = (address) => g.send(`${P}/`, { headers: [...UPGRADE, `X-Forwarded-For: ${address}`] });
  const modest = await tunnelFor('192.0.2.1');
  for (let i = 0; i < 10; i++) await tunnelFor('192.0.2.2');
  equal((await tunnelFor('192.0.2.3')).status, 101);
  deepEqual([modest.client.closed, await g.metric('slashgate_connections_open')], [false, 6]);
});

test('with workers, each shares out its own connections and places', { skip }, async (t) => {
  const backend = await holdingBackend(t);
  const limits = ['--workers', '2', '--max-connections', '8', '--max-requests-per-service', '4'];
  const g = await serve(t, ['--service', `web=${backend.url}`, ...limits], { backend });
  times(40, () => g.open(`${P}/hold`));
  // A slow worker is handed fewer connections, so more follow until both are full.
  const isFull = async () => (await g.metric('slashgate_connections_open')) === 16;
  await until('full workers', async () => (await isFull()) || void g.open(`${P}/hold`));
  await backend.untilHit('/hold', 8);
  for (let i = 0; i < 4; i++) equal((await g.send(`${P}/`, from(g, 2 + i))).status, 200);
});

test("one client's connections do not lock others out of the admin listener", { skip }, async (t) => {
  const g = await rig(t);
  const connect = (localAddress) => connectToAdmin(g, localAddress);
  const greedy = [];
  while (!greedy.some(({ closed }) => closed)) {
    greedy.push(...times(100, () => connect('127.0.0.2')));
    await until('the connections', () => greedy.every(({ socket }) => !socket.connecting));
  }
  equal((await g.send('/livez', { client: connect('127.0.0.3') })).status, 200);
});

test('the admin listener answers pipelined requests, and closes a connection with thousands', async (t) => {
  const g = await rig(t);
  const pipeline = (count) => {
    const client = new Peer(net.connect(new URL(g.adminUrl).port, '127.0.0.1'));
    g.clients.push(client);
    client.write('GET /livez HTTP/1.1\r\nHost: localhost\r\n\r\n'.repeat(count));
    return client;
  };
  const few = pipeline(200);
  await until('the replies', () => few.replies().length === 200);
  const many = pipeline(5000);
  await many.untilClosed();
  ok(many.replies().length < 5000 && !few.closed);
});

test("one user's flood of access reviews leaves room for another's", async () => {
  const review = new ClusterReview(async (_, { spec }) =>
    spec.user === 'ann' ? new Promise(() => {}) : { status: { allowed: true } },
  );
  const ask = (name, service) =>
    review.allows({ name, groups: [] }, { verb: 'get', resource: 'services', namespace: 'default', names: [service] });
  times(128, (i) => ask('ann', `guess-${i}`));
  await rejects(ask('ann', 'one-more'), { code: 429 });
  equal(await ask('bob', 'web'), true);
});

test('a client that signs in its connection leaves only a few idle ones at the backend', async (t) => {
  const g = await rig(t, { backend: await holdingBackend(t) });
  const session = connectHttp2(t, g);
  const replies = times(50, () => request2(session, `${P}/hold`, { authorization: 'NTLM abc' }));
  await g.backend.untilHit('/hold', 50);
  for (const { peer } of g.backend.seen) peer.write(response('200 OK'));
  await Promise.all(replies);
  await until('the surplus to close', () => g.backend.peers.filter(({ closed }) => !closed).length === 8);
});

test('the overdraft is used before an upload is ended, and a silent one goes before a moving one', {
  skip,
}, async (t) => {
  let [received, open] = [0, 0];
  const server = http.createServer((request) => {
    open++;
    request.on('data', ({ length }) => (received += length));
  });
  const g = await rig(t, { service: `web=http://127.0.0.1:${await listen(t, server)}`, maxRequestsPerService: 8 });
  const upload = async ({ client } = from(g, 1)) => {
    const before = open;
    client.write(`PUT ${P}/ HTTP/1.1\r\nHost: localhost\r\nContent-Length: 100\r\n\r\nx`);
    await until('the request', () => open > before && received >= open);
    return client;
  };
  const greedy = [];
  while (greedy.length < 8) greedy.push(await upload());
  for (const client of greedy) if (client !== greedy[3]) client.write('x');
  await until('the uploads to move', () => received === 15);
  await upload(from(g, 2));
  equal(await g.metric('slashgate_requests_in_flight'), 9);
  await upload(from(g, 3));
  await until('a refusal', () => statusesOf(greedy).includes(503));
  deepEqual(
    statusesOf(greedy),
    times(8, (i) => (i === 3 ? 503 : undefined)),
  );
});

test('a limit below eight has no overdraft', { skip }, async (t) => {
  const g = await rig(t, { backend: await holdingBackend(t), maxRequestsPerService: 2 });
  await hold(g, 2, () => ({ method: 'POST' }));
  await hold(g, 1, () => from(g, 2));
  equal(await g.metric('slashgate_requests_in_flight'), 2);
});

test("with few file descriptors, one client's idle connections lock nobody out", { skip }, async (t) => {
  const backend = await holdingBackend(t);
  const command = [process.execPath, MAIN, 'serve', ...FREE_PORTS, '--service', `web=${backend.url}`];
  const g = await drive(t, launch(t, ['sh', '-c', 'ulimit -n 512 && exec "$@"', 'sh', ...command]), { backend });
  times(600, () => g.connect());
  await g.untilEvent('TooManyConnections', /has 128 connections/);
  equal((await g.send(`${P}/`, from(g, 2))).status, 200);
});

test("with few file descriptors, one client's HTTP/2 streams lock nobody out", { skip }, async (t) => {
  const backend = await Backend.start(t, {
    answer: (_, { target }) => (target === '/hold' ? undefined : response('200 OK')),
  });
  const command = [process.execPath, MAIN, 'serve', ...FREE_PORTS, '--service', `web=${backend.url}`];
  const g = await drive(t, launch(t, ['sh', '-c', 'ulimit -n 512 && exec "$@"', 'sh', ...command]), { backend });
  let refused = 0;
  for (const session of times(3, () => connectHttp2(t, g)))
    times(200, () =>
      session
        .request({ ':path': `${P}/hold` })
        .on('error', () => {})
        .on('response', () => refused++),
    );
  await until('all to be held or refused', () => backend.seen.length + refused >= 600);
  deepEqual([(await g.send(`${P}/`, from(g, 2))).status, await g.events('OutOfFileDescriptors')], [200, []]);
  equal(backend.hits('/hold').length, 128);
});

test("the admin listener's event stream is not taken for an idle connection", { skip }, async (t) => {
  const g = await rig(t);
  const connect = (localAddress) => connectToAdmin(g, localAddress);
  const greedy = [];
  const fill = async (count) => {
    greedy.push(...times(count, () => connect('127.0.0.2')));
    equal((await g.send('/livez', { client: greedy.at(-1) })).status, 200);
  };
  // Connections are counted by client from the 128th on.
  await fill(128);
  const stream = connect('127.0.0.2');
  const key = ['Sec-WebSocket-Version: 13', 'Sec-WebSocket-Key: dGhlIHNhbXBsZSBub25jZQ=='];
  const headers = ['Connection: Upgrade', 'Upgrade: websocket', ...key];
  equal((await g.send('/api/v1/events', { client: stream, headers })).status, 101);
  for (let i = 0; i < 5; i++) await fill(179);
  equal((await g.send('/livez', { client: connect('127.0.0.3') })).status, 200);
  await until('one to give way', () => stream.closed || greedy.some(({ closed }) => closed));
  ok(!stream.closed);
});
