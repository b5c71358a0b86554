// The gateway's own HTTP/1.1: strict toward clients, tolerant toward backends.
import { deepEqual, doesNotMatch, equal, match, notEqual, ok } from 'node:assert/strict';
import { createServer as createHttp2Server } from 'node:http2';
import { connect, createServer as createTcpServer } from 'node:net';
import { test } from 'node:test';
import { authority } from '../support/certificates.js';
import { launch, run } from '../support/cli.js';
import { connectHttp2, request2 } from '../support/http2.js';
import { needing } from '../support/programs.js';
import { list, P, PROBE, rig, secureRig, tempFile } from '../support/rig.js';
import {
  Backend,
  CHUNKED,
  chunk,
  KINDS,
  listen,
  requestHead,
  response,
  responseHead,
  UPGRADE,
  until,
} from '../support/wire.js';

const NEXT = requestHead('GET', `${P}/next`, ['Host: localhost']);

/** Another request on a connection whose earlier replies have been read. */
function again(g, client, path, options) {
  client.text = '';
  return g.send(P + path, { client, ...options });
}

test('any token is a method, and every printable byte may be in a target', async (t) => {
  const g = await rig(t);
  for (const method of ['LIST', 'x', 'BASELINE-CONTROL', "!#$%&'*+.^_`|~9", 'PRI', 'constructor'])
    equal((await g.send(`${P}/x`, { method })).seen.method, method);
  for (const [, headers] of KINDS) {
    const { seen } = await g.send(`${P}/caf\xc3\xa9\xff"<>^{|}?q=\xe9\x80`, { headers });
    equal(seen.target, '/caf%C3%A9%FF"<>^{|}?q=%E9%80');
  }
  equal((await g.send('/healthz', { method: 'LIST' })).status, 404);
  const session = connectHttp2(t, g);
  const statusOf = async (method) => (await request2(session, `${P}/x`, { ':method': method })).status;
  deepEqual([await statusOf('LIST'), await statusOf('head')], [200, 400]);
});

test('a method that RBAC has no verb for needs "*", whatever it is called', async (t) => {
  const rules = [{ apiGroups: [''], resources: ['services/proxy'], verbs: ['get'] }];
  const filename = tempFile(
    t,
    'rbac.json',
    list([
      { kind: 'Role', metadata: { name: 'r' }, rules },
      {
        kind: 'RoleBinding',
        metadata: { name: 'r' },
        roleRef: { kind: 'Role', name: 'r' },
        subjects: [{ kind: 'User', name: 'ann' }],
      },
    ]),
  );
  const g = await rig(t, { filename, authorizationMode: 'RBAC', tokenAuthFile: tempFile(t, 't.csv', 'secret,ann,1') });
  for (const method of ['LIST', 'constructor', '__proto__']) {
    const reply = await g.send(`${P}/`, { method, headers: ['Slashgate-Token: secret'] });
    match(reply.json().message, /must grant the verb "\*"/);
  }
});

test('curl sends raw UTF-8, an odd method, and an h2c offer with a body', needing('curl'), async (t) => {
  const g = await rig(t);
  const curl = async (path, ...flags) => {
    equal((await run(t, ['curl', '-s', '--noproxy', '*', ...flags, g.url + P + path])).out, 'ok');
    return g.backend.seen.at(-1);
  };
  equal((await curl('/s?q=café')).target, '/s?q=caf%C3%A9');
  equal((await curl('/v1/secrets', '-X', 'LIST')).method, 'LIST');
  for (const body of ['abc', 'x'.repeat(200_000)])
    equal((await curl('/up', '--http2', '--data-binary', `@${tempFile(t, 'body', body)}`)).body, body);
});

