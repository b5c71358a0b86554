// A page that is rewritten is served whole, whatever range is asked for. Everything else keeps its ranges.
import { deepEqual, equal, match } from 'node:assert/strict';
import http from 'node:http';
import http2 from 'node:http2';
import { test } from 'node:test';
import { FakeCluster } from '../support/fake-cluster.js';
import { mountedRig } from '../support/mounted.js';
import { PROTOCOLS } from '../support/protocols.js';
import { P, rig } from '../support/rig.js';
import { listen, response } from '../support/wire.js';

const BYTES = `<a href="/x">${'y'.repeat(200)}</a>`;
const rewritten = (prefix) => BYTES.replace('/x', `${prefix}/x`);
const MODIFIED = 'Mon, 01 Jan 2024 00:00:00 GMT';
const HTML = { 'content-type': 'text/html' };
const FILES = {
  page: HTML,
  xhtml: { 'content-type': 'application/xhtml+xml' },
  video: { 'content-type': 'video/mp4' },
  download: { ...HTML, 'content-disposition': 'attachment' },
  exact: { ...HTML, 'cache-control': 'no-transform' },
};
/** Each request's headers, and the status that a file server gives it. */
const RANGES = [
  [['Range: bytes=100-'], 206],
  [['Range: bytes=0-'], 206],
  [['Range: bytes=100-', `If-Range: ${MODIFIED}`], 206],
  [['Range: bytes=0-9,100-109'], 206],
  [[`Range: bytes=${BYTES.length}-`], 416],
];

/** Serves `FILES` by RFC 9110, which has a 206 after `If-Range` leave out what the client knows already. */
function serveFile({ url, headers }, reply) {
  const own = FILES[url.split('/').at(-1)];
  const ranges = [...(headers.range ?? '').matchAll(/(\d+)-(\d*)/g)].map(([, from, to]) => ({
    text: BYTES.slice(from, to ? Number(to) + 1 : undefined),
    range: `bytes ${from}-${to || BYTES.length - 1}/${BYTES.length}`,
  }));
  if (ranges.length === 0) return reply.writeHead(200, { ...own, 'last-modified': MODIFIED }).end(BYTES);
  const [{ text, range }] = ranges;
  if (!text) return reply.writeHead(416, { 'content-range': `bytes */${BYTES.length}` }).end();
  if (ranges.length === 1)
    return reply.writeHead(206, { ...(!headers['if-range'] && own), 'content-range': range }).end(text);
  const parts = ranges.map((part) => `--b\r\nContent-Range: ${part.range}\r\n\r\n${part.text}\r\n`);
  return reply.writeHead(206, { 'content-type': 'multipart/byteranges; boundary=b' }).end(`${parts.join('')}--b--`);
}

async function fileServer(t, scheme = 'http') {
  const asked = [];
  const server = (scheme === 'http' ? http : http2).createServer(serveFile);
  server.on('request', ({ headers }) => asked.push(headers.range));
  return { asked, service: `web=${scheme}://127.0.0.1:${await listen(t, server)}` };
}

async function checkRanges(send, { pages, others, prefix = P }) {
  for (const [headers, status] of RANGES) {
    for (const name of pages) {
      const reply = await send(`${prefix}/${name}`, { headers });
      deepEqual([reply.status, reply.body, reply.all('content-range')], [200, rewritten(prefix), []], `${headers}`);
      equal((await send(`${prefix}/${name}`, { headers, method: 'HEAD' })).status, 200, `HEAD ${headers}`);
    }
    for (const name of others) {
      const reply = await send(`${prefix}/${name}`, { headers });
      equal(reply.status, status, `${name} ${headers}`);
      if (headers[0].endsWith('=100-')) equal(reply.body, BYTES.slice(100));
    }
  }
}

const USUAL = { pages: ['page', 'xhtml'], others: ['video', 'download', 'exact'] };

