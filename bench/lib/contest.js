// Runs proxies side by side: all are up at once, and take their turns round by round, so that drift hits all alike.
import { readFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { Agent, request } from 'undici';
import { authority } from '../../test/support/certificates.js';
import { median, progress } from './figures.js';
import { PREFIX } from './payloads.js';
import { cpuSeconds, freePort, PROXY_CORE, scratchFile, startServer, stop, waitFor } from './processes.js';
import { WORKLOADS } from './workloads.js';

const WARM_UP_SECONDS = 3;
const trusting = new Agent({ connect: { rejectUnauthorized: false } });

async function certificateFiles() {
  const { cert, key } = await (await authority()).issue();
  return {
    cert: scratchFile('cert.pem', cert),
    key: scratchFile('key.pem', key),
    both: scratchFile('both.pem', `${cert}\n${key}\n`),
  };
}

/** Resolves once the proxy gives the backend's reply, byte for byte. `commandFor.signIn` may give the headers to send, and its `cookies` take turns. */
export async function startProxy(name, commandFor, backend, tls) {
  const port = await freePort();
  const child = await startServer(await commandFor({ port, backend: backend.port, tls }), PROXY_CORE, port);
  const base = `${tls ? 'https' : 'http'}://127.0.0.1:${port}${PREFIX}`;
  const headers = (await commandFor.signIn?.(`${base}/small`)) ?? {};
  const text = () =>
    request(`${base}/small`, { dispatcher: trusting, reset: true, headers }).then(({ body }) => body.text(), String);
  await waitFor(`a right reply from ${name}`, async () => (await text()) === 'x'.repeat(1024));
  return {
    name,
    child,
    base,
    cookies: commandFor.cookies,
    lines: Object.entries(headers).map((pair) => pair.join(': ')),
    results: [],
  };
}

/** Worker processes count with their parent. */
function cpuOfTree(pid) {
  const workers = readFileSync(`/proc/${pid}/task/${pid}/children`, 'utf8').split(' ').filter(Boolean);
  return [pid, ...workers].reduce((sum, id) => sum + cpuSeconds(id), 0);
}

async function turn({ name, child, base, cookies, lines }, workload, seconds) {
  const headers = [...(workload.headers ?? []), ...lines];
  const before = cpuOfTree(child.pid);
  const result = await workload.load({ ...workload, headers, cookies, seconds, url: base + workload.path });
  // What the load left unfinished, and the closing of its connections, is this turn's cost and not the next one's.
  await sleep(100);
  if (result.errors > 0 || result.count === 0)
    throw new Error(`${name} had ${result.errors} errors in ${result.count} replies: ${child.errors}`);
  return {
    ...result,
    cpuUs: ((cpuOfTree(child.pid) - before) * 1e6) / result.count,
    perSecond: result.count / seconds,
  };
}

/** Resolves to each proxy's results, one for each round. */
export async function contest(proxies, backend, workload, { rounds, seconds }) {
  const tls = workload.tls && (await certificateFiles());
  const entrants = [];
  for (const [name, commandFor] of Object.entries(proxies)) {
    const entrant = await startProxy(name, commandFor, backend, tls);
    progress(`${workload.title}: warming up ${name}`);
    try {
      for (const earlier of workload.after ?? []) await turn(entrant, WORKLOADS[earlier], 1);
      await turn(entrant, workload, WARM_UP_SECONDS);
      entrants.push(entrant);
    } catch (error) {
      if (name === 'slashgate') throw error;
      console.log(`left out of "${workload.title}": ${error.message}`);
      await stop(entrant.child);
    }
  }
  for (let round = 1; round <= rounds; round++) {
    progress(`${workload.title}: round ${round} of ${rounds}`);
    for (const entrant of round % 2 ? entrants : entrants.toReversed())
      entrant.results.push(await turn(entrant, workload, seconds));
  }
  await Promise.all(entrants.map(({ child }) => stop(child)));
  return Object.fromEntries(entrants.map(({ name, results }) => [name, results]));
}

/** How many times as much CPU `a` takes as `b`. Rounds are compared in pairs, which cancels most of a shared machine's drift. */
export const costRatio = (a, b) => median(a.map(({ cpuUs }, round) => cpuUs / b[round].cpuUs));
