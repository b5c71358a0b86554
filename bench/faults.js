// Mixed load while backends are killed, frozen, reset and replaced, and the manifest is rewritten. See docs/reliability.md.
//
//   node bench/faults.js [--seconds 600] [--seed 1]
import { readFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { parseArgs } from 'node:util';
import { Pool } from 'undici';
import { underLoad } from './lib/fault-clients.js';
import { judge, progress, short, table } from './lib/figures.js';
import { Fleet } from './lib/fleet.js';
import { heapMiB, WITH_HEAP_REPORTS } from './lib/heap.js';
import { descriptors, metric, startSlashgate, stop, waitFor } from './lib/processes.js';

const { values } = parseArgs({
  options: { seconds: { type: 'string', default: '600' }, seed: { type: 'string', default: '1' } },
});
const STAGES = 4;
/** Probes and the admin listener's client hold a few at any moment. */
const SPARE_DESCRIPTORS = 3;
const FLAT_MiB = 2;

function seeded(seed) {
  let state = seed;
  return () => {
    state = (Math.imul(state, 1664525) + 1013904223) >>> 0;
    return state / 2 ** 32;
  };
}

const fleet = new Fleet();
for (let i = 0; i < 3; i++) await fleet.add();
const gateway = await startSlashgate(['-f', fleet.manifest], undefined, WITH_HEAP_REPORTS);
const descriptorsAtStart = descriptors(gateway.pid);
const random = seeded(Number(values.seed));

async function withClients(counts, pauseMs, during, outcomes) {
  const pool = new Pool(gateway.url);
  const result = await underLoad(
    counts,
    { pool, port: gateway.port, pauseMs, random: seeded(Number(values.seed) + 1) },
    during,
    outcomes,
  );
  await pool.destroy();
  return result;
}

const FAULTS = {
  async kill(member) {
    await stop(member.child);
    await sleep(random() * 3500);
    await fleet.revive(member);
  },
  async freeze({ child }) {
    child.kill('SIGSTOP');
    await sleep(random() * 3500);
    child.kill('SIGCONT');
  },
  reset: ({ child }) => child.kill('SIGUSR2'),
  replace: (member) => fleet.replace(member, gateway.admin),
  async spoil() {
    fleet.write((text) => text.slice(0, random() * text.length));
    await sleep(500);
    fleet.write();
  },
};

async function comeToRest() {
  const gauges = ['slashgate_requests_in_flight', 'slashgate_tunnels_open', 'slashgate_connections_open'];
  const reading = async () => ({
    gauges: (await Promise.all(gauges.map((name) => metric(gateway.admin, name)))).reduce((a, b) => a + Math.abs(b), 0),
    descriptors: descriptors(gateway.pid),
  });
  const atRest = async () =>
    Object.values(await reading()).every((value, i) => value <= [0, descriptorsAtStart + SPARE_DESCRIPTORS][i]);
  const rested = await waitFor('rest', atRest, { timeoutMs: 15_000, pollMs: 200 }).catch(() => false);
  return { rested, ...(await reading()), heap: await heapMiB(gateway) };
}

progress('GET load, while one backend is killed and then all are replaced');
const { get } = await withClients({ get: 32 }, 0, async () => {
  await sleep(1000);
  await stop(fleet.members[0].child);
  await sleep(1000);
  for (const member of [...fleet.members]) await fleet.replace(member, gateway.admin);
});
const { ok, ...lost } = get;
judge(
  `${ok} GETs answered through kill -9 and a rolling replacement; failed: ${JSON.stringify(lost)}`,
  Object.keys(lost).length === 0,
);

const outcomes = {};
const inflicted = Object.fromEntries(Object.keys(FAULTS).map((name) => [name, 0]));
const rests = [];
let turn = 0;
for (let stage = 1; stage <= STAGES; stage++) {
  progress(`faults, stage ${stage} of ${STAGES}`);
  const inflict = async () => {
    for (const end = Date.now() + (values.seconds * 1000) / STAGES; Date.now() < end; await sleep(random() * 700)) {
      const name = Object.keys(FAULTS)[turn++ % Object.keys(FAULTS).length];
      await FAULTS[name](fleet.members[Math.floor(random() * fleet.members.length)]);
      inflicted[name]++;
    }
  };
  await withClients({ get: 8, post: 8, stream: 4, websocket: 4, abort: 12 }, 15, inflict, outcomes);
  rests.push(await comeToRest());
}

const kinds = ['ok', 'refused', 'cut', 'wrong', 'aborted'];
table([
  ['Client', ...kinds],
  ...Object.entries(outcomes).map(([client, counts]) => [client, ...kinds.map((kind) => counts[kind] ?? 0)]),
]);
console.log(`faults: ${JSON.stringify(inflicted)}`);
const ids = readFileSync(fleet.ledger, 'utf8').trim().split('\n');
const heaps = rests.map(({ heap }) => heap);
judge(`${ids.length} POSTs arrived, ${ids.length - new Set(ids).size} of them twice`, ids.length === new Set(ids).size);
judge(
  'no reply looked complete and was not',
  Object.values(outcomes).every(({ wrong }) => !wrong),
);
judge(
  `gauges at ${rests.at(-1).gauges}, and ${rests.at(-1).descriptors} descriptors open against ${descriptorsAtStart} at the start`,
  rests.every(({ rested }) => rested),
);
judge(`heap after each stage: ${heaps.map(short).join(', ')} MiB`, heaps.at(-1) - heaps[1] < FLAT_MiB);
judge(
  'the gateway logged no error and is still running',
  gateway.exitCode === null && !gateway.errors.includes('"level":"error"'),
);
process.exit();
