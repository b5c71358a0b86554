// The setting `hostnames`: names that the operator chooses. Each is only ever a `Host` sent to loopback.
import { deepEqual, equal, match, ok, rejects } from 'node:assert/strict';
import { test } from 'node:test';
import { homeFinder } from '../../dist/sign-in/homes.js';
import { serve, slashgateHere } from '../support/cli.js';
import { FakeCluster } from '../support/fake-cluster.js';
import { mountedRig } from '../support/mounted.js';
import { PROTOCOLS } from '../support/protocols.js';
import { list, NS, P, pod, replaceFile, rig, service, tempFile } from '../support/rig.js';
import { oidcTeam, TOKENS, tokenTeam } from '../support/team.js';
import { Backend, until } from '../support/wire.js';

const APP = { host: 'app.test' };
const SET = 'web:hostnames=app.test';
const TYPED = ['Accept: text/html', 'Sec-Fetch-Mode: navigate', 'Sec-Fetch-Dest: document', 'Sec-Fetch-Site: none'];
const ALICE = 'Slashgate-Token: alice-secret';

const named = (name, hostnames, spec) => service(name, spec, hostnames ? { 'slashgate/hostnames': hostnames } : {});

for (const { name, send, success } of PROTOCOLS) {
  test(`${name}: under a chosen name every path is the backend's, and the host check takes that name alone`, async (t) => {
    const g = await rig(t, { set: 'web:hostnames=App.Test., other.test' });
    for (const host of ['app.test', 'APP.test.:8443', 'other.test', 'web.default.localhost']) {
      const { status, seen } = await send(t, g, '/healthz', { host });
      deepEqual([status, seen.target, seen.get('host')], [success, '/healthz', host]);
    }
    for (const host of ['a.app.test', 'app.test.test']) equal((await send(t, g, '/', { host })).status, 403);
  });
}

test('each port may have its own name, which the index, the status page and explain know', async (t) => {
  const [api, ui] = [await Backend.start(t), await Backend.start(t)];
  const given = [`web:api=${api.url}`, `web:ui=${ui.url}`, `web:plain=${ui.url}`];
  const set = `web:hostnames=${api.port}=api.test,ui=ui.test,ui=second.test`;
  const g = await rig(t, { service: given, set });
  for (const host of ['api.test', 'ui.test', 'second.test']) await g.send(`/${host}`, { host });
  const targets = ({ seen }) => seen.map(({ target }) => target);
  deepEqual([targets(api), targets(ui)], [['/api.test'], ['/ui.test', '/second.test']]);
  const links = ['api.test', 'ui.test', 'plain.web.default.localhost'].map((name) => `http://${name}:${g.port}/`);
  const urlsIn = ({ ports }) => ports.map(({ hostnameUrl }) => hostnameUrl);
  deepEqual(urlsIn((await g.send('/')).json().services[0]), links);
  const page = (await g.send('/', { headers: TYPED })).body;
  ok(links.every((link) => page.includes(`href="${link}"`)));

  const { facts, url } = await g.admin('/page/explain?url=ui.test/a');
  deepEqual([Object.fromEntries(facts).Port, url], ['ui', 'http://ui.test/a']);
  const flags = [...given.flatMap((flag) => ['--service', flag]), '--set', set];
  match((await slashgateHere(t, ['explain', 'https://ui.test/a', ...flags])).out, /Port: +ui\n.*GET \/a HTTP/s);
});

test('a browser is sent from the prefix to the chosen name, unless it came through a forwarded port', async (t) => {
  const tokenAuthFile = tempFile(t, 'tokens.csv', TOKENS);
  const goesTo = async (options, host) => {
    const g = await rig(t, { tokenAuthFile, set: SET, acceptHosts: '^gate', ...options });
    return (await g.send(`${P}/a?b`, { host, headers: [ALICE, ...TYPED] })).get('location');
  };
  equal(await goesTo({}, 'gate.test:81'), 'http://app.test:81/a?b');
  equal(await goesTo({ externalUrl: 'https://gate.test/base' }, 'gate.test'), 'https://app.test/a?b');
  equal(await goesTo({ domain: 'gate.test' }, 'gate.test'), 'http://app.test/a?b');
  equal(await goesTo({ domain: 'gate.test' }, 'localhost:81'), 'http://web.default.localhost:81/a?b');
});

