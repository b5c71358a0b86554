// Reloads of 10,000 services: the most CPU that the gateway's main thread spends while one request waits.
// See docs/performance.md.
//
//   node bench/reload.js [yaml] [json] [probes] [dns] [folder] [workers]
import { mkdirSync, renameSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { stringify } from 'yaml';
import { judge, progress, short, table } from './lib/figures.js';
import {
  freePort,
  program,
  scratch,
  scratchFile,
  start,
  startServer,
  startSlashgate,
  stop,
  waitFor,
} from './lib/processes.js';
import { longestStallMs } from './lib/stall.js';
import { STEADY, steadyUrl, warmUp } from './lib/steady.js';

const SERVICES = 10_000;
const MAX_STALL_MS = 50;

// Probes have a backend of their own, so that they do not delay the measured requests there.
const probedPort = await freePort();
await startServer([...program('backend'), probedPort], undefined, probedPort);

/** A service with one pod. */
function pair(i, { port = 80, address = '127.0.0.1', container = {} } = {}) {
  const labels = { app: `s${i}` };
  return [
    { apiVersion: 'v1', kind: 'Service', metadata: { name: `s${i}` }, spec: { selector: labels, ports: [{ port }] } },
    {
      apiVersion: 'v1',
      kind: 'Pod',
      metadata: { name: `p${i}`, labels, annotations: { 'slashgate/address': address } },
      spec: { containers: [{ name: 'app', ...container }] },
    },
  ];
}

const pairs = (count, optionsOf) => Array.from({ length: count }, (_, i) => pair(i, optionsOf(i))).flat();
const asYaml = (objects) => objects.map((object) => stringify(object)).join('---\n');
const asJson = (items) => JSON.stringify({ kind: 'List', items }, null, 2);

const rows = [];

/** Measures from `change` until `afterMs` past the moment when it resolves. */
async function measure(name, gateway, change, afterMs = 500) {
  const startedAt = performance.now();
  let seconds;
  const stallMs = await longestStallMs(gateway.pid, steadyUrl(gateway), async () => {
    await change();
    seconds = (performance.now() - startedAt) / 1000;
    await sleep(afterMs);
  });
  progress(`${name}: ${short(seconds)} s, ${short(stallMs)} ms`);
  rows.push([name, seconds, stallMs]);
}

/** Counts its reloads, ends the run if one of them or a probe fails, and warms it up. */
async function observed(gateway) {
  gateway.reloads = 0;
  let rest = '';
  gateway.stderr.on('data', (data) => {
    const lines = (rest + data).split('\n');
    rest = lines.pop();
    for (const line of lines) {
      if (line.includes('"Reloaded"')) gateway.reloads++;
      if (/"(ReloadFailed|Unhealthy)"/.test(line)) throw new Error(line);
    }
  });
  await warmUp(gateway);
  return gateway;
}

const started = async (args) => observed(await startSlashgate(['--service', STEADY, ...args]));

/** Returns the change that puts a file or folder, written beforehand, in the place of another. */
const replacing = (gateway, from, to) => () => {
  const before = gateway.reloads;
  renameSync(from, to);
  return waitFor('the reload', () => gateway.reloads > before);
};

async function editing(title, write, { args = [], container = () => ({}), afterMs } = {}) {
  const text = (count, portOf) => write(pairs(count, (i) => ({ port: portOf(i), container: container(portOf(i)) })));
  const versions = {
    'from 1 to 10,000 services': text(SERVICES, () => 80),
    'one service edited': text(SERVICES, (i) => (i === 5000 ? 81 : 80)),
    'every service edited': text(SERVICES, () => 82),
    'from 10,000 to 1': text(1, () => 82),
  };
  const file = scratchFile(
    title,
    text(1, () => 80),
  );
  const gateway = await started(['-f', file, ...args]);
  for (const [name, content] of Object.entries(versions))
    await measure(`${title}: ${name}`, gateway, replacing(gateway, scratchFile('next', content), file), afterMs);
  await stop(gateway);
}

const SCENARIOS = {
  yaml: () => editing('YAML', asYaml),
  json: () => editing('JSON', asJson),
  workers: () => editing('JSON, two workers', asJson, { args: ['--workers', '2'] }),
  // The path follows the service's port, so that editing a service edits its pod's probe too.
  probes: () =>
    editing('JSON, with probes', asJson, {
      container: (version) => ({ readinessProbe: { httpGet: { port: probedPort, path: `/?${version}` } } }),
      afterMs: 8000,
    }),
  async dns() {
    const answer = scratchFile('answer', '127.0.0.1');
    const file = scratchFile('names.json', asJson(pairs(SERVICES, () => ({ port: probedPort, address: 'pods.test' }))));
    const [listen, adminListen] = [`127.0.0.1:${await freePort()}`, `127.0.0.1:${await freePort()}`];
    const options = { listen, adminListen, service: STEADY, filename: file, dnsRefreshInterval: '200ms' };
    const gateway = start([...program('dns-gateway'), answer, JSON.stringify(options)]);
    Object.assign(gateway, { url: `http://${listen}`, admin: `http://${adminListen}` });
    await waitFor('/readyz', () =>
      fetch(`${gateway.admin}/readyz`).then(
        ({ ok }) => ok,
        () => false,
      ),
    );
    await observed(gateway);
    await measure(
      'a new DNS answer for every pod',
      gateway,
      async () => {
        renameSync(scratchFile('next', '127.0.0.2'), answer);
        const last = `${gateway.admin}/api/v1/namespaces/default/services/s${SERVICES - 1}`;
        await waitFor('the address', async () => (await (await fetch(last)).text()).includes('127.0.0.2'), {
          pollMs: 100,
        });
      },
      3000,
    );
    await stop(gateway);
  },
  async folder() {
    const [folder, next] = [join(scratch, 'folder'), join(scratch, 'next-folder')];
    for (const path of [folder, next]) mkdirSync(path);
    for (let i = 0; i < SERVICES; i++) writeFileSync(join(next, `${i}.yaml`), asYaml(pair(i)));
    const gateway = await started(['-f', folder]);
    await measure('a folder: from no file to 10,000', gateway, replacing(gateway, next, folder));
    const edited = scratchFile('next', asYaml(pair(0, { port: 81 })));
    await measure('a folder: one file edited', gateway, replacing(gateway, edited, join(folder, '0.yaml')));
    await stop(gateway);
  },
};

for (const name of process.argv.length > 2 ? process.argv.slice(2) : Object.keys(SCENARIOS)) await SCENARIOS[name]();
table([
  ['Change', 'Applied after', 'Longest stall'],
  ...rows.map(([name, seconds, stallMs]) => [name, `${seconds.toFixed(1)} s`, `${Math.round(stallMs)} ms`]),
]);
const worstMs = Math.max(...rows.map(([, , stallMs]) => stallMs));
judge(`a request waited through ${short(worstMs)} ms of CPU at most, for ${MAX_STALL_MS}`, worstMs <= MAX_STALL_MS);
process.exit();
