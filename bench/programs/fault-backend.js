// The fault run's backend: node fault-backend.js CONFIG, which is JSON with `ports`, `ledger`, `cert` and `key`.
// It writes each POST's id to the ledger before anything else, and "damaged" if a body ends with the wrong checksum.
// SIGUSR2 resets its HTTP connections, and SIGHUP breaks the protocol on those of HTTP/2.
import { once } from 'node:events';
import { openSync, writeSync } from 'node:fs';
import http from 'node:http';
import http2 from 'node:http2';
import net from 'node:net';
import { Duplex } from 'node:stream';
import tls from 'node:tls';
import zlib from 'node:zlib';
import grpc from '@grpc/grpc-js';
import { WebSocketServer } from 'ws';
import { BAD_FRAMES } from '../../test/support/frames.js';
import { bodyOf, summing, sumOf } from '../lib/fault-bodies.js';
import { Echo } from '../lib/fault-echo.js';

const { ports, ledger: ledgerPath, cert, key } = JSON.parse(process.argv[2]);
const ledger = openSync(ledgerPath, 'a');
const note = (line) => writeSync(ledger, `${line}\n`);
const ignore = () => {};
const pick = (choices) => choices[Math.floor(Math.random() * choices.length)];

const STREAMS_PER_CONNECTION = 300;
const REFUSE_EVERY = 100;
const PIECE_BYTES = 8192;
const BAD_REPLIES = [
  'HTTP/1.1 2xx Odd\r\n\r\n',
  'HTTP/1.1 200 OK\r\nContent-Length: 5\r\nContent-Length: 6\r\n\r\nhello',
  'HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n4\r\npart\r\nno size\r\n',
  'HTTP/1.1 200 OK\r\nContent-Length: 100\r\n\r\npart',
];

const { BROTLI_PARAM_LGWIN, BROTLI_PARAM_QUALITY } = zlib.constants;
const PAGE_HEADERS = { 'content-type': 'text/html', 'content-encoding': 'br' };
let page;

/** It asks for the largest window, and is more than a socket takes at once. */
function brotliPage() {
  const params = { [BROTLI_PARAM_LGWIN]: 24, [BROTLI_PARAM_QUALITY]: 2 };
  page ??= zlib.brotliCompressSync(`<p>${bodyOf(0, 300_000).toString('base64')}</p>`.repeat(12), { params });
  return page;
}

function drip(reply, body) {
  let sent = 0;
  const timer = setInterval(() => {
    if (sent < body.length) reply.write(body.subarray(sent, sent + PIECE_BYTES));
    else reply.end();
    sent += PIECE_BYTES;
  }, 10);
  reply.on('close', () => clearInterval(timer));
}

/** What both versions of HTTP do. `begin` sends the head, unless the request was cut off, and returns where the body goes. */
function answer({ method, path, headers }, upload, begin) {
  if (method === 'POST') note(headers['x-id']);
  if (path === '/hang') return;
  const received = summing(upload);
  upload.on('end', () => {
    const reply = begin();
    if (!reply) return;
    if (method === 'POST' && received() !== headers['x-sum']) note(`damaged ${headers['x-id']}`);
    const body = bodyOf(Number(headers['x-id']) + 1, Number(headers['x-reply-size']));
    if (path === '/stream') drip(reply, body);
    else reply.end(body);
  });
}

const http1Server = http.createServer((request, reply) => {
  const { method, url: path, headers, socket } = request;
  if (path === '/broken') socket.end(pick(BAD_REPLIES));
  else if (path === '/page') reply.writeHead(200, PAGE_HEADERS).end(brotliPage());
  else if (path === '/ready') reply.end();
  else answer({ method, path, headers }, request, () => reply);
});
new WebSocketServer({ server: http1Server }).on('connection', (socket, request) => {
  socket.on('error', ignore).on('message', (data) => socket.send(data));
  if (request.url !== '/reset') return;
  const { remotePort, localPort } = request.socket;
  const tcp = [...tcpSockets].find((each) => each.remotePort === remotePort && each.localPort === localPort);
  request.socket.prependOnceListener('data', () => tcp?.resetAndDestroy());
});

