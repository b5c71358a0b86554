// What the status page is told of each service. The page itself is in browser/status-page.test.js.
import { deepEqual, doesNotMatch, equal, match } from 'node:assert/strict';
import { test } from 'node:test';
import { setTimeout as sleep } from 'node:timers/promises';
import { FakeCluster } from '../support/fake-cluster.js';
import { mountedRig } from '../support/mounted.js';
import { NS, P, pod, rig, service } from '../support/rig.js';
import { Backend, CHUNKED, chunk, response, responseHead, SWITCH, UPGRADE, until } from '../support/wire.js';

const OOPS = response('500 Oops');
const STREAM = responseHead('200 OK', [CHUNKED]) + chunk('first');
/** How long a backend may be silent before a client that leaves counts against it. */
const SILENCE_MS = 900;
const PAGE = { headers: ['Accept: text/html'] };

async function verdictOf(g) {
  const [{ state, why }] = (await g.admin('/page/overview')).services;
  return `${state}: ${why}`;
}

/** Some verdicts take 5 s by design. The pause keeps the polls from starving a busy machine. */
function untilVerdict(g, pattern) {
  const check = async () => pattern.test(await verdictOf(g)) || sleep(50, false);
  return until(`a verdict like ${pattern}`, check, 30_000);
}

/** Returns both ends of a request that the backend has got, and has answered with `answer` so far. */
async function begin(g, path, answer = () => {}, headers = []) {
  const client = g.open(P + path, { answer, headers });
  const { peer } = await g.backend.untilHit(path);
  if (typeof answer === 'string') await until('the head of the reply', () => client.reply());
  return { client, peer };
}

for (const accessLog of [false, true]) {
  test(`the end of an older stream does not hide a failure, with accessLog ${accessLog}`, async (t) => {
    const g = await rig(t, { accessLog });
    const { peer } = await begin(g, '/stream', STREAM);
    await g.send(`${P}/`, { answer: OOPS });
    peer.write(chunk(''));
    await g.untilNothingInFlight();
    await untilVerdict(g, /^failing: .* answered 500$/);
  });

  test(`a slow request that succeeds ends a failure that came meanwhile, with accessLog ${accessLog}`, async (t) => {
    const g = await rig(t, { accessLog });
    const { peer } = await begin(g, '/slow');
    await g.send(`${P}/`, { answer: OOPS });
    match(await verdictOf(g), /^failing/);
    peer.write(response('404 Not Found'));
    await untilVerdict(g, /^ok: not probed; its last request succeeded$/);
  });
}

test('a stream and a tunnel count as successes while they are open', async (t) => {
  for (const [answer, headers] of [[STREAM], [SWITCH, UPGRADE]]) {
    const g = await rig(t);
    match(await verdictOf(g), /^unchecked/);
    await begin(g, '/open', answer, headers);
    await untilVerdict(g, /^ok/);
  }
});

test('a client that leaves a stream, or in the middle of its upload, is no failure of the service', async (t) => {
  const g = await rig(t);
  const stream = await begin(g, '/stream', STREAM);
  const upload = g.open(`${P}/upload`, { method: 'POST', headers: ['Content-Length: 9'], body: 'a', answer: () => {} });
  await until('the upload to begin', () => g.backend.peers.some(({ text }) => text.endsWith('\r\n\r\na')));
  await untilVerdict(g, /^ok/);
  for (const { socket } of [stream.client, upload]) socket.destroy();
  await g.untilNothingInFlight();
  match(await verdictOf(g), /^ok/);
  equal((await g.admin('/page/overview')).tallies['default/web'].failed, 0);
});

test('a reply that stops short of its length is a failure once the client has left', async (t) => {
  const g = await rig(t);
  const { client } = await begin(g, '/stalled', `${responseHead('200 OK', ['Content-Length: 9'])}half`);
  await untilVerdict(g, /^degraded/);
  client.socket.destroy();
  await untilVerdict(g, /^failing: .* sent no more of its reply for .*, and the client left$/);
});

