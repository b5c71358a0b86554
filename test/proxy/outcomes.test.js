// Every way that a request can end gives exactly one count and one line in the access log.
import { deepEqual, equal, match, ok } from 'node:assert/strict';
import { test } from 'node:test';
import { gzipSync } from 'node:zlib';
import { Destination } from '../../dist/table/destination.js';
import { connectHttp2, request2 } from '../support/http2.js';
import { NS, P, PROBE, pod, rig, service, tempFile } from '../support/rig.js';
import { Backend, CHUNKED, chunk, closedPort, response, responseHead, UPGRADE, until } from '../support/wire.js';

const CLIENT = '203.0.113.7';
const FROM_PROXY = `X-Forwarded-For: ${CLIENT}`;
const COUNTERS = { service: 'requests', refusal: 'refusals', own: 'own_replies' };
const PAGE = ['Content-Type: text/html', 'Content-Encoding: gzip'];
const PART = responseHead('200 OK', [CHUNKED]) + chunk('part');

const never = () => {};
const open = (g, path, { headers = [], ...options } = {}) =>
  g.open(path, { headers: [FROM_PROXY, ...headers], ...options });
const sending = (path, options) => (g) => open(g, path, options);
const proxied = (options) => sending(`${P}/x`, options);
const web = { namespace: 'default', service: 'web' };
const forwarded = (sentBytes, rest) => ({ ...web, attempts: 1, sentBytes, ...rest });
const incomplete = { incomplete: true };
const idle = { ...incomplete, cause: 'idle-timeout' };
const noRequest = { client: '127.0.0.1', method: undefined };

