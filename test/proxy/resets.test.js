// A stream without framing shows that it was cut off only by a reset, so one must be passed on, and never made up.
import { deepEqual, equal } from 'node:assert/strict';
import { once } from 'node:events';
import http from 'node:http';
import net from 'node:net';
import { join } from 'node:path';
import { test } from 'node:test';
import tls from 'node:tls';
import { createGateway } from 'slashgate';
import { authority } from '../support/certificates.js';
import { mountedRig } from '../support/mounted.js';
import { P, rig, secureRig, tempFolder } from '../support/rig.js';
import { Backend, CHUNKED, chunk, Peer, requestHead, responseHead, UPGRADE, until } from '../support/wire.js';

/** Resolves to `FIN`, or to the code of the error that ended it. */
function endOf({ socket }) {
  return new Promise((resolve) => socket.on('end', () => resolve('FIN')).on('error', ({ code }) => resolve(code)));
}

/** A backend whose `tcp` is what carries its newest connection. */
async function backendOver(t, isSecure) {
  const backend = await Backend.start(t, { secure: isSecure && (await (await authority()).issue()) });
  backend.server.on('connection', (tcp) => Object.assign(backend, { tcp }));
  return backend;
}

function clientOf(g) {
  const tcp = net.connect({ port: g.port, host: '127.0.0.1', allowHalfOpen: true });
  const client = new Peer(g.ca ? tls.connect({ socket: tcp, host: '127.0.0.1', ca: g.ca }) : tcp);
  g.clients.push(client);
  return Object.assign(client, { tcp });
}

async function tunnelThrough(g) {
  const { client, seen } = await g.send(`${P}/`, { headers: UPGRADE, client: clientOf(g) });
  return [client, Object.assign(seen.peer, { tcp: g.backend.tcp })];
}

for (const [over, start, isSecure] of [
  ['TCP', rig, false],
  ['TLS on both sides', secureRig, true],
  ['mounted', (t, options) => mountedRig(t, 'Express', options), false],
]) {
  test(`${over}: a tunnel passes a reset on in both directions, and a clean end as a clean end`, async (t) => {
    const g = await start(t, { backend: await backendOver(t, isSecure) });
    for (const flip of [false, true]) {
      const [first, second] = await tunnelThrough(g).then((ends) => (flip ? ends.reverse() : ends));
      first.tcp.resetAndDestroy();
      equal(await endOf(second), 'ECONNRESET');

      const [sender, reader] = await tunnelThrough(g).then((ends) => (flip ? ends.reverse() : ends));
      reader.text = '';
      sender.socket.end('x'.repeat(2 ** 22));
      deepEqual([await endOf(reader), reader.text.length], ['FIN', 2 ** 22]);
      reader.socket.end();
    }
    await g.untilAtRest();
  });

  test(`${over}: a reset that arrives together with data is a reset too`, async (t) => {
    const g = await start(t, { backend: await backendOver(t, isSecure) });
    for (const flip of [false, true]) {
      const [first, second] = await tunnelThrough(g).then((ends) => (flip ? ends.reverse() : ends));
      const ended = endOf(second);
      first.write('last words');
      first.tcp.resetAndDestroy();
      await ended;
      // This test's own socket may mistake it for an end. After a mere half-close, the gateway would wait for this side.
      await g.untilAtRest();
    }
  });

  test(`${over}: a reply without a length whose last bytes come with a reset is cut off`, async (t) => {
    const g = await start(t, { backend: await backendOver(t, isSecure) });
    const client = g.open(`${P}/`, { answer: `${responseHead('200 OK')}first` });
    await until('the first part', () => client.text.includes('first'));
    g.backend.seen[0].peer.write('second');
    g.backend.tcp.resetAndDestroy();
    await until('the end', () => client.closed || client.reply().complete);
    equal(client.reply().complete, false);
  });

  test(`${over}: a reply to HTTP/1.0 that is cut off ends in a reset`, async (t) => {
    const g = await start(t, { backend: await backendOver(t, isSecure) });
    g.backend.answer = responseHead('200 OK', [CHUNKED]) + chunk('half');
    const client = clientOf(g);
    client.write(`GET ${P}/ HTTP/1.0\r\nHost: localhost\r\n\r\n`);
    await until('the first half', () => client.text.endsWith('half'));
    g.backend.tcp.destroy();
    equal(await endOf(client), 'ECONNRESET');
  });
}

test('on a Unix socket, which has no reset, cut replies and tunnels are closed and the server goes on', async (t) => {
  const backend = await backendOver(t, false);
  const gateway = await createGateway({ services: { web: backend.url } });
  const path = join(tempFolder(t), 'app.sock');
  const server = http.createServer(gateway.handle).on('upgrade', gateway.upgrade);
  await once(server.listen(path), 'listening');
  t.after(() => gateway.close().then(() => server.close()));
  const half = responseHead('200 OK', [CHUNKED]) + chunk('half');
  for (const [head, answer] of [
    [requestHead('GET', `${P}/`, ['Host: localhost']).replace('1.1', '1.0'), half],
    [requestHead('GET', `${P}/`, ['Host: localhost', ...UPGRADE]).replace('1.1', '1.0'), half],
    [requestHead('GET', `${P}/`, ['Host: localhost', ...UPGRADE]), undefined],
  ]) {
    backend.answer = answer;
    const client = new Peer(net.connect(path));
    client.write(head);
    await until('the reply to begin', () => client.reply());
    backend.tcp.resetAndDestroy();
    await client.untilClosed();
  }
});
