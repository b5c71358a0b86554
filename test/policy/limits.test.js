import { deepEqual, equal, match, notEqual } from 'node:assert/strict';
import http2 from 'node:http2';
import net from 'node:net';
import { test } from 'node:test';
import { drive, FREE_PORTS, launch, MAIN } from '../support/cli.js';
import { request2 } from '../support/http2.js';
import { NS, P, PROBE, rig, secureRig } from '../support/rig.js';
import { Backend, CHUNKED, KINDS, listen, response, responseHead, UPGRADE, until } from '../support/wire.js';

function refused(reply, status, flag) {
  equal(reply.status, status);
  match(JSON.parse(reply.body).message, new RegExp(`\\(${flag}\\)`));
}

for (const [over, start] of [
  ['TCP', rig],
  ['TLS', secureRig],
]) {
  test(`${over}: a head may be 64 KiB each way, and no more`, async (t) => {
    const g = await start(t);
    const big = (bytes) => `X-Big: ${'x'.repeat(bytes)}`;
    for (const [, headers, success] of KINDS) {
      equal((await g.send(`${P}/`, { headers: [...headers, big(60_000)] })).status, success);
      refused(await g.send(`${P}/`, { headers: [...headers, big(2_000_000)] }), 431, '--max-header-size');
      refused(await g.send(`${P}/`, { headers, answer: response('200 OK', [big(70_000)]) }), 503, '--max-header-size');
    }
    equal((await g.send(`${P}/`, { answer: response('200 OK', [big(60_000)]) })).get('x-big').length, 60_000);
  });

  test(`${over}: a head that does not arrive in time is a 408`, async (t) => {
    // The TLS handshakes must fit in this time too, on a busy machine.
    const g = await start(t, { headerTimeout: '2s' });
    const [silent, slow, { client: later }] = [g.connect(), g.connect(), await g.send(`${P}/`)];
    for (const client of [slow, later]) client.write('GET / HTTP/1.1\r\nHost');
    await Promise.all([silent, slow, later].map((client) => client.untilClosed()));
    for (const client of [slow, later]) refused(client.replies().at(-1), 408, '--header-timeout');
  });

  test(`${over}: connections past the limit are refused, until one closes`, async (t) => {
    const g = await start(t, { maxConnections: 2 });
    const [{ client }] = [await g.send(`${P}/`), await g.send(`${P}/`, { headers: UPGRADE })];
    const third = await g.send(`${P}/`);
    if (over === 'TCP') refused(third, 503, '--max-connections');
    else equal(third.status, undefined);
    await g.untilEvent('TooManyConnections');
    client.socket.destroy();
    await g.untilStatus(`${P}/`, 200);
  });

  test(`${over}: one stuck service cannot starve the rest`, async (t) => {
    const [stuck, other] = [await Backend.start(t, { answer: () => {} }), await Backend.start(t)];
    const g = await start(t, { service: [`web=${stuck.url}`, `other=${other.url}`], maxRequestsPerService: 2 });
    const [first] = [g.open(`${P}/`), g.open(`${P}/`, { headers: UPGRADE })];
    await stuck.untilHit('/', 2);
    refused(await g.send(`${P}/`), 429, '--max-requests-per-service');
    equal((await g.send(`${NS}/services/other/proxy/`)).status, 200);
    first.socket.destroy();
    stuck.answer = undefined;
    await g.untilStatus(`${P}/`, 200);
  });

  test(`${over}: a backend that does not connect or answer in time is a 504`, async (t) => {
    const [mute, deaf] = [await Backend.start(t, { answer: () => {} }), await listen(t, net.createServer())];
    const g = await start(t, {
      service: [`web=${mute.url}`, `tls=https://127.0.0.1:${deaf}`],
      connectTimeout: '300ms',
      firstByteTimeout: '100ms',
    });
    const replies = await Promise.all([
      g.send(`${P}/`),
      g.send(`${P}/`, { headers: UPGRADE }),
      g.send(`${NS}/services/tls/proxy/`),
    ]);
    for (const [i, reply] of replies.entries())
      refused(reply, 504, i < 2 ? '--first-byte-timeout' : '--connect-timeout');
    equal(mute.seen.length, 2);
  });

  test(`${over}: --idle-timeout closes quiet streams and tunnels, and leaves a connection between requests alone`, async (t) => {
    const g = await start(t, { idleTimeout: '300ms' });
    const kept = (await g.send(`${P}/`)).client;
    const { client } = await g.send(`${P}/`, { headers: UPGRADE });
    const stream = g.open(`${P}/`, { answer: responseHead('200 OK', [CHUNKED]) });
    await Promise.all([client.untilClosed(), stream.untilClosed()]);
    equal(stream.reply().complete, false);
    g.backend.answer = undefined;
    kept.text = '';
    equal((await g.send(`${P}/`, { client: kept })).status, 200);
  });
}

