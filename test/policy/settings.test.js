// A service's limits, CORS, header edits and identity, over every protocol.
import { deepEqual, equal, match, ok, rejects } from 'node:assert/strict';
import net from 'node:net';
import { test } from 'node:test';
import { clientNetwork } from '../../dist/base/address.js';
import { RateLimits } from '../../dist/policy/rate-limits.js';
import { serve } from '../support/cli.js';
import { FakeCluster } from '../support/fake-cluster.js';
import { http2Backend } from '../support/http2.js';
import { answerWith, PROTOCOLS } from '../support/protocols.js';
import { NS, P, PROBE, pod, rig, service, tempFile } from '../support/rig.js';
import { Backend, CHUNKED, chunk, listen, response, responseHead, until } from '../support/wire.js';

const OTHER = `${NS}/services/other/proxy`;
const POD = `${NS}/pods/web-0/proxy`;
const TOKENS = 'alice-secret,alice,1,"devs,ops"\nbob-secret,Bob Müller,2\n';
const [ALICE, BOB] = ['Slashgate-Token: alice-secret', 'Slashgate-Token: bob-secret'];
const APP = 'https://app.example.test';

/** `web` has the settings, and `other` leads to the same pod without them. */
async function start(t, settings, { locked, ...options } = {}) {
  const backend = await Backend.start(t);
  const annotations = Object.fromEntries(Object.entries(settings).map(([name, value]) => [`slashgate/${name}`, value]));
  const objects = [service('web', {}, annotations), pod('web-0', backend.port)];
  const tokenAuthFile = locked && tempFile(t, 'tokens.csv', TOKENS);
  return rig(t, { backend, objects, service: `other=${backend.url}`, tokenAuthFile, ...options });
}

async function clusterRig(t, annotations, options) {
  const [cluster, backend] = [await FakeCluster.start(t), await Backend.start(t)];
  cluster.deploy('web', [backend.port], { annotations });
  cluster.deploy('other', [backend.port]);
  const g = await rig(t, { backend, cluster: true, kubeconfig: cluster.kubeconfig, via: 'port-forward', ...options });
  await g.gateway.ready;
  return Object.assign(g, { cluster });
}

