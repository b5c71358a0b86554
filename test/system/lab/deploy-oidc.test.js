// examples/kubernetes-oidc on a real kubelet, with a real browser, provider and store.
import { deepEqual, equal, match } from 'node:assert/strict';
import { once } from 'node:events';
import { cpSync, readFileSync, writeFileSync } from 'node:fs';
import { connect, createServer } from 'node:net';
import { join } from 'node:path';
import { pipeline } from 'node:stream';
import { test } from 'node:test';
import { parseAllDocuments } from 'yaml';
import { openBrowser } from '../../support/browser.js';
import { authority } from '../../support/certificates.js';
import { ROOT } from '../../support/cli.js';
import {
  buildImage,
  checkout,
  getOver,
  nodeNetwork,
  removeDeployment,
  SERVICE_NAME,
  secretOf,
} from '../../support/deployment.js';
import { labFolder, loadImage, Namespace, output } from '../../support/lab.js';
import { CLIENT_SECRET, TestProvider } from '../../support/provider.js';
import { listen, until } from '../../support/wire.js';

const OVERLAY = 'examples/kubernetes-oidc';
const NODE_IP = '192.0.2.2';
const HOME = 'https://gateway.test';
const at = (name, namespace) => `https://${name}--${namespace}.gateway.test/`;
const gateway = new Namespace('slashgate');

/** Under the name that the overlay asks for. Like Valkey's own image, it names no user. */
async function buildValkeyImage() {
  const root = labFolder();
  const server = (await output(['sh', '-c', 'command -v valkey-server || command -v redis-server'])).trim();
  cpSync(server, join(root, 'bin/valkey-server'), { dereference: true });
  for (const [, name, path] of (await output(['ldd', server])).matchAll(/(\S+) => (\S+)/g))
    cpSync(path, join(root, 'opt', name), { dereference: true });
  const [deployment] = parseAllDocuments(readFileSync(`${ROOT}${OVERLAY}/valkey.yaml`, 'utf8'));
  await loadImage(deployment.toJS().spec.template.spec.containers[0].image, root, {
    Env: ['PATH=/bin', 'LD_LIBRARY_PATH=/opt'],
  });
}

/** The edits that the manual asks for, and the two names that the lab has no DNS for. */
function editOverlay(cwd, provider) {
  const edit = (name, change) =>
    writeFileSync(join(cwd, OVERLAY, name), change(readFileSync(join(cwd, OVERLAY, name), 'utf8')));
  edit('kustomization.yaml', (text) =>
    text.replaceAll('gateway.example.com', 'gateway.test').replace('https://login.example.com', provider.issuer),
  );
  edit('kustomization.yaml', (text) => `${text}      - SLASHGATE_OIDC_CA_FILE=/etc/slashgate/sign-in/ca.crt\n`);
  edit('sign-in.yaml', (text) => `${text}      hostAliases: [{ ip: ${NODE_IP}, hostnames: [valkey, login.test] }]\n`);
}

/** Joins each connection of `server` to the socket that `dial` resolves to. */
function relay(t, server, dial) {
  t.after(() => server.close());
  server.on('connection', async (socket) => {
    socket.on('error', () => {});
    try {
      pipeline(socket, await dial(), socket, () => {});
    } catch {
      socket.destroy();
    }
  });
}

/** What kube-proxy would send a Service's connections to. */
async function endpointsOf(service) {
  const { items } = await gateway.get('endpointslices', '-l', `kubernetes.io/service-name=${service}`);
  return items.flatMap(({ endpoints, ports }) =>
    (endpoints ?? [])
      .filter(({ conditions }) => conditions.ready)
      .map(({ addresses }) => [addresses[0], ports[0].port]),
  );
}

function page() {
  require('node:http')
    .createServer((request, reply) =>
      reply.setHeader('Content-Type', 'text/html').end(`<h1>App at ${request.url}</h1>`),
    )
    .listen(process.env.PORT);
}

