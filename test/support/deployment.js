// For the lab's tests of the manifests in examples/: the images, the manual's commands, and a way to the pods.
import { equal } from 'node:assert/strict';
import { EventEmitter, once } from 'node:events';
import { cpSync, readFileSync, writeFileSync } from 'node:fs';
import https from 'node:https';
import { join, relative } from 'node:path';
import { text } from 'node:stream/consumers';
import tls from 'node:tls';
import { parse } from 'yaml';
import { launch, ROOT, run } from './cli.js';
import { kubectl, labFolder, loadImage, output } from './lab.js';

export const SERVICE_NAME = 'slashgate.slashgate.svc';

/** The files and settings of the Dockerfile's last stage, on the lab's base image. test/system/install runs its steps. */
export async function buildImage() {
  const root = labFolder();
  const packages = await output(['npm', 'ls', '--prefix', ROOT, '--omit=dev', '--all', '--parseable']);
  const folders = packages.match(/.*node_modules.*/g).map((folder) => relative(ROOT, folder));
  for (const path of ['dist', 'package.json', ...folders])
    cpSync(join(ROOT, path), join(root, 'app', path), { recursive: true });
  const dockerfile = readFileSync(`${ROOT}Dockerfile`, 'utf8');
  const setting = (name) => new RegExp(`^${name} (.*)`, 'm').exec(dockerfile)[1];
  const [{ newName, newTag }] = parse(readFileSync(`${ROOT}examples/kubernetes/kustomization.yaml`, 'utf8')).images;
  await loadImage(`${newName}:${newTag}`, root, {
    Entrypoint: JSON.parse(setting('ENTRYPOINT')),
    Env: ['PATH=/bin', ...setting('ENV').split(' ')],
    User: setting('USER'),
  });
}

/** A user's copy of examples/, beside `files`. `follow(word)` runs the block of docs/deploying.md that has the word. */
export function checkout(t, files) {
  const cwd = labFolder();
  cpSync(`${ROOT}examples`, join(cwd, 'examples'), { recursive: true });
  for (const [name, content] of Object.entries(files)) writeFileSync(join(cwd, name), content);
  const blocks = [...readFileSync(`${ROOT}docs/deploying.md`, 'utf8').matchAll(/```sh\n([^`]*)/g)];
  async function follow(word, edit = (block) => block) {
    const [, commands] = blocks.find(([, block]) => block.includes(word));
    const { code, out, err } = await run(t, ['sh', '-ec', edit(commands)], {
      cwd,
    });
    // A pod that broke the Pod Security Standard would only get a warning there.
    equal(`${code}${err}`, '0', out + err);
  }
  return { cwd, follow };
}

/** It waits, since the next test makes the same namespace. */
export const removeDeployment = () => kubectl('delete', '-k', `${ROOT}examples/kubernetes-oidc`, '--ignore-not-found');

/** `connect(host, port)` resolves to a socket, and `listen(host, port)` to a server, on the network that reaches the pods. */
export function nodeNetwork(t) {
  const child = launch(t, ['in-cluster', 'node', 'test/system/lab/node-sockets.js'], {
    stdio: ['pipe', 'pipe', 'pipe', 'ipc'],
  });
  const answers = new EventEmitter();
  child.on('message', ({ id, error }, handle) => answers.emit(id, error, handle));
  let lastId = 0;
  const ask = (verb) => async (host, port) => {
    const id = `${++lastId}`;
    child.send({ id, verb, host, port }, () => {});
    const [error, handle] = await once(answers, id);
    if (error) throw new Error(error);
    return handle;
  };
  return { connect: ask('connect'), listen: ask('listen') };
}

/** A GET over TLS on `socket`, to the gateway's name in the cluster. */
export async function getOver(
  socket,
  path,
  { ca, token, headers = token ? { authorization: `Bearer ${token}` } : {} },
) {
  const createConnection = () => tls.connect({ socket, ca, servername: SERVICE_NAME });
  const [reply] = await once(https.get({ host: SERVICE_NAME, path, headers, createConnection }), 'response');
  return { status: reply.statusCode, body: await text(reply) };
}

export async function secretOf(namespace, name, key) {
  return `${Buffer.from((await namespace.get('secret', name)).data[key], 'base64')}`.trim();
}
