import { deepEqual, equal, ok } from 'node:assert/strict';
import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { createServer } from 'node:http';
import { test } from 'node:test';
import { WebSocket, WebSocketServer } from 'ws';
import { P, rig } from '../support/rig.js';
import {
  CHUNKED,
  chunk,
  listen,
  requestHead,
  response,
  responseHead,
  SWITCH,
  UPGRADE,
  until,
} from '../support/wire.js';

const tunnel = (g, options) => g.send(`${P}/ws`, { headers: UPGRADE, ...options });

test('a real WebSocket keeps its subprotocol, compression, large messages and close code', async (t) => {
  const server = createServer();
  new WebSocketServer({ server, perMessageDeflate: true, handleProtocols: () => 'b' }).on('connection', (socket) => {
    socket.on('message', (data) => socket.send(data, () => socket.close(4001, 'bye')));
  });
  const g = await rig(t, { service: `web=http://127.0.0.1:${await listen(t, server)}` });
  const socket = new WebSocket(`${g.url}${P}/chat`, ['a', 'b']);
  const message = randomBytes(4 << 20);
  await once(socket, 'open');
  socket.send(message);
  const [[echo], [code, reason]] = await Promise.all([once(socket, 'message'), once(socket, 'close')]);
  ok(echo.equals(message));
  deepEqual([socket.protocol, socket.extensions, code, `${reason}`], ['b', 'permessage-deflate', 4001, 'bye']);
  await g.untilAtRest();
});

test('bytes sent with either handshake pass, and none before the 101', async (t) => {
  const g = await rig(t);
  const client = g.open(`${P}/ws`, { headers: UPGRADE, body: 'first', answer: () => {} });
  const { peer } = await g.backend.untilHit('/ws');
  client.write('second');
  await g.send('/healthz');
  equal(peer.text, '');
  peer.write(`${SWITCH}early\xff`);
  await until('the bytes', () => peer.text === 'firstsecond' && client.reply()?.rest === 'early\xff');
});

test("a handshake's body is sent with it", async (t) => {
  const g = await rig(t);
  const headers = ['Connection: Upgrade', 'Upgrade: tcp', 'Content-Length: 4'];
  const { status, seen } = await tunnel(g, {
    method: 'POST',
    headers,
    body: 'bodyafter',
    answer: SWITCH.replace('websocket', 'TCP'),
  });
  deepEqual([status, seen.body], [101, 'body']);
  await until('the rest', () => seen.peer.text === 'after');
});

test('an h2c offer is ignored, and the connection stays usable', async (t) => {
  const g = await rig(t);
  const headers = ['Connection: Upgrade, HTTP2-Settings', 'Upgrade: h2c', 'HTTP2-Settings: AAMAAABk', CHUNKED];
  const client = g.connect();
  for (let i = 0; i < 15; i++) {
    client.text = '';
    const { status, seen } = await g.send(`${P}/x`, { client, method: 'POST', headers, body: chunk('hi') + chunk('') });
    deepEqual([status, seen.body, ...seen.all('upgrade'), ...seen.all('http2-settings')], [200, 'hi']);
  }
  equal(
    (await tunnel(g, { headers: ['Connection: Upgrade', 'Upgrade: h2c, websocket'] })).seen.get('upgrade'),
    'websocket',
  );
});

test('any reply but a 101 is relayed, and the connection closed with nothing more forwarded', async (t) => {
  const g = await rig(t);
  const body = 'x'.repeat(2_000_000);
  for (const answer of [
    response('403 Forbidden', [], body),
    responseHead('200 OK', [CHUNKED]) + chunk(body) + chunk(''),
  ]) {
    const reply = await tunnel(g, { answer, body: requestHead('GET', '/smuggled', ['Host: x']) });
    await reply.client.untilClosed();
    deepEqual([reply.body.length, reply.get('connection'), reply.seen.peer.text], [body.length, 'close', '']);
  }
});

test('a 101 for another protocol is a 503', async (t) => {
  const g = await rig(t);
  for (const other of ['other', 'websocket, h2c']) {
    const reply = await tunnel(g, { answer: SWITCH.replace('websocket', other) });
    equal(reply.json().code, 503);
    await reply.seen.peer.untilClosed();
  }
});

test('a half-close is passed on each way', async (t) => {
  const g = await rig(t);
  for (const flip of [false, true]) {
    const { client, seen } = await tunnel(g);
    const [first, second] = flip ? [seen.peer, client] : [client, seen.peer];
    first.socket.end();
    await second.untilClosed();
    second.socket.end('last words');
    await until('the last words', () => first.text.endsWith('last words'));
  }
  await g.untilAtRest();
});

test('a half-closed tunnel that stays quiet is closed at its deadline', async (t) => {
  const g = await rig(t, { halfCloseTimeout: '50ms' });
  const { client } = await tunnel(g);
  client.socket.end();
  await client.untilClosed();
  await g.untilAtRest();
  equal(await g.metric('slashgate_tunnels_total'), 1);
});
