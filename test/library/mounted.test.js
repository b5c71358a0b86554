// A gateway inside another server. What every adapter must do is in contract.test.js.
import { deepEqual, equal, match, ok, rejects } from 'node:assert/strict';
import { once } from 'node:events';
import http from 'node:http';
import { describe, test } from 'node:test';
import websocket from '@fastify/websocket';
import express from 'express';
import Fastify from 'fastify';
import { createGateway, GatewayError } from 'slashgate';
import slashgate from 'slashgate/fastify';
import { WebSocket, WebSocketServer } from 'ws';
import { authority } from '../support/certificates.js';
import { connectHttp2, request2 } from '../support/http2.js';
import { HTTP1_HOSTS, mountedRig } from '../support/mounted.js';
import { Driver, NS, P, rig, tempFile } from '../support/rig.js';
import { Tab } from '../support/tab.js';
import { Backend, CHUNKED, chunk, KINDS, listen, requestHead, response, UPGRADE, until } from '../support/wire.js';

const H2C = ['Connection: Upgrade, HTTP2-Settings', 'Upgrade: h2c', 'HTTP2-Settings: AAMAAABk'];
const issuer = await authority();
const TLS = { tls: await issuer.issue(), ca: issuer.cert };

async function echoed(t, url, options) {
  const socket = new WebSocket(url.replace('http', 'ws'), options);
  t.after(() => socket.terminate());
  await once(socket, 'open');
  socket.send('hello');
  return `${(await once(socket, 'message'))[0]}`;
}

async function echoServer(t) {
  const server = http.createServer();
  new WebSocketServer({ server }).on('connection', (socket) => socket.on('message', (data) => socket.send(data)));
  return listen(t, server);
}

