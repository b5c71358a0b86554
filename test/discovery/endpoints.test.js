// Manifests as their authors ship them, pointed at local processes.
import { deepEqual, equal, match, ok, rejects } from 'node:assert/strict';
import { once } from 'node:events';
import http from 'node:http';
import { join } from 'node:path';
import { test } from 'node:test';
import { ROOT, serve, slashgateHere } from '../support/cli.js';
import { FakeCluster } from '../support/fake-cluster.js';
import { list, NS, P, PROBE, pod, rig, service, tempFile, tempFolder } from '../support/rig.js';
import { Backend, closedPort, hasIpv6, KINDS, response, SWITCH, until } from '../support/wire.js';

const CHART = `${ROOT}test/fixtures/chart.yaml`;
const backends = (t, count) => Promise.all(Array.from({ length: count }, () => Backend.start(t)));
const at = (namespace, id, kind = 'services') => `/namespaces/${namespace}/${kind}/${id}/proxy`;
const READY = { readinessProbe: { httpGet: { path: '/ready', port: 8080 } } };
const check = (t, objects, ...flags) =>
  slashgateHere(t, ['check', '-f', tempFile(t, 'm.json', list(objects)), ...flags]);

function homeless(name, container = READY, app = 'web') {
  const object = pod(name, 8080, container, { app });
  delete object.metadata.annotations;
  return object;
}

const slice = (port, ...endpoints) => ({
  apiVersion: 'discovery.k8s.io/v1',
  kind: 'EndpointSlice',
  metadata: { name: `web-${port}`, labels: { 'kubernetes.io/service-name': 'web' } },
  ports: [{ name: 'http', port }],
  endpoints: endpoints.map(([address, name]) => ({ addresses: [address], targetRef: { kind: 'Pod', name } })),
});

const knative = (container, metadata = {}) => ({
  apiVersion: 'serving.knative.dev/v1',
  kind: 'Service',
  metadata: { name: 'web', ...metadata },
  spec: {
    template: {
      metadata: { annotations: { 'slashgate/address': '127.0.0.1' } },
      spec: { containers: [container].flat() },
    },
  },
});

test("a chart's Deployment, DaemonSet and Knative Service reach local processes by flags alone", async (t) => {
  const [frontend, metrics, agent, hello] = await backends(t, 4);
  const endpoints = [
    `frontend:http=${frontend.address}`,
    `frontend:9090=${metrics.port}`,
    `monitoring/agent=${agent.address}`,
    `hello=${hello.address}`,
  ];
  const g = await serve(t, ['-f', CHART, '-n', 'shop', ...endpoints.flatMap((flag) => ['--endpoint', flag])]);
  await Promise.all(['/warm', '/live', '/ready'].map((path) => frontend.untilHit(path)));
  await Promise.all([agent.untilHit('/agent-ready'), hello.untilHit('/hello-ready')]);
  for (const [prefix, backend] of [
    [at('shop', 'frontend:80'), frontend],
    [at('shop', 'frontend-external'), frontend],
    [at('shop', 'frontend:8080', 'pods'), frontend],
    [at('shop', 'frontend:metrics'), metrics],
    [at('monitoring', 'agent'), agent],
    [at('shop', 'hello:80'), hello],
  ]) {
    await g.untilStatus(`${prefix}//${prefix}`, 200);
    equal(backend.hits(prefix).length, 1, prefix);
  }
  equal((await g.send(`${at('shop', 'frontend:http')}/`)).get('x-chart'), 'shop');
  const warnings = g.child.err.split('\n').filter((line) => line.includes('"level":"warn"'));
  equal(warnings.length, 1, warnings.join('\n'));
  match(warnings[0], /for 1 workload: shop\/worker\..*--endpoint/);
  match((await g.send(`${at('shop', 'worker')}/`)).json().message, /--endpoint/);

  frontend.answer = response('500 Oops');
  for (const id of ['frontend:http', 'frontend-external']) await g.untilStatus(`${at('shop', id)}/`, 503);
});