test("the overlay, deployed by the manual's commands", async (t) => {
  const [shop, vault, issuer, provider] = await Promise.all([
    Namespace.create('shop'),
    Namespace.create('vault'),
    authority(),
    TestProvider.start(t, { hostname: 'login.test' }),
    // load-image takes one image at a time.
    buildImage().then(buildValkeyImage),
  ]);
  t.after(() => Promise.all([shop.remove(), vault.remove(), removeDeployment()]));
  provider.register(HOME);
  const network = nodeNetwork(t);
  const providerPort = Number(new URL(provider.issuer).port);
  relay(t, await network.listen(NODE_IP, providerPort), () => connect(providerPort, '127.0.0.1'));
  relay(t, await network.listen(NODE_IP, 6379), async () => network.connect(...(await endpointsOf('valkey'))[0]));

  const { cert, key } = await issuer.issue([SERVICE_NAME, 'gateway.test', '*.gateway.test']);
  const { cwd, follow } = checkout(t, {
    'tls.crt': cert,
    'tls.key': key,
    'client.secret': CLIENT_SECRET,
    'ca.crt': provider.ca,
  });
  editOverlay(cwd, provider);
  await Promise.all([
    follow('slashgate-tls'),
    shop.deploy('web', page),
    shop.deploy('wiki', page),
    vault.deploy('safe', page),
  ]);
  const first = (await gateway.get('pods')).items.map(({ metadata }) => `pod/${metadata.name}`);
  await follow('slashgate-sign-in', (block) => block.replace('slashgate-sign-in', '$& --from-file=ca.crt'));
  await follow('rolebinding');
  await Promise.all([gateway.rolledOut('slashgate'), gateway.rolledOut('valkey')]);
  await gateway.kubectl('wait', '--for=delete', '--timeout=60s', ...first);

  const replicas = await endpointsOf('slashgate');
  equal(replicas.length, 2);
  const admin = { ca: issuer.cert, token: await secretOf(gateway, 'slashgate-admin', 'token') };
  const metricsOf = async ([ip]) => (await getOver(await network.connect(ip, 8081), '/metrics', admin)).body;
  const untilStoreIs = (up) =>
    Promise.all(
      replicas.map((replica) =>
        until(
          `the store's gauge at ${up}`,
          async () => (await metricsOf(replica)).includes(`\nslashgate_session_store_up ${up}\n`),
          60_000,
        ),
      ),
    );
  await untilStoreIs(1);

  // Each hostname has its own connections, so taking turns spreads even one sign-in over both replicas.
  let turn = 0;
  const front = createServer();
  relay(t, front, () => network.connect(...replicas[turn++ % 2]));
  await listen(t, front, '127.0.0.1', 443);
  const tab = await openBrowser(t, { ignoreHTTPSErrors: true });
  const web = at('web', 'shop');

  async function logIn(url) {
    await tab.goto(url);
    await tab.getByLabel('Name').fill('alice');
    await tab.keyboard.press('Enter');
    await tab.getByRole('heading', { name: 'App at' }).waitFor();
  }
  const cookieFor = async (url) =>
    (await tab.context().cookies(url)).map(({ name, value }) => `${name}=${value}`).join('; ');
  const statusesWith = (cookie) =>
    Promise.all(
      replicas.map(async (replica) => {
        const headers = { host: new URL(web).host, cookie };
        return (await getOver(await network.connect(...replica), '/', { ca: issuer.cert, headers })).status;
      }),
    );
  const untilBothSay = (status, cookie) =>
    until(`a ${status} from both`, async () => (await statusesWith(cookie)).every((each) => each === status));

  await t.test('one login opens the granted namespace on both replicas, and no other', async () => {
    await logIn(`${web}deep?a=1`);
    equal(await tab.textContent('h1'), 'App at /deep?a=1');
    await tab.goto(at('wiki', 'shop'));
    await tab.getByRole('heading', { name: 'App at /' }).waitFor();
    await tab.goto(at('safe', 'vault'));
    await tab.getByText('Signed in as oidc:alice@example.test').waitFor();
    equal((await tab.reload()).status(), 403);
    equal(provider.logins, 1);
    deepEqual(await statusesWith(await cookieFor(web)), [200, 200]);
  });

  await t.test('Valkey asks for its password, and holds the sessions', async () => {
    const socket = await network.connect(...(await endpointsOf('valkey'))[0]);
    async function ask(line) {
      socket.write(`${line}\r\n`);
      return `${(await once(socket, 'data'))[0]}`;
    }
    match(await ask('DBSIZE'), /^-NOAUTH/);
    equal(await ask(`AUTH ${await secretOf(gateway, 'valkey', 'password')}`), '+OK\r\n');
    match(await ask('DBSIZE'), /^:[1-9]/);
    socket.destroy();
  });

  // The lab enforces no policy, so this reads what they say of the pods that run.
  await t.test(
    "the NetworkPolicies cover every pod and port, and only the gateway's traffic port is open to all",
    async () => {
      const [policies, pods] = await Promise.all(
        ['networkpolicies', 'pods'].map(async (kind) => (await gateway.get(kind)).items),
      );
      const selects = ({ matchLabels }, { metadata }) =>
        Object.entries(matchLabels).every(([name, value]) => metadata.labels[name] === value);
      const appsOf = (selector) =>
        new Set(pods.filter((pod) => selects(selector, pod)).map(({ metadata }) => metadata.labels.app));
      const nameOf = ({ podSelector, namespaceSelector }) =>
        podSelector ? `pods ${[...appsOf(podSelector)]}` : `namespace ${Object.values(namespaceSelector.matchLabels)}`;
      const admitted = {};
      for (const pod of pods) {
        const rules = policies.filter(({ spec }) => selects(spec.podSelector, pod)).flatMap(({ spec }) => spec.ingress);
        for (const { name, containerPort } of pod.spec.containers[0].ports)
          admitted[name] = rules
            .filter(({ ports }) => ports.some(({ port }) => port === containerPort))
            .flatMap(({ from }) => from?.map(nameOf) ?? 'all');
      }
      deepEqual(admitted, { https: ['all'], admin: ['namespace monitoring'], valkey: ['pods slashgate'] });
    },
  );

  await t.test('a sign-out ends a copy of the cookie on both', async () => {
    const copy = await cookieFor(web);
    await tab.goto(HOME);
    await tab.getByRole('button', { name: 'Sign out' }).click();
    await tab.getByText('You are signed out').waitFor();
    await untilBothSay(401, copy);
  });

  await t.test('without Valkey a session is a 503, and with a new one the user signs in again', async () => {
    await tab.context().clearCookies();
    await logIn(web);
    const cookie = await cookieFor(web);
    await gateway.kubectl('scale', 'deployment/valkey', '--replicas=0');
    await untilStoreIs(0);
    await untilBothSay(503, cookie);
    await gateway.kubectl('scale', 'deployment/valkey', '--replicas=1');
    await untilStoreIs(1);
    await untilBothSay(401, cookie);
    await tab.goto(web);
    await tab.getByRole('heading', { name: 'App at /' }).waitFor();
    deepEqual(await statusesWith(await cookieFor(web)), [200, 200]);
  });
});
