import { deepEqual, equal, ok } from 'node:assert/strict';
import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import http from 'node:http';
import { test } from 'node:test';
import zlib from 'node:zlib';
import { connectHttp2 } from '../support/http2.js';
import { P, rig } from '../support/rig.js';
import { listen, until } from '../support/wire.js';

const { BROTLI_PARAM_LGWIN, BROTLI_PARAM_QUALITY, BROTLI_OPERATION_FLUSH } = zlib.constants;
const LARGEST_WINDOW = { params: { [BROTLI_PARAM_LGWIN]: 24, [BROTLI_PARAM_QUALITY]: 2 } };
/**
 * The repeats are too far apart for the gateway's encoder. So the page arrives in one piece and leaves as more than the
 * buffers on its way hold, and while it is unread it is charged for its whole window.
 */
const TEXT = `<p>${`${randomBytes(40_000).toString('base64')}${'a'.repeat(220_000)}`.repeat(12)}</p>`;
const PAGE = zlib.brotliCompressSync(`${TEXT}<a href="/next">`, {
  params: { [BROTLI_PARAM_LGWIN]: 24, [BROTLI_PARAM_QUALITY]: 9 },
});
const GZIP_START = zlib.gzipSync('<p>begun', { finishFlush: zlib.constants.Z_SYNC_FLUSH });
const times = (count, make) => Array.from({ length: count }, make);

/** `/open` begins a page and never ends it. Clients are told apart by `X-Forwarded-For`. */
async function pagesRig(t, options) {
  const server = http.createServer(({ url, headers }, reply) => {
    if (url === '/codings') return reply.end(headers['accept-encoding']);
    if (url === '/gzip')
      return reply.writeHead(200, { 'content-type': 'text/html', 'content-encoding': 'gzip' }).write(GZIP_START);
    reply.writeHead(200, { 'content-type': 'text/html', 'content-encoding': 'br' });
    if (url !== '/open') return reply.end(PAGE);
    const encoder = zlib.createBrotliCompress({ ...LARGEST_WINDOW, flush: BROTLI_OPERATION_FLUSH });
    encoder.pipe(reply);
    return encoder.write('<p>begun');
  });
  const g = await rig(t, {
    service: `web=http://127.0.0.1:${await listen(t, server)}`,
    trustedProxies: '127.0.0.1',
    ...options,
  });
  /** A stream that nobody reads gets one window of its page, and the gateway then stalls. */
  g.reader = (address, initialWindowSize = 65_535) => {
    const session = connectHttp2(t, g, { settings: { initialWindowSize } });
    g.clients.push({ socket: session });
    const get = (path = '/') =>
      session.request({ ':path': P + path, 'x-forwarded-for': address }).on('error', () => {});
    return Object.assign(get, { session });
  };
  return g;
}

const begun = (streams) => streams.filter(({ readableLength }) => readableLength > 0);

async function isWhole(stream) {
  return `${zlib.brotliDecompressSync(Buffer.concat(await stream.toArray()))}` === `${TEXT}<a href="${P}/next">`;
}

/** Opens pages that are not read, and waits until the gateway has begun all that it will. */
async function stall(g, address, count) {
  const get = g.reader(address, 20_000);
  await once(get.session, 'localSettings');
  const streams = times(count, () => get());
  await Promise.all(streams.map((stream) => once(stream, 'response')));
  return streams;
}

test("one client's stalled pages take half of the budget, and the rest wait, while another's pass", async (t) => {
  const g = await pagesRig(t);
  const stalled = await stall(g, '192.0.2.1', 30);
  await until('pages to begin', () => begun(stalled).length >= 5);
  ok(await isWhole(g.reader('192.0.2.2')()));
  equal(begun(stalled).length, 5);
  deepEqual(await Promise.all(stalled.map(isWhole)), Array(30).fill(true));
});

test('pages whose clients leave, while decoded or while waiting, give their memory back', async (t) => {
  const g = await pagesRig(t);
  for (let round = 0; round < 3; round++) {
    const stalled = await stall(g, '192.0.2.1', 12);
    await until('pages to begin', () => begun(stalled).length === 5);
    for (const stream of stalled) stream.destroy();
  }
});

test('a page that streams is charged for what it has used, not for its window', async (t) => {
  const get = (await pagesRig(t)).reader('192.0.2.1');
  const open = times(40, () => get('/open'));
  await until('all pages to begin', () => begun(open).length === open.length);
});

test('when several clients have used it up, a page that has been unread for a minute is cut for one that waits', async (t) => {
  const g = await pagesRig(t);
  const stalled = [];
  for (let i = 1; i <= 10; i++) {
    stalled.push(...(await stall(g, `192.0.2.${i}`, 1)));
    await until('the page to begin', () => begun(stalled).length === i);
  }
  const waiting = g.reader('192.0.2.99')();
  await once(waiting, 'response');
  await until('every window to be full', () => stalled.every(({ readableLength }) => readableLength >= 20_000));
  passTime(t, 60_000);
  ok(await isWhole(waiting));
  await until('a reset', () => stalled.some(({ rstCode }) => rstCode));
  equal(stalled.filter(({ rstCode }) => rstCode).length, 1);
});

function passTime(t, ms) {
  const now = performance.now.bind(performance);
  t.mock.method(performance, 'now', () => now() + ms);
}

test("in the smallest budget, one client's page keeps no other client's waiting", async (t) => {
  const g = await pagesRig(t, { maxMemory: '128Mi' });
  const stalled = await stall(g, '192.0.2.1', 3);
  await until('a page to begin', () => begun(stalled).length === 1);
  ok(await isWhole(g.reader('192.0.2.2')()));
  deepEqual(await Promise.all(stalled.map(isWhole)), [true, true, true]);
});

test('gzip pages never wait', async (t) => {
  const get = (await pagesRig(t, { maxMemory: '256Mi' })).reader('192.0.2.1');
  const open = times(60, () => get('/gzip'));
  await until('all pages to begin', () => begun(open).length === open.length);
});

test('a client whose Brotli page would have to wait has the backend asked for another coding', async (t) => {
  const g = await pagesRig(t, { maxMemory: '256Mi' });
  const stalled = await stall(g, '192.0.2.1', 1);
  await until('the page to begin', () => begun(stalled).length === 1);
  const asked = async (address, offer) =>
    (await g.send(`${P}/codings`, { headers: [`X-Forwarded-For: ${address}`, `Accept-Encoding: ${offer}`] })).body;
  deepEqual(
    [await asked('192.0.2.1', 'gzip, br;q=0.9'), await asked('192.0.2.1', 'br'), await asked('192.0.2.2', 'gzip, br')],
    ['gzip', 'identity', 'gzip, br'],
  );
});

test("waiting has an end, and costs neither a quiet page nor the same client's slow one", async (t) => {
  const g = await pagesRig(t, { maxMemory: '256Mi' });
  const quiet = g.reader('192.0.2.2')('/open');
  await until('the quiet page to begin', () => quiet.readableLength > 0);
  const pages = await stall(g, '192.0.2.1', 2);
  await until('a page to begin', () => begun(pages).length === 1);
  const [slow] = begun(pages);
  passTime(t, 120_000);
  await until('the wait to end', () => pages.some(({ rstCode }) => rstCode));
  ok(await isWhole(slow));
  ok(!quiet.closed);
});