for (const workers of [1, 2]) {
  test(`a reload moves and removes a name at once, and one with a conflict changes nothing, with --workers ${workers}`, async (t) => {
    const backends = { a: await Backend.start(t), b: await Backend.start(t) };
    const pods = Object.entries(backends).map(([app, { port }]) => pod(`${app}-0`, port, {}, { app }));
    const manifests = (a, b) => list([named('a', a), named('b', b), ...pods]);
    const file = tempFile(t, 'services.json', manifests('app.test'));
    const g = await serve(t, ['-f', file, `--workers=${workers}`]);
    const reached = async () => {
      const before = backends.a.seen.length;
      const { status } = await g.send('/', APP);
      return status !== 200 ? status : backends.a.seen.length > before ? 'a' : 'b';
    };
    equal(await reached(), 'a');
    replaceFile(file, manifests('app.test', 'app.test'));
    await until('the refusal', async () => /is already given/.test(JSON.stringify(await g.admin('/api/v1/events'))));
    equal(await reached(), 'a');
    for (const [names, wanted] of [
      [[undefined, 'app.test'], 'b'],
      [['app.test'], 'a'],
      [[], 403],
    ]) {
      replaceFile(file, manifests(...names));
      await until(`${wanted}`, async () => (await reached()) === wanted);
    }
  });
}

