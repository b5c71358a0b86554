// Requests that an HTTP/2 backend refuses, or that cross its GOAWAY.
import { deepEqual, equal, match, ok } from 'node:assert/strict';
import { randomBytes } from 'node:crypto';
import { constants } from 'node:http2';
import { test } from 'node:test';
import { authority } from '../support/certificates.js';
import { frameServer, goawayFrame, headersFrame, resetFrame } from '../support/frames.js';
import { connectHttp2, grpcBackend, grpcClient, http2Backend, request2 } from '../support/http2.js';
import { P, pod, rig, service } from '../support/rig.js';
import { CHUNKED, chunk, closedPort, listen, until } from '../support/wire.js';

const { NGHTTP2_REFUSED_STREAM: REFUSED } = constants;
const KEPT = 64 * 1024;
const certificate = await (await authority()).issue();

const refuse = (stream) => stream.close(REFUSED);
const refuseAtEnd = (stream) => stream.resume().on('end', () => refuse(stream));
const echo = (stream) => {
  stream.respond();
  stream.pipe(stream);
};
const post = (g, body) => g.send(`${P}/`, { method: 'POST', headers: [`Content-Length: ${body.length}`], body });
const times = (count, send) => Promise.all(Array.from({ length: count }, (_, i) => send(i)));

for (const [scheme, secure] of [
  ['h2c', {}],
  ['grpcs', certificate],
]) {
  test(`${scheme}: a refused request goes to another endpoint with its body, and nothing is held against the first`, async (t) => {
    const [refusing, willing] = [await http2Backend(t, refuseAtEnd, secure), await http2Backend(t, echo, secure)];
    const g = await rig(t, { service: `web=${refusing.url},${willing.url}` });
    const session = connectHttp2(t, g);
    const bodies = [2, 5000, KEPT].map((size) => randomBytes(size / 2).toString('hex'));
    for (const body of bodies) {
      for (let i = 0; i < 2; i++) equal((await post(g, body)).body, body);
      for (let i = 0; i < 2; i++) equal((await request2(session, `${P}/`, { body })).body, body);
    }
    deepEqual([refusing.seen.length, willing.seen.length], [6, 12]);
    deepEqual([refusing.sessions.length, willing.sessions.length], [1, 1]);
    equal(await g.metric('slashgate_received_bytes_total'), 4 * bodies.join('').length);
    equal(await g.metric('slashgate_ejections_total'), 0);
  });

  test(`${scheme}: a backend that recycles its connections gets every POST once`, async (t) => {
    const served = new Map();
    const backend = await http2Backend(
      t,
      (stream) => {
        const { session } = stream;
        served.set(session, (served.get(session) ?? 0) + 1);
        if (served.get(session) === 3) session.close();
        echo(stream);
      },
      secure,
    );
    const g = await rig(t, { service: `web=${backend.url}` });
    const session = connectHttp2(t, g);
    await times(24, async (client) => {
      for (let i = 0; i < 10; i++) {
        const body = `${client}.${i} `.repeat(500);
        equal((await (client % 2 ? post(g, body) : request2(session, `${P}/`, { body }))).body, body);
      }
    });
    equal(backend.seen.length, 240);
    ok((await g.metric('slashgate_retries_total')) > 0);
    ok(backend.sessions.length <= 240 / 3 + 3, `${backend.sessions.length} connections`);
  });
}

test('a body that is refused halfway goes on at the next connection, past a dead endpoint, with its trailers', async (t) => {
  const backend = await http2Backend(t, (stream) => {
    if (stream.session === backend.sessions[0]) return stream.once('data', () => refuse(stream));
    let sum;
    stream.on('trailers', (trailers) => (sum = trailers['x-sum'])).respond();
    stream.on('end', () => stream.end(sum)).pipe(stream, { end: false });
  });
  const g = await rig(t, { service: `web=${backend.url},h2c://127.0.0.1:${await closedPort()}` });
  const client = g.open(`${P}/`, { method: 'POST', headers: [CHUNKED], body: chunk('first ') });
  await until('the second attempt', () => backend.seen[1]);
  const rest = 'x'.repeat(4 * KEPT);
  client.write(`${chunk(rest)}0\r\nX-Sum: 7\r\n\r\n`);
  await until('the reply', () => client.reply()?.complete);
  equal(client.reply().body, `first ${rest}7`);
});

