// The loopback addresses and ports that lead to a cluster's services.
import { randomInt } from 'node:crypto';
import type { HostPort } from '../base/address.js';
import { codeOf, messageOf } from '../base/errors.js';
import type { Forwarder } from '../forward/forwarder.js';
import type { Target } from '../forward/kinds.js';
import { isAnswering, LocalPort, type LocalPortOptions } from '../forward/local-port.js';
import type { Place } from './directory.js';

/** Only Linux is known to let a user listen on all of 127.0.0.0/8. */
const HAS_ADDRESSES = process.platform === 'linux';
const LOOPBACK = '127.0.0.1';

export interface LocalServicesOptions extends Omit<LocalPortOptions, 'addresses'> {
  forwarder: Forwarder;
  /** The command may listen on these on all addresses, which it could not if one address had them already. */
  ownPorts: ReadonlySet<number>;
}

export class LocalServices {
  /** The places that have a name in the hosts file, and those of their ports that only root could listen on. */
  readonly named = new Map<Place, { address: string; lowPorts: number[] }>();
  readonly ownPorts: ReadonlySet<number>;
  readonly #options: LocalServicesOptions;
  readonly #addresses = new Map<Place, string>();
  /** By place, host and the place's port. */
  readonly #ports = new Map<string, Promise<LocalPort>>();
  readonly #movedTo = new Set<string>();
  readonly #isAnswering = new Map<number, Promise<boolean>>();
  /** Addresses begin at random, so that two commands at once do not meet. */
  #nextAddress = randomInt(2 ** 16, 200 * 2 ** 16);

  constructor(options: LocalServicesOptions) {
    this.#options = options;
    this.ownPorts = options.ownPorts;
  }

  /**
   * Listens on the place's own ports, at an address of its own. If one of those ports would lead to another program, the
   * place gets no name, and this resolves to the reason.
   */
  async name(place: Place): Promise<string | undefined> {
    const address = this.#addressOf(place);
    const own = place.ports.find((port) => this.ownPorts.has(port));
    if (own) return `port ${own} is left to the command (see --own-ports)`;
    const lowPorts: number[] = [];
    for (const port of place.ports) {
      try {
        await this.#listen(place, address, port, port);
      } catch (error) {
        const code = codeOf(error);
        if (code === 'EACCES' && !this.#isAnswering.has(port)) this.#isAnswering.set(port, isAnswering(address, port));
        if (code === 'EACCES' && !(await this.#isAnswering.get(port))) lowPorts.push(port);
        else {
          for (const opened of place.ports) this.#close(`${place.title} ${address} ${opened}`);
          return ['EACCES', 'EADDRINUSE'].includes(code) ? `another program has port ${port}` : messageOf(error);
        }
      }
    }
    this.named.set(place, { address, lowPorts });
    return undefined;
  }

  /** Where the place's port is here. With `keepPort`, and for a place with a name, it has the same number if it can. */
  async open(place: Place, port: number, keepPort = false): Promise<HostPort> {
    const named = this.named.get(place)?.address;
    if ((named || keepPort) && !this.ownPorts.has(port)) {
      const host = this.#addressOf(place);
      const local = await this.#listen(place, host, port, port).catch(() => undefined);
      if (local) return { host, port: local.port };
    }
    const host = named ?? LOOPBACK;
    const moved = { host, port: (await this.#listen(place, host, port, 0)).port };
    this.#movedTo.add(`${place.title} ${host} ${moved.port}`);
    return moved;
  }

  /** The address behind a name and a port that a variable was given in place of the service's own. */
  movedPortOf(place: Place, port: number): HostPort | undefined {
    const host = this.named.get(place)?.address;
    return host && this.#movedTo.has(`${place.title} ${host} ${port}`) ? { host, port } : undefined;
  }

  close(): void {
    for (const key of this.#ports.keys()) this.#close(key);
  }

  #close(key: string): void {
    this.#ports.get(key)?.then((local) => local.close(), codeOf);
    this.#ports.delete(key);
  }

  #listen(place: Place, host: string, remote: number, local: number): Promise<LocalPort> {
    const key = `${place.title} ${host} ${remote}${local === 0 ? ' moved' : ''}`;
    const options = { ...this.#options, givesWay: true, addresses: [{ host, optional: false }] };
    const opening =
      this.#ports.get(key) ??
      LocalPort.open(local, options, (client) => options.forwarder.carry(client, place.target as Target, remote));
    this.#ports.set(key, opening);
    return opening;
  }

  #addressOf(place: Place): string {
    if (!HAS_ADDRESSES) return LOOPBACK;
    // Some programs take an address that ends in 0 or 255 for a network's.
    while ([0, 255].includes(this.#nextAddress % 256)) this.#nextAddress++;
    const number = this.#nextAddress++;
    if (!this.#addresses.has(place))
      this.#addresses.set(place, `127.${number >> 16}.${(number >> 8) & 255}.${number & 255}`);
    return this.#addresses.get(place) as string;
  }
}
