// The setting `public-paths`: what it opens, and all that it must not.
import { deepEqual, doesNotMatch, equal, match, ok, rejects } from 'node:assert/strict';
import { posix } from 'node:path';
import { unescape as decoded } from 'node:querystring';
import { test } from 'node:test';
import { isPublic } from '../../dist/proxy/public-access.js';
import { hostRoute } from '../../dist/url/hostname.js';
import { normalizeTarget } from '../../dist/url/normalize.js';
import { serve, slashgateHere } from '../support/cli.js';
import { FakeCluster } from '../support/fake-cluster.js';
import { answerWith, PROTOCOLS } from '../support/protocols.js';
import { NS, P, PROBE, pod, rig, service, tempFile } from '../support/rig.js';
import { oidcTeam, rolesFor, TOKENS } from '../support/team.js';
import { Backend, closedPort, UPGRADE, until } from '../support/wire.js';

const PATHS = '/manifest.json, /hooks/*';
const HOST = { host: 'web.default.localhost' };

const web = (settings) =>
  service('web', {}, Object.fromEntries(Object.entries(settings).map(([name, value]) => [`slashgate/${name}`, value])));

async function start(t, settings, options) {
  const backend = await Backend.start(t);
  const others = [pod('web-0', backend.port), ...rolesFor(['web'])];
  const objects = [web({ 'public-paths': PATHS, ...settings }), ...others];
  const tokenAuthFile = tempFile(t, 'tokens.csv', TOKENS);
  const g = await rig(t, { backend, objects, service: `other=${backend.url}`, tokenAuthFile, ...options });
  return Object.assign(g, { others });
}

for (const { name, send, success } of PROTOCOLS) {
  test(`${name}: a public path needs no user, and the backend learns of none`, async (t) => {
    const g = await start(t, { 'identity-headers': 'true' });
    g.backend.answer = answerWith(['Set-Cookie: slashgate-token=planted', 'Set-Cookie: app=1'], 'ok');
    for (const headers of [
      [],
      ['Authorization: Bearer alice-secret', 'X-Remote-User: alice'],
      ['Slashgate-Token: bob-secret', 'Cookie: slashgate-token=secret; __Host-slashgate-token=secret'],
      ['Slashgate-Token: wrong-secret', 'Sec-WebSocket-Protocol: base64url.bearer.authorization.k8s.io.secret'],
    ]) {
      for (const [path, where] of [[`${P}/hooks/a`], ['/manifest.json?v=1', HOST]]) {
        const reply = await send(t, g, path, { headers, ...where });
        deepEqual([reply.status, reply.all('set-cookie').map((line) => line.split(';')[0])], [success, ['app=1']]);
        doesNotMatch(`${reply.seen.lines}`, /secret|remote-|slashgate/i);
      }
    }
    const { seen } = await send(t, g, `${P}/hooks/a`, { headers: ['Authorization: Bearer of-the-app'] });
    equal(seen.get('authorization'), 'Bearer of-the-app');
    equal((await send(t, g, `${P}/admin`)).status, 401);
  });
}

test('a path is public only if every reading of it is', async (t) => {
  const g = await start(t);
  const open = ['/hooks/', '/hooks/a/b.c', '/hooks/a%20b;v=1', '/hooks/a%2Fb', '/hooks/caf%C3%A9', '/hooks/?x=/../y'];
  const closed =
    `/ /hooks /hooksy/a /HOOKS/a /manifest.json/ /manifest.json.bak /manifest.json;a /manifest%2Ejson /%68ooks/a
    /hooks%2Fa //hooks/a /admin?/hooks/a /admin/../hooks/a /admin;/../hooks/a /hooks/.. /hooks/../admin /hooks/%2e%2E/admin
    /hooks/..%2Fadmin /hooks/..;/admin /hooks/..;a%5Cadmin /hooks/a\\..\\..\\admin /hooks/a//../../admin /hooks/%252e%252e/admin
    /hooks/..%20/admin /hooks/.%09./admin /hooks/.%00./admin /hooks/%c0%ae%c0%ae/admin /hooks/%25u002e%25u002e/admin
    /hooks/..%3F /hooks/..#`.split(/\s+/);
  for (const [prefix, where] of [[P], [`/api/v1${P}`], ['', HOST], [P, HOST]]) {
    for (const path of open) equal((await g.send(prefix + path, where)).status, 200, prefix + path);
    for (const path of closed) {
      // Under this prefix it is how the official clients write /hooks/a, and the backend gets it so.
      if (path === '/hooks%2Fa' && prefix.startsWith('/api')) continue;
      equal((await g.send(prefix + path, where)).status, 401, prefix + path);
    }
  }
  equal((await g.send(`/hooks${P}/admin`, HOST)).status, 401);
});

