// The promises of docs/reliability.md.
import { deepEqual, equal, match, ok } from 'node:assert/strict';
import { subscribe, unsubscribe } from 'node:diagnostics_channel';
import net from 'node:net';
import { test } from 'node:test';
import { setImmediate as nextTurn, setTimeout as sleep } from 'node:timers/promises';
import fc from 'fast-check';
import { launch, serve } from '../support/cli.js';
import { P, pod, rig, service } from '../support/rig.js';
import {
  Backend,
  CHUNKED,
  chunk,
  closedPort,
  listen,
  parse,
  requestHead,
  response,
  responseHead,
  SWITCH,
  UPGRADE,
  until,
} from '../support/wire.js';

const hangUp = (peer) => void peer.socket.destroy();
const withBody = (method, body = 'data') => ({ method, headers: [`Content-Length: ${body.length}`], body });

test('A request that may have changed something is never sent twice', async (t) => {
  const backends = [await Backend.start(t), await Backend.start(t), await Backend.start(t)];
  const g = await rig(t, { service: `web=${backends.map(({ url }) => url)}` });
  const sendings = async (options, answer) => {
    for (const backend of backends) backend.answer = undefined;
    for (const _ of backends) await g.send(`${P}/warm`);
    for (const backend of backends) Object.assign(backend, { answer, seen: [] });
    equal((await g.send(`${P}/x`, options)).status, 503);
    return backends.flatMap(({ seen }) => seen).length;
  };
  for (const options of [withBody('POST'), withBody('PUT'), withBody('GET'), { method: 'POST' }, { method: 'DELETE' }])
    equal(await sendings(options, hangUp), 1);
  for (const method of ['GET', 'HEAD', 'OPTIONS']) equal(await sendings({ method }, hangUp), 2);
  equal(await sendings({}, (peer) => void peer.socket.end('HTTP/1.1 2')), 1);
});

test('While one endpoint is healthy, a request that could not be delivered goes to another', async (t) => {
  const backend = await Backend.start(t);
  const dead = [];
  for (let i = 0; i < 6; i++) dead.push(`http://127.0.0.1:${await closedPort()}`);
  const large = 'x'.repeat(500_000);
  for (const options of [
    withBody('POST', large),
    { method: 'PUT', headers: [CHUNKED], body: chunk(large) + chunk('') },
    { headers: UPGRADE },
  ]) {
    const g = await rig(t, { backend, service: `web=${[...dead, backend.url]}` });
    const { status, seen } = await g.send(`${P}/x`, options);
    deepEqual([status, seen.body.length], options.body ? [200, large.length] : [101, 0]);
    ok((await g.metric('slashgate_retries_total')) > 0);
  }
});

test('The race with a closing keep-alive connection costs no GET', async (t) => {
  const used = new Set();
  const g = await rig(t, {
    backend: await Backend.start(t, {
      answer: (peer) => (used.has(peer) ? hangUp(peer) : used.add(peer) && response('200 OK')),
    }),
  });
  for (let round = 0; round < 5; round++) {
    const replies = await Promise.all(Array.from({ length: 8 }, () => g.send(`${P}/x`)));
    deepEqual(new Set(replies.map(({ status }) => status)), new Set([200]));
  }
});

test('A cut-off reply or upload never looks complete', async (t) => {
  const g = await rig(t);
  for (const [start, end] of [
    [responseHead('200 OK', [CHUNKED]) + chunk('part'), 'destroy'],
    [responseHead('200 OK', [CHUNKED, 'Connection: close']) + chunk('part'), 'destroy'],
    [`${responseHead('200 OK', ['Content-Length: 9', 'Connection: close'])}part`, 'resetAndDestroy'],
    ['HTTP/1.0 200 OK\r\n\r\npart', 'resetAndDestroy'],
  ]) {
    for (const version of ['1.1', '1.0']) {
      const client = g.connect();
      g.backend.answer = start;
      client.write(`GET ${P}/x HTTP/${version}\r\nHost: localhost\r\n\r\n`);
      await until('the first part', () => client.reply()?.body === 'part');
      g.backend.seen.at(-1).peer.socket[end]();
      await client.untilClosed();
      equal(client.reply().complete, false, `${version} ${start}`);
    }
  }
  for (const [header, body] of [
    [CHUNKED, chunk('half')],
    ['Content-Length: 9', 'half'],
  ]) {
    const client = g.open(`${P}/x`, { method: 'POST', headers: [header], body });
    const peer = await until('the first half', () =>
      g.backend.peers.find(({ text, closed }) => !closed && text.includes('half')),
    );
    client.socket.end();
    await peer.untilClosed();
    equal(parse(peer.text).complete, false);
  }
});

