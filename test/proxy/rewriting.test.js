import { deepEqual, equal, ok } from 'node:assert/strict';
import { test } from 'node:test';
import zlib from 'node:zlib';
import fc from 'fast-check';
import { mapUrl } from 'slashgate/url';
import { CodedPageWriter } from '../../dist/proxy/rewrite/coded-page-writer.js';
import { CODINGS } from '../../dist/proxy/rewrite/codings.js';
import { HtmlRewriter } from '../../dist/proxy/rewrite/html-rewriter.js';
import { PageMemory } from '../../dist/proxy/rewrite/page-memory.js';
import { PageWriter } from '../../dist/proxy/rewrite/page-writer.js';
import { NS, P, rig } from '../support/rig.js';
import { CHUNKED, chunk, response, responseHead, UPGRADE, until } from '../support/wire.js';

const SEED = 20_240_607;
const MOUNT = { prefix: P, scheme: 'http', host: 'gateway.test', backendHosts: ['backend.test:3000'] };
const HTML = 'Content-Type: text/html';
const PAGE = '<a href="/next">caf\xe9</a>';
const REWRITTEN = `<a href="${P}/next">caf\xe9</a>`;

const bytes = (text) => Buffer.from(text, 'latin1');
const through = (convert, text, options) => convert(bytes(text), options).toString('latin1');
const fetchPage = (g, headers = [], body = PAGE, options = {}) =>
  g.send(`${P}/`, { answer: response('200 OK', [HTML, ...headers], body), ...options });

/** Each case is a header's value and what it must become. A value that stands alone must stay. */
async function checkHeader(g, name, cases) {
  for (const [given, wanted = given] of cases) {
    const reply = await g.send(`${P}/`, { answer: response('302 Found', [`${name}: ${given}`]) });
    equal(reply.get(name.toLowerCase()), wanted, given);
  }
}

function rewrite(...pieces) {
  const rewriter = new HtmlRewriter(MOUNT, false);
  const output = pieces.map((piece) => rewriter.rewrite(bytes(piece), false));
  return Buffer.concat([...output, rewriter.rewrite(undefined, true)]).toString('latin1');
}

for (const name of ['Location', 'Content-Location']) {
  test(`${name} comes back under the prefix`, async (t) => {
    const g = await rig(t);
    await checkHeader(g, name, [
      ['/', `${P}/`],
      ['/a%2Fb?next=/../x#/y', `${P}/a%2Fb?next=/../x#/y`],
      [`${g.backend.url}/a`, `${P}/a`],
      [`${g.backend.url}?q`, `${P}/?q`],
      [`//localhost:${g.backend.port}/a`, `${P}/a`],
      [`http://web.default.svc:${g.backend.port}/a`, `${P}/a`],
      [`http://${g.host}/a`, `http://${g.host}${P}/a`],
      ['/../../healthz', `${P}/healthz`],
      [`${P}/%2e%2E/x`, `${P}/x`],
      [`${P}ing`, `${P}${P}ing`],
      [`${P}/a`],
      [`${P.replace(':', '%3A')}/a`],
      ['next'],
      ['?page=2'],
      ['https://other.test/a'],
      ['//other.test/a'],
      ['http://127.0.0.1:1/a'],
    ]);
  });
}

test('the prefix is the one that the client used', async (t) => {
  const g = await rig(t);
  const prefix = `/api/v1${NS}/services/http:web:http/proxy`;
  const reply = await g.send(`${prefix}/`, { answer: response('302 Found', ['Location: /a']) });
  equal(reply.get('location'), `${prefix}/a`);
});

test('Refresh and Link are mapped, and their other parts are kept', async (t) => {
  const g = await rig(t);
  await checkHeader(g, 'Refresh', [['5; url=/a', `5; url=${P}/a`], ["0;URL='/a'", `0;URL='${P}/a'`], ['5'], ['/a']]);
  await checkHeader(g, 'Link', [
    ['</a,b>; rel=next, </c>; title="</d>"', `<${P}/a,b>; rel=next, <${P}/c>; title="</d>"`],
    ['<https://other.test/a>; rel=preconnect'],
  ]);
});

