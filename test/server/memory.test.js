// A client that holds too much loses its connections, and the process and the other clients go on.
import { deepEqual, equal, match, ok } from 'node:assert/strict';
import { once } from 'node:events';
import http from 'node:http';
import net from 'node:net';
import { test } from 'node:test';
import { memoryLimitsOf } from '../../dist/model/memory.js';
import { MemoryGuard } from '../../dist/server/memory-guard.js';
import { serve, slashgate } from '../support/cli.js';
import { END_HEADERS, frame, frameClient, headersFrame, MAGIC, SETTINGS, TYPE } from '../support/frames.js';
import { connectHttp2, http2Backend } from '../support/http2.js';
import { mountedRig } from '../support/mounted.js';
import { P, rig, secureRig } from '../support/rig.js';
import { Backend, listen, response, UPGRADE, until } from '../support/wire.js';

const skip = process.platform !== 'linux';
const MiB = 2 ** 20;
const LARGE_HEAD = Array(2000).fill('abcdefghijklmn: abcdefghijklm');
const POST = { ':method': 'POST', ':scheme': 'http', ':authority': 'localhost', ':path': `${P}/` };
const times = (count, make) => Array.from({ length: count }, (_, i) => make(i));
const another = (g) => ({ client: g.connect({ localAddress: '127.0.0.2' }) });

/** The `i`th head of a connection, of 60 KB. The field `x` enters HPACK's table, and the byte 0xbe then stands for it. */
function packedHead(i) {
  const field = i === 0 ? [0x40, 1, 0x78, 0x7f, 113, ...Buffer.alloc(240, 'v')] : [];
  const block = Buffer.concat([headersFrame(1, POST).subarray(9), Buffer.from(field), Buffer.alloc(250, 0xbe)]);
  return frame(TYPE.HEADERS, END_HEADERS, 2 * i + 1, block);
}

/** It reads nothing, so it answers nothing. */
async function deafService(t) {
  return `web=http://127.0.0.1:${await listen(t, net.createServer({ pauseOnConnect: true }))}`;
}

async function heapOf(t, mebibytes, service) {
  const env = { NODE_OPTIONS: `--max-old-space-size=${mebibytes}` };
  return serve(t, ['--service', service], { env });
}

for (const [over, start] of [
  ['TCP', rig],
  ['TLS', secureRig],
  ['mounted', (t, options) => mountedRig(t, 'node:http', options)],
]) {
  test(`${over}: past --max-memory, the client that holds the most is cut off, and no other`, { skip }, async (t) => {
    const backend = await Backend.start(t);
    const g = await start(t, { backend, maxMemory: '128Mi' });
    const tunnel = await g.send(`${P}/`, { headers: UPGRADE, ...another(g) });
    // Its one request is as large as each of the greedy client's.
    const headers = Array(900).fill('ab: cd');
    const modest = g.open(`${P}/modest`, { headers, answer: () => {}, ...another(g) });
    const { peer } = await backend.untilHit('/modest');
    const greedy = times(300, () => g.open(`${P}/`, { headers }));
    const { message } = await g.untilEvent('MemoryShort');
    match(message, /--max-memory .* those of 127\.0\.0\.1$/);
    await until('connections to be cut', () => greedy.some(({ closed }) => closed));
    peer.write(response('200 OK'));
    equal((await until('the reply', () => modest.reply())).status, 200);
    ok(!tunnel.client.closed && greedy.some(({ closed }) => !closed));
  });
}

test('a flood of unfinished heads fits a small heap', { skip }, async (t) => {
  const g = await heapOf(t, 96, await deafService(t));
  const unfinished = `GET ${P}/ HTTP/1.1\r\n${LARGE_HEAD.join('\r\n')}`;
  await Promise.all(times(900, () => new Promise((sent) => g.connect().socket.write(unfinished, sent))));
  await g.untilEvent('MemoryShort', /--max-old-space-size/);
  equal((await g.send('/healthz', another(g))).status, 200);
});

test('so do heads that HPACK unpacks to 150 times their size, all at once', { skip }, async (t) => {
  const g = await heapOf(t, 96, await deafService(t));
  const frames = times(250, packedHead);
  g.clients.push(...times(16, () => frameClient(g, frames)));
  await g.untilEvent('MemoryShort');
  equal((await g.send('/healthz', another(g))).status, 200);
});