/** Half a reply, and then an end that is too early for its length, or a reset with or without an error. */
function breakReply(stream) {
  const tooShort = Math.random() < 0.3;
  stream.respond(tooShort ? { 'content-length': 100 } : {});
  if (tooShort) stream.end('part');
  else stream.write('part', () => stream.destroy(pick([undefined, new Error('broken on purpose')])));
}

const http2Server = http2.createServer().on('session', (session) => {
  let streams = 0;
  session.on('stream', (stream, headers) => {
    const { ':method': method, ':path': path } = headers;
    stream.on('error', ignore);
    if (++streams === STREAMS_PER_CONNECTION) session.close();
    // It was cancelled in the same read that opened it.
    if (stream.closed || stream.destroyed) return;
    if (streams % REFUSE_EVERY === 0) stream.close(http2.constants.NGHTTP2_REFUSED_STREAM);
    else if (path === '/broken') breakReply(stream);
    else if (path === '/page') {
      stream.respond(PAGE_HEADERS);
      stream.end(brotliPage());
    } else {
      answer({ method, path, headers }, stream, () => {
        if (stream.closed || stream.destroyed) return undefined;
        stream.respond();
        return stream;
      });
    }
  });
});

const tcpSockets = new Set();
const http2Sockets = new Set();
const track = (set, socket) => set.add(socket.on('error', ignore).on('close', () => set.delete(socket)));

/** Node takes a socket over wholly. With a stream between them, a bad frame can be slipped in between two of its own. */
function serveHttp2(socket) {
  const between = new Duplex({
    read: () => socket.resume(),
    writev: (pieces, done) => socket.write(Buffer.concat(pieces.map(({ chunk }) => chunk)), done),
    final: (done) => socket.end(done),
  });
  track(http2Sockets, socket);
  socket.on('data', (data) => between.push(data)).on('close', () => between.destroy());
  http2Server.emit('connection', between.on('error', ignore));
}

async function listen(server, port) {
  // The HTTP/1.1 server is given TLS sockets too, which cannot be reset. Those beneath them can.
  server.on('connection', (socket) => socket.encrypted || track(tcpSockets, socket));
  await once(server.listen(port, '127.0.0.1'), 'listening');
}

function checked(message) {
  const [id, sum, text] = message.text.split(' ');
  note(id);
  if (sumOf(text) !== sum) note(`damaged ${id}`);
  return message;
}

const grpcServer = new grpc.Server({ 'grpc.max_connection_age_ms': 2000 });
grpcServer.addService(Echo.service, {
  Say: ({ request }, done) => done(null, checked(request)),
  Chat: (call) => call.on('data', (message) => call.write(checked(message))).on('end', () => call.end()),
});
const bind = (port, credentials) =>
  new Promise((resolve, reject) =>
    grpcServer.bindAsync(`127.0.0.1:${port}`, credentials, (error) => (error ? reject(error) : resolve())),
  );

process.on('SIGUSR2', () => {
  for (const socket of tcpSockets) socket.resetAndDestroy();
});
process.on('SIGHUP', () => {
  for (const socket of http2Sockets) if (socket.writable && socket.bytesWritten > 0) socket.write(pick(BAD_FRAMES));
});

const pair = { private_key: Buffer.from(key), cert_chain: Buffer.from(cert) };
await bind(ports.grpc, grpc.ServerCredentials.createInsecure());
await bind(ports.grpcs, grpc.ServerCredentials.createSsl(null, [pair]));
await listen(net.createServer({ noDelay: true }, serveHttp2), ports.h2c);
await listen(tls.createServer({ cert, key, noDelay: true, ALPNProtocols: ['h2'] }, serveHttp2), ports.h2);
await listen(
  tls.createServer({ cert, key, noDelay: true }, (socket) => http1Server.emit('connection', socket)),
  ports.https,
);
// The last, since it is the one that is probed.
await listen(http1Server, ports.http);
