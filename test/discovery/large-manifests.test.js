// Manifests that are parsed in a process of their own and applied in batches. bench/reload.js times them.
import { deepEqual, equal, match, ok, rejects } from 'node:assert/strict';
import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { test } from 'node:test';
import fc from 'fast-check';
import { stringify } from 'yaml';
import { Loader } from '../../dist/discovery/local/loader.js';
import { parseDocuments } from '../../dist/discovery/manifests/documents.js';
import { readConfig } from '../../dist/runtime/read-config.js';
import { loaderOptions } from '../../dist/runtime/sources.js';
import { FREE_PORTS, serve, slashgate } from '../support/cli.js';
import { list, NS, P, pod, replaceFile, rig, service, tempFile } from '../support/rig.js';
import { Backend, response, until } from '../support/wire.js';

const times = (count, make) => Array.from({ length: count }, (_, i) => make(i)).flat();
const yaml = (objects) => objects.map((object) => stringify(object)).join('---\n');
const at = (name) => `${NS}/services/${name}/proxy/`;
const loaderOf = (filename) => new Loader(loaderOptions(readConfig({ filename })));
/** Services `s0`, `s1`…, each with one pod whose name begins with `prefix`. */
const fleet = (count, port, prefix = 'p', container = {}) =>
  times(count, (i) => [service(`s${i}`), pod(`${prefix}${i}`, port, container, { app: `s${i}` })]);

for (const workers of [1, 2]) {
  test(`every service moves to a new pod, and no request is lost or goes back (--workers ${workers})`, async (t) => {
    const [old, fresh] = await Promise.all(
      ['old', 'new'].map((body) => Backend.start(t, { answer: response('200 OK', [], body) })),
    );
    const g = await rig(t, { objects: fleet(600, old.port), workers });
    const ask = (i) => fetch(g.url + at(`s${i}`), { method: 'POST' }).then((reply) => reply.text());
    let reloading = true;
    const histories = [0, 300, 599].map(async (i) => {
      const seen = new Set();
      while (reloading) seen.add(await ask(i));
      return [...seen.add(await ask(i))];
    });
    await ask(0);
    await g.save(fleet(600, fresh.port, 'q')).finally(() => (reloading = false));
    deepEqual([await ask(599), (await g.send(`${NS}/pods/p599/proxy/`)).status], ['new', 404]);
    for (const history of await Promise.all(histories)) deepEqual(history, ['old', 'new']);
  });
}

test('a file that grows large changes nothing about the objects that it had', async (t) => {
  const backend = await Backend.start(t);
  const probed = { readinessProbe: { httpGet: { path: '/ready' } }, lifecycle: { postStart: { httpGet: {} } } };
  const objects = [service(), pod('web-0', backend.port, probed)];
  const g = await rig(t, { objects, backend });
  await g.untilPod('web-0', 'Ready');
  await g.save([...objects, ...fleet(100, backend.port)]);
  await g.untilEvent('Reloaded', /with 200 changes/);
  equal(backend.seen.length, 2);
});

test('a fault deep in a large file is named with its line', async (t) => {
  for (const write of [yaml, list]) {
    const objects = fleet(200, 1);
    const lineOf = (text, word) => text.split('\n').findLastIndex((line) => line.includes(word)) + 1;
    const load = (text) => loaderOf(tempFile(t, 'm', text)).load();
    const wrong = write([...objects, service('last', { sessionAffinity: 'Sticky' })]);
    await rejects(load(wrong), { message: new RegExp(`m:${lineOf(wrong, 'Sticky')}: .*sessionAffinity: must be`) });
    const twice = write([...objects, service('s0')]);
    const line = lineOf(twice, 'apiVersion') - (write === list ? 1 : 0);
    await rejects(load(twice), { message: new RegExp(`m:${line}: .*s0 is already defined at .*m:[15]$`) });
  }
});

test('lines in JSON are those that the YAML parser finds', () => {
  const paths = (value, path) => [
    path,
    [...path, 'absent'],
    ...(value && typeof value === 'object'
      ? Object.keys(value).flatMap((key) => paths(value[key], [...path, Array.isArray(value) ? Number(key) : key]))
      : []),
  ];
  const agree = (value, indent) => {
    const text = `\n${JSON.stringify({ value }, null, indent)}`;
    const [asJson, asYaml] = [true, false].map(
      (mayBeJson) => parseDocuments('f', { text, line: 1, mayBeJson }, { added: 0, max: 0 })[0],
    );
    for (const path of paths(value, ['value'])) equal(asJson.lineOf(path), asYaml.lineOf(path), `${path}`);
  };
  const stringUnit = fc.constantFrom(...'a"\\{}[],:\n ');
  fc.assert(fc.property(fc.jsonValue({ stringUnit, maxDepth: 4 }), fc.nat(2), agree), { seed: 7, numRuns: 300 });
});

