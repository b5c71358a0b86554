// The proxy variables, with curl as the client. Hosts outside the cluster are loopback, or end at a mock proxy.
import { deepEqual, doesNotMatch, equal, match } from 'node:assert/strict';
import { once } from 'node:events';
import http from 'node:http';
import net from 'node:net';
import { test } from 'node:test';
import { WebSocket, WebSocketServer } from 'ws';
import { authority } from '../support/certificates.js';
import { run } from '../support/cli.js';
import { needing } from '../support/programs.js';
import { socksProxy } from '../support/proxies.js';
import { tempFile } from '../support/rig.js';
import { served, surround } from '../support/running.js';
import { Backend, listen, Peer, response, until } from '../support/wire.js';

async function started(t, env, refusals) {
  const objects = [
    served('web', [80]),
    served('api', [80], { namespace: 'data' }),
    { kind: 'Namespace', metadata: { name: 'data' } },
  ];
  const surroundings = await surround(t, objects, { target: null, proxyVariables: true, env, refusals });
  surroundings.cluster.onForward = (forward) =>
    forward.once('data', () => forward.send(response('200 OK', [], `${forward.name} ${forward.text.split('\r')[0]}`)));
  const curl = async (...args) => (await run(t, ['curl', '-s', ...args], { env: surroundings.env })).out;
  return Object.assign(surroundings, { curl });
}

test(
  "the cluster's names go to it, and all else to the company's proxy with its password",
  needing('curl'),
  async (t) => {
    const company = await Backend.start(t, {
      answer: (_, { method }) => response(method === 'CONNECT' ? '403 No' : '200 OK', [], 'company'),
    });
    const url = company.url.replace('//', '//me:p%40ss@');
    const { curl, cluster, env } = await started(t, {
      http_proxy: url,
      HTTPS_PROXY: url,
      NO_PROXY: '.svc,.corp.invalid',
    });
    equal(
      await curl('http://web//a?b', 'http://api.data.svc/', 'http://a.invalid/x'),
      'web-1 GET //a?b HTTP/1.1api-1.data GET / HTTP/1.1company',
    );
    equal(await curl('-p', 'http://api.data/'), 'api-1.data GET / HTTP/1.1');
    equal(await curl('-w', '%{http_connect}', 'https://b.invalid/'), '403');
    match(await curl('http://none.data.svc/'), /the cluster has no "none.data.svc"/);
    match(await curl('http://web:81/'), /web.default has no port 81; it has 80/);
    deepEqual(
      company.seen.map(({ line, get }) => [line, atob(get('proxy-authorization').slice(6))]),
      [
        ['GET http://a.invalid/x HTTP/1.1', 'me:p@ss'],
        ['CONNECT b.invalid:443 HTTP/1.1', 'me:p@ss'],
      ],
    );
    doesNotMatch(cluster.urls.join(), /invalid/);
    equal(env.no_proxy, '.corp.invalid,localhost,127.0.0.1,::1,127.0.0.0/8');
    doesNotMatch(cluster.forwards.map(({ text }) => text).join(), /proxy-/i);
  },
);

test('ALL_PROXY still leads to a SOCKS proxy', needing('curl'), async (t) => {
  const [backend, asked] = [await Backend.start(t), []];
  const port = await socksProxy(t, {
    upstream: { host: '127.0.0.1', port: backend.port },
    note: (target) => asked.push(target),
  });
  const { curl } = await started(t, { ALL_PROXY: `socks5h://127.0.0.1:${port}` });
  deepEqual(
    [await curl('http://a.invalid/'), await curl('-p', 'http://b.invalid:81/'), asked],
    ['ok', 'ok', ['a.invalid:80', 'b.invalid:81']],
  );
});

test('without a proxy it goes direct, with bodies, cut replies and upgrades', async (t) => {
  const { env } = await started(t, {});
  const port = Number(new URL(env.HTTP_PROXY).port);
  const backend = await Backend.start(t, {
    answer: (peer, { target, body }) =>
      target === '/cut'
        ? peer.socket.end('HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n1\r\nx\r\n')
        : response('200 OK', [], body),
  });
  const client = new Peer(net.connect(port, '127.0.0.1'));
  client.write(`DELETE ${backend.url} HTTP/1.1\r\nHost: x\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nhi\r\n0\r\n\r\n`);
  await until('the reply', () => client.reply()?.complete);
  client.write(`GET ${backend.url}/cut HTTP/1.1\r\nHost: x\r\n\r\n`);
  await client.untilClosed();
  deepEqual(
    client.replies().map(({ body, complete }) => complete && body),
    ['hi', false],
  );

  const server = http.createServer();
  new WebSocketServer({ server }).on('connection', (socket) => socket.send('hello'));
  const target = `http://127.0.0.1:${await listen(t, server)}/`;
  const finishRequest = (request) => Object.assign(request, { path: target }).end();
  const socket = new WebSocket(`ws://127.0.0.1:${port}`, { finishRequest });
  equal(`${(await once(socket, 'message'))[0]}`, 'hello');
  socket.terminate();
});

test('other hosts do not depend on rights in the cluster', needing('curl'), async (t) => {
  const company = await Backend.start(t);
  const refusals = { 'get services': 403, 'list services': 403, 'list namespaces': 403 };
  const { curl, cluster } = await started(t, { http_proxy: company.url }, refusals);
  equal(await curl('http://a.invalid/', 'http://intranet/'), 'okok');
  doesNotMatch(cluster.urls.join(), /invalid/);
  match(await curl('http://web.default.svc/'), /you need the right to get services/);
});

test('a client that leaves TLS to the proxy is served, and the certificate is checked', async (t) => {
  const [trusted, unknown] = [await authority(), await authority()];
  process.env.SSL_CERT_FILE = tempFile(t, 'ca.crt', trusted.cert);
  const { env } = await started(t, {});
  const statusWith = async (secure) => {
    const client = new Peer(net.connect(Number(new URL(env.HTTPS_PROXY).port), '127.0.0.1'));
    client.write(`GET ${(await Backend.start(t, { secure })).url}/ HTTP/1.1\r\nHost: x\r\n\r\n`);
    return (await until('the reply', () => client.reply())).status;
  };
  const certificates = [await trusted.issue(), await trusted.issue(['other.invalid']), await unknown.issue()];
  deepEqual(await Promise.all(certificates.map(statusWith)), [200, 502, 502]);
});
