// What a backend may learn of the server around a mounted gateway, what a client may tell it, and what `authorize` is asked.
import { deepEqual, equal, match } from 'node:assert/strict';
import http from 'node:http';
import https from 'node:https';
import { test } from 'node:test';
import express from 'express';
import { createGateway } from 'slashgate';
import { WebSocketServer } from 'ws';
import { authority } from '../support/certificates.js';
import { FakeCluster } from '../support/fake-cluster.js';
import { HTTP1_HOSTS, mountedRig } from '../support/mounted.js';
import { Driver, NS, P, PROBE, pod, rig, service, tempFile } from '../support/rig.js';
import { Backend, listen, response, responseHead } from '../support/wire.js';

const UPGRADE = ['Connection: Upgrade', 'Upgrade: websocket'];
const posted = (probe, headers = []) => {
  const body = JSON.stringify(probe);
  return { method: 'POST', headers: [`Content-Length: ${body.length}`, ...headers], body };
};

for (const host of HTTP1_HOSTS) {
  test(`${host}: the host's cookies and Authorization stay with it, and a backend sets only the cookies that it gets`, async (t) => {
    const cookies = [
      'Set-Cookie: login=forged',
      'Set-Cookie: theme=light',
      'Set-Cookie: =login=forged',
      'Set-Cookie: theme; login=forged',
    ];
    const exchange = async (set) => {
      const g = await mountedRig(t, host, { set: { web: set } });
      const headers = ['Cookie: login=1; theme=dark; a-theme=1', 'Authorization: Basic dTpw'];
      const plain = await g.send(`${P}/`, { headers, answer: response('401 No', cookies) });
      const answer = responseHead('101 Switching Protocols', [...UPGRADE, ...cookies]);
      const upgraded = await g.send(`${P}/`, { headers: [...headers, ...UPGRADE], answer });
      const [found, alike] = [plain, upgraded].map((reply) => [
        reply.seen.get('cookie'),
        reply.seen.get('authorization'),
        reply.all('set-cookie').length,
      ]);
      deepEqual(found, alike);
      return [...found, g.gateway.events().flatMap(({ reason }) => (reason.endsWith('Withheld') ? reason : []))];
    };
    deepEqual(await exchange({}), [undefined, undefined, 0, ['CookieWithheld', 'BearerWithheld']]);
    deepEqual(await exchange({ 'forward-cookies': ['theme', 'other'], 'forward-bearer': true }), [
      'theme=dark',
      'Basic dTpw',
      1,
      ['CookieWithheld'],
    ]);
    deepEqual(await exchange({ 'forward-cookies': '*' }), [
      'login=1; theme=dark; a-theme=1',
      undefined,
      4,
      ['BearerWithheld'],
    ]);
  });
}

test("an upgrade passes the host's login from a listener of its own, which keeps the other upgrades", async (t) => {
  const [backend, issuer] = [await Backend.start(t), await authority()];
  const gateway = await createGateway({ services: { web: backend.port }, logger: false, shutdownTimeout: 0 });
  t.after(() => gateway.close());
  const app = express().use((request, reply, next) =>
    request.headers.cookie === 'login=1' ? next() : reply.sendStatus(401),
  );
  app.use(gateway.handle);
  const sockets = new WebSocketServer({ noServer: true });
  for (const [scheme, server] of [
    ['http', http.createServer(app)],
    ['https', https.createServer(await issuer.issue(), app)],
  ]) {
    server.on('upgrade', async (request, socket, head) => {
      await Promise.resolve();
      if (!gateway.upgrade(request, socket, head))
        sockets.handleUpgrade(request, socket, head, (own) => own.on('error', () => {}));
    });
    const g = new Driver(`${scheme}://127.0.0.1:${await listen(t, server)}`, undefined, issuer.cert);
    const handshake = [...UPGRADE, 'Sec-WebSocket-Version: 13', `Sec-WebSocket-Key: ${btoa('sixteen bytes...')}`];
    const status = async (target, ...headers) => (await g.send(target, { headers: [...handshake, ...headers] })).status;
    deepEqual([await status(`${P}/`), await status(`${P}/`, 'Cookie: login=1'), await status('/own')], [401, 101, 101]);
    for (const { socket } of g.clients) socket.destroy();
  }
  equal(backend.seen.length, 2);
});

