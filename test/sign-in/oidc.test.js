// Signing in with a real OpenID provider: what is taken, what is refused, and how long it lasts.
import { deepEqual, equal, match, ok, rejects } from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { test } from 'node:test';
import { SignJWT, UnsecuredJWT } from 'jose';
import { serve } from '../support/cli.js';
import { PROTOCOLS } from '../support/protocols.js';
import { CLIENT_SECRET, signingKey, TestProvider } from '../support/provider.js';
import { P, replaceFile, rig, tempFile } from '../support/rig.js';
import { Tab } from '../support/tab.js';
import { asFlags, oidcTeam, TOKENS, withUrls } from '../support/team.js';
import { Backend, UPGRADE, until } from '../support/wire.js';

const ALICE = { login: 'alice' };
const CALLBACK = { stopAt: /callback/ };
const bearer = (token) => ({ headers: [`Authorization: Bearer ${token}`] });
const seconds = (fromNow) => Math.floor(Date.now() / 1000) + fromNow;
const hasSession = (tab) => tab.sessions.length > 0;
const refreshes = ({ grants }) => grants.filter((grant) => grant === 'refresh_token').length;

/** Ways for an ID token to be wrong: claims to change, or a key to sign with. */
const faultsOf = ({ keys }) => [
  ['issuer', { iss: 'https://127.0.0.1:1' }, /issuer|"iss"/],
  ['audience', { aud: 'another' }, /audience|"aud"/],
  ['expiry', { exp: seconds(-1) }, /expired/],
  ['expiry, long ago', { exp: seconds(-600) }, /expired|"exp"/],
  ['no expiry', { exp: undefined }, /"exp"/],
  ['signature', {}, /signature/, { ...signingKey(), kid: keys[0].kid }],
  ['key', {}, /no applicable key/, signingKey()],
  ['email', { email_verified: false }, /not verified/],
];

test('one login opens the prefix, the index and every hostname, and no credential reaches a backend or a log', async (t) => {
  const g = await oidcTeam(t, { set: 'web:identity-headers=true' });
  const { tab, provider } = g;
  const deep = `${g.at('web')}a//b?c=%2F&d`;
  const page = await tab.signIn(deep, ALICE);
  deepEqual([page.url, page.body], [deep, 'ok']);
  for (const url of [g.at('wiki'), g.under('web'), `${g.url}${P}/`]) equal((await tab.go(url)).body, 'ok', url);
  match(
    (await tab.go(g.root)).body,
    /Signed in as <strong>alice@example.test<.*Sign out.*default\/<\/span><strong>wiki/s,
  );
  const refused = await tab.go(g.at('vault'));
  deepEqual([refused.status, /Signed in as <strong>alice@.*Sign out.*is forbidden/s.test(refused.body)], [403, true]);
  equal(provider.logins, 1);
  deepEqual(g.backend.seen[0].all('x-remote-group'), ['devs', 'system:authenticated']);
  equal(g.logs.find(({ status }) => status === 403).user, 'alice@example.test');

  const asked = new URL(tab.history.find((url) => url.includes('/auth?'))).searchParams;
  deepEqual([asked.get('code_challenge_method'), asked.get('scope')], ['S256', 'openid email groups offline_access']);
  const inUrls = tab.history.flatMap((url) =>
    ['code', 'ticket', 'state'].flatMap((name) => new URL(url).searchParams.getAll(name)),
  );
  const ids = tab.cookies.map(({ value }) => value).filter((value) => value.length > 1);
  const told = JSON.stringify([g.backend.seen.map(({ line, lines }) => [line, lines]), g.logs, g.gateway.events()]);
  for (const secret of [...provider.issued, ...inUrls, ...ids, CLIENT_SECRET, 'slashgate-token'])
    ok(!told.includes(secret), secret);
});

test('a public client signs in with PKCE alone', async (t) => {
  const g = await oidcTeam(t, {}, { isPublic: true });
  equal((await g.tab.signIn(g.under('web'), ALICE)).body, 'ok');
});