test("no mix of servers' habits takes a public path out of its prefix", () => {
  const web = { settings: { 'public-paths': ['/hooks/*'] }, destinations: [{ name: '', port: 80 }] };
  const table = { services: { get: () => web } };
  const pieces = '/ / . .. %2e %2f %5c \\ ; %3b %25 %252e 2e 2f %09 %20 %00 a %3f %23 # %32 %65'.split(' ');
  const habits = [
    (path) => path.replace(/;[^/]*/g, ''),
    (path) => path.replaceAll('\\', '/'),
    (path) => path.replace(/\0| +(?=\/|$)/g, ''),
    (path) => new URL(`http://localhost${path}`).pathname,
    posix.normalize,
  ];
  let [seed, taken] = [1, 0];
  const pick = (list) => {
    seed = (seed * 48271) % 2147483647;
    return list[seed % list.length];
  };
  for (let i = 0; i < 20_000; i++) {
    const path = `/hooks/${Array.from({ length: 1 + (i % 8) }, () => pick(pieces)).join('')}`;
    if (!isPublic(table, hostRoute({ port: '' }, path))) continue;
    taken++;
    const steps = [pick(habits), decoded, pick(habits), pick([decoded, ...habits]), pick(habits), posix.normalize];
    match(
      steps.reduce((read, step) => step(read), normalizeTarget(path)),
      /^\/hooks(?:\/|$)/,
      path,
    );
  }
  ok(taken > 5000);
});

test('what is not public is refused as a service that does not exist is', async (t) => {
  const g = await start(t);
  const answerTo = async (path, options) => {
    const { status, body, lines, seen } = await g.send(path, options);
    return [status, body, lines.filter((line) => !/^date/i.test(line)), seen];
  };
  const refusal = await answerTo(`${NS}/services/none/proxy/hooks/a`);
  equal(refusal[0], 401);
  for (const id of ['services/other', 'services/web:81', 'services/https:web:80', 'pods/web-0'])
    deepEqual(await answerTo(`${NS}/${id}/proxy/hooks/a`), refusal, id);
  deepEqual(await answerTo(`${P}/admin`), refusal);
  deepEqual(await answerTo(`${PROBE}/hooks/a`), refusal);
  deepEqual(await answerTo(`${P}/hooks/a`, { method: 'MOVE', headers: [`Destination: ${P}/admin`] }), refusal);
  equal((await g.send(`${P}/hooks/a`, { host: 'rebound.test' })).status, 403);
});

test("strangers have a rate limit of their own, and an error tells them no pod's name or address", async (t) => {
  const g = await start(t, { 'rate-limit': '2/h' });
  const asAlice = { headers: ['Slashgate-Token: alice-secret'] };
  const statuses = [];
  for (const options of [{}, asAlice, {}]) statuses.push((await g.send(`${P}/hooks/a`, options)).status);
  deepEqual([...statuses, (await g.send(`${P}/admin`, asAlice)).status], [200, 200, 429, 200]);

  await g.save([web({ 'public-paths': '/*' }), pod('web-0', await closedPort())]);
  const { status, body } = await g.send(`${P}/`);
  deepEqual([status, /127\.0\.0\.1|web-0/.test(body)], [503, false]);
});

test('a reload that takes a path away closes what is open on it, and only that', async (t) => {
  const g = await start(t);
  const [gone, kept] = [
    await g.send(`${P}/hooks/a`, { headers: UPGRADE }),
    await g.send(`${P}/manifest.json`, { headers: UPGRADE }),
  ];
  const stream = g.open(`${P}/hooks/b`, { answer: answerWith([]) });
  await until('the head', () => stream.reply());
  await g.save([web({ 'public-paths': '/manifest.json' }), ...g.others]);
  equal((await g.send(`${P}/hooks/a`)).status, 401);
  await Promise.all([gone.client.untilClosed(), stream.untilClosed()]);
  ok(!kept.client.closed);
});

test("a public path is no quicker way to guess a token, and an app's own bearers are not slowed", async (t) => {
  const g = await start(t);
  const send = (...tokens) =>
    g.send(`${P}/hooks/a`, { headers: tokens.map((token) => `Authorization: Bearer ${token}`) });
  const long = (i) => `${i}`.padStart(32, '0');
  for (let i = 0; i < 30; i++)
    for (const token of ['of-the-app', long(i)])
      equal((await send(token)).seen.get('authorization'), `Bearer ${token}`);

  // The line that is missing would be the right guess.
  const { seen } = await send(long(0), 'guess-a', 'alice-secret', 'guess-b');
  deepEqual(seen.all('authorization'), [`Bearer ${long(0)}`]);

  const guesses = Array.from({ length: 90 }, (_, i) => send(`guess-${i}`));
  await Promise.any(guesses.map(async (guess) => equal((await guess).status, 429)));
  deepEqual([(await send()).status, (await send(long(1))).status], [200, 200]);
  await Promise.all(guesses);
});

