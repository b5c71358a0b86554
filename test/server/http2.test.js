import { deepEqual, equal, match, notEqual, ok } from 'node:assert/strict';
import { once } from 'node:events';
import { constants } from 'node:http2';
import { test } from 'node:test';
import grpc from '@grpc/grpc-js';
import { ROOT, run } from '../support/cli.js';
import { connectHttp2, grpcBackend, grpcClient, http2Backend, LISTENERS, request2 } from '../support/http2.js';
import { needing } from '../support/programs.js';
import { NS, P, PROBE, rig, secureRig, tempFile } from '../support/rig.js';
import { CHUNKED, chunk, closedPort, parse, response, responseHead, until } from '../support/wire.js';

async function echoService(t) {
  return `web=grpc://127.0.0.1:${await closedPort()},${await grpcBackend(t)}`;
}

for (const [over, start] of LISTENERS) {
  test(`${over}: an HTTP/2 request shares routing, normalizer, headers and errors`, async (t) => {
    const g = await start(t);
    const session = connectHttp2(t, g);
    g.backend.answer = response(
      '302 Found',
      ['Location: /in', 'Set-Cookie: a=1', 'Set-Cookie: b=2', 'ETag: "a"', 'ETag: "b"', 'Connection: keep-alive'],
      'ok',
    );
    const body = 'x'.repeat(1 << 20);
    const reply = await request2(session, `${P}//a/../b?c`, { cookie: ['a=1', 'b=2'], body });
    const [seen] = g.backend.seen;
    deepEqual(
      [seen.line, seen.all('cookie'), seen.body.length, seen.get('x-forwarded-proto')],
      ['POST /b?c HTTP/1.1', ['a=1; b=2'], body.length, g.url.split(':')[0]],
    );
    deepEqual(
      [reply.status, reply.headers.location, reply.headers['set-cookie'], reply.body],
      [302, `${P}/in`, ['a=1', 'b=2'], 'ok'],
    );
    g.backend.answer = undefined;
    equal(JSON.parse((await request2(session, `${NS}/services/nope/proxy/`)).body).reason, 'NotFound');
    equal(JSON.parse((await request2(session, PROBE, { body: '{"tcpSocket":{}}' })).body).result, 'success');
    equal((await request2(session, '/healthz')).body, 'ok');
    for (const answer of [responseHead('204 None'), response('205 Reset', [], 'x')]) {
      g.backend.answer = answer;
      equal((await request2(session, `${P}/`)).rstCode, 0);
    }
    g.backend.answer = response('700 Odd');
    equal((await request2(session, `${P}/`)).status, 503);
  });

  test(`${over}: curl and grpcurl work through it`, needing('curl', 'grpcurl'), async (t) => {
    const g = await start(t, { service: await echoService(t) });
    const trust = g.ca ? ['-cacert', tempFile(t, 'ca.pem', g.ca)] : ['-plaintext'];
    const flags = [
      ...trust,
      '-import-path',
      `${ROOT}test/fixtures`,
      '-proto',
      'echo.proto',
      '-authority',
      'web.default.localhost',
      '-d',
      '@',
    ];
    const call = (method, input) =>
      run(t, ['grpcurl', ...flags, `127.0.0.1:${g.port}`, `test.Echo/${method}`], { input });
    deepEqual(JSON.parse((await call('Say', '{"text":"hi"}')).out), { text: 'hi' });
    match((await call('Chat', '{"text":"one"}{"text":"two"}')).out, /one.*two/s);
    match((await call('Say', '{"text":"fail"}')).err, /NotFound.*no such/s);
    const curl = g.ca ? ['--http2', '--cacert', trust[1]] : ['--http2-prior-knowledge'];
    equal(
      (await run(t, ['curl', '-s', '--noproxy', '*', ...curl, '-w', ' %{http_version}', `${g.url}/healthz`])).out,
      'ok 2',
    );
  });
}