test('a wrong ID token is refused with its cause, as a bearer and at the end of a login', async (t) => {
  const g = await oidcTeam(t);
  const { provider } = g;
  for (const [i, [fault, claims, cause, key]] of faultsOf(provider).entries()) {
    const client = g.connect({ localAddress: `127.0.1.${i + 1}` });
    const reply = await g.send(`${P}/`, { ...bearer(await provider.idToken('alice', claims, key)), client });
    deepEqual([reply.status, cause.test(reply.json().message)], [401, true], `${fault}: ${reply.body}`);
  }
  for (const [fault, claims, cause, key] of [...faultsOf(provider), ['nonce', { nonce: 'other' }, /"nonce"/]]) {
    provider.tamper = (given) => provider.idToken('alice', { ...given, ...claims }, key);
    const tab = new Tab(g.tab);
    const page = await tab.signIn(g.under('web'), ALICE);
    deepEqual([page.status, cause.test(page.alert), hasSession(tab)], [401, true, false], `${fault}: ${page.alert}`);
  }
  const claims = {
    iss: provider.issuer,
    aud: 'slashgate',
    sub: 'alice',
    email: 'alice@example.test',
    exp: seconds(60),
  };
  const withSecret = await new SignJWT(claims).setProtectedHeader({ alg: 'HS256' }).sign(Buffer.from(CLIENT_SECRET));
  for (const token of [withSecret, new UnsecuredJWT(claims).encode(), 'a.b.c'])
    equal((await g.send(`${P}/`, bearer(token))).status, 401);
  deepEqual(g.backend.seen, []);
  await g.untilEvent('SignInFailed', /nonce/);
});

test("a login's end counts only with its state, in its browser, and once", async (t) => {
  const g = await oidcTeam(t);
  const { url } = await g.tab.signIn(g.under('web'), ALICE, CALLBACK);
  const state = new URL(url).searchParams.get('state');
  const [before, stranger] = [g.tab.copy(), new Tab(g.tab)];
  await stranger.go(g.root);
  for (const [tab, tried] of [
    [stranger, url],
    [g.tab, url.replace(state, 'other')],
    [g.tab, url.replace(state, `${state}x`)],
    [g.tab, url.replace(`state=${state}`, '')],
  ]) {
    const page = await tab.go(tried);
    deepEqual([page.status, hasSession(tab)], [401, false], `${tried}: ${page.alert}`);
  }
  equal((await g.tab.go(url)).body, 'ok');
  match((await g.tab.go(url)).body, /<h1>Services/, 'the Back button');
  match((await before.go(url)).alert, /has been used already/);
  deepEqual(g.provider.grants, ['authorization_code']);
});

test('a login that the user gives up says so, and can be tried again with its link', async (t) => {
  const g = await oidcTeam(t);
  const page = await g.tab.signIn(`${g.at('web')}deep`, { login: '' });
  deepEqual([page.status, /access_denied/.test(page.alert), await g.events('SignInFailed')], [401, true, []]);
  equal((await g.tab.signIn(page.link, ALICE)).url, `${g.at('web')}deep`);
});

test("the provider's complaint about the client is an event, without the words that came with it", async (t) => {
  const g = await oidcTeam(t, { oidcAuthParam: 'prompt=bogus' });
  equal((await g.tab.go(g.root)).status, 401);
  equal((await g.untilEvent('SignInFailed')).message, 'the provider answered invalid_request');
});

test("a login gets by with a clock that is ahead, a UserInfo that refuses, and a secret's plain punctuation", async (t) => {
  const g = await oidcTeam(t);
  g.provider.tamper = ({ nonce }) =>
    g.provider.idToken('alice', { nonce, groups: undefined, iat: 1, nbf: Date.now() / 1000 + 55 });
  g.provider.userInfo = (reply) => reply.writeHead(401, { 'www-authenticate': 'Bearer error="invalid_token"' }).end();
  equal((await g.tab.signIn(g.root, ALICE)).status, 200);
  await g.untilEvent('NoGroupsClaim');
  match(atob(g.provider.authorization.slice('Basic '.length)), /-\._$/);
});

test('without a new ID token, a claim that UserInfo no longer has is gone', async (t) => {
  const g = await oidcTeam(t, { sessionRefreshInterval: 200, oidcRequiredClaim: 'team=a' });
  let claims = { sub: 'alice', email: 'alice@example.test', team: 'a', groups: ['devs'] };
  g.provider.userInfo = (reply) => reply.setHeader('content-type', 'application/json').end(JSON.stringify(claims));
  equal((await g.tab.signIn(g.under('web'), ALICE)).status, 200);
  g.provider.omitsIdToken = true;
  for (const [lost, status] of [
    ['groups', 403],
    ['team', 401],
  ]) {
    claims = { ...claims, [lost]: undefined };
    await until(`a ${status}`, async () => (await g.tab.request(g.under('web'))).status === status);
  }
});

