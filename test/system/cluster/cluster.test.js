import { deepEqual, equal, match, ok } from 'node:assert/strict';
import { after, test } from 'node:test';
import { parseAllDocuments } from 'yaml';
import { authority } from '../../support/certificates.js';
import { FREE_PORTS, run, serve } from '../../support/cli.js';
import { ControlPlane, clusterPod, clusterService, slice } from '../../support/control-plane.js';
import { NS, pod, rig, secureRig, service, tempFile } from '../../support/rig.js';
import { Backend, response, UPGRADE, until } from '../../support/wire.js';

const plane = await ControlPlane.start();
after(() => plane.stop());

const at = (name) => `${NS}/services/${name}/proxy/`;
const as = (token) => ({ headers: [`Authorization: Bearer ${token}`] });
const kubectl = (t, ...args) =>
  run(t, ['kubectl', `--kubeconfig=${plane.kubeconfig}`, `--cache-dir=${plane.folder}/cache`, ...args]);

async function following(t, options, start = rig) {
  const g = await start(t, { cluster: true, kubeconfig: plane.kubeconfig, ...options });
  await g.gateway.ready;
  return g;
}

/** Backends on one port of several addresses, each answering with its letter. */
async function backends(t, hosts = ['192.0.2.11', '192.0.2.12']) {
  const all = [];
  for (const [i, host] of hosts.entries())
    all.push(await Backend.start(t, { host, port: all[0]?.port, answer: response('200 OK', [], 'abc'[i]) }));
  return all;
}

async function deployed(t, name, annotations) {
  const [a] = await backends(t, ['192.0.2.11']);
  await plane.create(
    clusterPod(`${name}-a`, a.host, a.port),
    clusterService(name, {}, annotations),
    slice(name, a.port, [[a.host, `${name}-a`]]),
  );
  return a;
}

async function answers(g, path) {
  const bodies = [];
  for (let i = 0; i < 4; i++)
    bodies.push(await fetch(g.url + path).then(async (reply) => (reply.ok ? reply.text() : reply.status)));
  return [...new Set(bodies)].sort().join('');
}
const untilAnswers = (g, path, wanted) =>
  until(`${wanted} from ${path}`, async () => (await answers(g, path)) === wanted, 40_000);

const SOURCES = {
  async cluster(t, objects) {
    await plane.create(...objects);
    return {
      g: await following(t),
      update: (object) => plane.update(object),
      remove: (object) => plane.remove(object),
    };
  },
  async files(t, objects) {
    const g = await rig(t, { objects });
    const present = new Map(objects.map((object) => [object.metadata.name, object]));
    const save = () => g.save([...present.values()]);
    return {
      g,
      update: (object) => present.set(object.metadata.name, object) && save(),
      remove: (object) => present.delete(object.metadata.name) && save(),
    };
  },
};

for (const [source, start] of Object.entries(SOURCES)) {
  test(`contract, from ${source}: merged slices, conditions, headless, dual stack, pods and removal`, async (t) => {
    const [a, b, six] = await backends(t, ['192.0.2.11', '192.0.2.12', '2001:db8::11']);
    const web = clusterService('web', { clusterIP: 'None' });
    const first = (conditions) => slice('web', a.port, [[a.host, 'pod-a', conditions]]);
    const second = (conditions) => slice('web', a.port, [[b.host, 'pod-b', conditions]], '2');
    const ipv6 = slice('web', a.port, [[six.host, 'pod-a']], '6');
    const { g, update, remove } = await start(t, [
      clusterPod('pod-a', [a.host, six.host], a.port),
      clusterPod('pod-b', b.host, a.port),
      web,
      first(),
      second(),
      ipv6,
    ]);
    equal(await answers(g, at('web:80')), 'ab');
    equal(await answers(g, `${NS}/pods/pod-b:app/proxy/`), 'b');
    await remove(ipv6);
    await update(first({ ready: false, serving: true, terminating: true }));
    await untilAnswers(g, at('web'), 'b');
    await update(second({ ready: false }));
    await untilAnswers(g, at('web'), 'a');
    await update(first({ ready: false, serving: false, terminating: true }));
    await untilAnswers(g, at('web'), '503');
    // What publishNotReadyAddresses makes of a pod that fails its probe, and of one that is then deleted.
    await update(second({ ready: true, serving: false, terminating: false }));
    await untilAnswers(g, at('web'), 'b');
    await update(first({ ready: true, serving: false, terminating: true }));
    await untilAnswers(g, at('web'), 'ab');
    await remove(web);
    await untilAnswers(g, at('web'), '404');
  });
}

