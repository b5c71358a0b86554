// A browser's session: how it is handed from host to host, what cannot use it, and how it ends.
import { deepEqual, equal, match, ok } from 'node:assert/strict';
import { once } from 'node:events';
import { test } from 'node:test';
import { WebSocket } from 'ws';
import { WrongTokens } from '../../dist/access/wrong-tokens.js';
import { slashgateHere } from '../support/cli.js';
import { FakeCluster } from '../support/fake-cluster.js';
import { answerWith, PROTOCOLS } from '../support/protocols.js';
import { list, P, replaceFile, rig, tempFile } from '../support/rig.js';
import { Tab } from '../support/tab.js';
import { rolesFor, TOKENS, tokenTeam, withUrls } from '../support/team.js';
import { Backend, response, until } from '../support/wire.js';

const ALICE = { token: 'alice-secret' };
const TICKET = { stopAt: /\/ticket\?/ };
const [OLD_KEY, NEW_KEY] = ['o', 'n'].map((letter) => letter.repeat(40));
const keyed = (t) => ({ sessionKeyFile: tempFile(t, 'key', OLD_KEY) });

/** A gateway that asks a cluster, where each token that begins with "good" is valid. */
async function reviewing(t, options) {
  const [cluster, backend] = [await FakeCluster.start(t), await Backend.start(t)];
  for (const name of ['web', 'wiki']) cluster.deploy(name, [backend.port]);
  cluster.answer = ({ url }, reply) => {
    const { spec } = JSON.parse(cluster.seen.findLast((seen) => seen.url === url).body);
    const status = { allowed: true, authenticated: spec.token?.startsWith('good'), user: { username: 'carol' } };
    reply.end(JSON.stringify({ status }));
  };
  const flags = { cluster: true, kubeconfig: cluster.kubeconfig, via: 'port-forward', authorizationMode: 'Cluster' };
  const g = await rig(t, { backend, ...flags, ...options });
  await g.gateway.ready;
  return Object.assign(withUrls(g), { tab: new Tab() });
}

test('one token serves every host, and one sign-out ends them all', async (t) => {
  const g = await tokenTeam(t);
  const deep = `${g.at('web')}/a?b=1`;
  equal((await g.tab.signIn(deep, ALICE)).url, deep);
  for (const url of [g.at('wiki'), g.under('web'), `${g.url}${P}/`]) equal((await g.tab.go(url)).body, 'ok', url);
  ok(!/alice-secret|YWxpY2Utc2VjcmV0/.test(JSON.stringify([g.tab.cookies, g.tab.history])));
  equal(new Set(g.tab.sessions.map(({ value }) => value)).size, 4);
  const copy = g.tab.copy();
  // From a hostname's 403 page.
  match((await g.tab.submit(await g.tab.go(g.at('vault')), {})).body, /You are signed out/);
  for (const url of [g.at('web'), g.at('wiki'), g.root, g.url])
    match((await copy.request(url)).body, /the session has ended/);
  equal((await g.tab.signIn(g.at('wiki'), ALICE)).body, 'ok');
  equal((await copy.request(g.at('web'))).status, 401);
});

test('a cookie that is made up, altered or from another host is refused', async (t) => {
  const g = await tokenTeam(t);
  const { url } = await g.tab.signIn(g.at('web'), ALICE, TICKET);
  const statusOf = async (value, path = `${P}/`, host = g.host) =>
    (await g.send(path, { host, headers: [`Cookie: slashgate-token=${value}`] })).status;
  equal(await statusOf(new URL(url).searchParams.get('ticket'), '/', 'web.default.localhost'), 401);
  await g.tab.go(url);
  const [home, web] = g.tab.sessions.map(({ value }) => value);
  deepEqual([await statusOf(home), await statusOf(web, '/', 'web.default.localhost')], [200, 200]);
  deepEqual([await statusOf(web), await statusOf(web, '/', 'wiki.default.localhost')], [401, 401]);
  const others = g.tab.cookies.filter((cookie) => !g.tab.sessions.includes(cookie)).map(({ value }) => value);
  for (const value of [
    (home[0] === 'A' ? 'B' : 'A') + home.slice(1),
    home.slice(1),
    `${home}~`,
    '../..',
    '',
    ...others,
  ])
    equal(await statusOf(value), 401, value);
});

