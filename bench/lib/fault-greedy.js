// The fault run's clients that try to fill the gateway's memory, use up its limits, or meet a reset. They come from
// addresses of their own, so that the others must not suffer for them.
import { setTimeout as sleep } from 'node:timers/promises';
import { headersFrame, MAGIC, SETTINGS } from '../../test/support/frames.js';
import { BACKENDS, HANDSHAKE, HTTP1_BACKENDS, head, nextId, prefixOf, unfinished } from './fault-requests.js';

const ADDRESS = '127.0.0.2';
/** Of the client that fills a service. Its own further requests are rightly refused, so it sends no others. */
const FILLING_ADDRESS = '127.0.0.3';
/** The gateways' `--max-requests-per-service` and `--body-timeout`. */
export const [PLACES, BODY_TIMEOUT_MS] = [256, 3000];
const REPLY_OF_ONE_BYTE = ['X-Id: 0', 'X-Reply-Size: 1'];

const times = (count, make) => Array.from({ length: count }, (_, i) => make(i));
const tinyFields = (count) => Array(count).fill('ab:cd');

/** Resolves when the connection ends: to what came, and whether a reset ended it. `onData` gets what has come so far. */
function converse({ connections }, request, onData) {
  const { tcp, socket } = connections.raw({ localAddress: ADDRESS });
  let text = '';
  socket.setEncoding('latin1').write(request);
  socket.on('data', (data) => {
    text += data;
    onData?.(text, socket);
  });
  return new Promise((resolve) => {
    const end = (error) => {
      resolve({ text, status: Number(text.slice(9, 12)), wasReset: error?.code === 'ECONNRESET' });
      tcp.destroy();
    };
    socket.on('end', end).on('error', end).on('close', end);
  });
}

/** Sends the bytes, reads nothing for a while, and leaves. */
async function linger({ connections }, bytes, ms, options) {
  const { tcp, socket } = connections.raw({ localAddress: ADDRESS, ...options });
  socket.pause().write(bytes);
  await sleep(ms);
  socket.destroy();
  tcp.destroy();
  return 'aborted';
}

/** A fault may cut a request off or have it refused, but must not get it a 200 that it should not have. */
function outcomeOf(status, wanted) {
  if (status === wanted) return 'ok';
  if (status === 200) return 'wrong';
  return status ? 'refused' : 'cut';
}

async function largeHead(context) {
  const [fields, wanted] = context.pick([
    [tinyFields(9000), 431],
    [[`Connection: ${Array(17_000).fill('a')}`, ...Array(1900).fill('Connection: b')], 200],
  ]);
  const line = `GET ${prefixOf(context.pick(BACKENDS))}/`;
  const { status } = await converse(context, head(line, ...REPLY_OF_ONE_BYTE, ...fields, 'Connection: close'));
  return outcomeOf(status, wanted);
}

function pipelinedHeads(context) {
  const prefix = prefixOf(context.pick(BACKENDS));
  const flood = head(`GET ${prefix}/hang`) + head(`GET ${prefix}/`, ...tinyFields(2000)).repeat(context.pick([2, 4]));
  return linger(context, flood, context.random() * 300);
}

async function silentUpload(context) {
  const request = `${unfinished(prefixOf(context.pick(BACKENDS)), 'Content-Length: 100\r\nConnection: close')}part`;
  return outcomeOf((await converse(context, request)).status, 408);
}

/** More than a service has places for, on one connection and so in one worker. */
function silentStreams(context) {
  const path = `${prefixOf(context.pick(BACKENDS))}/`;
  const fields = {
    ':method': 'POST',
    ':scheme': 'http',
    ':authority': 'localhost',
    ':path': path,
    'content-length': '9',
  };
  const streams = times(PLACES + 20, (i) =>
    headersFrame(2 * i + 1, { ...fields, 'x-id': `${nextId()}`, 'x-sum': 'none' }),
  );
  return linger(context, Buffer.concat([MAGIC, SETTINGS, ...streams]), 1500, {
    ALPNProtocols: ['h2'],
    localAddress: FILLING_ADDRESS,
  });
}

async function unreadPages(context) {
  const request = head(`GET ${prefixOf(context.pick(BACKENDS))}/page`, 'Accept: text/html', 'Accept-Encoding: br');
  await Promise.all(times(8, () => linger(context, request, context.random() * 1000)));
  return 'aborted';
}

/** The backend resets the tunnel when it is sent a byte. A worker that is killed meanwhile closes it cleanly. */
async function resetTunnel(context) {
  const request = head(`GET ${prefixOf(context.pick(HTTP1_BACKENDS))}/reset`, ...HANDSHAKE);
  const { status, wasReset } = await converse(context, request, (_, socket) => socket.write('x'));
  if (status !== 101) return outcomeOf(status, 101);
  return wasReset || context.connections.socketPath ? 'ok' : 'cut';
}

/** With the offer of an upgrade, a server hands its socket over to the gateway inside it. */
async function brokenReplyToHttp10(context) {
  const request = head(`GET ${prefixOf(context.pick(BACKENDS))}/broken`, ...context.pick([[], HANDSHAKE]));
  await converse(context, request.replace('HTTP/1.1', 'HTTP/1.0'));
  return 'aborted';
}

export const GREEDY_CLIENTS = {
  'Large head': largeHead,
  'Pipelined heads': pipelinedHeads,
  'Silent upload': silentUpload,
  'Silent HTTP/2 uploads': silentStreams,
  'Unread Brotli pages': unreadPages,
  'Reset tunnel': resetTunnel,
  'HTTP/1.0 broken reply': brokenReplyToHttp10,
};