for (const [over, start] of [
  ['TCP', rig],
  ['TLS', secureRig],
]) {
  test(`${over}: an invalid or ambiguous request is refused, with nothing after it served`, async (t) => {
    const g = await start(t);
    const post = (...headers) => requestHead('POST', `${P}/x`, ['Host: localhost', ...headers]);
    const line = (text) => `${text}\r\nHost: localhost\r\n\r\n`;
    for (const [text, cause, status = 400] of [
      [line(`head ${P}/x HTTP/1.1`), /in capitals/],
      [line(`Get ${P}/x HTTP/1.1`), /in capitals/],
      [line(`G(T ${P}/x HTTP/1.1`), /begin with a method/],
      [line(` GET ${P}/x HTTP/1.1`), /begin with a method/],
      [line(`GET\t${P}/x HTTP/1.1`), /begin with a method/],
      [line(`GET  ${P}/x HTTP/1.1`), /holds a space/],
      [line(`GET ${P}/a b HTTP/1.1`), /holds a space/],
      [line(`GET ${P}/\x7f HTTP/1.1`), /control character/],
      [line(`GET ${P}/\r HTTP/1.1`), /control character/],
      [line(`GET ${P}/x HTTP/1.1 `), /must end in HTTP/],
      [line(`GET ${P}/x HTTP/2.0`), /must end in HTTP/],
      [line(`GET ${P}/x http/1.1`), /must end in HTTP/],
      [line(`GET ${P}/x RTSP/1.0`), /must end in HTTP/],
      [line(`GET ${P}/x`), /must end in HTTP/],
      [line('GET x HTTP/1.1'), /begin with a slash/],
      [line('GET * HTTP/1.1'), /begin with a slash/],
      [line(`GET http://${P}/x HTTP/1.1`), /begin with a slash/],
      [line(`GET http://user@localhost${P}/x HTTP/1.1`), /not a valid Host/],
      [line('CONNECT localhost:1 HTTP/1.1'), /not a forward proxy/, 405],
      [`GET ${P}/x HTTP/1.1\nHost: localhost\n\n`, /must end in CRLF/],
      [`GET ${P}/x HTTP/1.1\r\n Host: localhost\r\n\r\n`, /not valid HTTP/],
      [`GET ${P}/x HTTP/1.1\r\nHost: a b\r\n\r\n`, /not a valid Host/],
      [`GET http://localhost${P}/x HTTP/1.1\r\nHost: a/b\r\n\r\n`, /not a valid Host/],
      [`POST ${P}/x HTTP/1.0\r\n${CHUNKED}\r\n\r\n${chunk('')}`, /cannot be known/],
      [post('Host: localhost'), /exactly one Host/],
      [post('Host:'), /exactly one Host/],
      [post('X: a\nY: b'), /header "X"/],
      [post('X: a\rb'), /header "X"/],
      [post('X: \0'), /header "X"/],
      [post('X:', ' folded'), /not valid HTTP/],
      [post(': x'), /not valid HTTP/],
      [post('Content-Length: 0', 'Content-Length: 0'), /Content-Length/],
      [post('Content-Length: 0, 0'), /Content-Length/],
      [post('Content-Length: +0'), /Content-Length/],
      [post('Content-Length:'), /Content-Length/],
      [post('Content-Length: 9007199254740993'), /too large/],
      [post(CHUNKED, 'Content-Length: 5') + chunk(''), /Content-Length/],
      [post('Transfer-Encoding:', 'Content-Length: 0'), /Content-Length/],
      [post('Transfer-Encoding:'), /cannot be known/],
      [post('Transfer-Encoding: ,chunked') + chunk(''), /cannot be known/],
      [post('Transfer-Encoding: chunked;a=1') + chunk(''), /cannot be known/],
      [post(CHUNKED, CHUNKED) + chunk(''), /Transfer-Encoding/],
      [`${post(CHUNKED)}1 \r\nx\r\n${chunk('')}`, /chunk size/],
      [`${post(CHUNKED)}1\nx\r\n${chunk('')}`, /not valid HTTP/],
      [`${post(CHUNKED)}1;a\nb\r\nx\r\n${chunk('')}`, /not valid HTTP/],
      [`${post(CHUNKED)}1\r\nxx\r\n${chunk('')}`, /not valid HTTP/],
      [`${post(CHUNKED)}${'f'.repeat(17)}\r\n`, /overflow/],
      [`${post(CHUNKED)}1;${'e'.repeat(70_000)}\r\nx\r\n${chunk('')}`, /--max-header-size/, 431],
      [`${post(CHUNKED)}0\r\nX: ${'x'.repeat(70_000)}\r\n\r\n`, /--max-header-size/, 431],
      [line(`GET ${P}/${'x'.repeat(70_000)} HTTP/1.1`), /--max-header-size/, 431],
      ['\r\n'.repeat(40_000), /--max-header-size/, 431],
    ]) {
      const client = g.connect();
      client.write(text + NEXT);
      await client.untilClosed();
      const replies = client.replies();
      deepEqual([replies.map((reply) => reply.status), g.backend.seen], [[status], []], text.slice(0, 200));
      match(JSON.parse(replies[0].body).message, cause);
    }
  });

  test(`${over}: a connection goes on after an early reply, an empty line, and HTTP/1.0's keep-alive`, async (t) => {
    const g = await start(t);
    const body = 'x'.repeat(3_000_000);
    const { client } = await g.send('/nope', { method: 'PUT', headers: [`Content-Length: ${body.length}`] });
    client.write(`${body}\r\n`);
    equal((await again(g, client, '/x')).body, 'ok');
    client.text = '';
    client.write(`GET ${P}/x HTTP/1.0\r\nConnection: Keep-Alive\r\n\r\n`);
    equal((await until('the reply', () => client.reply())).get('connection'), 'keep-alive');
    equal((await again(g, client, '/x', { headers: ['Connection: close'], body: NEXT })).get('connection'), 'close');
    await client.untilClosed();
    deepEqual([client.replies().length, g.backend.hits('/next')], [1, []]);
  });

  test(`${over}: uploads follow downloads on one connection`, async (t) => {
    const big = 'x'.repeat(300_000);
    const g = await start(t);
    g.backend.answer = (_, { body }) => response('200 OK', [], body ? `${body.length}` : big);
    const upload = { method: 'POST', headers: ['Content-Length: 200000'], body: big.slice(0, 200_000) };
    const alternate = async () => {
      const client = g.connect();
      for (let i = 0; i < 10; i++)
        deepEqual(
          [(await again(g, client, '/')).body.length, (await again(g, client, '/', upload)).body],
          [big.length, '200000'],
        );
    };
    await Promise.all(Array.from({ length: 6 }, alternate));
  });
}