test('no spelling, route or probe goes round authorize', async (t) => {
  const backend = await Backend.start(t);
  const authorize = ({ kind, name, path }) => !(kind === 'services' && name === 'web' && /^\/(admin|grpc)/.test(path));
  const objects = [service(), service('alias', { selector: { app: 'web' } }), pod('web-0', backend.port)];
  const g = await rig(t, { objects, backend, authorize });
  const paths = [
    '/admin',
    '/%61dmin',
    '//admin',
    '/a/../admin',
    '/a%2F..%2Fadmin',
    '/%2Fadmin',
    '/a/..;/admin',
    '/a/..%5Cadmin',
    '/admin/../a',
  ];
  const routes = [P, `/api/v1${P}`, PROBE, `${NS}/pods/web-0/proxy`, `${NS}/pods/web-0:${backend.port}/probe`];
  for (const path of paths) {
    for (const route of routes) equal((await g.send(route + path)).status, 403, route + path);
    for (const host of ['web.default.localhost', `${backend.port}.web-0.pod.default.localhost`])
      equal((await g.send(path, { host, headers: UPGRADE })).status, 403, host + path);
    for (const route of [PROBE, `${NS}/pods/web-0/probe`])
      equal((await g.send(route, posted({ httpGet: { path } }))).status, 403, path);
  }
  for (const target of [`${P}/admin`, `/a/..${P}/admin`, `${P.replace('name', '%6Eame')}/admin`])
    equal((await g.send(target, { host: 'web.default.localhost' })).status, 403, target);
  equal((await g.send(`${PROBE + P}/admin`)).status, 403);
  equal((await g.send(PROBE, posted({ grpc: {} }))).status, 403);
  deepEqual(backend.seen, []);

  backend.answer = (_, { target }) =>
    target.startsWith('/to/') ? response('302 Found', [`Location: ${target.slice(3)}`]) : response('200 OK');
  deepEqual(
    [(await g.send(`${PROBE}/to/admin`)).json().result, (await g.send(`${PROBE}/to/open`)).json().result],
    ['warning', 'success'],
  );
  for (const route of routes) equal((await g.send(`${route}/a%20b`)).status, 200);
  equal((await g.send(PROBE, posted({ httpGet: { path: '/open' } }))).status, 200);
  deepEqual(backend.hits('/admin'), []);
});

test("proxy: a probe's redirect does not lead past the path filters", async (t) => {
  const [cluster, backend] = [
    await FakeCluster.start(t),
    await Backend.start(t, { answer: response('302 Found', ['Location: /admin']) }),
  ];
  cluster.deploy('web', [backend.port]);
  const g = await cluster.proxyHere(t, ['--reject-paths', '/admin$'], backend);
  deepEqual([(await g.send(`${PROBE}/a`)).json().result, backend.hits('/admin')], ['warning', []]);
});

const CLAIMS = [
  'X-Remote-User',
  'X-Remote-Addr',
  'Remote-User',
  'REMOTE_GROUPS',
  'X-WebAuth-User',
  'X-Auth-Request-Email',
  'X-Forwarded-User',
  'X-Real-IP',
  'x.real.ip',
  'True-Client-IP',
  'CF-Connecting-IP',
  'X-Original-URL',
  'X-Rewrite-URL',
  'Proxy',
  'Forwarded',
  'SSL_CLIENT_CERT',
  'SCRIPT_NAME',
  'X-User-Id',
  'X-Client-Verify',
  'Fly-Client-IP',
];
const NO_CLAIMS = ['X-Auth-Token', 'X-Request-Start', 'X-User-Agent', 'X-Original-Filename', 'Remoteness', 'X-Api-Key'];
const ALL = [...CLAIMS, 'X_Forwarded_For', ...NO_CLAIMS];
const forged = (names) => names.map((name) => `${name}: forged`);
const arrived = (lines) => ALL.filter((name) => lines.includes(`${name}: forged`));

test('only a trusted proxy can tell an app who or where the user is, in a head, a trailer or a probe', async (t) => {
  for (const g of [await rig(t), ...(await Promise.all(HTTP1_HOSTS.map((host) => mountedRig(t, host))))]) {
    for (const more of [[], UPGRADE])
      deepEqual(arrived((await g.send(`${P}/`, { headers: [...forged(ALL), ...more] })).seen.lines), NO_CLAIMS);
    const body = `1\r\nx\r\n0\r\n${forged(ALL).join('\r\n')}\r\n\r\n`;
    const { seen } = await g.send(`${P}/`, { method: 'POST', headers: ['Transfer-Encoding: chunked'], body });
    deepEqual(arrived(seen.trailers), NO_CLAIMS);
  }
  const behind = await rig(t, { trustedProxies: '127.0.0.1' });
  deepEqual(arrived((await behind.send(`${P}/`, { headers: forged(ALL) })).seen.lines), [...CLAIMS, ...NO_CLAIMS]);
  const httpHeaders = ALL.map((name) => ({ name, value: 'forged' }));
  deepEqual(arrived((await behind.send(PROBE, posted({ httpGet: { path: '/', httpHeaders } }))).seen.lines), NO_CLAIMS);
});

