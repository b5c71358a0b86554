// The most memory that one connection takes, and that a flood of such connections stays within the limit of the
// example Deployment while another client is served. See docs/reliability.md.
//
//   node bench/memory.js [each] [flood] [--only TEXT]
//
// "At worst" means that both heads are as large as allowed, the backend takes no upload, and the client reads no reply.
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import http from 'node:http';
import http2 from 'node:http2';
import https from 'node:https';
import net from 'node:net';
import { PassThrough } from 'node:stream';
import { setTimeout as sleep } from 'node:timers/promises';
import tls from 'node:tls';
import { parseArgs } from 'node:util';
import { authority } from '../test/support/certificates.js';
import { END_HEADERS, frame, frameClient, headersFrame, TYPE } from '../test/support/frames.js';
import { judge, progress, short, table } from './lib/figures.js';
import { LARGEST_FIELDS, writeWithoutEnd } from './lib/greedy.js';
import { heapMiB, WITH_HEAP_REPORTS } from './lib/heap.js';
import {
  cpuSeconds,
  freePort,
  memoryMiB,
  metric,
  program,
  scratchFile,
  startServer,
  startSlashgate,
  stop,
} from './lib/processes.js';

const { values, positionals } = parseArgs({
  allowPositionals: true,
  options: { only: { type: 'string', default: '' } },
});
const runs = (part) => positionals.length === 0 || positionals.includes(part);
const P = '/namespaces/default/services/web:http/proxy';
const STREAMS = 250;
const HUGE = 2 ** 40;
const UPGRADE = ['Connection: Upgrade', 'Upgrade: websocket'];
const ignore = () => {};
const times = (count, make) => Array.from({ length: count }, (_, i) => make(i));

const issuer = await authority();
const { cert, key } = await issuer.issue();
const secureContext = tls.createSecureContext({ ca: issuer.cert });
const TLS_FLAGS = [
  '--tls-cert-file',
  scratchFile('tls.crt', cert),
  '--tls-private-key-file',
  scratchFile('tls.key', key),
];

const head = (method, path, fields = []) =>
  `${[`${method} ${P}${path} HTTP/1.1`, 'Host: localhost', ...fields].join('\r\n')}\r\n\r\n`;

/** Sends the text, and reads nothing. */
function http1(text, goOn = ignore) {
  return async ({ port, secure }) => {
    const socket = secure ? tls.connect({ port, host: '127.0.0.1', secureContext }) : net.connect(port, '127.0.0.1');
    await new Promise((sent) => socket.on('error', ignore).on('close', sent).pause().write(text, sent));
    goOn(socket);
    return socket;
  };
}

function http2Session(use) {
  return async ({ port, secure }) => {
    const options = {
      secureContext,
      maxSendHeaderBlockLength: 2 ** 20,
      maxHeaderListPairs: 4096,
      maxSessionMemory: 1024,
    };
    const session = http2.connect(`${secure ? 'https' : 'http'}://127.0.0.1:${port}`, {
      ...options,
      settings: { initialWindowSize: 0 },
    });
    await new Promise((ready) => session.on('error', ignore).on('close', ready).on('remoteSettings', ready));
    await use((fields) =>
      session.destroyed ? new PassThrough().destroy() : session.request(fields).on('error', ignore),
    );
    return session;
  };
}

const LARGEST_HEAD = Object.fromEntries(LARGEST_FIELDS.map((line) => line.split(': ')));
const stalledExchange = http1(head('POST', '/stall', [...LARGEST_FIELDS, `Content-Length: ${HUGE}`]), writeWithoutEnd);
/** The gateway takes heads of so many fields only at this pace. */
const stalledStreams = http2Session(async (request) => {
  for (let i = 0; i < STREAMS; i++, await sleep(180))
    writeWithoutEnd(request({ ':method': 'POST', ':path': `${P}/stall`, ...LARGEST_HEAD }));
});
const stalledTunnel = http1(head('GET', '/stall', UPGRADE), writeWithoutEnd);
const stalledPage = (coding) => http1(head('GET', `/${coding}`, ['Accept: text/html', `Accept-Encoding: ${coding}`]));