test('a ticket counts only in its browser, on its host, for a minute and once', async (t) => {
  const g = await tokenTeam(t);
  const { url } = await g.tab.signIn(g.at('web'), ALICE, TICKET);
  const thief = new Tab();
  const own = new URL((await thief.go(g.at('web'))).url).searchParams.get('browser');
  const moved = g.tab.copy();
  moved.cookies = moved.cookies.map((cookie) => ({ ...cookie, hostname: cookie.hostname.replace('web', 'wiki') }));
  for (const [tab, tried, cause] of [
    [thief, url, /another browser/],
    [thief, url.replace(/browser=[^&]*/, `browser=${own}`), /not valid/],
    [moved, url.replaceAll('web.', 'wiki.'), /not valid/],
  ])
    match((await tab.go(tried)).alert, cause);
  const next = await g.tab.go(g.at('wiki'), TICKET);
  t.mock.timers.enable({ apis: ['Date'], now: Date.now() + 61_000 });
  const late = await g.tab.go(next.url);
  t.mock.timers.reset();
  match(late.alert, /not valid/);
  deepEqual(g.backend.seen, []);
  equal((await g.tab.go(late.link)).body, 'ok');
  const before = g.tab.copy();
  equal((await g.tab.go(url)).body, 'ok');
  match((await before.go(url)).alert, /not valid/);
});

test('tabs that sign in at the same moment share one session, and another user ends it', async (t) => {
  const g = await tokenTeam(t);
  const form = await g.tab.go(g.root);
  const signInAll = async () => {
    const tabs = Array.from({ length: 5 }, () => g.tab.copy());
    await Promise.all(tabs.map((tab) => tab.submit(form, ALICE).then(() => tab.go(g.at('web')))));
    const statuses = () => Promise.all(tabs.map(async (tab) => (await tab.request(g.at('web'))).status));
    deepEqual(await statuses(), [200, 200, 200, 200, 200]);
    return { tabs, statuses };
  };
  const elsewhere = new Tab();
  await elsewhere.signIn(g.at('web'), ALICE);
  const first = await signInAll();
  await first.tabs[2].go(`${g.at('web')}.slashgate/sign-out`, { form: {} });
  deepEqual(await first.statuses(), [401, 401, 401, 401, 401]);
  const second = await signInAll();
  await g.tab.submit(form, { token: 'bob-secret' });
  deepEqual([await first.statuses(), await second.statuses()].flat(), Array(10).fill(401));
  equal((await elsewhere.request(g.at('web'))).status, 200);
});

test('no sign-in or sign-out leads to another site', async (t) => {
  const g = await tokenTeam(t);
  await g.tab.signIn(g.at('web'), ALICE);
  const foreign = [
    'http://evil.test/',
    '//evil.test/',
    '/\\evil.test',
    `${g.root}@evil.test/`,
    `http://a:b@localhost:${g.port}/`,
    `${g.root}.evil.test/`,
    'http://web.default.localhost:1/',
    `https://web.default.localhost:${g.port}/`,
    `http://web.default.localhost.evil.test:${g.port}/`,
    'javascript:alert(1)',
    `blob:${g.root}/x`,
  ];
  for (const to of foreign) {
    for (const page of [
      `${g.root}/.slashgate/sign-in`,
      `${g.at('web')}.slashgate/sign-in`,
      `${g.at('web')}.slashgate/ticket`,
    ]) {
      const { status, headers } = await g.tab.request(`${page}?${new URLSearchParams({ to, browser: 'x' })}`, {
        headers: { accept: 'text/html' },
      });
      deepEqual([status, headers.location], [400, undefined], `${page} ${to}`);
    }
    const query = new URLSearchParams({ to });
    equal((await new Tab().go(`${g.at('web')}.slashgate/sign-out?${query}`, { form: {} })).status, 400);
    equal((await new Tab().go(`${g.root}/.slashgate/token?${query}`, { form: ALICE })).status, 400);
  }
  // A hostname's session gets no ticket for another.
  equal((await g.tab.request(`${g.at('web')}.slashgate/sign-in?to=${g.at('wiki')}&browser=x`)).status, 400);
  const post = await g.tab.request(`${g.root}/.slashgate/sign-out`, {
    method: 'POST',
    headers: { origin: 'http://evil.test' },
  });
  deepEqual([post.status, (await g.tab.request(g.at('web'))).status], [403, 200]);
});

