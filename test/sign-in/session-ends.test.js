// Sessions where two things meet: a key and a tunnel, a sibling host and TLS, a refresh and a fault.
import { deepEqual, equal, match, ok } from 'node:assert/strict';
import { test } from 'node:test';
import { setTimeout as sleep } from 'node:timers/promises';
import { FakeCluster } from '../support/fake-cluster.js';
import { NS, P, pod, replaceFile, rig, secureRig, service, tempFile, tempFolder } from '../support/rig.js';
import { Tab } from '../support/tab.js';
import { oidcTeam, TOKENS, tokenTeam, withUrls } from '../support/team.js';
import { Backend, response, UPGRADE, until } from '../support/wire.js';

const ALICE = { token: 'alice-secret' };
const SIGN_OUT = '.slashgate/sign-out';

test('removing a session key closes the tunnels of its sessions', async (t) => {
  const g = await tokenTeam(t, { sessionKeyFile: tempFile(t, 'key', 'a'.repeat(32)) });
  await g.tab.signIn(g.root, ALICE);
  const { client, status } = await g.send(`${P}/`, {
    headers: [...UPGRADE, `Cookie: ${g.tab.cookieFor(g.root)}`, `Origin: ${g.root}`],
  });
  equal(status, 101);
  replaceFile(g.options.sessionKeyFile, 'b'.repeat(32));
  await client.untilClosed();
});

test('over TLS, a browser is not signed in by a cookie that a sibling host could plant', async (t) => {
  const g = await tokenTeam(t, { start: secureRig, sessionStore: tempFolder(t) });
  const plain = withUrls(await rig(t, { ...g.options }));
  await g.tab.signIn(plain.root, ALICE);
  const cookie = `Cookie: ${g.tab.cookieFor(plain.root)}`;
  const statusOf = async (...headers) => (await g.send(`${P}/`, { headers: [cookie, ...headers] })).status;
  deepEqual(
    [await statusOf('Sec-Fetch-Site: same-origin'), await statusOf(...UPGRADE, `Origin: ${g.root}`), await statusOf()],
    [401, 401, 200],
  );
});

test("a sign-out on a host without a cookie, or by an app's link under the prefix, leads to one that works", async (t) => {
  const g = await tokenTeam(t);
  for (const begin of [
    () => g.tab.go(g.at('wiki') + SIGN_OUT, { form: {} }),
    () => g.tab.go(g.under('web') + SIGN_OUT),
  ]) {
    await g.tab.signIn(g.at('web'), ALICE);
    const page = await begin();
    equal(page.url, `${g.root}/${SIGN_OUT}`);
    await g.tab.submit(page, {});
    equal((await g.tab.request(g.at('web'))).status, 401);
    await g.tab.signIn(g.root, ALICE);
    g.tab = new Tab();
  }
  const users = g.logs.filter(({ method }) => method === 'POST').map(({ user }) => user);
  deepEqual(users.slice(0, 4), ['alice', undefined, 'alice', 'alice']);
});

test("a service's cookie gets no ticket, whatever host a proxy says was asked for", async (t) => {
  const g = await tokenTeam(t, { trustedProxies: '127.0.0.1' });
  await g.tab.signIn(g.at('web'), ALICE);
  const query = new URLSearchParams({ to: g.at('wiki'), browser: 'x' });
  const reply = await g.tab.request(`${g.at('web')}.slashgate/sign-in?${query}`, {
    headers: { 'x-forwarded-host': g.host },
  });
  deepEqual([reply.status, reply.headers.location], [400, undefined]);
});

test("behind a proxy, no ticket goes to the user's own localhost", async (t) => {
  const g = await tokenTeam(t, { domain: 'gw.test', trustedProxies: '127.0.0.1' });
  const root = `http://gw.test:${g.port}`;
  await g.tab.signIn(root, ALICE);
  equal(
    (await g.tab.request(`${root}/.slashgate/sign-in?${new URLSearchParams({ to: g.root, browser: 'x' })}`)).status,
    400,
  );
});

