// What a program can do with either kind of gateway.
import { deepEqual, equal, match, rejects } from 'node:assert/strict';
import http from 'node:http';
import { describe, test } from 'node:test';
import { createGateway, startGateway } from 'slashgate';
import { authority } from '../support/certificates.js';
import { mountedRig } from '../support/mounted.js';
import { Driver, NS, P, pod, replaceFile, rig, service, tempFile } from '../support/rig.js';
import { Backend, listen, response, until } from '../support/wire.js';

const problemsOf = (promise) =>
  promise.then(
    (gateway) => gateway?.close(),
    (error) => error.problems ?? error,
  );
const HOOKS = {
  lifecycle: { postStart: { httpGet: { path: '/postStart' } }, preStop: { httpGet: { path: '/preStop' } } },
};

for (const [kind, start] of [
  ['with a port', rig],
  ['with workers', (t, options) => rig(t, { ...options, workers: 2 })],
  ['mounted', (t, options) => mountedRig(t, 'Express', options)],
]) {
  describe(kind, () => {
    test('apply adds and replaces, and remove drains', async (t) => {
      const [one, two] = [await Backend.start(t), await Backend.start(t, { answer: response('200 OK', [], 'two') })];
      const g = await start(t, { services: {} });
      const objects = [service(), pod('web-0', one.port, HOOKS)];
      const applying = g.gateway.apply(objects);
      objects[0].metadata.name = 'changed-later';
      await applying;
      equal((await g.send(`${P}/`)).body, 'ok');
      await g.gateway.apply({
        kind: 'PodList',
        apiVersion: 'v1',
        items: [{ ...pod('web-0', two.port, HOOKS), kind: undefined }],
      });
      await g.gateway.reload();
      equal((await g.send(`${P}/`)).body, 'two');
      await g.gateway.remove([
        { kind: 'Pod', metadata: { name: 'web-0' } },
        { kind: 'Pod', metadata: { name: 'never' } },
      ]);
      await two.untilHit('/preStop');
      equal((await g.send(`${P}/`)).status, 503);
      await g.gateway.remove(service());
      equal((await g.send(`${P}/`)).status, 404);
    });

    test('drain waits for the work, resume starts over, and events are heard', async (t) => {
      const backend = await Backend.start(t, {
        answer: (_, { target }) => (target === '/slow' ? undefined : response('200 OK')),
      });
      const g = await start(t, { objects: [service(), pod('web-0', backend.port, HOOKS)] });
      await g.gateway.ready;
      const heard = [];
      const listener = ({ reason, involvedObject }) => heard.push(`${reason} ${involvedObject.name}`);
      g.gateway.on('event', listener);
      g.open(`${P}/slow`);
      const { peer } = await backend.untilHit('/slow');
      const draining = g.gateway.drain('default/web-0').then(() => heard.push('drained'));
      await backend.untilHit('/preStop');
      deepEqual([(await g.send(`${P}/`)).status, heard], [503, ['Draining web-0']]);
      peer.write(response('200 OK'));
      await draining;
      g.gateway.off('event', listener);
      await g.gateway.resume('web-0');
      await g.untilStatus(`${P}/`, 200);
      deepEqual([backend.hits('/postStart').length, heard], [2, ['Draining web-0', 'drained']]);
      await rejects(g.gateway.drain('web'), { code: 404, message: /only web-0/ });
    });
  });
}

