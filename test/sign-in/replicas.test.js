// Two gateways in different processes, with a real Redis, and each request going to the other one.
import { deepEqual, equal, match, ok } from 'node:assert/strict';
import { test } from 'node:test';
import { setTimeout as sleep } from 'node:timers/promises';
import { authority } from '../support/certificates.js';
import { serve } from '../support/cli.js';
import { TestProvider } from '../support/provider.js';
import { needsRedis, redis } from '../support/redis.js';
import { P, rig, tempFile, tempFolder } from '../support/rig.js';
import { Tab } from '../support/tab.js';
import { asFlags, oidcTeam, TOKENS, tokenTeam, withUrls } from '../support/team.js';
import { Backend, closedPort, UPGRADE, until } from '../support/wire.js';

const [ALICE, TOKEN] = [{ login: 'alice' }, { token: 'alice-secret' }];
const refreshes = ({ grants }) => grants.filter((grant) => grant === 'refresh_token').length;

/** Sends each of the tab's requests for the gateway to the next of `replicas`. */
function spread(tab, replicas) {
  let turn = 0;
  tab.portFor = (url) => (url.protocol === 'https:' ? url.port : replicas[turn++ % replicas.length].port);
  return tab;
}

/** The first is a process of its own, as is each from `start`. The second is in this process, and has workers. */
async function pair(t, options, redisFlags) {
  const [store, backend] = [await redis(t, redisFlags), await Backend.start(t)];
  const shared = { service: `web=${backend.url}`, ...store.options, ...options };
  const start = () => serve(t, asFlags(shared), { backend });
  const replicas = await Promise.all([start(), rig(t, { ...shared, backend, workers: 2 })]);
  const g = withUrls({ port: 1, store, backend, replicas, start });
  const on = (replica, tab, headers = []) =>
    replica.send('/', {
      host: 'web.default.localhost:1',
      headers: [...headers, `Cookie: ${tab.cookieFor(g.at('web'))}`],
    });
  return Object.assign(g, {
    on,
    statuses: (tab) => Promise.all(replicas.map(async (replica) => (await on(replica, tab)).status)),
    untilAll: (tab, status) =>
      until(`a ${status} everywhere`, async () => (await g.statuses(tab)).every((got) => got === status)),
    signOut: (tab) => tab.copy().request(`${g.root}/.slashgate/sign-out`, { method: 'POST' }),
  });
}

async function oidcPair(t) {
  const provider = await TestProvider.start(t);
  const g = await pair(t, { ...provider.options, sessionRefreshInterval: '500ms' });
  provider.register(g.root);
  const tab = spread(new Tab({ ca: provider.ca }), g.replicas);
  equal((await tab.signIn(g.at('web'), ALICE)).body, 'ok');
  return Object.assign(g, { provider, tab });
}

const tokenPair = (t, options, flags) => pair(t, { tokenAuthFile: tempFile(t, 'tokens', TOKENS), ...options }, flags);

test('replicas share a sign-in, each refresh and the sign-out, which closes their tunnels', needsRedis, async (t) => {
  const g = await oidcPair(t);
  const tunnels = await Promise.all(g.replicas.map((replica) => g.on(replica, g.tab, UPGRADE)));
  // The provider ends the whole grant if a refresh token is used twice.
  await until('four refreshes', async () => {
    const statuses = await Promise.all([1, 2, 3].map(() => g.statuses(g.tab)));
    deepEqual([...new Set(statuses.flat())], [200]);
    return refreshes(g.provider) >= 4;
  });
  ok(tunnels.every(({ status, client }) => status === 101 && !client.closed));
  const stored = await Promise.all((await g.store.call('KEYS', '*')).map((key) => g.store.call('DUMP', key)));
  for (const secret of [...g.provider.issued, ...g.tab.sessions.map(({ value }) => value), 'alice'])
    ok(!`${stored}`.includes(secret), secret);
  await g.signOut(g.tab);
  await Promise.all(tunnels.map(({ client }) => client.untilClosed()));
  deepEqual([await g.statuses(g.tab), g.provider.logins], [[401, 401], 1]);
});

test('a replica that is killed in the middle of a refresh holds up no session for good', needsRedis, async (t) => {
  const g = await oidcPair(t);
  const [doomed, other] = g.replicas;
  g.provider.away = '/token';
  g.provider.onAway = () => {
    doomed.child.kill('SIGKILL');
    g.provider.away = false;
  };
  await until('a refresh to begin', () => g.on(doomed, g.tab).then(({ status }) => status !== 200));
  equal((await g.on(other, g.tab)).status, 200);
  g.replicas[0] = await g.start();
  deepEqual(await g.statuses(g.tab), [200, 200]);
  await g.signOut(g.tab);
  await g.untilAll(g.tab, 401);
});

