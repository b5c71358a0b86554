// `slashgate proxy` against a scripted API server: kubectl's flags, and the guards. test/system/lab compares it with kubectl.
import { deepEqual, equal, match, ok } from 'node:assert/strict';
import { once } from 'node:events';
import { existsSync, mkdirSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { Client } from 'undici';
import { launch, MAIN, slashgate, slashgateHere } from '../support/cli.js';
import { FakeCluster, TOKEN } from '../support/fake-cluster.js';
import { needing } from '../support/programs.js';
import { P, rig, tempFolder } from '../support/rig.js';
import { Backend, KINDS, response, until } from '../support/wire.js';

const API = `/api/v1${P}`;
const BROWSER = ['Accept: text/html,*/*'];

async function start(t, flags = [], { proxy = 'proxyHere', ...options } = {}) {
  const cluster = await FakeCluster.start(t, options);
  const backend = await Backend.start(t);
  cluster.deploy('web', [backend.port]);
  cluster.deploy('cart', [backend.port], { namespace: 'shop' });
  return { cluster, backend, g: await cluster[proxy](t, flags, backend) };
}

/** Each case is a status, a target, and the options of `send`. */
async function expectStatuses(g, cases) {
  for (const [status, target, options] of cases) {
    const reply = await g.send(target, options);
    equal(reply.status, status, `${target} ${JSON.stringify(options)}: ${reply.body}`);
  }
}

test("the rest of the API passes through untouched and streaming, with the user's credentials", async (t) => {
  const { cluster, g } = await start(t, ['--as=jane', '--as-group', 'a', '--as-group=b', '--access-log'], {
    proxy: 'proxy',
  });
  const body = '<a href="/api">';
  cluster.answer = (_, reply) => reply.writeHead(302, { Location: '/apis/', 'Content-Type': 'text/html' }).end(body);
  for (const target of ['/', '/version', '/healthz', '/readyz', '/api/v1/namespaces/default/pods/a%2Fb?x=%20&&y']) {
    const reply = await g.send(target, { method: 'PATCH', headers: ['X-Mine: 1', 'Content-Length: 2'], body: '{}' });
    deepEqual([reply.status, reply.get('location'), reply.body], [302, '/apis/', body]);
    const { method, url, rawHeaders, body: got } = cluster.seen.at(-1);
    deepEqual([method, url, got], ['PATCH', target, '{}']);
    equal(
      rawHeaders.join(' '),
      `Host ${cluster.host} X-Mine 1 X-Forwarded-For 127.0.0.1 Authorization Bearer ${TOKEN} Impersonate-User jane Impersonate-Group a Impersonate-Group b Content-Length 2`,
    );
  }
  await g.send('/apis', { headers: ['Authorization: Bearer other', 'Impersonate-User: joe'] });
  const { headers } = cluster.seen.at(-1);
  deepEqual(
    [headers.authorization, headers['impersonate-user'], headers['impersonate-group']],
    ['Bearer other', 'joe', undefined],
  );

  cluster.answer = (_, reply) => reply.write('first');
  const watch = g.open('/apis/apps/v1/deployments?watch=true');
  await until('the first event', () => watch.reply()?.body === 'first');
  const { client } = await g.send('/api/v1/namespaces/default/pods/a/portforward', {
    method: 'POST',
    headers: ['Connection: Upgrade', 'Upgrade: SPDY/3.1'],
  });
  client.write('ping');
  await until('the echo', () => client.text.endsWith('ping'));
  ok(!g.child.err.includes(TOKEN));
  g.child.kill('SIGINT');
  equal(await g.child.ended, 0);
  equal(g.child.out, `Starting to serve on 127.0.0.1:${g.port}\n`);
});

test('a namespace is followed from its first use on, unless it is empty', async (t) => {
  const { cluster, backend, g } = await start(t);
  deepEqual(cluster.lists, []);
  const replies = await Promise.all([1, 2, 3].map(() => g.send('/', { host: 'cart.shop.localhost' })));
  deepEqual(
    replies.map(({ status }) => status),
    [200, 200, 200],
  );
  equal(cluster.lists.length, 3);
  equal((await g.send('/', { host: 'new.empty.localhost' })).status, 404);
  await until(
    'only the watches of shop',
    () => cluster.watching.length === 3 && cluster.watching.every((path) => path.includes('/shop/')),
  );
  cluster.deploy('new', [backend.port], { namespace: 'empty' });
  equal((await g.send('/', { host: 'new.empty.localhost' })).status, 200);
  cluster.deploy('later', [backend.port], { namespace: 'shop' });
  await g.untilStatus('/', 200, { host: 'later.shop.localhost' });
});

for (const [kind, upgrade, passed] of KINDS) {
  test(`a ${kind} from another origin is refused, but for the index's links and calls within a namespace`, async (t) => {
    const { cluster, g } = await start(t);
    const [own, web, cart] = ['localhost', 'web.default.localhost', 'cart.default.localhost'].map(
      (name) => `${name}:${g.port}`,
    );
    const site = (value) => `Sec-Fetch-Site: ${value}`;
    const from = (host) => `Origin: http://${host}`;
    const navigation = (dest) => [site('cross-site'), 'Sec-Fetch-Mode: navigate', `Sec-Fetch-Dest: ${dest}`];
    const cases = [
      [passed, own, []],
      [passed, own, [from(own), site('same-origin')]],
      [passed, own, [site('none')]],
      [passed, own, ['Origin: null', site('same-origin')]],
      [403, own, ['Origin: null']],
      [403, own, [from('evil.example')]],
      [403, own, [from('localhost:1')]],
      [403, own, [from('evil.example'), site('same-origin')]],
      [403, own, [site('same-site')]],
      [403, own, [site('cross-site'), `Referer: http://${own}/`]],
      [403, own, [from(web), site('same-site')]],
      [upgrade.length ? 403 : 200, own, [...navigation('document'), `Referer: http://${own}/`]],
      [403, own, navigation('document')],
      [403, own, navigation('document'), 'POST'],
      [403, own, navigation('iframe')],
      [passed, web, [from(cart), site('cross-site')], 'POST'],
      [passed, web, [site('cross-site'), `Referer: http://${cart}/`]],
      [403, web, [site('cross-site')]],
      [403, web, [from('evil.example'), `Referer: http://${cart}/`]],
      [403, web, [from('cart.default.localhost:1')]],
      [403, web, [from(`cart.shop.localhost:${g.port}`)]],
      [403, web, [from(own)]],
      [403, web, ['Origin: http://a b.localhost']],
    ];
    for (const target of ['/api/v1/secrets', '/api/v1/nodes/a/proxy/'])
      await expectStatuses(
        g,
        cases.map(([status, host, headers, method]) => [
          status,
          target,
          { host, method, headers: [...headers, ...upgrade] },
        ]),
      );
    // Under a hostname, the API's paths are the app's.
    ok(cluster.seen.length <= 10);
  });
}

test("--accept-hosts takes the place of kubectl's defaults, and services' hostnames are accepted beside it", async (t) => {
  const { cluster, g } = await start(t);
  const hosts = (status, ...names) => names.map((host) => [status, '/apis', { host }]);
  await expectStatuses(g, [
    ...hosts(200, 'localhost', '127.0.0.1:1', '[::1]:1'),
    ...hosts(403, 'evil.example', 'a.b.c.d.localhost', 'localhost.evil.example'),
  ]);
  const other = await cluster.proxyHere(t, ['--accept-hosts=(?i)^MINE\\.example\\z,^b$,[[]']);
  await expectStatuses(other, [
    ...hosts(200, 'mine.example:80', 'b', 'web.default.localhost'),
    ...hosts(403, 'localhost'),
  ]);
  const open = await cluster.proxy(t, ['--disable-filter=true']);
  await expectStatuses(open, [
    [200, '/api/v1/namespaces/a/pods/b/exec', { host: 'evil.example', headers: ['Origin: null'] }],
  ]);
  match(open.child.err, /any site that you visit can use your credentials/);
});

test('path filters see the decoded path, before and after dots are resolved, in every spelling', async (t) => {
  const { cluster, g } = await start(t);
  const pod = '/api/v1/namespaces/a/pods/b';
  const refused = (...targets) => targets.map((target) => [403, ...[target].flat()]);
  await expectStatuses(g, [
    [200, `${pod}/log`],
    ...refused(
      `${pod}/exec`,
      `${pod}/%65xec?x`,
      `${pod}%2Fattach`,
      `/x/..${pod}/exec`,
      `/${pod}/exec`,
      `${pod}/exec/..`,
    ),
    ...refused(
      `/x%2F%2e%2e${pod}/exec`,
      `/api/v1//namespaces/a/pods//b/x/../exec`,
      `${pod}%0A/exec`,
      `/apis/${'a'.repeat(9000)}`,
    ),
  ]);
  deepEqual(
    cluster.seen.map(({ url }) => url),
    [`${pod}/log`],
  );

  const web = { host: 'web.default.localhost' };
  const aliases = (rest) => [
    ...[
      API,
      P,
      '/api/v1/proxy/namespaces/default/services/web',
      '/namespaces/default/services/http:w%65b:80/proxy',
    ].map((prefix) => [prefix + rest]),
    [rest, web],
    [rest, { host: '80--web--default.localhost' }],
  ];
  const rejecting = await cluster.proxyHere(t, ['--reject-paths', `^${API}/admin`, '--reject-methods', 'PUT,DELETE']);
  await expectStatuses(rejecting, [
    ...['/admin', '//admin', '/x/../%61dmin', '/%2Fadmin', '/../../admin', '/admin/../x'].flatMap((rest) =>
      refused(...aliases(rest)),
    ),
    ...aliases('/public').map((alias) => [200, ...alias]),
    ...refused(
      ['/apis', { method: 'DELETE' }],
      ['/', { ...web, method: 'PUT' }],
      '/namespaces/default/services/web/probe/admin',
    ),
  ]);
  const accepting = await cluster.proxyHere(t, ['--accept-paths', `^${API}/public/`]);
  await expectStatuses(accepting, [
    ...aliases('/public/a').map((alias) => [200, ...alias]),
    ...['/public/../admin', '/public/..%2Fadmin', '/'].flatMap((rest) => refused(...aliases(rest))),
    ...refused('/version', ['/public/a', { host: 'cart.shop.localhost' }]),
  ]);
});

test("what only comes to be a service's path on its way is never passed on as one of the API's", async (t) => {
  const { cluster, backend, g } = await start(t, ['--reject-paths', `^${API}/admin,/proxy/a/b/c`]);
  const other = '/api/v1/namespaces/default/services/web:80';
  for (const target of [`/${other}/proxy/admin?x`, `/api/..${other}/proxy/admin?x`, `${other}//proxy/admin?x`]) {
    const reply = await g.send(target);
    deepEqual([reply.status, reply.get('location')], [307, `${other}/proxy/admin?x`]);
  }
  await expectStatuses(g, [
    [400, `${other}/%70roxy/admin`],
    [400, `${other}%2Fproxy/admin`],
    [307, '/api//v1/nodes'],
    [403, `${other}/proxy/a//b%2F%2F..%2Fc`],
    [405, `${other}/probe`, { method: 'POST', headers: ['Content-Length: 29'], body: '{"httpGet":{"path":"/admin"}}' }],
  ]);
  deepEqual([cluster.seen, backend.seen], [[], []]);
});

test('--api-prefix is taken off, unless it begins with /api, and nothing outside it is served', async (t) => {
  const { cluster, g } = await start(t, ['--api-prefix', '/k8s']);
  await g.send('/k8s/apis/x?y');
  equal(cluster.seen.at(-1).url, '/apis/x?y');
  equal((await g.send('/k8s?y')).get('location'), '/k8s/?y');
  const reply = await g.send(`/k8s${API}/`, { answer: response('302 Found', ['Location: /login']) });
  equal(reply.get('location'), `/k8s${API}/login`);
  const web = { host: 'web.default.localhost' };
  equal((await g.send('/k8s/a', web)).seen.target, '/k8s/a');
  await expectStatuses(g, [
    [404, '/apis'],
    [404, `${API}/`],
    [404, '/k8sx'],
    [403, '/k8s/api/v1/namespaces/a/pods/b/exec'],
  ]);

  const narrow = await cluster.proxyHere(t, ['--api-prefix=/apis/', '--disable-filter']);
  await expectStatuses(narrow, [
    [200, '/apis/x'],
    [404, '/api/v1'],
    [404, '/apis/../api/v1'],
    [404, '/apis/..%2Fapi'],
    [404, '/', web],
  ]);
  equal(cluster.seen.at(-1).url, '/apis/x');
});

test("the server's path goes before a request to the API only with --append-server-path, and always before a port-forward", async (t) => {
  const { cluster, g } = await start(t, [], { path: '/k8s/clusters/c', proxy: 'proxy' });
  await g.send('/version');
  match(g.child.err, /--append-server-path/);
  equal((await g.send(`${P}/`)).body, 'ok');
  await (await cluster.proxyHere(t, ['--append-server-path'])).send('/../version');
  await (await cluster.proxyHere(t, ['--via=apiserver'])).send(`${P}/`);
  deepEqual(
    cluster.seen.map(({ url }) => url),
    ['/version', '/k8s/clusters/c/version', `/k8s/clusters/c${API}/`],
  );
});

test('--www serves files, ranges and folders, and nothing outside its own', async (t) => {
  const outer = tempFolder(t);
  const root = join(outer, 'www');
  const large = '0123456789'.repeat(300_000);
  for (const folder of ['site', 'files']) mkdirSync(join(root, folder), { recursive: true });
  const files = { '../secret': 'no', 'site/index.html': 'home', 'files/<a> é.txt': 'text', large, empty: '' };
  for (const [name, content] of Object.entries(files)) writeFileSync(join(root, name), content);
  const { cluster, g } = await start(t, ['-w', root, '--reject-methods=GET']);
  const get = (path, options) => g.send(`/static${path}`, options);
  const home = await get('/site/');
  deepEqual([home.body, home.get('content-type')], ['home', 'text/html; charset=utf-8']);
  equal((await get('/site/', { headers: [`If-None-Match: ${home.get('etag')}`] })).status, 304);
  equal((await get('/site?x')).get('location'), '/static/site/?x');
  equal((await get('')).get('location'), '/static/');
  ok((await get('/large')).body === large);
  deepEqual(
    [(await get('/empty')).status, (await get('/large', { method: 'HEAD' })).get('content-length')],
    [200, '3000000'],
  );
  equal((await get('/large', { headers: ['Range: bytes=3-5'] })).body, '345');
  equal((await get('/large', { headers: ['Range: bytes=9000000-'] })).status, 416);
  const [, link, shown] = /<a href="(.*?)">(.*?)</.exec((await get('/files/')).body);
  ok(!shown.includes('<'));
  equal((await get(`/files/${link}`)).body, 'text');
  for (const path of ['/../secret', '/%2e%2e/secret', '/..%2Fsecret', '/..%2F', '/missing', '/missing/', '/%00']) {
    const { status, body } = await get(path);
    ok(status >= 400 && !body.includes('www/'), `${path}: ${status}`);
  }
  equal((await get('/site/', { host: 'evil.example' })).status, 403);
  const atRoot = await cluster.proxyHere(t, [`--www=${join(root, 'site')}`, '-P=/', '--api-prefix=/api/']);
  deepEqual(
    [(await atRoot.send('/', { headers: BROWSER })).body, (await atRoot.send('/api/v1')).body],
    ['home', 'from the API server'],
  );
});

test('it ends with its terminal', {
  ...needing('script'),
  ...(process.platform !== 'linux' && { skip: true }),
}, async (t) => {
  const cluster = await FakeCluster.start(t);
  const command = `echo pid $$; exec '${process.execPath}' '${MAIN}' proxy -p 0 --kubeconfig '${cluster.kubeconfig}'`;
  const terminal = launch(t, ['script', '-qec', command, '/dev/null'], { env: { SHELL: '/bin/sh' } });
  const [, pid] = await terminal.untilOutput(/pid (\d+).*Starting to serve/s);
  process.kill(Number(pid), 'SIGHUP');
  equal(await until('its end', () => terminal.exitCode), 129);
});

test('--unix-socket is for its owner alone, and takes the place of an old one', async (t) => {
  const cluster = await FakeCluster.start(t);
  const backend = await Backend.start(t);
  cluster.deploy('web', [backend.port]);
  const socketPath = join(tempFolder(t), 'proxy.sock');
  for (const signal of ['SIGKILL', 'SIGTERM']) {
    const child = launch(t, [process.execPath, MAIN, 'proxy', '--kubeconfig', cluster.kubeconfig, '-u', socketPath]);
    await child.untilOutput(/\n/);
    deepEqual([child.out, statSync(socketPath).mode & 0o077], [`Starting to serve on ${socketPath}\n`, 0]);
    const client = new Client('http://localhost', { socketPath });
    const get = async (path) => (await client.request({ method: 'GET', path })).body.text();
    deepEqual([await get('/version'), await get(`${API}/`)], ['from the API server', 'ok']);
    equal(backend.seen.at(-1).get('x-forwarded-for'), undefined);
    await client.close();
    child.kill(signal);
    await once(child, 'close');
  }
  ok(!existsSync(socketPath));
});

test('each hint names something that proxy has', async (t) => {
  const { cluster, g } = await start(t);
  const message = async (target, host) => (await g.send(target, { host })).json().message;
  match(await message('/', 'wbe.shop.localhost'), /"kubectl get services -n shop" lists them$/);
  match(await message('/api/v1/namespaces/shop/pods/x/proxy/'), /"kubectl get pods -n shop" lists them$/);
  match(await message('/api/v1/namespaces/a%3Bb/pods/x/proxy/'), /"kubectl get pods -A" lists them$/);
  match(await message('/', 'grpc.cart.shop.localhost'), /begin the hostname with one, as in http\.cart\.shop$/);
  match(await message('/', 'a.b.c.d.localhost'), /a service is at NAME\.NAMESPACE\.localhost$/);
  cluster.token = 'another';
  match(await message('/', 'web.default.localhost'), /Unauthorized; sign in to the cluster again$/);
});

test("flags may come before the command's name, as in kubectl", async (t) => {
  const { cluster } = await start(t);
  cluster.answer = (_, reply) => reply.writeHead(404).end('{}');
  const flags = ['--kubeconfig', cluster.kubeconfig, '-n', 'proxy', '--disable-filter', '--port=0'];
  await launch(t, [process.execPath, MAIN, ...flags, 'proxy']).untilOutput(/Starting to serve/);
  const { err } = await slashgate(t, [...flags.slice(0, 4), 'port-forward', 'svc/none', '80']);
  match(err, /not found in the namespace "proxy"/);
});

test('a wrong flag of proxy is named', async (t) => {
  const { cluster, g } = await start(t);
  const cases = [
    [['-p', '70000'], /--port: "70000" is not a port/],
    [['-p', `${g.port}`], /already in use. Choose another with --port/],
    [['-p', '1', '-u', 'x'], /cannot set --unix-socket and --port/],
    [['--reject-paths', '('], /--reject-paths: Invalid regular expression/],
    [['--accept-paths', '[[:alpha:]]'], /--accept-paths: .* not supported/],
    [['--reject-paths', 'healt\\x{68}z'], /--reject-paths: .* not supported/],
    [['--reject-paths', '[]a]'], /--reject-paths: .* not supported/],
    [['--api-prefix', 'k8s'], /--api-prefix: "k8s" is not a path/],
    [['-w', '.', '-P', '/'], /--www-prefix and --api-prefix are both/],
    [['--via', 'direct'], /--via direct is for "slashgate serve --cluster"/],
    [['-n', 'A/b'], /--namespace: "A\/b" must be/],
    [['--context', 'other'], /context.*"other"/],
  ];
  for (const [flags, message] of cases) {
    const { code, err } = await slashgateHere(t, ['proxy', '--kubeconfig', cluster.kubeconfig, '-p', '0', ...flags]);
    equal(code, 1);
    match(err, message);
  }
});

test("the official clients' paths are read as they mean them, unless --api-client-paths=false", async (t) => {
  const { cluster, backend, g } = await start(t);
  const cases = [
    [`${API}/%2Fapi%2Fhealth?q=%2F`, '/api/health?q=%2F'],
    [`${API}/a%2fb%2F`, '/a/b/'],
    [`${API}/a%2F..%2F..%2Fb`, '/b'],
    [`${API}/a%252Fb`, '/a%252Fb'],
    [`${API}/a%2Fb%3Fq`, '/a/b%3Fq'],
    [`${API}/projects/a%2Fb`, '/projects/a%2Fb'],
    [`${P}/a%2Fb`, '/a%2Fb'],
  ];
  const serving = await rig(t);
  for (const driver of [g, serving])
    for (const [, headers] of KINDS)
      for (const [target, expected] of cases) equal((await driver.send(target, { headers })).seen.target, expected);
  equal((await g.send('/a%2Fb', { host: 'web.default.localhost' })).seen.target, '/a%2Fb');

  const plain = await rig(t, { apiClientPaths: false });
  for (const driver of [plain, await cluster.proxyHere(t, ['--api-client-paths=false'], backend)])
    equal((await driver.send(`${API}/%2Fa`)).seen.target, '/%2Fa');
});