test('killing and restarting the API server under load fails no request, and later changes are picked up', async (t) => {
  const a = await deployed(t, 'steady');
  const g = await following(t);
  const seen = new Set();
  let loading = true;
  const load = (async () => {
    while (loading) seen.add(await answers(g, at('steady')));
  })();
  await plane.killApi();
  await g.untilEvent('ClusterUnreachable', /the last known state is served/);
  deepEqual([await g.metric('slashgate_cluster_connected'), (await g.send('/readyz')).status], [0, 200]);
  const late = await rig(t, { cluster: true, kubeconfig: plane.kubeconfig });
  deepEqual([(await late.send('/readyz')).status, (await late.send(at('steady'))).status], [503, 503]);
  await plane.startApi();
  await until('the watches', async () => (await g.metric('slashgate_cluster_connected')) === 1, 40_000);
  loading = false;
  await Promise.all([load, late.gateway.ready]);
  deepEqual(seen, new Set(['a']));
  await plane.update(slice('steady', a.port, [[a.host, 'steady-a', { ready: false }]]));
  await untilAnswers(g, at('steady'), '503');
});

test('after etcd is restored from a backup, the routes are those of the backup, and are followed', async (t) => {
  const a = await deployed(t, 'early');
  const restore = plane.backUp();
  await deployed(t, 'lost');
  await plane.remove(clusterService('early'));
  // Keeps the restored store behind the version that the gateway has seen.
  for (let i = 0; i < 300; i++) await plane.update(clusterService('lost', {}, { count: `${i}` }));
  const g = await following(t);
  deepEqual([await answers(g, at('early')), await answers(g, at('lost'))], ['404', 'a']);
  await restore();
  await untilAnswers(g, at('early'), 'a');
  await untilAnswers(g, at('lost'), '404');
  await untilAnswers(g, `${NS}/pods/lost-a/proxy/`, '404');
  await plane.update(slice('early', a.port, [[a.host, 'early-a', { ready: false }]]));
  await untilAnswers(g, at('early'), '503');
});

test('a pod in 240.0.0.0/4 is reached', async (t) => {
  const [a] = await backends(t, ['240.0.0.11']);
  await plane.create(clusterPod('gke-a', a.host, a.port), clusterService('gke'), slice('gke', a.port, [[a.host]]));
  const g = await following(t);
  deepEqual([await answers(g, at('gke')), await answers(g, `${NS}/pods/gke-a/proxy/`)], ['a', 'a']);
});

