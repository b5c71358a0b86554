// Objects for the tests of `slashgate run`, and its surroundings made in the test's process.
import { spawnSync } from 'node:child_process';
import net from 'node:net';
import { parseObject } from '../../dist/forward/arguments.js';
import { Forwarder } from '../../dist/forward/forwarder.js';
import { ClusterApi } from '../../dist/kube/cluster-api.js';
import { Surroundings } from '../../dist/run/surroundings.js';
import { WORKLOAD_KINDS } from '../../dist/run/workload.js';
import { lineFrom } from './forwarding.js';
import { pod, ScriptedPods, service } from './scripted-pods.js';
import { Peer } from './wire.js';

const mayUnshare = spawnSync('unshare', ['--map-current-user', '--keep-caps', '--mount', 'true']).status === 0;
export const NO_NAMESPACES = !mayUnshare && !process.env.SLASHGATE_SKIP_NOTHING && 'needs user namespaces';

export const envOf = (values) =>
  Object.entries(values).map(([name, value]) =>
    typeof value === 'string' ? { name, value } : { name, valueFrom: value },
  );

/** The Deployment `orders`. */
export function orders(container, spec = {}, metadata = { labels: { app: 'orders' } }) {
  const template = { metadata, spec: { containers: [{ name: 'app', ...container }], ...spec } };
  return { kind: 'Deployment', metadata: { name: 'orders' }, spec: { template } };
}

export const configMap = (name, data) => ({ kind: 'ConfigMap', metadata: { name }, data });

export function secret(name, values) {
  const data = Object.entries(values).map(([key, value]) => [key, Buffer.from(value).toString('base64')]);
  return { kind: 'Secret', metadata: { name }, data: Object.fromEntries(data) };
}

/** A service with these ports, and its pod NAME-1. */
export function served(name, ports, { namespace = 'default', ...spec } = {}) {
  const numbers = ports.map((port) => (typeof port === 'number' ? { port } : port));
  return [service(name, { ports: numbers, ...spec }, { namespace }), pod(`${name}-1`, { app: name, namespace })];
}

/** A headless service, and its pods NAME-0 and NAME-1 with their hostnames. */
export function statefulSet(name, port) {
  const pods = [0, 1].map((index) => pod(`${name}-${index}`, { app: name }));
  for (const { metadata, spec } of pods) Object.assign(spec, { hostname: metadata.name, subdomain: name });
  return [service(name, { clusterIP: 'None', ports: [{ port }] }), ...pods];
}

export async function surround(t, objects, { target = 'deploy/orders', given = {}, refusals = {}, ...options } = {}) {
  const cluster = Object.assign(await ScriptedPods.start(t, objects.flat()), { refusals });
  const onNotice = () => {};
  const api = new ClusterApi({ kubeconfig: cluster.env.KUBECONFIG });
  const forwarder = new Forwarder({ api, podTimeoutMs: 60_000, onNotice });
  const surroundings = new Surroundings({
    forwarder,
    search: { namespace: 'default' },
    workload: target && { ...parseObject(target, WORKLOAD_KINDS), namespace: 'default' },
    given: new Map(Object.entries(given)),
    verbatim: [],
    namespaces: [],
    env: {},
    onNotice,
    ...options,
  });
  t.after(() => surroundings.close().then(() => forwarder.close()));
  await surroundings.start();
  return Object.assign(surroundings, { cluster, env: Object.fromEntries(surroundings.variables) });
}

/** The pod and port that answer at a loopback address. */
export async function reached(address) {
  const [, host, port] = /^(127\.[\d.]+):(\d+)$/.exec(address) ?? [];
  if (!host) return `not local: ${address}`;
  const client = new Peer(net.connect(Number(port), host));
  client.write('\n');
  return (await lineFrom(client).finally(() => client.socket.destroy())).trim();
}
