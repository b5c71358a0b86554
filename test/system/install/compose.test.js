// Plays Docker's part with plain processes, so it needs no engine. docs/compose.md says what that leaves untested.
import { deepEqual, equal, match, ok } from 'node:assert/strict';
import { spawnSync } from 'node:child_process';
import { once } from 'node:events';
import { cpSync, existsSync, mkdirSync, readFileSync, statSync, writeFileSync } from 'node:fs';
import { basename, dirname, join } from 'node:path';
import { test } from 'node:test';
import { Agent, request } from 'undici';
import { WebSocket } from 'ws';
import { launch, ROOT, run } from '../../support/cli.js';
import { NS, tempFolder } from '../../support/rig.js';
import { closedPort, until } from '../../support/wire.js';

const START_MS = 60_000;
const CONTAINER_PORT = /\b(3000|8081|8443|9090)\b/g;

const works = ([file, ...args]) => spawnSync(file, args).status === 0;
const COMPOSE = [['docker-compose'], ['docker', 'compose']].find((command) => works([...command, 'version']));
const PRESENT = {
  'docker-compose': COMPOSE !== undefined,
  prometheus: works(['prometheus', '--version']),
  wget: works(['wget', '--help']),
  curl: works(['curl', '--version']),
  openssl: works(['openssl', 'version']),
};

/** Skips the test if a program is missing. With SLASHGATE_SKIP_NOTHING that is a failure. */
function lacks(t, ...programs) {
  const missing = programs.filter((program) => !PRESENT[program]);
  if (missing.length === 0) return false;
  const message = `needs ${missing.join(' and ')} on PATH`;
  ok(!process.env.SLASHGATE_SKIP_NOTHING, message);
  t.skip(message);
  return true;
}

async function must(t, command, options) {
  const { code, out, err } = await run(t, command, options);
  equal(code, 0, `${command.join(' ')}: ${out}${err}`);
  return out;
}

async function composeFile(t, cwd = ROOT) {
  return JSON.parse(await must(t, [...COMPOSE, '-f', 'docker-compose.yml', 'config', '--format', 'json'], { cwd }));
}

/** The command in docs/compose.md that matches. */
const documented = (pattern) => pattern.exec(readFileSync(`${ROOT}docs/compose.md`, 'utf8'))[1];

/** A copy of what Compose reads, in which the secrets have been made. */
async function checkoutWithSecrets(t) {
  const cwd = tempFolder(t);
  for (const path of ['docker-compose.yml', 'examples']) cpSync(join(ROOT, path), join(cwd, path), { recursive: true });
  await must(t, ['sh', '-c', documented(/^(sh .*)/m)], { cwd });
  return cwd;
}

const linesOf = (file) =>
  readFileSync(join(ROOT, file), 'utf8')
    .split(/\r?\n/)
    .filter((line) => line && !line.startsWith('#'));

function copy(words, stage, stages) {
  const from = /^--from=(.+)/.exec(words[0])?.[1];
  const target = join(stage.cwd, words.at(-1));
  for (const source of words.slice(from ? 1 : 0, -1)) {
    ok(from || linesOf('.dockerignore').includes(`!${source}`), `.dockerignore hides ${source}`);
    const path = join(from ? stages.get(from).root : ROOT, source);
    const intoFolder = target.endsWith('/') && statSync(path).isFile();
    cpSync(path, intoFolder ? join(target, basename(path)) : target, { recursive: true, verbatimSymlinks: true });
  }
}

/** Runs the Dockerfile with a folder as each stage's file system, and resolves to the last stage. */
async function buildImage(t) {
  const stages = new Map();
  let stage;
  const record = (field) => (text) => Object.assign(stage, { [field]: text.startsWith('[') ? JSON.parse(text) : text });
  const instructions = {
    FROM(text) {
      stage = { root: tempFolder(t), env: {} };
      stages.set(text.split(' AS ')[1], stage);
    },
    WORKDIR(path) {
      Object.assign(stage, { workdir: path, cwd: join(stage.root, path) });
      mkdirSync(stage.cwd, { recursive: true });
    },
    ENV: (text) => Object.assign(stage.env, Object.fromEntries(text.split(' ').map((pair) => pair.split('=')))),
    COPY: (text) => copy(text.split(' '), stage, stages),
    RUN: (text) => must(t, ['sh', '-c', text], { cwd: stage.cwd, env: stage.env }),
    USER: record('user'),
    EXPOSE: record('exposed'),
    ENTRYPOINT: record('entrypoint'),
    CMD: record('command'),
  };
  for (const line of linesOf('Dockerfile')) {
    const [, name, text] = /^(\S+) (.*)/.exec(line);
    ok(instructions[name], `this test cannot run ${name}`);
    await instructions[name](text);
  }
  return stage;
}

