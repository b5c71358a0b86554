import { deepEqual, equal, match } from 'node:assert/strict';
import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { createServer, get } from 'node:http';
import { test } from 'node:test';
import { setTimeout as sleep } from 'node:timers/promises';
import { P, rig } from '../support/rig.js';
import { CHUNKED, chunk, listen, parse, requestHead, response, responseHead, UPGRADE, until } from '../support/wire.js';

test('a body arrives unparsed with any method, by length or in chunks', async (t) => {
  const g = await rig(t);
  for (const body of ['{ "not":  json \xff\x00', 'x'.repeat(300_000)]) {
    for (const method of ['POST', 'GET', 'DELETE', 'PROPFIND']) {
      const sized = await g.send(`${P}/x`, {
        method,
        headers: ['Content-Type: application/json', `Content-Length: ${body.length}`],
        body,
      });
      deepEqual(
        [sized.seen.method, sized.seen.get('content-length'), sized.seen.body],
        [method, `${body.length}`, body],
      );
      equal((await g.send(`${P}/x`, { method, headers: [CHUNKED], body: chunk(body) + chunk('') })).seen.body, body);
    }
  }
});

test('both bodies stream at once', async (t) => {
  const g = await rig(t);
  const client = g.open(`${P}/x`, { method: 'POST', headers: ['Content-Length: 6'], body: 'one' });
  const peer = await until('the first part', () => g.backend.peers.find(({ text }) => text.endsWith('one')));
  g.backend.answer = chunk('');
  peer.write(responseHead('200 OK', [CHUNKED]));
  await until('the head alone', () => client.reply());
  peer.write(chunk('got one'));
  await until('the first answer', () => client.reply().body === 'got one');
  client.write('two');
  await until('the end', () => client.reply().complete);
  equal(g.backend.seen[0].body, 'onetwo');
});

test('100 Continue is sent once a backend is connected, and not for a request that is refused', async (t) => {
  const g = await rig(t);
  const options = { method: 'PUT', headers: ['Expect: 100-Continue', 'Content-Length: 2'] };
  const client = g.open(`${P}/x`, options);
  await until('100 Continue', () => client.text.startsWith('HTTP/1.1 100'));
  client.write('hi');
  equal((await g.backend.untilHit('/x')).body, 'hi');
  const refused = await g.send('/namespaces/default/services/nope/proxy/', options);
  deepEqual([refused.status, refused.interim], [404, []]);
  equal((await g.send(`${P}/x`, { headers: ['Expect: a-miracle'] })).json().code, 417);
});

test('interim replies are passed on, except a 100 that nobody asked for', async (t) => {
  const g = await rig(t);
  const hints = ['Link: <a.css>; rel=preload, <b c>; odd="x;y"', 'X-Hint: 1'];
  const answer =
    responseHead('100 Continue') +
    responseHead('102 Processing') +
    responseHead('103 Early Hints', hints) +
    response('200 OK', [], 'ok');
  const { interim, body } = await g.send(`${P}/x`, { answer });
  deepEqual([interim.map(({ status }) => status), interim[1].lines, body], [[102, 103], hints, 'ok']);
});

test('replies that have no body leave both connections usable', async (t) => {
  const g = await rig(t);
  for (const [method, status, header, length] of [
    ['HEAD', '200 OK', 'Content-Length: 5', '5'],
    ['HEAD', '200 OK', CHUNKED],
    ['GET', '304 Not Modified', 'Content-Length: 5', '5'],
    ['GET', '304 Not Modified', CHUNKED],
    ['GET', '204 No Content', 'Content-Length: 5'],
    ['GET', '204 No Content', 'Trailer: X'],
  ]) {
    const reply = await g.send(`${P}/x`, { method, answer: responseHead(status, [header]) });
    deepEqual([reply.status, reply.get('content-length')], [Number.parseInt(status, 10), length]);
    reply.client.text = '';
    equal((await g.send(`${P}/next`, { client: reply.client })).body, 'ok');
  }
});

test("a reply's trailers are passed on", async (t) => {
  const g = await rig(t);
  const answer = `${responseHead('200 OK', [CHUNKED, 'Trailer: X-Sum'])}${chunk('ok')}0\r\nX-Sum: 7\r\nX-Sum: 8\r\n\r\n`;
  const reply = await g.send(`${P}/x`, { headers: ['TE: trailers'], answer });
  deepEqual([reply.trailers, reply.seen.get('te')], ['X-Sum: 7\r\nX-Sum: 8', 'trailers']);
});

