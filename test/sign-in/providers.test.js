// Where Google, Entra, Dex, Cognito, Keycloak and Okta depart from the usual. None of them is contacted.
import { deepEqual, doesNotMatch, equal, match } from 'node:assert/strict';
import { test } from 'node:test';
import { Provider } from '../../dist/sign-in/oidc/provider.js';
import { TestProvider } from '../support/provider.js';
import { P, rig } from '../support/rig.js';
import { oidcTeam } from '../support/team.js';
import { until } from '../support/wire.js';

const ALICE = { login: 'alice' };
const GOOGLE = 'https://accounts.google.com';
const ENTRA = 'https://login.microsoftonline.com/tenant/v2.0';
const json = (reply, status, body) =>
  reply.writeHead(status, { 'content-type': 'application/json' }).end(JSON.stringify(body));

/** A provider under a public name, whose documents come from memory. */
function named(issuer, { metadata, authParams = [] } = {}) {
  const about = { issuer, jwks_uri: `${issuer}/keys`, authorization_endpoint: `${issuer}/auth`, ...metadata };
  return new Provider({
    issuer,
    authParams,
    clientId: 'slashgate',
    clientSecret: () => undefined,
    fetch: async () => Response.json(about),
    usernameClaim: 'email',
    requiredClaims: [],
    emailDomains: [],
    scopes: [],
    algorithms: ['ES256'],
    report() {},
  });
}

/** Resolves to a function from a bearer token's claims to the user and groups that the app sees, or the refusal. */
async function observer(t, options) {
  const provider = await TestProvider.start(t);
  const g = await rig(t, { ...provider.options, ...options, set: 'web:identity-headers=true' });
  return async (claims) => {
    const headers = [`Authorization: Bearer ${await provider.idToken('alice', claims)}`];
    const { seen, json } = await g.send(`${P}/`, { headers });
    return seen ? [seen.get('x-remote-user'), ...seen.all('x-remote-group').slice(0, -1)].join(' ') : json().message;
  };
}

test('an address is verified by true, by the text "true", or by Entra\'s xms_edov, and by nothing else', async (t) => {
  const none = { email_verified: undefined };
  for (const options of [{}, { oidcEmailDomains: 'example.test' }, { oidcRequiredClaim: 'email_verified=true' }]) {
    const userOf = await observer(t, options);
    const fromEntra = [true, '1'].map((value) => ({ ...none, xms_edov: value }));
    for (const claims of [{ email_verified: true }, { email_verified: 'true' }, ...fromEntra])
      equal(await userOf(claims), 'alice@example.test devs');
    for (const value of [false, 'false', '0', '', null, 1, ['true']]) {
      match(await userOf({ email_verified: value, xms_edov: true }), /not verified/);
      match(await userOf({ ...none, xms_edov: value }), /not verified/);
    }
  }
});

test('any claim may be nested, and one whose own name has dots wins', async (t) => {
  const userOf = await observer(t, {
    oidcUsernameClaim: 'person.login',
    oidcUsernamePrefix: '-',
    oidcGroupsClaim: 'access.my.app.roles',
    oidcRequiredClaim: 'org.id=7',
  });
  const base = { person: { login: 'al' }, org: { id: '7' } };
  const access = { my: { app: { roles: ['deep'] } } };
  equal(await userOf({ ...base, access }), 'al deep');
  equal(await userOf({ ...base, access: { 'my.app': { roles: ['client'] } } }), 'al client');
  equal(await userOf({ ...base, access, 'access.my.app.roles': ['own'] }), 'al own');
  for (const odd of [null, 'text', [], { my: null }]) equal(await userOf({ ...base, access: odd }), 'al');
  match(await userOf({ ...base, org: { id: '8' } }), /"org.id" is not what/);
});

test("a nested claim is found in UserInfo, and so is Cognito's verified address", async (t) => {
  const g = await oidcTeam(t, { oidcGroupsClaim: 'realm_access.roles', oidcEmailDomains: 'example.test' });
  const claims = { sub: 'alice', email: 'alice@example.test', email_verified: 'true' };
  g.provider.userInfo = (reply) => json(reply, 200, { ...claims, realm_access: { roles: ['devs'] } });
  g.provider.tamper = (given) => g.provider.idToken('alice', { ...given, email_verified: undefined, realm_access: {} });
  equal((await g.tab.signIn(g.at('web'), ALICE)).status, 200);
  deepEqual(await g.events('NoGroupsClaim'), []);
});