test('a forbidden namespace does not block the others, and is followed once it is granted', async (t) => {
  const a = await deployed(t, 'open');
  await plane.call('POST', '/api/v1/namespaces', { metadata: { name: 'shut' } });
  const inShut = (object) => ({ ...object, metadata: { ...object.metadata, namespace: 'shut' } });
  await plane.create(
    ...[clusterPod('web-a', a.host, a.port), clusterService('web'), slice('web', a.port, [[a.host]])].map(inShut),
  );
  const grant = (namespace, ...resources) => {
    const metadata = { namespace, name: resources.join('-') };
    const rules = [{ apiGroups: ['', 'discovery.k8s.io'], resources, verbs: ['list', 'watch'] }];
    const [roleRef, subjects] = [{ kind: 'Role', name: metadata.name }, [{ kind: 'User', name: 'bob' }]];
    return plane.create({ kind: 'Role', metadata, rules }, { kind: 'RoleBinding', metadata, roleRef, subjects });
  };
  await grant('default', 'services', 'endpointslices', 'pods');
  await grant('shut', 'services', 'endpointslices');
  const kubeconfig = plane.kubeconfigFor({ token: 'bob-token' });
  const g = await rig(t, { cluster: true, kubeconfig, namespaces: 'shut,default' });
  await g.untilStatus('/readyz', 200);
  await g.untilEvent('ClusterForbidden', /on: pods in namespace "shut"\./);
  await untilAnswers(g, at('open'), 'a');
  const shut = '/namespaces/shut/services/web/proxy/';
  deepEqual([await answers(g, shut), await g.metric('slashgate_cluster_connected')], ['404', 0]);
  await grant('shut', 'pods');
  await untilAnswers(g, shut, 'a');
  await g.untilEvent('ClusterSynced');
});

test("a cluster's objects are less trusted than the operator's", async (t) => {
  const [a, stray] = await backends(t, ['192.0.2.11', '192.0.2.13']);
  const local = await Backend.start(t, { port: a.port });
  const hook = { httpGet: { port: a.port } };
  const sly = clusterPod('sly', a.host, a.port, { annotations: { 'slashgate/address': '127.0.0.1' } });
  Object.assign(sly.spec.containers[0], { readinessProbe: hook, lifecycle: { postStart: hook } });
  const external = (name) =>
    clusterService(name, { type: 'ExternalName', externalName: `${name}.test`, ports: [{ port: a.port }] });
  await plane.call('POST', '/api/v1/namespaces', { metadata: { name: 'other' } });
  await plane.create(
    sly,
    clusterPod('loop', '127.0.0.1', a.port),
    clusterPod('foreign', stray.host, a.port, { namespace: 'other' }),
    clusterService('stray', {}, { 'slashgate/tls-ca-file': plane.kubeconfig, 'slashgate/nope': '' }),
    slice('stray', a.port, [[stray.host, 'foreign']]),
    ...['outside', 'rebound'].map(external),
  );
  const lookup = async (name) => (name === 'outside.test' ? [stray.host] : ['127.0.0.1', '::ffff:127.0.0.1']);
  const g = await following(t, { lookup, allowExec: true });
  for (const name of ['stray', 'outside'])
    match((await g.send(at(name))).json().message, /is no pod of this namespace, and is not in --allow-endpoint-cidrs/);
  await Promise.all(
    [/may not name files/, /unknown setting "nope"/].map((pattern) => g.untilEvent('InvalidSetting', pattern)),
  );
  deepEqual(
    [a.seen.length, await answers(g, `${NS}/pods/loop/proxy/`), await answers(g, `${NS}/pods/sly/proxy/`)],
    [0, '503', 'a'],
  );

  const open = await following(t, { lookup, allowEndpointCidrs: '0.0.0.0/0,::/0' });
  for (const name of ['stray', 'outside']) await untilAnswers(open, at(name), 'b');
  await until('the refusal', async () => /loopback or link-local/.test((await open.send(at('rebound'))).body));
  deepEqual(local.peers, []);
});

test('flags outrank the cluster, --set applies to it, and a bearer token is withheld from its pods', async (t) => {
  const [a, local] = [await deployed(t, 'kept'), await Backend.start(t)];
  await deployed(t, 'hidden');
  const g = await following(t, {
    backend: a,
    service: `hidden=${local.url}`,
    set: 'kept:host=set.test',
    namespaces: 'default',
  });
  const { seen } = await g.send(at('kept'), as('cluster-token'));
  deepEqual([seen.get('host'), seen.get('authorization')], ['set.test', undefined]);
  equal(
    (await g.send(at('kept'), { headers: ['Slashgate-Token: any', 'Authorization: Bearer app'] })).seen.get(
      'authorization',
    ),
    'Bearer app',
  );
  await g.send(at('hidden'), as('app'));
  equal(local.seen[0].get('authorization'), 'Bearer app');
  equal(
    (await (await following(t, { backend: a, forwardBearerTokens: true })).send(at('kept'), as('app'))).seen.get(
      'authorization',
    ),
    'Bearer app',
  );
});

