import { deepEqual, doesNotMatch, equal, match, ok } from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { Readable } from 'node:stream';
import { test } from 'node:test';
import { parseServiceHost } from 'slashgate/url';
import { hostGuard } from '../../dist/access/hosts.js';
import { indexPage } from '../../dist/own-pages/index-page.js';
import { ROOT, serve } from '../support/cli.js';
import { Driver, NS, P, rig, service } from '../support/rig.js';
import { Backend, KINDS, response } from '../support/wire.js';

const WEB = 'web.default.localhost:8080';
const BROWSER = ['Accept: text/html,application/xhtml+xml,*/*;q=0.8'];

test('a hostname names a service and perhaps a port, with dots or in one label', () => {
  for (const [host, port] of [
    ['web.shop.localhost', ''],
    ['WEB.Shop.localhost.:8080', ''],
    ['metrics.web.shop.localhost', 'metrics'],
    ['web--shop.localhost', ''],
    ['9090--web--shop.localhost:1', '9090'],
  ])
    deepEqual(parseServiceHost(host), { namespace: 'shop', name: 'web', port }, host);
  equal(parseServiceHost('a--b.shop.localhost').name, 'a--b');
  for (const host of ['localhost', 'web.localhost', 'a.b.c.d.localhost', 'web.shop.notlocalhost', '--a.localhost', ''])
    equal(parseServiceHost(host), undefined, host);
});

for (const [kind, headers, success] of KINDS) {
  test(`${kind}: under a hostname the whole path is the backend's, and is normalized`, async (t) => {
    const g = await rig(t);
    for (const [target, wanted = target] of [['/'], ['/healthz'], [`${P}/a`], ['//a/../../b?c=/..', '/b?c=/..']]) {
      const { status, seen } = await g.send(target, { host: WEB, headers });
      deepEqual([status, seen.target, seen.get('host'), seen.all('x-forwarded-prefix')], [success, wanted, WEB, []]);
    }
  });

  test(`${kind}: a foreign host is refused before the backend hears of it`, async (t) => {
    const g = await rig(t);
    for (const host of ['rebound.test', 'localhost.rebound.test', 'notlocalhost', '127.0.0.1.rebound.test']) {
      const reply = await g.send(`${P}/`, { host, headers: [...headers, 'X-Forwarded-Host: localhost'] });
      equal(reply.status, 403, host);
      match(reply.json().message, /--accept-hosts/);
    }
    deepEqual(g.backend.seen, []);
  });
}

test('the first label chooses among ports, by name or by number', async (t) => {
  const [app, metrics] = await Promise.all(
    ['app', 'metrics'].map((body) => Backend.start(t, { answer: response('200 OK', [], body) })),
  );
  const g = await rig(t, { service: [`shop/multi:http=${app.url}`, `shop/multi:metrics=${metrics.url}`] });
  const at = (labels) => g.send('/', { host: `${labels}.localhost` });
  equal((await at('http.multi.shop')).body, 'app');
  for (const labels of ['metrics.multi.shop', 'metrics--multi--shop', `${metrics.port}.multi.shop`])
    equal((await at(labels)).body, 'metrics', labels);
  equal((await at('multi.default')).status, 404);
});

test("under a hostname pages pass untouched, and only the backend's own address is mapped", async (t) => {
  const g = await rig(t);
  const page = '<a href="/a">';
  const sent = ['Content-Type: text/html', 'ETag: "1"', `Location: ${g.backend.url}//a`, 'Set-Cookie: a=1; Path=/'];
  const answer = response('200 OK', sent, page);
  const reply = await g.send('/', { host: WEB, headers: ['Accept-Encoding: zstd'], answer });
  deepEqual([reply.body, ...['etag', 'location', 'set-cookie'].map(reply.get)], [page, '"1"', '/a', 'a=1; Path=/']);
  equal(reply.seen.get('accept-encoding'), 'zstd');
});

