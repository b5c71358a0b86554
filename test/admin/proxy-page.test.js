// The status page on the port of `slashgate proxy`, whose origin holds the user's credentials.
import { deepEqual, doesNotMatch, equal, match } from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { test } from 'node:test';
import { FakeCluster } from '../support/fake-cluster.js';
import { posting } from '../support/inspector.js';
import { NS, P, tempFile } from '../support/rig.js';
import { Backend, response, until } from '../support/wire.js';

const BROWSER = { headers: ['Accept: text/html,*/*'] };
const API = '/.slashgate/api/v1';
const PAGE = '/.slashgate/page';

async function start(t, flags) {
  const [cluster, backend] = [await FakeCluster.start(t), await Backend.start(t)];
  cluster.deploy('web', [backend.port]);
  cluster.deploy('cart', [backend.port], { namespace: 'shop' });
  return { cluster, backend, g: await cluster.proxyHere(t, flags, backend) };
}

const json = async (g, path, options) => (await g.send(`${PAGE}/${path}`, options)).json();
const probe = (g, url, options) => json(g, `probe?${new URLSearchParams({ url })}`, { method: 'POST', ...options });
const keysOf = ({ services }) => services.map(({ key }) => key);

test("a browser's / is the page, and kubectl's URLs stay the API server's", async (t) => {
  const { cluster, g } = await start(t);
  const { body, get } = await g.send('/', BROWSER);
  match(get('content-security-policy'), /frame-ancestors 'none'/);
  const [script] = /(?<=src=")[^"]+/.exec(body);
  match((await g.send(`/${script}`)).get('content-type'), /javascript/);
  const paths = ['/', '/healthz', '/metrics', '/version', '/page/overview', '/api/v1/events', '/api/v1/requests'];
  for (const path of paths) equal((await g.send(path)).body, 'from the API server', path);
  equal((await g.send(`${PAGE}/overview`, { host: 'web.default.localhost' })).seen.target, `${PAGE}/overview`);
  for (const path of ['/page/../metrics', '/page/%', '/api/v1/pods'])
    match(`${(await g.send(`/.slashgate${path}`)).status}`, /^40[04]$/);

  const prefixed = await cluster.proxyHere(t, ['--api-prefix', '/k8s/']);
  for (const root of ['/', '/k8s/']) equal((await prefixed.send(root + script)).status, 200);
  const { pathname } = new URL((await json(prefixed, 'listing')).services[0].ports[0].url);
  deepEqual([pathname, (await prefixed.send(pathname)).body], [`/k8s/api/v1${P}/`, 'ok']);
});

test('it lists all that the user may list without a watch, and has the health of what is followed', async (t) => {
  const { cluster, g } = await start(t);
  cluster.deploy('kubernetes', []);
  const listing = await json(g, 'listing');
  deepEqual(keysOf(listing), ['default/web', 'shop/cart']);
  match(listing.services[0].ports[0].hostnameUrl, /^http:\/\/web\.default\.in\.c-\w+\.localhost:\d+\/$/);
  const before = await json(g, 'overview');
  deepEqual([before.contextName, before.services, cluster.watching], ['c', [], []]);

  equal((await json(g, 'details?service=default/web')).endpoints.length, 1);
  deepEqual(
    (await json(g, 'overview')).services.map(({ key, state, ports }) => [key, state, ports]),
    [['default/web', 'ok', listing.services[0].ports]],
  );
  deepEqual(keysOf(await json(await cluster.proxyHere(t, ['-n', 'shop']), 'listing')), ['shop/cart']);
  cluster.forbidden.add('all namespaces');
  deepEqual(keysOf(await json(g, 'listing')), ['default/web']);
  cluster.forbidden.add('services');
  match((await json(g, 'listing')).note, /You may not list the services of namespace default/);
});

test('the link to an app with keep-prefix leads to its prefix, before its namespace is followed', async (t) => {
  const { cluster, backend, g } = await start(t);
  cluster.deploy('kept', [backend.port], { annotations: { 'slashgate/keep-prefix': 'true' } });
  const { host, pathname } = new URL((await json(g, 'listing')).services.at(-1).ports[0].hostnameUrl);
  equal((await g.send(pathname, { host })).seen.target, `/api/v1${NS}/services/kept:http/proxy/`);
});