test('the headers of a 103 and of a 101 are mapped too', async (t) => {
  const g = await rig(t);
  const hints = responseHead('103 Early Hints', ['Link: </a.css>; rel=preload']);
  const { interim } = await g.send(`${P}/`, { answer: hints + response('200 OK') });
  equal(interim[0].get('link'), `<${P}/a.css>; rel=preload`);
  const answer = responseHead('101 Switching Protocols', [...UPGRADE.slice(0, 2), 'Set-Cookie: a=1; Path=/']);
  equal((await g.send(`${P}/`, { headers: UPGRADE, answer })).get('set-cookie'), `a=1; Path=${P}/`);
});

test("a cookie's Path moves under the prefix, and a Domain that names the backend goes", async (t) => {
  await checkHeader(await rig(t), 'Set-Cookie', [
    ['a=/x; path=/app; HttpOnly', `a=/x; path=${P}/app; HttpOnly`],
    ['a=1; Domain=127.0.0.1; Secure', 'a=1; Secure'],
    ['a=1; Domain=.svc.cluster.local', 'a=1'],
    ['a=1; Domain=localhost'],
    ['a=1; Domain=other.test'],
    [`a=1; Path=${P}`],
    ['path=/; Max-Age=1'],
    ['__Host-a=1; Path=/; Secure'],
  ]);
});

test('as a browser reads it, a mapped URL is under the prefix, and mapping it again changes nothing', () => {
  const start = fc.constantFrom('', P, 'http://backend.test:3000', '//backend.test:3000', 'http://gateway.test');
  const part = fc.constantFrom('/', '/', '\\', '..', '.', '%2e', '%2E%2e', 'a', '?', '#', '\t', ' ', '\x01', P);
  const property = fc.property(start, fc.array(part), fc.constantFrom(P, ''), (before, parts, prefix) => {
    const url = `${before}/${parts.join('')}`;
    fc.pre(before !== '' || !/^\/\t*[/\\]/.test(url));
    const mount = { ...MOUNT, prefix };
    const mapped = mapUrl(url, mount);
    const { href } = new URL(mapped, `http://gateway.test${prefix}/page`);
    ok(href.startsWith(`http://gateway.test${prefix}/`), `${mapped} leads to ${href}`);
    equal(mapUrl(mapped, mount), mapped);
  });
  fc.assert(property, { seed: SEED, numRuns: 5000 });
});

/** `§` marks where the prefix must appear. Nothing else may change. */
const MARKUP = [
  `<A HREF = '§/a?x=1&amp;y=2' Class=b>\xe9\xff\x00</A >`,
  '<img src=§/a.png alt="/b"><script src="§/a.js"></script>',
  '<form action=" §/a"><button formaction="§/b"></form>',
  '<base href="§/"><video poster="§/a"></video><a ping="§/a §/b">',
  '<object data="§/a"></object><div data="/a" data-src="/a" title="href=/a">',
  '<img srcset="§/a,b.png 1x,§/c.png 2x, d.png 3x, data:image/png;base64,/9j 4x">',
  '<link imagesrcset="§/a.png, §/b.png 2x">',
  '<meta http-equiv="Refresh" content="0; url=§/a">',
  '<meta content="0;URL=§/a" http-equiv=refresh>',
  '<meta name="description" content="0; url=/a">',
  '<svg><title/><use xlink:href="§/a#b"/></svg>',
  `<a href="${P}/a"><a href="a"><a href="#a"><a href=""><a href><a href="//other.test/a"><a href="mailto:a@b.test">`,
  '<!-- <a href="/a"> --><!doctype html>',
  `<script>write('<a href="/a">')</script><style>a { background: url(/a) }</style>`,
  '<textarea><a href="/a"></textarea><title><a href="/a"></title>',
  `<a ${'long'.repeat(10)}href="/a" href="§/a">1 < 2 &amp; href="/a"\r\n`,
];
const unmarked = (markup) => markup.replaceAll('§', '');
const marked = (markup) => markup.replaceAll('§', P);