for (const host of HTTP1_HOSTS) {
  describe(host, () => {
    for (const [how, options] of [
      ['at the root', {}],
      ['under a path, over TLS', { mountPath: '/in/gw', ...TLS }],
    ]) {
      const base = options.mountPath ?? '';

      test(`${how}, a request and an upgrade get one slash, and replies lead back`, async (t) => {
        const g = await mountedRig(t, host, options);
        for (const [, headers, status] of KINDS) {
          const { seen, ...reply } = await g.send(`${base}${P}//a/../test?x=%2F`, { headers });
          deepEqual([reply.status, seen.target, seen.get('x-forwarded-prefix')], [status, '/test?x=%2F', base + P]);
          equal(seen.get('x-forwarded-proto'), options.tls ? 'https' : 'http');
        }
        const answer = response('302 Found', ['Location: /in', 'Content-Type: text/html'], '<a href="/b">');
        const reply = await g.send(`${base}/api/v1${P}/`, { answer });
        deepEqual([reply.get('location'), reply.body], [`${base}/api/v1${P}/in`, `<a href="${base}/api/v1${P}/b">`]);
        equal((await g.send(`${base}${P}?a`)).get('location'), `${base}${P}/?a`);
        equal((await g.send(`${base}${NS}/services/web/probe/`)).json().result, 'success');
        equal(g.gateway.services()[0].ports[0].url, `${base}${P}/`);
      });

      test(`${how}, the app keeps what is no route, and an unknown service is our 404`, async (t) => {
        const g = await mountedRig(t, host, options);
        const others = [
          '/',
          '/healthz',
          '/version',
          `${NS}/services`,
          `${NS}/services/web/proxyx`,
          '/.slashgate/sign-in',
        ];
        for (const path of [
          ...others.map((other) => base + other),
          `/elsewhere${P}/`,
          ...(base ? [`${P}/`, `${base}x${P}/`] : []),
        ])
          for (const headers of [[], UPGRADE]) equal((await g.send(path, { headers })).body, 'the app', path);
        equal((await g.send('/', { host: 'web.default.localhost' })).body, 'the app');
        for (const headers of [[], UPGRADE]) {
          const { kind, code, message } = (await g.send(`${base}${NS}/services/nope/proxy/`, { headers })).json();
          deepEqual([kind, code, message.includes('GET /')], ['Status', 404, false]);
        }
        deepEqual(g.backend.seen, []);
      });

      test(`${how}, an offer of h2c is declined, and its body arrives`, async (t) => {
        const g = await mountedRig(t, host, options);
        const body = 'x'.repeat(300_000);
        for (const [framing, bytes] of [
          [`Content-Length: ${body.length}`, body],
          [CHUNKED, `${chunk(body)}0\r\n\r\n`],
        ]) {
          const { status, seen } = await g.send(`${base}${P}/`, {
            method: 'POST',
            headers: [...H2C, framing],
            body: bytes,
          });
          deepEqual([status, seen.body === body, seen.get('upgrade')], [200, true, undefined]);
        }
      });
    }

    test('a tunnel carries early bytes, and nothing behind a declined upgrade is served', async (t) => {
      const g = await mountedRig(t, host);
      const { client } = await g.send(`${P}/`, { headers: UPGRADE, body: 'early' });
      await until('the early bytes', () => g.backend.peers[0].text === 'early');
      g.backend.peers[0].write('back');
      await until('the answer', () => client.text.endsWith('back'));
      const body = requestHead('GET', `${P}/second`, ['Host: localhost']);
      const declined = await g.send(`${P}/`, { headers: UPGRADE, body, answer: response('403 No') });
      await declined.client.untilClosed();
      deepEqual([declined.status, g.backend.hits('/second')], [403, []]);
    });

    test('an upgrade that comes before the reply to an earlier request ends the connection, and nothing else', async (t) => {
      const g = await mountedRig(t, host);
      for (const path of [`${P}/`, '/own']) {
        const client = g.connect();
        const head = (target, ...more) => requestHead('GET', target, ['Host: localhost', ...more]);
        client.write(head(`${P}/first`) + head(path, ...UPGRADE));
        await client.untilClosed();
      }
      deepEqual([(await g.send(`${P}/`)).status, g.backend.seen.some(({ get }) => get('upgrade'))], [200, false]);
    });

    test('a request with so many headers that Node may have dropped its length is refused', async (t) => {
      const g = await mountedRig(t, host);
      const many = Array.from({ length: 1100 }, (_, i) => `x${i}:1`);
      const body = requestHead('GET', `${P}/hidden`, ['Host: localhost']);
      for (const first of [[], H2C, UPGRADE]) {
        const headers = [...first, ...many, `Content-Length: ${body.length}`];
        equal((await g.send(`${P}/`, { method: 'POST', headers, body })).status, 431, `${first}`);
      }
      deepEqual(g.backend.seen, []);
    });

    test('bytes beyond ASCII in a header, a reason and repeated headers arrive as they were', async (t) => {
      const g = await mountedRig(t, host, { set: 'web:forward-cookies=*' });
      const lines = ['Content-Disposition: a; filename="\xc3\xa9"', 'Set-Cookie: a=1', 'Set-Cookie: b=2'];
      for (const answer of [
        `HTTP/1.1 200 Fine\r\nContent-Length: 2\r\n${lines.join('\r\n')}\r\n\r\nok`,
        `HTTP/1.1 200 Fine\r\n${CHUNKED}\r\n${lines.join('\r\n')}\r\n\r\n${chunk('ok')}0\r\n\r\n`,
      ]) {
        const reply = await g.send(`${P}/`, { answer, headers: ['X-Name: \xc3\xa9'] });
        deepEqual([reply.line, reply.lines.filter((line) => lines.includes(line))], ['HTTP/1.1 200 Fine', lines]);
        ok(reply.seen.lines.includes('X-Name: \xc3\xa9'));
      }
    });

    test('clients that leave with requests waiting behind each other leave nothing in flight', async (t) => {
      const g = await mountedRig(t, host);
      const client = g.open(`${P}/`, { answer: () => undefined });
      g.open(`${P}/`, { client });
      await g.backend.untilHit('/', 2);
      client.socket.resetAndDestroy();
      await g.untilAtRest();
    });

    test('close lets a request finish, cuts a tunnel at the deadline, and leaves the app running', async (t) => {
      const g = await mountedRig(t, host, { shutdownTimeout: 1500 });
      const { client: tunnel } = await g.send(`${P}/`, { headers: UPGRADE });
      const slow = g.open(`${P}/slow`, { answer: () => undefined });
      const { peer } = await g.backend.untilHit('/slow');
      const closing = g.gateway.close();
      match((await g.untilStatus(`${NS}/services/nope/proxy/`, 503)).json().message, /closed/);
      peer.write(response('200 OK', [], 'late'));
      await closing;
      await tunnel.untilClosed();
      deepEqual([slow.reply().body, (await g.send('/')).body], ['late', 'the app']);
    });

    test("authorize gets the app's own request, for upgrades too", async (t) => {
      const authorize = async ({ request, headers }) => {
        equal(request.headers.cookie, headers.cookie);
        if (!headers.cookie) throw new GatewayError('Unauthorized', 'log in first');
        return headers.cookie === 'who=alice';
      };
      const g = await mountedRig(t, host, { authorize });
      for (const [, headers, status] of KINDS) {
        const statusOf = async (...more) => (await g.send(`${P}/`, { headers: [...headers, ...more] })).status;
        deepEqual(
          [await statusOf(), await statusOf('Cookie: who=bob'), await statusOf('Cookie: who=alice')],
          [401, 403, status],
        );
      }
      equal(g.backend.seen.length, 2);
    });

    test("the gateway's own sign-in works under a mount path", async (t) => {
      const g = await mountedRig(t, host, {
        mountPath: '/gw',
        tokenAuthFile: tempFile(t, 'tokens', 'a-secret,alice,1'),
      });
      const [tab, url] = [new Tab(), `${g.url}/gw${P}/page?x=1`];
      const page = await tab.signIn(url, { token: 'a-secret' });
      deepEqual([page.url, page.body], [url, 'ok']);
      await tab.go(`${g.url}/gw/.slashgate/sign-out`, { form: {} });
      equal((await tab.request(url)).status, 401);
    });
  });
}

