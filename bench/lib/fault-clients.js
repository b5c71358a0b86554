// The fault run's clients. Each does one thing, through either gateway to any kind of backend, and resolves to how it
// went: ok, refused, cut, wrong or aborted.
import { constants } from 'node:http2';
import { setTimeout as sleep } from 'node:timers/promises';
import { WebSocket } from 'ws';
import { BAD_FRAMES, frame, frameClient, getFrame, headersFrame, TYPE } from '../../test/support/frames.js';
import { bodyOf, messageOf, sumOf } from './fault-bodies.js';
import { GREEDY_CLIENTS } from './fault-greedy.js';
import {
  BACKENDS,
  GRPC_BACKENDS,
  HANDSHAKE,
  HTTP1_BACKENDS,
  head,
  nextId,
  prefixOf,
  unfinished,
} from './fault-requests.js';

const KiB = 1024;
/** Far longer than any fault lasts. A client that waits so long has been forgotten. */
const HUNG_MS = 30_000;

/** The ids of the POSTs and gRPC messages that were answered well. Each must be in the ledger. */
export const acknowledged = [];

const ignore = () => {};

async function exchange(version, { connections, pick }, path, uploadSize, replySize) {
  const id = nextId();
  const body = uploadSize === undefined ? undefined : bodyOf(id, uploadSize);
  const headers = { 'x-id': `${id}`, 'x-reply-size': `${replySize}`, ...(body && { 'x-sum': sumOf(body) }) };
  const request = { method: body ? 'POST' : 'GET', path: prefixOf(pick(BACKENDS)) + path, headers, body };
  const reply = await connections[version](request);
  if (!reply) return 'cut';
  if (reply.status !== 200) return 'refused';
  if (body) acknowledged.push(id);
  return reply.sum === sumOf(bodyOf(id + 1, replySize)) ? 'ok' : 'wrong';
}

/** Mostly small. The largest is as much as the gateway keeps for a refused stream. */
const POST_SIZES = [0, 1, 100, 100, KiB, KiB, 4 * KiB, 4 * KiB, 20 * KiB, 64 * KiB];

function httpClients(name, version) {
  return {
    [`${name} GET`]: (context) => exchange(version, context, '/', undefined, KiB),
    [`${name} POST`]: (context) => exchange(version, context, '/', context.pick(POST_SIZES), KiB),
    [`${name} large`]: (context) => exchange(version, context, '/', 512 * KiB, 1024 * KiB),
    [`${name} stream`]: (context) => exchange(version, context, '/stream', undefined, 160 * KiB + 3),
    [`${name} broken reply`]: (context) => exchange(version, context, '/broken', undefined, KiB),
  };
}

function grpcCall({ connections, pick }) {
  const id = nextId();
  const text = messageOf(id, pick([1, KiB, 16 * KiB]));
  return new Promise((resolve) => {
    connections.grpc(pick(GRPC_BACKENDS)).Say({ text }, (error, reply) => {
      if (!error) acknowledged.push(id);
      resolve(error ? 'refused' : reply.text === text ? 'ok' : 'wrong');
    });
  });
}

function grpcStream({ connections, pick }) {
  const chat = connections.grpc(pick(GRPC_BACKENDS)).Chat();
  const count = pick([0, 10, 10, 10]);
  let [echoes, id, text] = [0];
  const next = () => {
    if (echoes === count) return chat.end();
    id = nextId();
    text = messageOf(id, 2 * KiB);
    return chat.write({ text });
  };
  return new Promise((resolve) => {
    chat.on('error', () => resolve(echoes > 0 ? 'cut' : 'refused'));
    chat.on('status', ({ code }) => code === 0 && resolve(echoes === count ? 'ok' : 'wrong'));
    chat.on('data', (message) => {
      if (message.text !== text) resolve('wrong');
      acknowledged.push(id);
      echoes++;
      setTimeout(next, 10);
    });
    next();
  });
}

function webSocket({ connections: { url, secureContext }, pick }) {
  const socket = new WebSocket(`${url.replace('http', 'ws')}${prefixOf(pick(HTTP1_BACKENDS))}/`, { secureContext });
  let echoes = 0;
  let sent;
  const next = () => {
    sent = bodyOf(nextId(), KiB);
    socket.send(sent);
  };
  return new Promise((resolve) => {
    socket.on('open', next).on('error', () => resolve('refused'));
    socket.on('message', (data) => {
      if (!sent.equals(data)) resolve('wrong');
      if (++echoes < 20) setTimeout(next, 10);
      else socket.close();
    });
    socket.on('close', () => resolve(echoes === 20 ? 'ok' : 'cut'));
  });
}