test('in a page, only the bytes of URL attributes change', async (t) => {
  const g = await rig(t);
  for (const markup of [...MARKUP, '<p>cut short <a href="§/a'])
    equal((await fetchPage(g, [], unmarked(markup))).body, marked(markup));
});

test('character references and white space hide no URL, and no way out of the prefix', () => {
  equal(rewrite('<a href="&#x2F;a&sol;b">'), `<a href="${P}/a/b">`);
  equal(rewrite('<a href="/&#46;&#46;/a">'), `<a href="${P}/a">`);
  equal(rewrite('<a href="/.. ">'), `<a href="${P}/ ">`);
});

test('a page comes out the same however it is split', () => {
  const pages = fc.array(fc.constantFrom(...MARKUP), { minLength: 1 }).map((parts) => parts.join(''));
  const property = fc.property(pages, fc.array(fc.integer({ min: 1, max: 60 }), { minLength: 1 }), (markup, sizes) => {
    const pieces = [];
    for (let rest = unmarked(markup); rest; rest = rest.slice(pieces.at(-1).length))
      pieces.push(rest.slice(0, sizes[pieces.length % sizes.length]));
    equal(rewrite(...pieces), marked(markup));
  });
  fc.assert(property, { seed: SEED, numRuns: 500, examples: [[MARKUP.join(''), [1]]] });
});

for (const [title, name, encode, decode] of [
  ['gzip', 'gzip', zlib.gzipSync, zlib.gunzipSync],
  ['deflate', 'deflate', zlib.deflateSync, zlib.inflateSync],
  ['raw deflate', 'deflate', zlib.deflateRawSync, zlib.inflateSync],
  ['Brotli', 'br', zlib.brotliCompressSync, zlib.brotliDecompressSync],
]) {
  test(`a page in ${title} is rewritten, and keeps its coding`, async (t) => {
    const g = await rig(t);
    const reply = await fetchPage(g, [`Content-Encoding: ${name}`], through(encode, PAGE.repeat(5000)));
    equal(reply.get('content-encoding'), name);
    equal(through(decode, reply.body), REWRITTEN.repeat(5000));
  });
}

test('a request that may be for a page offers only codings that can be read', async (t) => {
  const g = await rig(t);
  const all = 'gzip, deflate, br, zstd';
  for (const [offer, headers, wanted] of [
    [all, ['Accept: text/html'], 'gzip, deflate, br'],
    ['zstd, GZIP;q=0.5, *', [], 'GZIP;q=0.5'],
    ['zstd', ['Accept: */*'], 'identity'],
    [all, ['Accept: application/json'], all],
    [all, ['Accept: */*', 'Sec-Fetch-Dest: script'], all],
    [all, ['Range: bytes=0-1'], 'gzip, deflate, br'],
  ]) {
    const { seen } = await g.send(`${P}/`, { headers: [`Accept-Encoding: ${offer}`, ...headers] });
    equal(seen.get('accept-encoding'), wanted, `${headers}`);
  }
});

const UNFINISHED = { finishFlush: zlib.constants.Z_SYNC_FLUSH };
const UNFINISHED_BROTLI = { finishFlush: zlib.constants.BROTLI_OPERATION_FLUSH };

for (const [name, encode, decode, options] of [
  ['identity', (data) => data, (data) => data],
  ['gzip', zlib.gzipSync, zlib.gunzipSync, UNFINISHED],
  ['br', zlib.brotliCompressSync, zlib.brotliDecompressSync, UNFINISHED_BROTLI],
]) {
  test(`${name}: the start of a page arrives before its end is written, and a client may leave there`, async (t) => {
    const g = await rig(t);
    const head = responseHead('200 OK', [HTML, CHUNKED, `Content-Encoding: ${name}`]);
    const client = g.open(`${P}/`, { answer: head + chunk(through(encode, PAGE, options)) });
    const received = () => through(decode, client.reply()?.body ?? '', options);
    await until('the start of the page', () => received().endsWith('</a>'));
    equal(received(), REWRITTEN);
    client.socket.resetAndDestroy();
    await g.backend.peers[0].untilClosed();
    await g.untilAtRest();
  });
}

