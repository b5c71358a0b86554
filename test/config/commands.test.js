// Each command with --config, as a process, against two clusters.
import { deepEqual, equal, match, rejects } from 'node:assert/strict';
import { readFileSync, rmSync, writeFileSync } from 'node:fs';
import net from 'node:net';
import { dirname, join } from 'node:path';
import { test } from 'node:test';
import { startGateway } from 'slashgate';
import { launch, MAIN, serve, slashgate } from '../support/cli.js';
import { FakeCluster } from '../support/fake-cluster.js';
import { lineFrom } from '../support/forwarding.js';
import { P, replaceFile, tempFile } from '../support/rig.js';
import { pod, ScriptedPods, service } from '../support/scripted-pods.js';
import { Backend, closedPort, Peer } from '../support/wire.js';

const DEV = { target: 'svc/web', ports: [':80'] };
const STAGING = { target: 'svc/web', context: 'staging', ports: [':80'] };

/** The contexts dev and staging, in a kubeconfig beside a config file. Each has a service `web`. */
async function twoClusters(t, first, more = {}) {
  const kubeconfig = { clusters: [], contexts: [], ...more, 'current-context': 'dev' };
  for (const name of ['dev', 'staging']) {
    const { port } = await ScriptedPods.start(t, [service('web'), pod(`${name}-1`)]);
    kubeconfig.clusters.push({ name, cluster: { server: `http://127.0.0.1:${port}` } });
    kubeconfig.contexts.push({ name, context: { cluster: name } });
  }
  const textOf = (options) => JSON.stringify({ kubeconfig: 'kubeconfig', ...options }, null, 1);
  const path = tempFile(t, 'slashgate.json', textOf(first));
  writeFileSync(join(dirname(path), 'kubeconfig'), JSON.stringify(kubeconfig));
  return { path, edit: (options) => replaceFile(path, textOf(options)) };
}

function connect(t, port) {
  const client = new Peer(net.connect(port, '127.0.0.1'));
  t.after(() => client.socket.destroy());
  return client;
}

/** The name of the pod that answers. */
async function podAt(t, port, client = connect(t, port)) {
  client.write('who\n');
  return (await lineFrom(client)).split(' ')[0];
}

async function portsOf(child, count) {
  await child.untilOutput(RegExp(`(Forwarding from 127[\\d.]+:\\d+ [^]*?){${count}}`));
  return [...(child.out + child.err).matchAll(/from 127\.0\.0\.1:(\d+)/g)].map(([, port]) => Number(port));
}

