// What keeps an app under its prefix, or sends its users to its hostname. test/system/browser has the same in Chromium.
import { deepEqual, equal, match, rejects } from 'node:assert/strict';
import { test } from 'node:test';
import { FakeCluster } from '../support/fake-cluster.js';
import { HTTP1_HOSTS, mountedRig } from '../support/mounted.js';
import { NS, P, PROBE, pod, rig, secureRig, service, tempFile } from '../support/rig.js';
import { Backend, response } from '../support/wire.js';

const NAVIGATION = ['Sec-Fetch-Mode: navigate', 'Sec-Fetch-Dest: document', 'Accept: text/html'];

/** Where a request is sent, or else its status. */
async function outcome(g, target, options) {
  const reply = await g.send(target, options);
  if (reply.status !== 307) return reply.status;
  deepEqual([reply.get('cache-control'), reply.seen], ['no-store', undefined]);
  return reply.get('location');
}

const from = (page, more) => ({ ...more, headers: [`Referer: ${page}`, ...(more?.headers ?? [])] });

test('what a page asks for at the root is sent back under its prefix, whatever the method', async (t) => {
  const g = await rig(t);
  const page = `http://${g.host}${P}/app/?next=${NS}/pods/other/proxy/`;
  for (const method of ['GET', 'HEAD', 'POST', 'PUT', 'DELETE', 'OPTIONS', 'PROPFIND'])
    equal(await outcome(g, '/api/items?a=1&&b', from(page, { method })), `${P}/api/items?a=1&&b`, method);
  for (const [target, rest] of [
    ['//evil.test/x', '/evil.test/x'],
    ['/a/../../%2e%2e/x', '/x'],
    ['/\\evil.test', '/%5Cevil.test'],
    ['/probe', '/probe'],
  ])
    equal(await outcome(g, target, from(page)), P + rest);
  for (const prefix of [`/api/v1${P}`, `${NS}/pods/https:a%3A1/proxy`, `/proxy${NS}/services/web`])
    equal(await outcome(g, '/x', from(`http://${g.host}${prefix}/`)), `${prefix}/x`);
  equal(await outcome(g, '/', from(page, { method: 'POST' })), `${P}/`);
  for (const own of ['/', '/healthz', '/version', `${P}/x`, `${PROBE}/x`])
    equal(await outcome(g, own, from(page)), 200);
});

test('a Referer of another origin, or of no prefix, rescues nothing', async (t) => {
  const g = await rig(t);
  for (const page of [
    `http://localhost:1${P}/`,
    `https://${g.host}${P}/`,
    `http://other.test${P}/`,
    `http://${g.host}@other.test${P}/`,
    `http://${g.host}/`,
    `http://${g.host}/x${P}/`,
    `http://${g.host}${P}/../../../../../x`,
    `http://${g.host}${PROBE}/`,
    `${P}/`,
    'http://[',
  ])
    equal(await outcome(g, '/x', from(page)), 404, page);
  equal(await outcome(g, '/x', from(`https://${g.host}${P}/`, { headers: ['Sec-Fetch-Site: same-origin'] })), `${P}/x`);
});

test('the rescue works over TLS, behind another proxy, and after the sign-in', async (t) => {
  const secure = await secureRig(t);
  equal(await outcome(secure, '/x', from(`https://${secure.host}${P}/`)), `${P}/x`);

  const behind = await rig(t, { externalUrl: 'https://gw.test/base' });
  for (const target of ['/x', '/base/x'])
    equal(await outcome(behind, target, from(`https://gw.test/base${P}/`)), `/base${P}/x`);
  equal(await outcome(behind, '/base/healthz', from(`https://gw.test/base${P}/`)), 200);
  equal(await outcome(behind, '/x', from(`https://gw.test${P}/`)), 404);

  const locked = await rig(t, { tokenAuthFile: tempFile(t, 'tokens.csv', 'secret,alice,1') });
  const page = `http://${locked.host}${P}/`;
  equal(await outcome(locked, '/x', from(page)), 401);
  equal(await outcome(locked, '/x', from(page, { headers: ['Slashgate-Token: secret'] })), `${P}/x`);
});

