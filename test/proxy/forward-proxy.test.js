// `slashgate proxy` as an HTTP and SOCKS5 proxy, against a scripted API server.
import { deepEqual, equal, match, ok } from 'node:assert/strict';
import { once } from 'node:events';
import http from 'node:http';
import http2 from 'node:http2';
import https from 'node:https';
import net from 'node:net';
import { join } from 'node:path';
import { test } from 'node:test';
import { setTimeout as sleep } from 'node:timers/promises';
import { promisify } from 'node:util';
import { runInNewContext } from 'node:vm';
import { WebSocket, WebSocketServer } from 'ws';
import { memoryLimitsOf } from '../../dist/model/memory.js';
import { carriedBy } from '../../dist/proxy/cluster/first-bytes.js';
import { Listener } from '../../dist/server/listener.js';
import { authority } from '../support/certificates.js';
import { launch, MAIN, run } from '../support/cli.js';
import { clusterService, slice } from '../support/control-plane.js';
import { FakeCluster } from '../support/fake-cluster.js';
import { grpcBackend, loadGrpc, request2 } from '../support/http2.js';
import { needing } from '../support/programs.js';
import { needsRedis, redis } from '../support/redis.js';
import { tempFile, tempFolder } from '../support/rig.js';
import { Backend, closedPort, listen, Peer, requestHead, until } from '../support/wire.js';

const ADMIN = ['--admin-listen', '127.0.0.1:0'];
const CHROME = 'User-Agent: Mozilla/5.0 (X11) Chrome/140';
const FOREIGN = 'Origin: http://evil.test';
const TCP = { port: { name: 'tcp', port: 7000 } };

const tcpServer = (t, serve) =>
  listen(
    t,
    net.createServer({ allowHalfOpen: true }, (socket) => serve(socket.on('error', () => {}))),
  );
const echoServer = (t) => tcpServer(t, (socket) => socket.pipe(socket));
const untilText = (client, text) => until(JSON.stringify(text), () => client.text.includes(text));
const socksRequest = (host, port) =>
  `\x05\x01\x00\x03${String.fromCharCode(host.length)}${host}${String.fromCharCode(port >> 8, port & 255)}`;

/** Each opens a tunnel, and resolves to its client with the proxy's answer as `code`. `early` goes with the request. */
const OPENERS = {
  async CONNECT(g, target, { early = '', headers = [], client = g.connect() } = {}) {
    client.write(requestHead('CONNECT', target, headers) + early);
    const [head, code] = await until('the answer', () => /^HTTP\/1\.1 (\d+).*?\r\n\r\n/s.exec(client.text));
    return Object.assign(client, { code: Number(code), isOpen: code === '200', text: client.text.slice(head.length) });
  },
  async SOCKS(g, target, { early = '', client = g.connect() } = {}) {
    const [host, port] = target.split(':');
    client.write(`\x05\x02\x02\x00${socksRequest(host, Number(port))}${early}`);
    await until('the answer', () => client.text.length >= 12);
    const code = client.text.charCodeAt(3);
    return Object.assign(client, { code, isOpen: code === 0, text: client.text.slice(12) });
  },
};
const { CONNECT, SOCKS } = OPENERS;
const codesFor = async (g, target) => [(await CONNECT(g, target)).code, (await SOCKS(g, target)).code];
const get = (g, url, ...headers) => g.send(url, { host: new URL(url).host, headers });
const untilRefusal = (g, pattern) =>
  until(`an event like ${pattern}`, () => g.said('TunnelRefused').some((message) => pattern.test(message)));

async function bareTunnel(g, target) {
  const socket = net.connect(g.port, '127.0.0.1');
  socket.write(requestHead('CONNECT', target, []));
  await once(socket, 'data');
  return socket;
}

async function echoes(client, text = 'ping') {
  client.write(text);
  await untilText(client, text);
}

