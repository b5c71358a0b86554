// The arguments of `slashgate port-forward`, and what it checks before it listens.
import { deepEqual, equal, match, throws } from 'node:assert/strict';
import { createServer } from 'node:net';
import { test } from 'node:test';
import { parseAddresses, parseForwards } from '../../dist/forward/arguments.js';
import { findPodPort, findServicePort } from '../../dist/forward/objects.js';
import { launch, slashgate } from '../support/cli.js';
import { forwarding, SLASHGATE } from '../support/forwarding.js';
import { pod, ScriptedPods, service } from '../support/scripted-pods.js';
import { closedPort, hasIpv6, listen } from '../support/wire.js';

test("types and ports are read in kubectl's spellings, for several targets", () => {
  const read = (text) =>
    parseForwards(text.split(' ')).map(({ kind, name, ports }) =>
      [`${kind.name}/${name}`, ...ports.map(({ local, remote }) => `${local}>${JSON.stringify(remote)}`)].join(' '),
    );
  deepEqual(read('web 80 1:2 :3 0:4 http 5:http :h2c svc/a.b 6'), [
    'pod/web 80>80 1>2 0>3 0>4 undefined>"http" 5>"http" 0>"h2c"',
    'service/a.b 6>6',
  ]);
  for (const [kind, spellings] of Object.entries({
    pod: 'po pods Pod pods.v1.',
    deployment: 'deploy deployments.apps deploy.apps Deployment.v1.apps',
    replicaset: 'rs',
    statefulset: 'sts',
    daemonset: 'ds',
    job: 'jobs.batch',
    replicationcontroller: 'rc',
  })) {
    for (const type of spellings.split(' ')) deepEqual(read(`${type}/a 1`), [`${kind}/a 1>1`]);
  }
});

test('a bad argument is named', () => {
  for (const [args, message] of [
    ['secret/a 80', /^"secret\/a": "secret" is not one of the types pod, service/],
    ['deploy.batch/a 80', /"deploy.batch" is not one of the types/],
    ['svc/ 80', /"" is not the name of a service/],
    ['pod/../a 80', /"..\/a" is not the name of a pod/],
    ['a 0', /"0" is not a port from 1 to 65535/],
    ['a 65536:80', /"65536" is not a port from 0 to 65535/],
    ['a http:80', /"http" is not a port/],
    ['a 80:', /^"80:": a port is written \[LOCAL:\]REMOTE/],
    ['a 127.0.0.1:1:2', /an address goes in --address/],
  ]) {
    throws(() => parseForwards(args.split(' ')), { name: 'ConfigError', message }, args);
  }
  throws(() => parseAddresses(['localhost,example']), /--address: "example" is neither/);
});

test('an address is listened on once', () => {
  const read = (...values) => parseAddresses(values).map(({ host, optional }) => host + (optional ? '?' : ''));
  deepEqual(read('localhost', '127.0.0.1,127.0.0.2'), ['127.0.0.1', '::1?', '127.0.0.2']);
  deepEqual(read('localhost,0.0.0.0'), ['::1?', '0.0.0.0']);
});

test("a port that is for both UDP and TCP is TCP, and a sidecar's port has its name", () => {
  const ports = ['UDP', 'TCP'].map((protocol) => ({ port: 53, protocol, targetPort: protocol }));
  equal(findServicePort({ spec: { ports } }, 53).targetPort, 'TCP');
  const meshed = pod('a');
  meshed.spec.initContainers = [{ restartPolicy: 'Always', ports: [{ name: 'admin', containerPort: 15000 }] }];
  equal(findPodPort(meshed, 'admin'), 15000);
});

