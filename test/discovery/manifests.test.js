import { deepEqual, equal, match, ok, rejects } from 'node:assert/strict';
import { mkdirSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import fc from 'fast-check';
import { ConfigError } from 'slashgate';
import { parse as parseYaml } from 'yaml';
import { inSlices } from '../../dist/base/pacer.js';
import { Loader } from '../../dist/discovery/local/loader.js';
import { asWritten, buildLocalState } from '../../dist/discovery/local/local-state.js';
import { readManifest } from '../../dist/discovery/manifests/manifest.js';
import { readConfig } from '../../dist/runtime/read-config.js';
import { loaderOptions } from '../../dist/runtime/sources.js';
import { ROOT } from '../support/cli.js';
import { list, pod, service, tempFile, tempFolder } from '../support/rig.js';

async function stateOf(flags) {
  const load = await new Loader(loaderOptions(readConfig(flags))).load();
  const state = await inSlices(buildLocalState(load, asWritten));
  return { ...state, warnings: [...load.warnings, ...state.warnings] };
}
const read = (t, content, flags) => stateOf({ filename: tempFile(t, 'm.yaml', content), ...flags });
const routes = ({ services }) =>
  [...services].flatMap(([key, { ports }]) =>
    ports.map(
      ({ name, port, endpoints }) =>
        `${key} ${name}:${port} ${endpoints.map((e) => `${e.host}:${e.port}/${e.condition}`)}`,
    ),
  );
async function problems(promise) {
  const error = await promise.then(
    () => undefined,
    (thrown) => thrown,
  );
  ok(error instanceof ConfigError, error);
  return error.problems.map((problem) => problem.replace(/\S*[/\\]m\.yaml/g, 'm.yaml'));
}

const WEB = `apiVersion: v1
kind: Service
metadata:
  name: web # café
spec:
  selector: &labels
    app: web
    version: 1.10
  ports:
    - name: http
      port: 80
      targetPort: app
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
spec:
  template:
    metadata:
      labels: { app: web, version: "1.10" }
      annotations:
        slashgate/address: 127.0.0.2, 127.0.0.3
    spec:
      containers:
        - name: main
          ports:
            - { name: app, containerPort: "8080" }
`;

const SAVED_AS = {
  CRLF: (text) => text.replaceAll('\n', '\r\n'),
  CR: (text) => text.replaceAll('\n', '\r'),
  'a BOM': (text) => `\ufeff${text}`,
  'files with BOMs joined': (text) => `\ufeff${text.replaceAll('---\n', '---\n\ufeff')}`,
  "PowerShell's UTF-16": (text) => Buffer.from(`\ufeff${text.replaceAll('\n', '\r\n')}`, 'utf16le'),
  'big-endian UTF-16': (text) => Buffer.from(`\ufeff${text}`, 'utf16le').swap16(),
  'Windows-1252': (text) => Buffer.from(text, 'latin1'),
  'empty documents and comments': (text) => `# top\n---\n---\n${text}---\n# only this\n...\n`,
  'other kinds': (text) =>
    `${text}---\nkind: ConfigMap\ndata: {a: b}\n---\napiVersion: ecs.services.k8s.aws/v1alpha1\nkind: Service\nmetadata: {name: web}\n`,
  'trailing spaces and no last newline': (text) => text.replaceAll('\n', '  \n').trimEnd(),
};

for (const [how, save] of Object.entries(SAVED_AS)) {
  test(`manifests saved with ${how} give the same routes`, async (t) => {
    deepEqual(routes(await read(t, save(WEB))), ['default/web http:80 127.0.0.2:8080/ready,127.0.0.3:8080/ready']);
    for (const name of readdirSync(`${ROOT}examples`).filter((file) => file.endsWith('.yaml'))) {
      const text = readFileSync(`${ROOT}examples/${name}`, 'utf8');
      deepEqual((await read(t, save(text))).services, (await read(t, text)).services, name);
    }
  });
}

test('UTF-16 without a BOM is refused, with the way out', async (t) => {
  for (const bytes of [Buffer.from(WEB, 'utf16le'), Buffer.from(WEB, 'utf16le').swap16()])
    deepEqual(await problems(read(t, bytes)), ['m.yaml: it is not UTF-8, and has no BOM; save it as UTF-8']);
});

test('a manifest with several addresses yields a pod for each', async (t) => {
  deepEqual(
    [...(await read(t, WEB)).pods.values()].map(({ name }) => name),
    ['web-127.0.0.2', 'web-127.0.0.3'],
  );
});

test('anchors and merge keys work, however often they are used', async (t) => {
  const items = Array.from({ length: 300 }, (_, i) => `  - { <<: *first, metadata: { name: s${i} } }\n`).join('');
  const first =
    '&first { kind: Service, metadata: { name: first }, spec: { type: ExternalName, externalName: localhost, ports: [{ port: 3000 }] } }';
  const all = routes(await read(t, `kind: List\nitems:\n  - ${first}\n${items}`));
  deepEqual([all.length, all.at(-1)], [301, 'default/s299 :3000 localhost:3000/ready']);
});

test('what kubectl prints works: slices give the endpoints, and targetRef ties them to pods', async () => {
  const state = await stateOf({ filename: `${ROOT}test/fixtures/kubectl-get.yaml` });
  deepEqual(routes(state), ['shop/web http:80 127.0.0.2:8080/ready,127.0.0.3:8080/unready']);
  const [tied] = state.services.get('shop/web').ports[0].endpoints;
  equal(state.pods.get(tied.podId).containers[0].probes.Readiness.action.path, '/healthz');
  match(state.warnings.join(), /^no address, and so no traffic, for 1 workload: shop\/web\./);
});

test('Endpoints serve a service without a selector', async (t) => {
  const subsets = [{ ports: [{ port: 9 }], addresses: [{ ip: '::1' }], notReadyAddresses: [{ ip: '127.0.0.2' }] }];
  const objects = [
    service('db', { selector: null, ports: [{ port: 1 }, { name: 'dns', port: 1, protocol: 'UDP' }] }),
    { kind: 'Endpoints', metadata: { name: 'db' }, subsets },
  ];
  deepEqual(routes(await read(t, list(objects))), ['default/db :1 ::1:9/ready,127.0.0.2:9/unready']);
});

test("a folder gives its manifests, and not editors' leavings", async (t) => {
  const folder = tempFolder(t);
  mkdirSync(join(folder, 'old.yaml'));
  const files = {
    'a.YML': list([service()]),
    'b.json': list([pod('web-0', 1)]),
    'values.yaml': 'replicas: 2',
    '.a.yaml': '[',
    'a.yaml~': '[',
    'notes.txt': '[',
  };
  for (const [name, content] of Object.entries(files)) writeFileSync(join(folder, name), content);
  deepEqual(routes(await stateOf({ filename: [folder, join(folder, 'b.json')] })), [
    'default/web http:80 127.0.0.1:1/ready',
  ]);
});

test('every fault is named with file, line and field, in one go', async (t) => {
  const text = `kind: Service
metadata:
  name: Web
  annotations:
    slashgate/helth-path: /x
spec:
  ports:
    - port: 80800
---
kind: Pod
metadata: { name: p }
spec:
  containers:
    - ports: [{ name: web, containerPort: 1 }, { name: admin, containerPort: 2 }]
      startupProbe: { periodSeconds: -1 }
      readinessProbe:
        httpGet: { port: http }
      livenessProbe:
        tcpSocket: {}
        successThreshold: 2
`;
  const found = await problems(read(t, text));
  const wanted = [
    /^m.yaml:3: metadata.name: must be lower-case .*, not "Web"$/,
    /^m.yaml:5: metadata.annotations\["slashgate\/helth-path"\]: unknown setting "helth-path"; the settings are .*health-path/,
    /^m.yaml:8: spec.ports\[0\].port: must be a port number from 1 to 65535, not "80800"$/,
    /^m.yaml:15: spec.containers\[0\].startupProbe: needs exactly one handler .*, and has none$/,
    /^m.yaml:15: .*startupProbe.periodSeconds: must be a whole number/,
    /^m.yaml:17: .*readinessProbe.httpGet.port: the container has no port named "http"; its ports are web \(1\), admin \(2\)$/,
    /^m.yaml:19: .*livenessProbe.tcpSocket.port: may be left out only if the container has exactly one port/,
    /^m.yaml:20: .*livenessProbe.successThreshold: must be 1 for a liveness probe$/,
  ];
  equal(found.length, wanted.length, found.join('\n'));
  for (const [i, pattern] of wanted.entries()) match(found[i], pattern);
});

test('other wrong files name their cause', async (t) => {
  for (const [text, pattern] of [
    ['kind: Service\nspec:\n\tports: []\n', /^m.yaml:3: Tabs are not allowed/],
    ['kind: Service\nkind: Pod\n', /^m.yaml:2: the key "kind" is repeated, which would lose an object/],
    ['kind: Service\nspec:\n\u00a0\u00a0ports: []\n', /^m.yaml:3: has a no-break/],
    ['kind: service\n', /^m.yaml:1: kind: "service" must be spelt Service/],
    ['kind: Service.\n', /must be spelt Service/],
    ['metadata: {}\n', /^m.yaml:1: kind: is required/],
    ['just words', /^m.yaml:1: is not a Kubernetes object/],
    ['kind: List\n', /items: is required/],
    ['a: &a [*a]\n', /^m.yaml:1: the alias "\*a" needs a finished anchor/],
    [list([service('a', { ports: [{ port: 'x' }] })]), /^m.yaml:\d\d: items\[0\].spec.ports\[0\].port: must be a port/],
    [`${WEB}---\n${WEB}`, /^m.yaml:30: metadata.name: Service default\/web is already defined at m.yaml:1$/],
    [
      WEB.replace('127.0.0.3', 'http://x'),
      /^m.yaml:23: .*slashgate\/address"\]: must be an IP address, a DNS name or unix:\/\/\/PATH, not "http:\/\/x"/,
    ],
    [WEB.replace('127.0.0.3', '127.0.0.300'), /must be an IP address/],
  ]) {
    match((await problems(read(t, text)))[0], pattern);
  }
  match((await problems(stateOf({ filename: 'no/such.yaml' })))[0], /^no\/such.yaml: no such file or folder$/);
});

test('limits: manifest size and alias expansion', async (t) => {
  match((await problems(read(t, WEB, { maxManifestSize: '100' })))[0], /larger than 100 bytes \(--max-manifest-size\)/);
  for (const use of [(i) => `[${`*a${i},`.repeat(9)}]`, (i) => `{ <<: [${`*a${i},`.repeat(9)}] }`]) {
    const bomb = Array.from({ length: 30 }, (_, i) => `a${i + 1}: &a${i + 1} ${use(i)}\n`).join('');
    match(
      (await problems(read(t, `a0: &a0 { x: y }\n${bomb}`)))[0],
      /^m.yaml:\d+: aliases expand .*--max-yaml-alias-values/,
    );
  }
  match((await problems(read(t, '- '.repeat(20_000))))[0], /^m.yaml/);
});

test('--service and --set are read, and wrong ones refused', async (t) => {
  const flags = [
    'shop/web=http://127.0.0.2:3000/, http://[::1]',
    'shop/web:admin=https://Localhost',
    'web=http://127.0.0.9:1',
  ];
  deepEqual(routes(await read(t, WEB, { service: flags })), [
    'shop/web http:3000 127.0.0.2:3000/ready,::1:80/ready',
    'shop/web admin:443 localhost:443/ready',
    'default/web http:1 127.0.0.9:1/ready',
  ]);
  for (const [flag, pattern] of [
    ['web', /write \[NS\/\]NAME/],
    ['web=localhost:3000', /must begin with http:\/\//],
    ['web=http://localhost/app', /has a path/],
    ['web=http://localhost:99999', /no valid host and port/],
    ['web=http://localhost,https://localhost', /same scheme/],
    ['Web=http://localhost', /the name "Web" must be lower-case/],
    ['web=http://user:secret@localhost', /^(?!.*secret).*must not hold a user or password/],
  ]) {
    await rejects(stateOf({ service: flag }), { message: pattern });
  }
  await rejects(stateOf({ set: 'web:rewrite=maybe' }), {
    message: '--set "web:rewrite=maybe": "maybe" is not one of all, headers, none',
  });
  await rejects(stateOf({ set: 'web=1' }), { message: /write \[NS\/\]NAME:SETTING=VALUE/ });
});

test('fuzzed manifests give objects or messages, and never throw', () => {
  const job = { name: 'f', folder: ROOT, allowExec: true, maxAliasValues: 1000, inFolder: false, known: [] };
  const survives = (text) => {
    const entries = [...readManifest(Buffer.from(text), job)];
    for (const entry of entries) if (entry.type === 'error') match(entry.text, /^f(:\d+)?: ./);
    const objects = entries.flatMap(({ object }) => object ?? []);
    ok(
      [...buildLocalState({ flagServices: [], endpointFlags: [], overrides: new Map(), objects }, asWritten)].every(
        (bytes = 0) => bytes >= 0,
      ),
    );
  };
  const source = readFileSync(`${ROOT}test/fixtures/kubectl-get.yaml`, 'utf8');
  const splice = fc.tuple(
    fc.nat(source.length),
    fc.nat(30),
    fc.string({ unit: fc.constantFrom(...':-[]{}&*!|>"\n\t <#0a') }),
  );
  fc.assert(
    fc.property(splice, ([at, cut, text]) => survives(source.slice(0, at) + text + source.slice(at + cut))),
    { seed: 4, numRuns: 200 },
  );

  const paths = (value, path) => [
    path,
    ...(value && typeof value === 'object'
      ? Object.keys(value).flatMap((key) => paths(value[key], [...path, key]))
      : []),
  ];
  const tree = parseYaml(source);
  const graft = (path, value) => {
    const copy = structuredClone(tree);
    path.slice(0, -1).reduce((at, key) => at[key], copy)[path.at(-1)] = value;
    survives(JSON.stringify(copy));
  };
  fc.assert(fc.property(fc.constantFrom(...paths(tree, []).slice(1)), fc.jsonValue({ maxDepth: 2 }), graft), {
    seed: 5,
    numRuns: 600,
  });
});

test('fuzzed flags give options or one clear line', async () => {
  const pieces = [
    'web',
    '/',
    ':',
    '=',
    ',',
    'http://',
    'https://',
    '127.0.0.1',
    '[',
    ']',
    '::1',
    '80',
    '0',
    '-',
    's',
    'Ki',
    '.',
    '%',
    '\n',
    'host',
    '@',
    'off',
  ];
  const text = fc.array(fc.constantFrom(...pieces), { maxLength: 8 }).map((parts) => parts.join(''));
  const names = [
    'service',
    'set',
    'listen',
    'adminListen',
    'externalUrl',
    'trustedProxies',
    'connectTimeout',
    'maxHeaderSize',
    'maxConnections',
  ];
  const check = (name, value) =>
    stateOf({ [name]: value }).then(ok, (error) =>
      ok(error instanceof ConfigError && /^--[^\n]+$/.test(error.message), error),
    );
  await fc.assert(fc.asyncProperty(fc.constantFrom(...names), text, check), { seed: 6, numRuns: 3000 });
});
