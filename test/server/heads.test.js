import { deepEqual, equal, match, ok } from 'node:assert/strict';
import { constants } from 'node:http2';
import { test } from 'node:test';
import { FREE_PORTS, launch, MAIN, serve } from '../support/cli.js';
import { END_HEADERS, frame, frameClient, headersFrame, resetFrame, TYPE } from '../support/frames.js';
import { connectHttp2, request2 } from '../support/http2.js';
import { mountedRig } from '../support/mounted.js';
import { P, PROBE, rig } from '../support/rig.js';
import { Backend, CHUNKED, chunk, KINDS, requestHead, response, responseHead, SWITCH, until } from '../support/wire.js';

const fields = (count) => Array(count).fill('ab:cd');
const trailers = (count) => `0\r\n${fields(count).join('\r\n')}\r\n\r\n`;

test('a request may have 2,048 headers or trailers, and one more is a 431', async (t) => {
  const g = await rig(t);
  for (const [, headers, success] of KINDS) {
    const room = 2048 - 1 - headers.length;
    equal((await g.send(`${P}/`, { headers: [...headers, ...fields(room)] })).status, success);
    const { code, message } = (await g.send(`${P}/`, { headers: [...headers, ...fields(room + 1)] })).json();
    deepEqual([code, message], [431, 'a request may have at most 2048 headers']);
  }
  const post = (count) => g.send(`${P}/`, { method: 'POST', headers: [CHUNKED], body: chunk('x') + trailers(count) });
  equal((await post(2048)).status, 200);
  match((await post(2049)).json().message, /at most 2048 trailers/);

  const session = connectHttp2(t, g);
  equal((await request2(session, `${P}/`, { ab: Array(2044).fill('cd') })).status, 200);
  equal((await request2(session, `${P}/`, { ab: Array(2045).fill('cd') })).status, 431);
});

test('an HTTP/2 connection that sends one such head after another is told to calm down', async (t) => {
  const g = await rig(t);
  const [greedy, usual] = [connectHttp2(t, g), connectHttp2(t, g)];
  const goaway = new Promise((resolve) => greedy.on('goaway', resolve));
  const send = (session, count) =>
    Promise.all(Array.from({ length: 60 }, () => request2(session, `${P}/`, { ab: Array(count).fill('cd') })));
  await send(greedy, 2000);
  equal(await goaway, constants.NGHTTP2_ENHANCE_YOUR_CALM);
  ok((await send(usual, 250)).every(({ status }) => status === 200));
});

test('a reply with more is a 503, or is cut off', async (t) => {
  const g = await rig(t);
  equal((await g.send(`${P}/`, { answer: response('200 OK', fields(2047)) })).all('ab').length, 2047);
  match((await g.send(`${P}/`, { answer: response('200 OK', fields(2048)) })).json().message, /more than 2048 headers/);
  equal((await g.send(`${P}/`, { answer: responseHead('200 OK', [CHUNKED]) + trailers(2049) })).complete, false);
});

async function smallHeapGateway(t) {
  const answer = (_, { target }) => (target === '/hold' ? undefined : response('200 OK'));
  const backend = await Backend.start(t, { answer });
  return serve(t, ['--service', `web=${backend.url}`], { backend, env: { NODE_OPTIONS: '--max-old-space-size=96' } });
}

test('pipelined heads of many fields wait unparsed, so a flood of them fits a small heap', async (t) => {
  const g = await smallHeapGateway(t);
  const flood = requestHead('GET', `${P}/`, ['Host: localhost', ...fields(2000)]).repeat(70);
  const clients = Array.from({ length: 60 }, () => g.open(`${P}/hold`, { body: flood }));
  await g.backend.untilHit('/hold', clients.length);
  g.backend.hits('/hold')[0].peer.write(response('200 OK'));
  await until('one connection to get all its replies', () => clients.some((client) => client.replies().length === 71));
  equal(clients.filter(({ closed }) => closed).length, 0);
});

test('an idle connection keeps no head, so many of them fit a small heap', async (t) => {
  const g = await smallHeapGateway(t);
  const headers = Array(2000).fill('abcdefghijklmn:abcdefghijklmn');
  for (let i = 0; i < 500; i++) {
    equal((await g.send(`${P}/`, { headers })).status, 200);
    g.backend.seen = [];
  }
  equal(g.clients.filter(({ closed }) => closed).length, 0);
});

test('long lists in Connection and Upgrade mean what short ones do', async (t) => {
  const g = await rig(t);
  const many = (name) => Array.from({ length: 4000 }, (_, i) => `${name}${i}`).join();
  const headers = [`Connection: ${many('a')}`, ...Array(1000).fill('Connection: b'), 'A3999: 1', 'B: 1', 'C: 1'];
  const { seen } = await g.send(`${P}/`, { headers });
  deepEqual([seen.get('a3999'), seen.get('b'), seen.get('c')], [undefined, undefined, '1']);

  const offer = ['Connection: Upgrade', `Upgrade: ${many('p')},versioned/2`];
  const statusFor = async (chosen) =>
    (await g.send(`${P}/`, { headers: offer, answer: SWITCH.replace('websocket', chosen) })).status;
  for (const chosen of [many('p'), 'p7/1', 'versioned', 'versioned/2']) equal(await statusFor(chosen), 101);
  for (const chosen of [`${many('p')},other`, 'versioned/3']) equal(await statusFor(chosen), 503);
});