/** Name, what the client does, the counter and status, the log's fields, and the gateway's options. */
const ENDINGS = [
  ['a whole reply', proxied(), 'service', 200, forwarded(2)],
  ["a backend's own error", proxied({ answer: response('500 Oops') }), 'service', 500, forwarded(0)],
  ['a tunnel', proxied({ headers: UPGRADE }), 'service', 101, forwarded(0)],
  ['a declined upgrade', proxied({ headers: UPGRADE, answer: response('403 No') }), 'service', 403, forwarded(0)],
  [
    'a reply from a pod',
    sending(`${NS}/pods/web-0/proxy/`),
    'service',
    200,
    { ...forwarded(2), service: undefined, pod: 'web-0' },
  ],
  [
    'a rewritten page',
    proxied({ answer: response('200 OK', PAGE, gzipSync('<p>').toString('latin1')) }),
    'service',
    200,
    forwarded(23),
  ],
  [
    'a page that cannot be decoded',
    proxied({ answer: response('200 OK', PAGE, 'not gzip') }),
    'service',
    200,
    forwarded(8, incomplete),
  ],
  [
    'a reply that is cut',
    proxied({ answer: (peer) => void peer.socket.end(PART) }),
    'service',
    200,
    forwarded(4, incomplete),
  ],
  ['a broken reply', proxied({ answer: 'nonsense\r\n\r\n' }), 'service', 503, forwarded(0)],
  [
    'a backend that hangs up twice',
    proxied({ answer: (peer) => void peer.socket.destroy() }),
    'service',
    503,
    forwarded(0, { attempts: 2 }),
  ],
  ['a backend that is down', sending(`${NS}/services/down/proxy/`), 'service', 503, forwarded(0, { service: 'down' })],
  ['a backend that is late', proxied({ answer: never }), 'service', 504, forwarded(0), { firstByteTimeout: '50ms' }],
  ['a quiet reply', proxied({ answer: PART }), 'service', 200, forwarded(4, idle), { idleTimeout: '1s' }],
  ['no endpoints', sending(`${NS}/services/empty/proxy/`), 'service', 503, { ...web, service: 'empty' }],
  ['the redirect to the slash', sending(P), 'service', 301, web],
  [
    'Max-Forwards: 0',
    proxied({ method: 'OPTIONS', headers: ['Max-Forwards: 0'] }),
    'service',
    200,
    { ...web, method: 'OPTIONS' },
  ],
  [
    "a service's limit",
    async (g) => {
      g.open(`${P}/held`, { answer: never });
      await g.backend.untilHit('/held');
      open(g, `${P}/x`);
    },
    'service',
    429,
    web,
    { maxRequestsPerService: 1 },
  ],
  [
    'a client that leaves before the reply',
    async (g) => {
      const client = open(g, `${P}/x`, { answer: never });
      await g.backend.untilHit('/x');
      client.socket.destroy();
    },
    'service',
    499,
    forwarded(0, incomplete),
  ],
  [
    'a client that leaves during the reply',
    async (g) => {
      const client = open(g, `${P}/x`, { answer: PART });
      await until('the first part', () => client.reply()?.body);
      client.socket.destroy();
    },
    'service',
    200,
    forwarded(4, incomplete),
  ],
  [
    'a broken chunk in an upload',
    async (g) => {
      const client = open(g, `${P}/x`, { method: 'PUT', headers: [CHUNKED], body: chunk('good') });
      await until('the first chunk', () => g.backend.peers.some(({ text }) => text.includes('good')));
      client.write('zz\r\n');
    },
    'service',
    400,
    forwarded(0, { method: 'PUT' }),
  ],
  [
    'the end of a grace period',
    async (g) => {
      open(g, `${P}/x`, { answer: never });
      await g.backend.untilHit('/x');
      await g.admin(`/api/v1${NS}/pods/web-0/drain`, { method: 'POST' });
    },
    'service',
    503,
    forwarded(0),
  ],
  [
    'a reply over HTTP/2',
    (g, t) => request2(connectHttp2(t, g), `${P}/x`, { 'x-forwarded-for': CLIENT }),
    'service',
    200,
    forwarded(2),
  ],
  [
    'a stream that its client resets',
    async (g, t) => {
      g.backend.answer = never;
      const stream = connectHttp2(t, g).request({ ':path': `${P}/x`, 'x-forwarded-for': CLIENT });
      await g.backend.untilHit('/x');
      stream.destroy();
    },
    'service',
    499,
    forwarded(0, incomplete),
  ],
  ['a quiet backend', proxied({ answer: never }), 'service', 499, forwarded(0, idle), { idleTimeout: '300ms' }],
  [
    'a pod that is ejected',
    async (g) => {
      open(g, `${P}/x`, { answer: never });
      await g.backend.untilHit('/x');
      const livenessProbe = { tcpSocket: { port: await closedPort() }, failureThreshold: 1 };
      await g.save([service(), pod('web-0', g.backend.port, { livenessProbe })]);
    },
    'service',
    503,
    forwarded(0),
  ],
  [
    'a client that leaves during a probe',
    async (g) => {
      const client = open(g, `${PROBE}/x`, { answer: never });
      await g.backend.untilHit('/x');
      client.socket.destroy();
    },
    'refusal',
    499,
    { ...web, ...incomplete },
  ],
  [
    'a posted probe that is too large',
    sending(PROBE, { method: 'POST', headers: ['Content-Length: 70000'] }),
    'refusal',
    413,
    { ...web, method: 'POST' },
  ],
  ['CONNECT', sending('localhost:1', { method: 'CONNECT' }), 'refusal', 405, { method: 'CONNECT' }],
  ['the index', sending('/'), 'own', 200, {}],
  ['no such service', sending(`${NS}/services/nope/proxy/`), 'refusal', 404, { ...web, service: 'nope' }],
  ['no such port', sending(`${NS}/services/web:nope/proxy/`), 'refusal', 503, web],
  ['no such route', sending('/nope'), 'refusal', 404, {}],
  ['a malformed ID', sending(`${NS}/services/a:b:c:d/proxy/`), 'refusal', 400, {}],
  ['a foreign host', proxied({ host: 'evil.test' }), 'refusal', 403, web],
  ['no token', proxied(), 'refusal', 401, web, { tokens: 'secret,ann,1' }],
  ['an unknown expectation', proxied({ headers: ['Expect: more'] }), 'refusal', 417, {}],
  ['a head that is not HTTP', (g) => g.connect().write('?\r\n\r\n'), 'refusal', 400, noRequest],
  ['a head that is too large', proxied({ headers: [`X: ${'x'.repeat(70_000)}`] }), 'refusal', 431, noRequest],
  ['a head that never comes', (g) => g.connect(), 'refusal', 408, noRequest, { headerTimeout: '50ms' }],
  ['one connection too many', (g) => [g.connect(), g.connect()], 'refusal', 503, noRequest, { maxConnections: 1 }],
  ['a health check', sending('/healthz'), 'own', 200, {}],
  ['the probe endpoint', sending(PROBE), 'own', 200, web],
  ['OPTIONS *', sending('*', { method: 'OPTIONS' }), 'own', 200, { method: 'OPTIONS' }],
];

