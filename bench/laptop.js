// `slashgate proxy` and `slashgate port-forward` beside kubectl's, in a real cluster. See docs/proxy.md.
//
//   test/lab/in-lab.sh node bench/laptop.js
import { setTimeout as sleep } from 'node:timers/promises';
import { Client } from 'undici';
import { Namespace, SERVER } from '../test/support/lab.js';
import { labApp, loadApp } from '../test/support/lab-app.js';
import { judge, median, progress, short, spread, table } from './lib/figures.js';
import { freePort, program, SLASHGATE, startServer } from './lib/processes.js';

const ROUNDS = 9;
const BULK_MiB = 256;
const ADDED_MS = 50;
const PREFIX = '/api/v1/namespaces/bench/services/web:http/proxy';
const COMMANDS = { kubectl: ['kubectl'], slashgate: [process.execPath, SLASHGATE] };

async function entrant(tool, verb, flags = []) {
  const port = await freePort();
  const args = verb === 'proxy' ? [`--port=${port}`] : ['-n', 'bench', 'service/web', `${port}:80`];
  await startServer([...COMMANDS[tool], verb, ...args, ...flags], undefined, port);
  const client = new Client(`http://127.0.0.1:${port}`, { keepAliveTimeout: 3000 });
  return { name: `${tool} ${verb}`, client, prefix: verb === 'proxy' ? PREFIX : '' };
}

/** Resolves to the milliseconds that one request took. */
async function timed({ name, client, prefix }, path, leastBytes, body) {
  const startedAt = performance.now();
  const reply = await client.request({ method: body ? 'POST' : 'GET', path: prefix + path, body });
  let bytes = 0;
  for await (const chunk of reply.body) bytes += chunk.length;
  if (reply.statusCode !== 200 || bytes < leastBytes)
    throw new Error(`${name} gave a ${reply.statusCode} of ${bytes} bytes`);
  return performance.now() - startedAt;
}

async function smallMs(each, count, body) {
  const times = [];
  while (times.length < count) times.push(await timed(each, '/', 1, body));
  return median(times);
}

/** The entrants take turns, after one round to warm up. Resolves to each one's figures, by name. */
async function inTurns(title, entrants, measure) {
  const figures = Object.fromEntries(entrants.map(({ name }) => [name, []]));
  for (let round = 0; round <= ROUNDS; round++) {
    progress(`${title}: round ${round} of ${ROUNDS}`);
    for (const each of round % 2 ? entrants : entrants.toReversed()) {
      const figure = await measure(each);
      if (round > 0) figures[each.name].push(figure);
    }
  }
  table([['Through', title], ...Object.entries(figures).map(([name, values]) => [name, spread(values)])]);
  return figures;
}

const ratio = (figures, a, b) => median(figures[a].map((figure, round) => figure / figures[b][round]));

const [namespace] = await Promise.all([Namespace.create('bench'), loadApp()]);
await namespace.apply(labApp('web'));
await namespace.rolledOut('web');
const near = [];
for (const verb of ['proxy', 'port-forward'])
  for (const tool of Object.keys(COMMANDS)) near.push(await entrant(tool, verb));

const small = await inTurns('ms for a small request', near, (each) => smallMs(each, 500));
const share = ratio(small, 'slashgate proxy', 'kubectl proxy');
judge(`a small request takes ${short(share)}× the time of kubectl proxy, for at most 0.6×`, share <= 0.6);

const bulk = await inTurns(
  'MiB a second',
  near,
  async (each) => (1000 * BULK_MiB) / (await timed(each, `/bulk/${BULK_MiB}`, BULK_MiB << 20)),
);
for (const name of ['slashgate proxy', 'slashgate port-forward']) {
  const speed = ratio(bulk, name, 'kubectl port-forward');
  judge(`bulk through ${name} reaches ${short(speed)}× kubectl port-forward, for at least 0.8×`, speed >= 0.8);
}

const relayPort = await freePort();
const { hostname } = new URL(SERVER);
await startServer([...program('delay'), relayPort, `${hostname}:443`, ADDED_MS], undefined, relayPort);
const distant = [`--server=https://127.0.0.1:${relayPort}`, '--tls-server-name=kubernetes'];
const far = [await entrant('kubectl', 'proxy', distant), await entrant('slashgate', 'proxy', distant)];
for (const [method, body] of [['GET'], ['POST', 'data']]) {
  const delayed = await inTurns(`ms for a warm ${method}, with ${ADDED_MS} ms added`, far, (each) =>
    smallMs(each, 9, body),
  );
  const trips = median(delayed['slashgate proxy']) / ADDED_MS;
  judge(`a warm ${method} takes ${short(trips)} round trips, for one`, trips < 1.5);
}
// Long enough for both ends to close what idles.
await sleep(7000);
console.log(`A GET that needs a new tunnel takes ${short((await smallMs(far[1], 1)) / ADDED_MS)} round trips`);
process.exit();
