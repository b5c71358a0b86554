// How HTTP/1.1 connections end, when one side is slow or the gateway stops.
import { equal, ok } from 'node:assert/strict';
import { once } from 'node:events';
import { test } from 'node:test';
import { setTimeout as sleep } from 'node:timers/promises';
import { ChunkedReader } from '../../dist/wire/body-reader.js';
import { authority } from '../support/certificates.js';
import { P, rig, tempFile } from '../support/rig.js';
import { Backend, CHUNKED, chunk, response, responseHead, UPGRADE, until } from '../support/wire.js';

test('a small chunk does not keep its large extension in memory', () => {
  for (const tolerant of [false, true]) {
    const reader = new ChunkedReader(tolerant, 65_536);
    reader.read(Buffer.from(`2;${'e'.repeat(60_000)}\r\nhi\r\n`), 0);
    equal(Buffer.from(reader.chunk.buffer).toString('latin1', 0, 10), 'hi');
    reader.close();
  }
});

test("a slow client that has half-closed gets a TLS backend's last bytes", async (t) => {
  const issuer = await authority();
  const backend = await Backend.start(t, { secure: await issuer.issue() });
  const set = `web:tls-ca-file=${tempFile(t, 'ca.crt', issuer.cert)}`;
  const g = await rig(t, { backend, service: `web=${backend.url}`, set });
  const { client, seen } = await g.send(`${P}/`, { headers: UPGRADE });
  client.text = '';
  client.socket.pause().end();
  const piece = Buffer.alloc(8192, 'x');
  let sent = 0;
  const isHeldBack = async () => (await g.metric('slashgate_sent_bytes_total')) < sent;
  // Up to the first piece that the gateway has no room to pass on.
  for (;;) {
    await new Promise((written) => seen.peer.socket.write(piece, written));
    sent += piece.length;
    if (sent > 2e6 && (await isHeldBack()) && (await sleep(100).then(isHeldBack))) break;
  }
  await once(seen.peer.socket.end(), 'close');
  await sleep(100);
  client.socket.resume();
  await client.untilClosed();
  equal(client.text.length, sent);
  await g.untilAtRest();
});

test('an HTTP/1.0 client can tell that the shutdown deadline cut its reply', async (t) => {
  const g = await rig(t);
  g.backend.answer = responseHead('200 OK', [CHUNKED]) + chunk('part');
  const client = g.connect();
  client.write(`GET ${P}/ HTTP/1.0\r\n\r\n`);
  await until('the first part', () => client.text.endsWith('part'));
  await g.gateway.close();
  await client.untilClosed();
  equal(client.error?.code, 'ECONNRESET');
});

test("a stray line after a connection's last request does not cut the reply", async (t) => {
  const g = await rig(t);
  const client = g.connect();
  client.socket.pause();
  const body = 'x'.repeat(1e6);
  const headers = ['Connection: close', 'Content-Length: 1'];
  g.open(`${P}/`, { client, method: 'POST', headers, body: 'a', answer: response('200 OK', [], body) });
  await until('the reply to be sent', async () => (await g.metric('slashgate_requests_total')) === 1);
  client.write('\r\n');
  await sleep(100);
  client.socket.resume();
  await client.untilClosed();
  equal(client.reply().body.length, body.length);
});

test('an upgrade whose body stalls gets 408', async (t) => {
  const g = await rig(t, { headerTimeout: '200ms' });
  const { status, seen } = await g.send(`${P}/`, { headers: [...UPGRADE, 'Content-Length: 10'], body: 'a' });
  equal(status, 408);
  ok(!seen);
});