/** Each replica with a free loopback port for every port that a container might listen on. */
async function planContainers(services) {
  const containers = [];
  for (const [name, service] of Object.entries(services)) {
    for (let replica = 0; replica < (service.deploy?.replicas ?? 1); replica++) {
      const ports = {};
      for (const port of JSON.stringify(service).match(CONTAINER_PORT)) ports[port] = await closedPort();
      containers.push({ name, service, ports });
    }
  }
  return containers;
}

/** Stands in for the network: `web:3000` becomes the addresses of its replicas, and an own port its free one. */
function onLoopback(text, own, containers) {
  return text
    .replaceAll('$$', '$')
    .replaceAll('0.0.0.0', '127.0.0.1')
    .replace(/^\d+$|(http:\/\/)?([\w.]+):(\d+)/g, (whole, scheme = '', host, port) => {
      if (host === undefined) return own.ports[whole];
      const meant = host === '127.0.0.1' ? [own] : containers.filter(({ name }) => name === host);
      ok(meant.length > 0, `${host} is not a service of docker-compose.yml`);
      return meant.map(({ ports }) => `${scheme}127.0.0.1:${ports[port]}`).join(',');
    });
}

/** Starts a container's command, and waits for its health check to pass. It has only the files that it mounts. */
async function start(t, container, { containers, image, secrets }) {
  const { name, service } = container;
  const root = tempFolder(t);
  const translate = (text) =>
    onLoopback(text, container, containers).replace(
      /(?<=[= ])\/(run\/secrets|etc\/prometheus|prometheus)\b/g,
      `${root}$&`,
    );
  const entrypoint = service.entrypoint ?? (service.build ? image.entrypoint : [name]);
  let command = [...entrypoint, ...(service.command ?? [])].map(translate);
  command = command.map((word) => (word.startsWith(`${image.workdir}/`) ? join(image.root, word) : word));
  for (const { source, target } of service.volumes?.filter(({ type }) => type === 'bind') ?? []) {
    mkdirSync(dirname(join(root, target)), { recursive: true });
    writeFileSync(join(root, target), translate(readFileSync(source, 'utf8')));
  }
  for (const { source } of service.secrets ?? []) cpSync(secrets[source].file, join(root, 'run/secrets', source));
  const { env, cwd } = image;
  const child = launch(t, command, { cwd, env });
  const check = service.healthcheck.test.slice(1).map(translate);
  const healthy = () => {
    equal(child.exitCode, null, `${name} exited: ${child.out}${child.err}`);
    return works(check);
  };
  await until(`${name} to be healthy`, healthy, START_MS);
  return Object.assign(container, { child, check, translate });
}

async function statusOf(url, options) {
  const { statusCode, body } = await request(url, options);
  await body.dump();
  return statusCode;
}

test('docker-compose.yml is valid, checks every service, and publishes on loopback only', async (t) => {
  if (lacks(t, 'docker-compose')) return;
  const { services } = await composeFile(t);
  deepEqual(Object.keys(services).sort(), ['chat', 'gateway', 'prometheus', 'web']);
  for (const [name, { healthcheck, ports = [] }] of Object.entries(services)) {
    equal(healthcheck.test[0], 'CMD', name);
    for (const port of ports) equal(port.host_ip, '127.0.0.1', name);
  }
  const sharesNetwork = (a, b) => Object.keys(services[a].networks).some((network) => network in services[b].networks);
  for (const app of ['web', 'chat'])
    deepEqual(
      [sharesNetwork(app, 'gateway'), sharesNetwork(app, 'prometheus'), services[app].secrets],
      [true, false, undefined],
    );
  ok(sharesNetwork('gateway', 'prometheus'));
});

test("the secrets are open to a container's user, closed to the machine's others, and made once", async (t) => {
  if (lacks(t, 'docker-compose', 'openssl')) return;
  const cwd = await checkoutWithSecrets(t);
  const files = Object.values((await composeFile(t, cwd)).secrets).map(({ file }) => file);
  for (const file of files)
    deepEqual([statSync(dirname(file)).mode & 0o777, statSync(file).mode & 0o777], [0o700, 0o644]);
  const contents = () => files.map((file) => readFileSync(file, 'utf8'));
  const first = contents();
  await must(t, ['sh', '-c', documented(/^(sh .*)/m)], { cwd });
  deepEqual(contents(), first);
});

