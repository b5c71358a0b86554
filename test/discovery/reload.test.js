import { deepEqual, equal, match, rejects } from 'node:assert/strict';
import { appendFileSync, mkdirSync, renameSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { LocalSource } from '../../dist/discovery/local/local-source.js';
import { readConfig } from '../../dist/runtime/read-config.js';
import { loaderOptions } from '../../dist/runtime/sources.js';
import { serve } from '../support/cli.js';
import { list, NS, P, pod, replaceFile, rig, service, tempFile, tempFolder } from '../support/rig.js';
import { Backend, until } from '../support/wire.js';

const HOOKS = {
  lifecycle: { postStart: { httpGet: { path: '/postStart' } }, preStop: { httpGet: { path: '/preStop' } } },
};
const added = (port) => service('added', { type: 'ExternalName', externalName: 'localhost', ports: [{ port }] });
const ADDED = `${NS}/services/added/proxy/`;

async function running(t) {
  const backend = await Backend.start(t);
  const objects = [service(), pod('web-0', backend.port, HOOKS)];
  const g = await rig(t, { objects, backend });
  await g.untilPod('web-0', 'Ready');
  return Object.assign(g, { objects });
}

test('a change is picked up after a write in place, and after each rename', async (t) => {
  const g = await running(t);
  writeFileSync(g.file, list([...g.objects, added(g.backend.port)]));
  await g.untilStatus(ADDED, 200);
  replaceFile(g.file, list(g.objects));
  await g.untilStatus(ADDED, 404);
  replaceFile(g.file, list([...g.objects, added(g.backend.port)]));
  await g.untilStatus(ADDED, 200);
  deepEqual([g.backend.hits('/postStart').length, g.backend.hits('/preStop').length], [1, 0]);
});

test("a ConfigMap's symlink swap is picked up", async (t) => {
  const [backend, folder] = [await Backend.start(t), tempFolder(t)];
  const publish = (version, objects) => {
    mkdirSync(join(folder, version));
    writeFileSync(join(folder, version, 'm.yaml'), list(objects));
    symlinkSync(version, join(folder, '..data_tmp'));
    renameSync(join(folder, '..data_tmp'), join(folder, '..data'));
  };
  publish('..1', []);
  symlinkSync('..data/m.yaml', join(folder, 'm.yaml'));
  const gateways = [await rig(t, { filename: folder }), await rig(t, { filename: join(folder, 'm.yaml') })];
  publish('..2', [added(backend.port)]);
  for (const g of gateways) equal((await g.untilStatus(ADDED, 200)).body, 'ok');
});

/** Follows one file, and holds a doubtful change back for ever. `cutTo` resolves once it has judged the new text. */
async function holding(t, text, options) {
  const filename = tempFile(t, 'm.yaml', text);
  const [published, reasons] = [[], []];
  const source = new LocalSource({
    ...loaderOptions(readConfig({ filename })),
    dnsRefreshMs: 60_000,
    holdMs: Number.POSITIVE_INFINITY,
    report: ({ reason }) => reasons.push(reason),
    publish: (changes) => published.push(...changes),
    ...options,
  });
  t.after(() => source.close());
  await source.prepare();
  await source.start();
  published.length = 0;
  const cutTo = (start) => {
    replaceFile(filename, start);
    return until('the file to be read', () => reasons.find((reason) => reason.startsWith('Reload')));
  };
  return { source, filename, published, reasons, cutTo };
}

test('a half-written file that is valid so far removes nothing', async (t) => {
  const documents = [service(), pod('web-0', 1), added(1)].map((object) => `---\n${JSON.stringify(object)}\n`);
  const { filename, published, cutTo } = await holding(t, documents[0] + documents[1]);
  deepEqual([await cutTo(documents[0]), published], ['ReloadDelayed', []]);
  appendFileSync(filename, documents.slice(1).join(''));
  await until('the whole file', () => published.length > 0);
  deepEqual(
    published.map(({ kind, name }) => [kind, name]),
    [['service', 'added']],
  );
});

test('a file cut inside its last value is not applied while it may still be growing', async (t) => {
  const text = `kind: Service\nmetadata: {name: web}\nspec:\n  type: ExternalName\n  externalName: localhost\n  ports:\n  - port: 8080`;
  const { published, cutTo } = await holding(t, text);
  deepEqual([await cutTo(text.slice(0, -2)), published], ['ReloadDelayed', []]);
});

test('a new DNS answer does not wait for a change that is held back', async (t) => {
  let answer = ['127.0.0.1'];
  const objects = [service(), pod('web-0', 1, {}, { address: 'web.test' })];
  const options = { lookup: async () => answer, dnsRefreshMs: 10 };
  const { published, cutTo } = await holding(t, list([...objects, added(1)]), options);
  equal(await cutTo(list(objects)), 'ReloadDelayed');
  answer = ['127.0.0.2'];
  await until('the new address', () => published.length > 0);
  deepEqual(
    published.map((change) => `${change.id ?? change.name} ${change[change.kind] ? 'set' : 'removed'}`),
    ['default/web-0@127.0.0.2 set', 'web set', 'default/web-0@127.0.0.1 removed'],
  );
});

/** The pod's name moves to 127.0.0.2, and the refresh that `ask` sets off finds no room in the heap. */
async function afterFailedRefresh(t, options, ask) {
  let answer = ['127.0.0.1'];
  const objects = [service(), pod('web-0', 1, HOOKS, { address: 'web.test' })];
  const following = await holding(t, list(objects), { lookup: async () => answer, ...options });
  const { NODE_OPTIONS = '' } = process.env;
  process.env.NODE_OPTIONS = '--max-old-space-size=1';
  answer = ['127.0.0.2'];
  ask?.();
  await until('the failure', () => following.reasons.includes('LookupFailed')).finally(() =>
    Object.assign(process.env, { NODE_OPTIONS }),
  );
  deepEqual(following.published, []);
  return following;
}

const LEFT_DNS = { kind: 'pod', id: 'default/web-0@127.0.0.1', skipPreStop: true };

test('a DNS answer that could not be published is tried again, though it does not change again', async (t) => {
  const { published } = await afterFailedRefresh(t, { dnsRefreshMs: 10 });
  await until('the new address', () => published.length > 0);
  deepEqual(published.at(-1), LEFT_DNS);
});

test('an address that has left DNS gets no preStop when a reload is the first to say so', async (t) => {
  t.mock.timers.enable({ apis: ['setInterval'] });
  const { source, published } = await afterFailedRefresh(t, {}, () => t.mock.timers.tick(60_000));
  await source.reload();
  deepEqual(published.at(-1), LEFT_DNS);
});

test('a bad, empty or vanished file keeps the last good state, with an event and no preStop', async (t) => {
  const g = await running(t);
  for (const [spoil, message] of [
    [() => writeFileSync(g.file, list([added(1), service('Bad')])), /manifests.json:\d+: items\[1\].metadata.name/],
    [() => writeFileSync(g.file, '# nothing\n'), /the file is empty/],
    [() => writeFileSync(g.file, 'apiVersion: v1\nkind: Serv'), /the file is empty/],
    [() => rmSync(g.file), /no such file/],
  ]) {
    spoil();
    await g.untilEvent('ReloadFailed', message);
    await rejects(g.gateway.reload(), { message });
    deepEqual([(await g.send(`${P}/`)).status, (await g.send(ADDED)).status], [200, 404]);
  }
  deepEqual([await g.metric('slashgate_last_reload_successful'), g.backend.hits('/preStop')], [0, []]);
  await g.save([]);
  await g.backend.untilHit('/preStop');
  equal(await g.metric('slashgate_last_reload_successful'), 1);
});

test('a file that leaves a folder takes its pods along without preStop, unless it was the last', async (t) => {
  const [backend, folder] = [await Backend.start(t), tempFolder(t)];
  writeFileSync(join(folder, 'service.yaml'), list([service()]));
  writeFileSync(join(folder, 'pod.yaml'), list([pod('web-0', backend.port, HOOKS)]));
  const g = await rig(t, { filename: folder });
  rmSync(join(folder, 'pod.yaml'));
  await g.gateway.reload();
  await g.untilEvent('Draining', /no preStop/);
  rmSync(join(folder, 'service.yaml'));
  await rejects(g.gateway.reload(), /all others are gone/);
  deepEqual([(await g.send(`${P}/`)).status, backend.hits('/preStop')], [503, []]);
});

test('edited probes take over without a gap in traffic, and no hook runs', async (t) => {
  const g = await running(t);
  await g.save([
    service(),
    pod('web-0', g.backend.port, { ...HOOKS, readinessProbe: { httpGet: { path: '/ready' }, initialDelaySeconds: 1 } }),
  ]);
  equal((await g.send(`${P}/x`)).status, 200);
  await g.backend.untilHit('/ready');
  deepEqual(
    g.backend.seen.map(({ target }) => target),
    ['/postStart', '/x', '/ready'],
  );
});

test('SIGHUP reloads', async (t) => {
  const g = await serve(t, ['-f', tempFile(t, 'm.json', list([service()]))]);
  g.child.kill('SIGHUP');
  match((await g.untilEvent('Reloaded')).message, /0 changes/);
});

test('DNS names are followed: a timeout keeps the last answer, and "no such name" ends it without preStop', async (t) => {
  const backend = await Backend.start(t);
  let answer = ['127.0.0.1', '::1'];
  const lookup = async () => {
    if (typeof answer === 'string') throw Object.assign(new Error(answer), { code: answer });
    return answer;
  };
  const objects = [service(), pod('web', backend.port, HOOKS, { address: 'web.test' })];
  const g = await rig(t, { objects, backend, lookup, dnsRefreshInterval: '10ms' });
  const names = async () =>
    `${(await g.admin('/api/v1/pods')).items.map(({ metadata, state }) => `${metadata.name} ${state}`)}`;
  await until('one pod', async () => (await names()) === 'web Ready');
  answer = ['127.0.0.2', '127.0.0.1'];
  await until('two pods', async () => (await names()) === 'web-127.0.0.1 Ready,web-127.0.0.2 Starting');
  answer = 'EAI_AGAIN';
  await g.untilEvent('LookupFailed', /last answer for "web.test" is kept/);
  equal((await g.send(`${P}/x`)).status, 200);
  answer = 'ENOTFOUND';
  match((await g.untilStatus(`${P}/x`, 503)).json().message, /the name "web.test" does not resolve/);
  deepEqual([backend.hits('/postStart').length, backend.hits('/preStop').length], [1, 0]);
});
