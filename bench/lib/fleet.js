import { renameSync } from 'node:fs';
import { closedPort } from '../../test/support/wire.js';
import { program, scratchFile, startServer, stop, waitFor } from './processes.js';

/** Each backend has these ports, and each is a service of that name. The values are their `appProtocol`. */
const PROTOCOLS = { http: 'http', https: 'https', h2c: 'kubernetes.io/h2c', h2: 'grpcs', grpc: 'grpc', grpcs: 'grpcs' };

/** The fault run's backends, and the manifest that names them. */
export class Fleet {
  members = [];
  ledger = scratchFile('ledger', '');
  manifest = scratchFile('fleet.json', '');
  #certificate;
  #serial = 0;

  constructor(certificate) {
    this.#certificate = certificate;
  }

  async add() {
    const member = { name: `web-${this.#serial++}`, ports: {} };
    // No outgoing connection can take one of these ports while the backend is down.
    for (const name of Object.keys(PROTOCOLS)) member.ports[name] = await closedPort();
    await this.revive(member);
    this.members.push(member);
    this.write();
    return member;
  }

  async revive(member) {
    const config = JSON.stringify({ ports: member.ports, ledger: this.ledger, ...this.#certificate });
    member.child = await startServer([...program('fault-backend'), config], undefined, member.ports.http);
    // A backend that crashes by itself would look like a fault of the gateway's.
    const { child } = member;
    child.once('close', (code) => code && console.error(`${member.name} crashed: ${child.errors}`));
  }

  /** Waits until every gateway has the pod in that state. Undefined is the state of one that it does not know. */
  async until({ name }, state, gateways) {
    for (const { admin } of gateways) {
      const stateNow = async () =>
        (await (await fetch(`${admin}/api/v1/namespaces/default/pods/${name}`)).json()).state;
      await waitFor(`${name} to be ${state ?? 'gone'}`, async () => (await stateNow()) === state, { pollMs: 50 });
    }
  }

  /** A new pod comes up and is ready; then the old one leaves the manifest, and is killed once the gateways know. */
  async replace(old, gateways) {
    await this.until(await this.add(), 'Ready', gateways);
    this.members = this.members.filter((member) => member !== old);
    this.write();
    await this.until(old, undefined, gateways);
    await stop(old.child);
  }

  write(spoil = (text) => text) {
    const pods = this.members.map(({ name, ports }) => ({
      kind: 'Pod',
      metadata: { name, labels: { app: 'web' }, annotations: { 'slashgate/address': '127.0.0.1' } },
      spec: {
        terminationGracePeriodSeconds: 2,
        containers: [
          {
            ports: Object.entries(ports).map(([port, containerPort]) => ({ name: port, containerPort })),
            readinessProbe: { httpGet: { path: '/ready', port: 'http' }, periodSeconds: 1 },
            livenessProbe: { tcpSocket: { port: 'http' }, periodSeconds: 1 },
          },
        ],
      },
    }));
    const services = Object.entries(PROTOCOLS).map(([name, appProtocol]) => ({
      kind: 'Service',
      metadata: { name },
      spec: { selector: { app: 'web' }, ports: [{ name: 'app', port: 80, targetPort: name, appProtocol }] },
    }));
    renameSync(
      scratchFile('fleet.new', spoil(JSON.stringify({ kind: 'List', items: [...services, ...pods] }))),
      this.manifest,
    );
  }
}