test('a Host or a prefix longer than any real one is not taken, since each link of a page would repeat it', async (t) => {
  const g = await rig(t, { acceptHosts: '.*', trustedProxies: '127.0.0.1' });
  const [real, long] = [253, 400].map((length) => `${'a'.repeat(length)}:8080`);
  deepEqual(
    [(await g.send(`${P}/`, { host: real })).status, (await g.send(`${P}/`, { host: long })).status],
    [200, 400],
  );
  equal((await request2(connectHttp2(t, g), `${P}/`, { ':authority': long })).status, 400);
  const { seen } = await g.send(`${P}/`, { headers: [`X-Forwarded-Prefix: /${'a'.repeat(2000)}`] });
  equal(seen.get('x-forwarded-prefix'), P);
  equal((await g.send(`${P.replace(':http', `:${'0'.repeat(2000)}${g.backend.port}`)}/`)).status, 400);
});

test('HTTP/1.2 is read as HTTP/1.1', async (t) => {
  const g = await rig(t);
  g.backend.answer = responseHead('200 OK', [CHUNKED]) + chunk('hi') + chunk('');
  const client = g.connect();
  client.write(`POST ${P}/ HTTP/1.2\r\nHost: localhost\r\n${CHUNKED}\r\n\r\n${chunk('up')}${chunk('')}`);
  const reply = await until('the reply', () => client.reply()?.complete && client.reply());
  deepEqual([reply.line, reply.get('connection'), reply.body], ['HTTP/1.1 200 OK', 'keep-alive', 'hi']);
  deepEqual([g.backend.seen[0].line, g.backend.seen[0].body], ['POST / HTTP/1.1', 'up']);
});

test('every 405 says in Allow what would do', async (t) => {
  const usual = 'GET, HEAD, POST, PUT, PATCH, DELETE, OPTIONS';
  const g = await rig(t);
  for (const [gateway, method, target, allowed, headers] of [
    [g, 'CONNECT', 'localhost:1', usual],
    [g, 'TRACE', `${P}/`, usual, ['Max-Forwards: 0']],
    [g, 'PUT', PROBE, 'GET, HEAD, POST', ['Accept: text/html']],
    [g, 'POST', `${PROBE}/path`, 'GET, HEAD'],
    [await mountedRig(t, 'Fastify'), 'TRACE', `${P}/`, usual, ['Max-Forwards: 0']],
  ]) {
    const reply = await gateway.send(target, { method, headers });
    deepEqual([reply.status, reply.get('allow')], [405, allowed]);
  }
  const stream = connectHttp2(t, g).request({ ':method': 'CONNECT', ':authority': 'localhost:1' });
  equal((await new Promise((resolve) => stream.on('response', resolve))).allow, usual);
});

test('under ulimit -v it serves, or says what to do, and that works', {
  skip: process.platform !== 'linux',
}, async (t) => {
  const backend = await Backend.start(t);
  const command = [process.execPath, MAIN, 'serve', ...FREE_PORTS, '--service', `web=${backend.url}`];
  const limited = (env) => launch(t, ['sh', '-c', `ulimit -v ${8 * 2 ** 20} && exec "$@"`, 'sh', ...command], { env });
  const [outcome] = await limited().untilOutput(/listening on|error: .*/);
  if (outcome !== 'listening on') match(outcome, /raise "ulimit -v", or set NODE_OPTIONS=--disable-wasm-trap-handler/);
  const [, url] = await limited({ NODE_OPTIONS: '--disable-wasm-trap-handler' }).untilOutput(/listening on (\S+)\n/);
  ok((await fetch(`${url}${P}/`)).ok);
});

test('a connection that is ended in the middle of a read, with more streams and data in it, ends no process', async (t) => {
  const backend = await Backend.start(t);
  const g = await serve(t, ['--service', `web=${backend.url}`, '--http2-max-reset-rate', '2'], { backend });
  const post = { ':method': 'POST', ':scheme': 'http', ':authority': 'localhost', ':path': `${P}/` };
  // The byte 0x90 stands for a field of HPACK's own table.
  const manyFields = Buffer.concat([headersFrame(1, post).subarray(9), Buffer.alloc(2000, 0x90)]);
  for (const framesOf of [
    (id) => [frame(TYPE.HEADERS, END_HEADERS, id, manyFields), frame(TYPE.DATA, 0, id, 'data')],
    (id) => [headersFrame(id, post), frame(TYPE.DATA, 0, id, 'data'), resetFrame(id, constants.NGHTTP2_CANCEL)],
  ]) {
    const { socket, frames } = frameClient(g);
    await until('the settings', () => frames.length > 1);
    socket.write(Buffer.concat(Array.from({ length: 25 }, (_, i) => framesOf(2 * i + 1)).flat()));
    await until('the connection to close', () => socket.destroyed);
    equal((await g.send(`${P}/`)).status, 200);
  }
});
