// Where an HTTP/2 body ends: empty ones, and those that end or are cut while nobody reads.
import { deepEqual, equal } from 'node:assert/strict';
import { once } from 'node:events';
import { connect, constants } from 'node:http2';
import { test } from 'node:test';
import grpc from '@grpc/grpc-js';
import { endOnlyWhenWhole } from '../../dist/wire/http2-stream.js';
import { run } from '../support/cli.js';
import {
  END_STREAM,
  frame,
  frameClient,
  frameServer,
  getFrame,
  headersFrame,
  resetFrame,
  TYPE,
} from '../support/frames.js';
import { connectHttp2, grpcBackend, grpcClient, http2Backend, LISTENERS } from '../support/http2.js';
import { needing } from '../support/programs.js';
import { P, PROBE, rig, tempFile } from '../support/rig.js';
import { listen, until } from '../support/wire.js';

const countBytes = (stream) => {
  let bytes = 0;
  stream.on('data', (data) => (bytes += data.length));
  stream.on('end', () => {
    stream.respond();
    stream.end(`${bytes}`);
  });
};

for (const [over, start] of LISTENERS) {
  test(`${over}: an empty body with no length is answered by either kind of backend, and by the gateway`, async (t) => {
    const backend = await http2Backend(t, countBytes);
    const [g, h] = [await start(t), await start(t, { service: `web=${backend.url}` })];
    for (const [gateway, path, status] of [
      [g, `${P}/`, 200],
      [h, `${P}/`, 200],
      [g, PROBE, 400],
    ]) {
      const session = connectHttp2(t, gateway);
      await once(session, 'connect');
      let head;
      const stream = session.request({ ':method': 'POST', ':path': path }).on('response', (fields) => (head = fields));
      stream.resume().end();
      await until(`the reply to ${path}`, () => stream.destroyed);
      equal(head[':status'], status);
    }
  });

  test(`${over}: bodies that end or are reset within a connection's first bytes are told apart`, async (t) => {
    const g = await start(t);
    const post = (id, path) =>
      headersFrame(id, { ':method': 'POST', ':scheme': 'http', ':authority': 'localhost', ':path': P + path });
    const { socket } = frameClient(g, [
      ...[post(1, '/cut'), frame(TYPE.DATA, 0, 1, 'half'), resetFrame(1, constants.NGHTTP2_NO_ERROR)],
      ...[post(3, '/empty'), frame(TYPE.DATA, END_STREAM, 3)],
      ...[post(5, '/whole'), frame(TYPE.DATA, END_STREAM, 5, 'all')],
    ]);
    t.after(() => socket.destroy());
    deepEqual([(await g.backend.untilHit('/empty')).body, (await g.backend.untilHit('/whole')).body], ['', 'all']);
    await g.untilNothingInFlight();
    deepEqual(g.backend.hits('/cut'), []);
  });

  test(`${over}: a stream that is reset while its whole reply waits for a window is let go`, async (t) => {
    const g = await start(t, { shutdownTimeout: '1h' });
    const noWindow = frame(
      TYPE.SETTINGS,
      0,
      0,
      Buffer.from([0, constants.NGHTTP2_SETTINGS_INITIAL_WINDOW_SIZE, 0, 0, 0, 0]),
    );
    const { socket, frames } = frameClient(g, [noWindow, getFrame(1, `${P}/`)]);
    t.after(() => socket.destroy());
    await until("the reply's head", () => frames.some(({ type }) => type === TYPE.HEADERS));
    socket.write(resetFrame(1, constants.NGHTTP2_NO_ERROR));
    const closing = g.gateway.close();
    await until('the drain to end the connection', () => socket.readableEnded || socket.destroyed).finally(() =>
      socket.destroy(),
    );
    await closing;
    equal(frames.filter(({ type }) => type === TYPE.DATA).length, 0);
  });

  test(`${over}: a gRPC stream with no messages ends well`, async (t) => {
    const g = await start(t, { service: `web=${await grpcBackend(t)}` });
    let status;
    const chat = grpcClient(t, g).Chat();
    chat
      .on('status', (ended) => (status = ended))
      .resume()
      .end();
    equal((await until('the status', () => status)).code, grpc.status.OK);
  });

  test(`${over}: curl uploads nothing, a little and a lot`, needing('curl'), async (t) => {
    const backend = await http2Backend(t, countBytes);
    const flags = (g) => (g.ca ? ['--http2', '--cacert', tempFile(t, 'ca.pem', g.ca)] : ['--http2-prior-knowledge']);
    for (const [body, bytes] of [
      [['-T', '/dev/null'], 0],
      [['-d', 'abc'], 3],
      [['--data-binary', `@${tempFile(t, 'body', 'x'.repeat(200_000))}`], 200_000],
    ]) {
      const [g, h] = [await start(t), await start(t, { service: `web=${backend.url}` })];
      const curl = (to) =>
        run(t, ['curl', '-sS', '-m', '15', '--noproxy', '*', ...flags(to), ...body, `${to.url}${P}/a`]);
      deepEqual([(await curl(g)).out, g.backend.seen[0]?.body.length, (await curl(h)).out], ['ok', bytes, `${bytes}`]);
    }
  });
}

