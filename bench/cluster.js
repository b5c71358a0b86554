// A large cluster on a real API server: the first sync, and the cost and delay of one change. See docs/cluster.md.
//
//   bash test/cluster/in-namespace.sh node bench/cluster.js [--pods]
//
// Without --pods the endpoints are let in by --allow-endpoint-cidrs. With it each has its pod, which takes long to create.
import { setTimeout as sleep } from 'node:timers/promises';
import { ControlPlane, clusterPod, clusterService, slice } from '../test/support/control-plane.js';
import { judge, median, progress, short } from './lib/figures.js';
import { cpuSeconds, memoryMiB, startSlashgate, stop, waitFor } from './lib/processes.js';

const ENDPOINTS_EACH = 10;
const CHANGES = 500;
const withPods = process.argv.includes('--pods');
const plane = await ControlPlane.start();

// Benchmarking addresses (RFC 2544). Nothing dials them, and the namespace has no route to them.
const endpointsOf = (i, ready) =>
  Array.from({ length: ENDPOINTS_EACH }, (_, k) => [
    `198.19.${(i * ENDPOINTS_EACH + k) >> 8}.${(i * ENDPOINTS_EACH + k) & 255}`,
    `s${i}-${k}`,
    { ready },
  ]);

async function grow(from, to) {
  progress(`creating services ${from} to ${to}`);
  let next = from;
  const work = async () => {
    for (let i = next++; i < to; i = next++) {
      const pods = withPods ? endpointsOf(i).map(([ip, name]) => clusterPod(name, ip, 8080)) : [];
      await plane.create(
        clusterService(`s${i}`, { clusterIP: 'None' }),
        slice(`s${i}`, 8080, endpointsOf(i, true)),
        ...pods,
      );
    }
  };
  await Promise.all(Array.from({ length: 16 }, work));
}

async function measure(services) {
  const startedAt = performance.now();
  const gateway = await startSlashgate([
    '--cluster',
    '--kubeconfig',
    plane.kubeconfig,
    ...(withPods ? [] : ['--allow-endpoint-cidrs=198.19.0.0/16']),
  ]);
  const syncSeconds = (performance.now() - startedAt) / 1000;
  const readyIn = async (i) =>
    (await (await fetch(`${gateway.admin}/api/v1/namespaces/default/services/s${i}`)).json()).ports[0].ready;
  const change = (i, ready) => plane.update(slice(`s${i}`, 8080, endpointsOf(i, ready)));
  if ((await readyIn(services - 1)) !== ENDPOINTS_EACH) throw new Error('the endpoints did not arrive');
  const peak = memoryMiB(gateway.pid, 'VmHWM');

  const delays = [];
  for (let i = 0; i < 20; i++) {
    const sentAt = performance.now();
    await change(0, i % 2 === 1);
    await waitFor('the change', async () => (await readyIn(0)) > 0 === (i % 2 === 1), { pollMs: 2 });
    delays.push(performance.now() - sentAt);
  }
  await sleep(1000);
  const costs = [];
  for (let round = 0; round < 4; round++) {
    const before = cpuSeconds(gateway.pid);
    for (let i = 0; i < CHANGES; i++) await change(i, round % 2 === 1);
    costs.push(((cpuSeconds(gateway.pid) - before) * 1000) / CHANGES);
  }
  await stop(gateway);
  const figures = { syncSeconds, peak, costMs: median(costs), slowestMs: Math.max(...delays) };
  console.log(
    `${services} services: ${Object.entries(figures)
      .map(([name, value]) => `${name} ${short(value)}`)
      .join(', ')}`,
  );
  return figures;
}

await grow(0, 500);
const small = await measure(500);
await grow(500, 5000);
const large = await measure(5000);
judge(
  `50,000 endpoints in step ${short(large.syncSeconds)} s after the start, in ${short(large.peak)} MiB, for under 10 s and 400 MiB`,
  large.syncSeconds < 10 && large.peak < 400,
);
judge(`a change takes effect in ${short(large.slowestMs)} ms at most, for under 1 s`, large.slowestMs < 1000);
judge(
  `a change costs ${short(large.costMs)} ms of CPU against ${short(small.costMs)} ms with 500 services, for no more, give or take 20% of noise`,
  large.costMs <= 1.2 * small.costMs,
);
process.exit();