test("under a mount path, a service's hostname finds the sign-in", async (t) => {
  const tokenAuthFile = tempFile(t, 'tokens', 'a-secret,alice,1');
  const g = await mountedRig(t, 'node:http', { mountPath: '/gw', domain: 'localhost', tokenAuthFile });
  const url = `http://web.default.localhost:${g.port}/page`;
  const page = await new Tab().signIn(url, { token: 'a-secret' });
  deepEqual([page.url, page.body], [url, 'ok']);
});

test('without next, what is no route is a 404, and a domain turns hostnames on', async (t) => {
  const backend = await Backend.start(t);
  const gateway = await createGateway({ services: { web: backend.url }, domain: 'apps.test', logger: false });
  t.after(() => gateway.close());
  const g = new Driver(`http://127.0.0.1:${await listen(t, http.createServer(gateway.handle))}`);
  deepEqual([gateway.adminUrl, (await g.send('/healthz')).status], [undefined, 404]);
  equal((await g.send('/healthz', { host: 'web.default.apps.test' })).body, 'ok');
  match((await g.send(`${P}/%zz`)).json().message, /invalid URL escape/);
});

test("beside the app's own upgrade listener, each gets its own", async (t) => {
  const g = await mountedRig(t, 'node:http', { services: { web: await echoServer(t) } });
  const own = new WebSocketServer({ noServer: true });
  g.gateway.server.on('upgrade', (request, socket, head) => {
    if (request.url === '/own')
      own.handleUpgrade(request, socket, head, (ws) => ws.on('message', () => ws.send('mine')));
  });
  deepEqual([await echoed(t, `${g.url}${P}/`), await echoed(t, `${g.url}/own`)], ['hello', 'mine']);
});

test('there too an offer of h2c is declined, and its body arrives', async (t) => {
  const g = await mountedRig(t, 'node:http');
  g.gateway.server.on('upgrade', () => {});
  const body = 'x'.repeat(300_000);
  const answer = response('200 OK', [], 'y'.repeat(3_000_000));
  const reply = await g.send(`${P}/`, {
    method: 'POST',
    headers: [...H2C, `Content-Length: ${body.length}`],
    body,
    answer,
  });
  deepEqual([reply.seen.body === body, reply.body.length], [true, 3_000_000]);
});

