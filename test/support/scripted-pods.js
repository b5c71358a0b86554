// An API server on loopback for `port-forward`: objects that can be watched, and pods that do as a test says.
import { randomUUID } from 'node:crypto';
import { createServer } from 'node:http';
import { tempFile } from './rig.js';
import { acceptTunnel, refuseUpgrade } from './spdy.js';
import { listen } from './wire.js';

export function pod(name, { app = 'web', port = 8080, ready = true, phase = 'Running', ...metadata } = {}) {
  const ports = [
    { name: 'http', containerPort: port, protocol: 'TCP' },
    { name: 'dns', containerPort: 53, protocol: 'UDP' },
  ];
  return {
    kind: 'Pod',
    metadata: { namespace: 'default', name, uid: randomUUID(), labels: { app }, ...metadata },
    spec: { containers: [{ ports }] },
    status: { phase, conditions: [{ type: 'Ready', status: ready ? 'True' : 'False' }] },
  };
}

export function service(name, spec, more) {
  const ports = [{ name: 'web', port: 80, targetPort: 'http', protocol: 'TCP' }];
  const metadata = { namespace: 'default', name, ...more };
  return { kind: 'Service', metadata, spec: { selector: { app: name }, ports, ...spec } };
}

/** Answers a line with the pod's name, the port and that line, and closes when the client does. */
export function answer(forward) {
  forward.on(
    'data',
    () => forward.text.endsWith('\n') && forward.send(`${forward.name} ${forward.port} ${forward.text}`),
  );
  forward.on('end', () => forward.close());
}

export class ScriptedPods {
  /** Each request, such as "list pods" or "tunnel web-1", and each connection, as "connect web-1". */
  asked = [];
  /** The URL of each request that was no tunnel. */
  urls = [];
  /** For such a request, the status that refuses it. */
  refusals = {};
  /** The message of those refusals. */
  message = 'not today';
  /** Without this, watches stay open and say nothing. */
  announcing = true;
  /** Each has its pod's `name`, and what it has received as `text`. */
  forwards = [];
  tunnels = [];
  onForward = answer;
  #objects = new Map();
  #watches = new Set();
  /** A resource version is a place in this. */
  #changes = [];

  static async start(t, objects) {
    const cluster = new ScriptedPods();
    cluster.set(...objects);
    cluster.server = createServer((request, reply) => cluster.#serve(request, reply));
    cluster.server.on('upgrade', (request, socket) => cluster.#upgrade(request, socket));
    cluster.port = await listen(t, cluster.server);
    const config = {
      'current-context': 'c',
      clusters: [{ name: 'c', cluster: { server: `http://127.0.0.1:${cluster.port}` } }],
      contexts: [{ name: 'c', context: { cluster: 'c' } }],
    };
    cluster.env = { KUBECONFIG: tempFile(t, 'kubeconfig', JSON.stringify(config)) };
    return cluster;
  }

  get watchCount() {
    return this.#watches.size;
  }

  set(...objects) {
    for (const object of objects) {
      const { name, namespace = 'default' } = object.metadata;
      const key = `${object.kind.toLowerCase()}s/${name}${namespace === 'default' ? '' : `.${namespace}`}`;
      this.#objects.set(key, object);
      this.#announce('MODIFIED', key, object);
    }
  }

  /** `key` is like "pods/web-1", or "pods/web-1.shop" outside the default namespace. */
  remove(key) {
    this.#announce('DELETED', key, this.#objects.get(key));
    this.#objects.delete(key);
  }

  /** Stops listening, and returns the function that starts again. */
  goAway() {
    this.server.close().closeAllConnections();
    for (const { socket } of this.tunnels) socket.destroy();
    return () => this.server.listen(this.port, '127.0.0.1');
  }

  async #upgrade(request, socket) {
    const [, namespace, podName] = /([^/]+)\/pods\/(.*)\/portforward$/.exec(request.url);
    const name = namespace === 'default' ? podName : `${podName}.${namespace}`;
    const uidNow = () => this.#objects.get(`pods/${name}`)?.metadata.uid;
    const uid = uidNow();
    this.asked.push(`tunnel ${name}`);
    const status = this.refusals[`tunnel ${name}`] ?? (uid ? undefined : 404);
    socket.on('error', () => {});
    if (status) return refuseUpgrade(socket, status, JSON.stringify({ message: this.message }));
    const tunnel = await acceptTunnel(request, socket, (forward) => {
      if (uidNow() !== uid) return forward.close('error forwarding port: failed to find sandbox "a1" in store');
      this.asked.push(`connect ${name}`);
      this.forwards.push(Object.assign(forward, { name, text: '' }));
      forward.on('data', (data) => (forward.text += data.toString('latin1')));
      return this.onForward(forward);
    });
    return this.tunnels.push(tunnel);
  }

  #announce(type, key, object) {
    if (!this.announcing) return;
    this.#changes.push({ type, key, object });
    for (const watch of this.#watches) watch({ type, key, object });
  }

  #serve(request, reply) {
    const { pathname, searchParams: query } = new URL(request.url, 'http://localhost');
    const [, namespace = 'default', resource = 'namespaces', name] =
      /namespaces(?:\/([^/]+)\/(\w+))?(?:\/(.+))?$/.exec(pathname) ?? [];
    const what = `${name ? 'get' : query.has('watch') ? 'watch' : 'list'} ${resource}`;
    this.asked.push(what);
    this.urls.push(request.url);
    const refuse = (status) => reply.writeHead(status).end(JSON.stringify({ message: this.message }));
    if (this.refusals[what]) return refuse(this.refusals[what]);
    const selector = query.get('labelSelector') ?? query.get('fieldSelector');
    const matches = ([key, { metadata }]) =>
      key.startsWith(`${resource}/`) &&
      (metadata.namespace ?? 'default') === namespace &&
      (!selector || [`app=${metadata.labels?.app}`, `metadata.name=${metadata.name}`].includes(selector));
    if (name) {
      const object = [...this.#objects].filter(matches).find(([, { metadata }]) => metadata.name === name)?.[1];
      return object ? reply.end(JSON.stringify(object)) : refuse(404);
    }
    if (!query.has('watch')) {
      const items = [...this.#objects].filter(matches).map(([, object]) => object);
      return reply.end(JSON.stringify({ metadata: { resourceVersion: `${this.#changes.length}` }, items }));
    }
    const watch = ({ type, key, object }) =>
      matches([key, object]) && reply.write(`${JSON.stringify({ type, object })}\n`);
    this.#changes.slice(query.get('resourceVersion')).forEach(watch);
    this.#watches.add(watch);
    reply.on('close', () => this.#watches.delete(watch)).flushHeaders();
  }
}
