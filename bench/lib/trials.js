// The measurements that are not CPU per request against the other proxies.
import { execFileSync } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import net from 'node:net';
import { Tab } from '../../test/support/tab.js';
import { contest, costRatio, startProxy } from './contest.js';
import { judge, median, progress, short, spread, table } from './figures.js';
import { fixedRateLoad } from './loads.js';
import { PREFIX } from './payloads.js';
import { accepts, freePort, memoryMiB, PROXY_CORE, SLASHGATE, scratchFile, start, stop, waitFor } from './processes.js';
import { WORKLOADS } from './workloads.js';

/** Reading further certificates would add the same time to both sides of a comparison of starts, and flatter the ratio. */
const PLAIN_ENV = { ...process.env, NODE_EXTRA_CA_CERTS: undefined };
const column = (results, field) => results.map((result) => result[field]);
const withFlags = (proxies, extra) => (ports) => proxies.slashgate({ ...ports, extra });

async function latency(proxies, backends, plan) {
  const rival = 'traefik' in proxies ? 'traefik' : 'http-proxy';
  const top = await contest({ [rival]: proxies[rival] }, backends.http, WORKLOADS.get, { ...plan, rounds: 3 });
  const rate = Math.round(median(column(top[rival], 'perSecond')) / 2);
  const workload = {
    ...WORKLOADS.get,
    load: fixedRateLoad,
    rate,
    title: `1 KiB GET at ${rate} a second, half of ${rival}'s top rate`,
  };
  const results = await contest({ slashgate: proxies.slashgate, [rival]: proxies[rival] }, backends.http, workload, {
    rounds: 5,
    seconds: 3,
  });
  console.log(`\n${workload.title}`);
  table([
    ['Proxy', 'p50 ms', 'p99 ms'],
    ...Object.entries(results).map(([name, rounds]) => [
      name,
      spread(column(rounds, 'p50')),
      spread(column(rounds, 'p99')),
    ]),
  ]);
  const [ours, theirs] = Object.values(results).map((rounds) => median(column(rounds, 'p99')));
  judge(`p99 of ${short(ours)} ms, for no more than ${rival}'s ${short(theirs)} ms`, ours <= theirs);
}

async function openTunnels(port, count) {
  const handshake = `GET ${PREFIX}/ HTTP/1.1\r\nHost: localhost\r\nConnection: Upgrade\r\nUpgrade: websocket\r\nSec-WebSocket-Version: 13\r\nSec-WebSocket-Key: dGhlIHNhbXBsZSBub25jZQ==\r\n\r\n`;
  const open = async () => {
    const socket = net.connect(port, '127.0.0.1');
    socket.write(handshake);
    const [reply = 'it was closed'] = await Promise.race([once(socket, 'data'), once(socket, 'end')]);
    if (!`${reply}`.startsWith('HTTP/1.1 101')) throw new Error(`no tunnel: ${reply}`);
    return socket.on('error', () => {});
  };
  const sockets = [];
  while (sockets.length < count) sockets.push(...(await Promise.all(Array.from({ length: 50 }, open))));
  return sockets;
}

/**
 * Resident memory as it stands, with no collection forced. The first 3,000 pay for compiled code, and for V8's young
 * heap to grow to its full 32 MiB, which any traffic makes it do.
 */
async function tunnels(proxies, backends) {
  const rows = [];
  for (const [name, commandFor] of Object.entries(proxies)) {
    progress(`idle tunnels: ${name}`);
    const { child, base } = await startProxy(name, commandFor, backends.webSocket);
    const { port } = new URL(base);
    const first = await openTunnels(port, 3000);
    const before = memoryMiB(child.pid);
    const more = await openTunnels(port, 5000);
    const after = memoryMiB(child.pid);
    rows.push([name, ((after - before) * 1024) / more.length, after]);
    for (const socket of [...first, ...more]) socket.resetAndDestroy();
    await stop(child);
  }
  console.log('\n5,000 more idle tunnels');
  table([
    ['Proxy', 'KiB resident each', 'MiB with all 8,000'],
    ...rows.map(([name, ...sizes]) => [name, ...sizes.map(short)]),
  ]);
  judge(`${short(rows[0][1])} KiB for an idle tunnel, for at most 20`, rows[0][1] <= 20);
}

async function services(proxies, backends, plan) {
  const having = (count) => {
    const spec = {
      type: 'ExternalName',
      externalName: '127.0.0.1',
      ports: [{ name: 'http', port: backends.http.port }],
    };
    const items = Array.from({ length: count - 1 }, (_, i) => ({
      kind: 'Service',
      metadata: { name: `service-${i}` },
      spec,
    }));
    return withFlags(proxies, ['-f', scratchFile(`services-${count}.json`, JSON.stringify({ kind: 'List', items }))]);
  };
  const { few, many } = await contest({ few: having(10), many: having(10_000) }, backends.http, WORKLOADS.get, {
    ...plan,
    rounds: 2 * plan.rounds,
  });
  judge(
    `a request costs ${short(costRatio(many, few))}× as much with 10,000 services as with 10, for at most 1.05×`,
    costRatio(many, few) <= 1.05,
  );
}