test('--domain adds a domain, and the index links to it', async (t) => {
  const g = await rig(t, { domain: 'apps.test' });
  for (const host of ['web.default.apps.test', 'web--default.apps.test', WEB])
    equal((await g.send('/', { host })).body, 'ok', host);
  const { services } = (await g.send('/', { host: 'apps.test:81' })).json();
  equal(services[0].ports[0].hostnameUrl, 'http://web.default.apps.test:81/');
  equal((await g.send('/', { host: 'web.default.otherapps.test' })).status, 403);
});

test("the external URL's host is the gateway's, though it looks like a service's", async (t) => {
  const g = await rig(t, { domain: 'apps.test', externalUrl: 'https://gate.way.apps.test/gw' });
  equal((await g.send(`/gw${P}/a`, { host: 'gate.way.apps.test' })).seen.target, '/a');
  const { seen } = await g.send('/gw/a', { host: 'web.default.apps.test' });
  deepEqual(
    [seen.target, seen.get('x-forwarded-proto'), seen.get('x-forwarded-host')],
    ['/gw/a', 'https', 'web.default.apps.test'],
  );
});

test('both listeners accept local names, the external host and --accept-hosts, and nothing else', async (t) => {
  const g = await rig(t, { acceptHosts: '^mine\\.test$,^also\\.', externalUrl: 'http://public.test' });
  const admin = new Driver(g.adminUrl);
  admin.clients = g.clients;
  const accepted = ['localhost', 'LOCALHOST.:1', '127.0.0.2:1', '[::1]:1', 'public.test', 'Mine.test:1', 'also.test'];
  for (const [listener, path] of [
    [g, '/'],
    [admin, '/metrics'],
  ]) {
    for (const host of accepted) equal((await listener.send(path, { host })).status, 200, host);
    const refused = await listener.send(path, { host: 'not.mine.test:1' });
    equal(refused.status, 403);
    ok(refused.json().message.endsWith("--accept-hosts '^not\\.mine\\.test$'"));
  }
});

test('beyond loopback every host is accepted until --accept-hosts is given, and health checks always are', () => {
  const verdict = (acceptHosts, host, url) =>
    hostGuard({ boundTo: '0.0.0.0', domain: 'localhost', acceptHosts })({ host, url })?.code;
  equal(verdict([], 'any.test', '/'), undefined);
  equal(verdict(['^mine'], 'mine.test', '/'), undefined);
  equal(verdict(['^mine'], 'any.test', '/'), 403);
  equal(verdict(['^mine'], 'any.test', '/readyz'), undefined);
});

test("with the image's settings, a public name is refused, and addresses and private names are not", async (t) => {
  const variables = /^ENV (.*)/m.exec(readFileSync(`${ROOT}Dockerfile`, 'utf8'))[1].split(' ');
  const env = Object.fromEntries(variables.map((pair) => pair.split('=')));
  const g = await serve(t, [`--service=web=${(await Backend.start(t)).url}`], { env });
  const beyondLoopback = hostGuard({ boundTo: '0.0.0.0', domain: 'localhost', acceptHosts: [], hostCheck: true });
  const verdicts = async (host) => [(await g.send(`${P}/`, { host })).status, beyondLoopback({ host, url: '/' })?.code];
  const inCluster = ['gw.shop.svc', 'gw.shop.svc.cluster.local.:80', '10-0-0-1.shop.pod.cluster.local'];
  for (const host of [
    '192.0.2.1:80',
    '[2001:db8::1]',
    'my_gateway:8080',
    'host.docker.internal',
    'nas.home.arpa',
    ...inCluster,
  ])
    deepEqual(await verdicts(host), [200, undefined], host);
  for (const host of [
    'example.com',
    'example.com.',
    'gw.svc.example.com',
    '192.0.2.1.example.com',
    'a.notlocal',
    'gw.dev',
  ])
    deepEqual(await verdicts(host), [403, 403], host);
  equal(beyondLoopback({ host: 'example.com', url: '/readyz' }), undefined);
});

