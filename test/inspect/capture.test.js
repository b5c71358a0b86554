import { deepEqual, equal, match, ok } from 'node:assert/strict';
import { createHash } from 'node:crypto';
import { createServer } from 'node:http';
import { test } from 'node:test';
import { brotliCompressSync, deflateRawSync, gzipSync } from 'node:zlib';
import { maskUrls, Secrets } from '../../dist/inspect/masking.js';
import { FakeCluster, TOKEN } from '../support/fake-cluster.js';
import { connectHttp2, grpcBackend, grpcClient, request2 } from '../support/http2.js';
import { latest, listed, posting, REQUESTS, replay, textAt, valueIn } from '../support/inspector.js';
import { NS, P, pod, rig, service, tempFile } from '../support/rig.js';
import {
  Backend,
  CHUNKED,
  chunk,
  closedPort,
  listen,
  response,
  responseHead,
  UPGRADE,
  until,
} from '../support/wire.js';

const maskHeaders = (headers) => new Secrets().maskHeaders(headers);
const M = '***masked***';
const SWITCH = '/api/v1/captures/default/web';
const noise = (bytes) => createHash('shake256', { outputLength: bytes }).digest();

test('capture has both sides of the request and of the reply, with credentials masked', async (t) => {
  const g = await rig(t, {
    tokenAuthFile: tempFile(t, 'tokens', 'hush-0123456789abcdef,alice,1\n'),
    set: ['web:inspect=true', 'web:request-headers=X-Tenant: hush', 'web:forward-headers=X-Login'],
  });
  const headers = [
    'Slashgate-Token: hush-0123456789abcdef',
    'Authorization: Basic hush',
    'Cookie: app=hush; slashgate-token=hush',
    'Referer: http://localhost/?access_token=hush&tab=1',
    'X-Login: hush',
    'Content-Type: application/json',
  ];
  const answer = response('302 X', ['Location: /next?sig=hush', 'Set-Cookie: app=hush; Path=/'], 'moved');
  const { seen } = await g.send(`${P}/a?api_key=hush&page=2`, {
    ...posting('{"id":12345678901234567890,"a":[]}', headers),
    answer,
  });
  deepEqual(
    [seen.target, seen.get('x-tenant'), seen.get('authorization')],
    ['/a?api_key=hush&page=2', 'hush', 'Basic hush'],
  );

  const { id, user, capture } = await latest(g);
  const { request, backendRequest, backendReply, reply } = capture;
  deepEqual(
    [user, request.url, backendRequest.target],
    ['alice', `http://${g.host}${P}/a?api_key=${M}&page=2`, `/a?api_key=${M}&page=2`],
  );
  deepEqual([valueIn(request, 'authorization'), valueIn(request, 'cookie')], [`Basic ${M}`, `app=${M}`]);
  deepEqual([valueIn(request, 'x-forwarded-prefix'), valueIn(backendRequest, 'x-forwarded-prefix')], [undefined, P]);
  deepEqual([valueIn(backendReply, 'location'), valueIn(reply, 'location')], [`/next?sig=${M}`, `${P}/next?sig=${M}`]);
  deepEqual([request.body.pretty, reply.body.text], ['{\n  "id": 12345678901234567890,\n  "a": []\n}', 'moved']);
  for (const part of ['', '/curl', '/har']) ok(!(await textAt(g, `${REQUESTS}/${id}${part}`)).includes('hush'), part);

  await g.send(`${P}/stranger`, posting('hush'));
  await g.send('/.slashgate/token?ticket=hush', posting('token=hush'));
  deepEqual(
    (await listed(g)).map(({ captured }) => captured),
    [false, false, true],
  );
});

test('a credential that the backend says back is not kept', async (t) => {
  const set = ['web:request-headers=X-Tenant: hush-tenant-0123'];
  const g = await rig(t, { inspect: true, set });
  const echoes = 'hush-tenant-0123 hushBasic012345 hush-cookie-0123 hush-query-01234';
  const body = `cannot use ${echoes} or hush-new-cookie-0 for order-0123456789`;
  const answer = response('500 X', [`X-Debug: ${echoes}`, 'Set-Cookie: a=hush-new-cookie-0'], body);
  const headers = ['Authorization: Basic hushBasic012345==', 'Cookie: a=hush-cookie-0123'];
  equal((await g.send(`${P}/?key=hush-query-01234&id=order-0123456789`, { headers, answer })).body, body);
  const record = await latest(g);
  const { text, base64, complete } = record.capture.reply.body;
  match(text, /^cannot use \*{3}masked[\w* ]+ for order-0123456789$/);
  ok(complete && !(JSON.stringify(record) + atob(base64)).includes('hush'));
});

