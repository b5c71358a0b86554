// `slashgate port-forward` to real pods. test/forward/port-forward.test.js has the faults that need a scripted API server.
import { deepEqual, equal, match, notEqual, ok, rejects } from 'node:assert/strict';
import { createHash, randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { cpSync, readFileSync, writeFileSync } from 'node:fs';
import { request } from 'node:https';
import net from 'node:net';
import { delimiter, join } from 'node:path';
import { after, before, test } from 'node:test';
import { ClusterApi } from '../../../dist/kube/cluster-api.js';
import { TunnelPool } from '../../../dist/kube/tunnels/pool.js';
import { MAIN, slashgate } from '../../support/cli.js';
import { forwarding, lineFrom } from '../../support/forwarding.js';
import { app, CA_FILE, labFolder, loadImage, Namespace, output, podTemplate, SERVER } from '../../support/lab.js';
import { program } from '../../support/programs.js';
import { closedPort, until } from '../../support/wire.js';

const NS = ['-n', 'forward'];
const sha256 = (bytes) => createHash('sha256').update(bytes).digest('hex');

/** Answers a line with the pod's name and port. After "echo" it sends all back, and after "reset" it resets. */
function server() {
  const { POD_NAME, PORT } = process.env;
  const serve = (socket) =>
    socket
      .on('error', () => {})
      .once('data', (first) => {
        if (`${first.subarray(0, 4)}` === 'echo') socket.pipe(socket).write(first);
        else if (`${first}` !== 'reset\n') socket.end(`${POD_NAME} ${PORT}\n`);
        else socket.once('data', () => socket.resetAndDestroy()).write('half\n');
      });
  require('node:net').createServer(serve).listen(PORT);
}

/** Does the same for a number of pods that would be slow to start with Node. */
const SMALL = { command: ['sh', '-c', 'exec nc -ll -p $PORT -e sh -c "read line; echo $POD_NAME $PORT"'] };

const pod = (name, container) => {
  const { metadata, spec } = podTemplate(name, '', { container: { ...SMALL, ...container } });
  return { apiVersion: 'v1', kind: 'Pod', metadata: { ...metadata, name }, spec };
};

let space;
before(async () => {
  space = await Namespace.create('forward');
  await space.deploy('web', server);
});
after(() => space.remove());

test("as kubectl's plugin it prints what kubectl prints, and ends as kubectl does", async (t) => {
  const plugins = labFolder();
  writeFileSync(join(plugins, 'kubectl-slashgate'), `#!/bin/sh\nexec node "${MAIN}" "$@"\n`, { mode: 0o755 });
  const env = { PATH: plugins + delimiter + process.env.PATH };
  const [{ metadata }] = (await space.get('pods', '-l', 'app=web')).items;
  const port = await closedPort();
  for (const args of [
    ['svc/web', 'http', `${port}:80`],
    ['deployments.v1.apps/web', 'http', `${port}:8080`],
    [metadata.name, '8080', `${port}:http`, '--address', '127.0.0.1'],
  ]) {
    const results = [];
    for (const program of [['kubectl'], ['kubectl', 'slashgate']]) {
      const child = await forwarding(t, [...args, ...NS], { program, env, count: 2 });
      const answers = [await child.ask(0), await child.ask(1)];
      child.kill('SIGINT');
      results.push({ code: await child.ended, out: child.out, answers });
    }
    deepEqual(results[1], results[0]);
    equal(results[1].answers[0], `${metadata.name} 8080`);
  }
});

for (const verb of ['create', 'get']) {
  test(`with only ${verb} on pods/portforward, 32 MiB go both ways unchanged, also after the client has ended its side`, async (t) => {
    const { kubeconfig } = await space.user(verb, { services: ['get'], pods: ['list'], 'pods/portforward': [verb] });
    const { ports } = await forwarding(t, ['--kubeconfig', kubeconfig, 'svc/web', ':80']);
    const sent = Buffer.concat([Buffer.from('echo'), randomBytes(32 * 2 ** 20)]);
    const got = [];
    const client = net.connect(ports[0], '127.0.0.1').on('data', (data) => got.push(data));
    // The pod never closes, so nothing shows that its reply is whole.
    await rejects(once(client.end(sent), 'end'), { code: 'ECONNRESET' });
    equal(sha256(Buffer.concat(got)), sha256(sent));
  });
}

test('connections that follow each other use tunnels again', async (t) => {
  const [{ metadata }] = (await space.get('pods', '-l', 'app=web')).items;
  const api = new ClusterApi({});
  const pool = new TunnelPool(api);
  t.after(() => pool.close());
  const dials = t.mock.method(api, 'connect');
  for (let i = 0; i < 100; i++) {
    const stream = await pool.connect(metadata, 8080, { timeoutMs: 30_000 });
    stream.write('who\n');
    equal(`${(await once(stream, 'data'))[0]}`, `${metadata.name} 8080\n`);
    stream.destroy();
  }
  ok(dials.mock.callCount() < 30, `${dials.mock.callCount()} tunnels`);
});

test("the API server answers the sentinel's question before it audits a request", async () => {
  const auditIdOf = async (method, path) => {
    const [reply] = await once(request(SERVER, { method, path, ca: readFileSync(CA_FILE) }).end(), 'response');
    return reply.resume().headers['audit-id'];
  };
  notEqual(await auditIdOf('HEAD', '/livez/ping'), undefined);
  equal(await auditIdOf('OPTIONS', '*'), undefined);
});

test("a pod's reset and a refusal are resets, its close is a close, and the command goes on", async (t) => {
  const child = await forwarding(t, [...NS, 'deploy/web', ':8080', ':9'], { count: 2 });
  const [cut, whole] = [child.connect(), child.connect()];
  cut.write('reset\n');
  whole.write('who\n');
  equal(await lineFrom(cut), 'half');
  cut.write('now\n');
  await Promise.all([cut.untilClosed(), whole.untilClosed()]);
  deepEqual([cut.error?.code, whole.error, await child.ask(1)], ['ECONNRESET', undefined, 'ECONNRESET']);
  await child.untilOutput(/to deployment\/web failed: pod web-\S+, port 9: .*refused/);
  match(await child.ask(), /^web-\S+ 8080$/);
});

test('it needs no more rights to read than kubectl, and names a right that is missing', async (t) => {
  const reading = { services: ['get'], pods: ['get', 'list'] };
  const [few, fewer] = await Promise.all([
    space.user('few', { ...reading, 'pods/portforward': ['create'] }),
    space.user('fewer', reading),
  ]);
  match(await (await forwarding(t, ['--kubeconfig', few.kubeconfig, 'svc/web', ':80'])).ask(), /^web-/);
  for (const [target, message] of [
    ['svc/web', /^error: service\/web: .*cannot create resource "pods\/portforward"/],
    ['deploy/web', /^error: deployment\/web: .*cannot get resource "deployments"/],
  ]) {
    const { code, err } = await slashgate(t, ['port-forward', '--kubeconfig', fewer.kubeconfig, target, ':80']);
    equal(code, 1);
    match(err, message);
  }
});

test('one command reaches every type of workload, and a pod that is not ready or is made again', async (t) => {
  const workload = (apiVersion, kind, name, selector, podSpec) => {
    const template = podTemplate(name, '', { container: SMALL, pod: podSpec });
    return { apiVersion, kind, metadata: { name }, spec: { selector, template } };
  };
  const unready = pod('lone', { readinessProbe: { exec: { command: ['false'] } } });
  const matchExpressions = [
    { key: 'app', operator: 'In', values: ['rs', 'other'] },
    { key: 'app', operator: 'NotIn', values: ['other'] },
    { key: 'app', operator: 'Exists' },
    { key: 'canary', operator: 'DoesNotExist' },
  ];
  await space.apply(
    workload('apps/v1', 'ReplicaSet', 'rs', { matchExpressions }),
    workload('apps/v1', 'StatefulSet', 'sts', { matchLabels: { app: 'sts' } }),
    workload('apps/v1', 'DaemonSet', 'ds', { matchLabels: { app: 'ds' } }),
    workload('v1', 'ReplicationController', 'rc', { app: 'rc' }),
    workload('batch/v1', 'Job', 'job', undefined, { restartPolicy: 'Never' }),
    unready,
  );
  const targets = ['pod/lone', 'rs/rs', 'sts/sts', 'ds/ds', 'rc/rc', 'job/job'];
  const child = await forwarding(t, [...NS, ...targets.flatMap((target) => [target, ':http'])], { count: 6 });
  for (const [index, target] of targets.entries())
    ok((await child.ask(index)).startsWith(target.split('/')[1]), target);

  await space.kubectl('delete', '--wait=false', ...targets.slice(1));
  await space.kubectl('delete', 'pod/lone');
  const answer = child.ask(0);
  await child.untilOutput(/waits for pod\/lone/);
  await space.apply(unready);
  equal(await answer, 'lone 8080');
});

test("no connection fails during a rollout that moves a named port, or when the service's selector changes", async (t) => {
  const moving = (port) => app('moving', '', { port, container: SMALL, pod: { terminationGracePeriodSeconds: 2 } });
  await space.apply(moving(7001));
  const child = await forwarding(t, [...NS, 'svc/moving', ':http']);
  const askUntil = (wanted) =>
    until(
      `an answer like ${wanted}`,
      async () => {
        const answer = await child.ask();
        match(answer, /^(moving-\S+ 700[12]|web-\S+ 8080)$/, child.err);
        return wanted.test(answer);
      },
      60_000,
    );
  await askUntil(/ 7001$/);
  await Promise.all([space.apply(moving(7002)), askUntil(/ 7002$/)]);
  await Promise.all([space.kubectl('set', 'selector', 'svc/moving', 'app=web'), askUntil(/^web-/)]);
});

test('redis-cli works, and works again after a rolling restart', async (t) => {
  const root = labFolder();
  const redis = program('redis-server');
  for (const file of [redis, ...(await output(['ldd', redis])).match(/\/\S+/g)])
    cpSync(file, join(root, file), { dereference: true });
  await loadImage('lab/redis', root);
  const container = { image: 'lab/redis', command: [redis, '--save', ''] };
  await space.apply(app('redis', '', { port: 6379, container, servicePorts: [{ port: 6379 }] }));
  const { ports } = await forwarding(t, [...NS, 'svc/redis', ':6379']);
  const cli = (args, input) => output(['redis-cli', '-h', '127.0.0.1', '-p', `${ports[0]}`, ...args], input);
  const runId = async () => /run_id:(\w+)/.exec(await cli(['info', 'server']))[1];

  const value = randomBytes(2 ** 21).toString('hex');
  equal(await cli(['-x', 'set', 'key'], value), 'OK\n');
  equal(sha256(await cli(['get', 'key'])), sha256(`${value}\n`));
  const first = await runId();
  await space.restart('redis');
  notEqual(await runId(), first);
  equal(await cli(['exists', 'key']), '0\n');
});