test("the Dockerfile's steps and the services' commands work as processes", async (t) => {
  if (lacks(t, 'docker-compose', 'prometheus', 'wget', 'curl', 'openssl')) return;
  const image = await buildImage(t);
  const checkout = await checkoutWithSecrets(t);
  const { services, secrets } = await composeFile(t, checkout);
  const containers = await planContainers(services);
  const named = (wanted) => containers.filter(({ name }) => name === wanted);
  for (const container of ['web', 'chat', 'gateway', 'prometheus'].flatMap(named))
    await start(t, container, { containers, image, secrets });
  const [gateway] = named('gateway');
  const [traffic, admin] = [8443, 8081].map((port) => `https://127.0.0.1:${gateway.ports[port]}`);
  const secret = (name) => readFileSync(secrets[name].file, 'utf8').trim();
  const ca = secret('tls.crt');
  const [user, operator] = ['tokens.csv', 'admin-token'].map((name) => ({
    authorization: `Bearer ${secret(name).split(',')[0]}`,
  }));
  // The names are for curl and Prometheus to check. This client also sends a Host that is not the gateway's.
  const dispatcher = new Agent({ connect: { ca, checkServerIdentity: () => undefined } });
  t.after(() => dispatcher.close());

  await t.test('the image is not root, has no sources or development packages, and reads manifests', async (t) => {
    match(image.user, /^[1-9]\d*:/);
    for (const path of ['src', 'node_modules/typescript']) ok(!existsSync(join(image.cwd, path)), path);
    await must(t, ['node', 'dist/bin/main.js', 'check', '-f', 'examples/services.yaml'], { cwd: image.cwd });
  });

  await t.test('requests reach every replica', async () => {
    ok(named('web').length > 1);
    const curl = documented(/^(curl .*)/m).replace(':8443', `:${gateway.ports[8443]}`);
    await until('a request at each replica', async () => {
      equal(JSON.parse(await must(t, ['sh', '-c', curl], { cwd: checkout, env: { no_proxy: '*' } })).url, '/hello');
      return named('web').every(({ child }) => child.out.includes('GET /hello'));
    });
  });

  await t.test('each listener asks for its own token', async (t) => {
    for (const [url, headers] of [
      [traffic, {}],
      [traffic, operator],
      [admin, {}],
      [admin, user],
    ])
      equal(await statusOf(`${url}/`, { headers, dispatcher }), 401);
    const getPods = gateway.translate(documented(/exec gateway sh -c '([^']*)'/));
    match(await must(t, ['sh', '-c', getPods], { cwd: image.cwd }), /NAME/);
  });

  await t.test('a WebSocket is echoed', async (t) => {
    const socket = new WebSocket(`${traffic.replace('http', 'ws')}${NS}/services/chat/proxy/`, { ca, headers: user });
    t.after(() => socket.terminate());
    await once(socket, 'open');
    socket.send('hello');
    equal(`${(await once(socket, 'message'))[0]}`, 'hello');
  });

  await t.test("the gateway's own name is accepted, another is not, and the admin listener is read-only", async () => {
    for (const [url, token] of [
      [`${traffic}/`, user],
      [`${admin}/metrics`, operator],
    ]) {
      equal(await statusOf(url, { headers: { ...token, host: 'gateway:8081' }, dispatcher }), 200);
      equal(await statusOf(url, { headers: { ...token, host: 'gateway.example' }, dispatcher }), 403);
    }
    equal(
      await statusOf(`${admin}/api/v1${NS}/pods/any/drain`, { method: 'POST', headers: operator, dispatcher }),
      403,
    );
  });

  await t.test('Prometheus scrapes the gateway, and has the alerts', async () => {
    const query = encodeURIComponent('slashgate_requests_total{service="web"} > 0');
    const url = `http://127.0.0.1:${named('prometheus')[0].ports[9090]}/api/v1/query?query=${query}`;
    await until('a scrape', async () => (await (await fetch(url)).json()).data.result.length > 0, START_MS);
    match(await (await fetch(new URL('rules', url))).text(), /SlashgateDown/);
  });

  await t.test("a backend's health check fails when the backend does", async () => {
    const [{ ports, check }] = named('chat');
    await statusOf(`http://127.0.0.1:${ports[3000]}/fail`, { method: 'POST' });
    ok(!works(check));
  });

  await t.test('the gateway exits with 0 when it is stopped', async () => {
    gateway.child.kill('SIGTERM');
    equal(await gateway.child.ended, 0);
  });
});
