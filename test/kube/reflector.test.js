// What a real API server is hard to make do on cue, against a scripted one. test/system/cluster has the real one.
import { deepEqual, equal, ok, rejects } from 'node:assert/strict';
import { once } from 'node:events';
import { createServer } from 'node:https';
import { test } from 'node:test';
import { setTimeout as sleep } from 'node:timers/promises';
import { isDiallable } from '../../dist/discovery/cluster/cluster-guard.js';
import { ClusterSource } from '../../dist/discovery/cluster/cluster-source.js';
import { Reflector } from '../../dist/kube/reflector.js';
import { Table } from '../../dist/table/table.js';
import { authority } from '../support/certificates.js';
import { clusterPod, clusterService, slice } from '../support/control-plane.js';
import { rig, tempFile } from '../support/rig.js';
import { listen, until } from '../support/wire.js';

const object = (name, resourceVersion) => ({
  metadata: { namespace: 'default', name, resourceVersion },
  spec: { ports: [{ port: 80 }] },
});
const page = (names, metadata) => (reply) =>
  reply.end(JSON.stringify({ metadata, items: names.map((name) => object(name)) }));
const lines = (...events) => events.map(([type, value]) => `${JSON.stringify({ type, object: value })}\n`).join('');

test('paged lists, 429, bookmarks, 410 Gone, and a new list after each way to lose a watch', async (t) => {
  const script = [
    (reply) => reply.writeHead(429, { 'Retry-After': '1' }).end(),
    page(['a'], { continue: 'stale' }),
    (reply) => reply.writeHead(410).end('{}'),
    page(['a'], { continue: 'next' }),
    page(['b'], { resourceVersion: '5' }),
    (reply) => {
      reply.write(lines(['ADDED', object('c', '6')], ['BOOKMARK', { metadata: { resourceVersion: '9' } }]));
      setTimeout(() => reply.end(), 1000);
    },
    (reply) => reply.writeHead(429).end(),
    () => {},
    page(['b'], { resourceVersion: '3' }),
    (reply) => reply.end(),
    page(['b'], { resourceVersion: '4' }),
    (reply) => reply.write(lines(), () => reply.destroy()),
    page(['b'], { resourceVersion: '7' }),
    (reply) => reply.end(lines(['ERROR', { kind: 'Status', code: 410 }])),
    (reply) => reply.writeHead(504).end(),
    page(['b', 'd'], { resourceVersion: '20' }),
  ];
  const asked = [];
  const ca = await authority();
  const server = createServer(await ca.issue(), ({ url }, reply) => {
    const { pathname, searchParams: query } = new URL(url, 'https://localhost');
    const services = pathname.endsWith('/services');
    if (services)
      asked.push(query.has('watch') ? `watch ${query.get('resourceVersion')}` : `list ${query.get('continue')}`);
    if (services && script.length > 0) script.shift()(reply);
    else if (query.has('watch')) reply.flushHeaders();
    else page([], { resourceVersion: '1' })(reply);
  });
  const cluster = {
    server: `https://127.0.0.1:${await listen(t, server)}`,
    'certificate-authority-data': btoa(ca.cert),
  };
  const config = {
    'current-context': 'c',
    clusters: [{ name: 'c', cluster }],
    users: [{ name: 'u', user: {} }],
    contexts: [{ name: 'c', context: { cluster: 'c', user: 'u' } }],
  };
  const kubeconfig = tempFile(t, 'kubeconfig', JSON.stringify(config));
  const g = await rig(t, { cluster: true, kubeconfig, watchTimeout: '1s' });
  const names = () => `${g.gateway.services().map(({ name }) => name)}`;
  await until('the first list and watch', () => names() === 'a,b,c', 30_000);
  await until('the last list', () => names() === 'b,d' && asked.length === 17, 30_000);
  deepEqual(asked, [
    'list ',
    'list ',
    'list stale',
    'list ',
    'list next',
    'watch 5',
    'watch 9',
    'watch 9',
    'list ',
    'watch 3',
    'list ',
    'watch 4',
    'list ',
    'watch 7',
    'list ',
    'list ',
    'watch 20',
  ]);
  await rejects(rig(t, { cluster: true, kubeconfig, context: 'nope' }), /no usable context "nope"; it has c$/);
  await rejects(rig(t, { cluster: true, kubeconfig, listen: ':0' }), /beyond loopback.*--allow-unauthenticated/);
});

test('a slow failure is followed by a pause, and a collection that may not be watched is listed again', async (t) => {
  const follow = (api) => {
    const reflector = new Reflector({ api, path: '/', watchTimeoutMs: 100, onObject() {}, onStateChange() {} });
    t.after(() => reflector.stop());
    void reflector.run();
  };
  const failure = (statusCode) => Object.assign(new Error('refused'), { statusCode });
  const steps = [];
  follow({
    async get() {
      steps.push('list');
      await sleep(1000);
      setTimeout(() => steps.push('pause'), 50);
      throw failure(500);
    },
  });
  let lists = 0;
  follow({
    get: async () => ({ metadata: { resourceVersion: `${++lists}` } }),
    watch: () => Promise.reject(failure(403)),
  });
  await until('two lists of each', () => lists > 1 && steps.length > 2);
  deepEqual(steps.slice(0, 3), ['list', 'pause', 'list']);
});

test('a large list is published in small batches, none of which names a pod that is not there', async (t) => {
  const names = Array.from({ length: 500 }, (_, i) => `s${i}`);
  const ipOf = (i) => `198.19.${i >> 8}.${i & 255}`;
  const collections = {
    services: names.map((name) => clusterService(name)),
    endpointslices: names.map((name, i) => slice(name, 80, [[ipOf(i), name]])),
    pods: names.map((name, i) => clusterPod(name, ipOf(i), 80)),
  };
  for (const { metadata } of Object.values(collections).flat()) metadata.namespace = 'default';
  const api = {
    get: async (path) => ({ metadata: { resourceVersion: '1' }, items: collections[/(\w+)\?/.exec(path)[1]] }),
    watch: (_path, _query, signal) => once(signal, 'abort'),
    close() {},
  };
  const table = new Table();
  const [sizes, podless] = [[], []];
  const publish = (batch) => {
    table.apply(batch);
    sizes.push(batch.length);
    podless.push(...table.services.all().filter(({ podIds }) => !table.podById(podIds[0])));
  };
  const timing = { watchTimeoutMs: 60_000, dnsRefreshMs: 60_000 };
  const source = new ClusterSource({
    api,
    namespaces: [],
    allowedCidrs: [],
    limits: {},
    ...timing,
    publish,
    report() {},
  });
  t.after(() => source.close());
  source.start();
  await source.synced;
  deepEqual([table.services.all().length, podless], [500, []]);
  ok(Math.max(...sizes) <= 50, `${sizes}`);
});

test("a cluster's address may not be loopback or link-local in any spelling", () => {
  for (const address of [
    '127.9.9.9',
    '0.0.0.0',
    '169.254.1.1',
    '224.0.0.1',
    '239.255.255.255',
    '255.255.255.255',
    '::',
    '::1',
    '::ffff:127.0.0.1',
    '::ffff:a9fe:101',
    'FE80::1',
    'fe80::1%lo',
    'localhost',
    '127.1',
  ]) {
    equal(isDiallable(address), false, address);
  }
  ok(['192.0.2.1', '240.0.0.1', '255.255.255.254', '2001:db8::1'].every(isDiallable));
});