test('while Redis is dead, a session is a 503 and a token works, and then all goes on', needsRedis, async (t) => {
  const g = await oidcPair(t);
  const bearer = [`Authorization: Bearer ${await g.provider.idToken('alice')}`];
  await g.store.kill();
  // A refresh that fails gives a 503 too, before the replica knows and has its workers drop their sessions.
  await Promise.all(g.replicas.map((replica) => replica.untilEvent('SessionStoreAway')));
  await g.untilAll(g.tab, 503);
  for (const replica of g.replicas) {
    match((await g.on(replica, g.tab)).body, /the session store is not available: \S/);
    equal((await g.on(replica, g.tab, bearer)).status, 200);
    equal((await replica.send('/readyz')).status, 200);
    equal(await replica.metric('slashgate_session_store_up'), 0);
    const { message } = await replica.untilEvent('SessionStoreAway');
    ok(!/pass(%2F|\/)word/.test(message + (replica.child?.err ?? JSON.stringify(replica.logs))));
  }
  const refused = await g.signOut(g.tab);
  deepEqual([refused.status, refused.headers['set-cookie']], [503, undefined]);
  g.replicas.push(await g.start());
  await g.store.start();
  await Promise.all(g.replicas.map((replica) => replica.untilEvent('SessionStoreBack')));
  const tab = spread(new Tab({ ca: g.provider.ca }), g.replicas);
  equal((await tab.signIn(g.at('web'), ALICE)).body, 'ok');
  await g.signOut(tab);
  await g.untilAll(tab, 401);
});

test('a refresh that Redis misses is stored once it is back', needsRedis, async (t) => {
  const store = await redis(t);
  const g = await oidcTeam(t, { ...store.options, sessionRefreshInterval: '200ms' });
  await g.tab.signIn(g.root, ALICE);
  g.provider.beforeAnswer = store.kill;
  await until('a 503', async () => (await g.tab.request(g.root)).status === 503);
  g.provider.beforeAnswer = undefined;
  await store.start();
  await g.untilEvent('SessionStoreBack');
  const before = refreshes(g.provider);
  await until('the next refresh', async () => {
    equal((await g.tab.request(g.root)).status, 200);
    return refreshes(g.provider) > before;
  });
});

test("a sign-out in one of Redis's databases ends nothing in another", needsRedis, async (t) => {
  const { options } = await redis(t);
  const one = await tokenTeam(t, options);
  const two = await tokenTeam(t, { ...options, sessionStore: options.sessionStore.replace(/1$/, '2') });
  for (const g of [one, two]) await g.tab.signIn(g.root, TOKEN);
  await one.tab.go(`${one.root}/.slashgate/sign-out`, { form: {} });
  // Silence is the input: two of the regular checks pass.
  await sleep(1200);
  deepEqual([(await two.tab.request(two.root)).status, await two.events('SessionStoreRolledBack')], [200, []]);
});

test('a Redis that has become a replica, or lets nothing be published, counts as away', needsRedis, async (t) => {
  const store = await redis(t);
  const g = await tokenTeam(t, store.options);
  await g.tab.signIn(g.root, TOKEN);
  await store.call('REPLICAOF', '127.0.0.1', `${await closedPort()}`);
  await g.untilEvent('SessionStoreAway', /READONLY/);
  await store.call('REPLICAOF', 'NO', 'ONE');
  await g.untilEvent('SessionStoreBack');
  const as = async (user, ...rules) => {
    await store.call(
      'ACL',
      'SETUSER',
      user,
      'on',
      '>x',
      '~slashgate:*',
      '&slashgate:*',
      '+@all',
      '-@dangerous',
      ...rules,
    );
    return tokenTeam(t, { ...store.options, sessionStore: `redis://${user}:x@127.0.0.1:${store.port}` });
  };
  await (await as('mute', '-publish')).untilEvent('SessionStoreAway', /NOPERM/);
  const least = await as('least');
  equal((await least.tab.signIn(least.at('web'), TOKEN)).body, 'ok');
  match((await least.tab.go(`${least.root}/.slashgate/sign-out`, { form: {} })).body, /You are signed out/);
});

test('two gateways that share a folder spend a refresh token once', async (t) => {
  const g = await oidcTeam(t, { sessionStore: tempFolder(t), sessionRefreshInterval: '200ms' });
  const replicas = [g, await g.replica()];
  await g.tab.signIn(g.root, ALICE);
  await until('four refreshes', async () => {
    const replies = await Promise.all(replicas.map(({ port }) => g.tab.request(g.root, { port })));
    for (const { status } of replies) equal(status, 200);
    return refreshes(g.provider) >= 4;
  });
});

test('a session outlasts a kill of Redis, and is not relied on while Redis is silent', needsRedis, async (t) => {
  const g = await tokenPair(t);
  const tab = spread(new Tab(), g.replicas);
  await tab.signIn(g.at('web'), TOKEN);
  await g.store.kill();
  await g.untilAll(tab, 503);
  await g.store.start();
  await g.untilAll(tab, 200);
  g.store.child.kill('SIGSTOP');
  await g.untilAll(tab, 503);
  g.store.child.kill('SIGCONT');
  await g.untilAll(tab, 200);
});

