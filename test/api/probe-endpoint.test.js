import { deepEqual, equal, match, ok } from 'node:assert/strict';
import { test } from 'node:test';
import { NS, P, PROBE, pod, rig, service } from '../support/rig.js';
import { Backend, closedPort, response, until } from '../support/wire.js';

function post(g, probe, path = PROBE) {
  const body = typeof probe === 'string' ? probe : JSON.stringify(probe);
  return g.send(path, {
    method: 'POST',
    headers: ['Content-Type: application/json', `Content-Length: ${body.length}`],
    body,
  });
}

async function withPod(t, options) {
  const backend = await Backend.start(t);
  return rig(t, { backend, objects: [service(), pod('web-0', backend.port)], ...options });
}

test('GET probes every endpoint, reports each, and shows no body', async (t) => {
  const [good, bad] = [await Backend.start(t), await Backend.start(t, { answer: response('500 Oops', [], 'secret') })];
  const down = `127.0.0.1:${await closedPort()}`;
  const g = await rig(t, { service: `web=${good.url},${bad.url},http://${down}` });
  const reply = await g.send(`${PROBE}//healthz?deep=1`, { headers: ['Cookie: mine'] });
  const { endpoints, ...report } = reply.json();
  deepEqual([reply.status, report], [503, { result: 'failure', target: '/healthz?deep=1' }]);
  deepEqual(
    endpoints.map(({ address, result, statusCode, message }) => [address, result, statusCode, message]),
    [
      [good.address, 'success', 200, ''],
      [bad.address, 'failure', 500, 'HTTP probe failed with statuscode: 500'],
      [down, 'failure', undefined, `connect ECONNREFUSED ${down}`],
    ],
  );
  ok(!reply.body.includes('secret'));
  deepEqual(good.seen[0].lines, [
    `Host: ${good.address}`,
    'Connection: close',
    'User-Agent: kube-probe/1.34',
    'Accept: */*',
  ]);
});

test('it probes a pod that is not ready, and changes no readiness', async (t) => {
  const backend = await Backend.start(t);
  const readinessProbe = { tcpSocket: {}, initialDelaySeconds: 999 };
  const g = await rig(t, { objects: [service(), pod('web-0', backend.port, { readinessProbe }), service('none')] });
  deepEqual([(await g.send(PROBE)).status, (await g.send(`${P}/`)).status], [200, 503]);
  const none = await g.send(`${NS}/services/none/probe/`);
  deepEqual([none.status, none.json().result, none.json().endpoints], [503, 'failure', []]);
});

test('at most 16 endpoints are probed at a time', async (t) => {
  const backends = await Promise.all(Array.from({ length: 20 }, () => Backend.start(t, { answer: () => {} })));
  const g = await rig(t, { service: `web=${backends.map(({ url }) => url)}` });
  const hit = () => backends.flatMap(({ seen }) => seen);
  const reply = post(g, { httpGet: {}, timeoutSeconds: 10 });
  await until('sixteen probes', () => hit().length >= 16);
  await g.send('/healthz');
  equal(hit().length, 16);
  for (const backend of backends) backend.answer = undefined;
  for (const { peer } of hit()) peer.write(response('200 OK'));
  equal((await reply).json().endpoints.filter(({ result }) => result === 'success').length, 20);
});

test("a caller's probe is not redirected to another port", async (t) => {
  const [g, other] = [await rig(t), await Backend.start(t)];
  const reply = await g.send(`${PROBE}/`, { answer: response('302 Found', [`Location: ${other.url}/`]) });
  deepEqual([reply.status, reply.json().result, other.seen], [200, 'warning', []]);
});

test('POST takes a Probe whose port is left out, or is the container port', async (t) => {
  const g = await withPod(t);
  for (const port of [undefined, 'app', g.backend.port, `${g.backend.port}`]) {
    const reply = await post(g, {
      httpGet: { path: 'ready#x', port, httpHeaders: [{ name: 'X-Why', value: 'test' }] },
    });
    deepEqual(
      [reply.status, reply.json().target, reply.seen.target, reply.seen.get('x-why')],
      [200, '/ready', '/ready', 'test'],
    );
    equal((await post(g, { tcpSocket: { port } }, `${NS}/pods/web-0/probe`)).json().result, 'success');
  }
});

test('POST refuses another port, a host, exec and nonsense', async (t) => {
  const g = await withPod(t);
  for (const [probe, status, message] of [
    [{ tcpSocket: { port: 22 } }, 422, /tcpSocket.port: .*May only probe containerPort app/],
    [{ httpGet: { port: 80 } }, 422, /May only probe containerPort/],
    [{ grpc: { port: 'other' } }, 422, /May only probe containerPort/],
    [{ tcpSocket: { host: 'localhost' } }, 403, /--allow-probe-host/],
    [{ exec: { command: ['true'] } }, 403, /exec probes are refused/],
    [{ httpGet: { httpHeaders: [{ name: 'X', value: 'a\r\nb' }] } }, 422, /httpGet.httpHeaders\[0\].value/],
    [{ httpGet: {}, tcpSocket: {} }, 422, /exactly one handler/],
    ['null', 422, /a mapping/],
    ['{', 400, /must be a Kubernetes Probe in JSON/],
    [' '.repeat(70_000), 413, /larger than 64Ki/],
  ]) {
    const reply = await post(g, probe);
    equal(reply.status, status);
    match(reply.json().message, message);
  }
  deepEqual([(await g.send(PROBE, { method: 'DELETE' })).status, g.backend.peers], [405, []]);
});

test('--allow-probe-host lets POST name that host', async (t) => {
  const g = await withPod(t, { allowProbeHost: 'localhost' });
  equal(
    (await post(g, { tcpSocket: { host: 'LOCALHOST' } })).json().endpoints[0].address,
    `localhost:${g.backend.port}`,
  );
  equal((await post(g, { tcpSocket: { host: '127.0.0.1' } })).status, 403);
});