test('gRPC streams both ways at once through a hostname, past a dead endpoint', async (t) => {
  const g = await rig(t, { service: await echoService(t) });
  const client = grpcClient(t, g);
  const chat = client.Chat();
  for (const text of ['one', 'x'.repeat(2 << 20), 'three']) {
    chat.write({ text });
    equal((await once(chat, 'data'))[0].text, text);
  }
  equal((await once(chat.resume().end(), 'status'))[0].code, grpc.status.OK);
  const error = await new Promise((resolve) => client.Say({ text: 'fail' }, resolve));
  deepEqual([error.code, error.details], [grpc.status.NOT_FOUND, 'no such']);
});

test('a body that gives up its length for its trailers is still held to that length', async (t) => {
  const backend = await http2Backend(t, (stream) => {
    stream.respond({ 'content-length': 9, trailer: 'x-sum' }, { waitForTrailers: true });
    stream.on('wantTrailers', () => stream.sendTrailers({ 'x-sum': '7' })).end('short');
  });
  const g = await rig(t, { service: `web=${backend.url}` });
  const reply = await g.send(`${P}/`);
  ok(!reply.complete || reply.status === 503);
});

test('a length stays where no trailers can follow: from HTTP/1.1, to HTTP/1.0, and for HEAD', async (t) => {
  const plain = await rig(t);
  const sized = await plain.send(`${P}/`, { answer: response('200 OK', ['Trailer: X-Sum'], 'ok') });
  deepEqual([sized.get('content-length'), sized.get('trailer')], ['2', undefined]);

  const backend = await http2Backend(t, (stream, headers) => {
    stream.respond({ 'content-length': 2, trailer: 'x-sum' });
    if (headers[':method'] === 'GET') stream.end('ok');
  });
  const g = await rig(t, { service: `web=${backend.url}` });
  equal((await g.send(`${P}/`, { method: 'HEAD' })).get('content-length'), '2');
  const old = g.connect();
  old.write(`GET ${P}/ HTTP/1.0\r\n\r\n`);
  await old.untilClosed();
  deepEqual([old.reply().get('content-length'), old.reply().body], ['2', 'ok']);
});

test('trailers pass both ways, and an HTTP/1.1 client reaches an HTTP/2 backend', async (t) => {
  const backend = await http2Backend(
    t,
    (stream) => {
      let sum = 'none';
      stream
        .on('trailers', (trailers) => (sum = trailers['x-sum']))
        .on('wantTrailers', () => stream.sendTrailers({ 'x-sum': sum }));
      stream.respond({ ':status': 200 }, { waitForTrailers: true });
      stream.pipe(stream);
    },
    { settings: { maxConcurrentStreams: 2 } },
  );
  const g = await rig(t, { service: `web=${backend.url}` });
  const send = () =>
    g.send(`${P}//x`, { method: 'POST', headers: [CHUNKED], body: `${chunk('hi')}0\r\nX-Sum: 7\r\n\r\n` });
  for (const reply of await Promise.all(Array.from({ length: 7 }, send)))
    deepEqual([reply.body, reply.trailers], ['hi', 'x-sum: 7']);
  equal(backend.seen[0].headers[':path'], '/x');
});

test('over HTTP/2 too, a cut-off reply or upload never looks complete', async (t) => {
  const g = await rig(t);
  const session = connectHttp2(t, g);
  g.backend.answer = (peer) => void peer.socket.end(responseHead('200 OK', [CHUNKED]) + chunk('part'));
  notEqual((await request2(session, `${P}/`)).rstCode, 0);
  const upload = session.request({ ':path': `${P}/`, ':method': 'POST' });
  upload.write('half');
  const peer = await until('half an upload', () => g.backend.peers.find(({ text }) => text.includes('half')));
  upload.destroy();
  await peer.untilClosed();
  equal(parse(peer.text).complete, false);

  const backend = await http2Backend(t, (stream) => {
    stream.respond();
    stream.write('part');
  });
  const h = await rig(t, { service: `web=${backend.url}` });
  const client = h.open(`${P}/`);
  await until('the first part', () => client.reply()?.body);
  backend.seen[0].stream.destroy();
  await client.untilClosed();
  equal(client.reply().complete, false);

  const leaving = h.open(`${P}/`, { method: 'POST', headers: [CHUNKED], body: chunk('half') });
  const { stream } = await until('the upload', () => backend.seen[1]);
  leaving.socket.destroy();
  await until('the reset', () => stream.closed);
  equal(stream.rstCode, constants.NGHTTP2_CANCEL);
  await h.untilAtRest();
});