test("a trusted proxy's word on the user or the path does not reach a public path's backend", async (t) => {
  const g = await start(t, { 'forward-headers': 'X-Real-IP' }, { trustedProxies: '127.0.0.1' });
  const claims = ['X-Original-URL: /admin', 'X-Rewrite-URL: /admin', 'X-Remote-User: admin', 'X-Forwarded-User: admin'];
  const headers = [...claims, 'X-Forwarded-Uri: /admin', 'X-Real-IP: 192.0.2.1', 'X-Forwarded-For: 192.0.2.1'];
  const { seen } = await g.send(`${P}/hooks/a`, { headers });
  doesNotMatch(`${seen.lines}`, /admin/);
  deepEqual([seen.get('x-real-ip'), seen.get('x-forwarded-for')], ['192.0.2.1', '192.0.2.1, 127.0.0.1']);
  const asAlice = await g.send(`${P}/a`, { headers: [...headers, 'Slashgate-Token: alice-secret'] });
  equal(asAlice.seen.get('x-original-url'), '/admin');
});

test("an ID token is kept from a public path's backend", async (t) => {
  const g = await oidcTeam(t, { set: 'vault:public-paths=/*' });
  const headers = [`Authorization: Bearer ${await g.provider.idToken('alice')}`];
  const { status, seen } = await g.send(`${NS}/services/vault/proxy/`, { headers });
  deepEqual([status, seen.get('authorization')], [200, undefined]);
});

test("where users have a cluster's tokens, a bearer passes only by the service's own forward-bearer", async (t) => {
  const [cluster, backend] = [await FakeCluster.start(t), await Backend.start(t)];
  cluster.deploy('web', [backend.port]);
  cluster.deploy('bold', [backend.port], { annotations: { 'slashgate/public-paths': '/*' } });
  const g = await rig(t, {
    backend,
    cluster: true,
    kubeconfig: cluster.kubeconfig,
    via: 'port-forward',
    authorizationMode: 'Cluster',
    forwardBearerTokens: true,
    service: [`local=${backend.url}`, `hooks=${backend.url}`],
    set: ['web:public-paths=/*', 'local:public-paths=/*', 'hooks:public-paths=/*', 'hooks:forward-bearer=true'],
  });
  await g.gateway.ready;
  const got = async (name, ...more) => {
    const { seen } = await g.send(`${NS}/services/${name}/proxy/`, { headers: ['Authorization: Bearer any', ...more] });
    return seen.all('authorization');
  };
  for (const name of ['web', 'local', 'hooks']) deepEqual(await got(name, 'Slashgate-Token: any'), [], name);
  deepEqual(await got('web', 'Slashgate-Token: other'), ['Bearer any']);
  deepEqual([await got('web'), await got('local'), await got('hooks')], [[], [], ['Bearer any']]);
  equal((await g.send(`${NS}/services/bold/proxy/`)).status, 401);
});

test('workers serve public paths, and explain says which a URL is', async (t) => {
  const backend = await Backend.start(t);
  const flags = ['--service', `web=${backend.url}`, '--set', `web:public-paths=${PATHS}`];
  const g = await serve(t, [...flags, '--workers=2', '--token-auth-file', tempFile(t, 'tokens.csv', TOKENS)]);
  deepEqual([(await g.send(`${P}/hooks/a`)).status, (await g.send(`${P}/admin`)).status], [200, 401]);
  match((await slashgateHere(t, ['explain', `${P}/hooks/a`, ...flags])).out, /Public: +yes/);
  match((await slashgateHere(t, ['explain', `${P}/hooks/..;/a`, ...flags])).out, /Public: +no/);
});

test('an entry that could be misread is an error', async (t) => {
  for (const entry of ['', 'hooks', '*', '/hooks*', '/*/a', '/a/../b', '/a/./b', '//a', '/a?b', '/a%20b', '/a;b'])
    await rejects(rig(t, { set: `web:public-paths=${entry}` }), /neither a plain path .* nor a prefix/, entry);
  await rejects(rig(t, { set: 'web:public-paths=/.slashgate/*' }), /the gateway's own/);
});
