// An API server on loopback for `port-forward`: objects that can be watched, and tunnels that do as a test says.
import { randomUUID } from 'node:crypto';
import { createServer } from 'node:http';
import { WebSocketServer } from 'ws';
import { tempFile } from './rig.js';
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

export function service(name, spec) {
  const ports = [{ name: 'web', port: 80, targetPort: 'http', protocol: 'TCP' }];
  const metadata = { namespace: 'default', name };
  return { kind: 'Service', metadata, spec: { selector: { app: name }, ports, ...spec } };
}

/** The pod's end of a port-forward. */
class Tunnel {
  text = '';

  constructor(socket, name, port) {
    Object.assign(this, { socket, name, port });
    for (const channel of [0, 1]) socket.send(Buffer.from([channel, port & 255, port >> 8]));
    socket.on('message', (message) => (this.text += message.toString('latin1', 1)));
  }

  send(text, done) {
    this.socket.send(Buffer.from(`\x00${text}`, 'latin1'), done);
  }

  fail(reason) {
    this.socket.send(Buffer.from(`\x01${reason}`));
    this.socket.close(1000);
  }

  refuse() {
    this.fail(`failed to connect to localhost:${this.port} inside namespace`);
  }

  /** Answers a line with the pod's name, the port and that line. */
  answer() {
    this.socket.on('message', () => this.text.endsWith('\n') && this.send(`${this.name} ${this.port} ${this.text}`));
  }
}

export class ScriptedPods {
  /** Each request, such as "list pods" or "tunnel web-1". */
  asked = [];
  /** For such a request, the status that refuses it. */
  refusals = {};
  /** The message of those refusals. */
  message = 'not today';
  /** Without this, watches stay open and say nothing. */
  announcing = true;
  tunnels = [];
  onTunnel = (tunnel) => tunnel.answer();
  #objects = new Map();
  #watches = new Set();
  /** A resource version is a place in this. */
  #changes = [];

  static async start(t, objects) {
    const cluster = new ScriptedPods();
    cluster.set(...objects);
    const sockets = new WebSocketServer({ noServer: true });
    cluster.server = createServer((request, reply) => cluster.#serve(request, reply));
    cluster.server.on('upgrade', (request, socket, head) => {
      const [, name, port] = /pods\/(.*)\/portforward\?ports=(\d+)/.exec(request.url);
      cluster.asked.push(`tunnel ${name}`);
      const status = cluster.refusals[`tunnel ${name}`] ?? (cluster.#objects.has(`pods/${name}`) ? undefined : 404);
      if (status) return socket.end(`HTTP/1.1 ${status} No\r\n\r\n${JSON.stringify({ message: cluster.message })}`);
      sockets.handleUpgrade(request, socket, head, (opened) => {
        cluster.tunnels.push(new Tunnel(opened, name, Number(port)));
        cluster.onTunnel(cluster.tunnels.at(-1));
      });
    });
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
      const key = `${object.kind.toLowerCase()}s/${object.metadata.name}`;
      this.#objects.set(key, object);
      this.#announce('MODIFIED', key, object);
    }
  }

  /** `key` is like "pods/web-1". */
  remove(key) {
    this.#announce('DELETED', key, this.#objects.get(key));
    this.#objects.delete(key);
  }

  /** Stops listening, and returns the function that starts again. */
  goAway() {
    this.server.close().closeAllConnections();
    return () => this.server.listen(this.port, '127.0.0.1');
  }

  #announce(type, key, object) {
    if (!this.announcing) return;
    this.#changes.push({ type, key, object });
    for (const watch of this.#watches) watch({ type, key, object });
  }

  #serve(request, reply) {
    const { pathname, searchParams: query } = new URL(request.url, 'http://localhost');
    const [resource, name, subresource] = pathname.split('/namespaces/default/')[1]?.split('/') ?? [];
    const what = `${name ? 'get' : query.has('watch') ? 'watch' : 'list'} ${subresource ?? resource}`;
    this.asked.push(what);
    const refuse = (status) => reply.writeHead(status).end(JSON.stringify({ message: this.message }));
    if (this.refusals[what] || subresource) return refuse(this.refusals[what] ?? 400);
    if (!resource) return refuse(404);
    const selector = query.get('labelSelector') ?? query.get('fieldSelector');
    const matches = ([key, { metadata }]) =>
      key.startsWith(`${resource}/`) &&
      [`app=${metadata.labels?.app}`, `metadata.name=${metadata.name}`].includes(selector);
    if (name) {
      const object = this.#objects.get(`${resource}/${name}`);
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
