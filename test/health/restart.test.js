// `slashgate/restart-command`, and the first probes of an app that is still starting.
import { deepEqual, equal, match, ok } from 'node:assert/strict';
import { appendFileSync, existsSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { Restarter } from '../../dist/health/restarter.js';
import { slashgateHere } from '../support/cli.js';
import { NS, P, pod, rig, service, tempFolder } from '../support/rig.js';
import { Backend, closedPort, response, until } from '../support/wire.js';

const FAILS_AT_ONCE = { httpGet: { path: '/live' }, periodSeconds: 1, failureThreshold: 1 };
const lifecycle = { postStart: { httpGet: { path: '/postStart' } }, preStop: { httpGet: { path: '/preStop' } } };

/** An app that is broken for as long as a file exists, and whose diary the command can write in. */
async function start(t, command, { probe = 'livenessProbe', hookFails, ...options } = {}) {
  const folder = tempFolder(t);
  const [diary, broken] = [join(folder, 'diary'), join(folder, 'broken')];
  writeFileSync(broken, '');
  const backend = await Backend.start(t, {
    answer(peer, { target }) {
      appendFileSync(diary, `${target}\n`);
      if (hookFails?.(target)) return peer.socket.destroy();
      return response(target === '/live' && existsSync(broken) ? '500 Oops' : '200 OK');
    },
  });
  const object = pod('web-0', 8080, { [probe]: FAILS_AT_ONCE, lifecycle });
  object.metadata.annotations = { 'slashgate/restart-command': `cd '${folder}' && ${command}` };
  const g = await rig(t, {
    objects: [service(), object],
    endpoint: { web: backend.address },
    allowExec: true,
    ...options,
  });
  const reasons = [];
  g.gateway.on('event', ({ reason }) => reasons.push(reason));
  const lines = () => readFileSync(diary, 'utf8').trim().split('\n');
  return Object.assign(g, { backend, object, folder, broken, reasons, lines });
}

for (const probe of ['livenessProbe', 'startupProbe']) {
  test(`a failed ${probe} restarts, in the kubelet's order`, async (t) => {
    const variables = ['POD_NAMESPACE', 'POD_NAME', 'CONTAINER_NAME', 'POD_ADDRESS', 'POD_PORT'].map(
      (name) => `$SLASHGATE_${name}`,
    );
    const g = await start(t, `echo "${variables.join(' ')}" >> diary && rm broken`, { probe });
    await g.backend.untilHit('/live', 2);
    await g.untilPod('web-0', 'Ready');
    const ran = `default web-0 main 127.0.0.1 ${g.backend.port}`;
    deepEqual(g.lines().slice(0, 6), ['/postStart', '/live', '/preStop', ran, '/postStart', '/live']);
    deepEqual(g.reasons.slice(g.reasons.indexOf('Unhealthy')), ['Unhealthy', 'Killing', 'Ejected', 'Started', 'Ready']);
    match(
      (await g.untilEvent('Killing')).message,
      new RegExp(`main failed ${probe.replace('P', ' p')}, will be restarted`),
    );
    match(
      (await slashgateHere(t, ['get', 'pods', '--server', g.adminUrl])).out,
      /RESTARTS.*\n.*web-0 +1\/1 +Ready +1 /,
    );

    writeFileSync(g.broken, '');
    if (probe === 'startupProbe') return;
    await g.untilEvent('BackOff', /Back-off 10s/);
    match((await g.send(`${P}/`)).json().message, /Back-off 10s.*Liveness probe failed/);
    deepEqual([g.lines().at(-1), existsSync(g.broken)], ['/preStop', true]);
  });
}

test('the backoff doubles to five minutes, and ten quiet ones end it', () => {
  const restarter = new Restarter();
  let now = 0;
  const waits = [1, 1, 1, 1, 1, 1, 599, 601, 1].map((seconds) => {
    const wait = restarter.nextBackoffMs(now + seconds * 1000);
    now += seconds * 1000 + wait;
    return wait / 1000;
  });
  deepEqual(waits, [0, 10, 20, 40, 80, 160, 300, 0, 10]);
});

test('a command that fails is an event and no restart, and a postStart that fails is a cause for another', async (t) => {
  const failing = await start(t, 'rm broken; exit 7');
  match((await failing.untilEvent('FailedRestart')).message, /exited with 7/);
  await failing.untilPod('web-0', 'Ready');
  equal((await failing.admin(`/api/v1${NS}/pods/web-0`)).restarts, 0);
  let starts = 0;
  const g = await start(t, 'rm broken', { hookFails: (target) => target === '/postStart' && ++starts > 1 });
  await g.untilEvent('Killing', /failed postStart hook/);
  await g.untilEvent('BackOff');
});

test('after a command that fails, the pod stays out until its probe has passed', async (t) => {
  const g = await start(t, 'exit 7');
  await g.untilEvent('BackOff');
  deepEqual(
    g.reasons.slice(g.reasons.indexOf('Killing')).filter((reason) => reason === 'Ready'),
    [],
  );
});

test('in a backoff, an edited command runs at once, and a drain sends no second preStop', async (t) => {
  const edited = await start(t, 'exit 7');
  await edited.untilEvent('BackOff');
  edited.object.metadata.annotations['slashgate/restart-command'] = `rm '${edited.broken}'`;
  await edited.save([service(), edited.object]);
  await edited.untilEvent('Started');
  equal((await edited.events('FailedRestart'))[0].count, 1);

  const drained = await start(t, 'exit 7');
  await drained.untilEvent('BackOff');
  await drained.gateway.drain('web-0');
  equal(drained.backend.hits('/preStop').length, 2);
});

test('a restart goes on through an edit, and a drain lets its command finish and starts nothing after it', async (t) => {
  const waiting = 'touch begun; until [ -e go ]; do sleep 0.05; done; rm broken';
  for (const drains of [false, true]) {
    const g = await start(t, waiting);
    await until('the command', () => existsSync(join(g.folder, 'begun')));
    g.object.spec.containers[0].livenessProbe = { ...FAILS_AT_ONCE, httpGet: { path: '/edited' } };
    await (drains ? g.gateway.drain('web-0') : g.save([service(), g.object]));
    writeFileSync(join(g.folder, 'go'), '');
    await g.untilEvent('Started');
    if (drains) await g.untilPod('web-0', 'Draining');
    else await g.backend.untilHit('/edited');
    deepEqual([g.backend.hits('/postStart').length, existsSync(g.broken)], [drains ? 1 : 2, false]);
  }
});

test('without --allow-exec, or with --disable-hooks, the pod is only ejected', async (t) => {
  for (const options of [{ allowExec: false }, { disableHooks: true }]) {
    const g = await start(t, 'rm broken', options);
    await g.backend.untilHit('/live', 2);
    await g.untilPod('web-0', 'Ejected');
    deepEqual([existsSync(g.broken), await g.events('Killing')], [true, []]);
    equal(
      g.logs.some(({ message }) => /restart-command.*--allow-exec/.test(message)),
      !options.disableHooks,
    );
  }
});

for (const probe of ['readinessProbe', 'startupProbe']) {
  test(`an app that starts after its first ${probe} does not wait for the next, and the tries between do not count`, async (t) => {
    const port = await closedPort();
    const g = await rig(t, {
      objects: [service(), pod('web-0', port, { [probe]: { httpGet: {}, periodSeconds: 3600, failureThreshold: 2 } })],
    });
    await g.untilEvent('Unhealthy');
    const backend = await Backend.start(t, { port, answer: response('503 Soon') });
    await backend.untilHit('/', 3);
    const { state, containers } = await g.admin(`/api/v1${NS}/pods/web-0`);
    deepEqual(
      [state, containers[0].probes[0].failures, (await g.events('Unhealthy')).map(({ count }) => count)],
      ['Starting', 1, [1]],
    );
    backend.answer = undefined;
    ok(await g.untilStatus(`${P}/`, 200));
  });
}