test('a client that was not invited to send its body does not keep its connection', async (t) => {
  const g = await rig(t);
  const reply = await g.send('/nope', { method: 'PUT', headers: ['Expect: 100-continue', 'Content-Length: 2'] });
  deepEqual([reply.status, reply.get('connection')], [404, 'close']);
});

test('pipelined requests are answered in order, also more than are read ahead', async (t) => {
  const g = await rig(t);
  g.backend.answer = (_, { target }) => response('200 OK', [], target);
  const targets = Array.from({ length: 3000 }, (_, i) => `/${i}`);
  const client = g.connect();
  client.write(targets.map((target) => requestHead('GET', P + target, ['Host: localhost'])).join(''));
  await until('the last reply', () => client.text.endsWith('/2999'));
  deepEqual(
    client.replies().map(({ body }) => body),
    targets,
  );
});

test('TLS on the plain port is refused at once, and a connection that ends before its handshake frees its slot', async (t) => {
  const hello = (await rig(t)).connect();
  hello.write('\x16\x03\x01\x02\x00\x01');
  await hello.untilClosed();
  match(hello.reply().body, /looks like TLS/);

  const g = await secureRig(t, { headerTimeout: '1h' });
  for (const start of ['', '\x16\x03\x01']) {
    const socket = connect(g.port, '127.0.0.1').on('error', () => {});
    await until('the connection', async () => (await g.metric('slashgate_connections_open')) === 1);
    socket.end(start, 'latin1');
    await g.untilAtRest();
  }
});

