// `slashgate proxy` and `slashgate port-forward` beside kubectl's, in a real cluster. See docs/proxy.md.
//
//   test/system/lab/in-lab.sh node bench/laptop.js [small] [bulk] [warm] [new] [burst] [run]
import { readdirSync, readFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { Client, Pool } from 'undici';
import { app, Namespace, output, SERVER } from '../test/support/lab.js';
import { labApp, loadApp } from '../test/support/lab-app.js';
import { judge, median, progress, short, spread, table } from './lib/figures.js';
import { cpuSeconds, freePort, program, SLASHGATE, startServer, stop } from './lib/processes.js';

const ROUNDS = 9;
const BULK_MiB = 256;
const ADDED_MS = 50;
const BURST = 300;
const PREFIX = '/api/v1/namespaces/bench/services/web:http/proxy';
const VERBS = ['proxy', 'port-forward'];
const COMMANDS = { kubectl: ['kubectl'], slashgate: [process.execPath, SLASHGATE] };

async function entrant(tool, verb, flags = []) {
  const port = await freePort();
  const args = verb === 'proxy' ? [`--port=${port}`] : ['-n', 'bench', 'service/web', `${port}:80`];
  const child = await startServer([...COMMANDS[tool], verb, ...args, ...flags], undefined, port);
  const url = `http://127.0.0.1:${port}`;
  const client = new Client(url, { keepAliveTimeout: 3000 });
  return { name: `${tool} ${verb}`, child, url, client, prefix: verb === 'proxy' ? PREFIX : '' };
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

/** Both tools with each of the verbs. They are stopped after `use`. */
async function withEntrants(verbs, flags, use) {
  const entrants = [];
  for (const verb of verbs) for (const tool of Object.keys(COMMANDS)) entrants.push(await entrant(tool, verb, flags));
  await use(entrants);
  for (const { child } of entrants) await stop(child);
}

async function smallRequests(entrants) {
  const small = await inTurns('ms for a small request', entrants, (each) => smallMs(each, 500));
  const share = ratio(small, 'slashgate proxy', 'kubectl proxy');
  judge(`a small request takes ${short(share)}× the time of kubectl proxy, for at most 0.6×`, share <= 0.6);
}

async function downloads(entrants) {
  const before = entrants.map(({ child }) => cpuSeconds(child.pid));
  const bulk = await inTurns(
    'MiB a second',
    entrants,
    async (each) => (1000 * BULK_MiB) / (await timed(each, `/bulk/${BULK_MiB}`, BULK_MiB << 20)),
  );
  const perGiB = ({ child }, i) => ((cpuSeconds(child.pid) - before[i]) * 1024) / ((ROUNDS + 1) * BULK_MiB);
  table([['Through', 'its own CPU s for a GiB'], ...entrants.map((each, i) => [each.name, short(perGiB(each, i))])]);
  for (const verb of VERBS) {
    const speed = ratio(bulk, `slashgate ${verb}`, `kubectl ${verb}`);
    judge(`a download through slashgate ${verb} reaches ${short(speed)}× kubectl's, for at least 1×`, speed >= 1);
  }
}

async function warmRequests(entrants) {
  for (const [method, body] of [['GET'], ['POST', 'data']]) {
    const delayed = await inTurns(`ms for a warm ${method}, with ${ADDED_MS} ms added`, entrants, (each) =>
      smallMs(each, 9, body),
    );
    const trips = median(delayed['slashgate proxy']) / ADDED_MS;
    judge(`a warm ${method} takes ${short(trips)} round trips, for one`, trips < 1.5);
  }
}

/** Each GET has a new connection from the client to the pod, since the app closes it after `/close`. */
async function newConnections(entrants) {
  for (const [when, pauseMs, count] of [
    ['straight after the last', 0, 9],
    ['3 s after the last', 3000, 1],
  ]) {
    const figures = await inTurns(`round trips for a new connection ${when}`, entrants, async (each) => {
      const times = [];
      await sleep(Math.max(0, (each.usedAt ?? 0) + pauseMs - performance.now()));
      while (times.length < count) {
        const client = new Client(each.url);
        // A forwarded client closes its own connection, which keeps a tunnel busy for longest.
        times.push(await timed({ ...each, client }, each.prefix ? '/close' : '/', 1));
        await client.close();
      }
      each.usedAt = performance.now();
      return median(times) / ADDED_MS;
    });
    for (const verb of VERBS) {
      const trips = median(figures[`slashgate ${verb}`]);
      judge(`${verb}: a new connection ${when} takes ${short(trips)} round trips, for 1.3`, trips <= 1.3);
    }
  }
}

/** The lab has its own process ids, so these are its programs. */
function pidsOf(...names) {
  const nameOf = (pid) => {
    try {
      return readFileSync(`/proc/${pid}/comm`, 'utf8').trim();
    } catch {
      return '';
    }
  };
  return readdirSync('/proc').filter((pid) => /^\d+$/.test(pid) && names.includes(nameOf(pid)));
}

/** Each round has a new proxy that has served one GET. What the cluster spends on closing its connections counts too. */
async function bursts() {
  const [servers, runtime] = [pidsOf('kube-apiserver', 'kubelet'), pidsOf('containerd')];
  const spentMs = (pids) => 1000 * pids.reduce((sum, pid) => sum + cpuSeconds(pid), 0);
  const tools = Object.keys(COMMANDS).map((tool) => ({ name: `${tool} proxy`, tool, times: [], runtimeMs: [] }));
  const cpu = await inTurns(`API server's and kubelet's CPU ms for ${BURST} parallel GETs`, tools, async (own) => {
    const each = await entrant(own.tool, 'proxy');
    await timed(each, '/', 1);
    const client = new Pool(each.url);
    const [before, runtimeBefore] = [spentMs(servers), spentMs(runtime)];
    const times = await Promise.all(Array.from({ length: BURST }, () => timed({ ...each, client }, '/', 1)));
    await stop(each.child);
    await sleep(300);
    own.times.push(Math.max(...times));
    own.runtimeMs.push(spentMs(runtime) - runtimeBefore);
    return spentMs(servers) - before;
  });
  const rows = tools.map(({ name, times, runtimeMs }) => [name, spread(times.slice(1)), spread(runtimeMs.slice(1))]);
  table([['Through', 'ms until the last reply', "containerd's CPU ms"], ...rows]);
  const share = ratio(cpu, 'slashgate proxy', 'kubectl proxy');
  judge(`they spend ${short(share)}× what they do for kubectl proxy, for at most 1×`, share <= 1);
}

/** Until the command has ended, which `true` does at once. */
async function starts() {
  const many = await Namespace.create('many');
  const names = Array.from({ length: 100 }, (_, index) => `service-${index}`);
  const objects = names.map((name, index) =>
    app(name, '', { replicas: 0, servicePorts: [{ port: 6000 + (index % 10) }] }),
  );
  await many.apply(objects[0][0], ...objects.map(([, service]) => service));
  const entrants = [
    { name: 'kubectl get pods', command: ['kubectl', 'get', 'pods', '-n', 'many'] },
    { name: 'slashgate run', command: [...COMMANDS.slashgate, 'run', 'deploy/service-0', '-n', 'many', '--', 'true'] },
  ];
  const times = await inTurns('ms, with 100 services', entrants, async ({ command }) => {
    const startedAt = performance.now();
    await output(command);
    return performance.now() - startedAt;
  });
  const moreMs = median(times['slashgate run']) - median(times['kubectl get pods']);
  judge(`run takes ${short(moreMs)} ms more than kubectl get pods, for at most 1,500`, moreMs <= 1500);
}

const [namespace] = await Promise.all([Namespace.create('bench'), loadApp()]);
await namespace.apply(labApp('web'));
await namespace.rolledOut('web');
const relayPort = await freePort();
await startServer([...program('delay'), relayPort, `${new URL(SERVER).hostname}:443`, ADDED_MS], undefined, relayPort);
const distant = [`--server=https://127.0.0.1:${relayPort}`, '--tls-server-name=kubernetes'];
const PARTS = {
  small: () => withEntrants(VERBS, [], smallRequests),
  bulk: () => withEntrants(VERBS, [], downloads),
  warm: () => withEntrants(['proxy'], distant, warmRequests),
  new: () => withEntrants(VERBS, distant, newConnections),
  burst: bursts,
  run: starts,
};
const wanted = process.argv.slice(2);
for (const name of wanted.length > 0 ? wanted : Object.keys(PARTS)) await PARTS[name]();
process.exit();