test('only edited documents are parsed again, and the outcome is that of a first load', async (t) => {
  const filename = tempFile(t, 'm.yaml', '');
  const documents = [
    ...fleet(3, 1).map((object) => stringify(object)),
    stringify({ kind: 'List', items: [service('a'), service('b')] }),
    stringify(pod('bare', 1, {}, { address: undefined })).replace(/ +slashgate.*\n/, ''),
    'kind: ConfigMap\ndata:\n  text: |\n    ---\n    kind: Service\n',
    '# a comment\n\n',
    'kind: [\n',
  ];
  const outcomeOf = (loading) =>
    loading.then(
      ({ objects, warnings, manifests }) => {
        const file = manifests.get(filename);
        return { objects, warnings, hasList: file.hasList, places: objects.map((_, i) => file.placeOf(i)) };
      },
      (error) => error.problems,
    );
  const write = (some) => writeFileSync(filename, some.map((text) => `---\n${text}`).join(''));
  const loader = loaderOf(filename);
  const agree = async (first, second) => {
    write(first);
    const before = await loader.load();
    write(second);
    const again = await outcomeOf(loader.load(before));
    deepEqual(again, await outcomeOf(loaderOf(filename).load()));
    for (const object of again.objects ?? []) {
      const earlier = before.objects.find(({ name }) => name === object.name);
      if (earlier && object.name !== 'bare') equal(object, earlier);
    }
  };
  const edited = fc.array(fc.constantFrom(...documents), { maxLength: 5 });
  await fc.assert(fc.asyncProperty(fc.shuffledSubarray(documents.slice(0, -1)), edited, agree), {
    seed: 8,
    numRuns: 80,
  });
});

const TOO_LARGE = {
  'one YAML document': [/parsing it would take/, () => `kind: ConfigMap\ndata:\n${'- [a, b]\n'.repeat(400_000)}`],
  'JSON that is all brackets': [/parsing it would take/, () => `[${'[{}],'.repeat(3_000_000)}[]]`],
  'many ports on many pods': [
    /services and pods would take/,
    () =>
      list([
        service('web', { ports: times(2000, (i) => ({ name: `p${i}`, port: i + 1 })) }),
        ...times(500, (i) => pod(`p${i}`, 1)),
      ]),
  ],
  'a short file with a great many probes': [
    /services and pods would take/,
    () => {
      const address = times(250, (i) => `127.0.0.${i + 1}`).join();
      const containers = times(100, (i) => ({ name: `c${i}`, readinessProbe: { tcpSocket: { port: 1 } } }));
      return list([pod('many', 1, {}, { address, containers })]);
    },
  ],
};

for (const [what, [cause, write]] of Object.entries(TOO_LARGE)) {
  test(`what does not fit in memory is refused by a reload, a start and a check: ${what}`, async (t) => {
    const env = { NODE_OPTIONS: '--max-old-space-size=80' };
    const message = new RegExp(`${cause.source} more memory than a heap of 80 MiB allows`);
    const backend = await Backend.start(t);
    const good = [service(), pod('web-0', backend.port)];
    const file = tempFile(t, 'm.yaml', list(good));
    const g = await serve(t, ['-f', file], { env, backend });
    replaceFile(file, write());
    await g.child.untilOutput(message, 60_000);
    equal((await g.send(`${P}/`)).status, 200);
    for (const command of [['check'], ['serve', ...FREE_PORTS]]) {
      const { code, err } = await slashgate(t, [...command, '-f', file], { env });
      equal(code, 1);
      match(err, message);
    }
    replaceFile(file, list([...good, ...fleet(100, backend.port)]));
    await g.untilStatus(at('s99'), 200);
  });
}

test('the limit is one endpoint, pod or probe for each 8 KiB of heap', async (t) => {
  const env = { NODE_OPTIONS: '--max-old-space-size=96' };
  const probes = (name, count) => {
    const address = times(count, (i) => `127.0.0.${i + 1}`).join();
    const readinessProbe = { tcpSocket: { port: 1 }, initialDelaySeconds: 3600 };
    return list([pod(name, 1, {}, { address, containers: times(127, (i) => ({ name: `c${i}`, readinessProbe })) })]);
  };
  const check = (count) => slashgate(t, ['check', '-f', tempFile(t, 'm.json', probes('a', count))], { env });
  equal((await check(96)).code, 0);
  match((await check(97)).err, /a heap of 96 MiB allows .*: the limit is 12288 endpoints, pods and probes/);
});

const childrenFile = (pid) => `/proc/${pid}/task/${pid}/children`;
const skip = !existsSync(childrenFile(process.pid)) && 'it needs Linux';

test('a parser that is killed fails only its reload, and none outlives its use', { skip }, async (t) => {
  const g = await rig(t, { objects: [service()] });
  const children = () => readFileSync(childrenFile(process.pid), 'utf8').split(' ').filter(Boolean).map(Number);
  const others = children();
  const parser = () => children().find((pid) => !others.includes(pid));
  const large = fleet(300, 1);
  const refused = rejects(g.save(large), /manifests.json: the process that parses it failed: SIGKILL/);
  process.kill(await until('the parser', parser), 'SIGKILL');
  await refused;
  await g.gateway.reload();
  equal(g.gateway.services().length, 300);
  await until('the parser to end', () => !parser());

  const cutShort = g.save([...large, service('late')]);
  await until('the next parser', parser);
  await Promise.all([g.gateway.close(), cutShort]);
  await until('that one to end', () => !parser());
  ok(g.gateway.services().every(({ name }) => name !== 'late'));
});

test('a large file loads with the reports that `node --watch` asks of every child', async (t) => {
  const backend = await Backend.start(t);
  const file = tempFile(t, 'large.json', list(fleet(300, backend.port)));
  const g = await serve(t, ['-f', file, '--workers', '2'], { env: { WATCH_REPORT_DEPENDENCIES: '1' } });
  await g.untilStatus(at('s299'), 200);
});
