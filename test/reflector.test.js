// What a real API server is hard to make do on cue, against a scripted one. test/cluster has the real one.
import { deepEqual, equal, ok, rejects } from 'node:assert/strict';
import { createServer } from 'node:https';
import { test } from 'node:test';
import { isDiallable } from '../dist/discovery/cluster/cluster-guard.js';
import { authority } from './support/certificates.js';
import { rig, tempFile } from './support/rig.js';
import { listen, until } from './support/wire.js';

const object = (name, resourceVersion) => ({
  metadata: { namespace: 'default', name, resourceVersion },
  spec: { ports: [{ port: 80 }] },
});
const page = (names, metadata) => (reply) =>
  reply.end(JSON.stringify({ metadata, items: names.map((name) => object(name)) }));
const lines = (...events) => events.map(([type, value]) => `${JSON.stringify({ type, object: value })}\n`).join('');

test('paged lists, 429, bookmarks, a silent watch and 410 Gone', async (t) => {
  const script = [
    (reply) => reply.writeHead(429, { 'Retry-After': '1' }).end(),
    page(['a'], { continue: 'stale' }),
    (reply) => reply.writeHead(410).end('{}'),
    page(['a'], { continue: 'next' }),
    page(['b'], { resourceVersion: '5' }),
    (reply) => reply.end(lines(['ADDED', object('c', '6')], ['BOOKMARK', { metadata: { resourceVersion: '9' } }])),
    () => {},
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
  await until('the second list', () => names() === 'b,d' && asked.length === 11, 30_000);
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
    'list ',
    'watch 20',
  ]);
  await rejects(rig(t, { cluster: true, kubeconfig, context: 'nope' }), /no usable context "nope"; it has c$/);
  await rejects(rig(t, { cluster: true, kubeconfig, listen: ':0' }), /beyond loopback.*--allow-unauthenticated/);
});

test("a cluster's address may not be loopback or link-local in any spelling", () => {
  for (const address of [
    '127.9.9.9',
    '0.0.0.0',
    '169.254.1.1',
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
  ok(['192.0.2.1', '2001:db8::1'].every(isDiallable));
});