test('a corrupt or truncated gzip page is cut, and does not pass for whole', async (t) => {
  const g = await rig(t);
  const whole = through(zlib.gzipSync, PAGE);
  for (const body of ['not gzip', whole.slice(0, -10), `${whole.slice(0, -8)}checksum`]) {
    const reply = await fetchPage(g, ['Content-Encoding: gzip'], body);
    ok(reply.client.closed && !reply.complete);
  }
  await g.untilAtRest();
});

test('what must not or cannot be rewritten passes with its length and its tag', async (t) => {
  const g = await rig(t);
  for (const [status, sent, headers] of [
    ['200 OK', [HTML, 'Content-Encoding: zstd']],
    ['200 OK', [HTML, 'Content-Encoding: gzip, br']],
    ['200 OK', [HTML, 'Cache-Control: public, No-Transform']],
    ['200 OK', [HTML], ['Cache-Control: no-transform']],
    ['200 OK', [HTML, 'Content-Disposition: attachment; filename=a.html']],
    ['200 OK', ['Content-Type: text/plain']],
    ['200 OK', []],
  ]) {
    const reply = await g.send(`${P}/`, { headers, answer: response(status, [...sent, 'ETag: "1"'], PAGE) });
    deepEqual([reply.body, reply.get('content-length'), reply.get('etag')], [PAGE, `${PAGE.length}`, '"1"'], `${sent}`);
  }
});

test("GET, HEAD and 304 claim nothing that was true only of the backend's bytes", async (t) => {
  const g = await rig(t);
  const claims = ['ETag: "1"', `Content-Length: ${PAGE.length}`, 'Accept-Ranges: bytes', 'Repr-Digest: sha-256=:x:'];
  const claimsOf = (reply) => ['etag', 'content-length', 'accept-ranges', 'repr-digest'].flatMap(reply.all);
  const head = responseHead('200 OK', [HTML, ...claims]);
  deepEqual(claimsOf(await g.send(`${P}/`, { answer: head + PAGE })), ['W/"1"']);
  deepEqual(claimsOf(await g.send(`${P}/`, { answer: head, method: 'HEAD' })), ['W/"1"']);

  const answer = responseHead('304 Not Modified', claims);
  deepEqual(claimsOf(await g.send(`${P}/`, { answer, headers: ['If-None-Match: W/"1"'] })), ['W/"1"']);
  const untouched = await g.send(`${P}/`, { answer, headers: ['If-None-Match: "1"'] });
  deepEqual([untouched.get('etag'), untouched.get('accept-ranges')], ['"1"', 'bytes']);
  equal((await fetchPage(g, ['ETag: W/"2"'])).get('etag'), 'W/"2"');
});

test('a huge token is passed on as it comes, and the page after it is still rewritten', () => {
  const filler = bytes('x'.repeat(16 * 1024));
  for (const [open, close] of [
    ['<img src="data:', '">'],
    ['<a href="/', '">'],
    ['<meta content="0" title="', '">'],
    ['<a ', '>'],
    ['<', '>'],
    ['<!--', '-->'],
    ['<script>', '</script>'],
  ]) {
    const rewriter = new HtmlRewriter(MOUNT, false);
    let held = open.length - rewriter.rewrite(bytes(open), false).length;
    for (let i = 0; i < 64; i++) {
      held += filler.length - rewriter.rewrite(filler, false).length;
      ok(held <= 64 * 1024, `${held} bytes are held after ${open}`);
    }
    equal(rewriter.rewrite(bytes(close + PAGE), true).toString('latin1'), close + REWRITTEN);
  }
});