async function start(t, flags = [], launcher = 'proxyHere') {
  const [cluster, backend, echo] = [await FakeCluster.start(t), await Backend.start(t), await echoServer(t)];
  cluster.deploy('web', [backend.port]);
  cluster.deploy('cart', [backend.port], { namespace: 'shop' });
  cluster.deploy('echo', [echo], TCP);
  cluster.deploy('mysql', [echo], { port: { name: 'main', port: 3306 } });
  return { cluster, backend, echo, g: await cluster[launcher](t, flags, backend) };
}

test('with the default filters', async (t) => {
  const { grpc, Echo } = loadGrpc();
  const local = await tcpServer(t, (socket) =>
    socket.on('data', () => {}).on('end', () => socket.end('after the end')),
  );
  const endpoints = ['--endpoint', `local=${local}`, '--endpoint', `down=${await closedPort()}`];
  const { cluster, backend, echo, g } = await start(t, [...ADMIN, '--access-log', ...endpoints], 'proxy');
  const greeter = await tcpServer(t, (socket) => socket.write('hello\n') && socket.pipe(socket));
  const named = (name) => tcpServer(t, (socket) => socket.end(name));
  const issuer = await authority();
  const secure = https.createServer(await issuer.issue(['vault.shop']), (_, reply) => reply.end('secret'));
  cluster.deploy('vault', [await listen(t, secure)], { namespace: 'shop', port: { name: 'tls', port: 443 } });
  cluster.deploy('db', [await named('first'), await named('second')], TCP);
  cluster.deploy('greeter', [greeter], TCP);
  cluster.deploy('half', [await closedPort(), echo], TCP);
  for (const name of ['local', 'down']) cluster.deploy(name, [echo], TCP);
  cluster.add(clusterService('kubernetes', { ports: [{ name: 'https', port: 443 }] }));
  cluster.add(clusterService('outside', { type: 'ExternalName', externalName: 'localhost' }));
  cluster.add(clusterService('byhand'));
  cluster.add(slice('byhand', backend.port, [['127.0.0.1']]));
  const deploy = async (name, ports, options) => {
    cluster.deploy(name, ports, options);
    const isReady = async () => (await g.metric(`slashgate_endpoints{namespace="default",service="${name}"}`)) > 0;
    await until(`${name} to be known`, isReady);
  };

  await t.test("every spelling of the cluster's DNS leads to the service", async () => {
    const spellings = [
      'web',
      'WEB.default',
      'cart.shop',
      'cart.shop.svc',
      'Cart.Shop.svc.cluster.local.',
      'cart-0.cart.shop',
    ];
    for (const host of [...spellings, 'cart.shop:80', 'cart.shop.localhost', 'web.localhost']) {
      const { seen } = await g.send(`http://${host}/api/v1/secrets?a`, { host });
      deepEqual([seen?.target, seen?.get('host')], ['/api/v1/secrets?a', host]);
    }
    match((await get(g, 'http://cart.shop:81/')).body, /its ports are http \(80\)/);
    equal((await get(g, 'https://vault.shop/')).body, 'secret');
    for (const [name, answer] of [
      ['db-0.db', 'first'],
      ['db-1.db.default.svc.cluster.local', 'second'],
    ])
      for (const open of [CONNECT, SOCKS]) await untilText(await open(g, `${name}:7000`), answer);
    await echoes(await SOCKS(g, 'echo.default.localhost:7000'));
  });

  await t.test('a hostname without a namespace is in the context, or says which names exist', async () => {
    equal((await g.send('/a', { host: `web.localhost:${g.port}` })).seen.target, '/a');
    const { status, body } = await g.send('/', { host: 'wbe.localhost' });
    deepEqual([status, /it has byhand, db, down/.test(body)], [404, true]);
    const tab = ['Sec-Fetch-Site: none', 'Sec-Fetch-Mode: navigate', 'Sec-Fetch-Dest: document'];
    const reply = await g.send('/a', { host: `web.localhost:${g.port}`, headers: tab });
    match(reply.get('location'), /^http:\/\/web\.default\.in\.c-\w+\.localhost:\d+\/a$/);
  });

  await t.test('nothing leads to the API, the proxy or another host, and stray names start no watch', async () => {
    const before = backend.peers.length;
    const hosts = ['example.test', 'www.example.test', 'a.b.c.test', 'nosuch', 'cart', 'echo-0.db', 'kubernetes'];
    const own = [`localhost:${g.port}`, `127.0.0.1:${g.port}`, cluster.host, backend.address];
    for (const target of [...own, ...[...hosts, 'kubernetes.default.svc'].map((host) => `${host}:443`)])
      deepEqual(await codesFor(g, target), [403, 2], target);
    for (const host of [...hosts, 'kubernetes.default:443', 'kubernetes.default.localhost', backend.address])
      equal((await get(g, `http://${host}/api/v1/secrets`)).status, 403, host);
    for (const host of ['nosuch.shop.svc', 'web.nowhere.svc', 'echo-0.db.default.svc'])
      deepEqual(await codesFor(g, `${host}:80`), [404, 4], host);
    for (const target of ['outside:80', 'byhand:80', 'web:81', 'down:7000'])
      deepEqual(await codesFor(g, target), [503, 5], target);
    equal((await g.send('/', { host: 'cart.shop' })).status, 403, 'a site can rebind such a name to the proxy');
    deepEqual([cluster.seen, backend.peers.length], [[], before]);
    const followed = cluster.lists.filter((path) => path.endsWith('/pods'));
    deepEqual(followed, ['/api/v1/namespaces/default/pods', '/api/v1/namespaces/shop/pods']);
  });

  await t.test('a malformed handshake gets the answer that its protocol has', async () => {
    for (const target of ['web', 'web:0', 'web:65536', ':80', 'a/b:80', '/'])
      equal((await CONNECT(g, target)).code, 400);
    equal((await CONNECT(g, 'web:80', { headers: ['Content-Length: 2'], early: 'ab' })).code, 400);
    for (const [sent, answer] of [
      ['\x05\x01\x01', '\x05\xff'],
      ['\x05\x01\x00\x05\x02\x00\x01', '\x05\x00\x05\x07'],
      ['\x05\x01\x00\x05\x01\x00\x09', '\x05\x00\x05\x08'],
      [`\x05\x01\x00\x05\x01\x00\x04${'\0'.repeat(15)}\x01\0P`, '\x05\x00\x05\x02'],
      [`\x05\x01\x00${socksRequest('a\r\nb', 80)}`, '\x05\x00\x05\x01'],
      [`\x05\x01\x00${socksRequest('', 80)}`, '\x05\x00\x05\x01'],
    ]) {
      const client = g.connect();
      client.write(sent);
      await client.untilClosed();
      equal(client.text.slice(0, 4), answer);
    }
    const slow = g.connect({ noDelay: true });
    for (const byte of `\x05\x01\x00${socksRequest('echo', 7000)}hi`) await sleep(1, slow.write(byte));
    await untilText(slow, 'hi');
  });

  for (const [way, open] of Object.entries(OPENERS)) {
    await t.test(`${way}: bytes pass, whoever speaks first, and a half-close reaches --endpoint`, async () => {
      await untilText(await open(g, 'echo:7000', { early: '\0early' }), '\0early');
      const greeted = await open(g, 'greeter:7000');
      await untilText(greeted, 'hello\n');
      await echoes(greeted, 'GET key\r\n');
      for (const early of ['', 'GET', 'data']) {
        const client = await open(g, 'local:7000');
        client.socket.end(early);
        await untilText(client, 'after the end');
        await client.untilClosed();
        equal(client.error, undefined);
      }
    });

    await t.test(`${way}: HTTP inside meets the guard and stays with its target, however it is sent`, async () => {
      const client = await open(g, 'cart.shop:80');
      const inside = (target, options) => g.open(target, { client, ...options });
      inside('/.slashgate/api/v1/requests');
      inside(`http://localhost:${g.port}/version`);
      inside('/', { host: 'cart.shop', method: 'POST', headers: [FOREIGN] });
      inside('web:80', { method: 'CONNECT' });
      await client.untilClosed();
      deepEqual(
        client.replies().map(({ status }) => status),
        [200, 200, 403, 405],
      );
      for (const path of ['/version', '/.slashgate/api/v1/requests']) ok(backend.hits(path).length > 0, path);
      deepEqual(cluster.seen, []);

      const head = (path) => requestHead('GET', path, ['Host: greeter:7000', FOREIGN]);
      for (const pieces of [
        ['\r\n', ...head('/')],
        [`GET /${'a'.repeat(9000)}`, head('').slice(4)],
      ]) {
        const late = await open(g, 'greeter:7000');
        await untilText(late, 'hello\n');
        late.socket.setNoDelay();
        for (const piece of pieces) await sleep(1, late.write(piece));
        await untilText(late, 'HTTP/1.1 403');
      }
    });

    await t.test(`${way}: a pod that refuses is passed over, also after the client has begun`, async () => {
      await deploy(`late-${way.toLowerCase()}`, [echo, echo], TCP);
      const target = `late-${way.toLowerCase()}:7000`;
      for (let i = 0; i < 2; i++) await echoes(await open(g, 'half:7000'));
      let refusals = 0;
      cluster.onForward = (forward) => refusals++ === 0 && forward.once('data', () => forward.refuse());
      await echoes(await open(g, target));
      await deploy(`ended-${way.toLowerCase()}`, [echo, echo], TCP);
      refusals = 0;
      cluster.onForward = (forward) => refusals++ === 0 && forward.once('end', () => forward.refuse());
      const ended = await open(g, `ended-${way.toLowerCase()}:7000`);
      ended.socket.end('once');
      await ended.untilClosed();
      equal(ended.text, 'once');
      cluster.onForward = (forward) => forward.once('data', () => forward.refuse());
      const client = await open(g, target, { early: 'ping' });
      await client.untilClosed();
      cluster.onForward = () => false;
      equal(client.text, '');
      await untilRefusal(g, new RegExp(`"${target}".*connection refused`));
    });
  }

  await t.test('new connections follow a rollout, and a slow reader holds the sender back', async () => {
    await deploy('rolled', [await named('old')], TCP);
    await untilText(await SOCKS(g, 'rolled:7000'), 'old');
    cluster.move('rolled-0', undefined);
    await cluster.cutTunnels();
    await until('a refusal', async () => (await CONNECT(g, 'rolled:7000')).code === 503);
    let sender;
    cluster.move('rolled-0', await tcpServer(t, (socket) => (sender = socket)));
    const socket = net.connect(g.port, '127.0.0.1');
    socket.write(requestHead('CONNECT', 'rolled:7000', []));
    await until('the new pod', () => sender);
    const piece = Buffer.alloc(1 << 20);
    let sent = 0;
    for (let flows = true; flows && sent < 128; sent++)
      flows = await Promise.race([new Promise((done) => sender.write(piece, () => done(true))), sleep(300)]);
    ok(sent < 128);
    sender.end();
    let received = 0;
    for await (const chunk of socket) received += chunk.length;
    equal(received - 'HTTP/1.1 200 Connection established\r\n\r\n'.length, sent << 20);
  });

  await t.test('a browser is sent to the hostname, and gets no bytes through', async () => {
    const before = backend.seen.length;
    for (const headers of [[CHROME], [CHROME, 'Origin: http://cart.shop'], ['Upgrade-Insecure-Requests: 1']]) {
      const direct = await get(g, 'http://cart.shop//a?b', ...headers);
      const inside = await g.send('//a?b', { client: await SOCKS(g, 'cart.shop:80'), host: 'cart.shop', headers });
      for (const reply of [direct, inside]) equal(reply.get('location'), `http://80.cart.shop.localhost:${g.port}/a?b`);
    }
    for (const origin of [FOREIGN, 'Origin: null'])
      equal((await get(g, 'http://cart.shop/', CHROME, origin)).status, 403);
    equal(backend.seen.length, before);
    const client = await CONNECT(g, 'echo:7000', { headers: [CHROME], early: '\0\x03turn' });
    await client.untilClosed();
    equal(client.text, '');
    await untilRefusal(g, /only plain HTTP, since it came from a browser/);
  });

  await t.test("the PAC file sends only the cluster's names here", async () => {
    cluster.add(clusterService('a");alert(1);("'));
    const { body, get: header } = await g.send('/proxy.pac');
    deepEqual([header('x-content-type-options'), body.includes('alert')], ['nosniff', false]);
    const find = runInNewContext(`${body}; FindProxyForURL`, { dnsDomainIs: (host, end) => host.endsWith(end) });
    const wayTo = (url) => find(url, new URL(url).hostname);
    const ours = [
      'web',
      'Cart.shop.',
      'web.default:81',
      'new.ns.svc',
      'a.b.c.svc.cluster.local',
      `a.b.localhost:${g.port}`,
    ];
    for (const host of ours)
      for (const scheme of ['http', 'ws']) equal(wayTo(`${scheme}://${host}/a:1/`), `PROXY ${g.host}`, host);
    for (const host of ['cart', 'web.shop', 'www.cart.shop', 'outside', 'constructor', 'app.localhost:3000', g.host])
      equal(wayTo(`http://${host}/`), 'DIRECT', host);
    equal(wayTo('https://cart.shop/'), 'DIRECT');
    equal((await g.send('/proxy.pac', { headers: ['Sec-Fetch-Site: cross-site'] })).status, 403);
  });

  await t.test('curl, in each of its ways', needing('curl'), async () => {
    const curl = (...args) =>
      run(t, ['curl', '-sS', '--noproxy', '', '--cacert', tempFile(t, 'ca', issuer.cert), ...args]);
    for (const way of [['-x'], ['-p', '-x'], ['--socks5-hostname']]) {
      equal((await curl(...way, g.host, 'http://cart.shop/')).out, 'ok');
      equal((await curl(...way, g.host, 'https://vault.shop/')).out, 'secret');
    }
    match((await curl('--socks5', g.host, backend.url)).err, /SOCKS5.*\(2\)/);
    await untilRefusal(g, /"127\.0\.0\.1".*socks5h/);
  });

  await t.test('HTTP/2 in a tunnel stays HTTP/2', async () => {
    const server = http2.createServer((request, reply) => reply.end(request.httpVersion));
    const port = await listen(t, server);
    for (const [name, appProtocol] of [['h2'], ['declared', 'http']]) {
      await deploy(name, [port], { port: { ...TCP.port, appProtocol } });
      const socket = await bareTunnel(g, `${name}:7000`);
      const session = http2.connect(`http://${name}:7000`, { createConnection: () => socket });
      const { body } = await request2(session, '/');
      session.destroy();
      equal(body, '2.0');
    }
  });

  await t.test("by the cluster's name, headers pass both ways as they would in the cluster", async () => {
    const claims = ['X-Forwarded-Proto: https', 'Forwarded: for=192.0.2.7'];
    const answered = ['Location: https://cart.shop.svc.cluster.local/login', 'Set-Cookie: a=b; Domain=shop.svc'];
    const answer = `HTTP/1.1 302 Found\r\n${answered.join('\r\n')}\r\nContent-Length: 0\r\n\r\n`;
    const options = { host: 'cart.shop', answer, headers: [...claims, 'Proxy-Authorization: Basic YTpi'] };
    for (const reply of [
      await g.send('http://cart.shop/', options),
      await g.send('/', { ...options, client: await SOCKS(g, 'cart.shop:80') }),
    ]) {
      deepEqual([`Location: ${reply.get('location')}`, `Set-Cookie: ${reply.get('set-cookie')}`], answered);
      const names = ['x-forwarded-proto', 'forwarded', 'x-forwarded-for', 'x-forwarded-uri', 'proxy-authorization'];
      deepEqual(names.map(reply.seen.get), ['https', 'for=192.0.2.7', undefined, undefined, undefined]);
    }
    const underHostname = await g.send('/', { ...options, host: 'cart.shop.localhost' });
    deepEqual([underHostname.get('location'), underHostname.seen.get('x-forwarded-proto')], ['/login', 'http']);
  });

  await t.test("a tunnel's requests stay with one pod while it answers, and tunnels take turns", async () => {
    const servers = ['a', 'b'].map((name) => http.createServer((_, reply) => reply.end(name)));
    await deploy('pair', [await listen(t, servers[0]), await listen(t, servers[1])]);
    const ask = async (client) => {
      client.text = '';
      return (await g.send('/', { client })).body;
    };
    const answers = [];
    let client;
    for (const open of [CONNECT, SOCKS]) {
      client = await open(g, 'pair:80');
      answers.push((await ask(client)) + (await ask(client)));
    }
    deepEqual(answers.toSorted(), ['aa', 'bb']);
    servers[answers[1] === 'aa' ? 0 : 1].close().closeAllConnections();
    equal(await ask(client), answers[0][0]);
  });

  await t.test('Redis', needsRedis, async () => {
    await deploy('redis', [(await redis(t, [])).port], { port: { name: 'redis', port: 6379 } });
    const client = await SOCKS(g, 'redis:6379', { early: '*2\r\n$4\r\nAUTH\r\n$9\r\npass/word\r\n' });
    client.write('SET a b\r\nGET a\r\n');
    await untilText(client, '+OK\r\n+OK\r\n$1\r\nb\r\n');
  });

  await t.test('a WebSocket and gRPC, through CONNECT', async () => {
    const server = new WebSocketServer({ host: '127.0.0.1', port: 0 });
    t.after(() => server.close());
    await once(
      server.on('connection', (socket) => socket.on('message', (data) => socket.send(data))),
      'listening',
    );
    await deploy('chat', [server.address().port]);
    const socket = await bareTunnel(g, 'chat:80');
    const chat = new WebSocket('ws://chat/', { createConnection: () => socket });
    await once(chat, 'open');
    chat.send('hello');
    equal(`${await once(chat, 'message')}`, 'hello,true');
    chat.terminate();

    await deploy('rpc', [Number(new URL(await grpcBackend(t)).port)], TCP);
    process.env.grpc_proxy = g.url;
    const client = new Echo('rpc.default:7000', grpc.credentials.createInsecure());
    delete process.env.grpc_proxy;
    equal((await promisify(client.Say).call(client, { text: 'hi' })).text, 'hi');
    client.close();
    await g.child.untilOutput(/"path":"\/test.Echo\/Say","namespace":"default","service":"rpc"/);
  });

  await t.test('a tunnel is logged and counted, leaves nothing behind, and ends at shutdown', async () => {
    await g.child.untilOutput(/"CONNECT","host":"echo:7000".*"service":"echo","status":200,"endpoint"/);
    ok((await g.metric('slashgate_tunnels_open')) > 0);
    for (const client of g.clients) client.socket.destroy();
    await g.untilAtRest();
    const [busy, silent, greeting] = [await SOCKS(g, 'echo:7000'), await CONNECT(g, 'echo:7000'), g.connect()];
    await echoes(busy);
    greeting.write('\x05\x01\x00');
    await untilText(greeting, '\x05\x00');
    equal(await g.metric('slashgate_connections_open'), 3);
    g.child.kill('SIGTERM');
    equal(await g.child.ended, 0);
    await Promise.all([busy, silent, greeting].map((client) => client.untilClosed()));
    ok(!g.child.err.includes('"level":"error"'), g.child.err);
  });
});

