// With 10,000 services that have all had traffic: the longest that other work holds up a small request, and the memory
// that scrapers cost when they do not read. node bench/busy.js [WORKERS...]
import { once } from 'node:events';
import { Agent, createServer } from 'node:http';
import { connect } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import { gzipSync } from 'node:zlib';
import { judge, progress, short, table } from './lib/figures.js';
import { heapMiB, WITH_HEAP_REPORTS } from './lib/heap.js';
import { cpuSeconds, metric, scratchFile, startSlashgate, stop, waitFor } from './lib/processes.js';
import { download, longestStallMs } from './lib/stall.js';

const SERVICES = 10_000;
const ROUNDS = 3;
const MAX_STALL_MS = 50;
const STALLED_READERS = 20;

const link = '<li><a href="/items/12345">An item</a></li>\n';
const page = Buffer.from(`<!doctype html><ul>\n${link.repeat((8 << 20) / link.length)}</ul>`);
const zipped = gzipSync(page);
const backend = createServer(({ url }, response) => {
  if (url === '/page') response.writeHead(200, { 'Content-Type': 'text/html' }).end(page);
  else if (url === '/page.gz')
    response.writeHead(200, { 'Content-Type': 'text/html', 'Content-Encoding': 'gzip' }).end(zipped);
  // So that the gateway does not keep a connection for each service.
  else response.writeHead(200, { Connection: 'close' }).end();
}).listen({ port: 0, host: '127.0.0.1', backlog: 4096 });
await once(backend, 'listening');

// Out of order, so that the lists have to be sorted.
const names = Array.from({ length: SERVICES }, (_, i) => `s${(i * 7919) % SERVICES}`);
const items = names.flatMap((name) => [
  { kind: 'Service', metadata: { name }, spec: { selector: { app: name }, ports: [{ port: backend.address().port }] } },
  {
    kind: 'Pod',
    metadata: { name, labels: { app: name }, annotations: { 'slashgate/address': '127.0.0.1' } },
    spec: { containers: [{ name: 'app' }] },
  },
]);
const manifest = scratchFile('services.json', JSON.stringify({ kind: 'List', items }));
const prefixOf = ({ url }, name) => `${url}/namespaces/default/services/${name}/proxy`;

/** Connections go to the workers in turn, so with one for each, every worker counts every service. */
async function useEveryService(gateway, workers) {
  const agents = Array.from({ length: workers }, () => new Agent({ keepAlive: true }));
  for (const agent of agents) await download(`${gateway.url}/healthz`, { agent });
  await Promise.all(
    agents.map(async (agent) => {
      for (const name of names) await download(`${prefixOf(gateway, name)}/`, { agent });
      agent.destroy();
    }),
  );
}

function jobsFor(gateway) {
  const { url, admin } = gateway;
  const inTurn =
    (...paths) =>
    async () => {
      for (const path of paths) await download(admin + path);
    };
  const [scrape, detail] = [inTurn('/metrics'), '/api/v1/namespaces/default'];
  const poll = inTurn('/', '/api/v1/events', '/page/overview', `${detail}/services/s0`, `${detail}/pods/s0`);
  return {
    'nothing, for comparison': () => sleep(500),
    'a scrape': scrape,
    'an open status page': poll,
    'the lists of services and pods': inTurn('/api/v1/services', '/api/v1/pods'),
    'the index, as JSON': () => download(`${url}/`),
    'the index, as HTML': () => download(`${url}/`, { headers: { accept: 'text/html' } }),
    'two scrapes and two status pages at once': () => Promise.all([scrape(), scrape(), poll(), poll()]),
    'an 8 MiB page of links': () => download(`${prefixOf(gateway, 's1')}/page`),
    'the same in gzip': () =>
      download(`${prefixOf(gateway, 's1')}/page.gz`, { headers: { 'accept-encoding': 'gzip' } }),
  };
}

/** What the heap and buffers of the gateway's first process grow by for each reader that has stalled, and that has left. */
async function costOfReadersKiB(gateway, url) {
  const { port, pathname } = new URL(url);
  const heapAtRestMiB = async () => {
    await waitFor('the gateway to be idle', async () => {
      const spent = cpuSeconds(gateway.pid);
      await sleep(1000);
      return cpuSeconds(gateway.pid) - spent < 0.05;
    });
    return heapMiB(gateway);
  };
  const before = await heapAtRestMiB();
  const sockets = Array.from({ length: STALLED_READERS }, () => connect(port, '127.0.0.1').pause());
  for (const socket of sockets) socket.write(`GET ${pathname} HTTP/1.1\r\nHost: localhost\r\n\r\n`);
  const stalled = await heapAtRestMiB();
  for (const socket of sockets) socket.destroy();
  return [stalled, await heapAtRestMiB()].map((after) => Math.max(0, ((after - before) * 1024) / STALLED_READERS));
}

for (const workers of process.argv.length > 2 ? process.argv.slice(2).map(Number) : [1, 2]) {
  const setup = workers > 1 ? `${workers} workers` : 'one process';
  progress(`${setup}: starting, and sending a request to each service`);
  const gateway = await startSlashgate(['-f', manifest, '--workers', workers], undefined, WITH_HEAP_REPORTS);
  await useEveryService(gateway, workers);

  const results = [];
  for (const [name, job] of Object.entries(jobsFor(gateway))) {
    progress(name);
    const began = performance.now();
    const stallMs = await longestStallMs(gateway.pid, `${prefixOf(gateway, 's0')}/`, async () => {
      for (let round = 0; round < ROUNDS; round++) await job();
    });
    results.push({ name, stallMs, tookMs: (performance.now() - began) / ROUNDS });
  }
  table([
    [`With ${setup}, during`, 'Longest wait, ms of CPU', 'It took, ms'],
    ...results.map(({ name, stallMs, tookMs }) => [name, short(stallMs), short(tookMs)]),
  ]);
  for (const { name, stallMs } of results.slice(1))
    judge(`${setup}, ${name}: ${short(stallMs)} ms, for at most ${MAX_STALL_MS}`, stallMs <= MAX_STALL_MS);

  const counted = await metric(gateway.admin, 'slashgate_request_duration_seconds_count');
  if (counted < workers * SERVICES) throw new Error(`a scrape counted only ${counted} requests`);
  const rewritten = await download(`${prefixOf(gateway, 's1')}/page`);
  if (rewritten <= page.length) throw new Error('the page was not rewritten');

  progress('scrapers that do not read');
  const scrapeMiB = (await download(`${gateway.admin}/metrics`)) / 2 ** 20;
  const [stalledKiB, leftKiB] = await costOfReadersKiB(gateway, `${gateway.admin}/metrics`);
  const scraper = `${setup}, a scraper of ${short(scrapeMiB)} MiB that has`;
  judge(`${scraper} stalled: ${Math.round(stalledKiB)} KiB held, for under 1,024`, stalledKiB < 1024);
  judge(`${scraper} left: ${Math.round(leftKiB)} KiB held, for under 64`, leftKiB < 64);
  await stop(gateway);
}
process.exit();
