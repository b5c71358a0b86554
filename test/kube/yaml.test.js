// What kubectl takes of YAML and JSON, the gateway takes, with the same result.
import { deepEqual, equal, match } from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { test } from 'node:test';
import fc from 'fast-check';
import { parseDocuments, splitDocuments } from '../../dist/discovery/manifests/documents.js';
import { readManifest } from '../../dist/discovery/manifests/manifest.js';
import { readKubeconfig, saveProviderConfig } from '../../dist/kube/kubeconfig.js';
import { run, slashgate } from '../support/cli.js';
import { needing } from '../support/programs.js';
import { service, tempFile } from '../support/rig.js';

const HEAD = 'apiVersion: v1\nkind: ConfigMap\nmetadata: {name: a}\n';
const serviceYaml = (name, spec = '  ports: [{port: 80}]\n') =>
  `apiVersion: v1\nkind: Service\nmetadata:\n  name: ${name}\nspec:\n${spec}`;
const serviceJson = (name, port = 80) => JSON.stringify(service(name, { ports: [{ port }] }), null, 1);

const dataIn = (text) =>
  [...splitDocuments(text)].flatMap((part) =>
    parseDocuments('f', part, { added: 0, max: 1000 }).map(({ value }) => value.data),
  );

/** Each service as `name:ports@line`, and each message. */
function read(text) {
  const job = { name: 'f', folder: '.', namespace: 'default', maxAliasValues: 1000, known: [] };
  return [...readManifest(Buffer.from(text), job)].flatMap(({ type, object, line, text: message }) => {
    if (object) return `${object.name}:${object.ports.map(({ port }) => port)}@${line}`;
    return message ? `${type} ${message}` : [];
  });
}

async function kubectlAgrees(t, text, expected) {
  await t.test('kubectl agrees', needing('kubectl'), async (t) => {
    const command = ['kubectl', 'patch', '--local', '--type=merge', '-p={}', '-o=jsonpath={.data}{"\\n"}'];
    const env = { KUBECONFIG: tempFile(t, 'config', '') };
    const { out, err } = await run(t, [...command, '-f', tempFile(t, 'm.yaml', text)], { env });
    equal(err, '');
    deepEqual(out.trim().split('\n').map(JSON.parse), expected);
  });
}

test('forms that YAML 1.2 forbids, or means otherwise', async (t) => {
  const rows = [
    ['  a: [\n  b,\nc\n  ]\n  d: e', { a: ['b', 'c'], d: 'e' }],
    [
      '  a: {b:\nc, d: [e\nf, "g\nh"]} # i\n  j: |\n    k\n  l: m',
      { a: { b: 'c', d: ['e f', 'g h'] }, j: 'k\n', l: 'm' },
    ],
    ['  a: "one\ntwo\\\nthree\n\nb: c"\n  d: e', { a: 'one twothree\nb: c', d: 'e' }],
    ["- 'it''\n''s'\n- a: 'b\n# c'\n  d: e", ["it' 's", { a: 'b # c', d: 'e' }]],
    ['  "a": |\n    "b\n    [c\n  d: "e\\"\nf"', { a: '"b\n[c\n', d: 'e" f' }],
    ['  a: !!binary Y2Fmw6k=\n  b: !!binary |\n    aG\n    k=', { a: 'café', b: 'hi' }],
    ['  a: {b: c}\n  a: {d: e}', { a: { d: 'e' } }],
    ['  a: "b"# c\n  d: [e]# f', { a: 'b', d: ['e'] }],
    [`  a: "it\\'s \\\\'"\n  b: c`, { a: "it's \\'", b: 'c' }],
    ['  a: [cat, -]\n  b: {c: -, d: e}', { a: ['cat', '-'], b: { c: '-', d: 'e' } }],
    [
      '  a: |\n    Note:\u00a0b\n    \u00a0c: d\n  e: "f\n\u00a0g: h"',
      { a: 'Note:\u00a0b\n\u00a0c: d\n', e: 'f \u00a0g: h' },
    ],
  ];
  const text = rows.map(([data]) => `${HEAD}data:\n${data}\n`).join('---# Source: a.yaml\n');
  const expected = rows.map(([, data]) => data);
  deepEqual(dataIn(text), expected);
  await kubectlAgrees(t, text, expected);
});

