import { deepEqual, equal, match, ok, rejects } from 'node:assert/strict';
import { test } from 'node:test';
import { connectHttp2, request2 } from '../support/http2.js';
import { TestProvider } from '../support/provider.js';
import { NS, P, PROBE, pod, replaceFile, rig, service, tempFile } from '../support/rig.js';
import { Tab } from '../support/tab.js';
import { Backend, UPGRADE } from '../support/wire.js';

const TOKENS = 'alice-secret,alice,1,"devs,ops"\r\nbob-secret,bob,2\r\n';
const ALICE = 'Authorization: Bearer alice-secret';
const base64url = (text) => Buffer.from(text).toString('base64url');

/** The cookie that the token form gives alice on the gateway's own host. */
async function cookieOfAlice(g, origin = `http://${g.host}`) {
  const body = 'token=alice-secret';
  const headers = [`Content-Length: ${body.length}`, `Origin: ${origin}`];
  return (await g.send('/.slashgate/token', { method: 'POST', body, headers })).all('set-cookie')[0].split(';')[0];
}

function granting(
  rule,
  { kind = 'Role', subject = { kind: 'User', name: 'alice' }, namespace = 'default', bindingKind = 'RoleBinding' } = {},
) {
  const metadata = { name: 'proxy', namespace };
  return [
    {
      kind,
      metadata,
      rules: [{ apiGroups: [''], resources: ['services/proxy', 'pods/proxy'], verbs: ['get'], ...rule }],
    },
    { kind: bindingKind, metadata, roleRef: { kind, name: 'proxy' }, subjects: [subject] },
  ];
}

async function locked(t, roles = granting({ verbs: ['*'] }), options = {}) {
  const backend = await Backend.start(t);
  const ports = [
    { name: 'http', port: 80, targetPort: 'app' },
    { name: 'admin', port: 81, targetPort: 'app' },
  ];
  const objects = [
    service(),
    service('multi', { selector: { app: 'web' }, ports }),
    pod('web-0', backend.port),
    ...roles,
  ];
  const tokenAuthFile = tempFile(t, 'tokens.csv', TOKENS);
  return Object.assign(await rig(t, { backend, objects, tokenAuthFile, authorizationMode: 'RBAC', ...options }), {
    tokenAuthFile,
  });
}

test('every route form and protocol: the backend sees only the allowed user', async (t) => {
  const provider = await TestProvider.start(t);
  const devs = { subject: { kind: 'Group', name: 'devs' } };
  const g = await locked(t, granting({ verbs: ['*'] }, devs), { ...provider.options, authorizationMode: 'RBAC' });
  provider.register(`http://${g.host}`);
  const bearer = (token) => () => token && ['authorization', `Bearer ${token}`];
  const signedIn = async (login) => {
    const tab = new Tab({ ca: provider.ca });
    await tab.signIn((await tab.go(`http://web.default.${g.host}/`)).link, { login });
    return (host = g.host) => ['cookie', tab.cookieFor(`http://${host}/`)];
  };
  const users = [
    ['nobody', bearer(undefined), 401],
    ['a wrong token', bearer('alice-secreT'), 401],
    ["bob's token", bearer('bob-secret'), 403],
    ["alice's token", bearer('alice-secret')],
    ['an expired ID token', bearer(await provider.idToken('alice', { exp: 1 })), 401],
    ["bob's ID token", bearer(await provider.idToken('bob')), 403],
    ["alice's ID token", bearer(await provider.idToken('alice'))],
    ["bob's session", await signedIn('bob'), 403],
    ["alice's session", await signedIn('alice')],
  ];
  const session = connectHttp2(t, g);
  const forms = [
    [`${P}/x`],
    [`/api/v1/proxy${NS}/services/web:http/x`],
    [`${NS}/pods/web-0/proxy/x`],
    ['/x', 'web.default.localhost'],
    [`${PROBE}/x`],
  ];
  const http1 = (base) => async (path, host, field) =>
    (await g.send(path, { host, headers: field ? [...base, field.join(': ')] : base })).status;
  const protocols = {
    'HTTP/1.1': http1([]),
    upgrade: http1(UPGRADE),
    'HTTP/2': async (path, host = g.host, field = undefined) =>
      (await request2(session, path, { ':authority': host, ...(field && { [field[0]]: field[1] }) })).status,
  };
  for (const [path, host] of forms) {
    for (const [protocol, send] of Object.entries(protocols)) {
      const success = protocol === 'upgrade' && !path.includes('probe') ? 101 : 200;
      for (const [user, credential, status = success] of users) {
        g.backend.seen = [];
        deepEqual(
          [await send(path, host, credential(host)), g.backend.seen.length],
          [status, Number(status === success)],
          `${protocol} ${path} ${user}`,
        );
        deepEqual(
          g.backend.seen.flatMap(({ all }) => [...all('authorization'), ...all('cookie')]),
          [],
        );
      }
    }
  }
});

