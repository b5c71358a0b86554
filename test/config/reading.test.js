// What each command takes from a config file, and what it says of a wrong one.
import { deepEqual, equal, match, ok } from 'node:assert/strict';
import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { homedir } from 'node:os';
import { dirname, join } from 'node:path';
import { test } from 'node:test';
import { Ajv } from 'ajv';
import { Command } from 'commander';
import { parse } from 'yaml';
import { addConfigFlags, applyConfig } from '../../dist/cli/config-flags.js';
import { addFlags, collect, flagsOf } from '../../dist/cli/flags.js';
import { addKubeFlags, addProxyFlags } from '../../dist/cli/kube-flags.js';
import { readProxyFlags } from '../../dist/cli/proxy.js';
import { readConfig } from '../../dist/runtime/read-config.js';
import { ROOT } from '../support/cli.js';
import { tempFile } from '../support/rig.js';

const FIRST_FORMAT = readFileSync(new URL('first-format.yaml', import.meta.url), 'utf8');
const MANUAL = /```yaml\n([^`]*)/.exec(readFileSync(`${ROOT}docs/config.md`, 'utf8'))[1];
const CONTEXTS = JSON.stringify({ contexts: [{ name: 'staging' }, { name: '1.10' }] });

/** Reads `text` for a command line. Its `problems` and `warnings` begin with their line. */
async function read(t, text, line = 'serve', files = {}) {
  const path = tempFile(t, 'slashgate.yaml', text);
  const folder = dirname(path);
  mkdirSync(join(folder, 'kube'));
  for (const [name, content] of Object.entries({ 'kube/config': CONTEXTS, ...files }))
    writeFileSync(join(folder, name), content);
  const program = new Command();
  const add = (name) => addConfigFlags(program.command(name)).action(() => {});
  for (const name of ['serve', 'check', 'explain']) addFlags(add(name));
  addProxyFlags(add('proxy'));
  addKubeFlags(add('port-forward')).option('--address <A>', '', collect);
  addKubeFlags(add('run'))
    .option('--verbatim <N>', '', collect)
    .option('--env <V>', '', collect)
    .option('--namespaces <N>', '', collect);
  const [name, ...flags] = line.split(' ');
  program.parse([name, '--config', path, ...flags], { from: 'user' });
  const command = program.commands.find((one) => one.name() === name);
  const short = (lines) => lines.map((one) => one.replace(`${path}:`, ''));
  t.mock.method(console, 'error', () => {});
  try {
    const { first } = await applyConfig(command);
    const config = () => readConfig(flagsOf(command), [], true);
    return { folder, command, config, forwards: first.forwards, problems: [], warnings: short(first.warnings) };
  } catch (error) {
    if (!error.problems) throw error;
    return { problems: short(error.problems) };
  }
}

function matchAll(lines, patterns) {
  equal(lines.length, patterns.length, lines.join('\n'));
  for (const [i, pattern] of patterns.entries()) match(lines[i], pattern);
}

function setVariable(t, name, value) {
  const before = process.env[name];
  process.env[name] = value;
  t.after(() => (before === undefined ? delete process.env[name] : Object.assign(process.env, { [name]: before })));
}

test('a file in the first format serves every command, and means what it meant', async (t) => {
  const { config, folder, forwards } = await read(t, FIRST_FORMAT);
  const expected = {
    kubeconfig: join(folder, 'kube/config'),
    context: '1.10',
    listen: { host: '127.0.0.1', port: 9000 },
    adminListen: undefined,
    accessLog: true,
    connectTimeout: 90_000,
    maxHeaderSize: 131_072,
    workers: 2,
    filename: [join(folder, 'manifests'), join(homedir(), 'more.yaml')],
    sessionStore: join(folder, 'sessions'),
  };
  const served = config();
  deepEqual(Object.fromEntries(Object.keys(expected).map((name) => [name, served[name]])), expected);
  deepEqual(served.service.map(({ service }) => service).sort(), ['old', 'shop/api', 'web']);
  equal(served.set.length, 4);
  deepEqual(forwards, [
    { target: 'svc/postgres', ports: ['5432', '8080:80', ':http'] },
    { target: 'svc/redis', context: 'staging', namespace: 'db' },
  ]);

  const { kubectl, mode, config: proxied } = readProxyFlags((await read(t, FIRST_FORMAT, 'proxy')).command);
  deepEqual([kubectl.port, kubectl.apiPrefix, proxied.service, proxied.workers], [8011, '/k8s/', [], 1]);
  deepEqual([mode.access.context, mode.access.cluster], ['1.10', undefined]);
  const { address, podRunningTimeout } = (await read(t, FIRST_FORMAT, 'port-forward')).command.opts();
  deepEqual([address, podRunningTimeout], [['localhost'], '30s']);
  deepEqual((await read(t, FIRST_FORMAT, 'run')).command.opts().env, ['DEBUG=true', 'VERSION=1.10']);
  for (const name of ['check', 'explain']) deepEqual((await read(t, FIRST_FORMAT, name)).warnings, []);
});

