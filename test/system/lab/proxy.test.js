// `slashgate proxy` from a laptop with no route to the pods, beside `kubectl proxy`, with real clients.
import { deepEqual, equal, match, notEqual, ok, rejects } from 'node:assert/strict';
import { once } from 'node:events';
import { chmodSync, readFileSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { join } from 'node:path';
import { after, before, describe, test } from 'node:test';
import { CoreV1Api, KubeConfig, VersionApi } from '@kubernetes/client-node';
import { WebSocket } from 'ws';
import { openBrowser } from '../../support/browser.js';
import { launch, MAIN, ROOT, run, serve } from '../../support/cli.js';
import { holdsHostilePage, hostileApp } from '../../support/hostile.js';
import { app, labFolder, Namespace, output } from '../../support/lab.js';
import { labApp, loadApp } from '../../support/lab-app.js';
import { Driver, tempFile } from '../../support/rig.js';
import { listen, until } from '../../support/wire.js';

const NS = 'laptop';
const API = `/api/v1/namespaces/${NS}`;
const WEB = `${API}/services/web:http/proxy`;
const COMMANDS = { kubectl: ['kubectl'], slashgate: [process.execPath, MAIN] };
const ledger = join(labFolder(), 'ledger');
let namespace;

/** It answers each gRPC call with the call's own messages. */
function grpcEcho() {
  const server = require('node:http2').createServer();
  server.on('stream', (stream) => {
    stream.respond({ 'content-type': 'application/grpc' }, { waitForTrailers: true });
    stream.on('wantTrailers', () => stream.sendTrailers({ 'grpc-status': '0' })).pipe(stream);
  });
  server.on('sessionError', () => {}).listen(process.env.PORT);
}

before(async () => {
  writeFileSync(ledger, '');
  chmodSync(ledger, 0o666);
  chmodSync(join(ledger, '..'), 0o755);
  [namespace] = await Promise.all([Namespace.create(NS), loadApp()]);
  await namespace.apply(
    labApp('web', {
      replicas: 2,
      env: { LEDGER: '/ledger' },
      container: { volumeMounts: [{ name: 'ledger', mountPath: '/ledger' }] },
      pod: { volumes: [{ name: 'ledger', hostPath: { path: ledger } }] },
    }),
    labApp('local', { env: { BIND: '127.0.0.1' }, container: { readinessProbe: undefined } }),
    labApp('bound', { env: { BIND: '$(POD_IP)' } }),
    app('echo', grpcEcho, {
      servicePorts: [{ name: 'grpc', port: 80, targetPort: 'http', appProtocol: 'kubernetes.io/h2c' }],
    }),
  );
  for (const name of ['web', 'local', 'bound', 'echo']) await namespace.rolledOut(name);
});
after(() => namespace.remove());

async function proxy(t, flags = [], command = COMMANDS.slashgate) {
  const child = launch(t, [...command, 'proxy', '--port=0', ...flags]);
  const [, address] = await child.untilOutput(/^Starting to serve on (\S+)\n/, 60_000);
  const driver = Object.assign(new Driver(`http://${address}`), { child, address });
  t.after(() => {
    for (const client of driver.clients) client.socket.destroy();
  });
  return driver;
}

async function echoOver(url, options) {
  const socket = new WebSocket(url, options);
  await once(socket, 'open');
  socket.send('hello');
  const [echo] = await once(socket, 'message');
  socket.terminate();
  return `${echo}`;
}

const post = (body, options) => ({ method: 'POST', headers: [`Content-Length: ${body.length}`], body, ...options });

for (const [name, command] of Object.entries(COMMANDS)) {
  describe(`${name} proxy`, () => {
    test('serves kubectl, the Python client and the JavaScript client', async (t) => {
      const { url } = await proxy(t, [], command);
      const kubectl = (...args) => ['kubectl', `--kubeconfig=${tempFile(t, 'none', '')}`, '-s', url, '-n', NS, ...args];
      await output(kubectl('create', 'configmap', name, '--from-literal=a=b'));
      const watching = launch(t, kubectl('get', 'configmap', name, '--watch', '-o=jsonpath={.data.a}'));
      await watching.untilOutput(/^b/);
      await output(kubectl('patch', 'configmap', name, '-p', '{"data":{"a":"c"}}'));
      await watching.untilOutput(/^bc/);
      equal(JSON.parse(await output(kubectl('get', '--raw', `${WEB}/x?y=1`))).url, '/x?y=1');
      equal(await output(kubectl('logs', 'deployment/web', '--tail=1')), '');
      await rejects(output(kubectl('exec', 'deployment/web', '--', 'true')), /Forbidden/);
      const forwarding = launch(t, kubectl('port-forward', 'service/web', ':80'));
      const [, local] = await forwarding.untilOutput(/Forwarding from (127\S+)/);
      equal((await (await fetch(`http://${local}/through`)).json()).url, '/through');

      const python = JSON.parse(await output(['python', `${ROOT}test/fixtures/python-client.py`, url, NS]));
      deepEqual(python, { version: '1', watched: 'web', target: '/api/health' });

      const config = new KubeConfig();
      config.loadFromClusterAndUser({ name: 'c', server: url, skipTLSVerify: true }, { name: 'u' });
      const core = config.makeApiClient(CoreV1Api);
      match((await config.makeApiClient(VersionApi).getCode()).gitVersion, /^v1\.34/);
      equal((await core.readNamespacedConfigMap({ namespace: NS, name })).data.a, 'c');
      const echo = await core.connectGetNamespacedServiceProxyWithPath({
        namespace: NS,
        name: 'web:http',
        path: '/api/health',
      });
      equal(JSON.parse(echo).url, '/api/health');
    });

    test('reaches services and pods under their prefix', async (t) => {
      const g = await proxy(t, [], command);
      const { items } = await namespace.get('pods', '-l', 'app=web');
      const pod = items[0].metadata.name;
      equal((await g.send(`${API}/pods/${pod}:8080/proxy/`)).json().pod, pod);
      for (const prefix of [WEB, `${API}/services/web:80/proxy`, `${API}/services/bound:http/proxy`]) {
        const { method, url, body } = (await g.send(`${prefix}/a?b=c`, post('data'))).json();
        deepEqual([method, url, body], ['POST', '/a?b=c', 'data']);
        equal((await g.send(prefix)).get('location'), `${prefix}/`);
        equal((await g.send(`${prefix}/redirect`)).get('location'), `${prefix}/login`);
        ok((await g.send(`${prefix}/page`)).body.includes(`<a href="${prefix}/next">`));
        equal(await echoOver(`ws://${g.address}${prefix}/socket`), 'hello');
      }
      const missing = (await g.send(`${API}/services/missing/proxy/`)).json();
      deepEqual([missing.code, missing.reason], [404, 'NotFound']);
      equal((await g.send(`${API}/services/web:81/proxy/`)).status, 503);
      equal((await g.send('/apis', { host: 'evil.example' })).status, 403);
      ok((await g.send('/')).json().paths.includes('/apis'));
    });

    test("obeys kubectl's flags", async (t) => {
      const www = join(tempFile(t, 'a.txt', 'a file'), '..');
      const flags = [
        '--api-prefix=/k8s',
        '-w',
        www,
        '-P',
        '/files',
        '--accept-hosts=^mine$',
        '--reject-methods=DELETE,PUT',
      ];
      const more = [
        '--accept-paths=^/api/,^/version',
        '--reject-paths=/secrets',
        '--keepalive=10s',
        '--address=127.0.0.2',
      ];
      const g = await proxy(
        t,
        [...flags, ...more, '--as=nobody', '--as-group=system:masters', '-n', NS, '--context=lab'],
        command,
      );
      const send = (target, options) =>
        g.send(target, { host: 'mine', client: g.connect({ host: '127.0.0.2' }), ...options });
      const cases = [
        [200, '/k8s/version'],
        [200, `/k8s${WEB}/`],
        [200, '/files/a.txt'],
        [301, '/k8s'],
        [404, '/version'],
        [404, '/files/b.txt'],
        [403, '/k8s/apis'],
        [403, `/k8s${API}/secrets`],
        [403, `/k8s${API}/s%65crets`],
        [403, `/k8s${WEB}/`, { method: 'PUT' }],
        [403, '/k8s/version', { host: 'localhost' }],
      ];
      for (const [status, target, options] of cases) equal((await send(target, options)).status, status, target);
      const nobody = await proxy(t, ['--as=nobody'], command);
      match((await nobody.send(`${WEB}/`)).json().message, /User "nobody" cannot get resource "services\/proxy"/);
    });

    test('serves a user who may only use services/proxy, and shows the app no credential', async (t) => {
      const { kubeconfig, token } = await namespace.user(`only-${name}`, { 'services/proxy': ['get', 'create'] });
      const g = await proxy(t, ['--kubeconfig', kubeconfig], command);
      const { body } = await g.send(`${WEB}/`, post('data'));
      ok(JSON.parse(body).body === 'data' && !body.includes(token));
      equal((await g.send(`${API}/pods`)).status, 403);
    });
  });
}

test("under a hostname, port-forward keeps an app's Authorization, and the fallbacks refuse it and hide the API server's prefix", async (t) => {
  const listing = {
    services: ['list', 'watch'],
    pods: ['list', 'watch'],
    'endpointslices.discovery.k8s.io': ['list', 'watch'],
  };
  const users = {
    forwarder: [{ ...listing, 'pods/portforward': ['get', 'create'] }, 'web', /over port-forward/],
    lister: [{ ...listing, 'services/proxy': ['*'] }, 'web', /may not use pods\/portforward/],
    blind: [{ 'services/proxy': ['*'] }, 'http.web', /cannot be listed/],
    everything: [
      { ...listing, 'services/proxy': ['*'], 'pods/portforward': ['*'] },
      'bound',
      /does not listen on localhost/,
    ],
  };
  for (const [user, [rights, service, why]] of Object.entries(users)) {
    const { kubeconfig, token } = await namespace.user(user, rights);
    const g = await proxy(t, ['--kubeconfig', kubeconfig]);
    const host = `${service}.${NS}.localhost:${g.port}`;
    const large = 'x'.repeat(300_000);
    const reply = await g.send('//a', post(large, { host }));
    equal(reply.status, 200, `${user}: ${reply.body}`);
    const seen = reply.json();
    ok(seen.url === '/a' && seen.body === large && !reply.body.includes(token), user);
    const signed = await g.send('/..%2F..%2F..%2Fsecrets', { host, headers: ['Authorization: Bearer the-apps'] });
    if (user === 'forwarder') equal(signed.json().headers.authorization, 'Bearer the-apps');
    else match(signed.json().message, /--via apiserver/);
    for (const path of ['/redirect', '/absolute'])
      equal(
        new URL((await g.send(path, { host })).get('location'), `http://${host}`).href,
        `http://${host}/login`,
        user + path,
      );
    match((await g.send('/page', { host })).body, /<a href="\/next">.*<script src="\/app.js">/);
    equal(await echoOver(`ws://${g.address}/socket`, { headers: { host } }), 'hello');
    const said = g.child.err.split('\n').filter((line) => line.includes('WayChosen'));
    equal(said.length, 1, user);
    match(said[0], why);
  }
});

test('Chromium opens an app and its WebSocket from the index, and neither that app nor another site writes to the API', async (t) => {
  const g = await proxy(t);
  const page = await openBrowser(t);
  await page.goto(`http://localhost:${g.port}/`);
  await page.getByRole('link', { name: `web.${NS}.in.lab-` }).click();
  await page.goto(new URL('/page', page.url()).href);
  await page.getByText('saved').waitFor();
  await page.getByText('hello').waitFor();

  const createFrom = (name, referrerPolicy = '') =>
    page.evaluate(
      ([url, body, referrerPolicy]) =>
        fetch(url, { method: 'POST', mode: 'no-cors', referrerPolicy, body: new Blob([body]) }).then(() => {}),
      [`http://localhost:${g.port}${API}/configmaps`, JSON.stringify({ metadata: { name } }), referrerPolicy],
    );
  await createFrom('by-an-app');
  const other = createServer((_, reply) => reply.end('another site'));
  await page.goto(`http://127.0.0.1:${await listen(t, other)}/`);
  await createFrom('by-another-site');
  await page.goto(`http://localhost:${g.port}${WEB}/`);
  await createFrom('by-a-prefix-link', 'no-referrer');
  const names = (await namespace.get('configmaps')).items.map(({ metadata }) => metadata.name);
  deepEqual(
    names.filter((name) => name.startsWith('by-')),
    [],
  );
});

test("in Chromium, a real pod's hostile page reaches neither the API nor another namespace", async (t) => {
  const hostile = await Namespace.create('hostile');
  t.after(() => hostile.remove());
  const script = `require('node:http').createServer(${hostileApp}).listen(process.env.PORT)`;
  await Promise.all([hostile.deploy('page', script), namespace.deploy('page', script)]);
  const prefixes = { hostile: '/api/v1/namespaces/hostile/services/page/proxy', victim: `${API}/services/page/proxy` };
  await holdsHostilePage(t, await proxy(t, ['--access-log']), prefixes);
});

test('grpcurl makes a call under a hostname', async (t) => {
  const { address } = await proxy(t);
  const flags = [
    '-plaintext',
    '-authority',
    `echo.${NS}.localhost`,
    '-import-path',
    'test/fixtures',
    '-proto',
    'echo.proto',
  ];
  const { out, err } = await run(t, ['grpcurl', ...flags, '-d', '{"text":"hi"}', address, 'test.Echo/Say']);
  match(out, /"text": "hi"/, err);
});

test("curl reaches the cluster's names through CONNECT and SOCKS, and a pod's refusal is reported", async (t) => {
  const g = await proxy(t, ['-n', NS]);
  const curl = (...args) => output(['curl', '-sS', '--noproxy', '', ...args]);
  const { items } = await namespace.get('pods', '-l', 'app=web');
  const pod = items[0].metadata.name;
  for (const way of [['-x'], ['-p', '-x'], ['--socks5-hostname']]) {
    for (const host of ['web', `local.${NS}.svc.cluster.local`])
      equal(JSON.parse(await curl(...way, g.address, `http://${host}/a`)).url, '/a');
    equal(JSON.parse(await curl(...way, g.address, `http://${pod}.web/`)).pod, pod);
  }
  // Bytes that are no HTTP reach the pod, whose own server complains of them.
  const client = g.connect();
  client.write('CONNECT web:80 HTTP/1.1\r\n\r\n\0\0');
  await client.untilClosed();
  match(client.text, /established\r\n\r\nHTTP\/1\.1 400 Bad Request\r\nConnection: close\r\n\r\n$/);
  await rejects(curl('--socks5-hostname', g.address, `http://${pod}.web:9/`));
  await g.child.untilOutput(/No tunnel to .*connection refused/);
  await rejects(curl('-x', g.address, 'https://kubernetes.default/'), /403/);
});

test('serve reaches the pods with --via, names it when it has no route, and has a /version for the official clients', async (t) => {
  const direct = await serve(t, ['--cluster', '--namespaces', NS]);
  await until('the hint', async () =>
    (await direct.send(`${WEB}/`)).body.includes('--via port-forward, apiserver or auto'),
  );
  const version = `from kubernetes import client as c; print(c.VersionApi(c.ApiClient(c.Configuration(host="${direct.url}"))).get_code().git_version)`;
  match(await output(['python', '-c', version]), /^v\d/);
  for (const via of ['port-forward', 'apiserver', 'auto']) {
    const g = await serve(t, ['--cluster', '--namespaces', NS, '--via', via]);
    const reply = await g.untilStatus(`${WEB}/`, 200, { headers: ['Authorization: Bearer a-cluster-token'] });
    equal(reply.json().headers.authorization, undefined);
    equal((await g.send(`${API}/services/bound/proxy/`)).status, via === 'port-forward' ? 503 : 200);
  }
});

test("serve lets only a user who may port-forward reach a pod's localhost", async (t) => {
  const proxies = { 'services/proxy': ['get'], 'pods/proxy': ['get'] };
  const [plain, forwarder] = await Promise.all([
    namespace.user('plain', proxies),
    namespace.user('trusted', { ...proxies, 'pods/portforward': ['create'] }),
  ]);
  const [{ metadata }] = (await namespace.get('pods', '-l', 'app=local')).items;
  for (const [via, refusal] of Object.entries({ 'port-forward': 403, auto: 503 })) {
    const g = await serve(t, ['--cluster', '--namespaces', NS, '--via', via, '--authorization-mode', 'Cluster']);
    const as = ({ token }) => ({ headers: [`Authorization: Bearer ${token}`] });
    for (const target of [`${API}/pods/${metadata.name}:8080/proxy/`, `${API}/services/local/proxy/`]) {
      await g.untilStatus(target, 200, as(forwarder));
      equal((await g.send(target, as(plain))).status, refusal, `${via} ${target}`);
    }
    equal((await g.send(`${WEB}/`, as(plain))).status, via === 'auto' ? 200 : 403);
  }
});

test('a rolling restart under load fails no GET, and no POST arrives twice', async (t) => {
  const g = await proxy(t);
  const podNow = async () => (await (await fetch(`${g.url}${WEB}/`)).json()).pod;
  const old = (await namespace.get('pods', '-l', 'app=web')).items.map(({ metadata }) => metadata.name);
  const [failedGets, answered] = [[], []];
  let [running, count, failedPosts] = [true, 0, 0];
  const load = async (method) => {
    while (running) {
      const path = `/roll/${++count}`;
      const reply = await fetch(g.url + WEB + path, { method, body: method === 'POST' ? 'data' : undefined });
      const text = await reply.text();
      if (method === 'GET' && !reply.ok) failedGets.push(text);
      if (method === 'POST' && reply.ok) answered.push(path);
      if (method === 'POST' && !reply.ok) failedPosts++;
    }
  };
  const loads = Promise.all(['GET', 'GET', 'GET', 'GET', 'POST', 'POST'].map(load));
  await namespace.restart('web');
  await namespace.kubectl('wait', '--for=delete', ...old.map((name) => `pod/${name}`));
  running = false;
  await loads;
  t.diagnostic(`${count} requests, ${failedPosts} POSTs failed`);
  deepEqual(failedGets, []);
  const arrived = readFileSync(ledger, 'utf8')
    .split('\n')
    .filter((path) => path.startsWith('/roll/'));
  const distinct = new Set(arrived);
  equal(distinct.size, arrived.length);
  notEqual(answered.length, 0);
  ok(answered.every((path) => distinct.has(path)) && !old.includes(await podNow()));
});
