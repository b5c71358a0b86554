import { renameSync } from 'node:fs';
import { freePort, program, scratchFile, startServer, stop, waitFor } from './processes.js';

/** The fault run's backends, and the manifest that names them. */
export class Fleet {
  members = [];
  ledger = scratchFile('ledger', '');
  manifest = scratchFile('fleet.json', '');
  #serial = 0;

  async add() {
    const member = { name: `web-${this.#serial++}`, port: await freePort() };
    await this.revive(member);
    this.members.push(member);
    this.write();
    return member;
  }

  async revive(member) {
    member.child = await startServer([...program('fault-backend'), member.port, this.ledger], undefined, member.port);
  }

  /** A new pod comes up and is ready; then the old one leaves the manifest, and is killed once the gateway knows. */
  async replace(old, admin) {
    const stateOf = async ({ name }) =>
      (await (await fetch(`${admin}/api/v1/namespaces/default/pods/${name}`)).json()).state;
    const fresh = await this.add();
    await waitFor(`${fresh.name} to be ready`, async () => (await stateOf(fresh)) === 'Ready');
    this.members = this.members.filter((member) => member !== old);
    this.write();
    await waitFor(`${old.name} to leave`, async () => (await stateOf(old)) === undefined);
    await stop(old.child);
  }

  write(spoil = (text) => text) {
    const pods = this.members.map(({ name, port }) => ({
      kind: 'Pod',
      metadata: { name, labels: { app: 'web' }, annotations: { 'slashgate/address': '127.0.0.1' } },
      spec: {
        terminationGracePeriodSeconds: 2,
        containers: [
          {
            ports: [{ name: 'app', containerPort: port }],
            readinessProbe: { httpGet: {}, periodSeconds: 1 },
            livenessProbe: { tcpSocket: {}, periodSeconds: 1 },
          },
        ],
      },
    }));
    const service = {
      kind: 'Service',
      metadata: { name: 'web' },
      spec: { selector: { app: 'web' }, ports: [{ name: 'http', port: 80, targetPort: 'app' }] },
    };
    renameSync(
      scratchFile('fleet.new', spoil(JSON.stringify({ kind: 'List', items: [service, ...pods] }))),
      this.manifest,
    );
  }
}
