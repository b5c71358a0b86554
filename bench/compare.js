// slashgate beside the other proxies that are installed. See docs/performance.md.
//
//   npm run bench -- [WORKLOAD...] [--proxies a,b] [--rounds N] [--seconds N] [--json FILE]
import { readFileSync, writeFileSync } from 'node:fs';
import { cpus } from 'node:os';
import { parseArgs } from 'node:util';
import { startHttpBackend, startNodeBackend } from './lib/backend.js';
import { contest, costRatio } from './lib/contest.js';
import { judge, short, spread, table } from './lib/figures.js';
import { installed, LOAD_CORE } from './lib/processes.js';
import { PROXIES } from './lib/proxies.js';
import { TRIALS } from './lib/trials.js';
import { WORKLOADS } from './lib/workloads.js';

const text = (fallback) => ({ type: 'string', default: fallback });
const { values, positionals } = parseArgs({
  allowPositionals: true,
  options: { proxies: text(Object.keys(PROXIES).join()), rounds: text('9'), seconds: text('1'), json: text('') },
});
const plan = { rounds: Number(values.rounds), seconds: Number(values.seconds) };

function pick(what, names, all) {
  const unknown = names.find((name) => !(name in all));
  if (!unknown) return Object.fromEntries(names.map((name) => [name, all[name]]));
  console.error(`there is no ${what} "${unknown}" here, only ${Object.keys(all).join(', ')}`);
  return process.exit(2);
}

const proxies = pick('proxy', ['slashgate', ...values.proxies.split(',')], PROXIES);
const everything = { ...WORKLOADS, ...TRIALS };
const workloads = pick('workload', positionals.length > 0 ? positionals : Object.keys(everything), everything);
const backends = { http: await startHttpBackend(), webSocket: await startNodeBackend(LOAD_CORE) };
console.log(`${cpus()[0].model}, Node ${process.version}; HTTP load from ${installed('wrk') ? 'wrk' : 'Node'}`);
console.log(`TCP congestion control: ${readFileSync('/proc/sys/net/ipv4/tcp_congestion_control', 'utf8').trim()}`);
console.log(`Medians of ${plan.rounds} rounds of ${plan.seconds} s, with the lowest and highest round.`);

const figures = {};
for (const [key, workload] of Object.entries(workloads)) {
  if (key in TRIALS) {
    await workload(proxies, backends, plan);
    continue;
  }
  const results = await contest(proxies, workload.webSocket ? backends.webSocket : backends.http, workload, plan);
  const column = (name, field) => results[name].map((result) => result[field]);
  const ratio = (name) => costRatio(results[name], results.slashgate);
  console.log(`\n${workload.title}`);
  table([
    ['Proxy', 'CPU µs each', 'Per second', 'slashgate does, per CPU'],
    ...Object.keys(results).map((name) => [
      name,
      spread(column(name, 'cpuUs')),
      spread(column(name, 'perSecond')),
      `${short(ratio(name))}×`,
    ]),
  ]);
  for (const [name, least] of Object.entries(workload.targets ?? {})) {
    if (name in results) judge(`${short(ratio(name))}× ${name}, for at least ${least}×`, ratio(name) >= least);
  }
  figures[key] = results;
}
if (values.json) writeFileSync(values.json, JSON.stringify(figures));
process.exit();