test('claims become a user as in kube-apiserver', async (t) => {
  const provider = await TestProvider.start(t);
  const userOf = async (options, claims) => {
    const g = await rig(t, { ...provider.options, ...options, set: 'web:identity-headers=true' });
    const { seen, json } = await g.send(`${P}/`, bearer(await provider.idToken('alice', claims)));
    return seen ? [seen.get('x-remote-user'), ...seen.all('x-remote-group').slice(0, -1)].join(' ') : json().message;
  };
  const bySub = { oidcUsernameClaim: undefined, oidcGroupsClaim: undefined };
  equal(await userOf(bySub), `${provider.issuer}#alice`);
  equal(await userOf({ ...bySub, oidcUsernamePrefix: '-' }, { sub: 'a\r\nX: 1' }), 'a%0D%0AX: 1');
  equal(
    await userOf({ oidcUsernamePrefix: 'sso:', oidcGroupsPrefix: 'g:' }, { groups: 'one' }),
    'sso:alice@example.test g:one',
  );
  equal(
    await userOf({ oidcRequiredClaim: 'hd=a=b' }, { hd: 'a=b', aud: ['other', 'slashgate'] }),
    'alice@example.test devs',
  );
  match(await userOf({ oidcRequiredClaim: 'hd=a' }, { hd: 'b' }), /"hd" is not what --oidc-required-claim asks for/);
  match(await userOf({}, { email: undefined }), /no claim "email".*--oidc-username-claim/);
  match(await userOf({}, { groups: [1] }), /not a list of names/);
  match(await userOf({ oidcSigningAlgs: 'RS256' }), /"alg".*not allowed/);
});

test('an ID token works in each way to present a token, and is removed even beside another credential', async (t) => {
  const g = await oidcTeam(t);
  const [token, other] = [await g.provider.idToken('alice'), await g.provider.idToken('bob')];
  await g.tab.signIn(g.root, ALICE);
  for (const headers of [
    [`Slashgate-Token: ${token}`, `Authorization: Bearer ${other}`],
    [`Cookie: ${g.tab.cookieFor(g.root)}`, `Authorization: Bearer ${other}`],
    [
      ...UPGRADE,
      `Sec-WebSocket-Protocol: chat, base64url.bearer.authorization.k8s.io.${Buffer.from(token).toString('base64url')}`,
    ],
  ])
    ok(!/bearer|slashgate-token/i.test((await g.send(`${P}/`, { headers })).seen.lines));
});

test("the provider's new key is taken without a restart", async (t) => {
  const g = await oidcTeam(t);
  equal((await g.send(`${P}/`, bearer(await g.provider.idToken('alice')))).status, 200);
  const [old] = g.provider.keys.splice(0, 1, signingKey());
  let tries = 0;
  await until('the new key', async () => {
    const client = g.connect({ localAddress: `127.0.${1 + (++tries >> 8)}.${tries & 255}` });
    const { status } = await g.send(`${P}/`, { ...bearer(await g.provider.idToken('alice')), client });
    client.socket.destroy();
    return status === 200;
  });
  equal((await g.send(`${P}/`, bearer(await g.provider.idToken('alice', {}, old)))).status, 401);
});

for (const workers of [1, 2]) {
  test(`a session is refreshed once for all its hosts and requests, with no redirect, and --workers ${workers}`, async (t) => {
    const [provider, backend] = [await TestProvider.start(t), await Backend.start(t)];
    const options = {
      ...provider.options,
      service: `web=${backend.url}`,
      set: 'web:identity-headers=true',
      sessionRefreshInterval: '1s',
      workers,
    };
    const g = withUrls(await serve(t, asFlags(options), { backend }));
    ok(g.child.out.includes(`register with the provider: ${g.root}/.slashgate/callback\n`));
    provider.register(g.root);
    const tab = new Tab({ ca: provider.ca });
    await tab.signIn(g.at('web'), ALICE);
    provider.groups.alice = ['ops'];
    const statuses = new Set();
    await until('two refreshes', async () => {
      const replies = await Promise.all([1, 2, 3, 4].map(() => tab.request(g.at('web'))));
      for (const { status } of replies) statuses.add(status);
      return refreshes(provider) >= 2;
    });
    const late = await tab.request(g.under('web'));
    deepEqual([[...statuses], late.status], [[200], 200]);
    equal(backend.seen.at(-1).get('x-remote-group'), 'ops');

    const copy = tab.copy();
    await tab.submit(await tab.go(g.root), {});
    for (let i = 0; i < 4; i++) equal((await copy.request(g.at('web'))).status, 401);
  });
}