test('objects are applied whole or not at all, with every problem named, whatever the files are like by then', async (t) => {
  const backend = await Backend.start(t);
  const g = await rig(t, { objects: [service('filed')], namespace: 'default' });
  const daemonSet = { apiVersion: 'apps/v1', kind: 'DaemonSet', metadata: { name: 'agent' }, spec: {} };
  const problems = await problemsOf(
    g.gateway.apply([service(), pod('a', 70_000), service(), { kind: 'Pod' }, 5, daemonSet]),
  );
  const expected = [
    /^applied Pod default\/a: spec.containers\[0\].ports\[0\].containerPort: must be/,
    /^objects\[2\]: Service default\/web is given twice/,
    /^objects\[3\]: metadata: is required/,
    /^objects\[4\]: is not a Kubernetes object/,
    /^applied DaemonSet default\/agent: spec.template.spec: is required/,
  ];
  for (const pattern of expected) match(problems.find((problem) => pattern.test(problem)) ?? `${problems}`, pattern);
  match(
    `${await problemsOf(g.gateway.apply([service(), service('filed')]))}`,
    /Service default\/filed is already defined at .*manifests.json:\d+/,
  );
  match(`${await problemsOf(g.gateway.remove('web'))}`, /needs a kind and a metadata.name/);
  equal((await g.send(`${P}/`)).status, 404);

  replaceFile(g.file, '{ broken');
  await g.untilEvent('ReloadFailed');
  await Promise.all([g.gateway.apply(service()), g.gateway.apply([pod('a', backend.port), { kind: 'ConfigMap' }])]);
  deepEqual([(await g.send(`${P}/`)).body, (await g.send(`${NS}/services/filed/proxy/`)).status], ['ok', 503]);
});

test('applied objects are trusted as files are, and the files that they name are watched', async (t) => {
  const [right, wrong] = [await authority(), await authority()];
  const backend = await Backend.start(t, { secure: await right.issue() });
  const ca = tempFile(t, 'ca.crt', wrong.cert);
  const settings = {
    'slashgate/tls-ca-file': ca,
    'slashgate/app-protocol': 'https',
    'slashgate/request-headers': 'X-A: 1',
  };
  const g = await rig(t, { services: {} });
  await g.gateway.apply([service('web', {}, settings), pod('a', backend.port)]);
  equal((await g.send(`${P}/`)).status, 503);
  replaceFile(ca, right.cert);
  await g.untilStatus(`${P}/`, 200);
  equal(backend.seen[0].get('x-a'), '1');
});

test('authorize is asked before anything is revealed, only true lets through, and the index follows it', async (t) => {
  const backend = await Backend.start(t);
  const asked = [];
  const verdicts = { web: true, vault: 'yes', nope: false };
  const authorize = (question) => {
    asked.push(question);
    if (question.name === 'broken') throw new Error('a secret cause');
    return verdicts[question.name];
  };
  const services = { web: backend.url, vault: backend.url, broken: backend.url };
  const g = await rig(t, { services, authorize, tokenAuthFile: tempFile(t, 'tokens', 'a-secret,alice,1,devs') });
  const send = (path, options) => g.send(path, { headers: ['Authorization: Bearer a-secret'], ...options });
  equal((await send(`/api/v1${NS}/services/web:${backend.port}/proxy/a/../b?c`, { method: 'DELETE' })).status, 200);
  const { headers, ...question } = asked[0];
  deepEqual(question, {
    kind: 'services',
    namespace: 'default',
    name: 'web',
    action: 'proxy',
    port: { name: 'http', port: backend.port },
    method: 'DELETE',
    path: '/b?c',
    address: '127.0.0.1',
    user: { name: 'alice', uid: '1', groups: ['devs', 'system:authenticated'] },
    request: undefined,
  });
  equal(headers.host, g.host);
  for (const path of ['vault/proxy/', 'vault/probe', 'nope/proxy/'])
    equal((await send(`${NS}/services/${path}`)).status, 403);
  equal((await send('/', { host: 'vault.default.localhost' })).status, 403);
  const failed = await send(`${NS}/services/broken/proxy/`);
  deepEqual([failed.status, failed.body.includes('secret'), g.logs.at(-1).err.message], [500, false, 'a secret cause']);
  deepEqual(
    (await send('/')).json().services.map(({ name }) => name),
    ['web'],
  );
  equal(backend.seen.length, 1);
  g.logs.length = 0;
});