test('a large read of a page is rewritten in parts, with rests between, and arrives whole before its end', async () => {
  const [parts, got] = [[], []];
  const client = { write: (data) => got.push(data) % 2 === 0, whenDrained: setImmediate };
  client.end = (data, trailers) => {
    got.push(data);
    client.trailers = trailers;
  };
  const writer = new PageWriter(client, { rewrite: (data, last) => parts.push([data.length, last]) && data });
  const [first, second] = [Buffer.alloc(200 * 1024, 'ab'), Buffer.alloc(70 * 1024, 'cd')];
  equal(writer.write(first), false);
  writer.end(second, ['A', 'b']);
  deepEqual(parts, [[32 * 1024, false]]);
  await until('the end', () => client.trailers);
  deepEqual(Buffer.concat(got), Buffer.concat([first, second]));
  equal(
    parts.findIndex(([, last]) => last),
    parts.length - 1,
  );
});

test('a highly compressed page is unpacked no faster than its client reads', async () => {
  const size = 64 * 2 ** 20;
  const packed = Buffer.concat(Array(64).fill(zlib.gzipSync(Buffer.alloc(2 ** 20, ' '))));
  // Not a socket, whose buffers would take the whole of so small a reply.
  const deliver = (reading) => {
    const client = { reading, unpacked: 0, write: () => client.reading, end: () => (client.ended = true) };
    client.whenDrained = (resume) => (client.resume = resume);
    const counter = {
      rewrite(data = Buffer.alloc(0)) {
        client.unpacked += data.length;
        return data;
      },
    };
    new CodedPageWriter(client, counter, CODINGS.get('gzip'), new PageMemory(size), 'client').end(packed);
    return client;
  };
  const [stalled, eager] = [deliver(false), deliver(true)];
  await until('the reading client to have the page', () => eager.ended, 60_000);
  ok(stalled.unpacked < size / 2, `${stalled.unpacked} bytes were unpacked`);
  stalled.reading = true;
  stalled.resume();
  await until('the other client to catch up', () => stalled.ended, 60_000);
  equal(stalled.unpacked, size);
});

for (const [setting, location, body, offer] of [
  ['all', `${P}/a`, REWRITTEN, 'gzip'],
  ['headers', `${P}/a`, PAGE, 'gzip, zstd'],
  ['none', '/a', PAGE, 'gzip, zstd'],
]) {
  test(`rewrite=${setting}`, async (t) => {
    const g = await rig(t, { set: `web:rewrite=${setting}` });
    const reply = await fetchPage(g, ['Location: /a'], PAGE, { headers: ['Accept-Encoding: gzip, zstd'] });
    deepEqual([reply.get('location'), reply.body, reply.seen.get('accept-encoding')], [location, body, offer]);
  });
}

test('keep-prefix sends the prefix on, with no way to climb out of it, and does not double it', async (t) => {
  const g = await rig(t, { set: 'web:keep-prefix=true' });
  for (const headers of [[], UPGRADE])
    equal((await g.send(`${P}/a/%2e%2e/../b?c`, { headers })).seen.target, `${P}/b?c`);
  equal((await fetchPage(g, [], REWRITTEN)).body, REWRITTEN);
});

test("the host setting chooses the backend's Host, and URLs that name it are mapped", async (t) => {
  for (const setting of ['client', 'backend', 'app.test:81']) {
    const g = await rig(t, { set: `web:host=${setting}` });
    const host = { client: g.host, backend: g.backend.address }[setting] ?? setting;
    const reply = await fetchPage(g, [`Location: http://${host}/a`]);
    deepEqual([reply.seen.get('host'), reply.seen.get('x-forwarded-host')], [host, g.host]);
    equal(new URL(reply.get('location'), `http://${g.host}`).href, `http://${g.host}${P}/a`);
  }
});

const forwarded = ({ seen }) => ['proto', 'host', 'prefix', 'for'].map((name) => seen.get(`x-forwarded-${name}`));
const CLAIMS = [
  'X-Forwarded-Proto: https',
  'X-Forwarded-Host: front.test',
  'X-Forwarded-Prefix: /front/',
  'X-Forwarded-For: 127.0.0.9',
];