for (const { name, open, send, success } of PROTOCOLS) {
  test(`${name}: connect-timeout and first-byte-timeout take the place of the flags, and the error names them`, async (t) => {
    const silent = await listen(
      t,
      net.createServer((socket) => socket.on('error', () => {}).resume()),
    );
    const http2 = await http2Backend(t, () => {});
    const g = await rig(t, {
      service: [`tls=https://127.0.0.1:${silent}`, `web=http://127.0.0.1:${silent}`, `h2=${http2.url}`],
      set: ['tls:connect-timeout=50ms', 'web:first-byte-timeout=50ms', 'h2:first-byte-timeout=50ms'],
      connectTimeout: '1h',
    });
    const cases = [['tls', 'connect'], ['web', 'first-byte'], ...(success === 200 ? [['h2', 'first-byte']] : [])];
    for (const [which, limit] of cases) {
      const { status, body } = await send(t, g, `${NS}/services/${which}/proxy/`);
      deepEqual([status, body.includes(`within 50ms (the service's ${limit}-timeout)`)], [504, true], body);
    }
  });

  test(`${name}: a service's timeouts can be longer than the flags, which still hold for the others`, async (t) => {
    const g = await start(
      t,
      { 'first-byte-timeout': '0', 'idle-timeout': '1h' },
      { firstByteTimeout: '50ms', idleTimeout: '1s' },
    );
    g.backend.answer = () => undefined;
    const slow = open(t, g, `${P}/slow`);
    const waiting = await g.backend.untilHit('/slow');
    match((await send(t, g, `${OTHER}/`)).body, /\(--first-byte-timeout\)/);
    waiting.peer.write(answerWith([])(undefined, waiting));
    equal((await slow.head).status, success);
    g.backend.answer = answerWith([]);
    await until('the quiet request to the other service to be cut', open(t, g, `${OTHER}/`).isOver);
    ok(!slow.isOver());
    slow.close();
  });

  test(`${name}: idle-timeout ends what has gone quiet, for that service alone`, async (t) => {
    const g = await start(t, { 'idle-timeout': '500ms' });
    g.backend.answer = answerWith([]);
    const other = open(t, g, `${OTHER}/`);
    await other.head;
    const quiet = open(t, g, `${P}/`);
    equal((await quiet.head).status, success);
    await until('the quiet request to be cut', quiet.isOver);
    ok(!other.isOver());
    other.close();
  });

  test(`${name}: max-requests bounds one service`, async (t) => {
    const g = await start(t, { 'max-requests': '1' });
    g.backend.answer = (peer, request) =>
      request.target === '/held' ? undefined : answerWith([], 'ok')(peer, request);
    const held = g.open(`${P}/held`);
    await g.backend.untilHit('/held');
    const refused = await send(t, g, `${P}/`);
    deepEqual([refused.status, (await send(t, g, `${OTHER}/`)).status], [429, success]);
    match(refused.body, /1 requests in flight.*the service's max-requests/);
    held.socket.destroy();
  });

  test(`${name}: rate-limit counts for each user, by every route to the service`, async (t) => {
    const g = await start(t, { 'rate-limit': '3/h' }, { locked: true });
    const status = async (path, token, host) => (await send(t, g, path, { headers: [token], host })).status;
    const burst = [
      await status(`${P}/`, ALICE),
      await status('/', ALICE, 'web.default.localhost'),
      await status(`${POD}/`, ALICE),
    ];
    deepEqual(burst, [success, success, success]);
    const refused = await send(t, g, `${P}/`, { headers: [ALICE] });
    deepEqual([refused.status, refused.seen], [429, undefined]);
    ok(refused.get('retry-after') > 1100 && refused.get('retry-after') <= 1200, refused.get('retry-after'));
    match(refused.body, /takes 3\/h from each caller \(the service's rate-limit\)/);
    deepEqual([await status(`${P}/`, BOB), await status(`${OTHER}/`, ALICE)], [success, success]);
  });

  test(`${name}: without users, rate-limit counts for each address, as a trusted proxy gives it`, async (t) => {
    const g = await start(t, { 'rate-limit': '1/h' }, { trustedProxies: '127.0.0.1' });
    for (const [address, status] of [
      ['192.0.2.1', success],
      ['192.0.2.1:4711', 429],
      ['192.0.2.2:4711', success],
      ['[2001:db8::1]:4711', success],
      ['2001:db8:0:0:1::2', 429],
      ['[2001:db8:0:1::1]', success],
    ])
      equal((await send(t, g, `${P}/`, { headers: [`X-Forwarded-For: ${address}`] })).status, status, address);
  });

  test(`${name}: cors-origins gives one set of headers, also on the gateway's own errors`, async (t) => {
    const g = await start(
      t,
      { 'cors-origins': 'http://localhost:5173,\n HTTPS://App.Example.test:443/' },
      { locked: true },
    );
    const theirs = [
      'Access-Control-Allow-Origin: *',
      'Access-Control-Allow-Credentials: false',
      'Access-Control-Expose-Headers: X-Total',
    ];
    g.backend.answer = answerWith(theirs, 'ok');
    const cors = async (path, ...headers) => {
      const { status, all } = await send(t, g, path, { headers });
      return [status, all('access-control-allow-origin'), all('access-control-allow-credentials')];
    };
    deepEqual(await cors(`${P}/`, ALICE, `Origin: ${APP}`), [success, [APP], ['true']]);
    deepEqual(await cors(`${POD}/`, ALICE, `Origin: ${APP}`), [success, [APP], ['true']]);
    deepEqual(await cors(`${P}/`, `Origin: ${APP}`), [401, [APP], ['true']]);
    deepEqual(await cors(`${P}/`, ALICE, `Origin: ${APP}.evil.test`), [success, [], []]);
    deepEqual(await cors(`${OTHER}/`, ALICE, `Origin: ${APP}`), [success, ['*'], ['false']]);
    const { all } = await send(t, g, `${P}/`, { headers: [ALICE] });
    deepEqual([all('vary'), all('access-control-expose-headers')], [['Origin'], ['X-Total']]);
  });

  test(`${name}: request-headers and response-headers set and remove, before the prefix is mapped`, async (t) => {
    const g = await start(t, {
      'request-headers': 'X-Tenant: café\r\n\r\n# a comment\r\n-Cookie\r\nX-Many: 1\nX-Many: 2\n',
      'response-headers': '-Server\nX-Frame-Options: DENY\nLink: </style.css>; rel=preload',
    });
    g.backend.answer = answerWith(['Server: old', 'x-frame-options: ALLOWALL'], 'ok');
    const headers = ['X-Tenant: a', 'X_Tenant: b', 'Cookie: a=1', 'X-Kept: 1'];
    const { all, seen } = await send(t, g, `${P}/`, { headers });
    deepEqual(['x-tenant', 'x_tenant', 'cookie', 'x-many', 'x-kept'].map(seen.all), [
      ['cafÃ©'],
      [],
      [],
      ['1', '2'],
      ['1'],
    ]);
    deepEqual(['server', 'x-frame-options', 'link'].map(all), [[], ['DENY'], [`<${P}/style.css>; rel=preload`]]);
    equal((await send(t, g, `${OTHER}/`)).get('server'), 'old');
  });

  test(`${name}: identity-headers name the user, and no spelling of them from a client gets through`, async (t) => {
    const g = await start(t, { 'identity-headers': 'true' }, { locked: true, accessLog: true });
    const forged = [
      'x-REMOTE-user: root',
      'X_Remote_User: root',
      'X.Remote-Group: root',
      'X-Remote-Extra-Scopes: root',
    ];
    const identity = async (path, token) =>
      (await send(t, g, path, { headers: [token, ...forged] })).seen.lines.filter((line) => /^x.remote/i.test(line));
    const alice = ['User: alice', 'Group: devs', 'Group: ops', 'Group: system:authenticated'].map(
      (rest) => `X-Remote-${rest}`,
    );
    deepEqual([await identity(`${P}/`, ALICE), await identity(`${POD}/`, ALICE)], [alice, alice]);
    equal((await identity(`${P}/`, BOB))[0], 'X-Remote-User: Bob MÃ¼ller');
    deepEqual(await identity(`${OTHER}/`, ALICE), []);
    const users = g.logs.filter(({ message }) => message === 'request').map(({ user }) => user);
    deepEqual(users, ['alice', 'alice', 'Bob Müller', 'alice']);
  });

  test(`${name}: a cluster's pod gets a bearer only with forward-bearer, and a 401 without it is an event`, async (t) => {
    const g = await clusterRig(t, {}, { set: 'web:forward-bearer=true' });
    const bearer = async (path) =>
      (await send(t, g, path, { headers: ['Authorization: Bearer apps'] })).seen.all('authorization');
    deepEqual([await bearer(`${P}/`), await bearer(`${OTHER}/`)], [['Bearer apps'], []]);
    g.backend.answer = response('401 Unauthorized');
    await bearer(`${P}/`);
    await send(t, g, `${OTHER}/`);
    deepEqual(await g.events('BearerWithheld'), []);
    await bearer(`${OTHER}/`);
    equal((await g.untilEvent('BearerWithheld', /forward-bearer=true/)).involvedObject.name, 'other');
  });
}

for (const { name, send } of PROTOCOLS.slice(0, 2)) {
  test(`${name}: a preflight from a listed origin is answered without a token, and no other is`, async (t) => {
    const g = await start(t, { 'cors-origins': APP }, { locked: true, set: 'other:cors-origins=*' });
    const asks = ['Access-Control-Request-Method: DELETE', 'Access-Control-Request-Headers: authorization,x-a'];
    const preflight = (path, origin) =>
      send(t, g, path, { method: 'OPTIONS', headers: [`Origin: ${origin}`, ...asks] });
    const allowed = ({ status, get }) => [
      status,
      ...['origin', 'methods', 'headers', 'credentials'].map((what) => get(`access-control-allow-${what}`)),
    ];
    deepEqual(allowed(await preflight(`${P}/x`, APP)), [204, APP, 'DELETE', 'authorization,x-a', 'true']);
    deepEqual(allowed(await preflight(`${OTHER}/x`, APP)), [204, '*', 'DELETE', 'authorization,x-a', undefined]);
    deepEqual(allowed(await preflight(`${P}/x`, 'https://evil.test')), [
      401,
      undefined,
      undefined,
      undefined,
      undefined,
    ]);
    equal((await send(t, g, `${P}/x`, { method: 'OPTIONS', headers: [`Origin: ${APP}`] })).status, 401);
    deepEqual(g.backend.seen, []);
  });
}

test('trailers, interim replies, Connection and posted probes are no way around the header settings', async (t) => {
  const settings = { 'identity-headers': 'true', 'request-headers': 'X-Tenant: a', 'response-headers': '-X-Secret' };
  const g = await start(t, settings, { locked: true });
  const reply = await g.send(`${P}/`, {
    method: 'POST',
    headers: [ALICE, CHUNKED, 'Connection: X-Remote-User, X-Tenant'],
    body: `${chunk('a')}0\r\nX-Remote-User: root\r\nX-Tenant: b\r\nX-Sum: 1\r\n\r\n`,
    answer: `${responseHead('103 Early Hints', ['X-Secret: 1'])}${responseHead('200 OK', [CHUNKED])}0\r\nX-Secret: 1\r\nX-Sum: 2\r\n\r\n`,
  });
  const { seen } = reply;
  deepEqual([seen.get('x-remote-user'), seen.get('x-tenant'), seen.trailers], ['alice', 'a', 'X-Sum: 1']);
  deepEqual([reply.interim[0].all('x-secret'), reply.trailers], [[], 'X-Sum: 2']);
  const body = JSON.stringify({ httpGet: { httpHeaders: [{ name: 'x_remote_user', value: 'root' }] } });
  const probe = await g.send(PROBE, { method: 'POST', headers: [ALICE, `Content-Length: ${body.length}`], body });
  deepEqual(['x_remote_user', 'x-remote-user'].map(probe.seen.all), [[], ['alice']]);
});

test("a trusted proxy's X-Remote-User passes only while no service has identity-headers", async (t) => {
  const g = await start(t, { 'identity-headers': 'true' }, { trustedProxies: '127.0.0.1' });
  const passed = async () => (await g.send(`${OTHER}/`, { headers: ['X-Remote-User: a'] })).seen.all('x-remote-user');
  deepEqual(await passed(), []);
  await g.save([service(), pod('web-0', g.backend.port)]);
  deepEqual(await passed(), ['a']);
});

test("a cluster's annotations may tighten limits, and set nothing that is the operator's", async (t) => {
  const annotations = {
    'connect-timeout': '1h',
    'first-byte-timeout': '0',
    'idle-timeout': '1m',
    'max-requests': '7',
    'rate-limit': '600/m',
    'forward-bearer': 'true',
    'identity-headers': 'true',
    'cors-origins': '*',
    'public-paths': '/*',
    hostnames: 'taken.test',
    'request-headers': 'X-A: 1',
    'response-headers': 'X-A: 1',
  };
  const prefixed = Object.entries(annotations).map(([name, value]) => [`slashgate/${name}`, value]);
  const g = await clusterRig(t, Object.fromEntries(prefixed), { set: 'web:max-requests=9999' });
  const { settings } = await g.admin(`/api/v1${NS}/services/web`);
  deepEqual(settings, { 'idle-timeout': '60s', 'max-requests': '9999', 'rate-limit': '600/m' });
  equal((await g.events('InvalidSetting')).length, 9);
  await g.untilEvent('InvalidSetting', /first-byte-timeout.*may only tighten --first-byte-timeout, which is 5m/);
});

test("through the API server's proxy, each service keeps its own timeout", async (t) => {
  const g = await clusterRig(t, { 'slashgate/first-byte-timeout': '50ms' }, { via: 'apiserver' });
  equal((await g.send(`${OTHER}/`)).status, 200);
  g.cluster.answer = () => {};
  const patient = g.open(`${OTHER}/`);
  match((await g.send(`${P}/`)).body, /the service's first-byte-timeout/);
  equal(patient.text, '');
});

test('a wrong setting is named with its cause, and no message or page shows the value of a header', async (t) => {
  for (const [setting, message] of [
    ['rate-limit=10', /"10" is not a rate such as 10\/s/],
    ['rate-limit=0/s', /not a rate/],
    ['connect-timeout=0', /more than 0/],
    ['idle-timeout=30', /not a duration/],
    ['max-requests=-1', /whole number/],
    ['cors-origins=app.example.test', /neither an origin/],
    ['cors-origins=https://*.example.test', /neither an origin/],
    ['cors-origins=https://app.example.test/path', /neither an origin/],
    ['cors-origins=null', /neither an origin/],
    ['cors-origins=', /neither an origin/],
    ['request-headers=X-Key hunter2', /line 1 is neither/],
    ['request-headers=X-Key: hunter2\rX-B: 1', /control character/],
    ['request-headers=Content_Length: hunter2', /frames the message/],
    ['response-headers=-Transfer-Encoding', /frames the message/],
    ['request-headers=Host: hunter2', /use the setting host/],
    ['request-headers=-X-Forwarded-For', /the gateway's own/],
    ['request-headers=X-Remote-User: hunter2', /the gateway's own/],
  ])
    await rejects(
      rig(t, { set: `web:${setting}` }),
      (error) => message.test(error.message) && !/hunter2/.test(error.message),
      setting,
    );
  const g = await rig(t, { set: ['web:request-headers=X-Key: hunter2', 'web:request-headers=-Cookie'] });
  equal((await g.send(`${P}/`)).seen.get('x-key'), 'hunter2');
  deepEqual((await g.admin(`/api/v1${NS}/services/web`)).settings, { 'request-headers': 'X-Key: …, -cookie' });
});

test('workers count toward one rate limit', async (t) => {
  const backend = await Backend.start(t);
  const g = await serve(t, ['--workers=2', `--service=web=${backend.url}`, '--set=web:rate-limit=20/h'], { backend });
  const first = g.connect();
  for (let i = 0; i < 20; i++) g.open(`${P}/`, { client: first });
  await until('the whole burst', () => first.replies().filter(({ status }) => status === 200).length === 20);
  // Connections go to the workers in turn. Alone, the other would let 20 more through.
  await until('both workers to refuse', async () => {
    await new Promise((resolve) => setTimeout(resolve, 100));
    return (await g.send(`${P}/`)).status === 429 && (await g.send(`${P}/`)).status === 429;
  });
  ok(backend.seen.length < 40, `${backend.seen.length} requests got through`);
});

test('a rate limit allows exactly its burst, fills again, and remembers a bounded number of callers', async () => {
  const limits = new RateLimits();
  const hourly = { count: 7, periodMs: 3_600_000 };
  equal(Array.from({ length: 20 }, () => limits.take('s', 'first', hourly)).filter((refusal) => !refusal).length, 7);
  const quick = { count: 2, periodMs: 1000 };
  await until('a refusal', () => [1, 2, 3].some(() => limits.take('s', 'quick', quick)));
  await until('room again', () => !limits.take('s', 'quick', quick));
  for (let i = 0; i < 100_000; i++) limits.take('s', `${i}`, hourly);
  equal(limits.take('s', 'first', hourly), undefined);
  deepEqual(['::1', 'fe80::1%eth0', '2001:DB8:0:01::', '192.0.2.1'].map(clientNetwork), [
    '0:0:0:0::/64',
    'fe80:0:0:0::/64',
    '2001:db8:0:1::/64',
    '192.0.2.1',
  ]);
});