test('clients that leave at once are no failure of the service, however far apart they come', async (t) => {
  const g = await rig(t);
  await g.send(`${P}/`);
  const leaveAtOnce = async () => {
    const startedAt = performance.now();
    const client = g.open(`${P}/`, { answer: () => void client.socket.resetAndDestroy() });
    await client.untilClosed();
    await g.untilNothingInFlight();
    return performance.now() - startedAt;
  };
  const firstMs = await leaveAtOnce();
  await sleep(SILENCE_MS);
  if (firstMs + (await leaveAtOnce()) >= SILENCE_MS)
    return t.skip('the machine was too slow for them to leave at once');
  match(await verdictOf(g), /^ok/);
});

test('impatient clients add up to a failure, also while an older stream is open', async (t) => {
  const g = await rig(t);
  await begin(g, '/stream', STREAM);
  await untilVerdict(g, /^ok/);
  for (const path of ['/1', '/2', '/3', '/4']) {
    const { client, peer } = await begin(g, path);
    await sleep(SILENCE_MS / 3);
    client.socket.resetAndDestroy();
    await peer.untilClosed();
    await verdictOf(g);
  }
  match(await verdictOf(g), /^failing: .* gave no reply/);
});

test('an older long poll does not hide that newer requests hang', async (t) => {
  const g = await rig(t);
  await begin(g, '/poll');
  await g.send(`${P}/`, { answer: OOPS });
  await begin(g, '/hung');
  await untilVerdict(g, /^failing: .* has not answered/);
});

test('a backend that stops reading an upload is hung', async (t) => {
  const g = await rig(t);
  await g.send(`${P}/`);
  const [{ socket }] = g.backend.peers;
  socket.pause();
  const body = 'x'.repeat(32 * 1024 * 1024);
  g.open(`${P}/upload`, { method: 'POST', headers: [`Content-Length: ${body.length}`], body });
  await untilVerdict(g, /^degraded: .* has not answered/).finally(() => socket.destroy());
});

test('a passing probe does not hide failing requests, and one bad endpoint of two only degrades', async (t) => {
  const [first, second] = [await Backend.start(t, { answer: OOPS }), await Backend.start(t, { answer: OOPS })];
  const probe = { readinessProbe: { tcpSocket: {}, periodSeconds: 1, timeoutSeconds: 30 } };
  const g = await rig(t, { objects: [service(), pod('a', first.port, probe), pod('b', second.port, probe)] });
  await untilVerdict(g, /^ok: $/);
  await g.untilStatus(`${P}/`, 500);
  match(await verdictOf(g), /^failing: .* answered 500$/);
  await until('the first to fail', async () => (await g.send(`${P}/`)) && first.seen.length > 0);
  second.answer = undefined;
  await g.untilStatus(`${P}/`, 200);
  await untilVerdict(g, new RegExp(`^degraded: 127.0.0.1:${first.port} answered 500$`));
});

test('an endpoint that is passed over, but serves well as the last one, only degrades', async (t) => {
  const [flaky, good] = [await Backend.start(t, { answer: OOPS }), await Backend.start(t)];
  const g = await rig(t, { objects: [service(), pod('a', flaky.port), pod('b', good.port)] });
  await until('a pass-over', async () => (await g.send(`${P}/`)) && (await g.events('OutlierEjected')).length > 0);
  await g.save([service(), pod('a', flaky.port)]);
  match(await verdictOf(g), /^failing/);
  flaky.answer = undefined;
  equal((await g.send(`${P}/`)).status, 200);
  match(await verdictOf(g), /^(degraded|ok)/);
});

test('an endpoint that is replaced takes its failure with it', async (t) => {
  const [bad, good] = [await Backend.start(t, { answer: OOPS }), await Backend.start(t)];
  const g = await rig(t, { objects: [service(), pod('a', bad.port)] });
  await g.send(`${P}/`);
  match(await verdictOf(g), /^failing/);
  await g.save([service(), pod('b', good.port)]);
  await untilVerdict(g, /^unchecked/);
});