test("forward-headers lets an app's own login through, and an event names it", async (t) => {
  const login = { headers: ['X-Auth-User: ann', 'X_Auth_User: bob'], answer: response('401 No') };
  const plain = await rig(t);
  await plain.send(`${P}/`, { ...login, headers: login.headers.slice(0, 1) });
  await plain.untilEvent('HeaderWithheld', /"X-Auth-User".*forward-headers/);
  const { seen } = await (await rig(t, { set: 'web:forward-headers=x-auth-USER' })).send(`${P}/`, login);
  deepEqual(['x-auth-user', 'x_auth_user'].map(seen.get), ['ann', undefined]);
  const httpHeaders = [{ name: 'X-Forwarded-Proto', value: 'https' }];
  equal((await plain.send(PROBE, posted({ httpGet: { httpHeaders } }))).seen.get('x-forwarded-proto'), 'https');
});

test("what the host's middleware says of the user stays, and so does what the owner of a proxy says", async (t) => {
  const setUser = (request) =>
    Object.assign(request.headers, { 'x-webauth-user': 'ann', 'x-forwarded-user': 'ann', 'x-mode': 'ann' });
  const hosts = {
    Express: (app) => app.use((request, _, next) => setUser(request) && next()),
    Fastify: (app) => app.addHook('onRequest', async (request) => void setUser(request)),
  };
  for (const [host, prepare] of Object.entries(hosts)) {
    const g = await mountedRig(t, host, { prepare: (app) => void prepare(app) });
    for (const more of [[], UPGRADE]) {
      const { seen } = await g.send(`${P}/`, {
        headers: [
          ...forged(['X-WebAuth-User', 'X_WebAuth_User', 'X-Real-IP', 'X-Real-IP']),
          'X-Mode: ann',
          'Connection: X-WebAuth-User, X-Mode',
          ...more,
        ],
      });
      deepEqual(
        seen.lines.filter((line) => /forged|ann$/.test(line)),
        ['X-WebAuth-User: ann', 'X-Mode: ann', 'x-forwarded-user: ann'],
      );
    }
  }
  const [cluster, backend] = [await FakeCluster.start(t), await Backend.start(t)];
  cluster.deploy('web', [backend.port]);
  const g = await cluster.proxyHere(t, [], backend);
  equal((await g.send(`${P}/`, { headers: ['X-WebAuth-User: admin'] })).seen.get('x-webauth-user'), 'admin');
});

test("the probe endpoint obeys a service's rate limit and header settings", async (t) => {
  const backend = await Backend.start(t);
  const settings = {
    'rate-limit': '4/h',
    'request-headers': ['X-Key: secret', '-X-Debug'],
    'identity-headers': true,
    host: 'app.test',
    'forward-cookies': 'theme',
  };
  const g = await rig(t, {
    objects: [service(), pod('web-0', backend.port)],
    backend,
    set: { web: settings },
    tokenAuthFile: tempFile(t, 'tokens.csv', 'the-secret-of-ann,ann,1\n'),
    allowProbeHost: 'localhost',
  });
  const headers = ['Slashgate-Token: the-secret-of-ann'];
  const given = { X_Key: 'mine', 'X-Debug': '1', Host: 'other.test', Cookie: 'theme=1; login=2' };
  const httpHeaders = Object.entries(given).map(([name, value]) => ({ name, value }));
  const seenOf = ({ seen }) => ['x-key', 'x_key', 'x-debug', 'x-remote-user', 'host', 'cookie'].map(seen.get);
  const usual = ['secret', undefined, undefined, 'ann', 'app.test'];
  deepEqual(seenOf(await g.send(`${NS}/pods/web-0/probe/`, { headers })), [...usual, undefined]);
  deepEqual(seenOf(await g.send(PROBE, posted({ httpGet: { path: '/', httpHeaders } }, headers))), [
    ...usual,
    'theme=1',
  ]);
  // The service's own headers may be secrets, which another host must not get.
  const elsewhere = await g.send(PROBE, posted({ httpGet: { path: '/', host: 'localhost', httpHeaders } }, headers));
  deepEqual(seenOf(elsewhere).slice(0, 4), [undefined, undefined, undefined, undefined]);

  equal((await g.send(`${P}/`, { headers })).status, 200);
  for (const options of [{ headers }, posted({ tcpSocket: {} }, headers)]) {
    const refused = await g.send(`${PROBE}/`, options);
    deepEqual([refused.status, refused.get('retry-after') > 0], [429, true]);
    match(refused.json().message, /rate-limit/);
  }
});