test('session keys are rotated with nobody signed out, and a key that is removed ends its sessions', async (t) => {
  const g = await tokenTeam(t, keyed(t));
  const useKeys = (text) => {
    replaceFile(g.options.sessionKeyFile, text);
    return g.gateway.reload();
  };
  await g.tab.signIn(g.root, ALICE);
  await useKeys(Buffer.from(`\ufeff# the new one\r\n${NEW_KEY} \r\n${OLD_KEY}`, 'utf16le'));
  const later = new Tab();
  await later.signIn(g.root, ALICE);
  equal((await g.tab.request(g.under('web'))).status, 200);
  await useKeys(NEW_KEY);
  deepEqual([(await later.request(g.under('web'))).status, (await g.tab.request(g.under('web'))).status], [200, 401]);
});

test('a long token signs in, and a browser that drops the cookie is told so', async (t) => {
  const token = 'x'.repeat(20_000);
  const g = await tokenTeam(t, { tokenAuthFile: tempFile(t, 'tokens', `${token},alice,1,devs`) });
  equal((await g.tab.signIn(g.at('web'), { token })).body, 'ok');
  g.tab.keepsCookie = (name) => !name.startsWith('slashgate-token');
  match((await g.tab.go(g.at('wiki'))).alert, /did not send the cookie back/);
  g.tab.keepsCookie = () => false;
  match((await g.tab.go(g.at('vault'))).alert, /cookies are blocked/);
});

test('sign-ins that are given up leave one cookie', async (t) => {
  const g = await tokenTeam(t);
  for (let i = 0; i < 100; i++) await g.tab.go(g.at('web'), { stopAt: /sign-in\?/ });
  equal(g.tab.cookies.length, 1);
  equal((await g.tab.signIn(g.at('web'), ALICE)).body, 'ok');
});

test("a cluster's token is handed on, may be long, and lets the app's bearer through", async (t) => {
  const long = { token: `good${'x'.repeat(20_000)}` };
  const g = await reviewing(t);
  equal((await g.tab.signIn(g.at('web'), long)).body, 'ok');
  const passed = async (token) => {
    await g.tab.request(g.at('web'), { headers: { authorization: `Bearer ${token}` } });
    return g.backend.seen.at(-1).all('authorization');
  };
  deepEqual([await passed('apps'), await passed(long.token)], [['Bearer apps'], []]);
  equal((await g.tab.go(g.at('wiki'))).body, 'ok');
  ok(!JSON.stringify([g.tab.cookies, g.tab.history]).includes('xxxx'));
});

const LOSSES = {
  'a sign-out': async (g) => g.tab.submit(await g.tab.go(g.root), {}),
  'a removed token': (g) => replaceFile(g.options.tokenAuthFile, 'bob-secret,bob,2,devs\n'),
  'a removed group': (g) => replaceFile(g.options.tokenAuthFile, 'alice-secret,alice,1\nbob-secret,bob,2,devs\n'),
  'a removed right': (g) => g.save(rolesFor(['wiki'])),
};