/** A field enters HPACK's table, and one byte then stands for it. All connections send theirs at the same moment. */
async function repeatedFields({ port }) {
  const field = Buffer.concat([Buffer.from([0x40, 1, 0x78, 0x7f, 113]), Buffer.alloc(240, 'v')]);
  const fields = { ':method': 'POST', ':scheme': 'http', ':authority': 'localhost', ':path': `${P}/deaf` };
  const start = headersFrame(1, fields).subarray(9);
  const block = (i) => Buffer.concat([start, i === 0 ? field : Buffer.alloc(0), Buffer.alloc(250, 0xbe)]);
  const frames = Buffer.concat(times(STREAMS, (i) => frame(TYPE.HEADERS, END_HEADERS, 2 * i + 1, block(i))));
  const { socket } = frameClient({ port });
  await sleep(1000);
  socket.write(frames);
  return socket;
}

/** The start of a ClientHello that says it has 128 KiB. */
const unfinishedHello = ({ port }) => http1(Buffer.from([22, 3, 1, 0, 8, 1, 2, 0, 0, 3, 3, 0, 0]))({ port });

/** 3,500 fields, and no `END_HEADERS`. */
async function unfinishedHttp2Head({ port }) {
  const start = headersFrame(1, { ':method': 'GET', ':scheme': 'http', ':authority': 'localhost', ':path': '/' });
  const field = Buffer.from([0, 1, 0x61, 1, 0x62]);
  const frames = [
    frame(TYPE.HEADERS, 0, 1, Buffer.concat([start.subarray(9), ...Array(1750).fill(field)])),
    frame(TYPE.CONTINUATION, 0, 1, Buffer.concat(Array(1750).fill(field))),
  ];
  const { socket } = frameClient({ port }, frames);
  await new Promise((heard) => socket.on('data', heard).on('close', heard));
  return socket;
}

/** `count` are measured. `flood` would take well over the limit, or are all that the gateway lets in. */
const CASES = {
  'HTTP/1.1, idle': { open: http1(head('GET', '/', LARGEST_FIELDS)), count: 3000 },
  'HTTP/1.1 over TLS, idle': { open: http1(head('GET', '/')), count: 1500, secure: true, flood: 12_000 },
  'HTTP/2 over TLS, idle': {
    open: http2Session((request) => request({ ':method': 'HEAD', ':path': `${P}/` }).end()),
    count: 1000,
    secure: true,
  },
  'A tunnel, idle': { open: http1(head('GET', '/', UPGRADE)), count: 3000 },
  'The largest head, unfinished': {
    open: http1(head('GET', '/', LARGEST_FIELDS).slice(0, -2)),
    count: 1000,
    flood: 12_000,
  },
  'A TLS handshake, unfinished': { open: unfinishedHello, count: 500, secure: true, flood: 8000 },
  'An HTTP/2 head, unfinished': { open: unfinishedHttp2Head, count: 200, flood: 4000 },
  'HTTP/1.1, at worst': { open: stalledExchange, count: 100, flood: 1500 },
  'HTTP/1.1 over TLS, at worst': { open: stalledExchange, count: 100, secure: true, flood: 1500 },
  'HTTP/2 over TLS, at worst on all its streams': { open: stalledStreams, count: 1, secure: true, flood: 8 },
  'HTTP/2, heads that HPACK unpacks to 60 KB': { open: repeatedFields, count: 1, flood: 200 },
  'A tunnel over TLS, stalled both ways': { open: stalledTunnel, count: 100, secure: true, flood: 2000 },
  'A gzip page, unread': { open: stalledPage('gzip'), count: 50, flood: 600 },
  'A Brotli page, unread': { open: stalledPage('br'), count: 4, flood: 600 },
};
const chosen = Object.entries(CASES).filter(([name]) => name.includes(values.only));