test('a request is not sent on from a tunnel that has ended, where its reply could not arrive', async (t) => {
  const received = [];
  const port = await tcpServer(t, (socket) => socket.end().on('data', (data) => received.push(`${data}`)));
  const { g } = await start(t, [...ADMIN, '--endpoint', `web=${port}`]);
  const client = await SOCKS(g, 'web:80');
  await until('the end', () => client.socket.readableEnded);
  g.open('/pay', { client, method: 'POST' });
  await until('the tunnel to close', async () => (await g.metric('slashgate_connections_open')) === 0);
  const { items } = (await g.send('/.slashgate/api/v1/requests')).json();
  deepEqual([items.map(({ method }) => method), received], [['CONNECT'], []]);
});

test('tunnels of every kind count toward --max-connections, and free their places', async (t) => {
  const { g } = await start(t, [...ADMIN, '--max-connections=3']);
  const tunnels = [await SOCKS(g, 'echo:7000'), await CONNECT(g, 'echo:7000'), await SOCKS(g, 'web:80')];
  await echoes(tunnels[0]);
  equal((await g.send('/', { client: tunnels[2] })).status, 200);
  equal((await CONNECT(g, 'echo:7000')).code, 503);
  equal((await SOCKS(g, 'echo:7000')).isOpen, false);
  await echoes(tunnels[1]);
  for (const { socket } of g.clients) socket.destroy();
  await g.untilAtRest();
  await until('the places', async () => (await g.metric('slashgate_connections_open')) === 0);
  await echoes(await SOCKS(g, 'echo:7000'));
});

