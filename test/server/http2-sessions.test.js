// HTTP/2 connections that die, go silent or stall, at both ends. Finding that out takes seconds, so such tests run together.
import { deepEqual, equal, match, ok } from 'node:assert/strict';
import { once } from 'node:events';
import { constants } from 'node:http2';
import net from 'node:net';
import { Duplex } from 'node:stream';
import { describe, test } from 'node:test';
import { setTimeout as sleep } from 'node:timers/promises';
import { fetchReply } from '../../dist/health/fetch-reply.js';
import { createNetwork } from '../../dist/transport/network.js';
import { authority } from '../support/certificates.js';
import { serve } from '../support/cli.js';
import {
  BAD_FRAMES,
  END_STREAM,
  frame,
  frameClient,
  frameServer,
  getFrame,
  headersFrame,
  resetFrame,
  TYPE,
} from '../support/frames.js';
import { connectHttp2, http2Backend, LISTENERS, relay, request2 } from '../support/http2.js';
import { P, rig, tempFile } from '../support/rig.js';
import { Backend, CHUNKED, chunk, listen, response, responseHead, until } from '../support/wire.js';

const issuer = await authority();
const certificate = await issuer.issue();
const BACKENDS = [
  ['h2c', undefined],
  ['grpcs', certificate],
];
const LARGE = 'x'.repeat(24 << 20);
const sayOk = (stream) => {
  stream.respond();
  stream.end('ok');
};

/** Asks for a large reply with windows so wide that only TCP holds it back, and freezes the link once it has begun. */
async function stalledDownload(t, g) {
  const { port, links } = await relay(t, g.port);
  const url = g.url.replace(`:${g.port}`, `:${port}`);
  const session = connectHttp2(t, { ...g, url }, { settings: { initialWindowSize: 1 << 30 } });
  await once(session, 'connect');
  session.setLocalWindowSize(1 << 30);
  const stream = session.request({ ':path': `${P}/large` }).on('error', () => {});
  let bytes = 0;
  stream.on('data', (data) => (bytes += data.length));
  const received = new Promise((resolve) => stream.on('close', () => resolve(bytes)));
  await once(stream, 'response');
  links[0].freeze();
  return { link: links[0], received };
}

function serveProcess(t, backend, over) {
  const { cert, key } = certificate;
  const secure = ['--tls-cert-file', tempFile(t, 'crt', cert), '--tls-private-key-file', tempFile(t, 'key', key)];
  return serve(t, ['--service', `web=${backend.url}`, ...(over === 'TLS' ? secure : [])], { ca: issuer.cert });
}

/** The gateway finds frames that it must answer, and only behind them that the connection has been reset. */
async function resetBehindFrames({ child }, { tcp, socket }) {
  const [ping, ignored] = [frame(TYPE.PING, 0, 0, '12345678'), frame(0x55, 0, 0, 'x'.repeat(16_000))];
  child.kill('SIGSTOP');
  for (let i = 0; i < 3; i++) await new Promise((written) => socket.write(Buffer.concat([ping, ignored]), written));
  await once(tcp.resetAndDestroy(), 'close');
  child.kill('SIGCONT');
}

