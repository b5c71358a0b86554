// A browser's session: how it is handed from host to host, what cannot use it, and how it ends.
import { deepEqual, equal, match, ok } from 'node:assert/strict';
import { once } from 'node:events';
import { test } from 'node:test';
import { WebSocket } from 'ws';
import { keyFrom, keyIdOf, seal } from '../dist/access/seals.js';
import { WrongTokens } from '../dist/access/wrong-tokens.js';
import { slashgate } from './support/cli.js';
import { FakeCluster } from './support/fake-cluster.js';
import { answerWith, PROTOCOLS } from './support/protocols.js';
import { list, P, replaceFile, rig, tempFile } from './support/rig.js';
import { Tab } from './support/tab.js';
import { rolesFor, TOKENS, tokenTeam, withUrls } from './support/team.js';
import { Backend, response, until } from './support/wire.js';

const ALICE = { token: 'alice-secret' };
const TICKET = { stopAt: /\/ticket\?/ };
const [OLD_KEY, NEW_KEY] = ['o', 'n'].map((letter) => letter.repeat(40));
const sessionsIn = (tab) => tab.cookies.filter(({ name }) => name === 'slashgate-token');
const keyed = (t) => ({ sessionKeyFile: tempFile(t, 'key', OLD_KEY) });

/** Sends each request of the tab to the next of these gateways. */
function spread(tab, ...replicas) {
  let turn = 0;
  tab.portFor = () => replicas[turn++ % replicas.length].port;
}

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
  const start = async () => {
    const g = await rig(t, { backend, ...flags, ...options });
    await g.gateway.ready;
    return g;
  };
  return Object.assign(withUrls(await start()), { replica: start, tab: new Tab() });
}

for (const [how, keys] of [
  ['without', () => ({})],
  ['with', keyed],
]) {
  test(`${how} a session key, one token serves every host, whichever replica gets each request`, async (t) => {
    const g = await tokenTeam(t, keys(t));
    spread(g.tab, g, await g.replica());
    const deep = `${g.at('web')}/a?b=1`;
    equal((await g.tab.signIn(deep, ALICE)).url, deep);
    for (const url of [g.at('wiki'), g.under('web'), `${g.url}${P}/`]) equal((await g.tab.go(url)).body, 'ok', url);
    ok(!/alice-secret|YWxpY2Utc2VjcmV0/.test(JSON.stringify([g.tab.cookies, g.tab.history])));
    equal(sessionsIn(g.tab).length, 4);
    // From a hostname's 403 page.
    match((await g.tab.submit(await g.tab.go(g.at('vault')), {})).body, /You are signed out/);
    deepEqual(
      g.tab.cookies.filter(({ name }) => !name.includes('-ended-')),
      [],
    );
    equal((await g.tab.signIn(g.at('wiki'), ALICE)).body, 'ok');
  });

  test(`${how} a session key, a cookie that is forged, altered or from another host is refused`, async (t) => {
    const g = await tokenTeam(t, keys(t));
    await g.tab.signIn(g.at('web'), ALICE);
    const [home, web] = sessionsIn(g.tab).map(({ value }) => value);
    let tries = 0;
    const statusOf = async (value, path = `${P}/`, host = g.host) => {
      const client = g.connect({ localAddress: `127.0.1.${++tries}` });
      return (await g.send(path, { host, client, headers: [`Cookie: slashgate-token=${value}`] })).status;
    };
    deepEqual([await statusOf(home), await statusOf(web, '/', 'web.default.localhost')], [200, 200]);
    deepEqual([await statusOf(web), await statusOf(web, '/', 'wiki.default.localhost')], [401, 401]);
    const parts = home.split('.');
    const flipped = parts.with(3, (parts[3][0] === 'A' ? 'B' : 'A') + parts[3].slice(1)).join('.');
    const user = { name: 'alice', uid: '', groups: ['devs'] };
    const session = { id: 'x', since: Date.now(), login: { user, subject: 'alice', dueAt: Date.now() + 1e6 } };
    const forge = (key) => seal({ session }, key, 'slashgate-token *');
    const forgeries = [keyFrom('guess', await keyIdOf(home)), keyFrom('no secret', 'token')].map(forge);
    for (const value of [flipped, parts.slice(0, 4).join('.'), '....', `${home}~`, ...(await Promise.all(forgeries))])
      equal(await statusOf(value), 401, value);
  });

  test(`${how} a session key, a ticket counts only in its browser and on its host`, async (t) => {
    const g = await tokenTeam(t, keys(t));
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
    t.mock.timers.enable({ apis: ['Date'], now: Date.now() + 61_000 });
    const late = await g.tab.copy().go(url);
    t.mock.timers.reset();
    match(late.alert, /not valid/);
    deepEqual(g.backend.seen, []);
    equal((await g.tab.go(late.link)).body, 'ok');
  });
}