test('options take numbers, false and objects', async (t) => {
  const backend = await Backend.start(t, {
    answer: (_, { target }) => (target === '/hang' ? undefined : response('200 OK')),
  });
  const g = await rig(t, {
    listen: 0,
    adminListen: false,
    firstByteTimeout: 100,
    idleTimeout: false,
    maxConnectionsPerClient: false,
    tokenAuthFile: false,
    services: { web: backend.port, 'shop/api:rpc': [new URL(backend.url), backend.port] },
    objects: [service('filed')],
    endpoint: { filed: backend.port },
    set: { filed: { 'first-byte-timeout': 50, 'request-headers': ['X-A: 1', 'X-B: 2'], 'keep-prefix': false } },
  });
  equal(g.adminUrl, undefined);
  match((await g.send(`${P}/hang`)).json().message, /within 100ms/);
  match((await g.send(`${NS}/services/filed/proxy/hang`)).json().message, /within 50ms/);
  deepEqual(['x-a', 'x-b'].map(backend.seen.at(-1).get), ['1', '2']);
  equal(g.gateway.services().find(({ name }) => name === 'api').ports[0].total, 2);
});

test('what is off may be false or null, and settings may come before their service', async (t) => {
  const backend = await Backend.start(t);
  const set = { web: { 'request-headers': 'X-A: 1', 'health-path': false } };
  const gateway = await createGateway({ services: false, domain: null, filename: false, set, logger: false });
  t.after(() => gateway.close());
  const g = new Driver(`http://127.0.0.1:${await listen(t, http.createServer(gateway.handle))}`);
  await gateway.apply([service(), pod('web-0', backend.port)]);
  equal((await g.send(`${P}/`)).status, 200);
  equal((await g.send('/', { host: 'web.default.localhost' })).status, 404);
  deepEqual(
    backend.seen.map(({ get }) => get('x-a')),
    ['1'],
  );
  for (const name of ['rewrite', 'outlierDetection'])
    match(`${await problemsOf(createGateway({ set: { web: { [name]: false } }, logger: false }))}`, new RegExp(name));
  await rejects(gateway.apply({ kind: 'List', items: {} }), /items: must be a list/);
  await rejects(gateway.drain('other/default/web-0'), /not found/);
});

test('every wrong option is named, all at once', async () => {
  const problems = await problemsOf(
    startGateway({
      conectTimeout: 1,
      connectTimeout: -1,
      listen: 70_000,
      domain: {},
      tlsCertFile: 'a',
      oidcIssuerUrl: 'nowhere',
      oidcClientId: 'a',
      services: { Web: 1, api: 'ftp://a' },
      endpoint: { web: 'http://a:1' },
      set: { web: { colour: 'red' } },
      logger: 'quiet',
      authorize: () => true,
      workers: 2,
    }),
  );
  const names = [
    'logger',
    'authorize',
    'conectTimeout',
    'listen',
    'domain',
    'oidcIssuerUrl',
    'connectTimeout',
    'tlsCertFile',
    '"Web"',
    'ftp://',
    'HOST:PORT and no URL',
    'colour',
  ];
  deepEqual(
    problems.map((problem, i) => (problem.includes(names[i]) ? names[i] : problem)),
    names,
  );
  const mounted = await problemsOf(
    createGateway({ listen: 0, tlsCertFile: 'a', tlsPrivateKeyFile: 'b', mountPath: 'gw', services: [] }),
  );
  deepEqual(
    mounted.map((problem) => problem.split(':')[0]),
    ['services', 'mountPath', 'listen', 'tlsCertFile', 'tlsPrivateKeyFile'],
  );
});

test('createGateway opens no port', async (t) => {
  const servers = () => process.getActiveResourcesInfo().filter((name) => name === 'TCPServerWrap').length;
  await until("the other tests' servers to close", () => servers() === 0);
  const gateway = await createGateway({ services: { web: 1 }, logger: false });
  t.after(() => gateway.close());
  await gateway.ready;
  equal(servers(), 0);
});
