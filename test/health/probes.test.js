import { deepEqual, equal, match, ok } from 'node:assert/strict';
import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { setTimeout as sleep } from 'node:timers/promises';
import grpc from '@grpc/grpc-js';
import { HealthImplementation } from 'grpc-health-check';
import { runProbe } from '../../dist/health/run-probe.js';
import { readConfig } from '../../dist/runtime/read-config.js';
import { Replica } from '../../dist/runtime/replica.js';
import { authority } from '../support/certificates.js';
import { NS, P, pod, rig, service, tempFolder } from '../support/rig.js';
import { Backend, CHUNKED, chunk, response, responseHead, SWITCH, UPGRADE, until } from '../support/wire.js';

/** A backend whose status for each path the test sets, behind a pod with this container. */
async function probed(t, container, { statuses = {}, options, answer, ...spec } = {}) {
  const byPath = (_, request) => (request.get('upgrade') ? SWITCH : response(`${statuses[request.target] ?? 200} X`));
  const backend = await Backend.start(t, { answer: answer ?? byPath });
  const objects = [
    service(),
    pod('web-0', backend.port, typeof container === 'function' ? container(backend.port) : container, spec),
  ];
  return Object.assign(await rig(t, { objects, backend, ...options }), { statuses });
}

const get = (path, timing = {}) => ({ httpGet: { path }, periodSeconds: 1, ...timing });
const firstResult = (g) =>
  until('a result', async () => (await g.admin(`/api/v1${NS}/pods/web-0`)).containers[0].probes[0].recent[0]);

test('hooks and probes build the same request', async (t) => {
  const httpHeaders = [
    ['X-A', '1'],
    ['x-a', 'é'],
    ['accept', 'text/plain'],
    ['Host', 'app.test'],
  ].map(([name, value]) => ({ name, value }));
  for (const path of ['preStop?a=1', '/preStop?a=1', '//x/../preStop?a=1#fragment']) {
    const action = { httpGet: { path, httpHeaders } };
    const g = await probed(t, { readinessProbe: action, lifecycle: { postStart: action, preStop: action } });
    await g.untilPod('web-0', 'Ready');
    await g.save([service()]);
    await g.backend.untilHit('/preStop?a=1', 3);
    const request = (agent) => [
      'GET /preStop?a=1 HTTP/1.1',
      'Host: app.test',
      'Connection: close',
      `User-Agent: kube-${agent}/1.34`,
      'X-A: 1',
      'x-a: \xc3\xa9',
      'accept: text/plain',
    ];
    deepEqual(
      g.backend.seen.map(({ line, lines }) => [line, ...lines]),
      ['lifecycle', 'probe', 'lifecycle'].map(request),
    );
    equal(g.backend.peers.length, 3);
  }
});

test('a failure says whether it matters', async (t) => {
  const g = await probed(t, { livenessProbe: get('/live') }, { statuses: { '/live': 503 } });
  const { client } = await g.send(`${P}/ws`, { headers: UPGRADE });
  await g.untilEvent('Ejected', /Liveness probe failed \(3\/3\)/);
  await client.untilClosed();
  await until('a repeat', async () => (await g.events('Unhealthy')).at(-1).count === 2);
  const cause = 'HTTP probe failed with statuscode: 503';
  deepEqual(
    (await g.events('Unhealthy')).map(({ message }) => message),
    [
      `Liveness probe failed (1/3, will be ignored): ${cause}`,
      `Liveness probe failed (2/3, will be ignored): ${cause}`,
      `Liveness probe failed (3/3): ${cause}`,
    ],
  );
  match(
    (await g.send(`${P}/`)).json().message,
    /^no endpoints available for service "web:http": pod "web-0" .*Liveness probe failed \(3\/3\): HTTP/,
  );
  ok(g.logs.some(({ level, reason }) => level === 'warn' && reason === 'Unhealthy'));
  g.statuses['/live'] = 200;
  await g.untilStatus(`${P}/`, 200);
  const series =
    'prober_probe_total{probe_type="Liveness",result="failed",container="main",pod="web-0",namespace="default"}';
  ok((await g.metric(series)) >= 4 && (await g.metric('prober_probe_duration_seconds_count')) >= 5);
});

test('a probe may name the containerPort explicitly, by number or name, or leave it out', async (t) => {
  for (const port of [(number) => number, String, () => 'app', () => undefined]) {
    const g = await probed(t, (number) => ({ readinessProbe: { httpGet: { path: '/ready', port: port(number) } } }));
    equal((await firstResult(g)).statusCode, 200);
  }
});