test('HTTP/2 data in frames of one byte is gathered while it waits, and arrives whole', async (t) => {
  // Its window is closed, so that every byte has to wait in the gateway.
  const backend = await http2Backend(t, () => {}, { settings: { initialWindowSize: 0 } });
  const g = await heapOf(t, 96, `web=${backend.url}`);
  const body = Buffer.from(times(200_000, (i) => i % 251));
  const { socket, frames } = frameClient(g, [frame(TYPE.PING, 0, 0, 'greeting')]);
  g.clients.push({ socket });
  await until('the settings', () => frames.some(({ type }) => type === TYPE.PING));
  for (let id = 1; id < 12; id += 2) {
    const data = Buffer.concat(Array(body.length).fill(frame(TYPE.DATA, 0, id, 'x')));
    for (const [i, byte] of body.entries()) data[10 * i + 9] = byte;
    socket.write(Buffer.concat([headersFrame(id, POST), data, frame(TYPE.DATA, 1, id)]));
  }
  socket.write(frame(TYPE.PING, 0, 0, 'all sent'));
  await until('all to be read', () => frames.some(({ payload }) => `${payload}` === 'all sent'), 60_000);
  await until('the requests', () => backend.seen.length === 6);
  backend.sessions[0].settings({ initialWindowSize: 65_535 });
  for (const { stream } of backend.seen) ok(Buffer.concat(await stream.toArray()).equals(body));
});

test('the same from a backend, to a client that reads late', async (t) => {
  const body = Buffer.from(times(20_000, (i) => i % 251));
  const backend = await http2Backend(t, async (stream) => {
    stream.respond();
    stream.write(Buffer.alloc(200_000));
    for (let i = 0; i < body.length; i += 10) await new Promise((sent) => stream.write(body.subarray(i, i + 10), sent));
    stream.end();
  });
  const stream = connectHttp2(t, await rig(t, { backend })).request({ ':path': `${P}/` });
  await once(stream, 'response');
  await until('the backend to finish', () => backend.seen[0].stream.writableEnded);
  ok(
    Buffer.concat(await stream.toArray())
      .subarray(200_000)
      .equals(body),
  );
});

test("the budgets follow the limit, and the workers' together fit it", async (t) => {
  const budgets = (mebibytes, workers) => {
    const { trafficBytes, pageBytes } = memoryLimitsOf({ maxMemory: mebibytes * MiB, workers });
    return [trafficBytes, pageBytes].map((bytes) => Math.round(bytes / MiB));
  };
  deepEqual(
    [budgets(1024, 1), budgets(1024, 2), budgets(16_384, 1), budgets(128, 4)],
    [
      [358, 134],
      [128, 48],
      [6502, 160],
      [16, 20],
    ],
  );
  match(
    (await slashgate(t, ['serve', '--service', 'web=http://127.0.0.1:1', '--max-memory', '512'])).err,
    /--max-memory: must be auto, or at least 128Mi/,
  );
});

test('a burst that overruns the budget many times in one turn costs only its own client', { skip }, async (t) => {
  const backend = await Backend.start(t, {
    answer: (_, { target }) => (target === '/' ? undefined : response('200 OK')),
  });
  const g = await rig(t, { backend, maxMemory: '128Mi' });
  const greedy = times(12, () => frameClient(g));
  g.clients.push(...greedy);
  const { client } = await g.send(`${P}/other`, another(g));
  await until('the sessions', () => greedy.every(({ frames }) => frames.length > 0));
  const burst = Buffer.concat(times(100, packedHead));
  for (const { socket } of greedy) socket.write(burst);
  client.text = '';
  equal((await g.send(`${P}/other`, { client })).status, 200);
  await until('all its connections to close', () => greedy.every(({ socket }) => socket.destroyed));
});

/** A guard of 1 GiB, with resident memory and holders that the test sets. Each holder is estimated at 64 KiB. */
function guarded(t, ownsProcess = true) {
  const state = { residentMiB: 64, holders: new Set(), weighings: 0 };
  t.mock.method(process.memoryUsage, 'rss', () => state.residentMiB * MiB);
  const holders = () => {
    state.weighings++;
    return state.holders;
  };
  const guard = new MemoryGuard(memoryLimitsOf({ maxMemory: 1024 * MiB, workers: 1 }, ownsProcess), holders, () => {});
  t.after(() => guard.close());
  const add = (client) => {
    const holder = { client, addHeld: (held) => (held.native += 65_536), drop: () => state.holders.delete(holder) };
    state.holders.add(holder);
    return holder;
  };
  const looks = (count) => {
    const wanted = state.weighings + count;
    return until('the guard to look', () => state.weighings >= wanted);
  };
  return Object.assign(state, { guard, add, looks });
}

test('modest clients keep all that fits, and newcomers are refused before any of them is cut', async (t) => {
  const g = guarded(t);
  const [first] = times(12_000, (i) => g.add(`client ${i}`));
  g.residentMiB = 700;
  g.guard.noteGrowth(first, 750 * MiB);
  deepEqual([g.holders.size, g.guard.isFull], [12_000, false]);
  g.residentMiB = 770;
  await g.looks(1);
  const late = times(500, (i) => g.add(`late ${i}`));
  await until('refusals', () => g.guard.isFull);
  equal(g.holders.size, 12_500);
  for (const holder of late) holder.drop();
  await until('room', () => !g.guard.isFull);
});

