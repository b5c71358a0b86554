// What the inspector costs a 1 KiB GET, and that its memory is flat and within its budget. See docs/inspector.md.
//
//   node bench/inspect.js [cost] [memory] [--baseline DIST] [--rounds 15] [--seconds 2] [--requests 1000000]
//
// DIST is a build without the inspector. Without it, only capture is compared with what is always on.
import { resolve } from 'node:path';
import { parseArgs } from 'node:util';
import { Pool } from 'undici';
import { judge, median, progress, short, spread, table } from './lib/figures.js';
import { heapMiB, WITH_HEAP_REPORTS } from './lib/heap.js';
import { httpLoad } from './lib/loads.js';
import {
  cpuSeconds,
  freePort,
  LOAD_CORE,
  PROXY_CORE,
  program,
  SLASHGATE,
  startServer,
  startSlashgate,
  stop,
} from './lib/processes.js';

const { values, positionals } = parseArgs({
  allowPositionals: true,
  options: {
    baseline: { type: 'string' },
    rounds: { type: 'string', default: '15' },
    seconds: { type: 'string', default: '2' },
    requests: { type: 'string', default: '1000000' },
  },
});
const runs = (part) => positionals.length === 0 || positionals.includes(part);
const BUDGET_MIB = 64;
const SERVICES = 3000;
const prefixOf = (name) => `/namespaces/default/services/${name}/proxy`;

const backendPort = await freePort();
await startServer([...program('backend'), backendPort], LOAD_CORE, backendPort);
const serviceFlag = (name) => `--service=${name}=http://127.0.0.1:${backendPort}`;

async function load({ port }, seconds) {
  const url = `http://127.0.0.1:${port}${prefixOf('web')}/`;
  const { count, errors } = await httpLoad({ url, seconds, connections: 64, leastBytes: 1024 });
  if (errors > 0) throw new Error(`${errors} requests failed`);
  return count;
}

async function startBuild(main, ...flags) {
  const port = await freePort();
  const args = ['serve', `--listen=127.0.0.1:${port}`, '--admin-listen=off', serviceFlag('web'), ...flags];
  return Object.assign(await startServer([process.execPath, main, ...args], PROXY_CORE, port), { port, costs: [] });
}

/** The builds take turns, and each round's are compared with each other, so that the machine's drift cancels out. */
async function cost() {
  const builds = {
    ...(values.baseline && { baseline: await startBuild(resolve(values.baseline, 'cli/main.js')) }),
    'always on': await startBuild(SLASHGATE),
    capture: await startBuild(SLASHGATE, '--inspect'),
  };
  const all = Object.values(builds);
  for (const build of all) await load(build, 3);
  for (let round = 0; round < Number(values.rounds); round++) {
    progress(`round ${round + 1}`);
    for (const build of round % 2 ? all : all.toReversed()) {
      const before = cpuSeconds(build.pid);
      const count = await load(build, Number(values.seconds));
      build.costs.push(((cpuSeconds(build.pid) - before) * 1e6) / count);
    }
  }
  await Promise.all(all.map(stop));
  const extra = ({ costs }) => 100 * (median(costs.map((us, round) => us / all[0].costs[round])) - 1);
  const rows = Object.entries(builds).map(([name, build]) => [
    name,
    spread(build.costs),
    `${extra(build).toFixed(1)}%`,
  ]);
  table([['', 'µs of CPU for each request', 'more than the first'], ...rows]);
  if (values.baseline) judge('what is always on costs at most 3%', extra(builds['always on']) <= 3);
  judge('capture costs at most 50%', extra(builds.capture) <= 50);
}

/** Failures with long URLs and heads, and full bodies, spread over every service. */
async function loadHostile({ url }) {
  const pool = new Pool(url, { connections: 16 });
  const long = 'a'.repeat(7000);
  const body = Buffer.alloc(70_000, 'x');
  const kinds = [
    (i) => ({
      method: 'POST',
      path: `${prefixOf(`s${i % SERVICES}`)}/large?${long}`,
      body,
      headers: { 'x-long': long },
    }),
    (i) => ({ method: 'GET', path: `${prefixOf(`s${i % SERVICES}:${i}${long}`)}/?${long}` }),
    (i) => ({ method: 'GET', path: `${prefixOf(`${i}${long}`)}/?${long}` }),
  ];
  for (const [kind, count] of [
    [0, SERVICES],
    [1, 4 * SERVICES],
    [2, 1000],
  ]) {
    let next = 0;
    const sendAll = async () => {
      while (next < count) await (await pool.request(kinds[kind](next++))).body.dump({ limit: 2 ** 21 });
    };
    await Promise.all(Array.from({ length: 16 }, sendAll));
  }
  await pool.close();
}

async function memory() {
  const names = ['web', ...Array.from({ length: SERVICES }, (_, i) => `s${i}`)];
  const gateway = await startSlashgate(['--inspect', ...names.map(serviceFlag)], PROXY_CORE, WITH_HEAP_REPORTS);
  const rows = [];
  let count = 0;
  for (const tenths of [1, 4, 7, 10]) {
    while (count < (tenths * Number(values.requests)) / 10) count += await load(gateway, 1);
    rows.push([`${short(count)} captured requests`, await heapMiB(gateway)]);
  }
  const [first, last] = [rows[0][1], rows.at(-1)[1]];
  await loadHostile(gateway);
  const full = await heapMiB(gateway);
  await stop(gateway);
  rows.push([`long and large requests to ${SERVICES} services`, full]);
  table([['After', 'MiB of heap and buffers'], ...rows.map(([after, mib]) => [after, short(mib)])]);
  judge('memory is flat: it grows by less than 2 MiB', last - first < 2);
  judge(`hostile requests add less than ${BUDGET_MIB} MiB, with their backends' connections`, full - last < BUDGET_MIB);
}

if (runs('cost')) await cost();
if (runs('memory')) await memory();
process.exit();
