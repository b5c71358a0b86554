// 2,000 pods probed every 10 s: the gateway's CPU, how evenly the probes come, and whether hanging ones delay the rest.
import { once } from 'node:events';
import { createServer } from 'node:http';
import { setTimeout as sleep } from 'node:timers/promises';
import { judge, progress, short } from './lib/figures.js';
import { cpuSeconds, PROXY_CORE, scratchFile, startSlashgate } from './lib/processes.js';

const PODS = 2000;
const PERIOD_MS = 10_000;
const MEASURED_MS = 30_000;
const hangs = (pod) => pod % 10 === 0;

const arrivals = Array.from({ length: PODS }, () => []);
const backend = createServer(({ url }, response) => {
  const pod = Number(url.slice(1));
  arrivals[pod].push(performance.now());
  if (!hangs(pod)) response.end('ok');
}).listen({ port: 0, host: '127.0.0.1', backlog: 4096 });
await once(backend, 'listening');

const items = arrivals.map((_, i) => ({
  kind: 'Pod',
  metadata: { name: `web-${i}`, labels: { app: 'web' }, annotations: { 'slashgate/address': '127.0.0.1' } },
  spec: {
    containers: [{ readinessProbe: { httpGet: { path: `/${i}`, port: backend.address().port }, timeoutSeconds: 8 } }],
  },
}));
items.push({
  kind: 'Service',
  metadata: { name: 'web' },
  spec: { selector: { app: 'web' }, ports: [{ port: backend.address().port }] },
});
const gateway = await startSlashgate(
  ['-f', scratchFile('pods.json', JSON.stringify({ kind: 'List', items }))],
  PROXY_CORE,
);

progress('letting the first two rounds pass');
await sleep(1.5 * PERIOD_MS);
progress(`measuring for ${MEASURED_MS / 1000} s`);
const [from, cpuBefore] = [performance.now(), cpuSeconds(gateway.pid)];
await sleep(MEASURED_MS);
const share = (cpuSeconds(gateway.pid) - cpuBefore) / (MEASURED_MS / 1000);

const measured = arrivals.map((times) => times.filter((time) => time >= from && time < from + MEASURED_MS));
const perSecond = new Array(MEASURED_MS / 1000).fill(0);
for (const time of measured.flat()) perSecond[Math.floor((time - from) / 1000)]++;
const gaps = measured
  .filter((_, pod) => !hangs(pod))
  .flatMap((times) => times.slice(1).map((time, i) => time - times[i]));
const lateMs = Math.max(...gaps) - PERIOD_MS;

judge(`${short(share * 100)}% of a core for ${measured.flat().length} probes, for under 15%`, share < 0.15);
judge(
  `${Math.min(...perSecond)} to ${Math.max(...perSecond)} probes in each second, where even is 200`,
  Math.max(...perSecond) < 300,
);
judge(`with one probe in ten hanging, the others came at most ${short(lateMs)} ms late`, lateMs < 250);
process.exit();