test('no indentation inside brackets and quotes changes a value', async (t) => {
  const gap = fc.nat(8).map((spaces) => `\n${' '.repeat(spaces)}`);
  const space = fc.oneof(
    fc.constant(' '),
    gap,
    gap.map((text) => ` # ]"${text}`),
  );
  const words = fc.tuple(fc.constantFrom('a', 'b]', '{c', '#d', 'e:', '- f'), gap, fc.constantFrom('g', '}h', '# i'));
  const quoted = fc
    .tuple(fc.constantFrom('"', "'"), words)
    .map(([quote, [a, between, b]]) => ({ text: quote + a + between + b + quote, value: `${a} ${b}` }));
  const { collection } = fc.letrec((tie) => ({
    member: fc.oneof({ maxDepth: 3 }, fc.constant({ text: 'word', value: 'word' }), quoted, tie('collection')),
    collection: fc
      .tuple(fc.boolean(), fc.array(fc.tuple(space, tie('member'), space), { maxLength: 3 }))
      .map(([isList, all]) => {
        const texts = all.map(([before, { text }, after], i) => `${isList ? '' : `k${i}:`}${before}${text}${after}`);
        const values = all.map(([, { value }]) => value);
        return isList
          ? { text: `[${texts}]`, value: values }
          : { text: `{${texts}}`, value: Object.fromEntries(values.map((value, i) => [`k${i}`, value])) };
      }),
  }));
  const one = fc.oneof(collection, quoted);
  const samples = fc.sample(fc.tuple(one, one), { seed: 7, numRuns: 300 });
  const text = samples
    .map(([a, b]) => `${HEAD}data:\n  list:\n  - a: ${a.text}\n    b: |\n      c\n  - ${b.text}\n  d: e\n`)
    .join('---\n');
  const expected = samples.map(([a, b]) => ({ list: [{ a: a.value, b: 'c\n' }, b.value], d: 'e' }));
  deepEqual(dataIn(text), expected);
  await kubectlAgrees(t, text, expected);
});