test('a provider that fails in the middle of a refresh loses no session', async (t) => {
  const g = await oidcTeam(t, { sessionRefreshInterval: 500 });
  await g.tab.signIn(g.root, { login: 'alice' });
  Object.assign(g.provider, { away: '/me', omitsIdToken: true });
  await until('a 503', async () => (await g.tab.request(g.under('web'))).status === 503);
  g.provider.away = false;
  equal((await g.tab.request(g.under('web'))).status, 200);
  g.provider.groups.alice = [];
  await until('the new groups, without an ID token', async () => (await g.tab.request(g.under('web'))).status === 403);
});

test('a groups claim that the provider does not give is an event', async (t) => {
  const g = await oidcTeam(t, { oidcGroupsClaim: 'roles' });
  await g.tab.signIn(g.root, { login: 'alice' });
  await g.untilEvent('NoGroupsClaim', /"roles".*gave: email, email_verified, groups, sub/);
});

test("a pod's own route has its service's settings, in a cluster and beside another service", async (t) => {
  const [cluster, backend] = [await FakeCluster.start(t), await Backend.start(t)];
  cluster.deploy('web', [backend.port]);
  const set = ['web:rate-limit=1/h', 'web:request-headers=-X-Admin'];
  for (const options of [
    { cluster: true, kubeconfig: cluster.kubeconfig, via: 'auto' },
    { objects: [service('bare', { selector: { app: 'web' } }), service(), pod('web-0', backend.port)] },
  ]) {
    const g = await rig(t, { backend, set, ...options });
    await g.gateway.ready;
    const { seen } = await g.send(`${NS}/pods/web-0/proxy/`, { headers: ['X-Admin: 1'] });
    deepEqual([seen.get('x-admin'), (await g.send(`${P}/`)).status], [undefined, 429]);
  }
});

test("an app's 401 through the API server's proxy says that its Authorization could not be carried", async (t) => {
  const cluster = await FakeCluster.start(t);
  cluster.deploy('web', [1]);
  cluster.answer = (_, reply) => reply.writeHead(401).end();
  const g = await rig(t, {
    cluster: true,
    kubeconfig: cluster.kubeconfig,
    via: 'apiserver',
    set: 'web:forward-bearer=true',
  });
  await g.gateway.ready;
  await g.send(`${P}/`, { headers: ['Authorization: Bearer the-apps'] });
  await g.untilEvent('BearerWithheld', /needs port-forward/);
});

test('the access log says when the idle timeout has cut a request', async (t) => {
  const g = await rig(t, { accessLog: true, set: 'web:idle-timeout=50ms' });
  await g.send(`${P}/`, { answer: response('200 OK', [], 'ok').slice(0, -1) });
  ok(await until('the line', () => g.logs.find(({ cause }) => cause === 'idle-timeout')));
});

test('a listener beyond loopback takes no token or session over plain HTTP, unless that is meant', async (t) => {
  const open = { listen: '0.0.0.0:0', adminListen: '0.0.0.0:0', adminTokenFile: tempFile(t, 'admin', 'root\n') };
  const statusesWith = async (options, start) => {
    const g = await tokenTeam(t, { ...open, ...options, ...(start && { start }) });
    const form = { method: 'POST', headers: ['Content-Length: 18'], body: 'token=alice-secret' };
    const [bearer, posted, health] = [
      await g.send(`${P}/`, { headers: ['Authorization: Bearer alice-secret'] }),
      await g.send('/.slashgate/token', form),
      await g.send('/healthz'),
    ];
    const admin = await fetch(`${g.adminUrl}/metrics`, { headers: { authorization: 'Bearer root' } });
    if (bearer.status === 403) {
      match(bearer.body, /plain HTTP.*--tls-cert-file.*--allow-credentials-over-http/);
      const page = await g.tab.go(g.root);
      deepEqual([page.status, page.body.includes('<form')], [403, false]);
      const warned = g.gateway.events().filter(({ reason }) => reason === 'PlainHttpRefused');
      equal(warned.length, options.trustedProxies ? 0 : 2);
    }
    await g.gateway.close();
    return [bearer.status, posted.status, health.status, admin.status];
  };
  deepEqual(await statusesWith({}), [403, 403, 200, 403]);
  deepEqual(await statusesWith({ externalUrl: 'http://gw.test', trustedProxies: '127.0.0.2' }), [403, 403, 200, 403]);
  deepEqual(await statusesWith({ externalUrl: 'https://gw.test' }), [200, 303, 200, 403]);
  deepEqual(await statusesWith({}, secureRig), [200, 303, 200, 403]);
  deepEqual(await statusesWith({ trustedProxies: '127.0.0.1' }), [200, 303, 200, 200]);
  deepEqual(await statusesWith({ allowCredentialsOverHttp: true }), [200, 303, 200, 200]);
});