describe('dead sessions', { concurrency: true }, () => {
  for (const [over] of LISTENERS) {
    test(`${over}: a client whose reset comes behind other frames holds nothing`, async (t) => {
      const backend = await Backend.start(t, { answer: responseHead('200 OK', [CHUNKED]) });
      const g = await serveProcess(t, backend, over);
      const client = frameClient({ port: g.port, ca: over === 'TLS' && issuer.cert }, [getFrame(1, `${P}/`)]);
      await until('the head', () => client.frames.some(({ type }) => type === TYPE.HEADERS));
      await resetBehindFrames(g, client);
      await g.untilAtRest();
    });
  }

  for (const [scheme, secure] of BACKENDS) {
    test(`${scheme}: a backend whose reset comes behind other frames fails its calls`, async (t) => {
      const peer = {};
      const server = frameServer((socket, id) => {
        peer.socket = socket;
        socket.write(headersFrame(id, { ':status': '200' }));
      }, secure).on('connection', (tcp) => (peer.tcp = tcp));
      const g = await serveProcess(t, { url: `${scheme}://127.0.0.1:${await listen(t, server)}` });
      const begun = g.open(`${P}/`);
      await until('the head', () => begun.reply());
      await resetBehindFrames(g, peer);
      await begun.untilClosed();
      equal(begun.reply().complete, false);
    });
  }

  for (const [over, start] of LISTENERS) {
    test(`${over}: a client that breaks the protocol holds nothing, whether it stays or leaves`, async (t) => {
      const g = await start(t);
      g.backend.answer = responseHead('200 OK', [CHUNKED]);
      const clients = BAD_FRAMES.map(() => frameClient(g));
      for (const { socket } of clients) socket.write(Buffer.concat([getFrame(1, `${P}/`), getFrame(3, `${P}/`)]));
      await g.backend.untilHit('/', 2 * clients.length);
      const dripping = setInterval(() => g.backend.peers.map((peer) => peer.write(chunk('more'))), 20);
      t.after(() => clearInterval(dripping));
      for (const [i, { socket }] of clients.entries()) socket[i % 2 ? 'end' : 'write'](BAD_FRAMES[i]);
      frameClient(g).socket.write(BAD_FRAMES[0]);
      await g.untilAtRest();
      await until('the backends to be freed', () => g.backend.peers.every(({ closed }) => closed));
    });

    test(`${over}: a session that dies after it was found alive is noticed too`, async (t) => {
      const g = await start(t);
      g.backend.answer = () => {};
      const { socket, frames } = frameClient(g);
      socket.write(getFrame(1, `${P}/`));
      const asked = ({ type, flags, payload }) => type === TYPE.SETTINGS && flags === 0 && payload.length === 0;
      await until('the check', () => frames.some(asked));
      ok(!frames.some(({ type }) => type === TYPE.GOAWAY));
      socket.write(BAD_FRAMES[0]);
      await g.untilAtRest();
    });
  }

  for (const [scheme, secure] of BACKENDS) {
    test(`${scheme}: a backend that breaks the protocol fails the calls it has, and no later one`, async (t) => {
      const sockets = [];
      const server = frameServer((socket, id) => {
        if (sockets.push(socket) === 1) socket.write(headersFrame(id, { ':status': '200' }));
        else if (socket !== sockets[0]) socket.write(headersFrame(id, { ':status': '201' }, END_STREAM));
      }, secure);
      const g = await rig(t, { service: `web=${scheme}://127.0.0.1:${await listen(t, server)}` });
      const begun = g.open(`${P}/`);
      await until('the head', () => begun.reply());
      const post = () => g.send(`${P}/`, { method: 'POST', headers: ['Content-Length: 2'], body: 'hi' });
      const waiting = post();
      await until('the POST', () => sockets.length === 2);
      const goaway = new Promise((resolve) =>
        sockets[0].on('data', (data) => data.includes('stream_id == 0') && resolve()),
      );
      sockets[0].write(BAD_FRAMES[0]);
      await Promise.race([goaway, waiting]);
      equal((await post()).status, 201);
      match((await waiting).json().message, /protocol/i);
      await begun.untilClosed();
      equal(begun.reply().complete, false);
      await until('the connection to close', () => sockets[0].destroyed);
      equal(sockets.length, 3);
    });
  }

  test('a dead session is noticed on a stream that is no socket', async (t) => {
    const port = await listen(
      t,
      frameServer((socket) => socket.write(BAD_FRAMES[0])),
    );
    const socket = net.connect(port, '127.0.0.1');
    const dialer = {
      dial(_, done) {
        setImmediate(
          done,
          Duplex.from({ readable: socket, writable: socket }).on('error', () => {}),
        );
        return () => {};
      },
    };
    const network = createNetwork(dialer, { connectTimeoutMs: 5000, maxHeaderBytes: 1 << 16, firstByteTimeoutMs: 0 });
    const request = { method: 'GET', target: '/', host: 'web', headers: [] };
    const error = await fetchReply({ http2: true }, request, { network, signal: AbortSignal.timeout(15_000) }).catch(
      (cause) => cause,
    );
    match(error.message, /protocol/i);
    await until('the stream to close', () => socket.destroyed);
  });
});

