// A headless Service without ports takes the port in the URL.
import { deepEqual, equal, match } from 'node:assert/strict';
import { test } from 'node:test';
import { clusterService, slice } from '../support/control-plane.js';
import { FakeCluster } from '../support/fake-cluster.js';
import { NS, pod, rig, service } from '../support/rig.js';
import { Backend, response } from '../support/wire.js';

const HEADLESS = { clusterIP: 'None', ports: undefined };
const at = (id) => `${NS}/services/${id}/proxy/`;
const saying = (t, word) => Backend.start(t, { answer: () => response('200 OK', [], word) });

test('with a slice, or a pod that declares no port, any port is taken', async (t) => {
  const [one, two] = [await saying(t, 'one'), await saying(t, 'two')];
  for (const endpoints of [
    pod('web-0', 1, { ports: [] }),
    { ...slice('web', 1, [['127.0.0.1']]), ports: null },
    slice('web', 1, [['127.0.0.1']]),
    { kind: 'Endpoints', metadata: { name: 'web' }, subsets: [{ addresses: [{ ip: '127.0.0.1' }] }] },
  ]) {
    const g = await rig(t, { objects: [service('web', HEADLESS), endpoints] });
    equal((await g.send(at(`web:${one.port}`))).body, 'one');
    equal((await g.send('/', { host: `${two.port}.web.default.localhost` })).body, 'two');
    match((await g.send(at('web:http'))).json().message, /it takes any port, by number/);
    await g.save([service('web', { ports: [] }), endpoints]);
    match((await g.send(at(`web:${one.port}`))).json().message, /it declares no TCP port/);
  }
});

test("a file's pod that declares ports is open on those alone", async (t) => {
  const [one, two, other] = [await saying(t, 'one'), await saying(t, 'two'), await saying(t, 'other')];
  const ports = [{ name: 'app', containerPort: one.port }, { containerPort: two.port }];
  const g = await rig(t, { objects: [service('web', HEADLESS), pod('web-0', 1, { ports })] });
  const bodies = [];
  for (const port of ['app', one.port, two.port]) bodies.push((await g.send(at(`web:${port}`))).body);
  deepEqual(bodies, ['one', 'one', 'two']);
  match((await g.send(at(`web:${other.port}`))).json().message, /no service port \d+ found .* its ports are app/);
});

test("it follows an --endpoint, and opens no other port of that endpoint's host", async (t) => {
  const [app, other] = [await saying(t, 'app'), await saying(t, 'other')];
  const services = [
    service('web', { ports: [{ port: 80 }] }),
    service('peers', { ...HEADLESS, selector: { app: 'web' } }),
  ];
  for (const [container, flag, status] of [
    [{}, 'web', 200],
    [{}, 'peers:80', 200],
    [{ ports: [] }, 'web', 503],
  ]) {
    const g = await rig(t, { objects: [...services, pod('web-0', 80, container)], endpoint: `${flag}=${app.port}` });
    deepEqual([(await g.send(at('web'))).body, (await g.send(at('peers:80'))).status], ['app', status]);
    equal((await g.send(at(`peers:${other.port}`))).status, 503);
  }
  equal(other.seen.length, 0);
});

test("a cluster's reaches its pods", async (t) => {
  const [cluster, app] = [await FakeCluster.start(t), await saying(t, 'app')];
  cluster.deploy('web', [app.port]);
  cluster.add(clusterService('peers', HEADLESS));
  cluster.add({ ...slice('peers', 1, [['192.0.2.1', 'web-0']]), ports: null });
  const g = await cluster.proxyHere(t);
  equal((await g.send('/', { host: '9000.peers.default.localhost' })).body, 'app');
  equal((await g.send(`/api/v1${at('peers:9001')}`)).body, 'app');
  deepEqual([...new Set(cluster.forwards)], ['web-0']);
});
