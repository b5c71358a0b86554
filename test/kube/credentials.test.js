// How long a credential is kept, and how it is renewed. The clock is paused.
import { deepEqual, equal, match, notEqual, ok, rejects } from 'node:assert/strict';
import { once } from 'node:events';
import { existsSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:https';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { test } from 'node:test';
import { parse, stringify } from 'yaml';
import { ClusterApi } from '../../dist/kube/cluster-api.js';
import { launch, ROOT, run } from '../support/cli.js';
import { apiServer, ca, EXEC_V1, jwt, kubeconfig, serverCertificate } from '../support/kubeconfigs.js';
import { needing } from '../support/programs.js';
import { tempFile, tempFolder } from '../support/rig.js';
import { listen, until } from '../support/wire.js';

/** A signal for each call, since Node warns of more than ten listeners on one. */
const never = () => new AbortController().signal;
const inSeconds = (seconds) => new Date(Date.now() + seconds * 1000).toISOString();

async function client(t, user, files = {}) {
  t.mock.timers.enable({ apis: ['Date'], now: Date.now() });
  const folder = tempFolder(t);
  const refused = new Set();
  const answer = ({ headers }, reply) => reply.writeHead(refused.has(headers.authorization) ? 401 : 200).end('{}');
  const { cluster, calls } = await apiServer(t, { answer });
  const path = (name) => join(folder, name);
  const save = (name, content) => writeFileSync(path(name), content, { mode: 0o700 });
  for (const [name, content] of Object.entries(files)) save(name, content);
  save('config', `# mine\n${stringify(kubeconfig(cluster, user))}`);
  const warnings = [];
  const api = new ClusterApi({ kubeconfig: path('config'), warn: (message) => warnings.push(message) });
  t.after(() => api.close());
  const call = () => api.get('/version', never()).then(() => calls.at(-1));
  const token = async () => (await call()).authorization.replace('Bearer ', '');
  return { api, path, save, call, token, refused, warnings, pass: (seconds) => t.mock.timers.tick(seconds * 1000) };
}

/** A client whose plugin counts its runs, and prints what `give` was last given. */
async function pluginClient(t, login = 'cat output') {
  const exec = { apiVersion: EXEC_V1, command: './login' };
  const c = await client(
    t,
    { exec },
    { login: `#!/bin/sh\ncd "$(dirname "$0")"\nprintf . >> runs\n${login}`, runs: '' },
  );
  const give = (status) => c.save('output', JSON.stringify({ apiVersion: EXEC_V1, kind: 'ExecCredential', status }));
  return { ...c, give, runs: () => readFileSync(c.path('runs')).length };
}

test('callers share one run of a plugin, and its token is kept until it expires', async (t) => {
  const c = await pluginClient(t);
  c.give({ token: 'first', expirationTimestamp: inSeconds(5) });
  equal(c.runs(), 0);
  deepEqual(new Set(await Promise.all(Array.from({ length: 10 }, c.token))), new Set(['first']));
  for (let i = 1; i <= 6; i++) {
    c.give({ token: `t${i}`, expirationTimestamp: inSeconds(10) });
    c.pass(4);
    ok(Array.isArray(c.api.credentials()), 'a kept credential costs no promise');
    c.pass(1);
    deepEqual([await c.token(), c.runs()], [`t${i}`, i + 1]);
  }
  const own = ['Bearer t6', 'bearer  first', 'Bearer of-app'].map((value) => c.api.isOwnAuthorization(value));
  deepEqual(own, [true, true, false]);
});

test('a 401 runs the plugin and the call again, unless it is about an earlier token', async (t) => {
  const c = await pluginClient(t);
  c.give({ token: 'first' });
  const first = await c.api.credentials();
  c.give({ token: 'second' });
  c.pass(86_400);
  equal(await c.token(), 'first');
  c.refused.add('Bearer first');
  equal(await c.token(), 'second');
  c.pass(60);
  c.api.rejected(first);
  deepEqual([await c.token(), c.runs()], ['second', 2]);
});

for (const [trouble, cause] of Object.entries({
  fails: (c) => c.save('output', 'no'),
  'gives a token that is refused': (c) => c.refused.add('Bearer bad') && c.give({ token: 'bad' }),
  'gives a token that has expired': (c) => c.give({ token: 'old', expirationTimestamp: inSeconds(-1) }),
})) {
  test(`a plugin that ${trouble} is run ever more rarely, and may recover`, async (t) => {
    const c = await pluginClient(t);
    cause(c);
    for (let i = 0; i < 120; i++) {
      await c.call().catch(() => {});
      c.pass(0.5);
    }
    ok(c.runs() >= 6 && c.runs() <= 9, `${c.runs()} runs in a minute`);
    c.give({ token: 'good' });
    c.pass(15);
    equal(await c.token(), 'good');
  });
}

test("a plugin's new certificate closes the connections that have the old one", async (t) => {
  const c = await pluginClient(t);
  const give = ({ cert, key }) =>
    c.give({ clientCertificateData: cert, clientKeyData: key, expirationTimestamp: inSeconds(60) });
  const carol = await ca.issue(['carol']);
  give(carol);
  deepEqual(await c.call(), { certificate: 'carol' });
  const connection = await c.api.connect(never());
  c.pass(60);
  give(carol);
  deepEqual([await c.call(), c.runs(), connection.destroyed], [{ certificate: 'carol' }, 2, false]);
  c.pass(60);
  give(await ca.issue(['dave']));
  deepEqual(await c.call(), { certificate: 'dave' });
  match(connection.errored.message, /client certificate .* was renewed/);
});

test('a caller may give up on a plugin that waits, and closing ends the plugin', async (t) => {
  const c = await pluginClient(t, 'echo $$ > starting; mv starting pid; exec sleep 600');
  const impatient = new AbortController();
  const [first, second] = [c.api.get('/version', impatient.signal), c.call()];
  await until('the plugin', () => existsSync(c.path('pid')));
  const pid = Number(readFileSync(c.path('pid'), 'utf8'));
  impatient.abort(new Error('gave up'));
  await rejects(first, /gave up/);
  ok(process.kill(pid, 0));
  c.api.close();
  await rejects(second, /aborted/);
  t.mock.timers.reset();
  await until('the plugin to end', () => {
    try {
      process.kill(pid, 0);
    } catch {
      return true;
    }
  });
});

async function askingProgram(t, login) {
  const { cluster, calls } = await apiServer(t);
  const output = JSON.stringify({ apiVersion: EXEC_V1, kind: 'ExecCredential', status: { token: '%s' } });
  const exec = { apiVersion: EXEC_V1, command: 'sh', args: ['-c', `${login}; printf '${output}' "$code"`] };
  const env = { KUBECONFIG: tempFile(t, 'config', stringify(kubeconfig(cluster, { exec }))) };
  const source = `import { ClusterApi } from ${JSON.stringify(`${ROOT}dist/kube/cluster-api.js`)};
    await new ClusterApi({}).get('/version');`;
  return { calls, env, file: tempFile(t, 'ask.mjs', source) };
}

test("a plugin's messages are shown, piped input is not its own, and nothing keeps the process alive", async (t) => {
  const { calls, env, file } = await askingProgram(t, 'echo "Open your browser" >&2; read code || code=none');
  const { code, out, err } = await run(t, [process.execPath, file], { env, input: 'piped\n' });
  deepEqual([code, out, err, calls], [0, '', 'Open your browser\n', [{ authorization: 'Bearer none' }]]);
});

test('at a terminal, a plugin can prompt', needing('script'), async (t) => {
  const { calls, env, file } = await askingProgram(t, 'echo "$KUBERNETES_EXEC_INFO Code:" >&2; read code');
  const child = launch(t, ['script', '-qec', `"${process.execPath}" "${file}"`, '/dev/null'], { env, input: '1234\n' });
  await once(child, 'close');
  match(child.out, /"interactive":true}} Code:/);
  deepEqual(calls, [{ authorization: 'Bearer 1234' }]);
});