describe('silent backends', { concurrency: true }, () => {
  for (const [scheme, secure] of BACKENDS) {
    test(`${scheme}: a silent connection is replaced without a PING, and its calls may still finish`, async (t) => {
      const backend = await http2Backend(t, sayOk, secure);
      const { port, links } = await relay(t, backend.port);
      const g = await rig(t, { service: `web=${scheme}://127.0.0.1:${port}`, connectTimeout: '3s' });
      equal((await g.send(`${P}/`)).status, 200);
      let pings = 0;
      backend.sessions[0].on('ping', () => pings++);
      links[0].freeze();
      const held = [];
      await until('a new connection', async () => {
        held.push(g.open(`${P}/`));
        return until('it', () => links.length > 1, 200).catch(() => false);
      });
      equal((await g.send(`${P}/`)).status, 200);
      equal(held[0].reply(), undefined);
      links[0].thaw();
      await until('every reply', () => held.every((client) => client.reply()?.body === 'ok'));
      await until('the old connection to close', () => backend.sessions[0].destroyed);
      deepEqual([pings, links.length], [0, 2]);
    });
  }

  test('a backend that is slow to reply but alive keeps its connection', async (t) => {
    const backend = await http2Backend(t, () => {});
    const g = await rig(t, { service: `web=${backend.url}`, connectTimeout: '3s' });
    const replies = [];
    for (let i = 1; i <= 5; i++) {
      replies.push(g.send(`${P}/`));
      await until('the request', () => backend.seen.length === i);
      let checked = false;
      backend.sessions[0].once('remoteSettings', () => (checked = true));
      await until('the check', () => checked);
    }
    for (const { stream } of backend.seen) sayOk(stream);
    for (const reply of replies) equal((await reply).body, 'ok');
    equal(backend.sessions.length, 1);
  });
});

describe('slow clients', { concurrency: true }, () => {
  test('a client that waits in silence gets no GOAWAY, and then its reply', async (t) => {
    const g = await rig(t);
    g.backend.answer = () => {};
    const { port, links } = await relay(t, g.port);
    const session = connectHttp2(t, { ...g, url: g.url.replace(`:${g.port}`, `:${port}`) });
    let toldToGo = false;
    session.on('goaway', () => (toldToGo = true));
    const reply = request2(session, `${P}/slow`);
    const { peer } = await g.backend.untilHit('/slow');
    links[0].freeze();
    await sleep(14_000);
    links[0].thaw();
    peer.write(response('200 OK'));
    deepEqual([(await reply).status, toldToGo], [200, false]);
  });

  for (const [over, start] of LISTENERS) {
    test(`${over}: a client that reads nothing for a while is not taken for dead`, async (t) => {
      const g = await start(t);
      g.backend.answer = response('200 OK', [], LARGE);
      const { link, received } = await stalledDownload(t, g);
      // Others go through two rounds of checks meanwhile.
      for (let round = 0; round < 2; round++) {
        const { socket, frames } = frameClient(g);
        await until('the check', () => frames.filter(({ type }) => type === TYPE.SETTINGS).length === 3);
        socket.destroy();
      }
      link.thaw();
      equal(await received, LARGE.length);
    });

    test(`${over}: SIGTERM lets a slow download finish, down to what the kernel still holds`, async (t) => {
      const size = 2 << 20;
      const backend = await Backend.start(t, { answer: response('200 OK', [], LARGE.slice(0, size)) });
      const g = await serveProcess(t, backend, over);
      const { link, received } = await stalledDownload(t, g);
      g.child.kill('SIGTERM');
      await g.child.untilOutput(/stopping/);
      link.near.pipe(link.far);
      link.far.on('end', () => link.near.end());
      const dripping = setInterval(() => link.near.write(link.far.read() ?? ''), 40);
      t.after(() => clearInterval(dripping));
      equal(await received, size);
      equal(await g.child.ended, 0);
    });
  }
});

const onNode20 = process.version.startsWith('v20.');
test("Node's own limit on resets gives way to --http2-max-reset-rate", {
  skip: onNode20 && 'Node 20 has no such option',
}, async (t) => {
  const g = await rig(t, { http2MaxResetRate: 2000 });
  const { socket, frames } = frameClient(g);
  let id = 1;
  for (let batch = 0; batch < 30; batch++) {
    for (let i = 0; i < 50; i++, id += 2)
      socket.write(Buffer.concat([getFrame(id, '/healthz'), resetFrame(id, constants.NGHTTP2_CANCEL)]));
    socket.write(frame(TYPE.PING, 0, 0, '12345678'));
    await until('the answer', () => frames.filter(({ type }) => type === TYPE.PING).length > batch);
  }
  ok(!frames.some(({ type }) => type === TYPE.GOAWAY));
});

test("one client's many cancelled requests do not make the backend drop another's", async (t) => {
  const backend = await http2Backend(t, (stream) => stream.respond());
  const g = await rig(t, { service: `web=${backend.url}`, http2MaxResetRate: 100_000 });
  const bystander = request2(connectHttp2(t, g), `${P}/`);
  await until('the request', () => backend.seen[0]);
  for (let round = 0; round < 30; round++) {
    const session = connectHttp2(t, g);
    const open = () => once(session.request({ ':path': `${P}/` }), 'response');
    await Promise.all(Array.from({ length: 50 }, open));
    session.destroy();
  }
  backend.seen[0].stream.end('ok');
  equal((await bystander).body, 'ok');
});