test("a browser's cache keeps no page of a session, and the rest only for that cookie", async (t) => {
  const g = await tokenTeam(t);
  await g.tab.signIn(g.at('web'), ALICE);
  g.backend.answer = response('200 OK', ['Cache-Control: public, max-age=600', 'Vary: Accept'], 'ok');
  const told = ({ headers }) => [headers['cache-control'], headers.vary];
  deepEqual(told(await g.tab.go(g.at('web'))), ['no-store', 'Accept']);
  const asIs = ['public, max-age=600', 'Accept'];
  deepEqual(told(await g.tab.request(g.at('web'))), [asIs[0], 'Accept, Cookie, Upgrade-Insecure-Requests']);
  deepEqual(told(await g.tab.request(g.at('web'), { headers: { 'slashgate-token': ALICE.token } })), asIs);
});

test('with a provider too, a user whose token session has expired gets the form again', async (t) => {
  const g = await oidcTeam(t, { tokenAuthFile: tempFile(t, 'tokens', TOKENS), sessionLifetime: '1s' });
  await g.tab.signIn(g.root, ALICE);
  await until('the end', async () => (await g.tab.request(g.root)).status === 401);
  match((await g.tab.go(g.root)).body, /name="token"/);
});

test('a sign-out revokes the refresh token of each sign-in in that browser', async (t) => {
  const g = await oidcTeam(t);
  await g.tab.signIn(g.root, { login: 'alice' });
  await g.tab.go(`${g.root}/.slashgate/oidc`);
  await g.tab.go(`${g.root}/${SIGN_OUT}`, { form: {} });
  equal(new Set(g.provider.revoked).size, 2);
});

test("a session's hosts share one try at a provider that fails", async (t) => {
  const g = await oidcTeam(t, { sessionRefreshInterval: '1s' });
  const urls = [g.at('web'), g.at('wiki'), g.root];
  await g.tab.signIn(g.root, { login: 'alice' });
  for (const url of urls) await g.tab.go(url);
  let tries = 0;
  // The first is held until the others have surely arrived.
  Object.assign(g.provider, { away: '/token', onAway: () => sleep(++tries === 1 ? 1500 : 0) });
  await sleep(1100);
  const replies = await Promise.all(urls.map((url) => g.tab.request(url)));
  deepEqual([replies.map(({ status }) => status), tries], [[503, 503, 503], 1]);
});

test("gateways under two paths of one host do not replace each other's cookie", async (t) => {
  const tab = new Tab({ portFor: ({ pathname }) => gateways[pathname[1]].port });
  const start = (path) => tokenTeam(t, { externalUrl: `http://gw.test/${path}` });
  const gateways = { a: await start('a'), b: await start('b') };
  const urls = ['a', 'b'].map((path) => `http://gw.test/${path}/`);
  for (const url of urls) await tab.signIn(url, ALICE);
  for (const url of urls) equal((await tab.request(url)).status, 200, url);
});
