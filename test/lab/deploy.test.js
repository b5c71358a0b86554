// examples/kubernetes as it is, on a real kubelet.
import { deepEqual, equal } from 'node:assert/strict';
import { cpSync, readFileSync } from 'node:fs';
import { join, relative } from 'node:path';
import { test } from 'node:test';
import { parse } from 'yaml';
import { launch, ROOT } from '../support/cli.js';
import { kubectl, labFolder, loadImage, Namespace, output } from '../support/lab.js';

const MANIFESTS = `${ROOT}examples/kubernetes`;

/** The files and settings of the Dockerfile's last stage, on the lab's base image. test/install runs its steps. */
async function buildImage() {
  const root = labFolder();
  const packages = await output(['npm', 'ls', '--prefix', ROOT, '--omit=dev', '--all', '--parseable']);
  const folders = packages.match(/.*node_modules.*/g).map((folder) => relative(ROOT, folder));
  for (const path of ['dist', 'package.json', ...folders])
    cpSync(join(ROOT, path), join(root, 'app', path), { recursive: true });
  const dockerfile = readFileSync(`${ROOT}Dockerfile`, 'utf8');
  const setting = (name) => new RegExp(`^${name} (.*)`, 'm').exec(dockerfile)[1];
  const [{ newName, newTag }] = parse(readFileSync(`${MANIFESTS}/kustomization.yaml`, 'utf8')).images;
  await loadImage(`${newName}:${newTag}`, root, {
    Entrypoint: JSON.parse(setting('ENTRYPOINT')),
    Env: ['PATH=/bin', ...setting('ENV').split(' ')],
    User: setting('USER'),
  });
}

test('the manifests run, and roll under load with no failed request', async (t) => {
  const [space] = await Promise.all([Namespace.create('deploy'), buildImage()]);
  t.after(() => Promise.all([space.remove(), kubectl('delete', '-k', MANIFESTS, '--wait=false')]));
  const gateway = new Namespace('slashgate');
  await kubectl('apply', '-k', MANIFESTS);
  const [{ token }] = await Promise.all([
    space.user('caller', { 'services/proxy': ['get', 'create'] }),
    space.deploy('web', () => {
      require('node:http')
        .createServer((request, reply) => request.resume().on('end', () => reply.end(request.url)))
        .listen(process.env.PORT);
    }),
    gateway.rolledOut('slashgate'),
  ]);
  const pods = async () => (await gateway.get('pods')).items;

  // As the official Python and JavaScript clients write it.
  const path = '/api/v1/namespaces/deploy/services/web:http/proxy/%2Fapi%2Fhealth';
  const load = launch(t, ['in-cluster', 'node', 'test/lab/service-load.js', 'slashgate', 'slashgate', path, token]);
  const repliesFrom = (all) => Promise.all(all.map(({ status }) => load.untilOutput(RegExp(`from ${status.podIP}\n`))));
  const old = await pods();
  await repliesFrom(old);
  await gateway.restart('slashgate');
  // Shorter than their grace period, so that a pod which has to be killed fails the test.
  await gateway.kubectl('wait', '--for=delete', '--timeout=30s', ...old.map(({ metadata }) => `pod/${metadata.name}`));
  const current = await pods();
  await repliesFrom(current);
  load.kill('SIGTERM');
  equal(await load.ended, 0, load.err);

  const outcomes = load.out.trim().split('\n').at(-1);
  t.diagnostic(outcomes);
  deepEqual(Object.keys(JSON.parse(outcomes)), ['200 /api/health']);
  deepEqual(
    current.map(({ status }) => status.containerStatuses[0].restartCount),
    [0, 0],
  );
});