test('with narrowed filters a tunnel carries only HTTP, which they judge', async (t) => {
  const { cluster, g } = await start(t, ['--reject-paths=/admin,/cart:', '--reject-methods=DELETE']);
  for (const open of [CONNECT, SOCKS]) {
    const statusOf = async (path, method) => (await g.send(path, { method, client: await open(g, 'web:80') })).status;
    deepEqual([await statusOf('/'), await statusOf('/%61dmin'), await statusOf('/', 'DELETE')], [200, 403, 403]);
    const client = await open(g, 'echo:7000', { early: 'harmless\r\nDELETE /admin HTTP/1.1\r\n\r\n' });
    await client.untilClosed();
    equal(client.text, '');
  }
  deepEqual(await codesFor(g, 'mysql:3306'), [403, 2]);
  ok(!cluster.forwards.includes('echo-0'));
  equal((await get(g, 'http://web/admin')).status, 403);
  await untilRefusal(g, /"echo:7000".*filters/);
  ok(!(await g.send('/proxy.pac')).body.includes('cart'));
  ok(!(await get(g, 'http://nosuch.shop.svc/')).body.includes('cart'));
});

test("with few rights, HTTP in a tunnel goes through the API server's proxy, and no outside name does", async (t) => {
  const { cluster, g } = await start(t);
  for (const what of ['portforward', 'unlisted', 'test']) cluster.forbidden.add(what);
  for (const target of ['web:80', 'app.unlisted.svc:80'])
    equal((await g.send('/a', { client: await SOCKS(g, target) })).body, 'from the API server');
  equal((await get(g, 'http://example.test/')).status, 403);
  deepEqual(
    cluster.seen.map(({ url }) => url),
    ['/api/v1/namespaces/default/services/web:http/proxy/a', '/api/v1/namespaces/unlisted/services/app:80/proxy/a'],
  );
  deepEqual(await codesFor(g, 'mysql:3306'), [403, 2]);
  await (await CONNECT(g, 'echo:7000', { early: 'ping' })).untilClosed();
  await untilRefusal(g, /may not use pods\/portforward/);
  const statuses = await Promise.all(Array.from({ length: 70 }, (_, i) => get(g, `http://a.n${i}/`)));
  ok(statuses.every(({ status }) => status === 403 || status === 429));
  ok(cluster.watching.every((path) => path.includes('/default/')));
});