test('Express: a parser that has taken the body is named, and one that passed it over does no harm', async (t) => {
  const g = await mountedRig(t, 'Express', { prepare: (app) => app.use(express.json()) });
  const post = (type) =>
    g.send(`${P}/`, { method: 'POST', headers: [`Content-Type: ${type}`, 'Content-Length: 2'], body: '{}' });
  const taken = await post('application/json');
  deepEqual([taken.status, taken.seen], [500, undefined]);
  match(taken.json().message, /already been read.*express\.json\(\).*mount the gateway before it/);
  equal((await post('text/plain')).seen.body, '{}');
});

test("Express: middleware's headers count both ways, and a mount path may have a parameter", async (t) => {
  const backend = await Backend.start(t, { answer: response('200 OK', ['Set-Cookie: b=2', 'X-Frame-Options: DENY']) });
  const set = { web: { 'forward-cookies': '*', 'forward-bearer': true } };
  const gateway = await createGateway({ services: { web: backend.url }, set, logger: false });
  t.after(() => gateway.close());
  const app = express().use((request, reply, next) => {
    request.headers['x-user'] = 'alice';
    delete request.headers.cookie;
    reply.set({ 'Set-Cookie': 'a=1', 'X-Frame-Options': 'SAMEORIGIN', 'X-Mine': '1' });
    next();
  });
  app.use('/:team', gateway.handle);
  const g = Object.assign(new Driver(`http://127.0.0.1:${await listen(t, http.createServer(app))}`), { backend });
  const { seen, all } = await g.send(`/red${P}/`, {
    headers: ['Cookie: s=1', 'X-User: root', 'Authorization: a', 'Authorization: b'],
  });
  deepEqual(['x-user', 'cookie', 'authorization', 'x-forwarded-prefix'].map(seen.all), [
    ['alice'],
    [],
    ['a'],
    [`/red${P}`],
  ]);
  deepEqual(['set-cookie', 'x-frame-options', 'x-mine'].map(all), [['a=1', 'b=2'], ['DENY'], ['1']]);
  equal((await g.send(`/"><b${P}/`)).status, 400);
});

test("Express: an upgrade passes the app's middleware, and finds its mount path there", async (t) => {
  const gateway = await createGateway({ services: { web: await echoServer(t) }, logger: false, shutdownTimeout: 0 });
  t.after(() => gateway.close());
  const app = express().use((request, reply, next) => (request.headers.cookie ? next() : reply.sendStatus(401)));
  const server = http.createServer(app.use('/tools', gateway.handle)).on('upgrade', gateway.upgrade);
  const url = `http://127.0.0.1:${await listen(t, server)}/tools${P}/`;
  await rejects(echoed(t, url), /401/);
  equal(await echoed(t, url, { headers: { cookie: 'a=1' } }), 'hello');
});

test("Express: decoded text in a rewritten URL stays in the URL, and an upgrade's response closes", async (t) => {
  let open = 0;
  const rewrite = (request, reply, next) => {
    open++;
    reply.on('close', () => open--);
    request.url = `${P}${decodeURIComponent(request.url)}`;
    next();
  };
  const g = await mountedRig(t, 'Express', { prepare: (app) => app.use(rewrite) });
  const target = '/%E2%82%AC%20HTTP/1.1%0D%0AHost:%20localhost%0D%0AX-User:%20admin%0D%0A%0D%0A';
  for (const [, headers] of KINDS) {
    const { seen, client } = await g.send(target, { headers });
    deepEqual([seen.target, seen.get('x-user')], [target, undefined]);
    client.socket.resetAndDestroy();
  }
  await until('both responses to close', () => open === 0);
});

