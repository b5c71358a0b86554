// Mixed load in every protocol, while backends and workers fail and the manifest is rewritten. See docs/reliability.md.
//
//   node bench/faults.js [--seconds 600] [--requests 0] [--seed 1]
//
// It runs on Linux until both the time and the count are reached, or for four times as long at most. One gateway is plain,
// one has TLS and two workers, and one is mounted in a server on a Unix socket. Each has a heap of 256 MiB. Three backends
// speak HTTP/1.1, HTTP/2 and gRPC, with and without TLS. Every body has a checksum.
//
// 1. Well-behaved clients run beside abusive ones, while backends refuse streams and recycle connections. None may fail.
// 2. 32 clients send GETs while one backend is killed and all three are then replaced in turn. None may fail.
// 3. In four stages, backends are killed, frozen, replaced, reset connections or send bad frames, a worker is killed, and
//    the manifest is cut short. The seed picks victims and pauses. Requests may fail here, but the run checks that:
//    - no POST or gRPC message reached a backend twice, or was answered without reaching one;
//    - no request waited 30 s, and no body looked complete with a wrong checksum;
//    - after each stage the gauges are 0, and no process holds more descriptors than its pools explain;
//    - no heap grew by 2 MiB from the second stage to the last (before that, V8 compiles and the event log fills);
//    - no gateway logged an error or exited.
//
// With HEAP_SNAPSHOTS=FOLDER, each process leaves a heap snapshot there after each stage.
import { readFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { parseArgs } from 'node:util';
import { authority } from '../test/support/certificates.js';
import { acknowledged, underLoad } from './lib/fault-clients.js';
import { Connections } from './lib/fault-connections.js';
import { WatchedGateway } from './lib/fault-gateway.js';
import { BODY_TIMEOUT_MS, PLACES } from './lib/fault-greedy.js';
import { judge, progress, short, table } from './lib/figures.js';
import { Fleet } from './lib/fleet.js';
import { scratchFile, stop, waitFor } from './lib/processes.js';

const { values } = parseArgs({
  options: {
    seconds: { type: 'string', default: '600' },
    requests: { type: 'string', default: '0' },
    seed: { type: 'string', default: '1' },
  },
});
const seconds = Number(values.seconds);
const leastRequests = Number(values.requests);
/** A run that is too slow to make its requests in this many times its seconds ends without them. */
const MAX_STRETCH = 4;
const STAGES = 4;
const BACKENDS = 3;
/** Probes and the admin listener's client hold a few at any moment. */
const SPARE_DESCRIPTORS = 3;
/** One idle connection to each backend's four HTTP/2 ports outlasts a short rest. */
const POOLED_DESCRIPTORS = 4 * BACKENDS;
const FLAT_MiB = 2;

// For each kind of client: how many there are, and how many milliseconds each pauses between requests.
const GETS = { 'HTTP/1.1 GET': [16, 0], 'HTTP/2 GET': [16, 0] };
const WELL_BEHAVED = {
  'HTTP/1.1 GET': [24, 0],
  'HTTP/1.1 POST': [12, 0],
  'HTTP/1.1 stream': [2, 15],
  'HTTP/2 GET': [24, 0],
  'HTTP/2 POST': [12, 0],
  'HTTP/2 stream': [2, 15],
  'gRPC call': [4, 15],
  'gRPC stream': [2, 15],
  WebSocket: [2, 15],
  'Unix socket: HTTP/1.1 GET': [4, 0],
  'Unix socket: HTTP/1.1 POST': [2, 0],
};
const DISRUPTIVE = {
  'HTTP/1.1 abort': [2, 15],
  'HTTP/1.1 protocol error': [1, 15],
  'HTTP/2 abort': [2, 15],
  'HTTP/2 protocol error': [1, 15],
  'Unix socket: HTTP/1.1 abort': [1, 100],
};
const GREEDY = {
  'Large head': [1, 300],
  'Pipelined heads': [1, 300],
  'Silent upload': [2, 15],
  'Silent HTTP/2 uploads': [1, 4000],
  'Unread Brotli pages': [1, 5000],
  'Reset tunnel': [1, 200],
  'HTTP/1.0 broken reply': [1, 200],
  'Unix socket: Silent upload': [1, 15],
  'Unix socket: Reset tunnel': [1, 200],
  'Unix socket: HTTP/1.0 broken reply': [1, 100],
};
const EVERYBODY = {
  ...WELL_BEHAVED,
  'HTTP/1.1 GET': [96, 0],
  'HTTP/2 GET': [96, 0],
  'HTTP/1.1 large': [1, 200],
  'HTTP/2 large': [1, 200],
  'HTTP/1.1 broken reply': [1, 100],
  'HTTP/2 broken reply': [1, 100],
  ...DISRUPTIVE,
  ...GREEDY,
};

function seeded(seed) {
  let state = seed;
  return () => {
    state = (Math.imul(state, 1664525) + 1013904223) >>> 0;
    return state / 2 ** 32;
  };
}

const random = seeded(Number(values.seed));
const clientRandom = seeded(Number(values.seed) + 1);
const issuer = await authority();
const certificate = await issuer.issue();
const fleet = new Fleet(certificate);
await Promise.all(Array.from({ length: BACKENDS }, () => fleet.add()));

const limits = ['--max-requests-per-service', PLACES, '--body-timeout', `${BODY_TIMEOUT_MS}ms`];
const flags = ['-f', fleet.manifest, ...limits, '--http2-max-streams-per-connection', 2 * PLACES];
const secure = [
  ...['--tls-cert-file', scratchFile('tls.crt', certificate.cert)],
  ...['--tls-private-key-file', scratchFile('tls.key', certificate.key)],
];
const plain = await WatchedGateway.start('plain', flags);
const withWorkers = await WatchedGateway.start('TLS', [...flags, ...secure], { ca: issuer.cert, workers: 2 });
const mounted = await WatchedGateway.mount('mounted', { filename: fleet.manifest, bodyTimeout: BODY_TIMEOUT_MS });
const gateways = [plain, withWorkers, mounted];
for (const member of fleet.members) await fleet.until(member, 'Ready', gateways);

async function withClients(plan, during, outcomes) {
  const connections = gateways.map((gateway) => new Connections(gateway));
  const result = await underLoad(plan, { gateways: connections, random: clientRandom }, during, outcomes);
  await Promise.all(connections.map((each) => each.close()));
  return result;
}

const FAULTS = {
  async kill(member) {
    await stop(member.child);
    await sleep(random() * 3500);
    await fleet.revive(member);
  },
  garble: ({ child }) => child.kill('SIGHUP'),
  worker: () => withWorkers.killWorker(),
  async freeze({ child }) {
    child.kill('SIGSTOP');
    await sleep(random() * 3500);
    child.kill('SIGCONT');
  },
  reset: ({ child }) => child.kill('SIGUSR2'),
  replace: (member) => fleet.replace(member, gateways),
  async spoil() {
    fleet.write((text) => text.slice(0, random() * text.length));
    await sleep(500);
    fleet.write();
  },
};

/** Waits for the gateways to let go of everything. Resolves to the most that any still holds. */
async function comeToRest(spareDescriptors) {
  let held;
  const atRest = async () => {
    const each = await Promise.all(gateways.map((gateway) => gateway.holdings()));
    const most = (what) => Math.max(...each.map((holdings) => holdings[what]));
    held = { gauges: most('gauges'), descriptors: most('descriptors') };
    return held.gauges === 0 && held.descriptors <= spareDescriptors;
  };
  const rested = await waitFor('rest', atRest, { timeoutMs: 45_000, pollMs: 250 }).catch(() => false);
  return { rested, ...held };
}

const sum = (numbers) => numbers.reduce((a, b) => a + b, 0);
const count = (outcomes, outcome) => sum(Object.values(outcomes).map((counts) => counts[outcome] ?? 0));
const total = (outcomes) => sum(Object.values(outcomes).flatMap(Object.values));

function judgeNoneFailed(outcomes, what) {
  const failed = Object.entries(outcomes).flatMap(([kind, { ok, aborted, ...failures }]) =>
    Object.entries(failures).map(([outcome, times]) => `${times} ${kind} ${outcome}`),
  );
  judge(`${count(outcomes, 'ok')} ${what}; failed: ${failed.join(', ') || 'none'}`, failed.length === 0);
}

progress('every protocol, while backends refuse streams and recycle connections, and other clients misbehave');
const calm = await withClients({ ...WELL_BEHAVED, ...DISRUPTIVE, ...GREEDY }, () =>
  sleep(Math.max(4000, seconds * 50)),
);
judgeNoneFailed(calm, 'requests answered through refusals and GOAWAYs');

progress('GETs, while one backend is killed and then all are replaced');
const rolling = await withClients(GETS, async () => {
  await sleep(1000);
  await stop(fleet.members[0].child);
  await sleep(1000);
  for (const member of [...fleet.members]) await fleet.replace(member, gateways);
});
judgeNoneFailed(rolling, 'GETs answered through kill -9 and a rolling replacement');

const outcomes = {};
const inflicted = Object.fromEntries(Object.keys(FAULTS).map((name) => [name, 0]));
const [rests, heaps] = [[], []];
let [turn, faultsMs] = [0, 0];
for (let stage = 1; stage <= STAGES; stage++) {
  progress(`faults, stage ${stage} of ${STAGES}`);
  const inflict = async () => {
    const stageMs = (seconds * 1000) / STAGES;
    const [end, latestEnd] = [Date.now() + stageMs, Date.now() + MAX_STRETCH * stageMs];
    const lacksRequests = () => total(outcomes) < (stage * leastRequests) / STAGES && Date.now() < latestEnd;
    // However short or slow the run, each fault gets its turn.
    const leastTurns = (stage * Object.keys(FAULTS).length) / STAGES;
    while (Date.now() < end || turn < leastTurns || lacksRequests()) {
      await sleep(random() * 700);
      const name = Object.keys(FAULTS)[turn++ % Object.keys(FAULTS).length];
      await FAULTS[name](fleet.members[Math.floor(random() * fleet.members.length)]);
      inflicted[name]++;
    }
  };
  const startedAt = Date.now();
  await withClients(EVERYBODY, inflict, outcomes);
  faultsMs += Date.now() - startedAt;
  progress(`${total(outcomes)} requests so far, ${count(outcomes, 'hung')} of them hung`);
  rests.push(await comeToRest(SPARE_DESCRIPTORS + POOLED_DESCRIPTORS));
  heaps.push(Object.assign({}, ...(await Promise.all(gateways.map((gateway) => gateway.heaps())))));
}
// Without backends, there is no excuse for any connection.
for (const { child } of fleet.members) await stop(child);
rests.push(await comeToRest(SPARE_DESCRIPTORS));

const kinds = ['ok', 'refused', 'cut', 'aborted', 'wrong', 'hung'];
table([
  ['Client', ...kinds],
  ...Object.entries(outcomes).map(([client, counts]) => [client, ...kinds.map((kind) => counts[kind] ?? 0)]),
]);
console.log(`faults: ${JSON.stringify(inflicted)}`);
const requests = `${total(outcomes)} requests under faults, and ${sum([calm, rolling, outcomes].map(total))} in all`;
judge(`${requests}, in ${Math.round(faultsMs / 1000)} s of faults`, total(outcomes) >= leastRequests);

const lines = readFileSync(fleet.ledger, 'utf8').trim().split('\n');
const ids = lines.filter((line) => !line.startsWith('damaged'));
const arrived = new Set(ids);
const lost = acknowledged.filter((id) => !arrived.has(`${id}`)).length;
const [doubled, damaged] = [ids.length - arrived.size, lines.length - ids.length];
const [wrong, hung] = [count(outcomes, 'wrong'), count(outcomes, 'hung')];
judge(`${ids.length} POSTs and gRPC messages arrived, ${doubled} of them twice`, doubled === 0);
judge(`${lost} were answered without having arrived, and ${hung} requests were left hanging`, lost + hung === 0);
judge(`${damaged} uploads and ${wrong} replies looked complete with a wrong checksum`, damaged + wrong === 0);
judge(
  'every well-behaved kind of client got through',
  Object.keys(WELL_BEHAVED).every((kind) => outcomes[kind].ok > 0),
);
const atEachRest = (what) => rests.map((rest) => rest[what]).join(', ');
judge(
  `at each rest, gauges at ${atEachRest('gauges')}; descriptors gained by any process: ${atEachRest('descriptors')}`,
  rests.every(({ rested }) => rested),
);
for (const name of Object.keys(heaps[0])) {
  const sizes = heaps.map((heap) => heap[name]);
  judge(`heap after each stage (${name}): ${sizes.map(short).join(', ')} MiB`, sizes.at(-1) - sizes[1] < FLAT_MiB);
}
for (const { name, errors, isIntact } of gateways) {
  judge(`the ${name} gateway logged ${errors.length} errors, and is still running`, errors.length === 0 && isIntact);
  for (const line of errors.slice(0, 10)) console.log(line);
}
process.exit();