test('only the health routes are open, and no refusal shows what exists', async (t) => {
  const g = await locked(t);
  for (const path of ['/healthz', '/livez', '/readyz', '/version']) equal((await g.send(path)).status, 200);
  for (const path of ['/', '/nope', P, `${NS}/services/nope/proxy/`, `/healthz/..${P}/`])
    equal((await g.send(path)).status, 401, path);
  equal((await g.send('/healthz', { host: 'web.default.localhost' })).status, 401);
  const refusal = async (name) =>
    (await g.send(`${NS}/services/${name}/proxy/`, { headers: ['Slashgate-Token: bob-secret'] })).body.replaceAll(
      name,
      '',
    );
  equal(await refusal('web'), await refusal('nope'));
});

test("each way to present a token works, and none reaches the backend or a log, while the app's own credentials do", async (t) => {
  const g = await locked(t);
  const protocol = `base64url.bearer.authorization.k8s.io.${base64url('alice-secret')}`;
  for (const [headers, name, kept] of [
    [['Slashgate-Token: alice-secret', 'Authorization: Bearer of-the-app'], 'authorization', ['Bearer of-the-app']],
    [['Slashgate-Token: alice-secret', ALICE], 'authorization', []],
    [[...UPGRADE, `Sec-WebSocket-Protocol: ${protocol}, chat`], 'sec-websocket-protocol', ['chat']],
    [
      [`Cookie: a=1; ${await cookieOfAlice(g)}; slashgate-admin-token=x; b=2`, 'Authorization: Bearer of-the-app'],
      'cookie',
      ['a=1; b=2'],
    ],
  ]) {
    const { seen } = await g.send(`${P}/`, { headers });
    deepEqual(seen.all(name), kept);
    ok(!/alice|YWxpY2/.test(JSON.stringify([seen.lines, g.logs])));
  }
});

test('the sign-in page trades a token for a cookie, on which other origins cannot ride', async (t) => {
  const g = await locked(t);
  const cookies = [];
  for (const [path, host] of [
    [`${P}/a/b?c=1`, g.host],
    ['//evil.test?c=1', g.host],
  ]) {
    const page = await g.send(path, { host, headers: ['Accept: text/html', 'Sec-Fetch-Dest: iframe'] });
    const action = new URL(/action="([^"]+)"/.exec(page.body)[1].replaceAll('&#38;', '&'), `http://${host}${path}`);
    const post = (token, origin) =>
      g.send(action.pathname + action.search, {
        host,
        method: 'POST',
        body: `token=${token}`,
        headers: [
          `Content-Length: ${token.length + 6}`,
          'Content-Type: application/x-www-form-urlencoded',
          `Origin: ${origin}`,
        ],
      });
    deepEqual(
      [
        page.status,
        (await post('wrong', action.origin)).status,
        (await post('alice-secret', 'http://evil.test')).status,
      ],
      [401, 401, 403],
    );
    const reply = await post('alice-secret', action.origin);
    const [cookie] = reply.all('set-cookie');
    match(cookie, /^slashgate-token-\d+=[\w-]{43}; Path=\/; HttpOnly; SameSite=Lax$/);
    cookies.push(cookie.split(';')[0]);
    const arrival = new URL(reply.get('location'), action);
    const next = await g.send(arrival.pathname + arrival.search, { host, headers: [`Cookie: ${cookies.at(-1)}`] });
    deepEqual([next.status, new URL(next.get('location'), arrival).href], [303, `http://${host}${path}`]);
  }
  deepEqual(g.backend.seen, []);
  for (const [status, ...headers] of [
    [200, `Origin: http://${g.host}`],
    [200, 'Sec-Fetch-Site: same-site', 'Sec-Fetch-Dest: document'],
    [401, 'Sec-Fetch-Site: same-site', 'Sec-Fetch-Dest: script'],
    [200, 'Sec-Fetch-Site: cross-site', 'Sec-Fetch-Dest: document'],
    [401, 'Sec-Fetch-Site: cross-site', 'Sec-Fetch-Dest: iframe'],
    [401, 'Sec-Fetch-Site: cross-site', 'Sec-Fetch-Dest: empty'],
    [401, 'Origin: null'],
    [401, ...UPGRADE, 'Origin: http://localhost:1'],
  ]) {
    equal((await g.send('/', { headers: [`Cookie: ${cookies[0]}`, ...headers] })).status, status, `${headers}`);
  }
});

test('a cookie that holds a token itself signs nobody in', async (t) => {
  const g = await locked(t);
  equal((await g.send(`${P}/`, { headers: [`Cookie: slashgate-token=${base64url('alice-secret')}`] })).status, 401);
});