const CLIENTS = [{ name: 'HTTP/1.1', send: (_, g, path, options) => g.send(path, options) }, PROTOCOLS[1]];

for (const scheme of ['http', 'h2c']) {
  for (const { name, send } of CLIENTS) {
    test(`${name} to ${scheme}: a page comes whole, and other files by the range`, async (t) => {
      const g = await rig(t, { service: (await fileServer(t, scheme)).service });
      await checkRanges((path, options) => send(t, g, path, options), USUAL);
      equal(await g.metric('slashgate_retries_total'), 0);
    });
  }
}

test('mounted: a page comes whole, and other files by the range', async (t) => {
  const g = await mountedRig(t, 'Express', { service: (await fileServer(t)).service });
  await checkRanges((path, options) => g.send(path, options), USUAL);
});

test("through the API server's proxy, which changes all HTML, a download comes whole too", async (t) => {
  const cluster = await FakeCluster.start(t);
  cluster.deploy('web', [1]);
  cluster.answer = serveFile;
  const g = await cluster.proxyHere(t, ['--via', 'apiserver']);
  const expected = { pages: ['page', 'download'], others: ['video'], prefix: `/api/v1${P}` };
  await checkRanges((path, options) => g.send(path, options), expected);
});

test('a range is asked for once where its reply shows that it is no page, or no page is rewritten', async (t) => {
  const { service, asked } = await fileServer(t);
  const [g, plain] = [await rig(t, { service }), await rig(t, { service, set: 'web:rewrite=headers' })];
  const headers = ['Range: bytes=100-'];
  const replies = [
    await g.send(`${P}/video`, { headers }),
    await g.send(`${P}/download`, { headers }),
    await g.send('/page', { headers, host: 'web.default.localhost' }),
    await plain.send(`${P}/page`, { headers }),
  ];
  for (const { status, body } of replies) deepEqual([status, body], [206, BYTES.slice(100)]);
  equal(asked.length, replies.length);
});

test("a service's own header edits decide what a page is", async (t) => {
  const set = { web: { 'response-headers': 'Content-Type: text/html' } };
  const g = await rig(t, { service: (await fileServer(t)).service, set });
  equal((await g.send(`${P}/video`, { headers: ['Range: bytes=100-'] })).body, rewritten(P));
});

test('a range of a page whose whole cannot be had is refused, and a POST is not sent twice', async (t) => {
  const g = await rig(t);
  const answer = response('206 Partial Content', ['Content-Type: text/html', 'Content-Range: bytes 1-2/9'], 'ab');
  for (const [method, requests] of [
    ['POST', 1],
    ['GET', 2],
  ]) {
    const reply = await g.send(`${P}/${method}`, { method, headers: ['Range: bytes=1-2'], answer });
    deepEqual([reply.status, g.backend.hits(`/${method}`).length], [503, requests]);
    match(reply.json().message, /range of a page .* rewrite=headers/);
  }
});

test('a 206 in another unit is a whole document, and is rewritten', async (t) => {
  const g = await rig(t);
  const answer = response('206 Partial Content', ['Content-Type: text/html', 'Content-Range: items 0-9/99'], BYTES);
  const reply = await g.send(`${P}/`, { headers: ['Range: items=0-9'], answer });
  deepEqual([reply.status, reply.body, g.backend.seen.length], [206, rewritten(P), 1]);
});

test('a range of a page is not passed on when the whole fails, or is no page for a moment', async (t) => {
  const g = await rig(t);
  const part = response('206 Partial Content', ['Content-Type: text/html', 'Content-Range: bytes 1-2/9'], 'ab');
  for (const [whole, wanted] of [
    ['502 Bad Gateway', 502],
    ['200 OK', 503],
  ]) {
    const answer = (_, request) => (request.get('range') ? part : response(whole, ['Content-Type: text/plain']));
    equal((await g.send(`${P}/`, { headers: ['Range: bytes=1-'], answer })).status, wanted);
  }
});