test('probes past the rate are a 429', async (t) => {
  // With the clock stopped, only the burst of two seconds' worth passes.
  t.mock.method(performance, 'now', () => 1);
  const g = await rig(t, { maxProbeRate: 1 });
  const replies = await Promise.all(Array.from({ length: 10 }, () => g.send(PROBE)));
  const turnedAway = replies.filter(({ status }) => status !== 200);
  equal(turnedAway.length, 8);
  for (const reply of turnedAway) refused(reply, 429, '--max-probe-rate');
});

test('running out of file descriptors is survived and reported', { skip: process.platform === 'win32' }, async (t) => {
  const backend = await Backend.start(t);
  const command = [
    process.execPath,
    MAIN,
    'serve',
    ...FREE_PORTS,
    '--service',
    `web=${backend.url}`,
    '--max-connections=999',
  ];
  const g = await drive(t, launch(t, ['sh', '-c', 'ulimit -n 200 && exec "$@"', 'sh', ...command]), { backend });
  const { client } = await g.send('/healthz');
  const crowd = Array.from({ length: 300 }, () => g.connect());
  await g.child.untilOutput(/OutOfFileDescriptors/);
  await until('the surplus to be dropped', () => crowd.some(({ closed }) => closed));
  client.text = '';
  match((await g.send(`${P}/`, { client })).json().message, /out of file descriptors; raise its limit/);
  for (const { socket } of crowd) socket.destroy();
  await g.untilStatus(`${P}/`, 200);
  deepEqual(await g.events('EndpointEjected'), []);
});

test('a connection that is idle, or stalls before it reaches a backend, is kept for 75 s, and then closed', async (t) => {
  t.mock.timers.enable({ apis: ['setInterval'] });
  const g = await rig(t);
  const [idle, reused, tunnel] = [
    await g.send(`${P}/`),
    await g.send(`${P}/`),
    await g.send(`${P}/`, { headers: UPGRADE }),
  ];
  const pass = (seconds) => {
    for (let i = 0; i < seconds; i++) t.mock.timers.tick(1000);
  };
  const stalled = g.open('/', { headers: [...UPGRADE, 'Content-Length: 1'] });
  await g.send('/healthz');
  pass(76);
  reused.client.text = '';
  equal((await g.send(`${P}/`, { client: reused.client })).status, 200);
  pass(15);
  await Promise.all([idle.client.untilClosed(), stalled.untilClosed()]);
  deepEqual([reused.client.closed, tunnel.client.closed], [false, false]);
});

test('--idle-timeout also ends a reply that is ended but that its client does not read', async (t) => {
  const g = await rig(t, { idleTimeout: '300ms' });
  const session = http2.connect(g.url, { settings: { initialWindowSize: 0 } }).on('error', () => {});
  t.after(() => session.destroy());
  notEqual((await request2(session, `${P}/`)).rstCode, 0);
});
