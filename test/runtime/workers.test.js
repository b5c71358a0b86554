import { deepEqual, equal, match } from 'node:assert/strict';
import { test } from 'node:test';
import { usableCores } from '../../dist/base/system-limits.js';
import { FREE_PORTS, serve, slashgate } from '../support/cli.js';
import { list, NS, P, pod, replaceFile, service, tempFile } from '../support/rig.js';
import { Backend, response, until } from '../support/wire.js';
import { childrenOf } from '../support/workers.js';

/** New connections go to the workers in turn. */
async function statuses(g, path) {
  const seen = new Set();
  for (let i = 0; i < 6; i++) seen.add((await g.send(path)).status);
  return [...seen];
}

test('workers share the traffic, while probes and hooks run once and metrics are merged', async (t) => {
  const backend = await Backend.start(t);
  const probesAndHooks = {
    readinessProbe: { httpGet: { path: '/ready' }, periodSeconds: 999 },
    lifecycle: { postStart: { httpGet: { path: '/postStart' } } },
  };
  const objects = [service(), pod('web-0', backend.port, probesAndHooks)];
  const file = tempFile(t, 'm.json', list(objects));
  const g = await serve(t, ['-f', file, '--workers', '2'], { backend });
  await g.untilPod('web-0', 'Ready');
  deepEqual(
    [await statuses(g, `${P}/x`), backend.hits('/ready').length, backend.hits('/postStart').length],
    [[200], 1, 1],
  );
  deepEqual(
    [await g.metric('slashgate_requests_total'), await g.metric('slashgate_request_duration_seconds_count')],
    [6, 6],
  );

  const [victim, survivor] = childrenOf(g.child);
  process.kill(victim, 'SIGKILL');
  await g.untilEvent('WorkerDied', /SIGKILL/);
  equal(await g.metric('slashgate_requests_total'), 6);
  replaceFile(file, list([...objects, service('later', { selector: { app: 'web' } })]));
  await g.untilStatus(`${NS}/services/later/proxy/`, 200);
  // Each worker has its own connection to the backend, so a new one shows that the replacement serves.
  const known = backend.peers.length;
  await until(
    'the replacement',
    async () => (await g.send(`${NS}/services/later/proxy/`)).status === 200 && backend.peers.length > known,
  );
  deepEqual([await statuses(g, `${P}/x`), childrenOf(g.child).includes(survivor)], [[200], true]);
  await g.admin(`/api/v1${NS}/pods/web-0/drain`, { method: 'POST' });
  deepEqual(await statuses(g, `${P}/x`), [503]);
});

test('shutdown spans the workers', async (t) => {
  const backend = await Backend.start(t, { answer: () => {} });
  const g = await serve(t, ['--service', `web=${backend.url}`, '--workers=2'], { backend });
  const replies = Promise.all([g.send(`${P}/slow`), g.send(`${P}/slow`)]);
  await backend.untilHit('/slow', 2);
  for (const pid of [g.child.pid, ...childrenOf(g.child)]) process.kill(pid, 'SIGTERM');
  await until('/readyz to fail', async () => !(await fetch(`${g.adminUrl}/readyz`)).ok);
  for (const { peer } of backend.seen) peer.write(response('200 OK', [], 'finished'));
  deepEqual(
    (await replies).map(({ body }) => body),
    ['finished', 'finished'],
  );
  for (const client of g.clients) client.socket.destroy();
  equal(await g.child.ended, 0);
});

test('with workers, a taken port is still one line', async (t) => {
  const taken = await Backend.start(t);
  const { code, err } = await slashgate(t, [
    'serve',
    ...FREE_PORTS,
    '--listen',
    taken.address,
    '--workers=2',
    '--service',
    `web=${taken.url}`,
  ]);
  equal(code, 1);
  match(err, /^error: cannot listen on .*already in use.*\n$/);
});

test("auto respects a container's CPU limit", () => {
  const cores = (files) => usableCores((path) => files[path] ?? '');
  const unlimited = cores({});
  equal(cores({ '/sys/fs/cgroup/cpu.max': '50000 100000' }), 1);
  equal(cores({ '/sys/fs/cgroup/cpu.max': 'max 100000' }), unlimited);
  equal(cores({ '/proc/self/cgroup': '0::/a/b', '/sys/fs/cgroup/a/cpu.max': '100000 100000' }), 1);
  equal(
    cores({ '/sys/fs/cgroup/cpu/cpu.cfs_quota_us': '100000', '/sys/fs/cgroup/cpu/cpu.cfs_period_us': '100000' }),
    1,
  );
  equal(
    cores({ '/sys/fs/cgroup/cpu/cpu.cfs_quota_us': '-1', '/sys/fs/cgroup/cpu/cpu.cfs_period_us': '100000' }),
    unlimited,
  );
});