test("the deploy manifests apply, and on their service account's rights alone a bound user passes and another gets 403", async (t) => {
  const applied = await kubectl(t, 'apply', '-k', 'examples/kubernetes');
  deepEqual([applied.code, applied.err], [0, '']);
  const token = (await kubectl(t, 'create', 'token', 'slashgate', '-n', 'slashgate')).out.trim();
  const backend = await deployed(t, 'guarded');
  const metadata = { name: 'proxy' };
  await plane.create(
    {
      kind: 'Role',
      metadata,
      rules: [{ apiGroups: [''], resources: ['services/proxy'], resourceNames: ['http:guarded:80'], verbs: ['get'] }],
    },
    {
      kind: 'RoleBinding',
      metadata,
      roleRef: { kind: 'Role', name: 'proxy' },
      subjects: [{ kind: 'User', name: 'alice' }],
    },
  );
  const deployment = parseAllDocuments((await kubectl(t, 'kustomize', 'examples/kubernetes')).out)
    .map((document) => document.toJS())
    .find(({ kind }) => kind === 'Deployment');
  const [, ...args] = deployment.spec.template.spec.containers[0].args;
  // The flags that name a mounted Secret need a kubelet, as in test/system/lab/deploy.test.js.
  const flags = args.filter((arg) => !arg.includes('=/etc/slashgate/'));
  const env = { KUBECONFIG: plane.kubeconfigFor({ token }) };
  const g = await serve(t, [...flags, ...FREE_PORTS], { backend, env });
  await g.untilStatus('/readyz', 200);
  for (const [path, options, status] of [
    [at('http:guarded:80'), as('alice-token'), 200],
    ['/', { ...as('alice-token'), host: 'guarded.default.localhost' }, 200],
    [at('guarded'), { ...as('alice-token'), method: 'POST' }, 403],
    [at('guarded'), as('bob-token'), 403],
    [at('guarded'), { headers: [...UPGRADE, 'Authorization: Bearer bob-token'] }, 403],
    [at('guarded'), as('made-up'), 401],
    [at('guarded'), {}, 401],
  ]) {
    equal((await g.send(path, options)).status, status, JSON.stringify(options));
  }
  deepEqual(
    backend.seen.map((seen) => seen.get('authorization')),
    [undefined, undefined],
  );
  deepEqual(
    (await g.send('/', as('alice-token'))).json().services.map(({ name }) => name),
    ['guarded'],
  );
});

test('kubectl get --raw works, without and with TLS and a token', async (t) => {
  await deployed(t, 'raw');
  const path = `/api/v1${at('raw:http')}`;
  const bare = (...args) =>
    run(t, ['kubectl', `--kubeconfig=${tempFile(t, 'none', '')}`, ...args, 'get', '--raw', path]);
  equal((await bare(`--server=${(await following(t)).url}`)).out, 'a');
  const g = await following(t, { authorizationMode: 'Cluster' }, secureRig);
  const secure = (token) =>
    bare(`--server=${g.url}`, `--certificate-authority=${tempFile(t, 'ca', g.ca)}`, `--token=${token}`);
  equal((await secure('admin-token')).out, 'a');
  match(
    (await secure('bob-token')).err,
    /Error from server \(Forbidden\): services "raw:http" is forbidden: User "bob"/,
  );
});