test("an HTTP port that refuses port-forward is reached through the API server's proxy", async (t) => {
  const { cluster, g } = await start(t);
  cluster.move('web-0', await closedPort());
  equal((await g.send('/a', { client: await SOCKS(g, 'web:80') })).body, 'from the API server');
});

test('on a Unix socket, with -n, another cluster domain and a filter that is only looser', async (t) => {
  const [cluster, path] = [await FakeCluster.start(t), join(tempFolder(t), 'proxy.sock')];
  cluster.deploy('echo', [await echoServer(t)], { ...TCP, namespace: 'shop' });
  const flags = [
    '--kubeconfig',
    cluster.kubeconfig,
    '-u',
    path,
    '-n',
    'shop',
    '--reject-paths=^$',
    '--cluster-domain=Corp.Test',
  ];
  await launch(t, [process.execPath, MAIN, 'proxy', ...flags]).untilOutput(/Starting to serve/);
  await echoes(await CONNECT(null, 'echo:7000', { client: new Peer(net.connect(path)) }));
  await echoes(await SOCKS(null, 'echo.shop.svc.corp.test:7000', { client: new Peer(net.connect(path)) }));
});

test('a SOCKS handshake has a deadline, and serve speaks no SOCKS', async (t) => {
  const limits = {
    maxConnections: 1,
    maxConnectionsPerClient: 0,
    maxHeaderBytes: 1000,
    headerTimeoutMs: 500,
    maxStreams: 1,
    resetsPerSecond: 1,
    memory: memoryLimitsOf({ maxMemory: 2 ** 32, workers: 1 }, false),
  };
  for (const [isForwardProxy, answer] of [
    [true, '\x05\0'],
    [false, 'HTTP/1.1 400'],
  ]) {
    const listener = new Listener({ ...limits, isForwardProxy }, { recordRefusal() {} }, () => {});
    t.after(() => listener.close(0));
    const client = new Peer(net.connect(await listener.listen({ host: '127.0.0.1', port: 0 })));
    client.write('\x05\x01\x00\x05\x01');
    await client.untilClosed();
    equal(client.text.slice(0, 12), answer);
    await until('its place to be free', () => listener.openConnections === 0);
  }
});