test("a request's trailers are filtered as its headers are", async (t) => {
  const g = await rig(t);
  const trailers = [
    'X-Sum: 7',
    'X-Hop: 1',
    'Host: x',
    'X-Forwarded-For: x',
    'Slashgate-Token: x',
    'Cookie: slashgate-token=x; a=1',
    'Upgrade: x',
    'Authorization: NTLM eA==',
  ];
  const { seen } = await g.send(`${P}/x`, {
    method: 'POST',
    headers: [CHUNKED, 'Trailer: X-Sum', 'Connection: X-Hop'],
    body: `2;ext=1\r\nhi\r\n0\r\n${trailers.join('\r\n')}\r\n\r\n`,
  });
  deepEqual([seen.body, seen.get('trailer'), seen.trailers], ['hi', 'X-Sum', 'X-Sum: 7\r\nCookie: a=1']);
});

test("a request's length is kept and written anew, and its head does not wait for its body", async (t) => {
  const g = await rig(t);
  for (const [method, given, sent] of [
    ['DELETE', '0', '0'],
    ['GET', '000 ', '0'],
    ['DELETE'],
    ['POST', undefined, '0'],
  ]) {
    const { seen } = await g.send(`${P}/x`, { method, headers: given ? [`Content-Length: ${given}`] : [] });
    equal(seen.get('content-length'), sent);
  }
  for (const header of [CHUNKED, 'Content-Length: 5']) {
    g.open(`${P}/early`, { method: 'POST', headers: [header] });
    await until('the head alone', () => g.backend.peers.some(({ text }) => text.endsWith(`${header}\r\n\r\n`)));
  }
});

test('a 426 keeps its Upgrade, where the protocol can carry it', async (t) => {
  const g = await rig(t);
  g.backend.answer = response('426 Upgrade Required', ['Upgrade: websocket', 'Connection: Upgrade']);
  const reply = await g.send(`${P}/`);
  deepEqual([reply.get('upgrade'), reply.all('connection')], ['websocket', ['Upgrade', 'keep-alive']]);
  equal((await request2(connectHttp2(t, g), `${P}/`)).status, 426);
});

test('a sloppy reply is relayed in clean form, passes a probe, and ends its connection', async (t) => {
  const g = await rig(t);
  const chunked = responseHead('200 OK', [CHUNKED]);
  for (const [answer, body = 'ok', method = 'GET'] of [
    ['HTTP/1.1 200 OK\nContent-Length: 2\n\nok'],
    ['HTTP/1.1 200 OK\nContent-Length: 2\r\n\r\nok'],
    ['HTTP/1.1 200 OK\r\nX:\nContent-Length: 2\r\n\r\nok'],
    ['HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\nok'],
    [`HTTP/1.1 103 Hint\n\n${response('200 OK', [], 'ok')}`],
    [`\r\n${response('200 OK', [], 'ok')}`],
    [response('200 OK', ['X: a', ' b'], 'ok')],
    ['HTTP/1.1 200 OK\r\nContent-Length : 2\r\n\r\nok'],
    ['HTTP/1.1 200 OK\r\nContent-Length:\r\n 2\r\n\r\nok'],
    [responseHead('200 OK', ['Content-Length: 9', 'Transfer-Encoding\t:', ' chunked']) + chunk('ok') + chunk('')],
    [responseHead('103 Hint', ['Link: </a>;', ' rel=preload']) + response('200 OK', [], 'ok')],
    [`${chunked}2  \r\nok\r\n${chunk('')}`],
    [`${chunked}2\t\r\nok\r\n${chunk('')}`],
    [`${chunked}2\nok\n0\n\n`],
    [`${chunked}2\nok\n0\n\nX-Stray: 1\n\n`],
    [`${chunked}2 \n\n1\r\n2;a=b\n\n\n\n3;c="d"\n\nf\n\n0\nX: 1\n\n`, '\n1\n\n\nf\n'],
    [`${chunked}${chunk('ok')}0\r\nX: 1\n\r\n`],
    [responseHead('200 OK', ['Content-Length: 9', CHUNKED]) + chunk('ok') + chunk('')],
    [responseHead('200 OK', [CHUNKED, 'Content-Length: 1']) + chunk('ok') + chunk('')],
    [`HTTP/1.0 200 OK\r\nConnection: keep-alive\r\n${CHUNKED}\r\n\r\n${chunk('ok')}${chunk('')}`],
    [response('200 OK', [], 'ok') + response('200 OK', [], 'stray')],
    [`${chunked + chunk('ok') + chunk('')}\r\n`],
    [response('200 OK', [], 'ok'), '', 'HEAD'],
    [responseHead('204 None', ['Content-Length: 2']), ''],
    [response('200 OK', ['Keep-Alive: timeout=1'], 'ok')],
  ]) {
    const reply = await g.send(`${P}/x`, { answer, method });
    deepEqual([reply.status < 300, reply.body, reply.complete, reply.rest], [true, body, true, ''], answer);
    ok(!(reply.get('content-length') && reply.get('transfer-encoding')));
    doesNotMatch(reply.client.text.replace(body, ''), /[^\r]\n|^2 |stray/im);
    notEqual((await g.send(`${P}/next`)).seen.peer, reply.seen.peer, answer);
    await reply.seen.peer.untilClosed();
    equal((await g.send(PROBE, { answer })).json().result, 'success');
  }
});

