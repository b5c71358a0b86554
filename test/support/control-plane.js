// A real etcd and kube-apiserver from PATH. There is no kubelet or controller, so tests write slices and pod IPs themselves.
import { execFileSync, spawn } from 'node:child_process';
import { generateKeyPairSync } from 'node:crypto';
import { once } from 'node:events';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { authority } from './certificates.js';
import { until } from './wire.js';

const SERVER = 'https://127.0.0.1:6443';
const PATHS = {
  Service: 'api/v1/services',
  Pod: 'api/v1/pods',
  EndpointSlice: 'apis/discovery.k8s.io/v1/endpointslices',
  Role: 'apis/rbac.authorization.k8s.io/v1/roles',
  RoleBinding: 'apis/rbac.authorization.k8s.io/v1/rolebindings',
};

const pathOf = ({ kind, metadata: { namespace = 'default' } }) =>
  `/${PATHS[kind].replace(/\w+$/, `namespaces/${namespace}/$&`)}`;

export class ControlPlane {
  folder = mkdtempSync(join(tmpdir(), 'slashgate-cluster-'));
  #children = {};

  static async start() {
    if (!process.env.SLASHGATE_IN_NAMESPACE) throw new Error('run this through test/system/cluster/in-namespace.sh');
    const plane = new ControlPlane();
    process.on('exit', () => plane.stop());
    plane.issuer = await authority();
    const { cert, key } = await plane.issuer.issue();
    const signing = generateKeyPairSync('rsa', { modulusLength: 2048 }).privateKey.export({
      type: 'pkcs1',
      format: 'pem',
    });
    const tokens = 'admin-token,admin,1,system:masters\nalice-token,alice,2\nbob-token,bob,3\n';
    for (const [name, content] of Object.entries({ ca: plane.issuer.cert, cert, key, signing, tokens }))
      plane.file(name, content);
    // Many tests import this file only for its objects.
    const { Pool } = await import('undici');
    plane.pool = new Pool(SERVER, { connect: { ca: plane.issuer.cert }, connections: 16 });
    plane.kubeconfig = plane.kubeconfigFor({ token: 'admin-token' });
    plane.#startEtcd('etcd');
    await plane.startApi();
    return plane;
  }

  file(name, content) {
    writeFileSync(join(this.folder, name), content);
    return join(this.folder, name);
  }

  kubeconfigFor(user, server = SERVER) {
    const config = {
      apiVersion: 'v1',
      kind: 'Config',
      'current-context': 'test',
      clusters: [{ name: 'test', cluster: { server, 'certificate-authority': 'ca' } }],
      users: [{ name: 'test', user }],
      contexts: [{ name: 'test', context: { cluster: 'test', user: 'test' } }],
    };
    return this.file(`kubeconfig-${process.hrtime.bigint()}`, JSON.stringify(config));
  }