test('a warm request asks Redis nothing', needsRedis, async (t) => {
  const store = await redis(t);
  const g = await tokenTeam(t, store.options);
  await g.tab.signIn(g.root, TOKEN);
  await store.call('CONFIG', 'RESETSTAT');
  for (let i = 0; i < 50; i++) equal((await g.tab.request(g.under('web'))).status, 200);
  // The regular check reads one key each time, and a busy machine may have the cache dropped now and then.
  const stats = `${await store.call('INFO', 'commandstats')}`;
  const calls = (name) => Number(new RegExp(`cmdstat_${name}:calls=(\\d+)`).exec(stats)?.[1] ?? 0);
  ok(calls('get') - calls('eval') < 10, stats);
});

test('a Redis that comes back from an older snapshot does not undo a sign-out', needsRedis, async (t) => {
  const g = await tokenPair(t, {}, ['--appendonly', 'no']);
  const tab = spread(new Tab(), g.replicas);
  await tab.signIn(g.at('web'), TOKEN);
  await g.store.call('SAVE');
  await g.signOut(tab);
  await g.untilAll(tab, 401);
  await g.store.kill();
  await Promise.all(g.replicas.map((replica) => replica.untilEvent('SessionStoreAway')));
  await g.store.start();
  await Promise.all(g.replicas.map((replica) => replica.untilEvent('SessionStoreBack')));
  deepEqual(await g.statuses(tab), [401, 401]);
  const events = await Promise.all(g.replicas.map((replica) => replica.events('SessionStoreRolledBack')));
  equal(events.flat().length, 1);
  equal((await tab.signIn(g.at('web'), TOKEN)).body, 'ok');
});

test('replicas and their workers count toward one rate limit, also without sign-in', needsRedis, async (t) => {
  const g = await pair(t, { set: 'web:rate-limit=20/h' });
  await Promise.all(
    g.replicas.map((replica) => until('Redis', async () => (await replica.metric('slashgate_session_store_up')) === 1)),
  );
  for (const [i, [spender, other]] of [g.replicas, g.replicas.toReversed()].entries()) {
    const from = (replica) => replica.send(`${P}/`, { client: replica.connect({ localAddress: `127.0.2.${i + 1}` }) });
    for (let spent = 0; spent < 20; spent++) equal((await from(spender)).status, 200);
    // Asking spends too, so it is done too seldom to reach the limit by itself.
    let asked = 0;
    await until('a 429', async () => {
      await sleep(100 * asked);
      ok(++asked < 15, 'the other replica has a limit of its own');
      return (await from(other)).status === 429;
    });
  }
});

test('rediss:// verifies the server, and a wrong password is named', needsRedis, async (t) => {
  const [issuer, port] = [await authority(), await closedPort()];
  const { cert, key } = await issuer.issue(['127.0.0.1']);
  const files = ['--tls-cert-file', tempFile(t, 'crt', cert), '--tls-key-file', tempFile(t, 'key', key)];
  const { options } = await redis(t, ['--tls-port', `${port}`, '--tls-auth-clients', 'no', ...files]);
  const start = (password, env) =>
    serve(
      t,
      asFlags({
        ...options,
        service: 'web=http://127.0.0.1:1',
        sessionStore: `rediss://:${password}@127.0.0.1:${port}`,
      }),
      { env },
    );
  const trust = { NODE_EXTRA_CA_CERTS: tempFile(t, 'ca', issuer.cert) };
  const [good, wrong, untrusting] = await Promise.all([
    start('pass%2Fword', trust),
    start('x', trust),
    start('pass%2Fword'),
  ]);
  await until('Redis', async () => (await good.metric('slashgate_session_store_up')) === 1);
  await wrong.untilEvent('SessionStoreAway', /WRONGPASS/);
  await untrusting.untilEvent('SessionStoreAway', /certificate/);
});

for (const [how, team, form] of [
  ['a token', tokenTeam, TOKEN],
  ['a provider', oidcTeam, ALICE],
]) {
  test(`replicas without a shared store end a sign-in with ${how} on a page that names the flag`, async (t) => {
    const g = await team(t);
    const other = await g.replica();
    for (const order of ['ab', 'aab', 'aaab', 'aabb', 'aaaab', 'aaaaab', 'aaaaaab']) {
      for (const url of [g.root, g.at('web')]) {
        const tab = spread(
          new Tab(g.tab),
          [...order].map((name) => (name === 'a' ? g : other)),
        );
        let page = await tab.signIn(url, form);
        // With luck, the first pages come from the right one.
        for (let i = 0; i < 50 && page.status === 200; i++) page = await tab.go(url);
        match(`${page.alert}`, /--session-store/, `${order} ${url}`);
      }
    }
  });
}