test('check sums up the workloads without an address in one line, and names what is wrong with each flag', async (t) => {
  const { code, err } = await slashgateHere(t, ['check', '-f', CHART]);
  deepEqual([code, err.split('\n').length], [0, 2]);
  match(err, /4 workloads: default\/frontend, monitoring\/agent, default\/hello, default\/worker/);
  for (const [flags, ...patterns] of [
    [['frontend=1', 'frontend:grpc=1'], /name a port.*http \(80\), metrics \(9090\)/, /no port "grpc"/],
    [['hello=1', 'hello:80=2'], /given twice/],
    [['agent=1', 'helo=1'], /no service "default\/agent", only monitoring\/agent$/m, /no service "default\/helo"/],
    [
      ['hello', 'hello=a', 'hello=a:0', 'hello=http://u:pw@a:1', 'hello=unix://a.sock'],
      /write \[NS/,
      /"a" is not/,
      /"a:0" is not/,
      /…@a:1": give HOST:PORT/,
      /three slashes/,
    ],
  ]) {
    const failed = await slashgateHere(t, ['check', '-f', CHART, ...flags.map((flag) => `--endpoint=${flag}`)]);
    equal(failed.code, 1);
    for (const pattern of patterns) match(failed.err, pattern);
  }
});

test('several addresses are several pods, each with its own health, and a name follows DNS', async (t) => {
  const [one, two] = await backends(t, 2);
  one.answer = response('500 Oops');
  let addresses = ['127.0.0.1'];
  const options = {
    lookup: async () => addresses,
    dnsRefreshInterval: 20,
    endpoint: `web=${one.address},app.test:${two.port}`,
  };
  const g = await rig(t, { objects: [service(), homeless('web')], ...options });
  await g.untilPod(`web-127.0.0.1-${two.port}`, 'Ready');
  for (let i = 0; i < 4; i++) await g.send(`${P}/x`);
  deepEqual([one.hits('/x').length, two.hits('/x').length], [0, 4]);
  addresses = [];
  match((await g.untilStatus(`${P}/x`, 503)).json().message, /statuscode: 500.*"app.test" does not resolve/);
});

test("it outranks a manifest's own addresses, and a canary's service places the canary", async (t) => {
  const [stable, canary] = await backends(t, 2);
  const canaryPod = pod('canary', 8080, READY, { address: '127.0.0.9' });
  canaryPod.metadata.labels.track = 'canary';
  const objects = [
    service(),
    service('canary', { selector: { track: 'canary' } }),
    canaryPod,
    homeless('stable'),
    slice(8080, ['127.0.0.9', 'canary']),
  ];
  const g = await rig(t, { objects, endpoint: { canary: canary.address, web: stable.address } });
  await Promise.all([stable.untilHit('/ready'), canary.untilHit('/ready'), g.gateway.ready]);
  await g.send(`${P}/a`);
  await g.send(`${at('default', 'canary')}/b`);
  deepEqual([stable.hits('/a').length, canary.hits('/b').length], [1, 1]);
  await g.gateway.drain('stable');
  equal((await g.send(`${P}/`)).status, 503);
});

test('it may name a port that only a probe uses, and that probe follows', async (t) => {
  const [app, health] = await backends(t, 2);
  const objects = [service(), homeless('web', { readinessProbe: { httpGet: { path: '/ready', port: 9000 } } })];
  const g = await rig(t, { objects, endpoint: { 'web:http': app.address, 'web:9000': health.address } });
  await g.untilStatus(`${P}/x`, 200);
  deepEqual(
    [app, health].map(({ seen }) => seen[0].target),
    ['/x', '/ready'],
  );
});

test('an address serves while any workload there is ready, and not while a probe cannot run', async (t) => {
  const backend = await Backend.start(t, {
    answer: (_, { target }) => response(target === '/no' ? '500 No' : '200 OK'),
  });
  const failing = homeless('a', { readinessProbe: { httpGet: { path: '/no' } } });
  const g = await rig(t, { objects: [service(), failing, homeless('b')], endpoint: { web: backend.address } });
  await g.untilStatus(`${P}/`, 200);

  const objects = [service(), homeless('web', { readinessProbe: { httpGet: { port: 9000 } } })];
  const endpoint = { 'web:http': backend.address, 'web:9000': 'gone.test:1' };
  const lost = await rig(t, { objects, endpoint, lookup: async () => [] });
  match((await lost.send(`${P}/`)).json().message, /another port of pod "web" does not resolve/);
});

test('two services of one workload put it at the addresses of both', async (t) => {
  const [one, two] = await backends(t, 2);
  const objects = [service(), service('other', { selector: { app: 'web' } }), homeless('web')];
  await rig(t, { objects, endpoint: { web: one.address, other: two.address } });
  for (const backend of [one, two]) equal((await backend.untilHit('/ready')).method, 'GET');
});

test("a pod without an address is probed where its slice has it, also under another port's number", async (t) => {
  const [one, two] = await backends(t, 2);
  two.answer = response('500 Oops');
  const objects = [
    service('web', { selector: null, ports: [{ name: 'http', port: 80 }] }),
    homeless('a'),
    homeless('b'),
  ];
  const g = await rig(t, {
    objects: [...objects, slice(one.port, ['127.0.0.1', 'a']), slice(two.port, ['127.0.0.1', 'b'])],
  });
  await Promise.all([g.untilPod('a', 'Ready'), two.untilHit('/ready')]);
  for (let i = 0; i < 4; i++) await g.send(`${P}/x`);
  deepEqual([one.hits('/x').length, two.hits('/x').length, await g.events('ManifestWarning')], [4, 0, []]);
});

test("a second service's slice is not taken for the pod's only declared port", async (t) => {
  const [app, metrics] = await backends(t, 2);
  const of = (name, { port }) => {
    const own = slice(port, ['127.0.0.1', 'a']);
    own.metadata.labels['kubernetes.io/service-name'] = name;
    return [service(name, { selector: null, ports: [{ name: 'http', port }] }), own];
  };
  const workload = pod('a', app.port, { readinessProbe: { httpGet: { path: '/ready' } } });
  delete workload.metadata.annotations;
  for (const endpoint of [{}, { web: app.address }]) {
    const g = await rig(t, { objects: [...of('web', app), ...of('metrics', metrics), workload], endpoint });
    await g.untilStatus(`${at('default', 'metrics')}/m`, 200);
  }
  deepEqual(
    metrics.seen.map(({ target }) => target),
    ['/m', '/m'],
  );
});

test("a chart's test pod, which has the app's labels, does not make its address ready", async (t) => {
  const backend = await Backend.start(t, { answer: response('500 Oops') });
  const tester = homeless('web-test-connection', { ports: [] });
  const objects = [service('web', { ports: [{ name: 'http', port: 8080 }] }), homeless('web'), tester];
  const g = await rig(t, { objects, endpoint: { web: backend.address } });
  await g.untilEvent('Unhealthy');
  equal((await g.send(`${P}/`)).status, 503);
  backend.answer = undefined;
  await g.untilStatus(`${P}/`, 200);
});

test("a targetPort of 0, a handler set to null and a Knative list's bare items read as in Kubernetes", async (t) => {
  const probe = { readinessProbe: { httpGet: null, tcpSocket: {} } };
  const { kind, apiVersion, ...bare } = knative({}, { name: 'hello' });
  const list = { kind: `${kind}List`, apiVersion, items: [bare] };
  const { out, err } = await check(t, [
    service('web', { ports: [{ port: 81, targetPort: 0 }] }),
    pod('a', 81, probe),
    list,
  ]);
  match(out, /web +81 +127.0.0.1:81\n.*hello +http:80 +127.0.0.1:8080\n/, err);
});

test('status.podIPs gives one pod, in the family that its service prefers', async (t) => {
  const dual = { ...homeless('web', {}), status: { podIPs: [{ ip: '127.0.0.1' }, { ip: '::1' }] } };
  const six = service('six', { selector: { app: 'web' }, ipFamilies: ['IPv6'] });
  const { out } = await check(t, [service(), six, dual]);
  match(out, /web +http:80 +127.0.0.1:8080\n.*six +http:80 +\[::1\]:8080\n\nok: 2 services, 1 pod/);
  equal((await check(t, [{ ...dual, status: { podIPs: 'odd' } }])).code, 1);
  dual.status.podIPs.reverse();
  match((await check(t, [service(), dual])).out, /web +http:80 +\[::1\]:8080/);
});

for (const [host, ips] of [
  ['::1', ['127.0.0.1', '::1']],
  ['127.0.0.1', ['::1', '127.0.0.1']],
]) {
  test(`a dual-stack pod that listens only on its second address, ${host}, is reached there`, {
    skip: !hasIpv6,
  }, async (t) => {
    const backend = await Backend.start(t, { host, port: await closedPort() });
    const container = {
      ports: [{ name: 'app', containerPort: backend.port }],
      startupProbe: { tcpSocket: {} },
      readinessProbe: { httpGet: { path: '/ready' } },
      lifecycle: { postStart: { httpGet: { path: '/warm' } } },
    };
    const dual = { ...homeless('web', container), status: { podIP: ips[0], podIPs: ips.map((ip) => ({ ip })) } };
    const families = ['IPv4', 'IPv6'].map((family) =>
      service(family.toLowerCase(), { selector: { app: 'web' }, ipFamilies: [family] }),
    );
    const g = await rig(t, { objects: [service(), ...families, dual], workers: 2 });
    await g.untilPod('web', 'Ready');
    for (const path of [P, at('default', 'ipv4'), at('default', 'ipv6'), at('default', 'web', 'pods'), PROBE])
      await g.untilStatus(`${path}/x`, 200);
    deepEqual([backend.hits('/warm').length, backend.hits('/x').length], [1, 5]);
  });
}

/** A workload whose second port has the number of something else on this machine, with all that could dial it. */
function withSecondPort(port) {
  const ports = [
    { name: 'app', containerPort: 8080 },
    { name: 'admin', containerPort: port },
  ];
  const httpGet = { port: 'admin', path: '/hook' };
  const workload = homeless('web', {
    ports,
    ...READY,
    startupProbe: { tcpSocket: { port: 'admin', host: '127.0.0.1' } },
    livenessProbe: { httpGet: { port, path: '/live' } },
    lifecycle: { postStart: { httpGet }, preStop: { httpGet } },
  });
  const both = service();
  both.spec.ports.push({ name: 'admin', port: 81, targetPort: 'admin' });
  return [workload, both, service('other', { selector: { app: 'web' }, ports: [{ port }] })];
}

const ADMIN_ROUTES = [at('default', 'web:admin'), at('default', 'other'), at('default', 'web:admin', 'pods')];

for (const status of [undefined, { podIP: '127.0.0.1' }]) {
  test(`a port that it gives no address gets no traffic, probe or hook${status ? ', not at a podIP either' : ''}`, async (t) => {
    const [app, database] = await backends(t, 2);
    const [workload, ...services] = withSecondPort(database.port);
    const objects = [{ ...workload, status }, ...services];
    const g = await rig(t, { objects, endpoint: { 'web:http': app.address } });
    await g.untilStatus(`${P}/`, 200);
    const named = `admin \\(${database.port}\\)`;
    for (const prefix of ADMIN_ROUTES) {
      for (const path of [`${prefix}/`, prefix.replace(/proxy$/, 'probe/')]) {
        const reply = await g.send(path);
        equal(reply.status, 503, path);
        match(reply.json().message, new RegExp(`port ${named} of pod "web" was given no address.*--endpoint`));
      }
    }
    await g.gateway.drain('web', { wait: true });
    deepEqual([database.peers.length, app.hits('/ready').length > 0], [0, true]);
    const warning = new RegExp(`no traffic, probe or hook, for 1 port: ${named} of default/web\\. `);
    await g.untilEvent('ManifestWarning', warning);
    match((await check(t, objects, `--endpoint=web:http=${app.port}`)).err, warning);
  });
}

test("the other ports stay at the address of a pod's annotation", async (t) => {
  const [app, admin] = await backends(t, 2);
  const objects = withSecondPort(admin.port);
  objects[0].metadata.annotations = { 'slashgate/address': '127.0.0.1' };
  const g = await rig(t, { objects, endpoint: { 'web:http': `localhost:${app.port}` } });
  for (const prefix of [P, ...ADMIN_ROUTES]) await g.untilStatus(`${prefix}/x`, 200);
  deepEqual([app.hits('/x').length, admin.hits('/x').length, admin.hits('/hook').length], [1, 3, 1]);
  deepEqual(await g.events('ManifestWarning'), []);
});

test('a probe that names its own host reaches no port without an address', async (t) => {
  for (const host of ['127.0.0.1', '0.0.0.0']) {
    const [app, database] = await backends(t, 2);
    const [workload, ...services] = withSecondPort(database.port);
    workload.spec.containers[0].lifecycle = { preStop: { httpGet: { host, port: database.port } } };
    const g = await rig(t, { objects: [workload, ...services], endpoint: { 'web:http': app.address } });
    await g.gateway.drain('web', { wait: true });
    equal(database.peers.length, 0, host);
  }
});

test("a probe's redirect opens no other port of that host", async (t) => {
  const [app, database] = await backends(t, 2);
  app.answer = response('302 Found', [`Location: ${database.url}/`]);
  const g = await rig(t, { objects: [service(), homeless('web')], endpoint: { web: app.address } });
  await g.untilEvent('ProbeWarning', /not followed/);
  equal(database.peers.length, 0);
});

for (const command of ['serve', 'proxy']) {
  test(`${command}: one service of a cluster runs here, and nothing of the cluster's is probed here`, async (t) => {
    const [cluster, [remote, local]] = [await FakeCluster.start(t), await backends(t, 2)];
    const annotations = { 'slashgate/health-path': '/chosen', 'slashgate/rate-limit': '2/h' };
    for (const name of ['web', 'cart', 'odd']) cluster.deploy(name, [remote.port], { namespace: 'shop', annotations });
    const flags = ['-n', 'shop', ...['web:80', 'odd:grpc', 'wbe'].map((id) => `--endpoint=${id}=${local.address}`)];
    const g = await (command === 'proxy'
      ? cluster.proxy(t, flags)
      : serve(t, [...flags, '--cluster', '--kubeconfig', cluster.kubeconfig, '--via=auto']));
    await g.untilStatus(`${at('shop', 'cart')}/cart`, 200);
    for (const [, headers, status] of KINDS)
      equal((await g.send('/web', { host: 'web.shop.localhost', headers })).status, status);
    equal((await g.send(`${at('shop', 'web')}/`)).status, 429);
    deepEqual(
      [local, remote].map(({ seen }) => seen.map(({ target }) => target)),
      [['/web', '/web'], ['/cart']],
    );
    await g.child.untilOutput(/Port http \(80\) is served by 127.0.0.1:\d+/);
    await g.child.untilOutput(/--endpoint: the service has no port \\"grpc/);
    await g.child.untilOutput(/--endpoint: there is no service \\"shop\/wbe/);
  });
}

test('proxy: where a service cannot be listed, its --endpoint is not silently passed over', async (t) => {
  const cluster = await FakeCluster.start(t);
  cluster.forbidden.add('pods');
  const g = await cluster.proxyHere(t, ['--endpoint', 'web=127.0.0.1:1']);
  match((await g.send(`${P}/`)).json().message, /--endpoint needs the service's ports/);
  deepEqual(cluster.seen, []);
});

test("a Knative probe has no port or the container's, and the core Service that Knative made for it is passed over", async (t) => {
  const backend = await Backend.start(t);
  const ports = [{ name: 'http1', containerPort: backend.port }];
  const probes = {
    startupProbe: { successThreshold: 1, tcpSocket: { port: 0 } },
    readinessProbe: { httpGet: { path: '/r', port: 'http1' } },
    livenessProbe: { httpGet: { path: '/l', port: backend.port } },
  };
  const object = knative([{ name: 'sidecar' }, { ports, ...probes }], {
    annotations: { 'slashgate/request-headers': 'X-A: 1' },
  });
  const g = await rig(t, { objects: [object], backend });
  await Promise.all([backend.untilHit('/r'), backend.untilHit('/l'), g.untilPod('web', 'Ready')]);
  equal((await g.send(`${NS}/services/web:80/proxy/`)).seen.get('x-a'), '1');
  const made = service('web', { type: 'ExternalName', externalName: 'localhost' });
  made.metadata.ownerReferences = [{ apiVersion: 'serving.knative.dev/v1', kind: 'Route', name: 'web' }];
  const { out, err } = await check(t, [made, object]);
  match(out, new RegExp(`${backend.address}\n\nok: 1 service, 1 pod`));
  match(err, /^warning: .*only leads to Knative's ingress/);
});

test('a problem in a DaemonSet or a Knative Service is an error, as in any other kind', async (t) => {
  const template = (spec) => ({ template: { metadata: { labels: { app: 'web' } }, spec } });
  const daemonSet = (spec, more) => ({
    apiVersion: 'apps/v1',
    kind: 'DaemonSet',
    metadata: { name: 'web-0' },
    spec: template(spec),
    ...more,
  });
  const wrongPort = knative({ ports: [{ containerPort: 1 }], readinessProbe: { tcpSocket: { port: 2 } } });
  for (const [object, pattern] of [
    [daemonSet({ containers: [{ ports: [{ containerPort: 'x' }] }] }), /containerPort: must be /],
    [daemonSet({ containers: [{}] }), /already defined/],
    [daemonSet({}, { kind: 'daemonset' }), /must be spelt DaemonSet/],
    [daemonSet({}, { metadata: 5, spec: [] }), /metadata: must be a mapping/],
    [knative({}, { name: 'other' }), /Service default\/other is already defined/],
    [wrongPort, /tcpSocket.port: may only probe containerPort 1,/],
    [knative({}, { annotations: { 'slashgate/colour': 'red' } }), /unknown setting/],
    [knative({}, { annotations: { 'slashgate/app-protocol': 'rpc=grpc' } }), /no port "rpc"/],
    [knative({ readinessProbe: { httpGet: 'x' } }), /httpGet: must be a mapping/],
    [knative({ livenessProbe: [] }), /livenessProbe: must be a mapping/],
    [knative({}, { annotations: 'odd' }), /annotations: must be a mapping/],
    [{ ...knative({}), metadata: null, spec: 'x' }, /metadata/],
  ]) {
    const { code, err } = await check(t, [service('other', { selector: { app: 'web' } }), object, pod('web-0', 1)]);
    equal(code, 1, err);
    match(err, pattern);
  }
  const g = await rig(t, { filename: tempFile(t, 'k.json', JSON.stringify(knative({}))) });
  await rejects(g.gateway.apply(wrongPort), /may only probe/);
});

test('a Unix socket serves requests, upgrades, probes and hooks, from each flag and from a file', async (t) => {
  const path = join(tempFolder(t), 'App One.sock');
  const seen = [];
  const server = http.createServer(
    (request, reply) => seen.push(`${request.url} ${request.headers.host}`) && reply.end('ok'),
  );
  server.on('upgrade', (_, socket) => socket.end(SWITCH));
  t.after(() => server.close().closeAllConnections());
  const container = { ...READY, lifecycle: { postStart: { httpGet: { path: '/warm' } } } };
  const g = await rig(t, {
    service: `flagged=unix://${path}`,
    endpoint: `moved=unix://${path}`,
    set: 'flagged:host=backend',
    objects: [
      service(),
      pod('web', 8080, container, { address: `unix://${path}` }),
      service('moved'),
      homeless('moved', container, 'moved'),
    ],
  });
  match(
    (await g.send(`${NS}/services/flagged/proxy/`)).json().message,
    /could not connect to unix:.*is the backend running/,
  );
  await once(server.listen(path), 'listening');
  await Promise.all(['web', 'moved'].map((name) => g.untilPod(name, 'Ready')));
  deepEqual(seen.toSorted(), ['/ready localhost', '/ready localhost', '/warm localhost', '/warm localhost']);
  for (const prefix of [P, at('default', 'flagged'), at('default', 'moved'), at('default', 'moved', 'pods')])
    for (const [, headers, status] of KINDS) equal((await g.send(`${prefix}/x`, { headers })).status, status, prefix);
  ok(seen.includes('/x localhost'));
  equal((await g.send(`${NS}/services/moved/probe/`)).json().result, 'success');
});

test("a cluster's objects cannot name a socket", async (t) => {
  const cluster = await FakeCluster.start(t);
  cluster.add(service('web', { type: 'ExternalName', externalName: `unix://${tempFolder(t)}/a.sock` }));
  const g = await rig(t, { cluster: true, kubeconfig: cluster.kubeconfig, allowEndpointCidrs: '192.0.2.0/24' });
  await g.gateway.ready;
  match((await g.send(`${P}/`)).json().message, /^no endpoints.*is no pod of this namespace/);
});

test("an ExternalName without ports takes the URL's port, and follows its name", { skip: !hasIpv6 }, async (t) => {
  const [one, two] = await backends(t, 2);
  const moved = await Backend.start(t, { host: '::1', port: one.port });
  let addresses = ['127.0.0.1'];
  const objects = [service('web', { type: 'ExternalName', externalName: 'app.test', ports: [] })];
  const g = await rig(t, { objects, lookup: async () => addresses, dnsRefreshInterval: 20 });
  await g.send(`${at('default', `web:${one.port}`)}/1`);
  await g.send('/2', { host: `${two.port}.web.default.localhost` });
  deepEqual([one.hits('/1').length, two.hits('/2').length], [1, 1]);
  match((await g.send(`${P}/`)).json().message, /it takes any port, by number/);
  match((await g.send(`${at('default', `web:${g.port}`)}/`)).json().message, /own listener/);
  addresses = ['::1'];
  await until(
    'the new address',
    async () => (await g.send(`${at('default', `web:${one.port}`)}/3`)) && moved.seen.length > 0,
  );
});