test('without a refresh token, a session ends with its ID token, and the next page signs in without a click', async (t) => {
  const g = await oidcTeam(
    t,
    { tokenAuthFile: tempFile(t, 'tokens', TOKENS) },
    { refreshTokens: false, idTokenSeconds: 4 },
  );
  const choice = await g.tab.go(g.at('web'));
  match(choice.body, /Sign in with 127.0.0.1.*name="token"/s);
  await g.tab.signIn(choice.link, ALICE);
  await g.untilEvent('NoRefreshToken');
  await until('the session to end', async () => (await g.tab.request(g.at('web'))).status === 401);
  deepEqual([(await g.tab.go(g.at('web'))).body, g.provider.logins], ['ok', 1]);
});

for (const { name, open, success } of PROTOCOLS) {
  test(`${name}: what is open outlives refreshes, and is closed once the provider drops the user`, async (t) => {
    const g = await oidcTeam(t, { sessionRefreshInterval: '500ms' });
    await g.tab.signIn(g.root, ALICE);
    g.backend.answer = success === 101 ? undefined : 'HTTP/1.1 200 OK\r\n\r\n';
    const call = open(t, g, `${P}/`, { headers: [`Cookie: ${g.tab.cookieFor(g.root)}`] });
    equal((await call.head).status, success);
    const before = refreshes(g.provider);
    await until('a refresh', () => refreshes(g.provider) > before);
    ok(!call.isOver());
    g.provider.disabled.add('alice');
    await until('the end', call.isOver);
    equal((await g.tab.request(g.under('web'))).status, 401);
  });
}

test('a sign-out revokes the refresh token, and the next sign-in asks who it is', async (t) => {
  const g = await oidcTeam(t);
  await g.tab.signIn(g.at('web'), ALICE);
  const end = await g.tab.go(`${g.at('web')}.slashgate/sign-out`, { form: {} });
  match(end.body, /You are signed out.*session\/end/s);
  deepEqual(g.provider.revoked, [g.provider.issued.at(-1)]);
  const again = await g.tab.go(g.at('web'));
  match(again.body, /You are signed out/);
  match((await g.tab.go(again.link)).body, /Log in/);
  equal((await g.tab.signIn(again.link, ALICE)).body, 'ok');
});

test('while the provider is away, what needs it is refused with the cause, and nobody is signed out', async (t) => {
  const g = await oidcTeam(t, { sessionRefreshInterval: '200ms', tokenAuthFile: undefined });
  await g.tab.signIn(g.root, ALICE);
  g.provider.away = true;
  const cause = /the sign-in provider https:\/\/127.0.0.1:\d+ is not available: https:\/\/\S+\/(token|.well-known)/i;
  const due = await until('a refusal', async () => {
    const page = await g.tab.go(g.under('web'));
    return page.status === 503 && page;
  });
  match(due.body, cause);
  const fresh = await g.replica();
  const page = await new Tab(g.tab).go(`${fresh.url}/`);
  deepEqual([page.status, cause.test(page.alert)], [503, true], page.body);
  equal((await fresh.send(`${P}/`, bearer(await g.provider.idToken('alice')))).status, 503);
  equal((await fresh.send('/readyz')).status, 200);
  await fresh.untilEvent('ProviderUnavailable', cause);
  g.provider.away = false;
  equal((await g.tab.request(g.under('web'))).status, 200);
  await fresh.untilStatus(`${P}/`, 200, bearer(await g.provider.idToken('alice')));
});

test('a wrong flag or file is named', async (t) => {
  const provider = await TestProvider.start(t);
  for (const [options, message] of [
    [{ oidcIssuerUrl: undefined }, /--oidc-client-id needs --oidc-issuer-url/],
    [{ oidcClientId: undefined }, /needs --oidc-client-id/],
    [{ oidcIssuerUrl: 'http://192.0.2.1' }, /only for loopback/],
    [{ oidcSigningAlgs: 'HS256' }, /not one of RS256/],
    [{ oidcRequiredClaim: 'hd' }, /not NAME=VALUE/],
    [{ sessionKeyFile: tempFile(t, 'key', 'hunter2') }, /key:1: a key has at least 32 characters(?!.*hunter2)/],
    [{ sessionKeyFile: tempFile(t, 'key', Buffer.alloc(40, 0xe9)) }, /printable ASCII/],
    [{ sessionKeyFile: tempFile(t, 'key', '\n') }, /has no key/],
    [{ oidcClientSecretFile: tempFile(t, 'secret', 'a\nb') }, /on one line/],
    [{ oidcCaFile: tempFile(t, 'ca', 'x') }, /no certificate/],
  ])
    await rejects(rig(t, { ...provider.options, ...options }), message);
  for (const [options, message] of [
    [{ oidcCaFile: undefined }, /--oidc-ca-file/],
    [{ oidcIssuerUrl: `${provider.issuer}/` }, /calls itself.*must be exactly that/],
    [{ oidcIssuerUrl: `${provider.issuer}/realm` }, /404/],
  ])
    await (await rig(t, { ...provider.options, ...options })).untilEvent('ProviderUnavailable', message);

  const g = await oidcTeam(t, { oidcClientSecretFile: tempFile(t, 'secret', 'old') });
  const page = await g.tab.signIn(g.under('web'), ALICE);
  match(page.alert, /does not accept this client; check --oidc-client-id and --oidc-client-secret-file/);
  replaceFile(g.options.oidcClientSecretFile, readFileSync(g.provider.options.oidcClientSecretFile));
  await g.gateway.reload();
  equal((await g.tab.go(page.link)).body, 'ok');
});

