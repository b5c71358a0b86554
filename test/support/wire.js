// HTTP/1.1 on raw sockets, as latin1 text, so that a test sees exactly the bytes that were sent.
import dgram from 'node:dgram';
import { once } from 'node:events';
import net from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import tls from 'node:tls';

/**
 * Waits for a condition, and resolves to it. The deadline only turns a hang into a message. The longer the wait, the
 * less often it looks, since a check may be a whole request.
 */
export async function until(what, check, timeoutMs = 15_000) {
  // Tests mock `Date` and `performance.now`, but not this clock.
  const start = process.uptime();
  const waitedMs = () => (process.uptime() - start) * 1000;
  for (; waitedMs() < timeoutMs; await sleep(Math.min(2 + Math.floor(waitedMs() / 5), 50))) {
    const value = await check();
    if (value) return value;
  }
  throw new Error(`gave up waiting for ${what}`);
}

export async function listen(t, server, host = '127.0.0.1', port = 0) {
  const sockets = new Set();
  server.on('connection', (socket) => sockets.add(socket.on('close', () => sockets.delete(socket))));
  await once(server.listen(port, host), 'listening');
  t.after(() => {
    server.close();
    for (const socket of sockets) socket.destroy();
  });
  return server.address().port;
}

/** Below the range that port 0 draws from, and above 10080, which browsers and `fetch` refuse. */
const [FIRST_PORT, PORT_COUNT] = [11_000, 20_000];
/** Processes begin at different places only so that they seldom have to skip a port. */
let portsTried = process.pid * 101;

const listens = (socket) =>
  once(socket, 'listening').then(
    () => true,
    (error) => (error.code === 'EADDRINUSE' ? false : Promise.reject(error)),
  );

/**
 * A TCP port on which nothing listens, and on which the test may. This process holds the UDP port of the same number
 * until it ends, as a lock, so no other call here or in another process returns it.
 */
export async function closedPort() {
  for (;;) {
    const port = FIRST_PORT + (portsTried++ % PORT_COUNT);
    const lock = dgram.createSocket('udp4').unref();
    if (await listens(lock.bind(port, '127.0.0.1'))) {
      const server = net.createServer();
      if (await listens(server.listen(port, '127.0.0.1'))) return once(server.close(), 'close').then(() => port);
    }
    lock.close();
  }
}

export const hasIpv6 = await new Promise((resolve) => {
  const server = net.createServer().on('error', () => resolve(false));
  server.listen(0, '::1', () => server.close(() => resolve(true)));
});

const head = (line, headers) => `${[line, ...headers].join('\r\n')}\r\n\r\n`;
export const requestHead = (method, target, headers) => head(`${method} ${target} HTTP/1.1`, headers);
export const responseHead = (status, headers = []) => head(`HTTP/1.1 ${status}`, headers);
export const response = (status, headers = [], body = '') =>
  responseHead(status, [...headers, `Content-Length: ${body.length}`]) + body;
export const chunk = (text) => `${text.length.toString(16)}\r\n${text}\r\n`;

export const CHUNKED = 'Transfer-Encoding: chunked';
export const UPGRADE = [
  'Connection: Upgrade',
  'Upgrade: websocket',
  'Sec-WebSocket-Version: 13',
  'Sec-WebSocket-Key: dGhlIHNhbXBsZSBub25jZQ==',
];
export const SWITCH = responseHead('101 Switching Protocols', ['Upgrade: websocket', 'Connection: Upgrade']);
/** For what must hold for a plain request and an upgrade alike: name, headers, and the status of success. */
export const KINDS = [
  ['request', [], 200],
  ['upgrade', UPGRADE, 101],
];

function readChunks(text) {
  let body = '';
  for (let at = 0; ; ) {
    const lineEnd = text.indexOf('\r\n', at);
    const size = Number.parseInt(text.slice(at, lineEnd), 16);
    const end = size === 0 ? text.indexOf('\r\n\r\n', lineEnd) : lineEnd;
    if (lineEnd < 0 || end < 0) return { body, complete: false };
    if (size === 0) return { body, complete: true, trailers: text.slice(lineEnd + 2, end), rest: text.slice(end + 4) };
    body += text.slice(lineEnd + 2, lineEnd + 2 + size);
    at = lineEnd + size + 4;
  }
}