const defined = (object) => Object.fromEntries(Object.entries(object).filter(([, value]) => value !== undefined));

for (const [name, act, counter, status, fields, { tokens, ...options } = {}] of ENDINGS) {
  test(`one count and one line for ${name}`, async (t) => {
    const backend = await Backend.start(t);
    const objects = [
      ...['web', 'down', 'empty'].map((app) => service(app)),
      pod('web-0', backend.port, {}, { terminationGracePeriodSeconds: 0 }),
      pod('down-0', await closedPort(), {}, { app: 'down' }),
    ];
    const tokenAuthFile = tokens && tempFile(t, 'tokens.csv', tokens);
    const g = await rig(t, {
      objects,
      backend,
      accessLog: true,
      trustedProxies: '127.0.0.1',
      tokenAuthFile,
      ...options,
    });
    const lines = () => g.logs.filter(({ message, path }) => message === 'request' && path !== `${P}/held`);
    await act(g, t);
    await until('a line', () => lines().length > 0);
    // Whatever else might count this request has done so by the time that all its connections are gone.
    for (const client of g.clients) client.socket.destroy();
    await g.untilNothingInFlight();

    const held = backend.hits('/held').length;
    const text = await (await fetch(`${g.adminUrl}/metrics`)).text();
    const counts = [...text.matchAll(/^slashgate_(requests|refusals|own_replies)_total\{.*code="(\d+)"\} (\d+)$/gm)]
      .map(([, family, code, count]) => [family, Number(code), Number(count)])
      .filter(([, code]) => !held || code !== 499);
    deepEqual(counts, [[COUNTERS[counter], status, 1]]);

    equal(lines().length, 1);
    const { level, message, requestId, host, path, endpoint, firstByteMs, durationMs, ...rest } = lines()[0];
    deepEqual(defined(rest), defined({ client: CLIENT, method: 'GET', status, ...fields }));
    match(requestId, /^[\da-f-]{36}$/);
    deepEqual([level, message, Boolean(host && path)], ['info', 'request', rest.method !== undefined]);
    deepEqual([endpoint !== undefined, durationMs !== undefined], [rest.attempts > 0, rest.attempts > 0]);
    ok(firstByteMs === undefined || firstByteMs <= durationMs);
  });
}

test('one line for a request that the shutdown cuts, with its host, path and endpoint', async (t) => {
  const g = await rig(t, { accessLog: true });
  g.open(`${P}/x?secret`, { answer: never });
  await g.backend.untilHit('/x?secret');
  await g.gateway.close();
  deepEqual(
    g.logs
      .filter(({ message }) => message === 'request')
      .map(({ status, incomplete, host, path, endpoint }) => [status, incomplete, host, path, endpoint]),
    [[499, true, g.host, `${P}/x`, g.backend.address]],
  );
});

test('one count and one line for a fault inside the gateway', async (t) => {
  const g = await rig(t, { accessLog: true });
  t.mock.method(Destination.prototype, 'pick', () => {
    throw new Error('a bug');
  });
  match((await g.send(`${P}/x`)).json().message, /the gateway failed: a bug/);
  deepEqual(
    g.logs.splice(0).map(({ level, status }) => [level, status]),
    [
      ['error', undefined],
      ['info', 500],
    ],
  );
  equal(await g.metric('slashgate_requests_total'), 1);
});
