import { deepEqual, equal, match } from 'node:assert/strict';
import { createServer } from 'node:http';
import { test } from 'node:test';
import { NS, P, pod, rig, service } from '../support/rig.js';
import { Backend, closedPort, listen, response, SWITCH, UPGRADE, until } from '../support/wire.js';

const HOOKS = {
  lifecycle: { postStart: { httpGet: { path: '/postStart' } }, preStop: { httpGet: { path: '/preStop' } } },
};
const holding =
  (...targets) =>
  (_, request) =>
    targets.includes(request.target) ? undefined : request.get('upgrade') ? SWITCH : response('200 OK');
const post = (g, action, headers) => g.admin(`/api/v1${NS}/pods/web-0/${action}`, { method: 'POST', headers });

async function hooked(t, { answer, container = HOOKS, spec, ...options } = {}) {
  const backend = await Backend.start(t, { answer });
  return rig(t, { backend, objects: [service(), pod('web-0', backend.port, container, spec)], ...options });
}

test('postStart retries a refused connection, and comes before probes and traffic', async (t) => {
  const port = await closedPort();
  const g = await rig(t, {
    objects: [service(), pod('web-0', port, { ...HOOKS, readinessProbe: { httpGet: { path: '/ready' } } })],
  });
  match((await g.send(`${P}/`)).json().message, /postStart hook has not finished/);
  const backend = await Backend.start(t, { port });
  await g.untilPod('web-0', 'Ready');
  deepEqual(
    [backend.seen.map(({ target }) => target), await g.events('FailedPostStartHook')],
    [['/postStart', '/ready'], []],
  );
});

test('a failed postStart keeps the pod out and is tried again; any status completes it', async (t) => {
  const g = await hooked(t, { answer: (peer) => void peer.socket.destroy() });
  await g.untilEvent('FailedPostStartHook', /^PostStart hook failed: /);
  match((await g.send(`${P}/`)).json().message, /PostStart hook failed/);
  g.backend.answer = response('500 Oops');
  await g.untilPod('web-0', 'Ready');
  await g.untilEvent('FailedPostStartHook', /statuscode 500, and counts as completed/);
});

test('an HTTPS hook that meets plain HTTP is sent again without Authorization, with an event and a metric', async (t) => {
  const seen = [];
  const port = await listen(
    t,
    createServer((request, reply) => reply.end(void seen.push(request.headers))),
  );
  const httpGet = {
    scheme: 'HTTPS',
    httpHeaders: [
      { name: 'authorization', value: 'secret' },
      { name: 'X-Kept', value: '1' },
    ],
  };
  const g = await rig(t, {
    objects: [pod('web-0', port, { lifecycle: { postStart: { httpGet } }, readinessProbe: { httpGet } })],
  });
  await g.untilEvent('LifecycleHTTPFallback', new RegExp(`127.0.0.1:${port}`));
  await g.untilEvent('Unhealthy');
  deepEqual(
    seen.map((headers) => [headers.authorization, headers['x-kept']]),
    [[undefined, '1']],
  );
  equal(await g.metric('slashgate_lifecycle_handler_http_fallbacks_total'), 1);
});

test('a removed pod gets no new requests, then preStop, and its requests finish', async (t) => {
  const g = await hooked(t, { answer: holding('/slow', '/preStop') });
  const slow = g.send(`${P}/slow`);
  const { peer } = await g.backend.untilHit('/slow');
  await g.save([service()]);
  await g.backend.untilHit('/preStop');
  equal((await g.send(`${P}/new`)).status, 503);
  peer.write(response('200 OK', [], 'finished'));
  equal((await slow).body, 'finished');
  await peer.untilClosed();
});