test('a client that only asks for HTML is sent to sign in, with a token file as with a provider', async (t) => {
  const g = await locked(t);
  const { status, get } = await g.send('/', { host: `web.default.${g.host}`, headers: ['Accept: text/html'] });
  deepEqual([status, get('location')?.split('?')[0]], [303, `http://${g.host}/.slashgate/sign-in`]);
});

test("the token form opens none of the admin listener's routes, and traffic tokens are not valid there", async (t) => {
  const g = await locked(t, [], { adminTokenFile: tempFile(t, 'admin', 'root\n') });
  const post = (path, token) =>
    fetch(g.adminUrl + path, { method: 'POST', redirect: 'manual', body: `token=${token}` });
  equal((await post(`/api/v1${NS}/pods/web-0/drain`, 'root')).status, 401);
  equal((await post('/.slashgate/token', 'alice-secret')).status, 401);
  const cookie = (await post('/.slashgate/token', 'root')).headers.get('set-cookie').split(';')[0];
  equal((await g.admin('/api/v1/pods', { headers: { cookie } })).items[0].state, 'Ready');
  const renamed = (await cookieOfAlice(g)).replace('slashgate-', 'slashgate-admin-');
  equal((await g.admin('/api/v1/pods', { headers: { cookie: renamed } })).code, 401);
});

test('a name grants every spelling and hostname of that port, and no other port', async (t) => {
  const g = await locked(t, granting({ resourceNames: ['https:multi:80', 'web'] }));
  const status = async (path, host) => (await g.send(path, { host, headers: [ALICE] })).status;
  for (const id of ['multi:http', 'multi:80', 'http:multi:080', 'web:80', 'http:web:'])
    equal(await status(`${NS}/services/${id}/proxy/`), 200, id);
  for (const id of ['multi:admin', 'multi:81', 'multi', 'web:81'])
    equal(await status(`${NS}/services/${id}/proxy/`), 403, id);
  deepEqual(
    [await status('/', 'http--multi--default.localhost'), await status('/', 'admin.multi.default.localhost')],
    [200, 403],
  );
  const index = async (header) =>
    (await g.send('/', { headers: [header] }))
      .json()
      .services.flatMap(({ name, ports }) => ports.map((port) => `${name}:${port.name}`));
  deepEqual([await index(ALICE), await index('Slashgate-Token: bob-secret')], [['multi:http', 'web:http'], []]);
});

test('verbs, resources, groups and namespaces count as in Kubernetes', async (t) => {
  const everywhere = {
    kind: 'ClusterRole',
    bindingKind: 'ClusterRoleBinding',
    subject: { kind: 'Group', name: 'ops' },
  };
  for (const [roles, method, status] of [
    [granting({}), 'HEAD', 200],
    [granting({}), 'POST', 403],
    [granting({ verbs: ['create'] }), 'POST', 200],
    [granting({ verbs: ['get', 'create'] }), 'OPTIONS', 403],
    [granting({ resources: ['services'] }), 'GET', 403],
    [granting({ resources: ['*/proxy'] }), 'GET', 200],
    [granting({ apiGroups: ['apps'] }), 'GET', 403],
    [granting({}, { namespace: 'other' }), 'GET', 403],
    [granting({}, { kind: 'ClusterRole', namespace: 'other' }), 'GET', 403],
    [granting({}, everywhere), 'GET', 200],
    [granting({}, { subject: { kind: 'Group', name: 'alice' } }), 'GET', 403],
  ]) {
    equal(
      (await (await locked(t, roles)).send(`${P}/`, { method, headers: [ALICE] })).status,
      status,
      JSON.stringify(roles),
    );
  }
  await rejects(locked(t, granting({ resourceName: ['web'] })), /rules\[0\].*resourceName/);
});

test('the token file is reloaded; a bad one is not quoted', async (t) => {
  const g = await locked(t, [], { authorizationMode: 'AlwaysAllow' });
  replaceFile(g.tokenAuthFile, 'new-secret carol 3\n');
  match((await g.untilEvent('ReloadFailed')).message, /^(?!.*new-secret).*tokens.csv:1: has too few columns/);
  replaceFile(g.tokenAuthFile, '\ufeffnew-secret,carol,3');
  await g.untilStatus(`${P}/`, 200, { headers: ['Authorization: bearer new-secret'] });
  equal((await g.send(`${P}/`, { headers: [ALICE] })).status, 401);
});

test("behind another proxy, the external origin may use the cookie under the prefix but not under a service's hostname", async (t) => {
  const g = await locked(t, undefined, { externalUrl: 'https://gw.test', domain: 'gw.test' });
  const headers = [...UPGRADE, `Cookie: ${await cookieOfAlice(g, 'https://gw.test')}`, 'Origin: https://gw.test'];
  deepEqual(
    [(await g.send(`${P}/`, { headers })).status, (await g.send('/', { headers, host: 'web.default.gw.test' })).status],
    [101, 401],
  );
});