test('memory that no estimate counts costs the largest client its connections, while it rises', async (t) => {
  const g = guarded(t);
  const modest = g.add('modest');
  times(100, () => g.add('greedy'));
  g.residentMiB = 920;
  await until('connections to be dropped', () => g.holders.size < 101);
  await g.looks(4);
  ok(g.holders.has(modest) && g.holders.size > 70, `${g.holders.size} are left`);
});

test("memory that a little traffic cannot explain, such as the services', costs no connection", async (t) => {
  const g = guarded(t);
  times(3, () => g.add('client'));
  g.residentMiB = 920;
  await g.looks(6);
  equal(g.holders.size, 3);
});

test("another program's memory costs no connection, and an upload does not have them all weighed", async (t) => {
  const g = guarded(t, false);
  const [uploader] = times(100, () => g.add('client'));
  g.residentMiB = 1000;
  await g.looks(3);
  const before = g.weighings;
  for (let i = 0; i < 4096; i++) g.guard.noteGrowth(uploader, 65_536);
  deepEqual([g.holders.size, g.weighings], [100, before]);
});

const LONG_TRAILERS = Object.fromEntries(times(500, (i) => [`field-${i}`, 'v'.repeat(100)]));
for (const [what, start, flood] of [
  [
    'HTTP/2 heads that never end',
    rig,
    (g) => {
      // Nothing follows, since even the acknowledgement of settings would be an error in the middle of a head.
      const start = Buffer.concat([MAGIC, SETTINGS, frame(TYPE.HEADERS, 0, 1, headersFrame(1, POST).subarray(9))]);
      const clients = times(60, () => ({ socket: net.connect(g.port, '127.0.0.1') }));
      for (const { socket } of clients) socket.write(start);
      return clients;
    },
  ],
  ['TLS handshakes that never end', secureRig, (g) => times(150, () => ({ socket: net.connect(g.port, '127.0.0.1') }))],
  [
    'trailers',
    rig,
    (g) => {
      const head = `POST ${P}/ HTTP/1.1\r\nHost: localhost\r\nTransfer-Encoding: chunked\r\n\r\n`;
      const trailers = Object.entries(LONG_TRAILERS).map(([name, value]) => `${name}: ${value}\r\n`);
      const clients = times(120, () => g.connect());
      for (const client of clients) client.write(`${head}0\r\n${trailers.join('')}\r\n`);
      return clients;
    },
  ],
]) {
  test(`${what} count toward --max-memory`, { skip }, async (t) => {
    t.mock.method(process.memoryUsage, 'rss', () => 120 * MiB);
    const g = await start(t, { backend: await Backend.start(t, { answer: () => {} }), maxMemory: '128Mi' });
    const clients = flood(g);
    for (const { socket } of clients) socket.on('error', () => {});
    await g.untilEvent('MemoryShort');
    for (const { socket } of clients) socket.destroy();
  });
}

test("behind a trusted proxy's HTTP/2 connection, only the greedy client's streams are reset", async (t) => {
  t.mock.method(process.memoryUsage, 'rss', () => 120 * MiB);
  const server = http.createServer(({ url }, reply) => reply.write(url === '/quiet' ? 'x' : Buffer.alloc(MiB)));
  const service = `web=http://127.0.0.1:${await listen(t, server)}`;
  const g = await rig(t, { service, maxMemory: '128Mi', trustedProxies: '127.0.0.1' });
  const session = connectHttp2(t, g);
  g.clients.push({ socket: session });
  const get = (path, client) => session.request({ ':path': P + path, 'x-forwarded-for': client }).on('error', () => {});
  const others = times(30, (i) => get('/quiet', `192.0.2.${i + 1}`).resume());
  const greedy = times(100, () => get('/large', '192.0.2.99'));
  match((await g.untilEvent('MemoryShort')).message, /those of 192\.0\.2\.99$/);
  await until('a reset', () => greedy.some(({ rstCode }) => rstCode));
  equal((await once(get('/quiet', '192.0.2.50'), 'response'))[0][':status'], 200);
  ok(others.every(({ closed }) => !closed));
});

test('more workers than --max-memory has room for are reported at the start', async (t) => {
  const g = await serve(t, ['--service', 'web=http://127.0.0.1:1', '--workers', '2', '--max-memory', '256Mi']);
  await g.untilEvent('TooManyWorkers', /2 workers need 456 MiB/);
});