test('flags and variables outrank a key, or one entry of it', async (t) => {
  setVariable(t, 'SLASHGATE_LOG_LEVEL', 'error');
  const text = `{ listen: ':80', logLevel: warn, trustedProxies: [10.0.0.0/8], services: { web: 1, api: 2 },
    set: { web: { rate-limit: 1/s, request-headers: 'A: file' } }, env: { A: file, B: file }, port: 1 }`;
  const flags = '-p 7 --trusted-proxies ::1/128 --service default/web:http=3 --set web:request-headers=A:flag';
  const { listen, logLevel, trustedProxies, service, set } = (await read(t, text, `serve ${flags}`)).config();
  deepEqual([listen.port, logLevel, trustedProxies], [7, 'error', ['::1/128']]);
  deepEqual(
    [...service, ...set].map(({ value }) => `${value}`),
    ['2', '3', '1/s', 'A:flag'],
  );
  deepEqual((await read(t, text, 'run --env A=flag')).command.opts().env, ['B=file', 'A=flag']);
  equal(readProxyFlags((await read(t, text, 'proxy -u here.sock')).command).kubectl.unixSocket, 'here.sock');
});

test("a setting's file is found beside the config file, in both spellings", async (t) => {
  const pem = '-----BEGIN CERTIFICATE-----\n-----END CERTIFICATE-----\n';
  const text = 'set: [{ a: { tls-ca-file: ca.pem } }, "b:tls-ca-file=ca.pem"]\nfilename: "-"\nsessionStore: memory';
  const { config, folder } = await read(t, text, 'serve', { 'ca.pem': pem });
  const { set, filename, sessionStore } = config();
  deepEqual(
    [...set.map(({ value }) => value), ...filename, sessionStore],
    [join(folder, 'ca.pem'), join(folder, 'ca.pem'), '-', 'memory'],
  );
  match((await read(t, text)).problems[0], /^1: set: .*ca\.pem/);
  deepEqual((await read(t, text, 'port-forward')).problems, []);
});

test('every mistake is told at once, with its line', async (t) => {
  const lines = [
    ['admin-listen: 0', /unknown key "admin-listen"; did you mean adminListen\?/],
    ['connectTimeout: 5', /connectTimeout: "5" is not a duration such as 500ms/],
    ['server: https://127.0.0.1', /server is no key, and only a flag: --server/],
    ['tokenAuthFile:', /tokenAuthFile: has no value/],
    ['authorizationMode: RBAC'],
    ['tlsCertFile: a.pem', /tlsCertFile and tlsPrivateKeyFile go together/],
    ['workers: [2]', /workers: must be a string or a number, not an array/],
    ['port: http', /port: "http" is not a port/],
    ['logLevel: info'],
    ['logLevel: warn', /the key "logLevel" is repeated/],
    ['context: !env CONTEXT', /Unresolved tag: !env/],
    ['kubeconfig: kube/config'],
    ['__proto__: {}', /unknown key "__proto__"/],
    ['services:\n  web: 3000'],
    ['  api: http://me:secret@127.0.0.1', /services: a URL must not hold a user or password$/],
    ['set:\n  web:\n    rewrite: none'],
    ['    health-pth: /', /set: unknown setting "health-pth".*did you mean health-path/],
    ['forwards:\n  - target: svc/a'],
    ['    port: 1', /forwards: unknown key "port"; did you mean ports\?/],
    ['  - target: svc/b'],
    ['    ports: [8080: 80]', /ports: write LOCAL:REMOTE with no space/],
    ['  - { target: secret/c }', /target: "secret" is not one of the types/],
    ['  - { target: svc/c, ports: [] }', /ports: is empty/],
    ['  - { target: svc/c, ports: [65536] }', /ports: "65536" is not a port/],
    ['  - { ports: [1] }', /target: is missing/],
    ['  - svc/d', /each must be like/],
    ['  - { target: svc/e, ports: 5432 }'],
    ['  - { target: svc/f, ports: [5432:1] }', /the local port 5432 is that of svc\/e too/],
    ['  - { target: svc/g, context: stage }', /the kubeconfig has no context "stage"; it has 1.10, staging/],
    ['---', /a second document/],
    ['port: 1'],
  ];
  let number = 0;
  const expected = lines.flatMap(([text, pattern]) => {
    number += text.split('\n').length;
    return pattern ? RegExp(`^${number}: .*${pattern.source}`) : [];
  });
  matchAll((await read(t, lines.map(([text]) => text).join('\n'))).problems, expected);
});