for (const host of HTTP1_HOSTS) {
  test(`mounted in ${host}, a stray URL is the app's, and no browser is sent to a hostname`, async (t) => {
    const g = await mountedRig(t, host, { set: 'web:browse=hostname' });
    equal((await g.send('/x', from(`http://${g.host}${P}/`))).body, 'the app');
    equal(await outcome(g, `${P}/`, { headers: NAVIGATION }), 200);
  });
}

test('under a mount path no browser is sent to a hostname, even with a domain', async (t) => {
  const g = await mountedRig(t, 'Express', { mountPath: '/gw', domain: 'localhost', set: 'web:browse=hostname' });
  equal(await outcome(g, `/gw${P}/`, { headers: NAVIGATION }), 200);
});

test('under "proxy" a stray URL goes to the app rather than the API', async (t) => {
  const cluster = await FakeCluster.start(t);
  const backend = await Backend.start(t);
  cluster.deploy('web', [backend.port]);
  const g = await cluster.proxyHere(t, [], backend);
  const prefix = `/api/v1${P}`;
  const page = `http://${g.host}${prefix}/`;
  for (const target of ['/api/v1/secrets', '/version', '/'])
    equal(await outcome(g, target, from(page, { method: 'DELETE' })), prefix + target);
  deepEqual(
    cluster.seen.filter(({ method }) => method === 'DELETE'),
    [],
  );
  match((await g.send('/', from(page, { headers: NAVIGATION }))).body, /<h2>Services/);

  const based = await cluster.proxyHere(t, ['--api-prefix=/k8s/'], backend);
  equal(await outcome(based, '/x', from(`http://${based.host}/k8s${prefix}/`)), `/k8s${prefix}/x`);
});

test('browse=hostname sends navigations there, and leaves scripts, forms and curl alone', async (t) => {
  const backend = await Backend.start(t);
  const browse = { 'slashgate/browse': 'hostname' };
  const ports = ['a', 'b'].map((name, i) => ({ name, port: i + 1, targetPort: 'app' }));
  const objects = [
    service('web', {}, browse),
    service('multi', { selector: { app: 'web' }, ports }, browse),
    pod('web-0', backend.port),
  ];
  const g = await rig(t, { objects, backend, acceptHosts: 'gw.test' });
  const there = `http://web.default.localhost:${g.port}`;
  equal(await outcome(g, `${P}//a/../b?c`, { headers: NAVIGATION }), `${there}/b?c`);
  equal(await outcome(g, `${P}/`, { headers: ['Upgrade-Insecure-Requests: 1'] }), `${there}/`);
  equal(
    await outcome(g, `${NS}/services/multi:2/proxy/`, { headers: NAVIGATION }),
    `http://b.multi.default.localhost:${g.port}/`,
  );
  for (const [target, options] of [
    [`${P}/`, {}],
    [`${P}/`, { headers: ['Accept: text/html'] }],
    [`${P}/`, { headers: ['Sec-Fetch-Mode: cors', 'Upgrade-Insecure-Requests: 1'] }],
    [`${P}/`, { headers: NAVIGATION, method: 'POST' }],
    [`${P}/`, { headers: ['Sec-Fetch-Mode: navigate', 'Sec-Fetch-Dest: iframe'] }],
    ['/', { headers: NAVIGATION, host: 'web.default.localhost' }],
    // This visitor's localhost is another machine.
    [`${P}/`, { headers: NAVIGATION, host: 'gw.test' }],
  ])
    equal(await outcome(g, target, options), 200, JSON.stringify([target, options]));

  const team = await rig(t, { objects, backend, domain: 'apps.test', externalUrl: 'https://gw.test/base' });
  equal(await outcome(team, `/base${P}/a`, { headers: NAVIGATION }), 'https://web.default.apps.test/a');
  await rejects(rig(t, { set: 'web:browse=host' }), /prefix.*hostname/);
});

