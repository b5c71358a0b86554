// `slashgate run` beside a real kubelet, as a user who is not root and has narrow rights.
import { deepEqual, doesNotMatch, equal, match } from 'node:assert/strict';
import { chmodSync, cpSync, mkdirSync, realpathSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { after, before, test } from 'node:test';
import { launch, ROOT, run } from '../../support/cli.js';
import { app, labFolder, loadImage, Namespace, output } from '../../support/lab.js';
import { program } from '../../support/programs.js';
import { configMap, envOf, secret } from '../../support/running.js';
import { until } from '../../support/wire.js';

const UID = 4001;
const PASSWORD = 'open-sesame';
let namespace;
let kubeconfig;

/** That user may not enter root's home, so this one process sees the project and Python under /mnt. */
function runAsUser(t, args, verb = 'run') {
  const script = `mount -t tmpfs tmpfs /mnt && mkdir /mnt/project /mnt/python && touch /mnt/node &&
    mount -o bind,ro "$1" /mnt/project && mount -o bind,ro "$2" /mnt/python && mount -o bind,ro "$3" /mnt/node && shift 3 &&
    cd /mnt/project && exec setpriv --reuid ${UID} --regid ${UID} --clear-groups /mnt/node dist/bin/main.js ${verb} "$@"`;
  const python = dirname(dirname(program('python')));
  const command = ['unshare', '--mount', 'sh', '-c', script, 'sh', ROOT, python, process.execPath, ...args];
  return launch(t, command, { env: { KUBECONFIG: kubeconfig, HOME: '/nonexistent' } });
}

async function loadRedis() {
  const [folder, server] = [labFolder(), realpathSync(program('redis-server'))];
  for (const file of (await output(['ldd', server])).match(/\/\S+/g)) {
    mkdirSync(dirname(join(folder, file)), { recursive: true });
    cpSync(realpathSync(file), join(folder, file));
  }
  cpSync(server, join(folder, 'redis-server'));
  chmodSync(folder, 0o755);
  await loadImage('lab/redis', folder);
}

const field = (fieldPath) => ({ fieldRef: { fieldPath } });
const resource = (name, divisor) => ({ resourceFieldRef: { resource: name, divisor } });
const v1 = (object) => ({ apiVersion: 'v1', ...object });

/** Variables whose values are the same here as in the pod. */
const PLAIN = envOf({
  T_EARLY: '$(T_MAP) $(T_LATE) $$(T_MAP) $$$(T_MAP) $(T_MAP $T_MAP $() $',
  T_MAP: 'own',
  T_LATE: '$(T_MAP)/$(T_S_raw)/$(CATALOG_PORT_80_TCP_PROTO)',
  T_OPTIONAL: { configMapKeyRef: { name: 'settings', key: 'none', optional: true } },
  T_NAMESPACE: field('metadata.namespace'),
  T_LABEL: field("metadata.labels['app']"),
  T_NO_NOTE: field("metadata.annotations['none']"),
  T_ACCOUNT: field('spec.serviceAccountName'),
  T_MILLIS: resource('requests.cpu', '1m'),
  T_CORES: resource('requests.cpu'),
  T_MEMORY: resource('requests.memory', '1M'),
});

before(async () => {
  namespace = await Namespace.create('shop');
  await loadRedis();
  const redis = app('redis', '', {
    port: 6379,
    servicePorts: [{ port: 6379 }],
    container: { image: 'lab/redis', command: ['/redis-server', '--save', '', '--requirepass', PASSWORD] },
  });
  const catalog = app('catalog', () =>
    require('node:http')
      .createServer((_, reply) => reply.end(process.env.POD_NAME))
      .listen(8080),
  );
  const own = envOf({
    REDIS_PASSWORD: { secretKeyRef: { name: 'keys', key: 'password' } },
    REDIS_URL: 'redis://:$(REDIS_PASSWORD)@redis.shop.svc.cluster.local',
    REDIS_HOST: 'redis',
    REDIS_PORT: '6379',
    CATALOG_URL: 'http://catalog/',
  });
  const orders = app('orders', '', {
    container: {
      command: ['sleep', '9999'],
      readinessProbe: undefined,
      resources: { requests: { cpu: '0.05', memory: '1.5Mi' } },
      envFrom: [{ configMapRef: { name: 'settings' } }, { prefix: 'T_S_', secretRef: { name: 'keys' } }],
      env: [...PLAIN, ...own],
    },
  });
  const stores = [
    configMap('settings', { T_MAP: 'map', 'T_dotted.name': 'é\n', PORT: '0' }),
    secret('keys', { password: PASSWORD, raw: '$(T_MAP)' }),
  ];
  await namespace.apply(stores.map(v1), redis, catalog);
  await Promise.all(['redis', 'catalog'].map((name) => namespace.rolledOut(name)));
  await namespace.apply(orders);
  const rights = {
    services: ['get', 'list'],
    pods: ['list'],
    'pods/portforward': ['create'],
    'deployments.apps': ['get'],
    secrets: ['get'],
    configmaps: ['get'],
  };
  ({ kubeconfig } = await namespace.user('developer', rights));
  for (const folder of [process.env.LAB_DIR, dirname(kubeconfig)]) chmodSync(folder, 0o711);
  await namespace.rolledOut('orders');
});

after(() => namespace.remove());

test('the variables are those that the kubelet gives the pod, and the command has no capability', async (t) => {
  const print =
    'JSON.stringify([Object.entries(process.env).sort(), /CapEff:\\s+(\\w+)/.exec(fs.readFileSync("/proc/self/status"))[1]])';
  const child = runAsUser(t, ['deploy/orders', '--', '/mnt/node', '-p', print]);
  const [inPod] = JSON.parse(await namespace.kubectl('exec', 'deploy/orders', '--', 'node', '-p', print));
  equal(await child.ended, 0, child.err);
  const [here, capabilities] = JSON.parse(child.out);
  const tested = (entries) => entries.filter(([name]) => name.startsWith('T_'));
  const links = (entries) => entries.map(([name]) => name).filter((name) => /^(REDIS|CATALOG)_/.test(name));
  equal(tested(inPod).length, 13);
  deepEqual([tested(here), links(here)], [tested(inPod), links(inPod)]);
  equal(Number(`0x${capabilities}`), 0);
  match(child.err, /REDIS_URL +redis.shop:6379 +redis.shop.svc.cluster.local:6379\n/);
  match(child.err, /CATALOG_URL +catalog.shop:80 +catalog:\d+\n/);
  match(child.err, /a port below 1024 needs root.*catalog.shop:80/);
});

test('a name in a command works with no workload', async (t) => {
  const child = runAsUser(t, ['--', 'redis-cli', '-h', 'redis', '-a', PASSWORD, 'ping']);
  deepEqual([await child.ended, child.out], [0, 'PONG\n'], child.err);
});

test("another user of the machine gets nothing from the command's forwards or its proxy", async (t) => {
  const child = runAsUser(t, [
    '--',
    'sh',
    '-c',
    'echo $(getent hosts redis | cut -d" " -f1) $http_proxy; exec sleep 600',
  ]);
  const [, address, proxy] = await child.untilOutput(/^(127\S+) (http\S+)\n/);
  const askAs = (uid, ...command) =>
    run(t, ['setpriv', `--reuid=${uid}`, `--regid=${uid}`, '--clear-groups', ...command]);
  for (const uid of [UID, UID + 1]) {
    const redis = await askAs(uid, 'redis-cli', '-h', address, '-a', PASSWORD, 'ping');
    const http = await askAs(uid, 'curl', '--noproxy', '', '-x', proxy, 'http://catalog/');
    deepEqual([redis.out.includes('PONG'), http.out.startsWith('catalog-')], [uid === UID, uid === UID]);
  }
  await child.untilOutput(/was refused: it is from the user with id 4002/);
});

test('port-forward moves a port that only root could listen on, and says so', async (t) => {
  const child = runAsUser(t, ['svc/catalog'], 'port-forward');
  await child.untilOutput(/from 127.0.0.1:8080 -> 8080 \(service\/catalog, port 80; 80 is privileged\)/);
  match(await output(['curl', '-s', 'http://127.0.0.1:8080/']), /^catalog-/);
});

test('Node and Python apps go on through a rollout of Redis and an HTTP service, with and without the hosts file', async (t) => {
  const commands = [
    ['/mnt/node', 'test/fixtures/orders.mjs'],
    ['/mnt/python/bin/python', 'test/fixtures/orders.py'],
  ];
  const apps = [[], ['--disable-hosts-file']].flatMap((flags) =>
    commands.map((command) => runAsUser(t, ['deploy/orders', ...flags, '--', ...command])),
  );
  const lines = await Promise.all(
    apps.map((child) => child.untilOutput(RegExp(`^${UID} (\\w+) (catalog-\\S+)\n`, 'm'), 60_000)),
  );
  const [, oldRedis, oldCatalog] = lines[0];
  await Promise.all(['redis', 'catalog'].map((name) => namespace.restart(name)));
  const isNew = (line) => line.startsWith(`${UID} `) && !line.includes(oldRedis) && !line.includes(oldCatalog);
  for (const child of apps) {
    await until('answers from the new pods', () => child.out.split('\n').slice(0, -1).some(isNew), 60_000);
    child.kill('SIGTERM');
    equal(await child.ended, 143);
    doesNotMatch(child.err, RegExp(PASSWORD));
    t.diagnostic(child.err);
  }
});