test('limits: streams, resets, head size and time', async (t) => {
  const g = await rig(t, { http2MaxStreamsPerConnection: 3, http2MaxResetRate: 2, headerTimeout: '500ms' });
  const [session, silent] = [connectHttp2(t, g), connectHttp2(t, g)];
  equal((await once(session, 'remoteSettings'))[0].maxConcurrentStreams, 3);
  match(
    (await request2(session, `${P}/`, { 'x-a': 'x'.repeat(35_000), 'x-b': 'x'.repeat(35_000) })).body,
    /--max-header-size/,
  );
  g.backend.answer = () => {};
  const open = () => session.request({ ':path': `${P}/held` }).on('error', () => {});
  const streams = Array.from({ length: 4 }, open);
  await g.backend.untilHit('/held', 3);
  await g.send('/healthz');
  equal(g.backend.hits('/held').length, 3);
  let goaway;
  session.on('goaway', (code) => (goaway = code));
  streams.pop().destroy();
  const held = () => g.backend.hits('/held').filter(({ peer }) => !peer.closed).length;
  for (let resets = 0; goaway === undefined && resets < 60; resets++) {
    streams.shift().destroy();
    await until('the reset', () => goaway || held() < 3);
    if (session.destroyed) break;
    streams.push(open());
    await until('the next stream', () => goaway || held() === 3);
  }
  equal(goaway, constants.NGHTTP2_ENHANCE_YOUR_CALM);
  await until('the silent connection to close', () => silent.destroyed);
  ok(await until('the backends to be freed', () => g.backend.hits('/held').every(({ peer }) => peer.closed)));
});

test('on shutdown an HTTP/2 client gets GOAWAY, and its request finishes', async (t) => {
  const g = await secureRig(t, { shutdownTimeout: '30s' });
  const session = connectHttp2(t, g);
  g.backend.answer = () => {};
  const reply = request2(session, `${P}/slow`);
  const { peer } = await g.backend.untilHit('/slow');
  const closing = g.gateway.close();
  await once(session, 'goaway');
  peer.write(response('200 OK', [], 'finished'));
  equal((await reply).body, 'finished');
  await closing;
});

test('an HTTP/2 backend that takes no more of an upload times out, and one that refuses a stream is passed over', async (t) => {
  const deaf = await http2Backend(t, (stream) => stream.pause());
  const g = await rig(t, { service: `web=${deaf.url}`, firstByteTimeout: '100ms' });
  equal(
    (await g.send(`${P}/`, { method: 'POST', headers: ['Content-Length: 9000000'], body: 'x'.repeat(1 << 20) })).status,
    504,
  );

  const refusing = await http2Backend(t, (stream) => stream.close(constants.NGHTTP2_REFUSED_STREAM));
  const willing = await http2Backend(t, (stream) => stream.respond({}, { endStream: true }));
  const h = await rig(t, { service: `web=${refusing.url},${willing.url}` });
  for (let i = 0; i < 2; i++) equal((await h.send(`${P}/`, { method: 'DELETE' })).status, 200);
  deepEqual([refusing.seen.length, willing.seen.length], [1, 2]);
});

test('an HTTP/2 client gets a bounded number of interim replies', async (t) => {
  const g = await rig(t);
  g.backend.answer = responseHead('103 Early Hints', ['Link: <a>']).repeat(50) + response('200 OK');
  let interims = 0;
  await once(
    connectHttp2(t, g)
      .request({ ':path': `${P}/` })
      .on('headers', () => interims++),
    'response',
  );
  equal(interims, 16);
});