test('credentials may be a client certificate or an exec plugin; missing rights are named in one message', async (t) => {
  const credential = {
    apiVersion: 'client.authentication.k8s.io/v1',
    kind: 'ExecCredential',
    status: { token: 'admin-token' },
  };
  const exec = { apiVersion: credential.apiVersion, command: 'echo', args: [JSON.stringify(credential)] };
  ok(await following(t, { kubeconfig: plane.kubeconfigFor({ exec }) }));
  const { cert, key } = await plane.issuer.issue(['carol']);
  const kubeconfig = plane.kubeconfigFor({
    'client-certificate': plane.file('carol.crt', cert),
    'client-key': plane.file('carol.key', key),
  });
  const g = await rig(t, { cluster: true, kubeconfig, authorizationMode: 'Cluster' });
  await g.untilEvent(
    'ClusterForbidden',
    /"list" and "watch" on: services in all namespaces, endpointslices in all namespaces, pods in all/,
  );
  const refusal = await g.send(at('raw'), as('admin-token'));
  deepEqual([refusal.status, (await g.send('/readyz')).status], [503, 503]);
  match(
    refusal.json().message,
    /access could not be checked, so it is refused.*User "carol" cannot create resource "tokenreviews"/,
  );
});

test('two gateways follow one cluster, and a client that moves to the other when one stops loses nothing', async (t) => {
  await deployed(t, 'pair');
  const start = () => serve(t, ['--cluster', '--kubeconfig', plane.kubeconfig, '--shutdown-delay', '2s']);
  const [first, second] = await Promise.all([start(), start()]);
  await Promise.all([first, second].map((g) => g.untilStatus('/readyz', 200)));
  const seen = new Set([await answers(first, at('pair'))]);
  first.child.kill('SIGTERM');
  for (let g = first; first.child.exitCode === null; seen.add(await answers(g, at('pair'))))
    if (!(await fetch(`${g.url}/readyz`)).ok) g = second;
  deepEqual([seen, first.child.exitCode], [new Set(['a']), 0]);
});

test('a pod that cannot be reached gets an error that says the gateway needs the pod network', async (t) => {
  await plane.create(clusterPod('far', '192.0.2.99', 80));
  match((await (await following(t)).send(`${NS}/pods/far/proxy/`)).json().message, /needs a network that reaches them/);
});

test("an https backend at an IP address is verified if a flag or file names it, and not if it is a cluster's pod", async (t) => {
  const ca = await authority();
  const { host, port, url, address } = await Backend.start(t, {
    host: '192.0.2.11',
    secure: await ca.issue(['192.0.2.11']),
  });
  const ports = [{ name: 'http', port, appProtocol: 'https' }];
  await plane.create(
    ...['in-cluster', 'moved'].flatMap((name) => [
      clusterPod(name, host, port),
      clusterService(name, { ports }),
      slice(name, port, [[host, name]]),
    ]),
  );
  const sources = {
    objects: [service('filed', { ports }), pod('filed-0', port, {}, { app: 'filed', address: host })],
    service: `flagged=${url}`,
    endpoint: `moved=${address}`,
  };
  const paths = [at('flagged'), at('filed'), at('moved'), `${NS}/pods/filed-0/proxy/`];
  const strict = await following(t, sources);
  for (const path of paths) match((await strict.send(path)).body, /unable to verify.*tls-ca-file.*tls-skip-verify/);
  for (const path of [at('in-cluster'), `${NS}/pods/in-cluster/proxy/`]) equal((await strict.send(path)).body, 'ok');
  for (const setting of ['tls-skip-verify=true', `tls-ca-file=${tempFile(t, 'ca.pem', ca.cert)}`]) {
    const g = await following(t, {
      ...sources,
      set: ['flagged', 'filed', 'moved'].map((name) => `${name}:${setting}`),
    });
    for (const path of paths) equal((await g.send(path)).body, 'ok', `${path} ${setting}`);
  }
});
