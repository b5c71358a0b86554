// How a port is spoken to when its manifest does not say.
import { deepEqual, equal, match } from 'node:assert/strict';
import http from 'node:http';
import http2 from 'node:http2';
import net from 'node:net';
import { test } from 'node:test';
import grpc from '@grpc/grpc-js';
import { service as HEALTH, HealthImplementation } from 'grpc-health-check';
import { protocolOfPortName } from '../../dist/model/protocol.js';
import { authority } from '../support/certificates.js';
import { slashgateHere } from '../support/cli.js';
import { clusterPod, clusterService, slice } from '../support/control-plane.js';
import { FakeCluster } from '../support/fake-cluster.js';
import { connectHttp2 } from '../support/http2.js';
import { list, NS, P, pod, rig, service, tempFile } from '../support/rig.js';
import { Backend, listen, until } from '../support/wire.js';

const certificate = await (await authority()).issue();
const named = (name, more) => service('web', { ports: [{ name, port: 80, targetPort: 'app', ...more }] });

async function grpcServer(t, credentials = grpc.ServerCredentials.createInsecure()) {
  const server = new grpc.Server();
  new HealthImplementation({ '': 'SERVING' }).addToServer(server);
  t.after(() => server.forceShutdown());
  return new Promise((resolve) => server.bindAsync('127.0.0.1:0', credentials, (_, port) => resolve(port)));
}

function healthThrough(t, g) {
  const Client = grpc.makeGenericClientConstructor(HEALTH, 'Health');
  const client = new Client(`127.0.0.1:${g.port}`, grpc.credentials.createInsecure(), {
    'grpc.default_authority': 'web.default.localhost',
  });
  t.after(() => client.close());
  return new Promise((resolve) =>
    client.Check({ service: '' }, (error, reply) => resolve(error?.details ?? reply.status)),
  );
}

test("a port's name suggests a protocol by Istio's convention", () => {
  const names = [
    'https',
    'https-metrics',
    'grpc',
    'grpc-api',
    'h2c',
    'http2-x',
    'grpc-web',
    'grpc-webhook',
    'httpsx',
    'my-https',
    'http',
  ];
  deepEqual(
    names.map((name) => protocolOfPortName(name)?.name),
    ['https', 'https', 'grpc', 'grpc', 'h2c', 'h2c', undefined, 'grpc', undefined, undefined, undefined],
  );
});

test('app-protocol outranks appProtocol, which outranks the name', async (t) => {
  const ports = [
    { name: 'https', port: 1 },
    { name: 'grpc', port: 2, appProtocol: 'http' },
    { name: 'a', port: 3, appProtocol: 'https' },
  ];
  const shown = async (annotation, options) => {
    const g = await rig(t, {
      objects: [service('web', { ports }, annotation && { 'slashgate/app-protocol': annotation })],
      ...options,
    });
    return (await g.admin(`/api/v1${NS}/services/web`)).ports
      .map(({ scheme, http2: two }) => scheme + (two ? '/2' : ''))
      .join(' ');
  };
  equal(await shown(undefined, { protocolFromPortNames: false }), 'http http https');
  equal(await shown(), 'https http https');
  equal(await shown('h2c, 3=http'), 'http/2 http/2 http');
  equal(
    await shown('h2c', { set: ['web:app-protocol=https=grpcs', 'web:app-protocol=2=https'] }),
    'https/2 https http/2',
  );
  for (const [value, pattern] of [
    ['tcp', /the protocols are http, /],
    ['rpc=grpc', /no port "rpc"; its ports are https \(1\)/],
  ]) {
    const file = tempFile(t, 'm.json', list([service('web', { ports })]));
    match((await slashgateHere(t, ['check', '-f', file, '--set', `web:app-protocol=${value}`])).err, pattern);
  }
});