/** Both workers share the one core, so this shows what they cost and says nothing of scaling. */
async function workers(proxies, backends, plan) {
  const { one, two } = await contest(
    { one: proxies.slashgate, two: withFlags(proxies, ['--workers=2']) },
    backends.http,
    WORKLOADS.get,
    plan,
  );
  console.log(
    `CPU µs for each request: ${spread(column(one, 'cpuUs'))} in one process, ${spread(column(two, 'cpuUs'))} with two workers`,
  );
}

/** The limit is out of reach, so that every request is counted and none is refused. */
async function session(proxies, backends, plan) {
  const withUsers = (count) => {
    const tokens = Array.from({ length: count }, () => randomBytes(16).toString('hex'));
    const guarded = withFlags(proxies, [
      `--token-auth-file=${scratchFile(`tokens-${count}.csv`, tokens.map((token, i) => `${token},user${i},${i}`).join('\n'))}`,
      '--session-store=memory',
      '--set=web:rate-limit=1000000/s',
    ]);
    guarded.signIn = async (url) => {
      guarded.cookies = [];
      for (const token of tokens) {
        const tab = new Tab();
        await tab.signIn(url, { token });
        guarded.cookies.push(tab.cookieFor(url));
      }
      return { Cookie: guarded.cookies[0] };
    };
    return guarded;
  };
  const entrants = { open: proxies.slashgate, one: withUsers(1), many: withUsers(100) };
  const { open, one, many } = await contest(entrants, backends.http, WORKLOADS.get, {
    ...plan,
    rounds: 2 * plan.rounds,
  });
  console.log(
    `CPU µs for each request: ${spread(column(open, 'cpuUs'))} plain, and with a session and a rate limit ${spread(column(one, 'cpuUs'))} for one user`,
  );
  console.log(`100 users whose requests take turns cost ${short(costRatio(many, open))}× the plain request`);
  const ratio = costRatio(one, open);
  judge(`a session and a rate limit cost ${short(ratio)}× the plain request, for at most 1.2×`, ratio <= 1.2);
}

async function startup(proxies, backends, plan) {
  const bare = `require('undici'); require('fastify'); http.createServer((_, reply) => reply.end()).listen(+process.argv[1], '127.0.0.1')`;
  const commands = { bare: ({ port }) => [process.execPath, '-e', bare, port], slashgate: proxies.slashgate };
  const times = { bare: [], slashgate: [] };
  for (let round = 0; round < plan.rounds; round++) {
    for (const [name, commandFor] of Object.entries(commands)) {
      const port = await freePort();
      const command = await commandFor({ port, backend: backends.http.port });
      const startedAt = performance.now();
      const child = start(command, PROXY_CORE, { cwd: new URL('../..', import.meta.url), env: PLAIN_ENV });
      await waitFor(
        '/readyz',
        async () => (await accepts(port)) && (await fetch(`http://127.0.0.1:${port}/readyz`)).ok,
        { pollMs: 5 },
      );
      times[name].push(performance.now() - startedAt);
      await stop(child);
    }
  }
  const ratio = median(times.slashgate) / median(times.bare);
  judge(
    `ready in ${spread(times.slashgate)} ms, ${short(ratio)}× a bare server's ${spread(times.bare)} ms, for at most 1.5×`,
    ratio <= 1.5,
  );
}

/** Completion is timed for a flag's name. A service's name also has to wait for a cluster or a gateway. */
async function help(_proxies, _backends, plan) {
  const commands = {
    'node -e 0': [['-e', '0']],
    '--help': [[SLASHGATE, '--help']],
    'serve --help': [[SLASHGATE, 'serve', '--help']],
    completion: [[SLASHGATE, '__complete'], 'slashgate serve --max-\n'],
  };
  const times = Object.fromEntries(Object.keys(commands).map((name) => [name, []]));
  for (let round = 0; round < 3 * plan.rounds; round++) {
    for (const [name, [args, input]] of Object.entries(commands)) {
      const startedAt = performance.now();
      execFileSync(process.execPath, args, { input, env: PLAIN_ENV });
      times[name].push(performance.now() - startedAt);
    }
  }
  const [[, bare], ...ours] = Object.entries(times);
  for (const [name, taken] of ours) {
    const ratio = median(taken.map((ms, round) => ms / bare[round]));
    judge(
      `${name} takes ${spread(taken)} ms, ${short(ratio)}× Node's own ${spread(bare)} ms, for at most 2×`,
      ratio <= 2,
    );
  }
}

export const TRIALS = { latency, tunnels, services, workers, session, startup, help };