test("a body's credential fields are masked wherever it is shown, and a replay still sends them", async (t) => {
  const g = await rig(t, { inspect: true });
  const json = '{"key":"é","user":{"newPassword" : "hush \\" hush"}}';
  const answered = '{"access_token":"hush","Authorization":["Bearer hush"],"password":"is too short"}';
  const answer = response('400 X', ['Content-Encoding: gzip'], gzipSync(answered).toString('latin1'));
  for (const [bytes, ...headers] of [
    [gzipSync(json), 'Content-Encoding: gzip'],
    [Buffer.from(JSON.stringify({ json, form: 'password=hush' }))],
    [Buffer.from('user%5Bpassword%5D=hush&client_secret=hush&key=1')],
    [Buffer.from('--a\r\nContent-Disposition: form-data; name="password"\r\n\r\nhush\r\n--a\r\n\0')],
    [Buffer.from(json.padEnd(65000, '\n'))],
  ]) {
    const body = bytes.toString('latin1');
    await g.send(`${P}/`, { ...posting(body, headers), answer });
    const record = await latest(g);
    for (const part of ['', '/curl', '/har']) {
      const shown = await textAt(g, `${REQUESTS}/${record.id}${part}`);
      const unpacked = shown.match(/[\w+/]{16,}/g).map((word) => Buffer.from(word, 'base64').toString('latin1'));
      ok(![shown, ...unpacked].some((text) => text.includes('hush') || text.startsWith('\x1f\x8b')), part);
    }
    match(record.capture.reply.body.text, /"is too short"/);
    equal((await replay(g, record, { confirm: true, body: record.replay.body })).status, 200);
    equal(g.backend.seen.at(-1).body, body);
  }
  const record = await latest(g);
  equal(record.replay.body.trim(), `{"key":"é","user":{"newPassword" : "${M}"}}`);
  match((await replay(g, record, { confirm: true, body: `${record.replay.body} ` })).message, /body was masked/);
  match(await textAt(g, `${REQUESTS}/${record.id}/curl`), /^# .* in the body\./);
});

test('masking finds credentials however they are spelt, and leaves the rest', () => {
  for (const url of [
    '/?TOKEN=hush',
    '/?a=1&%74oken=hush',
    '/?user[password]=hush',
    '/?user%5Bpass%5D=hush',
    '/?X-Amz-Signature=hush',
    '/?code=hush-hush-hush',
    '/#id_token=hush',
    '/?next=%2Fa%3Ftoken%3Dhush',
    '/?next=/a?token=hush',
    '/?a=1;secret=hush',
    '/?a=eyJhush.eyJhush.hush',
    '/?a=Bearer%20eyJhush.eyJhush.hush',
    'https://alice:hush@localhost/',
    'http://localhost/.slashgate/callback?state=hush',
  ])
    ok(!maskUrls(url).includes('hush'), url);
  const plain = '/a@b?author=ann&code=DE&keyword=x&state=open&pageToken=7&max_tokens=9&token=';
  equal(maskUrls(plain), plain);
  const secret = [
    ['X_API_KEY', 'hush'],
    ['Proxy-Authorization', 'hush hush'],
    ['Cookie', 'hush=='],
    ['Set-Cookie', 'hush; Path=/'],
    ['Sec-WebSocket-Protocol', 'chat, base64url.bearer.authorization.k8s.io.hush'],
    ['Sec-WebSocket-Protocol', 'chat, hush9f86d081884c7d65'],
    ['X-Upstream', 'Bearer hush'],
    ['X-MasterKey', 'hush'],
    ['Link', '</a?token=hush>; rel=next'],
    ['Refresh', '0; url=/a?ticket=hush'],
  ];
  for (const header of secret) ok(!maskHeaders(header)[1].includes('hush'), header[0]);
  const harmless = [
    'Idempotency-Key',
    '7',
    'Sec-WebSocket-Protocol',
    'graphql-transport-ws, v1.kernel.websocket.jupyter.org',
    'Accept',
    'text/html,*/*;q=0.8',
    'Access-Control-Allow-Credentials',
    'true',
  ];
  deepEqual(maskHeaders(harmless), harmless);
});

test('the switch covers a service and its pods, turns itself off, and yields to inspect=false', async (t) => {
  const backend = await Backend.start(t);
  const closed = service('closed', { selector: { app: 'closed' } }, { 'slashgate/inspect': 'false' });
  const g = await rig(t, { backend, objects: [service(), pod('web-0', backend.port), closed] });
  const isCaptured = async (target) => (await g.send(target)) && (await latest(g)).captured;
  const put = (path, headers) => g.admin(path, { method: 'PUT', headers });
  equal((await put(SWITCH, { origin: g.url })).code, 403);
  equal(await isCaptured(`${P}/`), false);
  ok(Date.parse((await put(SWITCH)).items[0].until) > Date.now() + 600_000);
  deepEqual([await isCaptured(`${P}/`), await isCaptured(`${NS}/pods/web-0/proxy/`)], [true, true]);
  deepEqual((await g.admin(SWITCH, { method: 'DELETE' })).items, []);
  equal(await isCaptured(`${P}/`), false);
  await put(`${SWITCH}?for=20ms`);
  await until('the switch to turn off', async () => (await g.admin('/api/v1/captures')).items.length === 0);
  equal(await isCaptured(`${P}/`), false);
  const refused = [`${SWITCH}?for=25h`, `${SWITCH}x`, '/api/v1/captures/default/closed'];
  deepEqual(await Promise.all(refused.map(async (path) => (await put(path)).code)), [400, 404, 403]);
  await g.save([service('web', {}, { 'slashgate/inspect': 'true' }), pod('web-0', backend.port)]);
  equal(await isCaptured(`${NS}/pods/web-0/proxy/`), true);

  const all = await rig(t, { inspect: true, set: 'web:inspect=false' });
  await all.send(`${P}/`);
  equal((await latest(all)).captured, false);
});

test('large bodies pass unchanged in both protocols, and their first 64 KiB are kept', async (t) => {
  const port = await listen(
    t,
    createServer((request, reply) => request.pipe(reply)),
  );
  const g = await rig(t, { inspect: true, service: `web=${port}` });
  const body = noise(1 << 20);
  const echoed = await (await fetch(`${g.url}${P}/1`, { method: 'POST', body })).arrayBuffer();
  ok(body.equals(Buffer.from(echoed)));
  equal((await request2(connectHttp2(t, g), `${P}/2`, { ':method': 'POST', body })).status, 200);
  for (const end of ['/1', '/2']) {
    const record = await latest(g, `search=proxy${end}`);
    for (const { body: kept } of [record.capture.request, record.capture.reply]) {
      deepEqual([kept.bytes, kept.complete, kept.text], [body.length, false, undefined]);
      equal(kept.base64, body.subarray(0, 65536).toString('base64'));
    }
    match((await replay(g, record, { confirm: true })).message, /body was cut short/);
  }
});

test('a streamed body survives a failover, and is kept even if no backend read it', async (t) => {
  const [backend, dead] = [await Backend.start(t), await closedPort()];
  const g = await rig(t, { backend, inspect: true, services: { 'web:http': [dead, backend.port], down: dead } });
  for (let i = 0; i < 2; i++) {
    const { seen } = await g.send(`${P}/`, {
      method: 'POST',
      headers: [CHUNKED],
      body: `${chunk('a').repeat(99)}0\r\n\r\n`,
    });
    const { text, complete } = (await latest(g)).capture.request.body;
    deepEqual([seen.body, text, complete], ['a'.repeat(99), 'a'.repeat(99), true]);
  }
  await request2(connectHttp2(t, g), `${NS}/services/down/proxy/`, {
    ':method': 'POST',
    'content-length': '4',
    body: 'lost',
  });
  const { request, reply } = (await latest(g, 'service=down')).capture;
  deepEqual([request.body.text, request.body.complete], ['lost', true]);
  match(reply.body.text, /connection refused/);
});

test('bodies are decoded when read, within a bound', async (t) => {
  const g = await rig(t, { inspect: true });
  const shown = async (bytes, ...headers) => {
    const sent = bytes.toString('latin1');
    equal((await g.send(`${P}/`, { answer: response('200 OK', headers, sent) })).body, sent);
    return (await latest(g)).capture.reply.body;
  };
  for (const [name, compress] of Object.entries({ gzip: gzipSync, br: brotliCompressSync, deflate: deflateRawSync }))
    equal((await shown(compress('["é"]'), `Content-Encoding: ${name}`)).pretty, '[\n  "é"\n]');
  const bomb = await shown(gzipSync('a'.repeat(5e6)), 'Content-Encoding: gzip');
  deepEqual([bomb.text.length, bomb.note], [256 * 1024, 'It is decoded from gzip, up to 256KiB.']);
  const long = noise(100_000).toString('hex');
  const cut = await shown(gzipSync(long), 'Content-Encoding: gzip');
  ok(cut.text.length > 65536 && long.startsWith(cut.text));
  equal((await shown(Buffer.from('plain'), 'Content-Encoding: gzip')).note, 'It is not valid gzip.');
  equal((await shown(Buffer.from(`a${'é'.repeat(40_000)}`))).text, `a${'é'.repeat(32_767)}`);
  equal((await shown(Buffer.from('é', 'latin1'), 'Content-Type: text/plain; charset=iso-8859-1')).text, 'é');
  equal(
    (await shown(Buffer.from('a=1+2&b=%C3%A9'), 'Content-Type: application/x-www-form-urlencoded')).pretty,
    'a = 1 2\nb = é',
  );
});

test('bodies in flight share a bound, and give it back', async (t) => {
  const g = await rig(t, { inspect: true });
  const start = 'a'.repeat(65536);
  g.backend.answer = responseHead('200 OK', ['Content-Length: 65537']) + start;
  const streams = Array.from({ length: 193 }, () => g.open(`${P}/stream`));
  await until('every stream to have begun', () => streams.every(({ text }) => text.endsWith(start)));
  const answer = response('200 OK', [], start);
  equal((await g.send(`${P}/tight`, { ...posting('small'), answer })).body, start);
  const { request, reply } = (await latest(g, 'search=tight')).capture;
  deepEqual([request.body.text, reply.body.note], ['small', 'Only the first 4096 of 65536 bytes are kept.']);
  for (const { socket } of streams) socket.resetAndDestroy();
  await g.untilNothingInFlight();
  await g.send(`${P}/again`, { answer });
  equal((await latest(g)).capture.reply.body.text, start);
});

test("a tunnel's and a gRPC call's outcome are shown", async (t) => {
  const backend = await Backend.start(t);
  const g = await rig(t, { backend, inspect: true, services: { 'web:http': backend.port, rpc: await grpcBackend(t) } });
  const { client, seen } = await g.send(`${P}/socket`, { headers: UPGRADE });
  const record = await latest(g, 'status=101');
  match(record.capture.outcome, /has been open/);
  match(record.replay.refusal, /tunnel/);
  client.write('abc');
  await until('the bytes to pass', () => seen.peer.text === 'abc');
  seen.peer.socket.end('z');
  await client.untilClosed();
  client.socket.end();
  const outcome = await until(
    'the tunnel to close',
    async () => /^After.*/.exec((await latest(g)).capture.outcome)?.[0],
  );
  match(outcome, /the backend ended the tunnel\. The client sent 3 bytes, and the backend 1\.$/);

  await new Promise((resolve) => grpcClient(t, g, 'rpc').Say({ text: 'fail' }, resolve));
  const call = await latest(g, 'service=rpc&status=failed');
  match(call.error, /gRPC status 5/);
  equal(call.capture.outcome, 'The gRPC call ended with NOT_FOUND (5): no such');
  equal((await replay(g, call, { confirm: true })).capture.outcome, call.capture.outcome);
});

test("a hang behind the API server's proxy is listed, and so is one on a pod's route", async (t) => {
  const [cluster, backend] = [await FakeCluster.start(t), await Backend.start(t, { answer: () => undefined })];
  cluster.deploy('web', [backend.port]);
  const g = await cluster.proxyHere(t, ['--admin-listen', '127.0.0.1:0', '--via', 'apiserver'], backend);
  const local = await rig(t, { backend, objects: [service(), pod('web-0', backend.port)] });
  cluster.answer = () => undefined;
  g.open(`/api/v1${P}/`);
  local.open(`${NS}/pods/web-0/proxy/`);
  const [{ error }, { pod: name, waiting }] = await Promise.all([g, local].map((each) => latest(each, 'service=web')));
  deepEqual([error, name, waiting], ["still waiting for a reply from the API server's proxy", 'web-0', true]);
});

test('proxy captures no request for the API, follows no annotation, and filters a replay', async (t) => {
  const [cluster, backend] = [await FakeCluster.start(t), await Backend.start(t)];
  cluster.deploy('web', [backend.port], { annotations: { 'slashgate/inspect': 'true' } });
  const flags = ['--admin-listen', '127.0.0.1:0', '--reject-methods', '^DELETE$'];
  const quiet = await cluster.proxyHere(t, flags);
  equal((await quiet.send(`${P}/`)).status, 200);
  equal((await latest(quiet)).captured, false);

  const g = await cluster.proxyHere(t, [...flags, '--inspect', '--via', 'apiserver']);
  await g.send(`/api/v1${NS}/secrets`, posting('hush'));
  const { status, service, captured } = await latest(g);
  deepEqual([status, service, captured], [200, 'kubernetes', false]);
  await g.send(`/api/v1${P}/`, { headers: [`Authorization: Bearer ${TOKEN}`] });
  const record = await latest(g);
  equal(cluster.seen.at(-1).headers.authorization, `Bearer ${TOKEN}`);
  ok(record.captured && !JSON.stringify(record).includes(TOKEN));
  equal((await replay(g, record)).status, 200);
  equal((await replay(g, record, { method: 'DELETE', confirm: true })).failed, true);
  equal((await replay(g, record, { target: `/api/v1${NS}/secrets` })).code, 422);
  await replay(g, record, { target: `/api/v1${P}/../../../secrets` });
  deepEqual(
    cluster.seen.slice(2).filter(({ method, url }) => method !== 'GET' || !url.includes('/proxy/')),
    [],
  );
});