for (const [loss, cause] of Object.entries(LOSSES)) {
  test(`${loss} closes its tunnels, streams and waiting requests, and nobody else's`, async (t) => {
    const g = await tokenTeam(t, { tokenAuthFile: tempFile(t, 'tokens', TOKENS.replace(',2', ',2,devs')) });
    await g.tab.signIn(g.root, ALICE);
    g.backend.answer = (peer, request) => (request.target === '/wait' ? undefined : answerWith([])(peer, request));
    const credentials = [
      `Cookie: ${g.tab.cookieFor(g.root)}`,
      ...(loss === 'a sign-out' ? [] : ['Slashgate-Token: alice-secret']),
    ];
    const lost = PROTOCOLS.flatMap(({ open }) =>
      credentials.map((header) => open(t, g, `${P}/`, { headers: [header] })),
    );
    const kept = PROTOCOLS.map(({ open }) =>
      open(t, g, '/', { host: 'wiki.default.localhost', headers: ['Slashgate-Token: bob-secret'] }),
    );
    const waiting = g.open(`${P}/wait`, { headers: [credentials[0]] });
    await Promise.all([...[...lost, ...kept].map(({ head }) => head), g.backend.untilHit('/wait')]);
    await cause(g);
    await until('all of them to end', () => lost.every(({ isOver }) => isOver()) && waiting.reply());
    equal(waiting.reply().status, /group|right/.test(loss) ? 403 : 401);
    await until(
      "the backend's ends to close",
      () => g.backend.peers.filter(({ closed }) => !closed).length === kept.length,
    );
    ok(!kept.some(({ isOver }) => isOver()));
    for (const { close } of kept) close();
  });
}

test('a session expires, and its tunnel with it', async (t) => {
  const g = await tokenTeam(t, { sessionLifetime: '3s' });
  await g.tab.signIn(g.root, ALICE);
  const tunnel = PROTOCOLS[2].open(t, g, `${P}/`, { headers: [`Cookie: ${g.tab.cookieFor(g.root)}`] });
  equal((await tunnel.head).status, 101);
  await until('the tunnel to close', tunnel.isOver);
  match((await g.tab.request(g.under('web'))).body, /the session has expired/);
});

test('the admin listener says who the user is, and a sign-out there closes its event stream', async (t) => {
  const g = await tokenTeam(t, { adminTokenFile: tempFile(t, 'admin', 'root,erin,1\n') });
  await g.tab.signIn(`${g.adminUrl}/`, { token: 'root' });
  deepEqual(JSON.parse((await g.tab.request(`${g.adminUrl}/page/overview`)).body).user, {
    name: 'erin',
    canSignOut: true,
  });
  const events = new WebSocket(`${g.adminUrl}/api/v1/events`, { headers: { cookie: g.tab.cookieFor(g.adminUrl) } });
  await once(events, 'open');
  const copy = g.tab.copy();
  const end = await g.tab.submit(await g.tab.go(`${g.adminUrl}/`), {});
  match(end.body, /You are signed out/);
  await until('the stream to close', () => events.readyState === WebSocket.CLOSED);
  equal((await copy.request(`${g.adminUrl}/metrics`)).status, 401);
  equal((await g.tab.submit(end, { token: 'root' })).url, `${g.adminUrl}/`);
});

test("a form from another origin is handed back and not sent, and an app cannot set the gateway's cookies", async (t) => {
  const g = await tokenTeam(t);
  await g.tab.signIn(g.at('web'), ALICE);
  g.backend.seen = [];
  const post = (type, body) => {
    const headers = {
      accept: 'text/html',
      origin: 'https://idp.test',
      'sec-fetch-site': 'cross-site',
      'sec-fetch-dest': 'document',
    };
    return g.tab.request(`${g.at('web')}acs`, { method: 'POST', body, headers: { ...headers, 'content-type': type } });
  };
  const FORM = 'application/x-www-form-urlencoded';
  const page = await post(FORM, 'a=%22%3E%3Cb%3E');
  deepEqual([page.status, /idp.test.*name="a" value="&#34;&#62;&#60;b&#62;"/s.test(page.body)], [401, true]);
  match(page.headers['content-security-policy'], /frame-ancestors 'none'/);
  match((await post(FORM, 'a=%C3%A9+b%0D%0Ac&a=&_charset_=UTF-8')).body, /value="é b\r\nc".*value="".*value="UTF-8"/);
  for (const [type, body] of [
    ['multipart/form-data; boundary=x', ''],
    ...['a=%E9', 'a=%00', 'a=b%0Ac', '=b', '_charset_=windows-1252', 'a=é'].map((changed) => [FORM, changed]),
    [FORM, 'a'.repeat(70_000)],
  ])
    match((await post(type, body)).body, /cannot keep this form/);
  deepEqual(g.backend.seen, []);
  g.backend.answer = response('200 OK', [
    'Set-Cookie: slashgate-token=x',
    `Set-Cookie: slashgate-token-${g.port}=x`,
    'Set-Cookie: app=1',
  ]);
  deepEqual((await g.tab.request(g.at('web'))).headers['set-cookie'], ['app=1']);
});