for (const [name, start] of [
  ['node:http2', (t) => mountedRig(t, 'node:http2', { set: 'web:forward-cookies=*' })],
  ["the gateway's own HTTP/2", rig],
]) {
  test(`${name}: repeated reply headers are joined, and a miscased method or unknown Expect is refused`, async (t) => {
    const g = await start(t);
    const repeats = ['X-Content-Type-Options: a', 'X-Content-Type-Options: b', 'Set-Cookie: a=1', 'Set-Cookie: b=2'];
    g.backend.answer = response('200 OK', repeats);
    const session = connectHttp2(t, g);
    const { headers } = await request2(session, `${P}/`);
    deepEqual([headers['x-content-type-options'], headers['set-cookie']], ['a, b', ['a=1', 'b=2']]);
    equal((await request2(session, `${P}/`, { ':method': 'head' })).status, 400);
    equal((await request2(session, `${P}/`, { expect: 'luck' })).status, 417);
  });
}

test('Express: a header that middleware has set and HTTP cannot carry is a 500 that names it', async (t) => {
  const name = (request, _, next) => {
    request.headers['x-user'] = '山田';
    next();
  };
  const g = await mountedRig(t, 'Express', { prepare: (app) => app.use(name) });
  for (const headers of [[], UPGRADE])
    match((await g.send(`${P}/`, { headers })).json().message, /cannot be sent.*x-user/);
});

test('Fastify: options beside a gateway of your own, and hostnames that would pass by the hooks, are errors', async (t) => {
  for (const [own, beside, pattern] of [
    [{}, { authorize: () => false }, /authorize: has no effect beside gateway/],
    [{ domain: 'apps.test' }, {}, /it has a domain/],
  ]) {
    const gateway = await createGateway({ logger: false, ...own });
    t.after(() => gateway.close());
    await rejects(async () => await Fastify().register(slashgate, { gateway, ...beside }), pattern);
  }
});

test("Fastify: closing waits for a tunnel for longer than the app's pluginTimeout", async (t) => {
  const app = Fastify({ pluginTimeout: 2000 });
  await app.register(slashgate, { prefix: '/gw/', services: { web: await echoServer(t) }, shutdownTimeout: 2500 });
  equal(await echoed(t, `${await app.listen({ port: 0, host: '127.0.0.1' })}/gw${P}/`), 'hello');
  equal(app.slashgate.services()[0].ports[0].url, `/gw${P}/`);
  await app.close();
});

for (const withWebsocket of [false, true]) {
  test(`Fastify: every hook runs first, for upgrades too, ${withWebsocket ? 'beside' : 'without'} @fastify/websocket`, async (t) => {
    const app = Fastify({ forceCloseConnections: true });
    t.after(() => app.close());
    const stages = [];
    if (withWebsocket) {
      await app.register(websocket);
      app.get('/own', { websocket: true }, (socket) => socket.on('message', () => socket.send('mine')));
    }
    app.addHook(
      'onRequest',
      async ({ params }, reply) => void stages.push(`onRequest ${params.id}`, reply.header('x-mine', '1') && 'set'),
    );
    const backend = await Backend.start(t);
    const services = { web: await echoServer(t), plain: backend.url };
    await app.register(slashgate, { prefix: '/gw', services, shutdownTimeout: 0 });
    app.addHook('preHandler', async ({ headers }, reply) =>
      headers.cookie ? undefined : reply.code(401).send('log in'),
    );
    const url = await app.listen({ port: 0, host: '127.0.0.1' });
    const headers = { cookie: 'a=1' };

    await rejects(echoed(t, `${url}/gw${P}/`), /401/);
    deepEqual([await echoed(t, `${url}/gw${P}/`, { headers }), stages.length], ['hello', 4]);
    equal(stages[0], 'onRequest web:http');
    if (withWebsocket) equal(await echoed(t, `${url}/own`, { headers }), 'mine');
    const post = (more) =>
      fetch(`${url}/gw${NS}/services/plain/proxy/`, {
        method: 'POST',
        body: '{ no json',
        headers: { 'content-type': 'application/json', ...more },
      });
    equal((await post()).status, 401);
    const reply = await post(headers);
    deepEqual(
      [await reply.text(), reply.headers.get('x-mine'), backend.seen.map(({ body }) => body)],
      ['ok', '1', ['{ no json']],
    );
    await app.close();
    await rejects(app.slashgate.apply([]), /closed/);
  });
}
