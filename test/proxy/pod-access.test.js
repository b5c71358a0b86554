// Reaching pods through the API server: over port-forward, or by its own proxy. test/system/lab has the real one.
import { deepEqual, equal, match, ok } from 'node:assert/strict';
import { createHash, randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { readFileSync, writeFileSync } from 'node:fs';
import http2 from 'node:http2';
import { test } from 'node:test';
import { setTimeout as sleep } from 'node:timers/promises';
import { gunzipSync, gzipSync } from 'node:zlib';
import { authority } from '../support/certificates.js';
import { serve } from '../support/cli.js';
import { FakeCluster, TOKEN } from '../support/fake-cluster.js';
import { P, PROBE, rig, tempFile } from '../support/rig.js';
import { refuseUpgrade } from '../support/spdy.js';
import {
  Backend,
  CHUNKED,
  chunk,
  closedPort,
  KINDS,
  listen,
  response,
  responseHead,
  UPGRADE,
  until,
} from '../support/wire.js';

const API = `/api/v1${P}`;
const HOST = { host: 'web.default.localhost' };
const sum = (text) => createHash('sha256').update(text).digest('hex');
const post = (body, options) => ({ method: 'POST', headers: [`Content-Length: ${body.length}`], body, ...options });

/** `pods` has for each pod whether its app listens. */
async function start(t, pods = [true], flags = [], options = {}) {
  const cluster = await FakeCluster.start(t, options);
  const backend = await Backend.start(t, { answer: options.answer, secure: options.secure });
  const ports = await Promise.all(pods.map((listens) => (listens ? backend.port : closedPort())));
  cluster.deploy('web', ports, options);
  return { cluster, backend, g: await cluster.proxyHere(t, flags, backend) };
}

for (const [kind, headers, status] of KINDS) {
  test(`a ${kind} goes over port-forward by every route, normalized, with the app's own Authorization and never the user's`, async (t) => {
    const { cluster, g } = await start(t);
    const routes = [[P], [API], ['/api/v1/namespaces/default/pods/web-0:8080/proxy'], ['', HOST]];
    for (const [prefix, options] of routes) {
      const reply = await g.send(`${prefix}//a/../b?x=%2F`, {
        ...options,
        headers: [...headers, 'Authorization: Bearer apps'],
      });
      deepEqual(
        [reply.status, reply.seen.target, reply.seen.get('authorization')],
        [status, '/b?x=%2F', 'Bearer apps'],
      );
    }
    const { seen } = await g.send(`${P}/`, { headers: [...headers, `Authorization: Bearer ${TOKEN}`] });
    ok(!seen.lines.join().includes(TOKEN));
    deepEqual(cluster.seen, []);
    await until('both events', () => g.said('WayChosen').length === 2);
    deepEqual(g.said('WayChosen'), ['Port http is reached over port-forward', 'Port app is reached over port-forward']);
  });
}

test('requests share a connection, are spread over the pods, and pass those that refuse or are gone', async (t) => {
  const { cluster, backend, g } = await start(t, [true, true, false, true]);
  cluster.move('web-3', undefined);
  for (let i = 0; i < 40; i++) equal((await g.send(`${P}/`)).status, 200);
  equal(backend.peers.length, 2);
  // Those two are passed over after three failures each.
  ok(cluster.forwards.length < 16, `${cluster.forwards}`);
  deepEqual(cluster.seen, []);
});

const BODIES = {
  'in the same packet': ['small', (body) => [post(body)]],
  'after its head': ['small', (body) => [post(body, { body: '' }), body]],
  'in chunks': ['small', (body) => [{ method: 'POST', headers: [CHUNKED] }, chunk(body) + chunk('')]],
  'of 1 MiB': [randomBytes(1 << 19).toString('hex'), (body) => [post(body)]],
};

for (const [name, [body, parts]] of Object.entries(BODIES)) {
  test(`a POST with a body ${name} arrives once and whole after a late refusal, at another pod or through the API server`, async (t) => {
    const send = async (g, target) => {
      const [options, later = ''] = parts(body);
      const client = g.open(target, options);
      await sleep(10);
      client.write(later);
      return until('the reply', () => client.reply()?.complete && client.reply());
    };
    const { cluster, backend, g } = await start(t, [false, false, true]);
    cluster.deploy('bound', [await closedPort(), await closedPort()]);
    cluster.refusalDelayMs = 50;
    for (let i = 0; i < 3; i++) equal((await send(g, `${P}/${i}`)).status, 200);
    deepEqual(
      backend.seen.map((seen) => [seen.target, sum(seen.body)]),
      ['/0', '/1', '/2'].map((target) => [target, sum(body)]),
    );
    ok(cluster.forwards.some((pod) => pod !== 'web-2'));
    equal((await send(g, '/namespaces/default/services/bound/proxy/')).body, 'from the API server');
    deepEqual(
      cluster.seen.map((seen) => sum(seen.body)),
      [sum(body)],
    );
  });
}

test('a refusal that comes after more than can be kept is an error that says so', async (t) => {
  const { cluster, g } = await start(t, [false]);
  cluster.refusalDelayMs = 1500;
  const reply = await g.send(`${P}/`, post('x'.repeat(1 << 20)));
  match(reply.json().message, /refused the connection; it was not acted on, and is safe to send again/);
  deepEqual(cluster.seen, []);
});

test('a POST that a pod may have seen is not sent again, and nothing falls back for a reset or a missing pod', async (t) => {
  const { cluster, backend, g } = await start(t, [true, true]);
  const reply = await g.send(`${P}/`, post('once', { answer: ({ socket }) => void socket.resetAndDestroy() }));
  match(reply.json().message, /closed the connection before it answered: .*connection reset by peer/);
  equal(backend.seen.length, 1);
  cluster.deploy('gone', [undefined, undefined]);
  match((await g.untilStatus('/', 503, { host: 'gone.default.localhost' })).body, /port-forward got a 404: not found/);
  deepEqual(cluster.seen, []);
});

test('a connection that its pod has closed, and that still looks alive, costs no GET and no POST', async (t) => {
  const { cluster, backend, g } = await start(t);
  cluster.closeDelayMs = 1000;
  backend.answer = ({ socket }) => void socket.end(response('200 OK', [], 'ok'));
  for (const options of [{}, post('a'), post('b'), {}]) equal((await g.send(`${P}/`, options)).status, 200);
  deepEqual(
    backend.seen.map(({ body }) => body),
    ['', 'a', 'b', ''],
  );
});

test('POSTs share a connection once the backend is known to keep it', async (t) => {
  const { backend, g } = await start(t, [true], [], { answer: response('200 OK', ['Keep-Alive: timeout=60']) });
  for (let i = 0; i < 5; i++) equal((await g.send(`${P}/`, post('a'))).status, 200);
  equal(backend.peers.length, 1);
});

test('a reply that ends with its connection is whole after a close, and cut after a reset', async (t) => {
  const { cluster, backend, g } = await start(t);
  cluster.closeDelayMs = 50;
  backend.answer = `${responseHead('200 OK')}part`;
  for (const [ending, complete] of [
    ['end', true],
    ['resetAndDestroy', false],
  ]) {
    const client = g.open(`${P}/${ending}`);
    await until('the first part', () => client.reply()?.body === 'part');
    backend.hits(`/${ending}`)[0].peer.socket[ending]();
    await until('its end', () => client.closed || client.reply().complete);
    equal(client.reply().complete, complete);
  }
});

test('a slow reader stalls the pod, and gets every byte', async (t) => {
  const { backend, g } = await start(t);
  const piece = randomBytes(1 << 20);
  backend.answer = responseHead('200 OK', [`Content-Length: ${piece.length * 96}`]);
  const reading = fetch(`${g.url}${P}/`);
  const { socket } = (await backend.untilHit('/')).peer;
  const [sent, got] = [createHash('sha256'), createHash('sha256')];
  let pieces = 0;
  const sending = (async () => {
    for (; pieces < 96; pieces++) if (sent.update(piece) && !socket.write(piece)) await once(socket, 'drain');
  })();
  const { body } = await reading;
  await until('a stall', async () => pieces === (await sleep(300).then(() => pieces)));
  ok(pieces < 90, `${pieces} MiB were taken`);
  for await (const bytes of body) got.update(bytes);
  await sending;
  equal(got.digest('hex'), sent.digest('hex'));
});

test('TLS and HTTP/2 run inside a port-forward, and pass a pod that refuses', async (t) => {
  const issuer = await authority();
  const secure = await issuer.issue(['web.example']);
  const flags = [`web:tls-ca-file=${tempFile(t, 'ca', issuer.cert)}`, 'web:tls-server-name=web.example'].flatMap(
    (setting) => ['--set', setting],
  );
  const { cluster, g } = await start(t, [false, true], flags, { secure, port: { appProtocol: 'https' } });
  const server = http2.createServer((request, reply) => reply.end(`HTTP/${request.httpVersion}`));
  const port = { appProtocol: 'kubernetes.io/h2c' };
  cluster.deploy('h2', [await closedPort(), await listen(t, server)], { port });
  for (let i = 0; i < 4; i++) {
    equal((await g.send(`${P}/`, post('a'))).body, 'ok');
    equal((await g.send('/', post('a', { host: 'h2.default.localhost' }))).body, 'HTTP/2.0');
  }
  // The API server's proxy would check no certificate.
  cluster.forbidden.add('portforward');
  await until('a 503', async () => (await cluster.cutTunnels()) && (await g.send(`${P}/`)).status === 503);
  deepEqual(cluster.seen, []);
});

const FALLBACKS = {
  'may not use pods/portforward': [[true], 'portforward', 'web:http'],
  'does not listen on localhost': [[false, false], '', 'web:http'],
  'cannot be listed: pods is forbidden': [[true], 'pods', 'web'],
};

for (const [why, [pods, forbidden, id]] of Object.entries(FALLBACKS)) {
  test(`the API server's proxy serves, and it is said once that: ${why}`, async (t) => {
    const { cluster, backend, g } = await start(t, pods, ['--as', 'jane']);
    cluster.forbidden.add(forbidden);
    const added = `/api/v1/namespaces/default/services/${id}/proxy`;
    const headers = [`Authorization: Bearer ${TOKEN}`, 'X-Mine: 1'];
    for (const [, extra, status] of [...KINDS, ...KINDS]) {
      const target = status === 101 ? '/secrets' : '/secrets?q=%2F';
      equal((await g.send(`/a/../..${target}`, { ...HOST, headers: [...headers, ...extra] })).status, status);
      const { url, headers: got } = cluster.seen.at(-1);
      equal(url, added + target);
      deepEqual(
        [got.authorization, got['impersonate-user'], got['x-mine'], got.host],
        [`Bearer ${TOKEN}`, 'jane', '1', cluster.host],
      );
    }
    // The API server puts its own prefix into redirects and pages.
    const page = (prefix) => `<a href="${prefix}/next">x</a><img src="${prefix}/"><a href="other">`;
    cluster.answer = (_, reply) =>
      reply
        .writeHead(302, { location: `${added}/login?x`, 'content-type': 'text/html', 'content-encoding': 'gzip' })
        .end(gzipSync(page(added)));
    for (const [origin, prefix] of [
      [`http://web.default.localhost:${g.port}`, ''],
      [g.url, '/namespaces/default/services/web/proxy'],
    ]) {
      const reply = await g.send(`${prefix}/`, { host: new URL(origin).host });
      equal(reply.get('location'), `${prefix}/login?x`);
      equal(`${gunzipSync(Buffer.from(reply.body, 'latin1'))}`, page(prefix));
    }
    equal(g.said('WayChosen').length, 1);
    ok(g.said('WayChosen')[0].includes(why), g.said('WayChosen')[0]);
    ok(cluster.forwards.length <= pods.length);
    deepEqual(backend.seen, []);
  });

  test(`what the API server's proxy would change is refused, before and after it is known that: ${why}`, async (t) => {
    const { cluster, g } = await start(t, pods);
    cluster.forbidden.add(forbidden);
    const cause = forbidden ? 'pods/portforward' : 'localhost';
    const refuses = async (change, target, headers) => {
      const { status, body } = await g.send(target, { ...HOST, headers });
      equal(status, 503);
      match(body, RegExp(`proxy would ${change}.*${cause}.*--via apiserver`));
    };
    for (let served = 0; served < 2; served++) {
      await refuses('read the %2F', '/a%2fb');
      await refuses("drop the upgrade's query", '/socket?room=1', UPGRADE);
      await refuses('drop its header .*Authorization', '/', ['Authorization: Basic YTpi']);
      await refuses('drop its header .*impersonate-group', '/', ['impersonate-group: system:masters']);
      equal(cluster.seen.length, served);
      equal((await g.send('/', HOST)).status, 200);
    }
    cluster.answer = ({ url }, reply) =>
      reply
        .writeHead(200, { 'content-type': `text/${url.split('/').at(-1)}`, 'content-disposition': 'attachment' })
        .end();
    await refuses('rewrite this HTML download', '/html');
    equal((await g.send('/csv', HOST)).status, 200);
  });
}

test("asked for by name, the API server's proxy takes what it changes, but not the client's credentials", async (t) => {
  const { cluster, g } = await start(t, [true], ['--via', 'apiserver', '--as', 'jane']);
  const download = { 'content-type': 'text/html', 'content-disposition': 'attachment' };
  cluster.answer = (_, reply) => reply.writeHead(200, download).end();
  const headers = ['Authorization: Bearer apps', 'Impersonate-User: admin', 'impersonate-group: system:masters'];
  for (const [, extra, status] of KINDS) {
    const reply = await g.send('/a%2F..%2F..%2F..%2Fsecrets?q=%2F', { ...HOST, headers: [...headers, ...extra] });
    const { url, headers: got } = cluster.seen.at(-1);
    deepEqual(
      [reply.status, url, got.authorization, got['impersonate-user'], got['impersonate-group']],
      [
        status,
        '/api/v1/namespaces/default/services/web:http/proxy/secrets?q=%2F',
        `Bearer ${TOKEN}`,
        'jane',
        undefined,
      ],
    );
  }
});

const NOT_SERVED = {
  'a 400': { onHandshake: (_, socket) => refuseUpgrade(socket, 400, 'Upgrade request required') ?? true },
  'a 501': { onHandshake: (_, socket) => refuseUpgrade(socket, 501) ?? true },
  'a close without an answer': { onHandshake: (_, socket) => socket.end() },
  "the runtime's error": { onForward: (forward) => forward.close('unable to forward: socat not found') ?? true },
};

for (const [what, script] of Object.entries(NOT_SERVED)) {
  test(`auto falls back on ${what}, with a POST only if no pod can have seen it`, async (t) => {
    const { cluster, g } = await start(t, [true, true]);
    Object.assign(cluster, script);
    equal((await g.send(`${P}/`, post('a'))).status, script.onForward ? 503 : 200);
    for (const options of [{}, post('b')]) equal((await g.send(`${P}/`, options)).body, 'from the API server');
    await until('the event', () => g.said('WayChosen').length > 0);
    match(g.said('WayChosen').join(), /^[^,]*, because the cluster.* does not serve pods\/portforward$/);
  });
}

test('a burst is served by the connections that come free, while new tunnels are slow to open', async (t) => {
  const { cluster, backend, g } = await start(t, [true], ['--connect-timeout', '1m']);
  equal((await g.send(`${P}/`)).status, 200);
  await until('a spare', () => cluster.tunnels.length === 2);
  cluster.onHandshake = () => true;
  const replies = await Promise.all(
    Array.from({ length: 60 }, (_, i) => g.send(`${P}/${i}`, i % 3 ? {} : post(`${i}`))),
  );
  ok(replies.every(({ status }) => status === 200));
  deepEqual(
    backend.seen
      .slice(1)
      .map(({ target, body }) => `${target} ${body}`)
      .sort(),
    replies.map((_, i) => `/${i} ${i % 3 ? '' : i}`).sort(),
  );
  ok(cluster.handshakes.length <= 10, `${cluster.handshakes.length} handshakes`);
});

for (const status of [403, 429, 503]) {
  test(`an app that was only down is reached over port-forward as soon as it is back, after the API server's ${status}`, async (t) => {
    const { cluster, backend, g } = await start(t, [false]);
    cluster.answer = (_, reply) => reply.writeHead(status, { 'content-type': 'application/json' }).end('{}');
    equal((await g.send(`${P}/`)).status, status);
    cluster.move('web-0', backend.port);
    equal((await g.send(`${P}/`, post('a'))).seen?.body, 'a');
  });
}

test("an app's own 401 shows that the API server's proxy reaches it", async (t) => {
  const { cluster, g } = await start(t, [false]);
  cluster.answer = (_, reply) => reply.writeHead(401, { 'content-type': 'text/plain' }).end();
  for (let i = 0; i < 3; i++) equal((await g.send(`${P}/`)).status, 401);
  equal(cluster.forwards.length, 1);
});

test('a client that only posts comes back to port-forward too', async (t) => {
  const { cluster, backend, g } = await start(t, [false]);
  equal((await g.send(`${P}/`, post('a'))).body, 'from the API server');
  cluster.move('web-0', backend.port);
  const now = performance.now.bind(performance);
  t.mock.method(performance, 'now', () => now() + 10_000);
  equal((await g.send(`${P}/`, post('a'))).seen?.body, 'a');
});

test('the tls-* settings of --set hold in a namespace that cannot be listed', async (t) => {
  const ca = tempFile(t, 'ca', (await authority()).cert);
  const { cluster, g } = await start(t, [true], ['--set', `web:tls-ca-file=${ca}`]);
  cluster.forbidden.add('pods');
  match((await g.send('/namespaces/default/services/https:web:http/proxy/')).body, /tls-\* settings/);
  deepEqual(cluster.seen, []);
});

test("the API server's prefix is taken out of a page that is not to be transformed", async (t) => {
  const { cluster, g } = await start(t, [true], ['--via', 'apiserver']);
  const headers = { 'content-type': 'text/html', 'cache-control': 'no-transform' };
  cluster.answer = (_, reply) => reply.writeHead(200, headers).end(`<a href="${API}/x">`);
  equal((await g.send('/', HOST)).body, '<a href="/x">');
  headers['content-type'] = 'application/xhtml+xml';
  equal((await g.send('/', HOST)).body, `<a href="${API}/x">`);
});

test('a token that was rotated does not fail the first use of a namespace', async (t) => {
  const tokenFile = tempFile(t, 'token', TOKEN);
  const { cluster, g } = await start(t, [true], [], { user: { tokenFile } });
  cluster.token = 'rotated';
  writeFileSync(tokenFile, cluster.token);
  equal((await g.send('/', HOST)).status, 200);
});

test('in an outage each request has the watches tried again, so the first one after it sees the new pods', async (t) => {
  const { cluster, backend, g } = await start(t);
  const ask = (host) => g.send('/', { host, answer: response('200 OK', ['Connection: close']) });
  await ask(HOST.host);
  const { port } = cluster.server.address();
  await until('a spare', () => cluster.tunnels.length === 2);
  cluster.server.close();
  cluster.server.closeAllConnections();
  await cluster.cutTunnels();
  await until('the event', () => g.said('ClusterUnreachable').length > 0);
  // Each one doubles the pause before the watches' next try of their own.
  for (let i = 0; i < 6; i++) equal((await ask(HOST.host)).status, 503);
  cluster.deploy('new', [backend.port]);
  await once(cluster.server.listen(port, '127.0.0.1'), 'listening');
  equal((await ask('new.default.localhost')).status, 200);
});

test("a made-up name never leads the API server's proxy to the API", async (t) => {
  const { cluster, g } = await start(t);
  cluster.forbidden.add('pods');
  for (const id of ['..%2F..%2Fsecrets%3F', 'web:..%2F..', '..', 'a%2Fb'])
    equal((await g.send(`/namespaces/default/services/${id}/proxy/`)).status, 404, id);
  equal((await g.send('/', { host: '%2e%2e.default.localhost' })).status, 404);
  deepEqual(cluster.seen, []);
});

test('--via port-forward never falls back, and --via apiserver never opens a tunnel', async (t) => {
  const { cluster, g } = await start(t, [false], ['--via', 'port-forward']);
  match((await g.send(`${P}/`)).json().message, /connection refused; is the app running, and listening on localhost/);
  cluster.forbidden.add('portforward');
  await until('the 403', async () =>
    /port-forward got a 403: portforward is forbidden/.test((await g.send(`${P}/`)).body),
  );
  cluster.forbidden.add('shop');
  equal((await g.send('/', { host: 'web.shop.localhost' })).status, 403);
  deepEqual(cluster.seen, []);

  cluster.forwards = [];
  const other = await cluster.proxyHere(t, ['--via', 'apiserver']);
  await other.send('/namespaces/default/pods/web-0:app/proxy/x');
  await other.send('/namespaces/default/services/https:web:80/proxy/x');
  deepEqual(
    cluster.seen.map(({ url }) => url),
    [
      '/api/v1/namespaces/default/pods/web-0:8080/proxy/x',
      '/api/v1/namespaces/default/services/https:web:http/proxy/x',
    ],
  );
  const grpc = await other.send('/', post('', { ...HOST, headers: ['Content-Type: application/grpc'] }));
  match(decodeURIComponent(grpc.get('grpc-message') ?? grpc.body), /cannot carry gRPC; it needs port-forward/);
  match((await other.send(`${PROBE}/`)).json().message, /--via apiserver/);
  deepEqual(cluster.forwards, []);
});

test('an API server that is away is named as the cause, and no pod is blamed', async (t) => {
  const { cluster, g } = await start(t, [true, true], ['--admin-listen', '127.0.0.1:0']);
  await g.send(`${P}/`, { answer: response('200 OK', ['Connection: close']) });
  await until('a spare', () => cluster.tunnels.length === 2);
  cluster.server.close();
  await cluster.cutTunnels();
  for (let i = 0; i < 8; i++)
    match((await g.send(`${P}/`)).json().message, /cannot reach the API server at https:.*ECONNREFUSED/);
  equal(await g.metric('slashgate_ejections_total'), 0);
  match((await g.send('/api/v1/nodes')).json().message, /cannot reach the API server/);
  match((await g.send('/', { host: 'web.shop.localhost' })).json().message, /"shop" cannot be listed/);
});

test('a plugin runs once for all callers, and again when its token is refused', async (t) => {
  const runs = tempFile(t, 'runs', '');
  const script = `fs.appendFileSync(process.argv[1], 'x'); console.log(JSON.stringify({ apiVersion: 'client.authentication.k8s.io/v1', kind: 'ExecCredential', status: { token: fs.readFileSync(process.argv[1], 'utf8') } }))`;
  const exec = {
    apiVersion: 'client.authentication.k8s.io/v1',
    command: process.execPath,
    args: ['-e', script, runs],
    interactiveMode: 'Never',
  };
  const { cluster, g } = await start(t, [true], [], {
    user: { exec },
    answer: response('200 OK', ['Connection: close']),
  });
  cluster.token = 'x';
  await Promise.all([`${P}/`, `${P}/`, '/version', '/apis'].map((path) => g.send(path)));
  equal(readFileSync(runs, 'utf8'), 'x');
  cluster.token = 'xx';
  await until('a second token', async () => {
    await cluster.cutTunnels();
    return (await g.send(`${P}/`)).status === 200 && readFileSync(runs, 'utf8') === 'xx';
  });
  cluster.answer = (_, reply) => reply.writeHead(401, { 'content-type': 'application/json' }).end('{}');
  await until(
    'a third token',
    async () => (await g.send('/version')) && cluster.seen.at(-1).headers.authorization === 'Bearer xxx',
  );
});

test('serve --via has the same ways, in workers too, and keeps its bearer rule', async (t) => {
  const cluster = await FakeCluster.start(t);
  const backend = await Backend.start(t);
  cluster.deploy('web', [backend.port]);
  cluster.deploy('bound', [await closedPort()]);
  const { kubeconfig } = cluster;
  const inProcess = await rig(t, { cluster: true, kubeconfig, via: 'auto', backend });
  const withWorkers = await serve(t, ['--cluster', '--kubeconfig', kubeconfig, '--via=auto', '--workers=2'], {
    backend,
  });
  for (const g of [inProcess, withWorkers]) {
    const { seen } = await g.untilStatus(`${P}/`, 200, { headers: ['Authorization: Bearer a-cluster-token'] });
    equal(seen.get('authorization'), undefined);
    equal((await g.send('/', { host: 'bound.default.localhost' })).body, 'from the API server');
    equal((await g.send('/api/v1/namespaces/default/secrets')).status, 404);
    equal((await g.send(`${PROBE}/healthz`)).json().result, 'success');
    equal((await g.send(PROBE, post('{"tcpSocket":{}}'))).status, 501);
    await g.untilEvent('WayChosen', /does not listen on localhost/);
  }
  equal(backend.hits('/healthz').length, 2);
});

test("the gateway's right to port-forward, which reaches a pod's localhost, is lent only to users whom the cluster gives it", async (t) => {
  const [cluster, backend] = [await FakeCluster.start(t), await Backend.start(t)];
  cluster.deploy('web', [backend.port]);
  // Each user's token is their name, and all may use the proxy subresources.
  const mayForwardTo = { all: ['', 'web-0'], one: ['web-0'], none: [] };
  cluster.answer = (_, reply) => {
    const { url, body } = cluster.seen.at(-1);
    if (!url.endsWith('reviews')) return reply.end('from the API server');
    const { token, user, resourceAttributes: { verb, resource, subresource, name } = {} } = JSON.parse(body).spec;
    const forwards =
      `${verb} ${resource}/${subresource}` === 'create pods/portforward' && mayForwardTo[user].includes(name);
    const status = { authenticated: true, user: { username: token }, allowed: subresource === 'proxy' || forwards };
    return reply.end(JSON.stringify({ status }));
  };
  const POD = '/namespaces/default/pods/web-0:8080';
  for (const [via, otherwise] of [
    ['port-forward', 403],
    ['auto', 'from the API server'],
  ]) {
    const g = await rig(t, {
      cluster: true,
      kubeconfig: cluster.kubeconfig,
      via,
      authorizationMode: 'Cluster',
      backend,
    });
    const as = (user, more = []) => ({ headers: [`Authorization: Bearer ${user}`, ...more] });
    const outcomes = async (user) => {
      const got = [];
      for (const target of [`${P}/`, `${POD}/proxy/`, `${POD}/probe/`]) {
        const { status, body } = await g.send(target + user, as(user));
        if (status === 403) match(body, /cannot create resource .*pods\/portforward/);
        got.push(status === 200 && !target.includes('probe') ? body : status);
      }
      return got;
    };
    await g.untilStatus(`${P}/`, 200, as('all'));
    deepEqual(await outcomes('none'), [otherwise, otherwise, 403]);
    await g.send(`${P}/none`, as('none', UPGRADE));
    deepEqual(await outcomes('one'), [otherwise, 'ok', 200]);
    deepEqual(await outcomes('all'), ['ok', 'ok', 200]);
  }
  deepEqual(backend.hits('/none'), []);
});