  async startApi() {
    const at = (name) => join(this.folder, name);
    const flags = {
      'etcd-servers': 'http://127.0.0.1:2379',
      'bind-address': '127.0.0.1',
      'advertise-address': '192.0.2.10',
      'tls-cert-file': at('cert'),
      'tls-private-key-file': at('key'),
      'client-ca-file': at('ca'),
      'token-auth-file': at('tokens'),
      'authorization-mode': 'RBAC',
      'service-cluster-ip-range': '198.18.0.0/16',
      'service-account-issuer': 'https://kubernetes.default.svc',
      'service-account-key-file': at('signing'),
      'service-account-signing-key-file': at('signing'),
      'disable-admission-plugins': 'ServiceAccount',
    };
    this.#spawn(
      'kube-apiserver',
      Object.entries(flags).map(([name, value]) => `--${name}=${value}`),
    );
    const ready = () => Promise.all(['/readyz', '/api/v1/namespaces/default'].map((path) => this.call('GET', path)));
    await until(
      'the API server',
      () => ready().catch(() => new Promise((resolve) => setTimeout(resolve, 200))),
      120_000,
    );
  }

  killApi() {
    return this.#kill('kube-apiserver');
  }

  /** Saves etcd's data. Returns the function that starts the control plane again from there. */
  backUp() {
    const etcdctl = (...args) =>
      execFileSync('etcdctl', args, { cwd: this.folder, env: { ...process.env, ETCDCTL_API: '3' }, stdio: 'pipe' });
    etcdctl('snapshot', 'save', 'backup');
    return async () => {
      await Promise.all([this.killApi(), this.#kill('etcd')]);
      etcdctl('snapshot', 'restore', 'backup', '--data-dir=restored');
      this.#startEtcd('restored');
      await this.startApi();
    };
  }

  async call(method, path, object) {
    const headers = {
      authorization: 'Bearer admin-token',
      'content-type': method === 'PATCH' ? 'application/merge-patch+json' : 'application/json',
    };
    const { statusCode, body } = await this.pool.request({ method, path, headers, body: JSON.stringify(object) });
    const text = await body.text();
    if (statusCode >= 300) throw new Error(`${method} ${path}: ${text}`);
    return text;
  }

  async create(...objects) {
    for (const object of objects) {
      await this.call('POST', pathOf(object), object);
      if (object.status)
        await this.call('PATCH', `${pathOf(object)}/${object.metadata.name}/status`, { status: object.status });
    }
  }

  /** Writes pods straight into etcd, 128 at most. That is many times quicker than the two calls of `create` for each. */
  async storePods(pods) {
    const base64 = (text) => Buffer.from(text).toString('base64');
    const success = pods.map((pod) => {
      const { namespace, name } = pod.metadata;
      return { requestPut: { key: base64(`/registry/pods/${namespace}/${name}`), value: base64(JSON.stringify(pod)) } };
    });
    const reply = await fetch('http://127.0.0.1:2379/v3/kv/txn', { method: 'POST', body: JSON.stringify({ success }) });
    const text = await reply.text();
    if (!reply.ok) throw new Error(`etcd refused the pods: ${text}`);
  }

  update(object) {
    return this.call('PATCH', `${pathOf(object)}/${object.metadata.name}`, object);
  }

  remove(object) {
    return this.call('DELETE', `${pathOf(object)}/${object.metadata.name}?gracePeriodSeconds=0`);
  }

  stop() {
    for (const child of Object.values(this.#children)) child.kill('SIGKILL');
    rmSync(this.folder, { recursive: true, force: true, maxRetries: 5 });
  }

  #startEtcd(dataFolder) {
    this.#spawn('etcd', [`--data-dir=${this.folder}/${dataFolder}`, '--unsafe-no-fsync']);
  }

  async #kill(program) {
    this.#children[program].kill('SIGKILL');
    await once(this.#children[program], 'exit');
  }

  #spawn(program, args) {
    this.#children[program] = spawn(program, args, { stdio: 'ignore' });
  }
}

export function clusterService(name, spec = {}, annotations = {}) {
  return { kind: 'Service', metadata: { name, annotations }, spec: { ports: [{ name: 'http', port: 80 }], ...spec } };
}

export function clusterPod(name, ips, port, metadata = {}) {
  const podIPs = [ips].flat().map((ip) => ({ ip }));
  const containers = [{ name: 'app', image: 'app', ports: [{ name: 'app', containerPort: port }] }];
  return {
    kind: 'Pod',
    metadata: { name, ...metadata },
    spec: { containers },
    status: { podIP: podIPs[0].ip, podIPs },
  };
}

/** Each endpoint is `[address, podName, conditions]`. */
export function slice(service, port, endpoints, suffix = '1') {
  return {
    kind: 'EndpointSlice',
    metadata: { name: `${service}-${suffix}`, labels: { 'kubernetes.io/service-name': service } },
    addressType: endpoints[0]?.[0].includes(':') ? 'IPv6' : 'IPv4',
    ports: [{ name: 'http', port }],
    endpoints: endpoints.map(([address, name, conditions]) => ({
      addresses: [address],
      conditions,
      targetRef: name && { kind: 'Pod', name },
    })),
  };
}