test("Dex's 500 for a refused refresh leads to a sign-in, and any other 500 signs nobody out", async (t) => {
  const g = await oidcTeam(t, { sessionRefreshInterval: 200 });
  await g.tab.signIn(g.at('web'), ALICE);
  for (const [error, status] of [
    ['unknown_error', 503],
    [undefined, 200],
    ['invalid_request', 401],
  ]) {
    g.provider.intercept = ({ url }, reply) => error && url === '/token' && json(reply, 500, { error });
    await until(`a ${status}`, async () => (await g.tab.request(g.at('web'))).status === status);
  }
  g.provider.intercept = undefined;
  equal((await g.tab.go(g.at('web'))).body, 'ok');
});

test('a listed scope "groups" is left out if the client may not ask for it, but not on the word of a browser', async (t) => {
  const askedBy = async (g) => new URL((await g.tab.go(g.root, { stopAt: /\/auth\?/ })).url).searchParams;
  const keycloak = await oidcTeam(t, { oidcGroupsClaim: undefined, authorizationMode: 'AlwaysAllow', objects: [] });
  keycloak.provider.intercept = ({ url }, reply) => {
    const asked = new URLSearchParams(url.split('?')[1]);
    const location = `${asked.get('redirect_uri')}?error=invalid_scope&state=${asked.get('state')}`;
    return asked.get('scope')?.includes('groups') && reply.writeHead(302, { location }).end();
  };
  equal((await keycloak.tab.signIn(keycloak.at('web'), ALICE)).body, 'ok');

  const g = await oidcTeam(t);
  const state = (await askedBy(g)).get('state');
  await g.tab.go(`${g.root}/.slashgate/callback?error=invalid_scope&state=${state}`);
  match((await askedBy(g)).get('scope'), /groups/);
});

test('a trial of the scope "groups" that gets no answer is repeated, and one that gets an answer is not', async (t) => {
  const g = await oidcTeam(t);
  const scope = async () => new URL((await g.tab.go(g.root, { stopAt: /\/auth\?/ })).url).searchParams.get('scope');
  let trials = 0;
  g.provider.intercept = ({ url }, reply) => {
    if (!url.includes('prompt=none')) return false;
    return ++trials === 1 ? reply.destroy() : reply.writeHead(302, { location: '/?error=invalid_scope' }).end();
  };
  match(await scope(), /groups/);
  doesNotMatch(await scope(), /groups/);
  doesNotMatch(await scope(), /groups/);
  equal(trials, 2);
});

test('asking again uses only what the provider takes, and keeps the consent that refresh tokens need', async () => {
  for (const [issuer, given, wanted] of [
    [ENTRA, undefined, ['login', null]],
    [ENTRA, 'select_account', ['login', null]],
    [ENTRA, 'consent', ['consent', '0']],
    [GOOGLE, undefined, ['select_account', null]],
    [GOOGLE, 'consent', ['select_account consent', null]],
  ]) {
    const provider = named(issuer, { authParams: given ? [`prompt=${given}`] : [] });
    const attempt = { redirectUrl: 'http://localhost/', state: 's', nonce: 'n', verifier: 'v' };
    const asked = async (askAgain) => {
      const { searchParams } = new URL(await provider.begin({ attempt, askAgain }));
      return [searchParams.get('prompt'), searchParams.get('max_age')];
    };
    deepEqual([await asked(true), await asked(false)], [wanted, [given ?? null, null]]);
  }
});

test('with prompt=consent, a real provider asks for the login again after a sign-out', async (t) => {
  const g = await oidcTeam(t, { oidcAuthParam: 'prompt=consent' });
  await g.tab.submit(await g.tab.signIn(g.root, ALICE), {});
  const { link } = await g.tab.go(g.at('web'));
  equal((await g.tab.signIn(link, ALICE)).body, 'ok');
  equal(g.provider.logins, 2);
});

test("there is no link to a provider's sign-out page that would refuse it", async () => {
  for (const [issuer, page, isLinked] of [
    ['https://cognito-idp.eu-west-1.amazonaws.com/pool', 'https://login.example.test/logout', false],
    ['https://okta.example.test', 'https://okta.example.test/oauth2/v1/logout', false],
    ['https://okta.example.test/oauth2/default', 'https://okta.example.test/oauth2/default/v1/logout', false],
    [ENTRA, 'https://login.microsoftonline.com/tenant/oauth2/v2.0/logout', true],
  ]) {
    const provider = named(issuer, { metadata: { end_session_endpoint: page } });
    await provider.discover();
    equal(provider.signOutUrl, isLinked ? `${page}?client_id=slashgate` : undefined);
  }
});