test("a reply's folded header is unfolded, and white space before a colon is removed", async (t) => {
  const g = await rig(t);
  const long = `X-Long: ${'v'.repeat(5000)}`;
  const odd = [
    long,
    'Link: <a>,',
    '\t <b>,',
    ' Set-Cookie: not=one',
    'X-Frame-Options \t: DENY',
    'Keep-Alive : timeout=9',
  ];
  for (const [, headers, success] of KINDS) {
    const start = success === 101 ? ['Upgrade: websocket', 'Connection:', ' Upgrade'] : ['Content-Length: 0'];
    const reply = await g.send(`${P}/`, { headers, answer: responseHead(`${success} Fine`, [...start, ...odd]) });
    deepEqual(
      [reply.status, ...['link', 'x-frame-options', 'set-cookie'].map((name) => reply.get(name))],
      [success, '<a>, <b>, Set-Cookie: not=one', 'DENY', undefined],
    );
    doesNotMatch(reply.client.text, /\n[ \t]|timeout=9/);
  }
  for (const headers of [['X: a', ' b'], ['X : a']]) equal((await g.send(`${P}/`, { headers })).status, 400);
});

test('a clean reply keeps its connection, until bytes come that nobody asked for', async (t) => {
  const g = await rig(t);
  const { peer } = (await g.send(`${P}/`)).seen;
  for (const answer of [
    `${responseHead('200 OK', [CHUNKED])}2;a="b c"\r\nok\r\n0\r\nX: a b \r\n\r\n`,
    responseHead('100 Continue') + responseHead('304 Same', ['Content-Length: 5']),
    'HTTP/1.0 200\r\nConnection: keep-alive\r\nKeep-Alive: timeout=600\r\nContent-Length: 0\r\n\r\n',
  ]) {
    await g.send(`${P}/`, { answer });
    equal((await g.send(`${P}/`, { answer: response('200 OK', ['Keep-Alive: timeout=600']) })).seen.peer, peer, answer);
  }
  peer.write(response('200 OK', [], 'for the next client'));
  await peer.untilClosed();
  equal((await g.send(`${P}/`, { method: 'POST' })).body, 'ok');
});

test('a connection is not used again after a body that its backend may not have read, and an idle one expires', async (t) => {
  const g = await rig(t);
  const { seen } = await g.send(`${P}/`, { headers: ['Content-Length: 1'], body: 'x' });
  const next = await g.send(`${P}/`, { answer: response('200 OK', ['Keep-Alive: timeout=2']) });
  notEqual(next.seen.peer, seen.peer);
  await next.seen.peer.untilClosed();
});

