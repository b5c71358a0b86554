// A gateway in this process, with raw clients. After each test: nothing in flight, and nothing logged as an error.

import { deepEqual } from 'node:assert/strict';
import { mkdtempSync, renameSync, rmSync, writeFileSync } from 'node:fs';
import http from 'node:http';
import net from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import tls from 'node:tls';
import { startGateway } from 'slashgate';
import { authority } from './certificates.js';
import { sumOf } from './metrics.js';
import { Backend, Peer, requestHead, until } from './wire.js';

export const NS = '/namespaces/default';
export const P = `${NS}/services/web:http/proxy`;
export const PROBE = `${NS}/services/web:http/probe`;

export function tempFolder(t) {
  const folder = mkdtempSync(join(tmpdir(), 'slashgate-test-'));
  t.after(() => rmSync(folder, { recursive: true, force: true }));
  return folder;
}

export function tempFile(t, name, content) {
  const path = join(tempFolder(t), name);
  writeFileSync(path, content);
  return path;
}

/** As an editor does it: a new file, renamed over the old. */
export function replaceFile(path, content) {
  writeFileSync(`${path}.new`, content);
  renameSync(`${path}.new`, path);
}

export const list = (items) => JSON.stringify({ apiVersion: 'v1', kind: 'List', items }, null, 1);

export function service(name = 'web', spec = {}, annotations = {}) {
  const ports = [{ name: 'http', port: 80, targetPort: 'app' }];
  return {
    apiVersion: 'v1',
    kind: 'Service',
    metadata: { name, annotations },
    spec: { selector: { app: name }, ports, ...spec },
  };
}

/** A pod of the service `app`, whose one container listens on `port`. */
export function pod(name, port, container = {}, { app = 'web', address = '127.0.0.1', ...spec } = {}) {
  return {
    apiVersion: 'v1',
    kind: 'Pod',
    metadata: { name, labels: { app }, annotations: { 'slashgate/address': address } },
    spec: { containers: [{ name: 'main', ports: [{ name: 'app', containerPort: port }], ...container }], ...spec },
  };
}

/** The helpers poll with this, since `fetch` takes a tenth of a second to load and thrice the time for each call. */
function getText(url) {
  return new Promise((resolve, reject) => http.get(url, (reply) => resolve(text(reply))).on('error', reject));
}

/** Raw clients and admin calls for a gateway at these URLs. */
export class Driver {
  clients = [];

  constructor(url, adminUrl, ca) {
    Object.assign(this, { url, adminUrl, ca, port: Number(new URL(url).port) });
    this.host = `localhost:${this.port}`;
  }

  connect(options = {}) {
    const address = { port: this.port, host: '127.0.0.1', allowHalfOpen: true, ...options };
    const client = new Peer(
      this.url.startsWith('https') ? tls.connect({ ...address, ca: this.ca }) : net.connect(address),
    );
    this.clients.push(client);
    return client;
  }

  /** Writes a request, and returns the client's end at once. */
  open(target, { method = 'GET', headers = [], body = '', host = this.host, answer, client = this.connect() } = {}) {
    if (answer !== undefined) this.backend.answer = answer;
    client.write(requestHead(method, target, [`Host: ${host}`, ...headers]) + body);
    return client;
  }

  /** Waits for the whole reply. `seen` is the request as the backend got it, if it did. */
  async send(target, options = {}) {
    const before = this.backend?.seen.length;
    const client = this.open(target, options);
    const reply = () => client.reply(options.method === 'HEAD');
    await until(`the reply to ${target}`, () => reply()?.complete || client.closed);
    if (options.answer !== undefined) this.backend.answer = undefined;
    const json = () => JSON.parse(Buffer.from(reply().body, 'latin1'));
    return { ...reply(), client, json, seen: this.backend?.seen.slice(before).at(-1) };
  }

  async admin(path, options) {
    const url = this.adminUrl + path;
    return options ? (await fetch(url, options)).json() : JSON.parse(await getText(url));
  }

  /** The sum of the samples that match `name` or `name{label="value"}`. It throws for an unknown metric or label. */
  async metric(selector) {
    return sumOf(await getText(`${this.adminUrl}/metrics`), selector);
  }

  async events(reason) {
    return (await this.admin('/api/v1/events')).items.filter((event) => event.reason === reason);
  }

  untilEvent(reason, pattern = /./) {
    return until(`a ${reason} event like ${pattern}`, async () =>
      (await this.events(reason)).find(({ message }) => pattern.test(message)),
    );
  }

  untilPod(name, state) {
    return until(
      `pod ${name} to be ${state}`,
      async () => (await this.admin(`/api/v1${NS}/pods/${name}`)).state === state,
    );
  }

  untilStatus(target, status, options) {
    return until(`a ${status} for ${target}`, async () => {
      const reply = await this.send(target, options);
      reply.client.socket.destroy();
      return reply.status === status && reply;
    });
  }

  untilNothingInFlight() {
    return until('no request to be in flight', async () => (await this.metric('slashgate_requests_in_flight')) === 0);
  }

  untilAtRest() {
    return until('the gateway to be at rest', async () => {
      const gauges = ['slashgate_requests_in_flight', 'slashgate_tunnels_open', 'slashgate_connections_open'];
      return (await Promise.all(gauges.map((gauge) => this.metric(gauge)))).every((value) => value === 0);
    });
  }
}

/** `objects` become a manifest file, which `save` replaces. Without them or other sources, `web` is a new raw backend. */
export async function rig(t, { objects, backend, ca, create = startGateway, ...options } = {}) {
  const logs = [];
  const log = (level) => (fields, message) => logs.push({ level, message, ...fields });
  const file = objects && tempFile(t, 'manifests.json', list(objects));
  const bare = !objects && !options.service && !options.services && !options.filename && !options.cluster;
  const target = backend ?? (bare ? await Backend.start(t) : undefined);
  const gateway = await create({
    listen: '127.0.0.1:0',
    adminListen: '127.0.0.1:0',
    shutdownTimeout: '0',
    logger: { info: log('info'), warn: log('warn'), error: log('error') },
    filename: file,
    ...options,
    ...(bare && { service: `web=${target.url}` }),
  });
  const driver = new Driver(gateway.url, gateway.adminUrl, ca);
  const close = gateway.close.bind(gateway);
  let closed = false;
  gateway.close = () => {
    closed = true;
    return close();
  };
  t.after(async () => {
    for (const client of driver.clients) client.socket.destroy();
    // With every client gone, what is still in flight has leaked. A test may have closed the gateway itself, or
    // locked its metrics with tokens that it changes.
    if (driver.adminUrl && !closed && !options.adminTokenFile) await driver.untilNothingInFlight().finally(close);
    await close();
    deepEqual(
      logs.filter(({ level }) => level === 'error'),
      [],
    );
  });
  const save = (items) => {
    replaceFile(file, list(items));
    return gateway.reload();
  };
  return Object.assign(driver, { gateway, backend: target, logs, file, save });
}

/** The same over TLS. `issuer` made its certificate. */
export async function secureRig(t, options) {
  const issuer = await authority();
  const { cert, key } = await issuer.issue(['localhost', '127.0.0.1', 'web.default.localhost']);
  const files = { tlsCertFile: tempFile(t, 'tls.crt', cert), tlsPrivateKeyFile: tempFile(t, 'tls.key', key) };
  return Object.assign(await rig(t, { ca: issuer.cert, ...files, ...options }), { issuer, ...files });
}