async function start({ secure }, flags, nodeFlags) {
  const port = await freePort();
  const backend = await startServer([...program('stalling-backend'), port], undefined, port);
  const service = ['--service', `web=http://127.0.0.1:${port}`, '--header-timeout', '10m'];
  const gateway = await startSlashgate([...service, ...(secure ? TLS_FLAGS : []), ...flags], undefined, nodeFlags);
  return Object.assign(gateway, { secure, backend });
}

/** Resolves once the gateway and the clients have both been nearly idle for a second, or after half a minute. */
async function settle({ pid }) {
  const spent = () => cpuSeconds(pid) + cpuSeconds(process.pid);
  for (let [before, seconds] = [-1, 0]; spent() - before > 0.05 && seconds++ < 30; await sleep(1000)) before = spent();
}

async function openMany(gateway, open, count) {
  const all = [];
  while (all.length < count)
    all.push(...(await Promise.all(times(Math.min(200, count - all.length), () => open(gateway)))));
  await settle(gateway);
  return all;
}

async function finish(gateway, connections) {
  await Promise.all([stop(gateway), stop(gateway.backend)]);
  for (const connection of connections) connection.destroy();
}

/** The status that a client at another address gets. */
async function askAsAnother({ port, secure }) {
  const url = `${secure ? 'https' : 'http'}://127.0.0.1:${port}${P}/`;
  const options = { agent: false, ca: issuer.cert, localAddress: '127.0.0.2', signal: AbortSignal.timeout(30_000) };
  const request = (secure ? https : http).get(url, options);
  return once(request, 'response').then(([reply]) => reply.resume().statusCode, String);
}

if (runs('each')) {
  const rows = [['One connection, in KiB', 'Heap and buffers', 'Resident']];
  for (const [name, { open, count, ...how }] of chosen) {
    progress(name);
    const gateway = await start(how, [], WITH_HEAP_REPORTS);
    const measure = async () => [await heapMiB(gateway), memoryMiB(gateway.pid)];
    // The first ones make the young generation grow, which is no cost of a connection.
    const first = await openMany(gateway, open, name.includes('Brotli') ? 1 : count);
    const before = await measure();
    const second = await openMany(gateway, open, count);
    rows.push([name, ...(await measure()).map((after, i) => short(((after - before[i]) * 1024) / count))]);
    await finish(gateway, [...first, ...second]);
  }
  table(rows);
}

if (runs('flood')) {
  const example = readFileSync(new URL('../examples/kubernetes/gateway.yaml', import.meta.url), 'utf8');
  const limitMiB = 1024 * /limits: \{ memory: (\d+)Gi/.exec(example)[1];
  for (const [name, { open, flood, ...how }] of chosen.filter(([, { flood }]) => flood)) {
    // In such a container, these are what the gateway and Node choose by themselves.
    const gateway = await start(how, ['--max-memory', `${limitMiB}Mi`], [`--max-old-space-size=${limitMiB / 2}`]);
    const statuses = [];
    let connections;
    const flooding = openMany(gateway, open, flood).then((all) => (connections = all));
    for (; !connections; await sleep(300)) statuses.push(await askAsAnother(gateway));
    await flooding;
    statuses.push(await askAsAnother(gateway));
    const [peakMiB, left] = [
      memoryMiB(gateway.pid, 'VmHWM'),
      await metric(gateway.admin, 'slashgate_connections_open'),
    ];
    const failed = statuses.filter((status) => status !== 200);
    judge(
      `${name}: ${short(peakMiB)} MiB at the peak, ${left} of ${flood} left open; another client's failures: ${failed.join(', ') || 'none'}`,
      peakMiB < limitMiB && failed.length === 0,
    );
    await finish(gateway, connections);
  }
}
process.exit();