test('a broken reply is described, and TLS or HTTP/2 is suggested only when it looks like that', async (t) => {
  const g = await rig(t);
  for (const [answer, cause] of [
    [response('200 OK', ['X A: 1']), /Invalid header token, at the header "X A"$/],
    [response('200 OK', ['Content-Length: 0']), /Duplicate Content-Length/],
    [response('200 OK', [' X: a']), /reply/],
    [response('200 OK', ['X : a', 'X A : 1']), /Invalid header token, at the header "X A "$/],
    [response('200 OK', ['Content-Length : 0']), /Duplicate Content-Length/],
    [responseHead('200 OK', ['Content-Length: 1', ' 2']), /Content-Length/],
    [response('200 OK', ['X: a', ' b\rY: c']), /at the header "X"/],
    [response('200 OK', ['X: a', ...Array(9000).fill('      b')]), /larger than|too large/],
    [response('2000 OK'), /status/],
    ['RTSP/1.0 200 OK\r\n\r\n', /does not begin with "HTTP\/"$/],
    ['SSH-2.0-OpenSSH\r\n', /does not begin with "HTTP\/"$/],
    ['\x15\x03\x03\x00\x02\x02\x46', /looks like TLS; use https for this port$/],
  ]) {
    match((await g.send(`${P}/`, { answer })).json().message, cause);
  }
  const h = await rig(t, { service: `web=http://127.0.0.1:${await listen(t, createHttp2Server())}` });
  match((await h.send(`${P}/`)).json().message, /looks like HTTP\/2; set the port's appProtocol$/);
});

test('a reply that ends with a reset does not look whole, also if a write met the reset first', async (t) => {
  const onSocket = (socket) =>
    socket.once('data', () => socket.write('HTTP/1.1 200 OK\r\n\r\npart', () => socket.resetAndDestroy()));
  const g = await rig(t, { service: `web=http://127.0.0.1:${await listen(t, createTcpServer(onSocket))}` });
  for (let i = 0; i < 10; i++) {
    const reply = await g.send(`${P}/`, {
      method: 'PUT',
      headers: ['Content-Length: 9000000'],
      body: 'x'.repeat(1 << 20),
    });
    ok(reply.status !== 200 || !reply.complete);
  }
});

test("an https backend's early refusal of a large upload reaches the client", async (t) => {
  const { cert, key } = await (await authority()).issue();
  const refuse = `const [cert, key, reply] = JSON.parse(process.argv[1]);
    tls.createServer({ cert, key }, (socket) => socket.once('data', () => socket.write(reply, () => socket.destroy())).on('error', () => {}))
      .listen(0, '127.0.0.1', function () { console.log('port', this.address().port, '.') })`;
  const backend = launch(t, [
    process.execPath,
    '-e',
    refuse,
    JSON.stringify([cert, key, response('413 Too Large', [], 'too large')]),
  ]);
  const g = await rig(t, { service: `web=https://127.0.0.1:${(await backend.untilOutput(/port (\d+) /))[1]}` });
  const body = 'x'.repeat(8 << 20);
  for (let i = 0; i < 10; i++)
    equal(
      (await g.send(`${P}/`, { method: 'PUT', headers: [`Content-Length: ${body.length}`], body })).body,
      'too large',
    );
});

for (const scheme of ['NTLM', 'negotiate']) {
  test(`a connection that ${scheme} signed in belongs to its client, and ends with it`, async (t) => {
    const signedIn = new WeakSet();
    const answer = (peer, request) => {
      if (request.get('authorization')) signedIn.add(peer);
      return signedIn.has(peer) ? response('200 OK') : response('401 Unauthorized', [`WWW-Authenticate: ${scheme}`]);
    };
    const backends = [await Backend.start(t, { answer }), await Backend.start(t, { answer })];
    const g = await rig(t, { service: `web=${backends.map(({ url }) => url)}` });
    const strangers = async () => {
      for (let i = 0; i < 4; i++) equal((await g.send(`${P}/`)).status, 401);
      equal((await g.send(`${P}/`, { headers: UPGRADE })).status, 401);
    };
    const owned = (path) => backends.flatMap((backend) => backend.hits(path))[0].peer;
    await strangers();

    const { client } = await g.send(`${P}/one`, { headers: [`Authorization: ${scheme} eA==`] });
    const session = connectHttp2(t, g);
    await request2(session, `${P}/two`, { authorization: `${scheme} eA==` });
    for (let i = 0; i < 3; i++) {
      await strangers();
      deepEqual([(await again(g, client, '/')).status, (await request2(session, `${P}/`)).status], [200, 200]);
    }
    client.socket.destroy();
    await owned('/one').untilClosed();
    equal(owned('/two').closed, false);
    session.destroy();
    await owned('/two').untilClosed();
    await strangers();
  });
}