test('a port named https stays plain where it leads to plain HTTP, as behind a balancer that ends TLS', async (t) => {
  const [plain, secure] = [await Backend.start(t), await Backend.start(t, { secure: certificate })];
  const ports = [
    { name: 'web', containerPort: plain.port },
    { name: 'http-alt', containerPort: plain.port },
    { name: 'tls', containerPort: secure.port },
  ];
  const cases = {
    'same-name': ['http', { http: 'web', https: 'web' }],
    'name-and-number': ['http', { ui: 'web', https: plain.port }],
    'named-http': ['http', { https: 'http-alt' }],
    apart: ['https', { http: 'web', https: 'tls' }],
    'both-tls': ['https', { 'https-b': 'tls', https: 'tls' }],
  };
  const services = Object.entries(cases).map(([name, [, targets]]) =>
    service(name, {
      selector: { app: 'web' },
      ports: Object.entries(targets).map(([port, targetPort], i) => ({ name: port, port: 443 + i, targetPort })),
    }),
  );
  const g = await rig(t, { objects: [...services, pod('a', 1, { ports })] });
  const { out } = await slashgateHere(t, ['check', '-f', g.file]);
  for (const [name, [scheme]] of Object.entries(cases)) {
    const path = `${NS}/services/${name}:https/proxy/`;
    equal((await g.send(path)).body, 'ok', name);
    match((await slashgateHere(t, ['explain', path, '-f', g.file])).out, new RegExp(`, over ${scheme}\n`));
    match(out, new RegExp(`${name} +https:44\\d +127.0.0.1:\\d+${scheme === 'https' ? ' \\(https\\)' : ''}\n`));
  }
  for (const port of ['web', 'tls']) equal((await g.send(`${NS}/pods/a:${port}/proxy/`)).body, 'ok', port);
});

test("a pod's own route goes by its port's name, unless a service says otherwise", async (t) => {
  const [plain, secure] = [await Backend.start(t), await Backend.start(t, { secure: certificate })];
  const podOf = (name, { port }) => pod(name, 1, { ports: [{ name: 'https', containerPort: port }] }, { app: name });
  const to = (name, ...ports) => service(name, { ports: ports.map((port) => ({ targetPort: 'https', ...port })) });
  const objects = [
    podOf('alone', secure),
    podOf('unnamed', secure),
    to('unnamed', { port: 1 }),
    podOf('declared', plain),
    to('declared', { port: 1, appProtocol: 'http' }),
    podOf('shared', plain),
    to('shared', { name: 'http', port: 1 }, { name: 'https', port: 2 }),
  ];
  const g = await rig(t, { objects });
  for (const name of ['alone', 'unnamed', 'declared', 'shared'])
    equal((await g.send(`${NS}/pods/${name}/proxy/`)).body, 'ok', name);
  const off = await rig(t, { objects: [podOf('alone', plain)], protocolFromPortNames: false });
  equal((await off.send(`${NS}/pods/alone/proxy/`)).body, 'ok');
});

test("in a cluster too, a shared https port stays plain, and a pod's route follows its service", async (t) => {
  const cluster = await FakeCluster.start(t);
  const [plain, secure] = [await Backend.start(t), await Backend.start(t, { secure: certificate })];
  cluster.deploy('tls', [secure.port], { port: { name: 'https' } });
  const ports = [
    { name: 'http', port: 80, targetPort: 8080 },
    { name: 'https', port: 443, targetPort: 8080 },
  ];
  const both = slice('web', 8080, [['192.0.2.99', 'web-0']]);
  both.ports = ports.map(({ name }) => ({ name, port: 8080 }));
  const objects = [clusterPod('web-0', '192.0.2.99', 8080), clusterService('web', { ports }), both];
  for (const object of [...objects, clusterService('idle', { ports })]) cluster.add(object);
  cluster.move('web-0', plain.port);
  const g = await cluster.proxyHere(t, [`--endpoint=idle:https=${plain.address}`]);
  for (const id of ['services/web:https', 'services/idle:https', 'pods/web-0', 'services/tls', 'pods/tls-0'])
    equal((await g.send(`/api/v1${NS}/${id}/proxy/`)).body, 'ok', id);
});

test('with the setting, the printed links of a TLS port work, and so does its pod', async (t) => {
  const backend = await Backend.start(t, { secure: certificate });
  const g = await rig(t, {
    objects: [named('https'), pod('a', backend.port)],
    set: 'web:app-protocol=https',
    workers: 2,
  });
  const [{ url, hostnameUrl }] = g.gateway.services()[0].ports;
  for (const { host, pathname } of [url, hostnameUrl, `${g.url}${NS}/pods/a/proxy/`].map((link) => new URL(link)))
    equal((await g.send(pathname, { host })).body, 'ok');
});

test('a gRPC call stays HTTP/2 on a port that declares nothing, and no other request does', async (t) => {
  const g = await rig(t, { objects: [named('api'), pod('a', await grpcServer(t))] });
  equal(await healthThrough(t, g), 'SERVING');
  const backend = await Backend.start(t);
  await g.save([named('http'), pod('a', backend.port)]);
  const session = connectHttp2(t, g);
  const post = (type) =>
    session
      .request({ ':method': 'POST', ':path': `${P}/${type}`, 'content-type': type })
      .end()
      .resume();
  for (const type of ['application/grpc-web', 'application/json']) await backend.untilHit(post(type) && `/${type}`);
  equal((await g.send(`${P}/`, { method: 'POST', headers: ['Content-Type: application/grpc'] })).status, 200);
  await g.save([named('http', { appProtocol: 'http' }), pod('a', backend.port)]);
  await backend.untilHit(post('application/grpc+proto') && '/application/grpc+proto');
});