const BEGINNINGS = [
  (prefix) => `GET ${prefix}/ HT`,
  (prefix) => head(`GET ${prefix}/hang`),
  (prefix) => head(`GET ${prefix}/stream`, 'X-Id: 0', 'X-Reply-Size: 200000'),
  (prefix) => head(`GET ${prefix}/hang`, ...HANDSHAKE),
  (prefix) => `${unfinished(prefix, 'Content-Length: 100000')}part of it`,
  (prefix) => `${unfinished(prefix, 'Transfer-Encoding: chunked')}4\r\npart\r\n`,
];
const BAD_ENDINGS = ['\0\0\0\r\n\r\n', 'not a size\r\n\r\n', 'GET / HTTP/1.1\r\nNo colon\r\n\r\n'];

/** Begins something, sends `ending` a little later, and leaves. */
async function leaveHttp1({ connections, pick, random }, ending) {
  const { tcp, socket } = connections.raw();
  const begun = pick(BEGINNINGS)(prefixOf(pick(BACKENDS)));
  await new Promise((resolve) => socket.on('close', resolve).write(begun, resolve));
  await sleep(random() * 40);
  if (ending) {
    socket.write(ending);
    await sleep(random() * 20);
  }
  if (random() < 0.7 && !tcp.destroyed && !connections.socketPath) tcp.resetAndDestroy();
  socket.destroy();
  return 'aborted';
}

async function resetHttp2({ connections, pick, random }) {
  const [method, path] = pick([
    ['GET', '/hang'],
    ['GET', '/stream'],
    ['POST', '/'],
  ]);
  const headers = { 'x-id': nextId(), 'x-sum': 'none', 'x-reply-size': 200_000 };
  const stream = connections
    .session()
    .request({ ':method': method, ':path': prefixOf(pick(BACKENDS)) + path, ...headers }, { waitForTrailers: true });
  stream.on('error', ignore).resume();
  if (method === 'POST') stream.write('part of it');
  await sleep(random() * 40);
  if (random() < 0.5) stream.close(constants.NGHTTP2_CANCEL);
  else stream.destroy();
  return 'aborted';
}

async function breakHttp2({ connections, pick, random }) {
  const prefix = prefixOf(pick(BACKENDS));
  const upload = { ':method': 'POST', ':scheme': 'http', ':authority': 'localhost', ':path': `${prefix}/` };
  const { socket } = frameClient(connections, [
    getFrame(1, `${prefix}/hang`),
    headersFrame(3, { ...upload, 'x-id': `${nextId()}`, 'x-sum': 'none' }),
    frame(TYPE.DATA, 0, 3, 'part of it'),
  ]);
  await sleep(random() * 100);
  socket.write(pick(BAD_FRAMES));
  await sleep(random() * 100);
  socket.destroy();
  return 'aborted';
}

const CLIENTS = {
  ...httpClients('HTTP/1.1', 'http1'),
  'HTTP/1.1 abort': (context) => leaveHttp1(context),
  'HTTP/1.1 protocol error': (context) => leaveHttp1(context, context.pick(BAD_ENDINGS)),
  ...httpClients('HTTP/2', 'http2'),
  'HTTP/2 abort': resetHttp2,
  'HTTP/2 protocol error': breakHttp2,
  'gRPC call': grpcCall,
  'gRPC stream': grpcStream,
  WebSocket: webSocket,
  ...GREEDY_CLIENTS,
};

/** A kind with this before its name goes to the gateway on the Unix socket, and any other to one of the rest. */
const ON_UNIX_SOCKET = 'Unix socket: ';

function outcomeOf(attempt) {
  return new Promise((resolve, reject) => {
    const timer = setTimeout(resolve, HUNG_MS, 'hung');
    attempt.then(resolve, reject).finally(() => clearTimeout(timer));
  });
}

/**
 * Runs clients while `during` runs. `plan` gives for each kind the number of loops, and each loop's pause in
 * milliseconds. `gateways` are `Connections`. Resolves to the outcomes by kind, added to `outcomes`.
 */
export async function underLoad(plan, { gateways, random }, during, outcomes = {}) {
  const pick = (choices) => choices[Math.floor(random() * choices.length)];
  let running = true;
  const loop = async (kind, pauseMs) => {
    const client = CLIENTS[kind.replace(ON_UNIX_SOCKET, '')];
    const own = gateways.filter(({ socketPath }) => Boolean(socketPath) === kind.startsWith(ON_UNIX_SOCKET));
    outcomes[kind] ??= {};
    while (running) {
      const outcome = await outcomeOf(client({ connections: pick(own), pick, random }));
      outcomes[kind][outcome] = (outcomes[kind][outcome] ?? 0) + 1;
      // Quick failures must not make up the count.
      if (pauseMs > 0 || outcome !== 'ok') await sleep(pauseMs || 15);
    }
  };
  const loops = Object.entries(plan).flatMap(([kind, [count, pauseMs]]) =>
    Array.from({ length: count }, () => loop(kind, pauseMs)),
  );
  try {
    await during();
  } finally {
    running = false;
    await Promise.all(loops);
  }
  return outcomes;
}
