import { deepEqual, equal, match } from 'node:assert/strict';
import { once } from 'node:events';
import http from 'node:http';
import { test } from 'node:test';
import { setTimeout as sleep } from 'node:timers/promises';
import { connectHttp2, grpcBackend, grpcClient, http2Backend } from '../support/http2.js';
import { mountedRig } from '../support/mounted.js';
import { P, PROBE, rig, secureRig } from '../support/rig.js';
import { CHUNKED, chunk, listen, until } from '../support/wire.js';

const bodyTimeout = '300ms';
const post = (length, body = '', ...more) => ({
  method: 'POST',
  headers: [`Content-Length: ${length}`, ...more],
  body,
});
const untilReply = (client) => until('the reply', () => client.reply()?.complete && client.reply());

for (const [over, start] of [
  ['TCP', rig],
  ['TLS', secureRig],
  ['mounted', (t, options) => mountedRig(t, 'Fastify', options)],
]) {
  test(`${over}: an upload of declared length that goes silent is a 408, and the backend never gets it whole`, async (t) => {
    const g = await start(t, { bodyTimeout });
    const silent = [post(4), post(4, 'ha'), post(4, '', 'Expect: 100-continue')];
    for (const reply of await Promise.all([...silent.map((each) => g.send(`${P}/`, each)), g.send(PROBE, post(4))])) {
      deepEqual([reply.status, reply.get('connection')], [408, 'close']);
      match(reply.json().message, /within 300ms \(--body-timeout\)/);
    }
    await until("the backend's connections to close", () => g.backend.peers.every(({ closed }) => closed));
    deepEqual([g.backend.seen, await g.events('BackendFailed')], [[], []]);
  });
}

test('the same over HTTP/2, to both kinds of backend, and the connection goes on', async (t) => {
  for (const backend of [undefined, await http2Backend(t, (stream) => stream.resume())]) {
    const session = connectHttp2(t, await rig(t, { bodyTimeout, backend }));
    for (const part of ['', 'ha']) {
      const stream = session
        .request({ ':method': 'POST', ':path': `${P}/`, 'content-length': 4 })
        .on('error', () => {});
      stream.write(part);
      equal((await once(stream, 'response'))[0][':status'], 408);
    }
  }
});

test('an upload may be slow, one without a length may be quiet, and so may the backend once it has it all', async (t) => {
  const g = await rig(t, { bodyTimeout: '1s' });
  g.backend.answer = (peer) => void setTimeout(() => peer.write('HTTP/1.1 204 Done\r\n\r\n'), 1200);
  const slow = g.open(`${P}/`, post(15));
  const quiet = g.open(`${P}/`, { method: 'POST', headers: [CHUNKED], body: chunk('begun') });
  for (let i = 0; i < 15; i++) await sleep(100).then(() => slow.write('x'));
  quiet.write(chunk(''));
  for (const client of [slow, quiet]) equal((await untilReply(client)).status, 204);
});

test('a gRPC stream may be quiet', async (t) => {
  const chat = grpcClient(t, await rig(t, { bodyTimeout, service: `web=${await grpcBackend(t)}` })).Chat();
  await sleep(700);
  chat.end({ text: 'still here' });
  equal((await once(chat, 'data'))[0].text, 'still here');
});

test('the time in which the backend takes nothing is not held against the client', async (t) => {
  const server = http.createServer((request, reply) => {
    setTimeout(() => request.resume().on('end', () => reply.end()), 2500);
  });
  const g = await rig(t, { bodyTimeout: '1s', service: `web=http://127.0.0.1:${await listen(t, server)}` });
  const body = 'x'.repeat(2 ** 25);
  const [whole, short] = [g.open(`${P}/`, post(body.length, body)), g.open(`${P}/`, post(body.length + 1, body))];
  deepEqual([(await untilReply(whole)).status, (await untilReply(short)).status], [200, 408]);
});

test('with 0 there is no limit', async (t) => {
  const g = await rig(t, { bodyTimeout: 0 });
  const client = g.open(`${P}/`, post(2, 'h'));
  await sleep(100);
  client.write('i');
  equal((await untilReply(client)).status, 200);
});