test('tcpSocket.host and httpGet.host choose the address dialled', async (t) => {
  const container = {
    readinessProbe: { tcpSocket: { host: 'localhost' } },
    livenessProbe: { httpGet: { host: '127.0.0.1', path: '/live' } },
  };
  const g = await probed(t, container, { address: '127.0.0.2' });
  await Promise.all([g.untilPod('web-0', 'Ready'), g.backend.untilHit('/live')]);
  const [readiness, liveness] = (await g.admin(`/api/v1${NS}/pods/web-0`)).containers[0].probes;
  match(readiness.description, /^tcp-socket localhost:\d+ delay=0s/);
  match(liveness.description, /^http-get http:\/\/127.0.0.1:\d+\/live /);
});

test('readiness drives routing, and a pod starts unready', async (t) => {
  const g = await probed(
    t,
    { readinessProbe: get('/ready', { failureThreshold: 1 }) },
    { statuses: { '/ready': 500 } },
  );
  await g.gateway.ready;
  deepEqual([(await g.send(`${P}/`)).status, (await g.send(`${NS}/pods/web-0/proxy/`)).status], [503, 200]);
  g.statuses['/ready'] = 200;
  const { client, seen } = await g.untilStatus(`${P}/ws`, 200).then(() => g.send(`${P}/ws`, { headers: UPGRADE }));
  g.statuses['/ready'] = 500;
  await g.untilStatus(`${P}/`, 503);
  client.write('still open');
  await until('the tunnel to carry on', () => g.backend.hits('/ws').at(-1).peer.text === 'still open');
  ok(seen && (await g.events('Ready')).length === 1 && (await g.events('NotReady')).length === 1);
});

test('a startup probe holds back the others, which then run at once', async (t) => {
  const container = {
    startupProbe: get('/start', { failureThreshold: 1 }),
    readinessProbe: get('/ready', { periodSeconds: 999 }),
    livenessProbe: get('/live', { periodSeconds: 999 }),
  };
  const g = await probed(t, container, { statuses: { '/start': 500 } });
  await g.untilPod('web-0', 'Ejected');
  deepEqual(new Set(g.backend.seen.map(({ target }) => target)), new Set(['/start']));
  g.statuses['/start'] = 200;
  await Promise.all([g.untilPod('web-0', 'Ready'), g.backend.untilHit('/live')]);
});

test('/readyz waits for the first round of probes', async (t) => {
  const g = await probed(t, { readinessProbe: get('/ready', { timeoutSeconds: 30 }) }, { answer: () => {} });
  const { peer } = await g.backend.untilHit('/ready');
  match((await g.send('/readyz')).json().message, /first round of probes/);
  peer.write(response('500 Oops'));
  await g.gateway.ready;
  equal((await g.send('/readyz')).status, 200);
});

test('an empty Accept or User-Agent removes it', async (t) => {
  const g = await probed(t, {
    readinessProbe: { httpGet: { httpHeaders: [{ name: 'ACCEPT', value: '' }, { name: 'user-agent' }] } },
  });
  deepEqual((await g.backend.untilHit('/')).lines, [`Host: ${g.backend.address}`, 'Connection: close']);
});

test('redirects are followed on the same host; the tenth fails; another host is a warning', async (t) => {
  const other = await Backend.start(t);
  const to = (location) => response('302 Found', [`Location: ${location}`]);
  const outcome = async (answer) => {
    const g = await probed(t, { readinessProbe: { httpGet: { path: '/a/0' } } }, { answer });
    return { ...(await firstResult(g)), g };
  };
  const chain =
    (last) =>
    (_, { target }) =>
      target === `/a/${last}` ? response('200 OK') : to(Number(target.slice(3)) + 1);
  equal((await outcome(chain(9))).result, 'success');
  equal((await outcome(chain(10))).message, 'stopped after 10 redirects');
  deepEqual([(await outcome(to(`${other.url}//b`))).result, other.seen[0].target], ['success', '/b']);
  equal((await outcome(response('304 Not Modified'))).result, 'warning');
  const { g } = await outcome(to(`http://localhost:${other.port}/login?state=secret`));
  await g.untilEvent('ProbeWarning', /^Readiness probe warning: .*"http:\/\/localhost:\d+\/login"/);
  deepEqual([other.seen.length, (await g.admin(`/api/v1${NS}/pods/web-0`)).ready], [1, true]);
});