test('--external-url holds whether or not the proxy in front took its path off', async (t) => {
  const g = await rig(t, { externalUrl: 'https://public.test/gw/' });
  for (const base of ['', '/gw']) {
    const answer = response('200 OK', [HTML, 'Location: http://public.test/a', 'Set-Cookie: a=1; Path=/'], PAGE);
    const reply = await g.send(`${base}${P}/x`, { answer, headers: CLAIMS });
    equal(reply.seen.target, '/x');
    deepEqual(forwarded(reply), ['https', 'public.test', `/gw${P}`, '127.0.0.1']);
    equal(reply.get('location'), `https://public.test/gw${P}/a`);
    equal(reply.get('set-cookie'), `a=1; Path=/gw${P}/`);
    equal(reply.body, REWRITTEN.replace(P, `/gw${P}`));
    equal((await g.send(base + P)).get('location'), `/gw${P}/`);
  }
  equal((await g.send(`/gwx${P}/`)).status, 404);
});

test('only a trusted proxy is believed, and only when what it says is well formed', async (t) => {
  const stranger = await rig(t, { trustedProxies: '127.0.0.2/32' });
  const ignored = await fetchPage(stranger, [], PAGE, { headers: CLAIMS });
  deepEqual([...forwarded(ignored), ignored.body], ['http', stranger.host, P, '127.0.0.1', REWRITTEN]);

  const g = await rig(t, { trustedProxies: '127.0.0.1/32' });
  const believed = await fetchPage(g, ['Location: /a'], PAGE, { headers: CLAIMS });
  deepEqual(forwarded(believed), ['https', 'front.test', `/front${P}`, '127.0.0.9, 127.0.0.1']);
  equal(believed.get('location'), `/front${P}/a`);
  for (const prefix of ['/"><b>', '//other.test', '/a/..', 'a']) {
    const headers = [`X-Forwarded-Prefix: ${prefix}`, 'X-Forwarded-Host: a/b', 'X-Forwarded-Proto: gopher'];
    const reply = await fetchPage(g, [], PAGE, { headers });
    deepEqual([...forwarded(reply), reply.body], ['http', g.host, P, '127.0.0.1', REWRITTEN]);
  }
});

test('skipping what holds no URL changes nothing: whole, a page comes out as it does a byte at a time', () => {
  const names = [
    'a',
    'p',
    'A',
    'script',
    'style',
    'title',
    'textarea',
    'xmp',
    'iframe',
    'noscript',
    'noembed',
    'noframes',
    'plaintext',
    'svg',
    'meta',
    'object',
    'scripts',
  ];
  const attributes = [
    ' href="/a"',
    ' SRC=/b',
    ' Action="/i>&#47;"',
    ' src=""',
    " ping='/c /d'",
    ' x',
    ' x="<a href=\'/e\'>"',
    ' x=">"',
    '\xa0x="',
    " x='\"'",
    ' data="/f"',
    ' content="0;url=/g" http-equiv="refresh"',
    '/',
    ' x="1"href="/h"',
  ];
  const tag = fc
    .tuple(
      fc.constantFrom('<', '<', '</'),
      fc.constantFrom(...names),
      fc.array(fc.constantFrom(...attributes), { maxLength: 3 }),
    )
    .map(([start, name, rest]) => `${start}${name}${rest.join('')}>`);
  const other = fc.constantFrom(
    'text',
    '<',
    '>',
    '"',
    '<!--',
    '-->',
    '<![CDATA[',
    ']]>',
    '<!doctype x>',
    '<?x',
    '</',
    '<a href="/z">',
  );
  const rewrite = (pieces, xhtml) => {
    const rewriter = new HtmlRewriter(MOUNT, xhtml);
    return [...pieces.map((piece) => rewriter.rewrite(bytes(piece), false)), rewriter.rewrite(undefined, true)]
      .map((out) => out.toString('latin1'))
      .join('');
  };
  // In single bytes no tag is ever whole, so the tokenizer is shown them all.
  const agree = (parts, xhtml) => equal(rewrite([parts.join('')], xhtml), rewrite([...parts.join('')], xhtml));
  fc.assert(fc.property(fc.array(fc.oneof(tag, tag, other), { maxLength: 14 }), fc.boolean(), agree), {
    seed: SEED,
    numRuns: 3000,
  });
});
