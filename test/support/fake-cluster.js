// A scripted API server on loopback, with lists, watches, port-forward and a stand-in for its proxy. It behaves as the
// real one was seen to in test/system/lab, and can be made to do on cue what that one does only by chance.
import { createServer } from 'node:https';
import net from 'node:net';
import { text } from 'node:stream/consumers';
import { authority } from './certificates.js';
import { launch, MAIN } from './cli.js';
import { clusterPod, clusterService, slice } from './control-plane.js';
import { Driver, tempFile } from './rig.js';
import { acceptTunnel, refuseUpgrade } from './spdy.js';
import { listen } from './wire.js';

export const TOKEN = 'the-users-own-token';
const COLLECTION = /^\/apis?\/(?:discovery\.k8s\.io\/)?v1(?:\/namespaces\/([^/]+))?\/(services|endpointslices|pods)$/;
const PORT_FORWARD = /^\/api\/v1\/namespaces\/[^/]+\/pods\/([^/]+)\/portforward$/;

const status = (code, message) => JSON.stringify({ kind: 'Status', code, message });

export class FakeCluster {
  /** Requests that were neither a list, a watch nor a port-forward, with their bodies. */
  seen = [];
  /** Each list's path. */
  lists = [];
  /** Each tunnel that was asked for, and each connection in one, by its pod's name. */
  handshakes = [];
  forwards = [];
  /** The tunnels that were opened. */
  tunnels = [];
  /** Either may answer in the cluster's place, and then returns true. */
  onHandshake = (_request, _socket) => false;
  onForward = (_forward) => false;
  /** Resources that get a 403, such as `pods` or `portforward`. */
  forbidden = new Set();
  /** How long after it the pod's refusal, and its close, are passed on. */
  refusalDelayMs = 0;
  closeDelayMs = 0;
  token = TOKEN;
  answer = (_request, reply) => reply.end('from the API server');
  #objects = [];
  #backends = new Map();
  #watches = new Set();
  #version = 1;
  #lastIp = 0;

