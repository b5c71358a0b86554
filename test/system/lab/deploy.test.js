// examples/kubernetes as it is, on a real kubelet.
import { deepEqual, equal, match } from 'node:assert/strict';
import { X509Certificate } from 'node:crypto';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { test } from 'node:test';
import { authority } from '../../support/certificates.js';
import { launch } from '../../support/cli.js';
import {
  buildImage,
  checkout,
  getOver,
  nodeNetwork,
  removeDeployment,
  SERVICE_NAME,
  secretOf,
} from '../../support/deployment.js';
import { Namespace } from '../../support/lab.js';
import { until } from '../../support/wire.js';

// As the official Python and JavaScript clients write it.
const PATH = '/api/v1/namespaces/deploy/services/web:http/proxy/%2Fapi%2Fhealth';

test("the manifests, deployed by the manual's commands", async (t) => {
  const [space, issuer] = await Promise.all([Namespace.create('deploy'), authority(), buildImage()]);
  t.after(() => Promise.all([space.remove(), removeDeployment()]));
  const gateway = new Namespace('slashgate');
  const { cert, key } = await issuer.issue([SERVICE_NAME]);
  const { cwd, follow } = checkout(t, { 'tls.crt': cert, 'tls.key': key, 'ca.crt': issuer.cert });
  const [{ token }] = await Promise.all([
    space.user('caller', { 'services/proxy': ['get', 'create'] }),
    space.deploy('web', () => {
      require('node:http')
        .createServer((request, reply) => request.resume().on('end', () => reply.end(request.url)))
        .listen(process.env.PORT);
    }),
    follow('slashgate-tls'),
  ]);
  const adminToken = await secretOf(gateway, 'slashgate-admin', 'token');
  const network = nodeNetwork(t);
  const pods = async () => (await gateway.get('pods')).items;
  const get = async ({ status }, port, path, token) =>
    getOver(await network.connect(status.podIP, port), path, { ca: issuer.cert, token });

  await t.test(
    'a neighbour gets nothing but the health routes without the right token, and nothing without TLS',
    async () => {
      const [pod] = await pods();
      for (const [port, path, given, status] of [
        [8081, '/readyz', undefined, 200],
        [8081, '/api/v1/services', undefined, 401],
        [8081, '/metrics', undefined, 401],
        [8081, '/metrics', token, 401],
        [8081, '/api/v1/services', adminToken, 200],
        [8443, PATH, undefined, 401],
        [8443, PATH, adminToken, 401],
        [8443, PATH, token, 200],
      ])
        equal((await get(pod, port, path, given)).status, status, `${port} ${path}`);
      for (const port of [8081, 8443]) {
        const socket = await network.connect(pod.status.podIP, port);
        match(await text(socket.end('GET /readyz HTTP/1.0\r\n\r\n')).catch(() => ''), /^(?!HTTP)/);
      }
    },
  );

  await t.test('they roll under load with no failed request, to a user id that the image does not know', async (t) => {
    const load = launch(
      t,
      ['in-cluster', 'node', 'test/system/lab/service-load.js', 'slashgate', 'slashgate', PATH, token],
      {
        env: { NODE_EXTRA_CA_CERTS: join(cwd, 'ca.crt') },
      },
    );
    const repliesFrom = (all) =>
      Promise.all(all.map(({ status }) => load.untilOutput(RegExp(`from ${status.podIP}\n`))));
    const old = await pods();
    equal(old[0].spec.securityContext.runAsUser, undefined);
    await repliesFrom(old);
    // As OpenShift assigns them.
    const securityContext = { runAsUser: 54321, runAsGroup: 0, fsGroup: 54321 };
    await gateway.kubectl(
      'patch',
      'deployment/slashgate',
      '-p',
      JSON.stringify({ spec: { template: { spec: { securityContext } } } }),
    );
    await gateway.rolledOut('slashgate');
    // Shorter than their grace period, so that a pod which has to be killed fails the test.
    await gateway.kubectl(
      'wait',
      '--for=delete',
      '--timeout=30s',
      ...old.map(({ metadata }) => `pod/${metadata.name}`),
    );
    await repliesFrom(await pods());
    load.kill('SIGTERM');
    equal(await load.ended, 0, load.err);

    const outcomes = load.out.trim().split('\n').at(-1);
    t.diagnostic(outcomes);
    deepEqual(Object.keys(JSON.parse(outcomes)), ['200 /api/health']);
  });

  await t.test('a renewed Secret is taken up, and no container has restarted', async () => {
    const renewed = await issuer.issue([SERVICE_NAME], { notAfterDate: new Date(Date.now() + 86_400_000) });
    const stringData = { 'tls.crt': renewed.cert, 'tls.key': renewed.key };
    await gateway.kubectl('patch', 'secret/slashgate-tls', '-p', JSON.stringify({ stringData }));
    const expiry = `tls.crt"} ${Date.parse(new X509Certificate(renewed.cert).validTo) / 1000}\n`;
    for (const pod of await pods()) {
      await until(
        'the new certificate',
        async () => {
          // A change to a pod makes the kubelet update its files now, and not within a minute.
          await gateway.kubectl('annotate', '--overwrite', `pod/${pod.metadata.name}`, `looked=${Date.now()}`);
          return (await get(pod, 8081, '/metrics', adminToken)).body.includes(expiry);
        },
        120_000,
      );
    }
    deepEqual(
      (await pods()).map(({ status }) => status.containerStatuses[0].restartCount),
      [0, 0],
    );
  });
});