test('lines are still counted right, and what is left open is named', () => {
  match(read(serviceYaml('web', '  ports: [\n{port: 80},\n{port: x}\n]\n')).join(), /^error f:8: spec.ports\[1\].port/);
  match(read(`${HEAD}data:\n  a: [b\n  c: d\n  e: f\n`).join(), /^error f:6: .*see that the \[ on line 5 is closed$/);
  const [error, web] = read(`${HEAD}data:\n  a: "b\n  c: d\n---\n${serviceYaml('web')}`);
  match(error, /^error f:\d: .*see that the " on line 5 is closed$/);
  equal(web, 'web:80@8');
  deepEqual(read(`${HEAD}data: !!binary a`), ['error f:4: a !!binary value must be base64']);
  match(read(`${HEAD}\u00a0\ndata: a\n`).join(), /^error f:4: has a no-break/);
});

test('the last of a repeated key counts, with a warning', async (t) => {
  const warning = (line, key) => `warning f:${line}: the key "${key}" is repeated, and only its last value counts`;
  const ports = '  ports:\n  - port: 81\n    port: 80\n';
  deepEqual(read(serviceYaml('web', ports)), [warning(8, 'port'), 'web:80@1']);
  deepEqual(read(`kind: Service\n${serviceYaml('web')}`), [warning(3, 'kind'), 'web:80@1']);
  deepEqual(read(`metadata: {labels: {}}\n${serviceYaml('web')}`), [warning(4, 'metadata'), 'web:80@1']);
  deepEqual(read(serviceJson('web').replace('"port"', '"p\\u006frt": 81,\n"port"')), [warning(15, 'port'), 'web:80@1']);
  match(read(serviceYaml('web', ports.replace('80', 'x'))).at(-1), /^error f:8: spec.ports\[0\].port/);
  deepEqual(read(`${HEAD}data: {kind: a, kind: b}`), [warning(4, 'kind')]);
  const { code, err } = await slashgate(t, ['check', '-f', '-'], { input: serviceYaml('web', ports) });
  equal(code, 0);
  match(err, /^warning: stdin:8: the key "port" is repeated/);
});

test('a key before a merge counts, with a warning that kubectl lets the merge win', () => {
  const merging = (port) => read(`a: &a {port: 81}\nb: &b {<<: *a}\n${serviceYaml('web', `  ports: [{${port}}]\n`)}`);
  deepEqual([merging('<<: *a, port: 80'), merging('<<: [*a, *b]')], [['web:80@1'], ['web:81@1']]);
  match(merging('port: 80, <<: [*b]').join(), /^warning f:8: this << brings the key "port" again.*,web:80@1$/);
});

test('a repeated key that would lose an object is an error', () => {
  const [api, web] = [serviceYaml('api'), serviceYaml('web')];
  const items = (text) => `items:\n- ${text.trim().replaceAll('\n', '\n  ')}\n`;
  for (const text of [
    api + web,
    web + web,
    HEAD + web,
    `${api}metadata: {name: web}\n`,
    `x: [&n api, &m {<<: {name: *n}}, &o {name: web}]\nkind: Service\nmetadata: *m\nmetadata: *o\n`,
    `kind: List\n${items(api)}${web}`,
    `kind: List\n${items(api)}${items(web)}`,
    `kind: List\n${items(api + web)}`,
    `${serviceJson('api').slice(0, -1)},${serviceJson('web').slice(1)}`,
    `{"kind": "List", "items": [${serviceJson('api')}], "items": []}`,
    `[${serviceJson('api').slice(0, -1)}, "kind": "ConfigMap"}]`,
  ])
    match(
      read(text).join('\n'),
      /^error f:\d+: the key "\w+" is repeated, which would lose an object; put a ---.*$/,
      text,
    );
});

test('JSON objects may follow one another', () => {
  const [api, web] = [serviceJson('api'), serviceJson('web')];
  deepEqual(read(`\n${api}\n${web}\n`), ['api:80@2', 'web:80@20']);
  deepEqual(read((api + web).replace('{}', '{"a": "} {\\""}').replaceAll('\n', '')), ['api:80@1', 'web:80@1']);
  match(read(`${api}\n${serviceJson('web', 'x')}`).at(-1), /^error f:32: spec.ports\[0\].port/);
  match(read(`${api}\n${web.slice(0, -3)}`).at(-1), /^error f:3\d: /);
  deepEqual(read(`{kind: Service, metadata: {name: web, labels: {a: '}}}{'}}, spec: {ports: [{port: 80}]}}`), [
    'web:80@1',
  ]);
});

test('what Helm says of a chart from a registry is passed over, and nothing else is', () => {
  const notes = `Pulled: registry.example/shop:0.4.0\nDigest: sha256:${'5e'.repeat(32)}\n`;
  const underscore =
    'registry.example/shop:0.4.0_1 contains an underscore.\n\nOCI artifact references (e.g. tags) and\nso on.\n';
  const chart = (name) => `---\n# Source: shop/templates/a.yaml\n${serviceYaml(name)}`;
  deepEqual(read(notes + chart('web')), ['web:80@5']);
  deepEqual(read(notes + chart('api') + notes + underscore + chart('web')), ['api:80@5', 'web:80@19']);
  match(read(`${notes}metadata: {name: api}\n${chart('web')}`)[0], /^error f:3: kind: is required/);
});

test("a number may be written in Go's other ways, but not so that it is silently octal", () => {
  const portOf = (number) => read(serviceYaml('web', `  ports: [{port: ${number}}]\n`))[0];
  for (const number of ['8_080', '0x1F90', '0o17620', '+8080', '8080.0', '8.08e+03'])
    equal(portOf(number), 'web:8080@1');
  for (const number of ['0443', '80.5', '-80', '1e9']) match(portOf(number), /must be a port number/);
});

test('a kubeconfig in such forms means the same after a token is saved in it', (t) => {
  const user = (name, body) => `- name: ${name}\n  user:\n    ${body}\n`;
  const file = tempFile(
    t,
    'config',
    `# mine\nusers:\n${user('a', `token: !!binary |\n      ${btoa('one\ntwo')}\n    as-groups: [\n"b\nc", -]`)}${user(
      'oidc',
      'auth-provider: {name: oidc, config: {\nid-token: older,\nid-token: old}}',
    )}${user('b', `auth-provider: {config: {id-token: !!binary ${btoa('old')}}}`)}`,
  );
  const before = readKubeconfig(file).users.get('a');
  deepEqual([before.token, before['as-groups']], ['one\ntwo', ['b c', '-']]);
  for (const name of ['oidc', 'b']) {
    saveProviderConfig(file, name, { 'id-token': 'new' });
    equal(readKubeconfig(file).users.get(name)['auth-provider'].config['id-token'], 'new', name);
  }
  deepEqual(readKubeconfig(file).users.get('a'), before);
  match(readFileSync(file, 'utf8'), /^# mine\n/);
});