test("probes and hooks follow a port's h2c or grpcs, and keep HTTP/1.1 on a grpc one", async (t) => {
  const container = {
    readinessProbe: { httpGet: { path: '/ready' } },
    lifecycle: { postStart: { httpGet: { path: '/warm' } } },
  };
  for (const [appProtocol, server] of [
    ['kubernetes.io/h2c', http2.createServer()],
    ['grpcs', http2.createSecureServer(certificate)],
  ]) {
    const seen = [];
    const port = await listen(
      t,
      server.on('request', ({ url }, reply) => seen.push(url) && reply.end()),
    );
    const g = await rig(t, { objects: [named('a', { appProtocol }), pod('a', port, container)] });
    await g.untilPod('a', 'Ready');
    deepEqual(seen, ['/warm', '/ready']);
  }
  const pair = { cert_chain: Buffer.from(certificate.cert), private_key: Buffer.from(certificate.key) };
  const port = await grpcServer(t, grpc.ServerCredentials.createSsl(null, [pair]));
  const secure = await rig(t, {
    objects: [named('a'), pod('a', 9, { readinessProbe: { grpc: { port: 9 } } })],
    endpoint: { web: port },
    set: 'web:app-protocol=grpcs',
  });
  await secure.untilPod('a', 'Ready');
  const both = await Backend.start(t);
  await rig(t, { objects: [named('a', { appProtocol: 'grpc' }), pod('a', both.port, container)] });
  await both.untilHit('/ready');
});

test('on an h2c port that keeps HTTP/2 for gRPC, or has none, probes go on in HTTP/1.1', async (t) => {
  const plain = http.createServer((_, reply) => reply.end());
  const onlyGrpc = await listen(
    t,
    http2.createServer((_, reply) => reply.writeHead(415).end()),
  );
  const plainPort = await listen(t, plain);
  const shared = net.createServer((socket) =>
    socket
      .on('error', () => {})
      .once('data', (first) => {
        const behind = net
          .connect(`${first}`.startsWith('PRI') ? onlyGrpc : plainPort, '127.0.0.1')
          .on('error', () => {});
        behind.write(first);
        socket.pipe(behind).pipe(socket);
      }),
  );
  for (const port of [await listen(t, shared), plainPort]) {
    const objects = [named('a', { appProtocol: 'h2c' }), pod('a', port, { readinessProbe: { httpGet: {} } })];
    const g = await rig(t, { objects });
    await g.untilPod('a', 'Ready');
    deepEqual(await g.events('Unhealthy'), []);
  }
});

test("proxy: a port's name counts under its hostname and its prefix, and the index's links work", async (t) => {
  const [cluster, backend] = [await FakeCluster.start(t), await Backend.start(t, { secure: certificate })];
  cluster.deploy('web', [backend.port], { port: { name: 'https-web' } });
  const statuses = async (g) => [
    (await g.send('/', { host: 'web.default.localhost' })).status,
    (await g.send(`/api/v1${NS}/services/web:https-web/proxy/`)).status,
  ];
  const g = await cluster.proxyHere(t);
  const links = (await g.send('/.slashgate/page/listing')).body.match(/(?<=")http:[^"]+/g);
  equal(links.length, 2);
  for (const { host, pathname } of links.map((link) => new URL(link)))
    equal((await g.send(pathname, { host })).body, 'ok');
  deepEqual(await statuses(g), [200, 200]);
  deepEqual(
    await statuses(await cluster.proxyHere(t, ['--protocol-from-port-names=false', '--via=port-forward'])),
    [503, 503],
  );
  await (await cluster.proxyHere(t, ['--via=apiserver'])).send('/', { host: 'web.default.localhost' });
  match((await until('the request', () => cluster.seen[0])).url, /services\/https:web:https-web\/proxy/);
  cluster.forbidden.add('services');
  await (await cluster.proxyHere(t)).send('/', { host: 'https-web.web.default.localhost' });
  match(cluster.seen[1].url, /services\/https:web:https-web\/proxy/);
  await (await cluster.proxyHere(t, ['--set=web:app-protocol=http'])).send('/', {
    host: 'https-web.web.default.localhost',
  });
  match(cluster.seen[2].url, /services\/web:https-web\/proxy/);
});