test("requests through the API server's proxy count too, and slashgate proxy's errors link to its index", async (t) => {
  const cluster = await FakeCluster.start(t);
  cluster.deploy('web', [1]);
  const g = await cluster.proxyHere(t, ['--via', 'apiserver', '--admin-listen', '127.0.0.1:0']);
  cluster.answer = (_, reply) => reply.writeHead(503).end();
  await g.send(`${P}/`);
  match(await verdictOf(g), /^failing: the API server's proxy answered 503$/);
  cluster.answer = (_, reply) => reply.end();
  await g.send(`${P}/`);
  await untilVerdict(g, /^ok/);
  cluster.answer = () => {};
  g.open(`${P}/`);
  await untilVerdict(g, /^degraded: .* has not answered/);
  match((await g.send(`${NS}/services/absent/proxy/`, PAGE)).body, /href="\/">All services/);
});

async function probe(g, url) {
  const { endpoints } = await g.admin(`/page/probe?${new URLSearchParams({ url })}`, { method: 'POST' });
  return `${endpoints[0].result}: ${endpoints[0].message}`;
}

test('"Probe" sees that a long reply is cut off', async (t) => {
  const g = await rig(t);
  const half = responseHead('200 OK', ['Content-Length: 100000']) + 'x'.repeat(50_000);
  g.backend.answer = (peer) => void peer.socket.end(half);
  match(await probe(g, `${P}/`), /^failure: 200, but the reply broke off/);
});

test('"Probe" does not hold the first-byte timeout against a stream', async (t) => {
  const g = await rig(t, { firstByteTimeout: '1500ms' });
  g.backend.answer = STREAM;
  equal(await probe(g, `${P}/`), 'warning: 200, and its body has not ended');
  g.backend.answer = () => {};
  match(await probe(g, `${P}/`), /^failure: timed out after/);
});

test('"Probe" shows no credential of a redirect', async (t) => {
  const g = await rig(t);
  for (const [location, shown] of [
    ['http://user:secret@app.test/a@b#token=secret', 'http://app.test/a@b'],
    ['//user:secret@app.test?token=secret', '//app.test'],
  ]) {
    g.backend.answer = response('302 Found', [`Location: ${location}`]);
    equal(await probe(g, `${P}/`), `warning: 302, a redirect to ${shown}`);
  }
});

test('"Probe" names no scheme where a mounted gateway knows none', async (t) => {
  const g = await mountedRig(t, 'node:http');
  await probe(g, `${P}/`);
  deepEqual(g.backend.seen[0].all('x-forwarded-proto'), []);
});

test('"Probe" sends nothing for another origin, or with adminReadOnly', async (t) => {
  for (const [options, headers] of [[{}, { origin: 'http://other.test' }], [{ adminReadOnly: true }]]) {
    const g = await rig(t, options);
    equal((await g.admin(`/page/probe?url=${P}/`, { method: 'POST', headers })).code, 403);
    deepEqual(g.backend.seen, []);
  }
});

test('an error page links to the index where it is published, and a mounted gateway has none', async (t) => {
  const absent = `${NS}/services/absent/proxy/`;
  const g = await rig(t, { externalUrl: 'http://gate.test/gw' });
  const linkAt = async (target, host) => /href="(.*?)">All/.exec((await g.send(target, { ...PAGE, host })).body)?.[1];
  deepEqual(
    [await linkAt(`/gw${absent}`, 'gate.test'), await linkAt('/', 'absent.default.localhost')],
    ['/gw/', 'http://gate.test/gw/'],
  );
  const { body } = await (await mountedRig(t, 'node:http')).send(absent, PAGE);
  match(body, /<h1>404/);
  doesNotMatch(body, /<a /);
});

test("the index's JSON has hostnames also for a visitor whose page has none", async (t) => {
  const g = await rig(t, { acceptHosts: '^gate\\.test$' });
  const host = 'gate.test';
  doesNotMatch((await g.send('/', { ...PAGE, host })).body, /localhost/);
  equal((await g.send('/', { host })).json().services[0].ports[0].hostnameUrl, 'http://web.default.localhost/');
});