test('a body of which more than 64 KiB has gone is not sent again, and the error says that it may be', async (t) => {
  const backend = await http2Backend(t, refuseAtEnd);
  const g = await rig(t, { service: `web=${backend.url}` });
  const reply = await request2(connectHttp2(t, g), `${P}/`, { body: 'x'.repeat(KEPT + 1) });
  deepEqual([reply.status, backend.seen.length], [503, 1]);
  match(JSON.parse(reply.body).message, /refused the HTTP\/2 stream, after more than 64.*safe to send again/);
});

test('a backend that refuses everything gets four attempts of each request, on few connections', async (t) => {
  const backend = await http2Backend(t, refuse);
  const g = await rig(t, { service: `web=${backend.url}` });
  for (const reply of await times(40, () => post(g, 'hi'))) match(reply.json().message, /did not take the request/);
  equal(backend.seen.length, 4 * 40);
  ok(backend.sessions.length < 20, `${backend.sessions.length} connections`);
});

for (const [what, frames, attempts] of [
  ['a GOAWAY that includes it, even with the code for a refusal', (id) => [goawayFrame(id, REFUSED)], 1],
  ['an orderly GOAWAY that includes it', (id) => [goawayFrame(id, 0)], 1],
  ['a refusal after an interim reply', (id) => [headersFrame(id, { ':status': '103' }), resetFrame(id, REFUSED)], 1],
  ['any other reset', (id) => [resetFrame(id, constants.NGHTTP2_INTERNAL_ERROR)], 1],
  ['a GOAWAY with an error that leaves it out', () => [goawayFrame(0, constants.NGHTTP2_ENHANCE_YOUR_CALM)], 4],
  ['an orderly GOAWAY from a backend that never takes any', () => [goawayFrame(0, 0)], 4],
]) {
  test(`a POST is ${attempts === 1 ? 'not sent again' : 'sent again, but not for ever,'} after ${what}`, async (t) => {
    let seen = 0;
    const server = frameServer((socket, id) => {
      seen++;
      socket.end(Buffer.concat(frames(id)));
    });
    const g = await rig(t, { service: `web=h2c://127.0.0.1:${await listen(t, server)}` });
    deepEqual([(await post(g, 'hi')).status, seen], [503, attempts]);
  });
}

test('GETs whose connection breaks share their new connections', async (t) => {
  const backend = await http2Backend(t, (stream) => stream.session !== backend.sessions[0] && echo(stream));
  const g = await rig(t, { service: `web=${backend.url}` });
  const replies = times(20, () => g.send(`${P}/`));
  await until('the requests', () => backend.seen.length === 20);
  backend.sessions[0].destroy();
  for (const { status } of await replies) equal(status, 200);
  ok(backend.sessions.length <= 3, `${backend.sessions.length} connections`);
});

test('no gRPC call fails while a real server retires its connections', async (t) => {
  const g = await rig(t, { service: `web=${await grpcBackend(t, { 'grpc.max_connection_age_ms': 30 })}` });
  const client = grpcClient(t, g);
  const say = (text) => new Promise((resolve) => client.Say({ text }, (error, reply) => resolve(error ?? reply.text)));
  await until('some calls to cross a GOAWAY', async () => {
    await times(8, async (loop) => {
      for (let i = 0; i < 20; i++) equal(await say(`${loop}.${i}`), `${loop}.${i}`);
    });
    return (await g.metric('slashgate_retries_total')) >= 10;
  });
});

test("a refused request keeps its protocol, though a reload has changed the port's meanwhile", async (t) => {
  const backend = await http2Backend(t, (stream) => backend.seen.length > 1 && echo(stream));
  const speaking = (appProtocol) => [
    service('web', { ports: [{ name: 'http', port: 80, targetPort: 'app', appProtocol }] }),
    pod('web-0', backend.port),
  ];
  const g = await rig(t, { objects: speaking('kubernetes.io/h2c') });
  const reply = post(g, 'kept');
  const { stream } = await until('the first attempt', () => backend.seen[0]);
  await g.save(speaking('http'));
  refuse(stream);
  const { status, body } = await reply;
  deepEqual([status, body], [200, 'kept']);
});
