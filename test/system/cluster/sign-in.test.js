// Single sign-on where a real API server decides what a user may reach.
import { deepEqual, equal } from 'node:assert/strict';
import { after, test } from 'node:test';
import { DEMO_BACKENDS } from '../../../dist/cli/demo-backends.js';
import { needs } from '../../support/browser.js';
import { ControlPlane, clusterPod, clusterService, slice } from '../../support/control-plane.js';
import { TestProvider } from '../../support/provider.js';
import { P, rig, tempFolder } from '../../support/rig.js';
import { balancer, liveOneLogin } from '../../support/single-sign-on.js';
import { rolesFor } from '../../support/team.js';
import { listen, UPGRADE, until } from '../../support/wire.js';

const POD_IP = '192.0.2.11';
const plane = await ControlPlane.start();
after(() => plane.stop());

test(
  "one login across two replicas, by the cluster's roles, and a right that is removed closes a tunnel",
  needs(),
  async (t) => {
    const port = await listen(t, DEMO_BACKENDS.page(), POD_IP);
    const [role, binding] = rolesFor(['web', 'wiki']);
    const services = ['web', 'wiki', 'vault'].flatMap((name) => [
      clusterService(name),
      slice(name, port, [[POD_IP, 'app']]),
    ]);
    await plane.create(clusterPod('app', POD_IP, port), ...services, role, binding);
    const provider = await TestProvider.start(t);
    const options = {
      ...provider.options,
      cluster: true,
      kubeconfig: plane.kubeconfig,
      authorizationMode: 'Cluster',
      sessionStore: tempFolder(t),
      sessionRefreshInterval: '3s',
    };
    const replicas = [await rig(t, options), await rig(t, options)];
    await Promise.all(replicas.map(({ gateway }) => gateway.ready));
    await liveOneLogin(t, await balancer(t, replicas), provider);

    const [g] = replicas;
    const open = (token) => g.send(`${P}/`, { headers: [...UPGRADE, `Authorization: Bearer ${token}`] });
    const [alice, bob, admin] = [
      await open(await provider.idToken('alice')),
      await open(await provider.idToken('bob')),
      await open('admin-token'),
    ];
    deepEqual([alice.status, bob.status, admin.status], [101, 403, 101]);
    await plane.remove(binding);
    const removedAt = performance.now();
    await until('the tunnel to close', () => alice.client.closed, 60_000);
    t.diagnostic(`the tunnel closed after ${Math.round(performance.now() - removedAt)} ms`);
    equal(admin.client.closed, false);
  },
);