test("A backend's early refusal of a large upload reaches the client", async (t) => {
  const refuse = `net.createServer((socket) => socket.once('data', () => socket.write(process.argv[1], () => socket.destroy())).on('error', () => {}))
    .listen(0, '127.0.0.1', function () { console.log('port', this.address().port, '.') })`;
  const [, port] = await launch(t, [
    process.execPath,
    '-e',
    refuse,
    response('413 Too Large', [], 'too large'),
  ]).untilOutput(/port (\d+) /);
  const g = await rig(t, { service: `web=http://127.0.0.1:${port}` });
  const body = Buffer.alloc(16 << 20);
  for (let i = 0; i < 10; i++) {
    const client = g.open(`${P}/x`, {
      method: 'PUT',
      headers: [`Content-Length: ${body.length}`, `Connection: ${i % 2 ? 'close' : 'keep-alive'}`],
    });
    // Like many clients, this one reads only once it has sent everything.
    client.socket.pause().write(body, () => client.socket.resume());
    await until('the refusal', () => client.reply()?.complete || client.closed);
    deepEqual([client.reply()?.status, client.reply()?.body], [413, 'too large']);
  }
});

/** Writes until the other end stops taking it, and resolves to the MiB that it took. */
async function floodUntilStalled(socket) {
  const block = Buffer.alloc(1 << 20);
  let sent = 0;
  while (
    sent < 256 &&
    (await Promise.race([new Promise((resolve) => socket.write(block, () => resolve(true))), sleep(300)]))
  )
    sent++;
  return sent;
}

test('A slow reader stalls the sender, and memory stays bounded', async (t) => {
  const g = await rig(t);
  const download = g.open(`${P}/down`, { answer: responseHead('200 OK', ['Content-Length: 999999999']) });
  download.socket.pause();
  const senders = [(await g.backend.untilHit('/down')).peer.socket];
  g.backend.answer = undefined;
  const { client, seen } = await g.send(`${P}/ws`, { headers: UPGRADE });
  senders.push(client.socket.pause(), seen.peer.socket.pause());
  const deaf = await rig(t, {
    service: `web=http://127.0.0.1:${await listen(t, net.createServer({ pauseOnConnect: true }))}`,
  });
  senders.push(deaf.open(`${P}/up`, { method: 'PUT', headers: ['Content-Length: 999999999'] }).socket);
  for (const sent of await Promise.all(senders.map(floodUntilStalled))) ok(sent < 64, `${sent} MiB went into buffers`);
});

test('A client that leaves releases everything it held', async (t) => {
  const g = await rig(t);
  const pipelined = requestHead('GET', `${P}/never`, ['Host: localhost']);
  for (const leave of ['destroy', 'resetAndDestroy']) {
    for (const options of [
      { answer: () => {} },
      { answer: () => {}, body: pipelined },
      { answer: responseHead('200 OK', [CHUNKED]) + chunk('part') },
      { answer: () => {}, headers: UPGRADE, body: 'early' },
      { answer: responseHead('403 No', [CHUNKED]), headers: UPGRADE },
      { answer: (peer) => void peer.socket.on('end', () => peer.socket.end()).write(SWITCH), headers: UPGRADE },
    ]) {
      g.backend.seen = [];
      const client = g.open(`${P}/x`, options);
      const { peer } = await g.backend.untilHit('/x');
      client.socket[leave]();
      await peer.untilClosed();
      await g.untilAtRest();
      equal(g.backend.seen.length, 1);
    }
  }
});

