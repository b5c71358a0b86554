// The fault run's clients. Each does one thing and resolves to how it went: ok, refused, cut, wrong or aborted.
import { once } from 'node:events';
import net from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import { WebSocket } from 'ws';
import { PREFIX } from './payloads.js';

let posts = 0;

async function exchange(pool, options, isRight) {
  try {
    const { statusCode, body } = await pool.request({ method: 'GET', ...options, path: PREFIX + options.path });
    const text = await body.text();
    if (statusCode !== 200) return 'refused';
    return isRight(text) ? 'ok' : 'wrong';
  } catch {
    return 'cut';
  }
}

const isSmall = (text) => text.length === 1024;
const head = (line, ...headers) => `${line} HTTP/1.1\r\n${['Host: localhost', ...headers].join('\r\n')}\r\n\r\n`;
const HANDSHAKE = [
  'Connection: Upgrade',
  'Upgrade: websocket',
  'Sec-WebSocket-Version: 13',
  'Sec-WebSocket-Key: dGhlIHNhbXBsZSBub25jZQ==',
];
const BEGINNINGS = [
  () => `GET ${PREFIX}/ HT`,
  () => head(`GET ${PREFIX}/hang`),
  () => head(`GET ${PREFIX}/stream`),
  () => head(`GET ${PREFIX}/socket`, ...HANDSHAKE),
  () => `${head(`POST ${PREFIX}/`, `X-Id: ${posts++}`, 'Content-Length: 100000')}part of it`,
];

export const CLIENTS = {
  get: ({ pool }) => exchange(pool, { path: '/' }, isSmall),
  post: ({ pool }) =>
    exchange(pool, { path: '/', method: 'POST', headers: { 'x-id': `${posts++}` }, body: 'x'.repeat(4096) }, isSmall),
  stream: ({ pool }) => exchange(pool, { path: '/stream' }, (text) => text.length === 20 * 8192 + 3),

  async websocket({ port }) {
    const socket = new WebSocket(`ws://127.0.0.1:${port}${PREFIX}/socket`);
    let echoes = 0;
    return new Promise((resolve) => {
      socket.on('open', () => socket.send('0')).on('error', () => resolve('refused'));
      socket.on('message', (data) => {
        if (`${data}` !== `${echoes++}`) resolve('wrong');
        if (echoes < 20) setTimeout(() => socket.send(`${echoes}`), 10);
        else socket.close();
      });
      socket.on('close', () => resolve(echoes === 20 ? 'ok' : 'cut'));
    });
  },

  async abort({ port, random }) {
    const socket = net.connect(port, '127.0.0.1').on('error', () => {});
    await once(socket, 'connect');
    socket.write(BEGINNINGS[Math.floor(random() * BEGINNINGS.length)]());
    await sleep(random() * 40);
    if (random() < 0.7 && !socket.destroyed) socket.resetAndDestroy();
    else socket.destroy();
    return 'aborted';
  },
};

/** Runs `counts[kind]` loops of each kind of client while `during` runs. Resolves to the outcomes by kind. */
export async function underLoad(counts, context, during, outcomes = {}) {
  let running = true;
  const loop = async (kind) => {
    outcomes[kind] ??= {};
    while (running) {
      const outcome = await CLIENTS[kind](context);
      outcomes[kind][outcome] = (outcomes[kind][outcome] ?? 0) + 1;
      await sleep(context.pauseMs);
    }
  };
  const loops = Object.entries(counts).flatMap(([kind, count]) => Array.from({ length: count }, () => loop(kind)));
  try {
    await during();
  } finally {
    running = false;
    await Promise.all(loops);
  }
  return outcomes;
}