test('a name that is malformed, ambiguous or taken is an error that says where', async (t) => {
  const two = { ports: [80, 81].map((port) => ({ name: `p${port}`, port })) };
  for (const entry of [
    '',
    '*.a.test',
    'a.test:80',
    'http://a.test',
    '127.0.0.1',
    '0x7f',
    'a..test',
    'é.test',
    '=a.test',
  ])
    await rejects(rig(t, { set: `web:hostnames=${entry}` }), /neither a DNS name/, entry);
  for (const [options, message] of [
    [{ set: 'web:hostnames=localhost' }, /"localhost" is the gateway's own host/],
    [{ set: SET, domain: 'app.test' }, /the gateway's own host/],
    [{ set: SET, externalUrl: 'https://app.test:8443/a' }, /the gateway's own host/],
    [{ set: 'web:hostnames=a.b.gate.test', domain: 'gate.test' }, /the usual hostname of the service b\/a/],
    [{ set: 'web:hostnames=a--b.localhost', domain: 'gate.test' }, /the usual hostname of the service b\/a/],
    [{ set: 'web:hostnames=ui=app.test' }, /has no port "ui"; its ports are http/],
    [{ objects: [named('a', 'app.test', two)] }, /write PORT=app.test/],
    [{ objects: [named('a', 'p80=app.test,p81=app.test', two)] }, /already given to the service default\/a/],
    [
      { objects: [named('a', 'app.test'), named('web')], set: SET },
      /--set "default\/web": hostnames: "app.test" is already given to the service default\/a, at .*manifests.json:\d+/,
    ],
  ])
    await rejects(rig(t, options), message);
  // An annotation that a flag replaces claims nothing.
  await rig(t, { objects: [named('a', 'app.test'), named('web')], set: [SET, 'a:hostnames=a.test'] });
});

test('a mounted gateway serves a chosen name only if it has a domain', async (t) => {
  await rejects(mountedRig(t, 'node:http', { set: SET }), /"app.test" needs the option domain/);
  const g = await mountedRig(t, 'Express', { set: SET, domain: 'localhost' });
  equal((await g.send('/a', APP)).seen.target, '/a');
});

for (const command of ['serve', 'proxy']) {
  test(`${command}: a cluster's service is named by --set alone, and the name's pages count as its namespace's`, async (t) => {
    const [cluster, backend] = [await FakeCluster.start(t), await Backend.start(t)];
    cluster.deploy('web', [backend.port]);
    cluster.deploy('bold', [backend.port], { annotations: { 'slashgate/hostnames': 'bold.test,app.test' } });
    const set = ['--set', SET, '--set', 'far/away:hostnames=away.test'];
    const flags = ['--cluster', '--kubeconfig', cluster.kubeconfig, '--via=port-forward', ...set];
    const g = await (command === 'proxy' ? cluster.proxy(t, set, backend) : serve(t, flags, { backend }));
    const page = await g.untilStatus('/a', 200, { ...APP, headers: TYPED });
    deepEqual([page.seen.target, page.get('content-security-policy')], ['/a', undefined]);
    equal((await g.send('/', { host: 'bold.test' })).status, 403);
    // Its service is missing, and the name does not become one of the gateway's own.
    match((await g.send(`${P}/`, { host: 'away.test' })).json().message, /services "away" not found/);

    const post = async (from, host) =>
      (await g.send('/', { method: 'POST', host, headers: [`Origin: http://${from}`] })).status;
    deepEqual([await post('app.test', 'app.test'), await post('app.test', 'bold.default.localhost')], [200, 200]);
    deepEqual([await post('away.test', 'app.test'), await post('app.test', 'localhost')], [403, 403]);
  });
}

test('one login opens a chosen name, whose cookie opens nothing else, and a role is still needed', async (t) => {
  const g = await oidcTeam(t, { set: [SET, 'vault:hostnames=vault.test'] });
  const at = (name) => `http://${name}:${g.port}/`;
  const page = await g.tab.signIn(`${at('app.test')}a?b`, { login: 'alice' });
  deepEqual([page.url, page.body], [`${at('app.test')}a?b`, 'ok']);
  deepEqual(
    [(await g.tab.go(at('vault.test'))).status, (await g.tab.go(g.at('wiki'))).body, g.provider.logins],
    [403, 'ok', 1],
  );
  const headers = [`Cookie: ${g.tab.cookieFor(at('app.test'))}`];
  const statusAt = async (host, path = '/') => (await g.send(path, { host, headers })).status;
  deepEqual(
    [await statusAt(`app.test:${g.port}`), await statusAt(g.host), await statusAt('vault.test')],
    [200, 401, 401],
  );
  equal(
    (await g.send(`${NS}/services/wiki/proxy/`, { host: `app.test:${g.port}`, headers })).seen.target,
    `${NS}/services/wiki/proxy/`,
  );
});

test('the home hands a ticket only to a name that is chosen now, on its own scheme and port', async (t) => {
  const g = await tokenTeam(t, { objects: [named('app', 'app.test')], authorizationMode: 'AlwaysAllow' });
  await g.tab.signIn(g.root, { token: 'alice-secret' });
  const ask = async (to) =>
    (await g.tab.request(`${g.root}/.slashgate/sign-in?${new URLSearchParams({ to, browser: 'b' })}`)).status;
  const own = `http://app.test:${g.port}/`;
  ok([302, 303].includes(await ask(own)));
  for (const to of ['http://app.test:1/', own.replace('http', 'https'), own.replace('app', 'a.app')])
    equal(await ask(to), 400);
  await g.save([named('app')]);
  equal(await ask(own), 400);
});

test('a visitor from another machine is not sent to sign in at their own localhost', () => {
  const options = { domain: 'localhost', boundTo: '0.0.0.0', trustedProxies: [], isChosen: () => true };
  const homeOf = (more) => homeFinder({ ...options, ...more })('https://app.test/')?.root;
  equal(homeOf({}), undefined);
  equal(homeOf({ boundTo: '127.0.0.1', trustedProxies: ['127.0.0.1'] }), undefined);
  equal(homeOf({ domain: 'gate.test' }), 'https://gate.test');
  equal(homeOf({ externalUrl: 'https://gate.test/base' }), 'https://gate.test/base');
});