test('the timeout covers the body, of which 10 KiB is enough', async (t) => {
  const stalled = (bytes) =>
    probed(
      t,
      { readinessProbe: { httpGet: {} } },
      { answer: responseHead('200 OK', [CHUNKED]) + chunk('x'.repeat(bytes)) },
    );
  const [short, long] = [await stalled(10), await stalled(11_000)];
  deepEqual([(await firstResult(short)).message, (await firstResult(long)).result], ['timed out after 1s', 'success']);
  await Promise.all([short, long].map(({ backend }) => backend.peers[0].untilClosed()));
});

test('HTTPS probes and hooks do not verify the certificate', async (t) => {
  const backend = await Backend.start(t, { secure: await (await authority()).issue(['elsewhere.test']) });
  const action = { httpGet: { scheme: 'HTTPS' } };
  const g = await rig(t, {
    objects: [pod('web-0', backend.port, { readinessProbe: action, lifecycle: { postStart: action } })],
  });
  await g.untilPod('web-0', 'Ready');
  equal(backend.seen.length, 2);
});

test('grpc passes only on SERVING', async (t) => {
  const server = new grpc.Server();
  const long = 'n'.repeat(200);
  new HealthImplementation({ '': 'SERVING', [long]: 'SERVING', sick: 'NOT_SERVING' }).addToServer(server);
  const bind = (on) =>
    new Promise((resolve) =>
      on.bindAsync('127.0.0.1:0', grpc.ServerCredentials.createInsecure(), (_, port) => resolve(port)),
    );
  const bare = new grpc.Server();
  const [port, barePort, { port: http1Port }] = [await bind(server), await bind(bare), await Backend.start(t)];
  t.after(() => [server, bare].map((each) => each.forceShutdown()));
  for (const [on, name, message] of [
    [port, undefined, /^$/],
    [port, long, /^$/],
    [port, 'sick', /^service unhealthy \(responded with "NOT_SERVING"\)$/],
    [port, 'nope', /knows no service "nope"/],
    [barePort, undefined, /does not implement the grpc health protocol/],
    [http1Port, undefined, /did not answer in HTTP\/2/],
  ]) {
    const g = await rig(t, { objects: [pod('web-0', on, { readinessProbe: { grpc: { service: name } } })] });
    match((await firstResult(g)).message, message);
  }
});

test('exec is skipped with a warning unless it is allowed', async (t) => {
  const mark = join(tempFolder(t), 'ran');
  const command = [process.execPath, '-e', 'fs.writeFileSync(process.argv[1], ""); process.exit(3)', mark];
  const container = { readinessProbe: { exec: { command }, timeoutSeconds: 20 } };
  const skipping = await probed(t, container);
  await skipping.untilEvent('ManifestWarning', /readinessProbe.exec: is skipped.*--allow-exec/);
  deepEqual([(await skipping.send(`${P}/`)).status, existsSync(mark)], [200, false]);
  match((await firstResult(await probed(t, container, { options: { allowExec: true } }))).message, /exited with 3$/);
  const hanging = { readinessProbe: { exec: { command: [process.execPath, '-e', 'setTimeout(() => {}, 60000)'] } } };
  equal((await firstResult(await probed(t, hanging, { options: { allowExec: true } }))).message, 'timed out after 1s');
});

test('health-path gives a --service a readiness probe', async (t) => {
  const [good, bad] = [await Backend.start(t), await Backend.start(t, { answer: response('500 Oops') })];
  const g = await rig(t, { service: `web=${good.url},${bad.url}`, set: 'web:health-path=healthz' });
  await g.gateway.ready;
  for (let i = 0; i < 4; i++) await g.send(`${P}/x`);
  deepEqual([good.hits('/x').length, bad.seen.map(({ target }) => target)], [4, ['/healthz']]);
});

/** Blocks this process, and with it the gateway. */
const stall = (ms) => Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, ms);

test("a probe whose answer comes during the gateway's own stall passes", async (t) => {
  const answer = () => {
    stall(1200);
    return response('200 OK');
  };
  const g = await probed(t, { livenessProbe: get('/live', { failureThreshold: 1, periodSeconds: 60 }) }, { answer });
  equal((await firstResult(g)).result, 'success');
});

test("a probe whose connection is made during the gateway's own stall passes", async (t) => {
  const { port } = await Backend.start(t);
  const { network } = new Replica(readConfig({ connectTimeout: '200ms' }));
  // Node runs timers of one length together, so this one brings the connection's ahead of the probe's own.
  setTimeout(() => {}, 200);
  await sleep(150);
  // The timers' turn comes next, before that of the sockets.
  await new Promise(setImmediate);
  const outcome = runProbe({ kind: 'tcpSocket', port }, '127.0.0.1', 1, { network });
  stall(1200);
  equal((await outcome).message, '');
});
