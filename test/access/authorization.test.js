// Who decides what a user may reach when no mode is given, and what limits a provider's accounts.
import { deepEqual, equal, match, ok, rejects } from 'node:assert/strict';
import { appendFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { mergeClaims } from '../../dist/sign-in/oidc/claims.js';
import { drive, launch, MAIN } from '../support/cli.js';
import { FakeCluster } from '../support/fake-cluster.js';
import { TestProvider } from '../support/provider.js';
import { Driver, list, P, pod, replaceFile, rig, service, tempFile, tempFolder } from '../support/rig.js';
import { oidcTeam, rolesFor, TOKENS } from '../support/team.js';
import { Backend, closedPort, UPGRADE, until } from '../support/wire.js';
import { childrenOf } from '../support/workers.js';

const as = (user, ...more) => ({ headers: [`Slashgate-Token: ${user}-secret`, ...more] });
const statuses = async (g) => [(await g.send(`${P}/`, as('alice'))).status, (await g.send(`${P}/`, as('bob'))).status];
const [ROLE, BINDING] = rolesFor([]);
const bindingOf = (name) => ({ ...BINDING, metadata: { name }, subjects: [{ kind: 'User', name }] });

async function withTokens(t, options) {
  const backend = await Backend.start(t);
  const tokenAuthFile = tempFile(t, 'tokens.csv', TOKENS);
  return rig(t, { backend, service: `web=${backend.url}`, tokenAuthFile, ...options });
}

test('rules on services/proxy or pods/proxy turn RBAC on, bound or not, and no others do', async (t) => {
  const roleOn = (resource) => ({ ...ROLE, rules: [{ apiGroups: [''], resources: [resource], verbs: ['get'] }] });
  for (const [objects, wanted, options] of [
    [
      [ROLE, BINDING],
      [200, 403],
    ],
    [[ROLE], [403, 403]],
    // A slip in the role, or its loss, must not open everything.
    [
      [{ ...ROLE, rules: [{ ...ROLE.rules[0], apiGroups: ['core'] }] }, BINDING],
      [403, 403],
    ],
    [
      [roleOn('svc/proxy'), BINDING],
      [403, 403],
    ],
    [[BINDING], [403, 403]],
    [[{ ...BINDING, subjects: [{ kind: 'ServiceAccount', name: 'app' }] }], [200, 200]],
    [
      [roleOn('pods/proxy'), BINDING],
      [403, 403],
    ],
    [
      [roleOn('*'), BINDING],
      [200, 403],
    ],
    [
      [roleOn('configmaps'), BINDING],
      [200, 200],
    ],
    [[ROLE, BINDING], [200, 200], { authorizationMode: 'AlwaysAllow' }],
    [[ROLE, BINDING], [200, 200], { tokenAuthFile: undefined }],
  ])
    deepEqual(await statuses(await withTokens(t, { objects, ...options })), wanted, JSON.stringify([objects, options]));
});

for (const workers of [1, 2]) {
  test(`a reload turns RBAC on, for open tunnels too, and never off: --workers ${workers}`, async (t) => {
    const g = await withTokens(t, { objects: [], workers });
    const { client, status } = await g.send(`${P}/`, as('bob', ...UPGRADE));
    equal(status, 101);
    await g.save([ROLE, BINDING]);
    for (let i = 0; i < workers; i++) deepEqual(await statuses(g), [200, 403]);
    await g.untilEvent('RbacOn');
    await client.untilClosed();
    await g.save([]);
    deepEqual(await statuses(g), [403, 403]);
  });
}

test("an aggregated role follows a selector's labels and expressions, and a misspelt one is an error", async (t) => {
  const g = await withTokens(t);
  const member = { ...ROLE, kind: 'ClusterRole', metadata: { name: 'member', labels: { team: 'web', tier: 'a' } } };
  const binding = { ...BINDING, roleRef: { kind: 'ClusterRole', name: 'all' } };
  const statusWith = async (selector) => {
    const all = {
      kind: 'ClusterRole',
      metadata: { name: 'all' },
      aggregationRule: { clusterRoleSelectors: [selector] },
    };
    await g.gateway.apply([member, all, binding]);
    return (await statuses(g))[0];
  };
  const where = (key, operator, values) => ({ matchExpressions: [{ key, operator, values }] });
  for (const [selector, status] of [
    [where('team', 'In', ['db', 'web']), 200],
    [where('team', 'In', ['db']), 403],
    [where('team', 'NotIn', ['web']), 403],
    [where('zone', 'NotIn', ['web']), 200],
    [where('team', 'Exists'), 200],
    [where('constructor', 'Exists'), 403],
    [where('team', 'DoesNotExist'), 403],
    [{ ...where('team', 'Exists'), matchLabels: { tier: 'b' } }, 403],
  ])
    equal(await statusWith(selector), status, JSON.stringify(selector));
  await rejects(statusWith(where('team', 'NotIn')), /In and NotIn need values/);
  await rejects(statusWith({ labels: { team: 'db' } }), /clusterRoleSelectors\[0\].*labels/);
});

test('apply turns it on, and remove does not turn it off', async (t) => {
  const g = await withTokens(t);
  await g.gateway.apply([ROLE, BINDING]);
  deepEqual(await statuses(g), [200, 403]);
  await g.gateway.remove([ROLE, BINDING]);
  deepEqual(await statuses(g), [403, 403]);
});

test('it is on from the first connection, and in a worker that starts after the last rule has gone', async (t) => {
  const [backend, port] = [await Backend.start(t), await closedPort()];
  const web = [service(), pod('web-0', backend.port)];
  const many = Array.from({ length: 300 }, (_, i) => service(`other-${i}`));
  const file = tempFile(t, 'all.json', list([...web, ...many, ROLE, BINDING]));
  const flags = ['-f', file, '--token-auth-file', tempFile(t, 'tokens', TOKENS), '--workers=2', '--admin-listen=0'];
  const child = launch(t, [process.execPath, MAIN, 'serve', `--listen=${port}`, ...flags]);
  const early = new Driver(`http://127.0.0.1:${port}`);
  await early.untilStatus(`${P}/bob`, 403, as('bob'));
  const g = await drive(t, child);
  replaceFile(file, list(web));
  await g.untilStatus(`${P}/`, 403, as('alice'));
  for (const pid of childrenOf(child)) process.kill(pid, 'SIGKILL');
  await g.untilEvent('WorkerDied');
  await g.untilStatus(`${P}/bob`, 403, as('bob'));
  equal(backend.seen.filter(({ target }) => target === '/bob').length, 0);
});

test('with --cluster the cluster decides, and an event says that the manifests do not', async (t) => {
  const cluster = await FakeCluster.start(t);
  cluster.answer = (_, reply) =>
    reply.end(JSON.stringify({ status: { allowed: JSON.parse(cluster.seen.at(-1).body).spec.user === 'bob' } }));
  for (const workers of [1, 2]) {
    const g = await withTokens(t, { cluster: true, kubeconfig: cluster.kubeconfig, objects: [ROLE, BINDING], workers });
    deepEqual(await statuses(g), [403, 200]);
    await g.untilEvent('RolesUnused', /--authorization-mode RBAC/);
  }
});

for (const workers of [1, 2]) {
  test(`a removed binding ends although the edit broke another manifest: --workers ${workers}`, async (t) => {
    const folder = tempFolder(t);
    const save = (name, text) => replaceFile(join(folder, name), text);
    save('roles.json', list([ROLE, bindingOf('alice'), bindingOf('bob')]));
    const g = await withTokens(t, { filename: folder, workers });
    const { client } = await g.send(`${P}/`, as('bob', ...UPGRADE));
    save('broken.yaml', 'kind: [');
    save('roles.json', list([ROLE, bindingOf('alice')]));
    await g.untilEvent('RightsLimited');
    await client.untilClosed();
    deepEqual(await statuses(g), [200, 403]);
    rmSync(join(folder, 'broken.yaml'));
    save('roles.json', list([ROLE, bindingOf('alice'), bindingOf('bob')]));
    await g.gateway.reload();
    deepEqual(await statuses(g), [200, 200]);
  });
}

test('broken manifests give no right, take those that cannot be read, and leave those of apply', async (t) => {
  const documents = (...objects) => objects.map((object) => `${JSON.stringify(object)}\n---\n`).join('');
  const filename = tempFile(t, 'roles.yaml', documents(ROLE, bindingOf('alice')));
  const g = await withTokens(t, { filename });
  const afterFailure = async (edit) => {
    edit();
    await rejects(g.gateway.reload(), { name: 'ConfigError' });
    return statuses(g);
  };
  deepEqual(await afterFailure(() => appendFileSync(filename, `${documents(bindingOf('bob'))}kind: [`)), [200, 403]);
  await g.gateway.apply(bindingOf('bob'));
  deepEqual(await statuses(g), [200, 200]);
  const misspelt = { ...bindingOf('alice'), roleRef: 'apps' };
  deepEqual(await afterFailure(() => writeFileSync(filename, documents(ROLE, misspelt))), [403, 200]);
  deepEqual(await afterFailure(() => writeFileSync(filename, '')), [403, 403]);
  deepEqual(await afterFailure(() => rmSync(filename)), [403, 403]);
});

test("a provider's every account is let in only if that is asked for", async (t) => {
  const [provider, { kubeconfig }] = [await TestProvider.start(t), await FakeCluster.start(t)];
  const start = (options) => withTokens(t, { ...provider.options, authorizationMode: undefined, ...options });
  for (const options of [{}, { tokenAuthFile: undefined }, { workers: 2 }])
    await rejects(start(options), /every account at https.*--oidc-email-domains.*AlwaysAllow/);
  const stranger = { headers: [`Slashgate-Token: ${await provider.idToken('stranger')}`] };
  for (const [options, status] of [
    [{ authorizationMode: 'AlwaysAllow' }, 200],
    [{ authorizationMode: 'RBAC' }, 403],
    [{ objects: [ROLE] }, 403],
    [{ objects: [BINDING] }, 403],
    [{ oidcRequiredClaim: 'hd=example.com' }, 401],
    [{ oidcEmailDomains: 'example.com' }, 401],
    [{ cluster: true, kubeconfig }, 503],
  ])
    equal((await (await start(options)).send(`${P}/`, stranger)).status, status, JSON.stringify(options));
});

test('--oidc-email-domains takes only verified addresses at exactly those domains', async (t) => {
  const provider = await TestProvider.start(t);
  const options = { ...provider.options, oidcUsernameClaim: 'sub', oidcEmailDomains: 'other.test, @Example.test' };
  const g = await rig(t, options);
  const answerTo = async (claims) => {
    const token = await provider.idToken('alice', claims);
    const reply = await g.send(`${P}/`, { headers: [`Slashgate-Token: ${token}`] });
    return reply.status === 200 ? 'ok' : reply.json().message;
  };
  equal(await answerTo({ email: 'Alice@EXAMPLE.test' }), 'ok');
  for (const email of ['a@sub.example.test', 'a@notexample.test', 'a@example.test.org', '"a@example.test"@b.test'])
    match(await answerTo({ email }), /is in none of --oidc-email-domains/);
  for (const verified of [false, undefined, 'false'])
    match(await answerTo({ email_verified: verified }), /not verified/);
  match(await answerTo({ email: ['a@example.test'] }), /no claim "email"/);
  await rejects(rig(t, { ...options, oidcEmailDomains: '*.example.test' }), /name each one in full/);
  ok(!mergeClaims({ email: 'a@example.test' }, { email: 'a@other.test', email_verified: true }).email_verified);
});

test("a browser's address comes from UserInfo, and is checked again at each refresh", async (t) => {
  const limits = { oidcUsernameClaim: 'sub', oidcGroupsClaim: undefined, oidcEmailDomains: 'example.test' };
  const g = await oidcTeam(t, {
    ...limits,
    authorizationMode: undefined,
    objects: [],
    sessionRefreshInterval: '200ms',
  });
  equal((await g.tab.signIn(g.at('web'), { login: 'alice' })).body, 'ok');
  g.provider.omitsIdToken = true;
  g.provider.userInfo = (reply) =>
    reply
      .setHeader('content-type', 'application/json')
      .end(JSON.stringify({ sub: 'alice', email: 'alice@elsewhere.test', email_verified: true }));
  await until('the session to end', async () => (await g.tab.request(g.at('web'))).status === 401);
});