test('A reload loses no request and touches no tunnel of an unchanged pod', async (t) => {
  const backends = [await Backend.start(t), await Backend.start(t), await Backend.start(t)];
  const podOf = (i, app) =>
    pod(
      `web-${i}`,
      backends[i].port,
      { readinessProbe: { tcpSocket: {} } },
      { app, terminationGracePeriodSeconds: i && 30 },
    );
  const g = await rig(t, { objects: [service(), podOf(0)] });
  const { client } = await g.send(`${P}/ws`, { headers: UPGRADE });
  let reloading = true;
  const statuses = new Set();
  const load = Array.from({ length: 4 }, async () => {
    while (reloading)
      statuses.add(await fetch(`${g.url}${P}/x`).then(async (reply) => `${reply.status} ${await reply.text()}`));
  });
  // Pod 0 stays in the file but leaves the service, and each reload swaps the only other pod for a new one.
  for (let i = 0; i < 20; i++) {
    await g.save([
      service('web', {}, { 'slashgate/rewrite': i % 2 ? 'all' : 'none' }),
      podOf(0, 'other'),
      podOf(1 + (i % 2)),
    ]);
    await g.untilPod(`web-${1 + (i % 2)}`, 'Ready');
  }
  reloading = false;
  await Promise.all(load);
  deepEqual(statuses, new Set(['200 ok']));
  client.write('still here');
  await until('the tunnel to carry on', () => backends[0].hits('/ws')[0].peer.text === 'still here');
});

test('Quiet streams and tunnels stay open by default; TCP keep-alive finds dead peers', async (t) => {
  const g = await rig(t, { headerTimeout: '100ms', firstByteTimeout: '100ms', halfCloseTimeout: '100ms' });
  const keepAlive = t.mock.method(net.Socket.prototype, 'setKeepAlive');
  const tunnel = await g.send(`${P}/ws`, { headers: UPGRADE });
  const stream = g.open(`${P}/events`, { answer: responseHead('200 OK', [CHUNKED]) });
  const upload = g.open(`${P}/up`, { method: 'POST', headers: ['Content-Length: 2'], body: '1' });
  const { peer } = await g.backend.untilHit('/events');
  // Quiet is the input: well past every time limit that is set.
  await sleep(800);
  peer.write(chunk('late'));
  tunnel.seen.peer.write('late');
  upload.write('2');
  await until(
    'late data',
    () => stream.reply().body === 'late' && tunnel.client.text.endsWith('late') && upload.reply()?.status === 200,
  );
  ok(keepAlive.mock.calls.filter(({ arguments: [on, delayMs] }) => on && delayMs === 30_000).length >= 3);
});

test('On SIGTERM /readyz fails, new requests are served for --shutdown-delay, requests in flight finish, tunnels get until the deadline, and it exits 0', async (t) => {
  const backend = await Backend.start(t, {
    answer: (_, { target }) => ({ '/ws': SWITCH, '/new': response('200 OK') })[target],
  });
  const g = await serve(
    t,
    ['--service', `web=${backend.url}`, '--shutdown-delay', '1500ms', '--shutdown-timeout', '1500ms'],
    { backend },
  );
  const tunnel = await g.send(`${P}/ws`, { headers: UPGRADE });
  const idle = (await g.send(`${P}/new`)).client;
  const slow = g.open(`${P}/slow`);
  const { peer } = await backend.untilHit('/slow');
  g.child.kill('SIGTERM');
  await g.untilStatus('/readyz', 503);
  deepEqual([(await g.send(`${P}/new`)).status, (await g.send('/livez')).status], [200, 200]);
  await idle.untilClosed();
  peer.write(response('200 OK', [], 'finished'));
  tunnel.seen.peer.write('still open');
  await until('both', () => slow.closed && tunnel.client.text.endsWith('still open'));
  deepEqual([slow.reply().body, slow.reply().get('connection'), await g.child.ended], ['finished', 'close', 0]);
});

test('A reply that is ended but not yet read survives the shutdown', async (t) => {
  const g = await rig(t, { shutdownTimeout: '30s' });
  let accepted;
  const onAccept = ({ socket }) => {
    if (socket.localPort === g.port) accepted = socket;
  };
  subscribe('net.server.socket', onAccept);
  t.after(() => unsubscribe('net.server.socket', onAccept));
  const idle = (await g.send('/healthz')).client;
  const client = g.open(`${P}/x`, { answer: responseHead('200 OK', [CHUNKED]) });
  const { peer } = await g.backend.untilHit('/x');
  await until('the head', () => client.reply());
  client.socket.pause();
  // Fills the kernel's buffers in steps, until the gateway itself holds a piece: too small a one to make it pause.
  const piece = 'x'.repeat(8192);
  let pieces = 0;
  for (peer.socket.setNoDelay(); accepted.writableLength === 0; pieces++) {
    const before = accepted.bytesWritten;
    peer.write(chunk(piece));
    while (accepted.bytesWritten < before + piece.length) await nextTurn();
  }
  peer.write(chunk(''));
  await g.untilNothingInFlight();
  const closing = g.gateway.close();
  await idle.untilClosed();
  ok(accepted.writableLength > 0, 'the end of the reply is not yet with the kernel');
  client.socket.resume();
  await client.untilClosed();
  deepEqual([client.reply().complete, client.reply().body.length], [true, pieces * piece.length]);
  client.socket.end();
  await closing;
});