for (const [what, ending, whole] of [
  ['ends', (id) => [frame(TYPE.DATA, END_STREAM, id)], true],
  ['ends, and is then reset with no error', (id) => [frame(TYPE.DATA, END_STREAM, id), resetFrame(id, 0)], true],
  ['is reset with no error', (id) => [resetFrame(id, constants.NGHTTP2_NO_ERROR)], false],
  ['is cancelled', (id) => [resetFrame(id, constants.NGHTTP2_CANCEL)], false],
]) {
  for (const body of ['', 'part']) {
    test(`a paused reader ${whole ? 'gets' : 'never gets'} the end of ${body ? 'a' : 'an empty'} body that ${what}`, async (t) => {
      const server = frameServer((socket, id) => {
        const start = [headersFrame(id, { ':status': '200' }), frame(TYPE.DATA, 0, id, body)];
        // The PING shows the test that everything before it has been taken in.
        socket.write(Buffer.concat([...start, ...ending(id), frame(TYPE.PING, 0, 0, '12345678')]));
      });
      const session = connect(`http://127.0.0.1:${await listen(t, server)}`);
      t.after(() => session.destroy());
      const stream = session.request({ ':method': 'POST' }).on('error', () => {});
      endOnlyWhenWhole(stream);
      let [text, ended] = ['', false];
      stream.pause().on('data', (data) => (text += data));
      stream.on('end', () => (ended = true));
      await once(session, 'ping');
      stream.resume();
      await until('the end or the close', () => ended || stream.destroyed);
      await new Promise(setImmediate);
      equal(ended, whole);
      if (whole) equal(text, body);
    });
  }
}

test('a reply that waits for a slow client stays whole when its connection closes, and stays cut when it is reset', async (t) => {
  const size = 250_000;
  for (const whole of [true, false]) {
    let backendSide;
    const server = frameServer((socket, id) => {
      const parts = Array.from({ length: size / 10_000 }, () => frame(TYPE.DATA, 0, id, 'x'.repeat(10_000)));
      const last = whole ? frame(TYPE.DATA, END_STREAM, id) : resetFrame(id, constants.NGHTTP2_NO_ERROR);
      backendSide = socket.end(Buffer.concat([headersFrame(id, { ':status': '200' }), ...parts, last]));
    });
    const g = await rig(t, { service: `web=h2c://127.0.0.1:${await listen(t, server)}` });
    const stream = connectHttp2(t, g).request({ ':path': `${P}/` });
    stream.on('error', () => {}).pause();
    await until('the backend to leave', () => backendSide?.destroyed);
    let bytes = 0;
    stream.on('data', (data) => (bytes += data.length)).resume();
    await until('the end', () => stream.destroyed);
    deepEqual([bytes === size, stream.rstCode === 0], [whole, whole]);
  }
});
