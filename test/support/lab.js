// For tests that run under test/system/lab/in-lab.sh, beside a real cluster.
import { execFile } from 'node:child_process';
import { mkdtempSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { promisify } from 'node:util';

const { LAB_DIR } = process.env;
if (!LAB_DIR) throw new Error('run this through test/system/lab/in-lab.sh');

export const SERVER = 'https://192.0.2.2';
export const CA_FILE = join(LAB_DIR, 'certs/apiserver.crt');

/** A new folder, which goes with the lab. */
export const labFolder = () => mkdtempSync(join(LAB_DIR, 'test-'));

/** Resolves to a program's output, and rejects with its error output. */
export async function output([file, ...args], input) {
  const running = promisify(execFile)(file, args, { maxBuffer: 2 ** 26 });
  running.child.stdin.on('error', () => {}).end(input);
  return (await running).stdout;
}

/** kubectl, as the administrator. */
export const kubectl = (...args) => output(['kubectl', ...args]);

/** Makes an image of a folder's files on top of lab/node. `config` is its OCI settings, such as `Entrypoint`. */
export const loadImage = (name, folder, config) =>
  output(['load-image', name, folder, ...(config ? [JSON.stringify(config)] : [])]);

/** Writes a kubeconfig for the lab's API server, and returns its path. */
export function kubeconfigFor(user, namespace) {
  const file = join(labFolder(), 'kubeconfig');
  const config = {
    apiVersion: 'v1',
    kind: 'Config',
    'current-context': 'lab',
    clusters: [{ name: 'lab', cluster: { server: SERVER, 'certificate-authority': CA_FILE } }],
    users: [{ name: 'lab', user }],
    contexts: [{ name: 'lab', context: { cluster: 'lab', user: 'lab', namespace } }],
  };
  writeFileSync(file, JSON.stringify(config));
  return file;
}

/**
 * A pod template, labelled `app: name`, that runs `script` with `node -e`. It is CommonJS, as text or a function, and
 * finds PORT, POD_NAME and POD_IP in its environment. The pod is ready when the port, named "http", accepts.
 * `container` and `pod` replace fields of the container and of the pod's spec.
 */
export function podTemplate(name, script, { port = 8080, container, pod } = {}) {
  const field = (variable, fieldPath) => ({ name: variable, valueFrom: { fieldRef: { fieldPath } } });
  const source = typeof script === 'function' ? `(${script})()` : (script ?? '');
  const app = {
    name: 'app',
    image: 'lab/node',
    imagePullPolicy: 'Never',
    // The kubelet expands $(NAME) in a command, and reads $$ as $.
    command: ['node', '-e', source.replaceAll('$', () => '$$')],
    env: [{ name: 'PORT', value: `${port}` }, field('POD_NAME', 'metadata.name'), field('POD_IP', 'status.podIP')],
    ports: [{ name: 'http', containerPort: port }],
    readinessProbe: { tcpSocket: { port }, periodSeconds: 1 },
    ...container,
  };
  return {
    metadata: { labels: { app: name } },
    spec: { terminationGracePeriodSeconds: 1, automountServiceAccountToken: false, containers: [app], ...pod },
  };
}

/** A Deployment of `podTemplate`, and its Service. By default that has the port 80, named "http". */
export function app(name, script, { replicas = 1, servicePorts, ...options } = {}) {
  const template = podTemplate(name, script, options);
  const { labels } = template.metadata;
  const ports = servicePorts ?? [{ name: 'http', port: 80, targetPort: 'http' }];
  const spec = { replicas, selector: { matchLabels: labels }, template };
  return [
    { apiVersion: 'apps/v1', kind: 'Deployment', metadata: { name }, spec },
    { apiVersion: 'v1', kind: 'Service', metadata: { name }, spec: { selector: labels, ports } },
  ];
}

/** A namespace of one test file's own. Call `remove` at the end, so that its pods do not slow the next file. */
export class Namespace {
  constructor(name) {
    this.name = name;
  }

  static async create(name) {
    const namespace = new Namespace(name);
    await kubectl('create', 'namespace', name);
    await namespace.kubectl('wait', '--for=create', 'serviceaccount/default');
    return namespace;
  }

  kubectl(...args) {
    return kubectl('-n', this.name, ...args);
  }

  async get(...args) {
    return JSON.parse(await this.kubectl('get', ...args, '-o', 'json'));
  }

  /** Takes objects, and lists of them. */
  apply(...objects) {
    const list = { apiVersion: 'v1', kind: 'List', items: objects.flat() };
    return output(['kubectl', '-n', this.name, 'apply', '-f', '-'], JSON.stringify(list));
  }

  /** `workload` is TYPE/NAME, or a Deployment's name. */
  rolledOut(workload) {
    return this.kubectl('rollout', 'status', '--timeout=120s', withType(workload));
  }

  /** A rolling restart. The last old pod may still be stopping when it resolves. */
  async restart(workload) {
    await this.kubectl('rollout', 'restart', withType(workload));
    await this.rolledOut(workload);
  }

  /** Applies `app(...)`, and waits for its pods. */
  async deploy(name, script, options) {
    await this.apply(app(name, script, options));
    await this.rolledOut(name);
  }

  /**
   * Makes a service account with rights in this namespace alone, and resolves to its `{ token, kubeconfig }`.
   * `rights` is like `{ pods: ['get'], 'pods/portforward': ['get'], 'deployments.apps': ['list', 'watch'] }`.
   */
  async user(name, rights) {
    const rules = Object.entries(rights).map(([qualified, verbs]) => {
      const [resource, ...group] = qualified.split('.');
      return { apiGroups: [group.join('.')], resources: [resource], verbs };
    });
    const apiGroup = 'rbac.authorization.k8s.io';
    const common = { apiVersion: `${apiGroup}/v1`, metadata: { name } };
    const subjects = [{ kind: 'ServiceAccount', name, namespace: this.name }];
    await this.apply(
      { ...common, apiVersion: 'v1', kind: 'ServiceAccount' },
      { ...common, kind: 'Role', rules },
      { ...common, kind: 'RoleBinding', roleRef: { apiGroup, kind: 'Role', name }, subjects },
    );
    const token = (await this.kubectl('create', 'token', name)).trim();
    return { token, kubeconfig: kubeconfigFor({ token }, this.name) };
  }

  remove() {
    return kubectl('delete', 'namespace', this.name, '--wait=false');
  }
}

const withType = (workload) => (workload.includes('/') ? workload : `deployment/${workload}`);