test('the filters hide a service, and neither listener probes past them', async (t) => {
  const flags = ['--reject-paths', '/shop/,/web:80/proxy/admin', '--admin-listen', '127.0.0.1:0'];
  const { cluster, backend, g } = await start(t, flags);
  for (const url of ['cart.shop.localhost/', `${P}/admin`, `${P}/x/../%61dmin`, `${NS}/services/web/probe/admin`]) {
    const query = new URLSearchParams({ url });
    match((await probe(g, url)).message, /--reject-paths/, url);
    match((await g.admin(`/page/probe?${query}`, { method: 'POST' })).message, /--reject-paths/, url);
    match((await json(g, `explain?${query}`)).refusal, /^403 /, url);
  }
  match((await probe(await cluster.proxyHere(t, ['--reject-methods', 'GET']), `${P}/`)).message, /--reject-methods/);
  deepEqual(backend.seen, []);
  equal((await probe(g, `${P}/`)).result, 'success');
  for (const path of ['listing', 'overview', 'pods?search=cart'])
    doesNotMatch((await g.send(`${PAGE}/${path}`)).body, /cart/, path);
  equal((await json(g, 'details?service=shop/cart')).code, 404);
});

test("a replay passes the filters, and the page's own calls are not listed", async (t) => {
  const { backend, g } = await start(t, ['--reject-paths', '/admin', '--reject-methods', 'POST,PUT']);
  await json(g, 'details?service=default/web');
  equal((await g.send(`${API}/captures/default/web`, { method: 'PUT' })).status, 200);
  await g.send(`${P}/a`);
  const { items } = (await g.send(`${API}/requests`)).json();
  deepEqual(
    items.map(({ path, captured }) => [path, captured]),
    [[`${P}/a`, true]],
  );
  const statuses = [];
  for (const edits of [{}, { target: `${P}/admin` }, { method: 'POST', confirm: true }])
    statuses.push(
      (await g.send(`${API}/requests/${items[0].id}/replay`, posting(JSON.stringify(edits)))).json().status,
    );
  deepEqual([statuses, backend.seen.length], [[200, 403, 403], 2]);
});

test('what the page reads is in no log, list or count, even if it is not there, but what it changes is logged', async (t) => {
  const { g } = await start(t, ['--access-log', '--admin-listen', '127.0.0.1:0']);
  for (const path of ['overview', 'main.js', 'details?service=default/gone']) await g.send(`${PAGE}/${path}`);
  equal((await g.send(`${API}/requests/0-1`)).status, 404);
  deepEqual((await g.send(`${API}/requests`)).json().items, []);
  doesNotMatch(await (await fetch(`${g.adminUrl}/metrics`)).text(), /^slashgate_(refusals|own_replies)_total/m);
  await g.send(`${API}/captures/default/web`, { method: 'PUT' });
  await g.send(`${PAGE}/events`, { headers: ['Sec-Fetch-Site: cross-site'] });
  deepEqual(
    g.logs.filter(({ message }) => message === 'request').map(({ method, status }) => `${method} ${status}`),
    ['PUT 200', 'GET 403'],
  );
});

test('the largest captured body can be edited, and a HAR file is sent in pieces', async (t) => {
  const { backend, g } = await start(t, ['--inspect']);
  const body = '"'.repeat(60_000);
  await g.send(`${P}/a`, { ...posting(body), answer: response('200 OK', [], body) });
  const [{ id }] = (await g.send(`${API}/requests`)).json().items;
  const replay = (edited) =>
    g.send(`${API}/requests/${id}/replay`, posting(JSON.stringify({ body: edited, confirm: true })));
  equal((await replay(`${body}ab`)).status, 200);
  equal(backend.seen[1].get('content-length'), '60002');
  match((await replay(body.repeat(5))).json().message, /larger than 512Ki/);

  const har = await g.send(`${API}/requests/har?status=2xx`);
  equal(har.get('transfer-encoding'), 'chunked');
  deepEqual(
    har.json().log.entries.map(({ request }) => request.bodySize),
    [60_000, 60_002],
  );
});