test('guesses from one address are slowed, by every way in, while its users and other addresses go on', async (t) => {
  const g = await tokenTeam(t);
  const withToken = (token, options) => g.send(`${P}/`, { headers: [`Slashgate-Token: ${token}`], ...options });
  const byForm = (token) =>
    g.send('/.slashgate/token', {
      method: 'POST',
      headers: [`Content-Length: ${token.length + 6}`],
      body: `token=${token}`,
    });
  // One client that keeps sending an old token uses up nobody else's tries.
  const stale = await Promise.all(Array.from({ length: 40 }, () => withToken('old')));
  deepEqual(
    [new Set(stale.map(({ status }) => status)), (await withToken('alice-secret')).status],
    [new Set([401]), 200],
  );
  const ways = [withToken, byForm];
  const guesses = Array.from({ length: 90 }, (_, i) => ways[i % 2](`guess-${i}`));
  const refused = await Promise.any(
    guesses.map(async (guess) => ((await guess).status === 429 ? guess : Promise.reject())),
  );
  deepEqual([/too many wrong tokens/.test(refused.body), refused.get('retry-after') > 1], [true, true]);
  equal((await withToken('alice-secret')).status, 200);
  equal((await withToken('bob-secret', { client: g.connect({ localAddress: '127.0.0.2' }) })).status, 403);
  const checked = (await Promise.all(guesses)).filter(({ status }) => status === 401).length;
  ok(checked >= 10 && checked < 30, `${checked} guesses were checked`);
});

test('guesses that are checked at the same time are slowed too, and right ones are not', async () => {
  const wrongTokens = new WrongTokens();
  const burst = (verdict) =>
    Promise.allSettled(
      Array.from({ length: 100 }, (_, i) => wrongTokens.guard('127.0.0.1', `${i}`, async () => verdict)),
    );
  const answered = async (verdict) => (await burst(verdict)).filter(({ value }) => value).length;
  equal(await answered({ name: 'alice' }), 100);
  const checked = await answered({ denied: 'wrong' });
  ok(checked >= 10 && checked < 30, `${checked} guesses were answered`);
});

test("a token file's heading is skipped with a warning, and check reads token files and bindings", async (t) => {
  const tokenAuthFile = tempFile(
    t,
    'tokens.csv',
    `\ufeffsecret,user,uid,groups\r\nToken,User Name,ID\r\ns3cr3t,user,7\r\n${TOKENS}`,
  );
  const g = await rig(t, { tokenAuthFile });
  const statusOf = async (token) => (await g.send(`${P}/`, { headers: [`Slashgate-Token: ${token}`] })).status;
  deepEqual([await statusOf('secret'), await statusOf('Token'), await statusOf('s3cr3t')], [401, 401, 200]);
  await g.untilEvent('TokenFileWarning', /tokens.csv:1: is skipped as a heading/);

  const [role, binding] = rolesFor([]);
  const typo = { ...binding, metadata: { name: 'typo' }, roleRef: { kind: 'ClusterRole', name: 'apps' } };
  const roles = tempFile(t, 'roles.json', list([role, binding, typo]));
  const { code, out, err } = await slashgateHere(t, [
    'check',
    '-f',
    roles,
    '--service=a=http://127.0.0.1:1',
    '--token-auth-file',
    tokenAuthFile,
  ]);
  deepEqual([code, /ok: 1 service, 0 pods, 3 tokens/.test(out), err.match(/^warning/gm).length], [0, true, 3]);
  match(err, /roles.json:\d+.*the ClusterRole "apps" is in none of the files, so RoleBinding "typo" grants nothing/);
  const bad = await slashgateHere(t, ['check', '--admin-token-file', tempFile(t, 'admin', 'hunter2,a')]);
  deepEqual([bad.code, /admin:1: has too few columns/.test(bad.err), /hunter2/.test(bad.err)], [1, true, false]);
});