test("no start of a request or of a browser's TLS is taken for bytes, and other protocols are not held up", () => {
  const of = (text) => carriedBy(Buffer.from(text, 'latin1'));
  const sized = (text) => String.fromCharCode(text.length >> 8, text.length & 255) + text;
  const hello = (extension, protocol) =>
    `\x16\x03\x01${sized(`\x01\0\0\0\x03\x03${'r'.repeat(32)}\0${sized('\x13\x01')}\x01\0${sized(`\0\x10${sized(protocol)}${extension}\0\0`)}`)}`;
  for (const [whole, expected] of [
    ['\r\nOPTIONS * HTTP/1', 'http'],
    ['GET /\xe4 HTTP/1', 'http'],
    ['PRI * HTTP/2', 'http'],
    [hello('\x3a\x3a', '\x08http/1.1'), "a browser's TLS"],
    [hello('\xfe\x0d', '\x08http/1.1'), "a browser's TLS"],
    [hello('\0\x17', '\x08http/1.1'), 'bytes'],
    [hello('\x3a\x3a', '\x0apostgresql'), 'bytes'],
  ]) {
    for (let length = 1; length < whole.length; length++) equal(of(whole.slice(0, length)), undefined);
    equal(of(whole), expected);
  }
  for (const text of ['PING', 'ruok', 'GET a\r\n', 'CONNECT {}\r\n', '\0\0\0\x08', '\x16\x03\0\0\x07\0', 'AMQP\0'])
    equal(of(text), 'bytes', text);
});