test('the index is a page with both links and the health for a browser, and JSON for others', async (t) => {
  const backend = await Backend.start(t);
  const g = await rig(t, { objects: [service('idle')], service: `web=${backend.url}` });
  const { body, get } = await g.send('/', { headers: BROWSER });
  match(get('content-security-policy'), /default-src 'none'/);
  match(body, /idle.*no endpoints.*web.*1 of 1 ready/s);
  ok(body.includes(`href="http://web.default.localhost:${g.port}/"`));
  ok(body.includes(`href="http://${g.host}${P}/"`));
  const { services } = (await g.send('/')).json();
  deepEqual(
    services.map(({ name }) => name),
    ['idle', 'web'],
  );
});

test('the index is green only for what something probes', async (t) => {
  const backend = await Backend.start(t);
  const services = { bare: backend.url, web: backend.url };
  const g = await rig(t, { services, set: 'web:health-path=/', workers: 2 });
  await g.untilStatus(`${P}/`, 200);
  const { body } = await g.send('/', { headers: BROWSER });
  deepEqual(
    Buffer.from(body, 'latin1')
      .toString()
      .match(/"\w+">. 1 of 1[^<]*/g),
    ['"muted">○ 1 of 1 ready, not probed', '"good">● 1 of 1 ready'],
  );
});

test('the index says what to do where names under .localhost do not resolve', async (t) => {
  const advice = /Safari.*hosts file, as in <code>127.0.0.1 web.default.localhost<\/code>/;
  const g = await rig(t, { domain: 'apps.test' });
  match((await g.send('/', { headers: BROWSER })).body, advice);
  match((await g.send('/', { headers: BROWSER })).body, /The links under the prefix work/);
  doesNotMatch((await g.send('/', { headers: BROWSER, host: 'apps.test' })).body, /Safari/);
  // There a browser is sent from the prefix to the hostname.
  const ports = [{ name: '', port: 1, url: 'http://localhost/x', hostnameUrl: `http://${WEB}/` }];
  const pieces = indexPage([{ namespace: 'default', name: 'web', ports }], { domain: 'localhost', sandboxes: true });
  const body = (await Readable.from(pieces).toArray()).join('');
  match(body, advice);
  doesNotMatch(body, /The links under the prefix work/);
});

test('in the index, text stays text', async () => {
  const pageOf = async (services) =>
    (await Readable.from(indexPage(services, { domain: 'localhost' })).toArray()).join('');
  const text = '"><script>';
  const url = `http://${text}/${text}`;
  const ports = [{ name: text, port: 1, url, hostnameUrl: url, ready: 1, total: 2 }];
  const body = await pageOf([{ namespace: text, name: text, ports }]);
  match(body, /1 of 2 ready/);
  doesNotMatch(body, /<script/);
  match(await pageOf([]), /There are none/);
});

test("an error is a page only for a client that asks for one, and the client's text stays text", async (t) => {
  const g = await rig(t);
  for (const [target, host, status] of [
    [`${NS}/services/absent/proxy/`, g.host, 404],
    ['/', 'absent.default.localhost', 404],
    ['/', 'rebound.test', 403],
    ['/<script>', g.host, 404],
    ['/', '<script>', 400],
  ]) {
    const { body, get } = await g.send(target, { host, headers: BROWSER });
    match(get('content-type'), /^text\/html/);
    match(body, new RegExp(`<h1>${status} `));
    doesNotMatch(body, /<script/);
    for (const accept of ['*/*', 'application/json, text/html'])
      equal((await g.send(target, { host, headers: [`Accept: ${accept}`] })).json().code, status);
  }
  match((await g.send('/', { host: '<script>', headers: BROWSER })).body, /&#60;script&#62;/);
});