test('the grace period bounds preStop, requests and tunnels', async (t) => {
  const g = await hooked(t, { answer: holding('/slow', '/preStop'), spec: { terminationGracePeriodSeconds: 1 } });
  const { client } = await g.send(`${P}/ws`, { headers: UPGRADE });
  const slow = g.send(`${P}/slow`);
  await g.backend.untilHit('/slow');
  await g.save([service()]);
  match((await slow).json().message, /pod "web-0" was removed and its grace period is over/);
  await Promise.all([client.untilClosed(), g.untilEvent('FailedPreStopHook', /timed out after 1s/)]);
});

test('drain and resume, which outlast a reload and a late probe result', async (t) => {
  const container = { ...HOOKS, readinessProbe: { httpGet: { path: '/ready' }, timeoutSeconds: 30 } };
  const g = await hooked(t, { answer: holding('/ready'), container });
  const { peer } = await g.backend.untilHit('/ready');
  deepEqual([(await post(g, 'drain')).state, (await post(g, 'drain?wait=true')).state], ['Draining', 'Draining']);
  peer.write(response('200 OK'));
  await g.save([service(), service('other'), pod('web-0', g.backend.port, container)]);
  match((await g.send(`${P}/`)).json().message, /drained through the admin listener/);
  g.backend.answer = undefined;
  await post(g, 'resume');
  await g.untilPod('web-0', 'Ready');
  deepEqual(
    g.backend.seen.map(({ target }) => target),
    ['/postStart', '/ready', '/preStop', '/postStart', '/ready'],
  );
});

test('drain?wait=true answers once nothing is in flight', async (t) => {
  const g = await hooked(t, {
    answer: holding('/slow'),
    container: { lifecycle: { preStop: { sleep: { seconds: 0 } } } },
  });
  g.open(`${P}/slow`);
  const { peer } = await g.backend.untilHit('/slow');
  const waiting = post(g, 'drain?wait=true');
  equal((await post(g, 'drain')).inFlight, 1);
  peer.write(response('200 OK'));
  equal((await waiting).inFlight, 0);
});

test('stopping the gateway runs no preStop, and --disable-hooks runs no hook', async (t) => {
  const g = await hooked(t);
  await g.untilPod('web-0', 'Ready');
  await g.gateway.close();
  deepEqual(
    g.backend.seen.map(({ target }) => target),
    ['/postStart'],
  );
  const quiet = await hooked(t, { disableHooks: true });
  await post(quiet, 'drain?wait=true');
  deepEqual(quiet.backend.seen, []);
});

const SHORT_GRACE = { terminationGracePeriodSeconds: 1 };

test("a request that failed over outlives the old pod's grace period", async (t) => {
  const [a, b] = [await Backend.start(t, { answer: () => {} }), await Backend.start(t, { answer: () => {} })];
  const g = await rig(t, { objects: [service(), pod('a', a.port, {}, SHORT_GRACE)] });
  const [moved, left] = [g.open(`${P}/moved`), g.open(`${P}/left`)];
  const [{ peer }] = await Promise.all([a.untilHit('/moved'), a.untilHit('/left')]);
  await g.save([service(), pod('b', b.port)]);
  peer.socket.destroy();
  const repeat = await b.untilHit('/moved');
  match(await until('the grace period to end', () => left.reply()?.body), /grace period is over/);
  repeat.peer.write(response('200 OK'));
  equal((await until('the reply', () => moved.reply())).status, 200);
});

for (const [how, drain] of [
  ['removed', (g) => g.save([service()])],
  ['drained', (g) => g.admin(`/api/v1${NS}/pods/a/drain`, { method: 'POST' })],
]) {
  test(`a tunnel that opens once its pod is ${how} ends with the grace period`, async (t) => {
    const a = await Backend.start(t, { answer: () => {} });
    const g = await rig(t, { objects: [service(), pod('a', a.port, {}, SHORT_GRACE)] });
    const client = g.open(`${P}/ws`, { headers: UPGRADE });
    const { peer } = await a.untilHit('/ws');
    await drain(g);
    peer.write(SWITCH);
    await client.untilClosed();
    equal(client.reply().status, 101);
  });
}