test("with one's own token, one can seal no session but one's own", async (t) => {
  const g = await tokenTeam(t);
  await g.tab.signIn(g.root, ALICE);
  const bob = new Tab();
  await bob.signIn(g.root, { token: 'bob-secret' });
  const [alicesKey, bobsKey] = await Promise.all([g.tab, bob].map((tab) => keyIdOf(sessionsIn(tab)[0].value)));
  const session = { id: 'x', since: Date.now(), tokenId: alicesKey.split(':')[1] };
  const cookie = await seal({ session }, keyFrom('bob-secret', bobsKey), 'slashgate-token *');
  match((await g.send(`${P}/`, { headers: [`Cookie: slashgate-token=${cookie}`] })).body, /User \\"bob\\" cannot/);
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
    const { url } = await g.tab.go(
      `${g.root}/.slashgate/sign-out?${new URLSearchParams({ session: 'x', next: `x@${to.replace(/\/$/, '')}` })}`,
    );
    equal(url, `${g.root}/`);
  }
  // A hostname's session gets no ticket for another.
  equal((await g.tab.request(`${g.at('web')}.slashgate/sign-in?to=${g.at('wiki')}&browser=x`)).status, 400);
  const post = await g.tab.request(`${g.root}/.slashgate/sign-out`, {
    method: 'POST',
    headers: { origin: 'http://evil.test' },
  });
  deepEqual([post.status, (await g.tab.request(g.at('web'))).status], [403, 200]);
});

test('a sign-out passes more hosts than a browser follows redirects, also those with an earlier session', async (t) => {
  const g = await tokenTeam(t);
  await g.tab.signIn(g.at('web'), ALICE);
  await g.tab.go(`${g.root}/?slashgate-sign-in=`, { form: ALICE });
  for (let i = 0; i < 25; i++) await g.tab.go(g.at(`app-${i}`));
  const copy = g.tab.copy();
  await g.tab.submit(await g.tab.go(g.root), {});
  deepEqual(sessionsIn(g.tab), []);
  for (const url of [g.at('web'), g.at('app-0'), g.root])
    match((await copy.request(url)).body, /the session has ended/);
});

test('session keys are rotated with nobody signed out, and a key that is removed ends its sessions', async (t) => {
  const g = await tokenTeam(t, keyed(t));
  const useKeys = (text) => {
    replaceFile(g.options.sessionKeyFile, text);
    return g.gateway.reload();
  };
  await g.tab.signIn(g.root, ALICE);
  const idle = g.tab.copy();
  await useKeys(Buffer.from(`\ufeff# the new one\r\n${NEW_KEY} \r\n${OLD_KEY}`, 'utf16le'));
  equal((await g.tab.request(g.under('web'))).status, 200);
  await useKeys(NEW_KEY);
  deepEqual([(await g.tab.request(g.under('web'))).status, (await idle.request(g.under('web'))).status], [200, 401]);
});

test('a long token signs in, and a browser that drops the cookie is told so', async (t) => {
  const token = 'x'.repeat(20_000);
  const g = await tokenTeam(t, { tokenAuthFile: tempFile(t, 'tokens', `${token},alice,1,devs`) });
  equal((await g.tab.signIn(g.at('web'), { token })).body, 'ok');
  g.tab.keepsCookie = (name) => name !== 'slashgate-token';
  match((await g.tab.go(g.at('wiki'))).alert, /did not send the cookie back/);
  g.tab.keepsCookie = () => false;
  match((await g.tab.go(g.at('vault'))).alert, /cookies are blocked/);
});