test("no cookie of the gateway's is over 200 bytes, for a user with 1,000 groups and a long link", async (t) => {
  const g = await oidcTeam(t, { externalUrl: 'https://gw.test:18443', domain: 'gw.test' });
  g.provider.register('https://gw.test:18443');
  g.provider.groups.alice = ['devs', ...Array.from({ length: 999 }, (_, i) => `${i}`.padStart(36, 'g'))];
  const [{ request }, lines] = [g.tab, []];
  g.tab.request = async (url, options) => {
    const isOurs = url.hostname.endsWith('.test');
    const reply = await request.call(g.tab, url, { ...options, port: isOurs ? g.port : undefined });
    if (isOurs) lines.push(...(reply.headers['set-cookie'] ?? []));
    return reply;
  };
  const long = `https://web.default.gw.test:18443/?${'q'.repeat(4000)}`;
  const page = await g.tab.signIn(long, ALICE);
  deepEqual([page.url, page.body, g.backend.seen[0].all('cookie')], [long, 'ok', []]);
  await g.tab.go('https://gw.test:18443/.slashgate/sign-out', { form: {} });
  ok(lines.length > 5);
  for (const line of lines) ok(line.length <= 200, line);
});

test('a flood of sign-ins from one address costs a user there only the link', async (t) => {
  const g = await oidcTeam(t);
  const login = await g.tab.go(`${g.root}/?wanted`);
  for (let i = 0; i < 200; i++) equal((await new Tab().request(`${g.root}/.slashgate/oidc`)).status, 303);
  const page = await g.tab.submit(login, ALICE);
  deepEqual([page.status, page.url], [200, `${g.root}/`]);
});

test('an account that is not let in is not signed in with again, unasked', async (t) => {
  const g = await oidcTeam(t, { oidcRequiredClaim: 'email=alice@example.test' });
  const refused = await g.tab.signIn(g.at('web'), { login: 'bob' });
  match(refused.alert, /--oidc-required-claim/);
  match((await g.tab.go(refused.link)).body, /Log in/);
});

test('behind a proxy that ends TLS, under a base path, the one redirect URL is the external one', async (t) => {
  const g = await oidcTeam(t, { externalUrl: 'https://gw.test/team', domain: 'apps.test' });
  g.provider.register('https://gw.test/team');
  const { request } = g.tab;
  g.tab.request = (url, options) =>
    request.call(g.tab, url, { ...options, port: (url.hostname.endsWith('.test') && g.port) || undefined });
  const deep = 'https://web.default.apps.test/team/x?y';
  equal((await g.tab.signIn(deep, ALICE)).url, deep);
  equal(g.backend.seen[0].target, '/team/x?y');
  equal((await g.tab.go(`https://gw.test/team${P}/`)).body, 'ok');
  deepEqual(
    g.tab.sessions.map(({ name }) => name),
    ['__Host-slashgate-token-team', '__Host-slashgate-token'],
  );
  // A sibling host can plant a cookie only without the prefix.
  const planted = `Cookie: slashgate-token=${g.tab.sessions[0].value}`;
  equal((await g.send(`${P}/`, { host: 'gw.test', headers: [planted] })).status, 401);
  match((await g.tab.go('https://wiki.default.apps.test:8443/')).alert, /cannot be handed to this hostname/);
  match((await g.tab.submit(await g.tab.go('https://gw.test/team/'), {})).body, /You are signed out/);
  equal((await g.tab.request(new URL(deep))).status, 401);
});