test('links to hostnames fit a wildcard certificate if asked to, and a forwarded port', async (t) => {
  const long = 'a'.repeat(55);
  const services = { web: 1, 'a--b': 1, [long]: 1 };
  const options = { services, domain: 'apps.test', set: 'web:browse=hostname' };
  const g = await rig(t, { ...options, oneLabelHostnames: true, externalUrl: 'https://apps.test' });
  const origins = ['a--b.default', `${long}.default`, 'web--default'].map((name) => `https://${name}.apps.test/`);
  for (const listed of [g.gateway.services(), (await g.send('/')).json().services])
    deepEqual(
      listed.map(({ ports }) => ports[0].hostnameUrl),
      origins,
    );
  equal(await outcome(g, `${P}/`, { headers: NAVIGATION }), origins[2]);

  const forwarded = await rig(t, options);
  const visit = { headers: NAVIGATION, host: '127.0.0.1:9' };
  equal(await outcome(forwarded, `${P}/`, visit), 'http://web.default.localhost:9/');
  match((await forwarded.send('/', visit)).body, /href="http:\/\/web\.default\.localhost:9\/"/);
});

test("a service worker's scope cannot reach beyond the prefix", async (t) => {
  const g = await rig(t);
  const scope = async (value, target = `${P}/js/sw.js`, host = g.host) => {
    const answer = response('200 OK', [`Service-Worker-Allowed: ${value}`]);
    return (await g.send(target, { answer, host })).get('service-worker-allowed');
  };
  for (const [value, rest] of [
    ['/', '/'],
    ['/app/', '/app/'],
    [`${P}/app/`, '/app/'],
    [P, '/'],
    ['./', '/js/'],
    ['../../../../../../../', '/'],
    ['..\\..\\', '/'],
    ['%2e%2e/%2e%2e/', '/'],
    ['http:../../', '/'],
    ['https:../../', '/'],
    ['http://[', '/'],
    [`http://${g.host}`, '/'],
    [`${g.backend.url}/app/`, '/app/'],
  ])
    equal(await scope(value), P + rest, value);
  equal(await scope('/', '/js/sw.js', 'web.default.localhost'), '/');
});

test("WebDAV's Destination follows the request's own URL", async (t) => {
  const moved = async (g, value, target = `${P}/a`, host = g.host) =>
    (await g.send(target, { method: 'MOVE', host, headers: [`Destination: ${value}`] })).seen.get('destination');
  const g = await secureRig(t);
  for (const [value, expected] of [
    [`https://${g.host}${P}/b%20c`, `http://${g.host}/b%20c`],
    [`https://${g.host}${P.replace(':', '%3A')}/../../b`, `http://${g.host}/b`],
    [`${P}/b`, '/b'],
  ])
    equal(await moved(g, value), expected);
  for (const other of [`https://other.test${P}/b`, `https://${g.host}${P}x/b`, '/b', 'Paris'])
    equal(await moved(g, other), other);
  const named = 'web.default.localhost';
  equal(await moved(g, `https://${named}/b`, '/a', named), `http://${named}/b`);

  for (const [set, expected] of [
    ['keep-prefix=true', `http://gw.test/base${P}/b`],
    ['host=dav.test', 'http://dav.test/b'],
    ['host=backend', '/b'],
    ['rewrite=none', `https://gw.test/base${P}/b`],
  ]) {
    const behind = await rig(t, { set: `web:${set}`, externalUrl: 'https://gw.test/base' });
    equal(await moved(behind, `https://gw.test/base${P}/b`, `${P}/a`, 'gw.test'), expected, set);
  }
  const direct = await rig(t, { externalUrl: 'https://gw.test/base' });
  equal(await moved(direct, `http://${direct.host}${P}/b`), `http://${direct.host}/b`);
});

test("a link to the service's in-cluster name and its own port comes back under the prefix", async (t) => {
  const backend = await Backend.start(t);
  const g = await rig(t, { objects: [service(), pod('web-0', backend.port)], backend });
  for (const [url, expected] of [
    ['http://web.default.svc/a', `${P}/a`],
    ['http://web:80/a', `${P}/a`],
    ['http://web:81/a', 'http://web:81/a'],
  ])
    equal((await g.send(`${P}/`, { answer: response('302 Found', [`Location: ${url}`]) })).get('location'), expected);
});

test('the health routes need no token, also where a proxy in front leaves its path on', async (t) => {
  const g = await rig(t, { externalUrl: 'https://gw.test/base', tokenAuthFile: tempFile(t, 'tokens', 'a-secret,a,1') });
  deepEqual([await outcome(g, '/base/healthz'), await outcome(g, '/base/')], [200, 401]);
});