  static async start(t, { path = '', user = { token: TOKEN } } = {}) {
    const cluster = new FakeCluster();
    const issuer = await authority();
    const server = createServer(await issuer.issue(), (request, reply) => cluster.#serve(request, reply, path));
    server.on('upgrade', (request, socket) => cluster.#upgrade(request, socket, path));
    cluster.server = server;
    cluster.host = `127.0.0.1:${await listen(t, server)}`;
    const config = {
      'current-context': 'c',
      clusters: [
        {
          name: 'c',
          cluster: { server: `https://${cluster.host}${path}`, 'certificate-authority-data': btoa(issuer.cert) },
        },
      ],
      users: [{ name: 'c', user }],
      contexts: [{ name: 'c', context: { cluster: 'c', user: 'c' } }],
    };
    cluster.kubeconfig = tempFile(t, 'kubeconfig', JSON.stringify(config));
    return cluster;
  }

  /** A service whose pods, NAME-0 and so on, lead to these loopback ports. Their own addresses are never dialled. */
  deploy(name, ports, { namespace = 'default', annotations, port = {} } = {}) {
    const pods = ports.map((_, i) => clusterPod(`${name}-${i}`, `192.0.2.${++this.#lastIp}`, 8080));
    for (const [i, { metadata }] of pods.entries()) this.#backends.set(metadata.name, ports[i]);
    const endpoints = pods.map(({ metadata, status }) => [status.podIP, metadata.name]);
    const service = clusterService(name, { ports: [{ name: 'http', port: 80, ...port }] }, annotations);
    const endpointSlice = slice(name, 8080, endpoints);
    endpointSlice.ports[0].name = service.spec.ports[0].name;
    for (const object of [...pods, service, endpointSlice]) this.add(object, namespace);
  }

  add(object, namespace = 'default') {
    Object.assign(object.metadata, { namespace, resourceVersion: `${++this.#version}` });
    this.#objects.push(object);
    for (const { has, reply } of this.#watches)
      if (has(object)) reply.write(`${JSON.stringify({ type: 'ADDED', object })}\n`);
  }

  /** From now on the pod's port leads here. Without a port, the pod is gone. */
  move(podName, port) {
    this.#backends.set(podName, port);
  }

  /** Closes the tunnels, so that the next connection needs a new one. */
  cutTunnels() {
    const open = this.tunnels.filter(({ socket }) => !socket.destroyed);
    // Not `once`, which would reject if a pod's late close is written to the ended tunnel.
    return Promise.all(open.map(({ socket }) => new Promise((resolve) => socket.end().once('close', resolve))));
  }

  get watching() {
    return [...this.#watches].map(({ path }) => path).sort();
  }

  /** `slashgate proxy` in this process, for tests that need neither its output nor its signals. */
  async proxyHere(t, args = [], backend = undefined) {
    const { proxyRig } = await import('./proxy-rig.js');
    return proxyRig(t, ['--kubeconfig', this.kubeconfig, '-p', '0', ...args], backend);
  }

  /** `slashgate proxy` as a process of its own. Its driver has the admin listener, if the flags ask for one. */
  async proxy(t, args = [], backend = undefined) {
    const child = launch(t, [process.execPath, MAIN, 'proxy', '--kubeconfig', this.kubeconfig, '-p', '0', ...args]);
    const [, address] = await child.untilOutput(/^Starting to serve on (\S+)\n/);
    const [, adminUrl] = args.includes('--admin-listen') ? await child.untilOutput(/metrics: (\S+)\/\n/) : [];
    const driver = Object.assign(new Driver(`http://${address}`, adminUrl), { child, backend });
    driver.said = (reason) =>
      child.err
        .split('\n')
        .filter((line) => line.includes(`"reason":"${reason}"`))
        .map((line) => JSON.parse(line).msg);
    t.after(() => {
      for (const client of driver.clients) client.socket.destroy();
    });
    return driver;
  }

  #refusal(request, resource) {
    if (request.headers.authorization !== `Bearer ${this.token}`) return [401, 'Unauthorized'];
    return this.forbidden.has(resource) ? [403, `${resource} is forbidden`] : undefined;
  }

  async #serve(request, reply, base) {
    const [path, query] = request.url.slice(base.length).split('?');
    // The gateway's check that the network still works.
    if (request.url === '*') return reply.end();
    const [, namespace, resource] = COLLECTION.exec(path) ?? [];
    const isOurs = /limit=|watch=/.test(query) && request.url.startsWith(base);
    if (!resource || !isOurs) {
      const { method, url, headers, rawHeaders } = request;
      const body = await text(request).catch(() => undefined);
      this.seen.push({ method, url, headers, rawHeaders, body });
      return this.answer(request, reply);
    }
    const refusal = this.#refusal(request, resource) ?? this.#refusal(request, namespace ?? 'all namespaces');
    if (refusal) return reply.writeHead(refusal[0], { 'content-type': 'application/json' }).end(status(...refusal));
    const has = ({ kind, metadata }) =>
      `${kind.toLowerCase()}s` === resource && [undefined, metadata.namespace].includes(namespace);
    const items = this.#objects.filter(has);
    if (!query.includes('watch=')) {
      this.lists.push(path);
      return reply.end(JSON.stringify({ metadata: { resourceVersion: `${this.#version}` }, items }));
    }
    const watch = { path, has, reply };
    const since = Number(new URLSearchParams(query).get('resourceVersion'));
    this.#watches.add(watch);
    reply.on('close', () => this.#watches.delete(watch)).flushHeaders();
    for (const object of items.filter(({ metadata }) => metadata.resourceVersion > since))
      reply.write(`${JSON.stringify({ type: 'ADDED', object })}\n`);
  }

  async #upgrade(request, socket, base) {
    const [, pod] = PORT_FORWARD.exec(request.url.slice(base.length)) ?? [];
    socket.on('error', () => {});
    if (!pod || request.headers['user-agent'] !== 'slashgate') {
      this.seen.push({ method: request.method, url: request.url, headers: request.headers });
      socket.write(
        `HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: ${request.headers.upgrade}\r\n\r\n`,
      );
      return socket.pipe(socket);
    }
    this.handshakes.push(pod);
    if (await this.onHandshake(request, socket)) return undefined;
    const refusal = this.#refusal(request, 'portforward') ?? (this.#backends.get(pod) ? undefined : [404, 'not found']);
    if (refusal) return refuseUpgrade(socket, refusal[0], status(...refusal));
    return this.tunnels.push(await acceptTunnel(request, socket, (forward) => this.#forward(forward, pod)));
  }

  #forward(forward, pod) {
    this.forwards.push(pod);
    if (this.onForward(forward)) return;
    if (!this.#backends.get(pod)) {
      forward.close('error forwarding port: failed to find sandbox "a1" in store: not found');
      return;
    }
    const carrier = forward.tunnel.socket;
    const socket = net.connect(this.#backends.get(pod), '127.0.0.1');
    let error;
    socket.on('data', (data) => forward.send(data, () => socket.resume()) ?? socket.pause());
    socket.on('drain', () => carrier.resume()).on('error', (cause) => (error ??= cause));
    socket.on('close', () => {
      const refused = error?.code === 'ECONNREFUSED';
      const close = () => {
        if (refused) forward.refuse();
        else forward.close(error && 'error forwarding port: read: connection reset by peer');
        carrier.resume();
      };
      setTimeout(close, refused ? this.refusalDelayMs : this.closeDelayMs).unref();
    });
    forward.on('data', (data) => socket.destroyed || socket.write(data) || carrier.pause());
    forward.on('end', () => socket.end());
  }
}