test('A second signal ends it at once', async (t) => {
  const g = await serve(t, ['--service', 'web=http://127.0.0.1:1', '--shutdown-delay', '1h']);
  g.child.kill('SIGTERM');
  await g.untilStatus('/readyz', 503);
  g.child.kill('SIGINT');
  equal(await g.child.ended, 130);
});

test('Nothing that a client or a backend sends ends the process', async (t) => {
  const backend = await Backend.start(t);
  const g = await serve(t, ['--service', `web=${backend.url}`], { backend });
  const shared = [
    CHUNKED,
    'Content-Length: 3',
    'Content-Length: 0',
    'Connection: close',
    'Connection: Upgrade',
    'Upgrade: websocket',
    'Upgrade: ',
    'Trailer: X',
    'X: \xff',
    'X: \x7f',
    'Content-Type: text/html',
    'Content-Encoding: gzip',
  ];
  const message = (firstLines, headers) =>
    fc
      .tuple(
        fc.constantFrom(...firstLines),
        fc.subarray([...shared, ...headers], { maxLength: 4 }),
        fc.constantFrom('', 'abc', `${chunk('<a href="/')}0\r\nX: \xe9\r\n\r\n`, '\x00\xff'),
      )
      .map(([line, lines, body]) => `${[line, ...lines].join('\r\n')}\r\n\r\n${body}`);
  const requests = message(
    ['GET', 'HEAD', 'POST', 'CONNECT', 'PRI'].flatMap((method) =>
      [`${P}/x HTTP/1.1`, `${P}/x HTTP/1.0`, `${P}/x HTTP/2.0`, '/ HTTP/1.1', '* HTTP/1.1'].map(
        (rest) => `${method} ${rest}\r\nHost: localhost`,
      ),
    ),
    [
      'Expect: 100-continue',
      'Upgrade: h2c',
      'Connection: Upgrade\r\nUpgrade: websocket',
      'Connection: Upgrade\r\nUpgrade: h2c',
      'Accept: text/html',
      'Cookie: =;;',
    ],
  );
  const replies = message(
    ['200 OK', '200', '200 \x01', '100 X', '101 X', '103 X', '204 X', '304 X', '302 X', '999 \xff'].map(
      (status) => `HTTP/1.1 ${status}`,
    ),
    [
      'Connection: Upgrade\r\nUpgrade: websocket',
      'Location: //[',
      'Link: <',
      'Set-Cookie: ;Path',
      'Keep-Alive: timeout=0',
      'Content-Disposition: \xe9',
    ],
  );
  const some = (messages) => fc.array(messages, { minLength: 1, maxLength: 3 }).map((texts) => texts.join(''));
  const ending = fc.constantFrom('end', 'destroy', 'resetAndDestroy');
  const cases = fc.sample(fc.tuple(some(requests), some(replies), ending, ending), { seed: 8, numRuns: 1500 });
  let served = 0;
  backend.answer = (peer) => {
    const [, text, , end] = cases[served++ % cases.length];
    peer.socket.write(text, 'latin1', () => peer.socket[end]());
  };
  for (let i = 0; i < cases.length; i += 50) {
    await Promise.all(
      cases.slice(i, i + 50).map(async ([text, , end]) => {
        const client = g.connect();
        client.write(text);
        // The gateway accepts in order, so it has read this request by the time that it answers another.
        (await g.send('/healthz')).client.socket.destroy();
        await until('a reply or a pause', () => client.text || client.closed, 50).catch(() => {});
        client.socket[end]();
      }),
    );
  }
  for (const client of g.clients) client.socket.destroy();
  await g.untilAtRest();
  equal((await g.send(`${P}/x`, { answer: response('200 OK') })).status, 200);
  ok(served > 200, `only ${served} requests got through`);
  match(g.child.err, /^(\{"level":"(info|warn)".*\n)*$/);
});
