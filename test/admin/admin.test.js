import { deepEqual, equal, match, ok } from 'node:assert/strict';
import { spawnSync } from 'node:child_process';
import { once } from 'node:events';
import { test } from 'node:test';
import { WebSocket } from 'ws';
import { EventLog } from '../../dist/model/event-log.js';
import { needing } from '../support/programs.js';
import { Driver, NS, P, pod, replaceFile, rig, service, tempFile } from '../support/rig.js';
import { Backend, requestHead, UPGRADE, until } from '../support/wire.js';

const DRAIN = `/api/v1${NS}/pods/web-0/drain`;
const objects = [service(), pod('web-0', 1)];

function watch(g, options) {
  const socket = new WebSocket(`${g.adminUrl}/api/v1/events`, options);
  return once(socket, 'open').then(
    () => socket,
    ({ message }) => message,
  );
}

test('events are listed as a Kubernetes EventList, and streamed', async (t) => {
  const g = await rig(t, { objects });
  const streamed = once(await watch(g, { origin: g.adminUrl }), 'message');
  await g.admin(DRAIN, { method: 'POST', headers: { origin: g.adminUrl } });
  const { kind, items } = await g.admin('/api/v1/events');
  deepEqual([kind, items], ['EventList', [JSON.parse((await streamed)[0])]]);
  const [{ type, reason, involvedObject, count, firstTimestamp }] = items;
  deepEqual(
    [type, reason, involvedObject, count],
    ['Normal', 'Draining', { kind: 'Pod', namespace: 'default', name: 'web-0' }, 1],
  );
  ok(Date.parse(firstTimestamp));
});

test('the event store is bounded, and keeps what repeats', () => {
  const log = new EventLog();
  const report = (message) =>
    log.report({ type: 'Normal', reason: 'R', message, involvedObject: { kind: 'Pod', name: 'p' } });
  for (let i = 0; i < 3000; i++) [`${i}`, 'again'].map(report);
  deepEqual([log.list().length, log.list().at(-1).count], [1000, 3000]);
});

test('a page of another origin can neither drain a pod nor read the event stream', async (t) => {
  const g = await rig(t, { objects });
  for (const origin of [g.url, 'null', 'http://evil.test', `${g.adminUrl}.evil.test`]) {
    equal((await g.admin(DRAIN, { method: 'POST', headers: { origin } })).code, 403);
    match(await watch(g, { origin }), /403/);
    equal(
      (await fetch(`${g.adminUrl}/api/v1/events`, { headers: { origin } })).headers.get('access-control-allow-origin'),
      null,
    );
  }
  deepEqual([(await g.admin(DRAIN)).code, await g.events('Draining')], [404, []]);
});

test('an upgrade that comes before the reply to an earlier request ends only its connection', async (t) => {
  const g = await rig(t, { objects });
  const client = new Driver(g.adminUrl).connect();
  const head = (path, ...more) => requestHead('GET', path, ['Host: localhost', ...more]);
  client.write(head('/metrics') + head('/healthz', 'Connection: Upgrade', 'Upgrade: h2c'));
  await client.untilClosed();
  equal((await fetch(`${g.adminUrl}/healthz`)).status, 200);
});

test('--admin-read-only refuses writes', async (t) => {
  const g = await rig(t, { objects, adminReadOnly: true });
  for (const path of [DRAIN, DRAIN.replace('/api', '/%61pi')])
    match((await g.admin(path, { method: 'POST' })).message, /--admin-read-only/);
  equal((await g.admin('/api/v1/pods')).items[0].state, 'Ready');
});

test('--admin-token-file guards all but the health routes, and is reloaded', async (t) => {
  const adminTokenFile = tempFile(t, 'tokens', 'first\n');
  const g = await rig(t, { objects, adminTokenFile });
  const status = async (path, token) =>
    (await fetch(g.adminUrl + path, { headers: token && { authorization: `Bearer ${token}` } })).status;
  deepEqual(
    await Promise.all([
      status('/metrics'),
      status('/api/v1/pods', 'wrong'),
      status('/readyz'),
      status('/metrics', 'first'),
    ]),
    [401, 401, 200, 200],
  );
  match(await watch(g), /401/);
  replaceFile(adminTokenFile, 'second,ops,1\n');
  await until('the new token', async () => (await status('/metrics', 'second')) === 200);
  equal(await status('/metrics', 'first'), 401);
});

async function busy(t) {
  const backend = await Backend.start(t);
  const g = await rig(t, {
    backend,
    objects: [service(), pod('web-0', backend.port, { readinessProbe: { tcpSocket: {} }, name: 'a"b\\\nc' })],
  });
  await g.send(`${P}/`, { method: 'POST', headers: ['Content-Length: 5'], body: 'hello' });
  await g.send(`${P}/`, { headers: UPGRADE });
  await g.send(`${NS}/pods/web-0/proxy/`);
  await g.send('/namespaces/invented/services/invented/proxy/');
  return g;
}

test('metrics count requests, bytes, tunnels and endpoints, under names that exist', async (t) => {
  const g = await busy(t);
  const text = await (await fetch(`${g.adminUrl}/metrics`)).text();
  const web = 'namespace="default",service="web"';
  for (const line of [
    `slashgate_requests_total{${web},code="200"} 1`,
    `slashgate_requests_total{${web},code="101"} 1`,
    'slashgate_requests_total{namespace="default",service="",code="200"} 1',
    `slashgate_request_duration_seconds_count{${web}} 2`,
    `slashgate_received_bytes_total{${web}} 5`,
    `slashgate_sent_bytes_total{${web}} 2`,
    `slashgate_tunnels_open{${web}} 1`,
    `slashgate_endpoints{${web},state="ready"} 1`,
    'slashgate_refusals_total{code="404"} 1',
  ]) {
    ok(text.includes(`${line}\n`), line);
  }
  ok(!text.includes('invented') && text.includes('container="a\\"b\\\\\\nc"'));
});

test('promtool accepts the metrics', needing('promtool'), async (t) => {
  const input = await (await fetch(`${(await busy(t)).adminUrl}/metrics`)).text();
  const { status, stderr } = spawnSync('promtool', ['check', 'metrics'], { input });
  equal(status, 0, `${stderr}`);
});
