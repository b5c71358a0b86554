// A large cluster on a real API server: the first sync, the cost and delay of one change, and a new list.
// See docs/cluster.md.
//
//   bash test/system/cluster/in-namespace.sh node bench/cluster.js [--pods]
//
// Without --pods the endpoints are let in by --allow-endpoint-cidrs. With it each has its pod.
import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import net from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import { ControlPlane, clusterPod, clusterService, slice } from '../test/support/control-plane.js';
import { judge, median, progress, short } from './lib/figures.js';
import { cpuSeconds, memoryMiB, run, startSlashgate, stop, waitFor } from './lib/processes.js';
import { longestStallMs } from './lib/stall.js';
import { STEADY, steadyUrl, warmUp } from './lib/steady.js';

const ENDPOINTS_EACH = 10;
const CHANGES = 500;
const withPods = process.argv.includes('--pods');
const plane = await ControlPlane.start();

// The gateway reaches the API server through this relay, so that its connections can be cut.
const relayed = new Set();
const relay = net.createServer({ noDelay: true }, (client) => {
  const server = net.connect({ port: 6443, host: '127.0.0.1', noDelay: true });
  for (const [from, to] of [
    [client, server],
    [server, client],
  ])
    from
      .on('error', () => {})
      .on('close', () => to.destroy())
      .pipe(to);
  relayed.add(client);
});
await once(relay.listen(0, '127.0.0.1'), 'listening');

// Benchmarking addresses (RFC 2544). Nothing dials them, and the namespace has no route to them.
const endpointsOf = (i, ready) =>
  Array.from({ length: ENDPOINTS_EACH }, (_, k) => [
    `198.19.${(i * ENDPOINTS_EACH + k) >> 8}.${(i * ENDPOINTS_EACH + k) & 255}`,
    `s${i}-${k}`,
    { ready },
  ]);

// Every pod is a copy of one that the API server has made, with its defaults and `managedFields`.
const model = clusterPod('model', '198.19.255.254', 8080);
await plane.create(model);
const modelJson = await plane.call('GET', '/api/v1/namespaces/default/pods/model');
await plane.remove(model);

function podAt([ip, name]) {
  const pod = JSON.parse(modelJson.replaceAll(model.status.podIP, ip));
  return { ...pod, metadata: { ...pod.metadata, name, uid: randomUUID(), resourceVersion: undefined } };
}

async function grow(from, to) {
  progress(`creating services ${from} to ${to}`);
  let next = from;
  const work = async () => {
    for (let i = next++; i < to; i = next++) {
      if (withPods) await plane.storePods(endpointsOf(i).map(podAt));
      await plane.create(clusterService(`s${i}`, { clusterIP: 'None' }), slice(`s${i}`, 8080, endpointsOf(i, true)));
    }
  };
  await Promise.all(Array.from({ length: 16 }, work));
}

const follow = (kubeconfig) =>
  startSlashgate([
    '--cluster',
    '--kubeconfig',
    kubeconfig,
    '--service',
    STEADY,
    ...(withPods ? [] : ['--allow-endpoint-cidrs=198.19.0.0/16']),
  ]);

/** The longest that a request waits while everything is listed again. */
async function relistStallMs() {
  const gateway = await follow(
    plane.kubeconfigFor({ token: 'admin-token' }, `https://127.0.0.1:${relay.address().port}`),
  );
  const synced = () => waitFor('the lists', () => gateway.errors.includes('ClusterSynced'));
  await synced();
  await warmUp(gateway);
  const stallMs = await longestStallMs(gateway.pid, steadyUrl(gateway), async () => {
    gateway.errors = '';
    for (const client of relayed) client.destroy();
    await synced();
  });
  await stop(gateway);
  return stallMs;
}

async function timed(work) {
  const startedAt = performance.now();
  const result = await work();
  return [(performance.now() - startedAt) / 1000, result];
}

/** The three lists that the gateway needs, all at once as it fetches them, and thrown away unread. */
function listWithKubectl() {
  const lists = ['/api/v1/services', '/apis/discovery.k8s.io/v1/endpointslices', '/api/v1/pods'];
  const get = 'kubectl --kubeconfig "$0" get --raw "$1" >/dev/null';
  return Promise.all(lists.map((path) => run(['sh', '-c', get, plane.kubeconfig, path])));
}

/** Medians of rounds in which the gateway and kubectl take turns. */
async function startTimes() {
  const rounds = [];
  for (let round = 0; round < 5; round++) {
    const [kubectlSeconds] = await timed(listWithKubectl);
    const [syncSeconds, gateway] = await timed(() => follow(plane.kubeconfig));
    rounds.push({ syncSeconds, syncCpuSeconds: cpuSeconds(gateway.pid), kubectlSeconds });
    await stop(gateway);
  }
  return Object.fromEntries(Object.keys(rounds[0]).map((name) => [name, median(rounds.map((round) => round[name]))]));
}

async function measure(services) {
  const times = await startTimes();
  const gateway = await follow(plane.kubeconfig);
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
  const figures = {
    ...times,
    peak,
    costMs: median(costs),
    slowestMs: Math.max(...delays),
  };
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
const stallMs = await relistStallMs();
judge(
  `50,000 endpoints in step ${short(large.syncSeconds)} s after the start, in ${short(large.peak)} MiB, for under 10 s and 400 MiB`,
  large.syncSeconds < 10 && large.peak < 400,
);
const timesKubectl = large.syncSeconds / large.kubectlSeconds;
judge(`that is ${short(timesKubectl)}× the time of kubectl get --raw, for at most 1.5×`, timesKubectl <= 1.5);
judge(`a change takes effect in ${short(large.slowestMs)} ms at most, for under 1 s`, large.slowestMs < 1000);
judge(
  `a change costs ${short(large.costMs)} ms of CPU against ${short(small.costMs)} ms with 500 services, for no more, give or take 20% of noise`,
  large.costMs <= 1.2 * small.costMs,
);
judge(`a request waits through ${short(stallMs)} ms of CPU at most during a new list, for 50`, stallMs <= 50);
process.exit();