test('files are read again each minute and after a 401, and a missing one leaves the last credential', async (t) => {
  const [carol, dave] = await Promise.all([ca.issue(['carol']), ca.issue(['dave'])]);
  const user = { tokenFile: 'token', 'client-certificate': 'crt', 'client-key': 'key' };
  const c = await client(t, user, { token: 'first', crt: carol.cert, key: carol.key });
  for (const [name, content] of Object.entries({ token: 'second', crt: dave.cert, key: dave.key }))
    c.save(name, content);
  c.pass(59);
  deepEqual(await c.call(), { authorization: 'Bearer first', certificate: 'carol' });
  c.pass(1);
  deepEqual(await c.call(), { authorization: 'Bearer second', certificate: 'dave' });
  c.save('token', 'third');
  c.api.rejected(c.api.credentials());
  equal(await c.token(), 'third');
  rmSync(c.path('token'));
  for (let i = 0; i < 2; i++) {
    c.pass(60);
    equal(await c.token(), 'third');
  }
  equal(c.warnings.length, 1);
  match(c.warnings[0], /cannot be read again.*tokenFile: ENOENT/);
});

test('oidc shares its tokens with kubectl through the kubeconfig', async (t) => {
  const spent = [];
  const idToken = (name) => jwt({ name, exp: Math.floor(Date.now() / 1000) + 100 });
  const issuer = createServer(serverCertificate, async (request, reply) => {
    if (request.method === 'POST') spent.push(new URLSearchParams(await text(request)).get('refresh_token'));
    reply.end(
      JSON.stringify({ token_endpoint: `${url}/token`, id_token: idToken('ours'), refresh_token: `r${spent.length}` }),
    );
  });
  const url = `https://127.0.0.1:${await listen(t, issuer)}`;
  const config = {
    'idp-issuer-url': url,
    'idp-certificate-authority-data': btoa(ca.cert),
    'client-id': 'cli',
    'refresh-token': 'r0',
  };
  const c = await client(t, { 'auth-provider': { name: 'oidc', config } });
  const saved = () => readFileSync(c.path('config'), 'utf8');
  const first = await c.token();
  deepEqual(parse(saved()).users[0].user['auth-provider'].config, {
    ...config,
    'id-token': first,
    'refresh-token': 'r1',
  });
  match(saved(), /^# mine\n/);

  c.pass(100);
  const theirs = idToken('theirs');
  c.save('config', saved().replace(first, theirs).replace('token: r1', 'token: of-kubectl'));
  equal(await c.token(), theirs);

  c.save('config.lock', '');
  for (let i = 0; i < 2; i++) {
    c.pass(100);
    notEqual(await c.token(), theirs);
  }
  deepEqual(spent, ['r0', 'of-kubectl', 'r2']);
  match(c.warnings[0], /could not be saved.*config.lock/);
});

test("the gcp and azure auth-providers get kubectl's advice, whatever they hold", async (t) => {
  const config = { 'access-token': 'stored', 'cmd-path': 'echo' };
  await rejects(client(t, { 'auth-provider': { name: 'gcp', config } }), /removed.*gke-gcloud-auth-plugin/);
  t.mock.timers.reset();
  await rejects(client(t, { 'auth-provider': { name: 'azure', config } }), /removed.*kubelogin convert-kubeconfig/);
});

test('token-file is no field of a kubeconfig, as for kubectl', async (t) => {
  const c = await client(t, { token: 'inline', 'token-file': 'token' }, { token: 'from-the-file' });
  equal(await c.token(), 'inline');
});