test('it prints each address with the port in the pod, and each connection', async (t) => {
  const [local, named] = [await closedPort(), await closedPort()];
  const { env } = await ScriptedPods.start(t, [
    pod('web-1'),
    pod('lone', { app: 'lone', ready: false, port: 9000 }),
    service('web', { ports: [{ name: 'web', port: named, targetPort: 'http' }] }),
    service('headless', { selector: { app: 'web' }, clusterIP: 'None' }),
    service('early', { selector: { app: 'lone' }, publishNotReadyAddresses: true }),
  ]);
  const args = ['svc/web', 'web', 'pod/lone', `${local}:http`, 'svc/headless', ':80', 'svc/early', ':80'];
  const child = await forwarding(t, args, { env, count: 4 });
  const answers = [];
  for (const index of child.ports.keys()) answers.push(await child.ask(index));
  deepEqual(answers, ['web-1 8080 who', 'lone 9000 who', 'web-1 80 who', 'lone 9000 who']);
  child.kill('SIGINT');
  await child.ended;
  const ports = [named, local, ...child.ports.slice(2)];
  const hosts = hasIpv6 ? ['127.0.0.1', '[::1]'] : ['127.0.0.1'];
  deepEqual(child.out.trim().split('\n'), [
    ...ports.flatMap((port, i) =>
      hosts.map((host) => `Forwarding from ${host}:${port} -> ${answers[i].split(' ')[1]}`),
    ),
    ...ports.map((port) => `Handling connection for ${port}`),
  ]);
  equal(child.err, '');
});

test('what cannot work ends the command with one line, and no pod sees a connection', async (t) => {
  const cluster = await ScriptedPods.start(t, [
    pod('web-1'),
    pod('slow', { app: 'slow', phase: 'Pending' }),
    ...['web', 'slow', 'empty'].map((name) => service(name)),
    service('manual', { selector: undefined }),
  ]);
  const taken = await listen(t, createServer());
  const fails = async (args, message) => {
    const { code, out, err } = await slashgate(t, ['port-forward', ...args.split(' ')], { env: cluster.env });
    deepEqual([code, out], [1, ''], args);
    match(err.replace(/^waiting for .*\n/, ''), RegExp(`^error: ${message}.*\n$`));
  };
  const briefly = '--pod-running-timeout=50ms';
  await fails('svc/none 80', 'service/none: not found in the namespace "default"');
  await fails('svc/web 80 -n shop', 'service/web: not found in the namespace "shop"');
  await fails('svc/web 81', 'service/web: it has no port 81; it has 80 \\(web\\)');
  await fails('svc/manual 80', 'service/manual: it has no selector');
  await fails('web-1 grpc', 'pod/web-1: pod web-1 has no port named "grpc"; it has http, dns');
  await fails('web-1 53', 'pod/web-1: port 53 of pod web-1 is for UDP');
  await fails(`svc/empty 80 ${briefly}`, 'service/empty: no pod matches "app=empty"; gave up after --pod-running');
  await fails(`slow 80 ${briefly}`, 'pod/slow: it is Pending, not Running; gave up');
  await fails(`svc/web :80 ${taken}:80`, `cannot listen on 127.0.0.1:${taken}: the port is in use`);
  await fails('svc/web 80 --pod-running-timeout=0', '--pod-running-timeout: it must be more than 0');
  Object.assign(cluster, { refusals: { 'tunnel web-1': 403 }, message: 'no\n\x1b[2J' });
  await fails('svc/web :80', 'service/web: .*no\\\\x0a\\\\x1b\\[2J');
  cluster.goAway();
  await fails('svc/web :80', 'service/web: .*ECONNREFUSED');
  deepEqual(cluster.forwards, []);
});

test('it waits for a first pod before it listens', async (t) => {
  const cluster = await ScriptedPods.start(t, [service('web'), pod('web-1', { ready: false })]);
  const child = launch(t, [...SLASHGATE, 'port-forward', 'svc/web', ':80'], { env: cluster.env });
  await child.untilOutput(/^waiting for service\/web: none of its pods is ready\n$/);
  cluster.set(pod('web-1', { port: 9000 }));
  await child.untilOutput(/Forwarding from .* -> 9000/);
});