test('serve has forwards beside HTTP with workers, and an edit changes only what it changed', async (t) => {
  const backend = await Backend.start(t);
  const options = { services: { web: backend.url }, workers: 2, port: 1 };
  const { path, edit } = await twoClusters(t, options);
  const g = await serve(t, ['--config', path]);
  const { child } = g;
  equal((await g.send(`${P}/`)).body, 'ok');

  edit({ ...options, forwards: [DEV, STAGING] });
  const [dev, staging] = await portsOf(child, 2);
  deepEqual([await podAt(t, dev), await podAt(t, staging)], ['dev-1', 'staging-1']);
  const kept = connect(t, dev);
  kept.write('opened before, ');

  edit({ ...options, forwards: [{ ...DEV, prots: [] }] });
  await child.untilOutput(/all stays as it was: \S+json:\d+: forwards: unknown key \\"prots/);
  replaceFile(path, '');
  await child.untilOutput(/all stays as it was: it is empty/);
  rmSync(path);
  await child.untilOutput(/all stays as it was: \S+ no such file/);
  edit({ ...options, context: 'staging', forwards: [DEV] });
  await child.untilOutput(/context has changed, which takes a restart; until then the forwards stay/);
  equal(await podAt(t, staging), 'staging-1');

  const local = await closedPort();
  edit({ ...options, workers: 1, forwards: [{ ...STAGING, ports: [`${local}:web`] }, DEV] });
  equal((await portsOf(child, 3))[2], local);
  match(child.err, /json:\d+: workers has changed, which takes a restart"/);
  deepEqual([await podAt(t, local), await podAt(t, staging)], ['staging-1', 'ECONNREFUSED']);
  await podAt(t, dev, kept);
  equal(kept.text, 'dev-1 8080 opened before, who\n');

  edit({ ...options, forwards: [{ ...DEV, ports: [`${backend.port}:80`] }] });
  await child.untilOutput(/could not be opened: \S+json:\d+: cannot listen on 127.0.0.1:\d+: the port is in use/);
  child.err = '';
  child.kill('SIGHUP');
  await child.untilOutput(/could not be opened/);
  child.kill('SIGTERM');
  equal(await child.ended, 0);
});

test("proxy serves one context's HTTP behind the file's filter, and forwards to two others", async (t) => {
  const cluster = await FakeCluster.start(t);
  cluster.deploy('web', [(await Backend.start(t)).port]);
  const forwards = [{ ...DEV, context: 'dev' }, STAGING];
  const options = { context: 'c', port: 0, rejectPaths: ['/secrets'], forwards, workers: 2 };
  const kubeconfig = JSON.parse(readFileSync(cluster.kubeconfig, 'utf8'));
  kubeconfig.contexts[0].context.namespace = 'only-for-c';
  const { path } = await twoClusters(t, options, kubeconfig);
  const child = launch(t, [process.execPath, MAIN, 'proxy'], { env: { SLASHGATE_CONFIG: path } });
  const [, address] = await child.untilOutput(/^Starting to serve on (\S+)\n/);
  equal(await (await fetch(`http://${address}${P}/`)).text(), 'ok');
  equal((await fetch(`http://${address}/api/v1/secrets`)).status, 403);
  const ports = await portsOf(child, 2);
  deepEqual(await Promise.all(ports.map((port) => podAt(t, port))), ['dev-1', 'staging-1']);
  equal(child.out, `Starting to serve on ${address}\n`);
});

test("port-forward opens the file's forwards beside its arguments', and outlasts the last of them", async (t) => {
  const { path, edit } = await twoClusters(t, { address: '127.0.0.1', forwards: [STAGING] });
  const start = (...args) => launch(t, [process.execPath, MAIN, 'port-forward', '--config', path, ...args]);
  const [both, alone] = [start('svc/web', ':80'), start()];
  const [[typed, staging]] = await Promise.all([portsOf(both, 2), portsOf(alone, 1)]);
  deepEqual([await podAt(t, typed), await podAt(t, staging)], ['dev-1', 'staging-1']);
  edit({ address: '127.0.0.1', forwards: [] });
  await Promise.all([both, alone].map((child) => child.untilOutput(/json reloaded/)));
  deepEqual([await podAt(t, typed), await podAt(t, staging)], ['dev-1', 'ECONNREFUSED']);
  edit({ address: '127.0.0.1', forwards: [DEV] });
  equal(await podAt(t, (await portsOf(alone, 2))[1]), 'dev-1');
});

test("run's command has the file's variables and forwards, and its own --config", async (t) => {
  const local = await closedPort();
  const forwards = [{ ...STAGING, ports: [`${local}:80`] }];
  const options = { env: { AT: local, WHO: 'file' }, disableHostsFile: true, ownPorts: [], container: 'app', forwards };
  const { path } = await twoClusters(t, options);
  const program = `const socket = require('net').connect(process.env.AT, '127.0.0.1');
    socket.write(process.env.WHO + ' ' + process.argv.slice(1).join(' ') + '\\n');
    socket.once('data', (data) => process.stdout.write(data, () => process.exit(7)));`;
  const words = [process.execPath, '-e', program, '--', '--config', 'its-own'];
  const { code, out, err } = await slashgate(t, ['run', '--config', path, '--env', 'WHO=flag', '--', ...words]);
  equal(`${code} ${out}`, '7 staging-1 8080 flag --config its-own\n', err);
});

test('check reads only the file that is named, and a later error still has its line', async (t) => {
  const path = tempFile(t, 'slashgate.yaml', 'forwards: [{ target: svc/a }]\nfilename: [missing.yaml]\n');
  const [named, piped] = await Promise.all([
    slashgate(t, ['check', '--config', 'slashgate.yaml'], { cwd: dirname(path) }),
    slashgate(t, ['check', '--config', '-'], {
      cwd: dirname(path),
      input: 'forwards: [{ target: svc/a }]\ncluster: true\nservices: { web: 1 }\nendpoint: { other: 2 }',
    }),
  ]);
  match(`${named.code} ${named.err}`, /^1 error: slashgate.yaml:2: \S+missing.yaml: no such file/);
  match(piped.out, /\nok: 1 service, 0 pods, 1 forward\n$/);
});

test('the library has forwards, which close with the gateway', async (t) => {
  const { path } = await twoClusters(t, {});
  const options = { kubeconfig: join(dirname(path), 'kubeconfig'), listen: 0, adminListen: false, logger: false };
  const gateway = await startGateway({ ...options, forwards: [DEV, STAGING] });
  t.after(() => gateway.close());
  const ports = gateway.events().flatMap(({ message }) => /from 127\.0\.0\.1:(\d+)/.exec(message)?.[1] ?? []);
  deepEqual(await Promise.all(ports.map((port) => podAt(t, port))), ['dev-1', 'staging-1']);
  await gateway.close();
  equal(await podAt(t, ports[0]), 'ECONNREFUSED');

  await rejects(startGateway({ ...options, forwards: [{ traget: 'a' }], workers: 0 }), {
    message: /^forwards: unknown key "traget"; did you mean target\?\nforwards: target: is missing\n--workers/,
  });
  await rejects(startGateway({ ...options, forwards: [{ target: 'a', ports: [0] }] }), /forwards: "0" is not a port/);
  const local = await closedPort();
  const taken = (await Backend.start(t)).port;
  await rejects(startGateway({ ...options, listen: taken, forwards: [{ ...DEV, ports: [`${local}:80`] }] }), /listen/);
  equal(await podAt(t, local), 'ECONNREFUSED');
});