test('sign-ins that are given up leave a bounded amount of cookies', async (t) => {
  const g = await tokenTeam(t);
  for (let i = 0; i < 100; i++) await g.tab.go(g.at('web'), { stopAt: /sign-in\?/ });
  ok(g.tab.cookieFor(g.at('web')).length < 5500);
  equal((await g.tab.signIn(g.at('web'), ALICE)).body, 'ok');
});

test("a cluster's token is handed on only with a session key, may be long, and lets the app's bearer through", async (t) => {
  const long = { token: `good${'x'.repeat(6000)}` };
  const g = await reviewing(t, keyed(t));
  spread(g.tab, g, await g.replica());
  equal((await g.tab.signIn(g.at('web'), long)).body, 'ok');
  const passed = async (token) => {
    await g.tab.request(g.at('web'), { headers: { authorization: `Bearer ${token}` } });
    return g.backend.seen.at(-1).all('authorization');
  };
  deepEqual([await passed('apps'), await passed(long.token)], [['Bearer apps'], []]);
  match(
    (await new Tab().signIn(g.root, { token: long.token.repeat(3) })).alert,
    /the limit is 15Ki: the token is too long/,
  );

  const plain = await reviewing(t);
  spread(plain.tab, plain, await plain.replica());
  for (const url of [plain.at('web'), plain.at('wiki')]) equal((await plain.tab.signIn(url, long)).body, 'ok');
  const mixed = await reviewing(t, { tokenAuthFile: tempFile(t, 'tokens', TOKENS) });
  const again = await mixed.tab.signIn(mixed.at('web'), long);
  match(again.alert, /needs the token too.*--session-key-file/);
  equal((await mixed.tab.submit(again, long)).body, 'ok');
  ok(![plain, mixed].some(({ tab }) => tab.history.some((url) => url.includes('ticket='))));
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
  for (const [type, body] of [
    ['multipart/form-data; boundary=x', ''],
    [FORM, 'a=%E9'],
    [FORM, 'a'.repeat(70_000)],
  ])
    match((await post(type, body)).body, /cannot keep this form/);
  deepEqual(g.backend.seen, []);
  g.backend.answer = response('200 OK', ['Set-Cookie: slashgate-token=x', 'Set-Cookie: app=1']);
  deepEqual((await g.tab.request(g.at('web'))).headers['set-cookie'], ['app=1']);
});

test('guesses from one address are slowed, by every way in, while its users and other addresses go on', async (t) => {
  const g = await tokenTeam(t);
  const withToken = (token, options) => g.send(`${P}/`, { headers: [`Slashgate-Token: ${token}`], ...options });
  const byCookie = async (token) => {
    const cookie = await seal({}, keyFrom(token, `token:${token}`), 'slashgate-token *');
    return g.send(`${P}/`, { headers: [`Cookie: slashgate-token=${cookie}`] });
  };
  const byForm = (token) =>
    g.send('/?slashgate-sign-in=', {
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
  const ways = [withToken, byCookie, byForm];
  const guesses = Array.from({ length: 90 }, (_, i) => ways[i % 3](`guess-${i}`));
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
  const { code, out, err } = await slashgate(t, [
    'check',
    '-f',
    roles,
    '--service=a=http://127.0.0.1:1',
    '--token-auth-file',
    tokenAuthFile,
  ]);
  deepEqual([code, /ok: 1 service, 0 pods, 3 tokens/.test(out), err.match(/^warning/gm).length], [0, true, 3]);
  match(err, /roles.json:\d+.*the ClusterRole "apps" is in none of the files, so RoleBinding "typo" grants nothing/);
  const bad = await slashgate(t, ['check', '--admin-token-file', tempFile(t, 'admin', 'hunter2;a;1')]);
  deepEqual([bad.code, /admin:1: has too few columns/.test(bad.err), /hunter2/.test(bad.err)], [1, true, false]);
});