/** The first message in `text`, or undefined until its head is whole. */
export function parse(text, { closed = false, bodiless = false } = {}) {
  const end = text.indexOf('\r\n\r\n');
  if (end < 0) return undefined;
  const [line, ...lines] = text.slice(0, end).split('\r\n');
  const all = (name) =>
    lines.filter((l) => l.toLowerCase().startsWith(`${name}:`)).map((l) => l.slice(name.length + 1).trim());
  const status = line.startsWith('HTTP/') ? Number(line.slice(9, 12)) : undefined;
  const [method, target] = line.split(' ');
  const message = { line, lines, status, method, target, all, get: (name) => all(name)[0] };
  const after = text.slice(end + 4);
  if (bodiless || status < 200 || status === 204 || status === 304)
    return { ...message, body: '', complete: true, rest: after };
  if (message.get('transfer-encoding')) return { ...message, ...readChunks(after) };
  if (status && !message.get('content-length')) return { ...message, body: after, complete: closed, rest: '' };
  const length = Number(message.get('content-length') ?? 0);
  return { ...message, body: after.slice(0, length), complete: after.length >= length, rest: after.slice(length) };
}

/** One end of a connection, with all that it has received. */
export class Peer {
  text = '';
  closed = false;

  constructor(socket) {
    this.socket = socket.setEncoding('latin1');
    socket.on('data', (data) => (this.text += data));
    socket.on('error', (error) => (this.error = error));
    for (const event of ['end', 'close']) socket.on(event, () => (this.closed = true));
  }

  write(text) {
    this.socket.write(text, 'latin1');
  }

  /** The final replies so far. Each has the 1xx before it in `interim`. */
  replies(bodiless) {
    const replies = [];
    let interim = [];
    for (let text = this.text; text; ) {
      const message = parse(text, { closed: this.closed && !this.error, bodiless });
      if (!message) break;
      text = message.status === 101 ? '' : message.rest;
      if (message.status < 200 && message.status !== 101) interim.push(message);
      else [, interim] = [replies.push({ ...message, interim }), []];
    }
    return replies;
  }

  reply(bodiless) {
    return this.replies(bodiless)[0];
  }

  untilClosed() {
    return until('the connection to close', () => this.closed);
  }
}

/** Records each request and answers with `answer`: text, or a function of (peer, request) that may return text. */
export class Backend {
  seen = [];
  peers = [];
  answer = undefined;

  static async start(t, { host = '127.0.0.1', port, answer, secure } = {}) {
    const backend = Object.assign(new Backend(), { answer, host });
    const serve = (socket) => backend.#serve(new Peer(socket));
    backend.server = secure
      ? tls.createServer({ allowHalfOpen: true, ...secure }, serve)
      : net.createServer({ allowHalfOpen: true }, serve);
    backend.port = await listen(t, backend.server, host, port);
    backend.address = `${host.includes(':') ? `[${host}]` : host}:${backend.port}`;
    backend.url = `${secure ? 'https' : 'http'}://${backend.address}`;
    return backend;
  }

  hits(target) {
    return this.seen.filter((request) => request.target === target);
  }

  untilHit(target, count = 1) {
    return until(`request ${count} for ${target}`, () => this.hits(target)[count - 1]);
  }

  #serve(peer) {
    let upgraded = false;
    this.peers.push(peer);
    peer.socket.on('end', () => upgraded || peer.socket.end());
    peer.socket.on('data', () => {
      for (let request = parse(peer.text); !upgraded && request?.complete; request = parse(peer.text)) {
        peer.text = request.rest;
        upgraded = request.get('upgrade') !== undefined;
        this.seen.push({ ...request, peer });
        const answer = this.answer ?? (upgraded ? SWITCH : response('200 OK', [], 'ok'));
        const text = typeof answer === 'function' ? answer(peer, request) : answer;
        if (typeof text === 'string') peer.write(text);
      }
    });
  }
}