test('a file that cannot be read as options says why', async (t) => {
  const doubling = Array.from({ length: 20 }, (_, i) => `x-${i + 1}: &a${i + 1} [*a${i}, *a${i}]`).join('\n');
  for (const [text, pattern] of [
    ['port: 1\nforwards:\n\t- a', /^3: Tabs/],
    ['# forwards\n- target: svc/a', /^2: must hold keys and their values/],
    ['apiVersion: v1\nkind: Service', /^2: is a Kubernetes file/],
    ['port: 1\nx-a: &a [*a]', /^2: the alias "\*a" needs an anchor/],
    [`x-0: &a0 1\n${doubling}`, /aliases expand to more than/],
    ['port:\u00a01', /^1: has a no-break/],
    [`#${'x'.repeat(2 ** 20)}`, /it is larger than 1Mi$/],
  ])
    matchAll((await read(t, text)).problems, [pattern]);
});

test('a file means the same however it was saved', async (t) => {
  const text = 'kubeconfig: kube/config\nforwards:\n  - { target: svc/a, ports: [22:22] }\n';
  const crlf = `\ufeff# café\n${text}`.replaceAll('\n', '\r\n');
  const json = JSON.stringify({ $schema: 'schema.json', ...parse(text) }, null, '\t');
  for (const saved of [crlf, Buffer.from(crlf, 'utf16le'), json, `%YAML 1.1\n---\n${text}---\n`])
    deepEqual((await read(t, saved)).forwards, [{ target: 'svc/a', ports: ['22:22'] }]);
  for (const empty of ['', '# nothing\n', '---\n', '{}', 'forwards:\n#  - a\nservices:\nenv:\n'])
    deepEqual((await read(t, empty)).forwards, []);
});

test("another command's guard is never dropped in silence", async (t) => {
  const ofServe = 'cluster: true\nnamespaces: [a]\ntokenAuthFile: t\nforwardBearerTokens: false\nmaxConnections: 5';
  const ofProxy = 'rejectMethods: [POST, PUT]\nport: 1';
  matchAll((await read(t, ofServe, 'proxy')).problems, [
    /^2: namespaces: is a guard of "slashgate serve"/,
    /^3: /,
    /^4: /,
  ]);
  matchAll((await read(t, ofProxy)).problems, [
    /^1: rejectMethods: is a guard of "slashgate proxy", which serve cannot/,
  ]);
  matchAll((await read(t, ofProxy, 'run')).warnings, [/^1: rejectMethods: .* which run cannot apply$/]);
  deepEqual(readProxyFlags((await read(t, ofProxy, 'proxy')).command).kubectl.rejectMethods, [/POST/s, /PUT/s]);
  // Without a cluster, these are for the other commands.
  const shared = 'context: a\nvia: auto\nnamespaces: [a]\ntokenAuthFile: false';
  equal((await read(t, shared)).config().via, 'direct');
  matchAll((await read(t, shared, 'proxy')).warnings, [/^3: namespaces/]);
});

test('a file that is named may loosen a guard, as a flag may', async (t) => {
  const { allowExec, listen } = (await read(t, "{ allowExec: true, listen: '0.0.0.0:80' }")).config();
  deepEqual([allowExec, listen], [true, { host: '0.0.0.0', port: 80 }]);
});

test("a validator takes the manual's example by the package's schema, and refuses mistakes", async (t) => {
  const path = createRequire(import.meta.url).resolve('slashgate/schema.json');
  ok(path.endsWith(/\$schema=node_modules\/slashgate(.*)/.exec(MANUAL)[1]));
  const validate = new Ajv({ allowUnionTypes: true }).compile(JSON.parse(readFileSync(path, 'utf8')));
  for (const text of [MANUAL, FIRST_FORMAT, '', 'forwards:\nrejectPaths: [a, b]']) {
    ok(validate(parse(text, { merge: true })), JSON.stringify(validate.errors));
    deepEqual((await read(t, text, 'check')).problems, []);
  }
  for (const text of [
    'listn: 1',
    'logLevel: loud',
    'accessLog: 5',
    'connectTimeout: 5',
    'maxProbeRate: many',
    'tokenAuthFile:',
    'services: { web: {} }',
    'set: { web: { health-pth: / } }',
    'set: { web: { rewrite: some } }',
    'set: { web: { idle-timeout: 5 } }',
    'env: { A: [] }',
    'forwards: { target: a }',
    'forwards: [{ ports: [1] }]',
    'forwards: [{ target: a, port: 1 }]',
  ]) {
    equal(validate(parse(text)), false, text);
    equal((await read(t, text, 'check')).problems.length, 1, text);
  }
});