test('a probe ends when the page no longer waits for it', async (t) => {
  const { backend, g } = await start(t);
  const client = g.open(`${PAGE}/probe?url=${P}/slow`, { method: 'POST', answer: () => {} });
  const { peer } = await backend.untilHit('/slow');
  client.socket.resetAndDestroy();
  await until('the probe to end', () => peer.closed || peer.ended);
});

for (const flags of [[], ['--disable-filter']]) {
  test(`no other origin reads the page's data or uses its switches, with the flags [${flags}]`, async (t) => {
    const { backend, g } = await start(t, flags);
    for (const headers of [
      [`Origin: http://web.default.localhost:${g.port}`],
      ['Origin: null', 'Sec-Fetch-Site: cross-site'],
      ['Sec-Fetch-Site: same-site'],
    ]) {
      equal((await json(g, 'overview', { headers })).code, 403);
      equal((await probe(g, `${P}/`, { headers })).code, 403);
      equal((await g.send(`${API}/requests`, { headers })).status, 403);
      equal((await g.send(`${API}/captures/default/web`, { headers, method: 'PUT' })).status, 403);
    }
    equal((await probe(g, `${P}/`, { host: 'rebound.test' })).code, 403);
    deepEqual(backend.seen, []);
  });
}

test("a visitor who may not be the owner gets the services, and nothing of others' doings", async (t) => {
  const { cluster, g: owners } = await start(t);
  const statuses = async (g, host) => [
    (await g.send(`${PAGE}/listing`, { host })).status,
    (await g.send(`${PAGE}/events`, { host })).status,
    (await g.send(`${API}/requests`, { host })).status,
    (await g.send(`${PAGE}/probe?url=${P}/`, { host, method: 'POST' })).status,
  ];
  deepEqual(await statuses(owners), [200, 200, 200, 200]);
  for (const [flags, host] of [
    [['--accept-hosts', '.*'], 'shared.test'],
    [['--admin-token-file', tempFile(t, 'tokens', 'root\n')]],
  ])
    deepEqual(await statuses(await cluster.proxyHere(t, flags), host), [200, 403, 403, 403], `${flags}`);
});

test('a port that speaks no HTTP is a command to copy, which a shell reads as it is meant', async (t) => {
  const cluster = await FakeCluster.start(t);
  const ports = {
    'by-protocol': { name: 'main', port: 7000, appProtocol: 'mysql' },
    'by-name': { name: 'tcp-redis', port: 7000 },
    'by-number': { name: 'main', port: 22 },
    exporter: { name: 'redis-metrics', port: 9121 },
    declared: { name: 'redis', port: 6379, appProtocol: 'http' },
  };
  for (const [name, port] of Object.entries(ports)) cluster.deploy(name, [1], { port });
  const context = `it's "$(echo a)" \\ b`;
  const config = JSON.parse(readFileSync(cluster.kubeconfig));
  config.contexts[0].name = config['current-context'] = context;
  cluster.kubeconfig = tempFile(t, 'my config', JSON.stringify(config));
  const g = await cluster.proxyHere(t);
  const waysOf = ({ services }) => Object.fromEntries(services.map(({ key, ports: [way] }) => [key.slice(8), way]));
  const ways = waysOf(await json(g, 'listing'));
  deepEqual(
    Object.values(ways).map(({ url, command }) => [url !== '', command !== '']),
    [...Array(3).fill([false, true]), ...Array(2).fill([true, false])],
  );
  const words = execFileSync('sh', ['-c', ways['by-number'].command.replace('slashgate', "printf '%s\\n'")]);
  deepEqual(`${words}`.trimEnd().split('\n'), [
    ...['port-forward', 'svc/by-number', '10022:22', '-n', 'default'],
    ...['--context', context, '--kubeconfig', cluster.kubeconfig],
  ]);
  await json(g, 'details?service=default/exporter');
  deepEqual(waysOf(await json(g, 'overview')), ways);
});