test('a large reply is whole even if the backend closes at once', async (t) => {
  const g = await rig(t);
  const body = 'x'.repeat(3_000_000);
  for (const text of [
    response('200 OK', [], body),
    response('200 OK', ['Connection: close'], body),
    responseHead('200 OK', [CHUNKED]) + chunk(body) + chunk(''),
    responseHead('200 OK', [CHUNKED, 'Connection: close']) + chunk(body) + chunk(''),
    `HTTP/1.0 200 OK\r\n\r\n${body}`,
  ]) {
    const reply = await g.send(`${P}/x`, { answer: (peer) => void peer.socket.end(text) });
    deepEqual([reply.complete, reply.body.length], [true, body.length]);
  }
});

test('pipelined requests run one after another, an upgrade among them', async (t) => {
  const g = await rig(t);
  const get = (path, headers = []) => requestHead('GET', P + path, [`Host: ${g.host}`, ...headers]);
  const client = g.open(`${P}/first`, {
    method: 'POST',
    headers: ['Content-Length: 1'],
    body: `1${get('/second')}${get('/third', UPGRADE)}`,
    answer: () => {},
  });
  const first = await g.backend.untilHit('/first');
  await g.send('/healthz');
  equal(g.backend.seen.length, 1);
  g.backend.answer = undefined;
  first.peer.write(response('201 Created'));
  await until('three replies', () => client.replies().length === 3);
  deepEqual(
    client.replies().map(({ status }) => status),
    [201, 200, 101],
  );
});

test('ambiguous or unknown framing is refused, and nothing is forwarded', async (t) => {
  const g = await rig(t);
  for (const [status, ...headers] of [
    [400, 'Content-Length: 3', CHUNKED],
    [400, 'Content-Length: 3', 'Content-Length: 4'],
    [400, 'Content-Length: -1'],
    [400, 'Transfer-Encoding: gzip'],
    [501, 'Transfer-Encoding: gzip, chunked'],
    [400, 'X-Folded: a', ' b'],
    [400, 'X-Space : a'],
  ]) {
    const reply = await g.send(`${P}/x`, { method: 'POST', headers, body: chunk('') });
    deepEqual([reply.status, reply.json().kind, reply.seen], [status, 'Status', undefined], `${headers}`);
    await reply.client.untilClosed();
  }
});

test('a broken chunk is a 400, and the backend never gets a whole request', async (t) => {
  const g = await rig(t);
  const client = g.open(`${P}/x`, { method: 'POST', headers: [CHUNKED], body: chunk('good') });
  const peer = await until('the first chunk', () => g.backend.peers.find(({ text }) => text.includes('good')));
  client.write('zz\r\n');
  await Promise.all([client.untilClosed(), peer.untilClosed()]);
  deepEqual([client.reply().status, parse(peer.text).complete], [400, false]);
});

test('garbage after a good request does not take the place of its reply', async (t) => {
  const g = await rig(t);
  const client = g.open(`${P}/x`, { body: 'garbage\r\n\r\n' });
  await client.untilClosed();
  deepEqual(
    client.replies().map(({ status }) => status),
    [200, 400],
  );
});

test('a reply that cannot be trusted is a 503', async (t) => {
  const g = await rig(t);
  for (const text of [
    'hello\r\n\r\n',
    responseHead('200 OK', ['Content-Length: 2', 'Content-Length: 3']),
    responseHead('200 OK', ['Transfer-Encoding: gzip, chunked']),
    responseHead('099 Low'),
    responseHead('101 Switching Protocols'),
    responseHead('101 Switching Protocols', ['Connection: Upgrade', 'Upgrade: websocket']),
  ]) {
    const before = g.backend.seen.length;
    const reply = await g.send(`${P}/x`, { answer: text });
    deepEqual([reply.status, g.backend.seen.length - before], [503, 1], text);
    match(reply.json().message, /^error trying to reach service: .* sent a broken reply/);
  }
});

test('large replies to fast and slow readers at once keep their own bytes, though read buffers are reused', async (t) => {
  const bodies = Array.from({ length: 8 }, (_, i) => randomBytes((6 << 20) + i * 70_001));
  const port = await listen(
    t,
    createServer(({ url }, reply) => reply.end(bodies[url.slice(1)])),
  );
  const g = await rig(t, { service: `web=http://127.0.0.1:${port}` });
  const download = async (body, i) => {
    for (let round = 0; round < 3; round++) {
      const [reply] = await once(get(`${g.url}${P}/${i}`), 'response');
      const chunks = [];
      for await (const part of reply) if (chunks.push(part) % 8 === 0 && i % 2) await sleep(1);
      equal(Buffer.compare(Buffer.concat(chunks), body), 0);
    }
  };
  await Promise.all(bodies.map(download));
});
