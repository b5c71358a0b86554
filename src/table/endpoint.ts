import { authorityOf, isLoopback, isSocket, isUnspecified, joinHostPort } from '../base/address.js';
import { type Member, Roster } from '../base/roster.js';
import type { ClientConnection } from '../model/client.js';
import type { Scheme } from '../model/route.js';
import type { EndpointSpec } from '../model/service.js';
import type { Settings } from '../model/settings.js';
import { type Network, type Peer, type Transport, tlsOptionsFor } from '../model/transport.js';
import { EndpointHealth } from './endpoint-health.js';

/** An exchange or a tunnel, as its endpoint knows it. */
export interface Work extends Member {
  /** Ends it now, because the endpoint must not be used any longer. */
  evict(reason: string): void;
  /** Puts how it is going into its endpoint's last results, which otherwise hear only of its end. */
  review?(): void;
}

/** One for each way of speaking to the address, by `indexOf`. */
type Transports = (Transport | undefined)[];

function indexOf(secure: boolean, http2: boolean): number {
  return (secure ? 1 : 0) + (http2 ? 2 : 0);
}

/** Whether the certificate must have the endpoint's IP. Nobody can come between two programs of one machine. */
function checksAddress({ host, inCluster, via }: EndpointSpec): boolean {
  return !inCluster && !via && !isSocket(host) && !isLoopback(host) && !isUnspecified(host);
}

function closeAll(transports: Transports): void {
  for (const transport of transports.splice(0)) transport?.close();
}

/** The live side of one address: its connections, its work and its health. It outlasts reloads. */
export class Endpoint {
  readonly address: string;
  /** Requests in flight. Tunnels are left out: an idle one is no load. */
  load = 0;
  /** Called each time that the last work has left. */
  onIdle: (() => void) | undefined;
  #health: EndpointHealth | undefined;
  #work: Roster<Work> | undefined;
  #transports: Transports | undefined;
  #timedTransports: Map<string, Transports> | undefined;
  #privateTransports: Map<ClientConnection, Transports> | undefined;

  constructor(public spec: EndpointSpec) {
    this.address = joinHostPort(spec.host, spec.port);
  }

  /** The backend's own idea of its `Host`. */
  get authority(): string {
    return authorityOf(this.spec.hostname ?? this.spec.host, this.spec.port);
  }

  /** Made on first use: most endpoints of a large cluster never get a request. */
  get health(): EndpointHealth {
    this.#health ??= new EndpointHealth();
    return this.#health;
  }

  /** It gets traffic only as a last resort. */
  get passedOver(): boolean {
    return this.#health?.passedOverAs !== undefined;
  }

  get work(): readonly Work[] {
    return this.#work?.members ?? [];
  }

  peer(scheme: Scheme, http2: boolean, settings: Settings): Peer {
    const { host, port, hostname, otherHosts, via } = this.spec;
    const { 'connect-timeout': connectTimeoutMs, 'first-byte-timeout': firstByteTimeoutMs } = settings;
    const tls = scheme === 'https' ? tlsOptionsFor(settings, hostname, checksAddress(this.spec)) : undefined;
    return { host, port, otherHosts, via, http2, tls, connectTimeoutMs, firstByteTimeoutMs };
  }

  transport(network: Network, scheme: Scheme, http2: boolean, settings: Settings): Transport {
    const index = indexOf(scheme === 'https', http2);
    const transports = this.#transportsFor(settings);
    transports[index] ??= network.open(this.peer(scheme, http2, settings), 'shared');
    return transports[index];
  }

  /** A pool has one pair of timeouts, and an API server's endpoint carries the requests of many services. */
  #transportsFor({ 'connect-timeout': connectMs, 'first-byte-timeout': firstByteMs }: Settings): Transports {
    if (connectMs === undefined && firstByteMs === undefined) {
      this.#transports ??= [];
      return this.#transports;
    }
    const key = `${connectMs} ${firstByteMs}`;
    this.#timedTransports ??= new Map();
    if (!this.#timedTransports.has(key)) this.#timedTransports.set(key, []);
    return this.#timedTransports.get(key) as Transports;
  }

  /** Connections that only `client` uses, and that end with its own. */
  privateTransport(network: Network, peer: Peer, client: ClientConnection): Transport {
    this.#privateTransports ??= new Map();
    const all = this.#privateTransports;
    const own = all.get(client) ?? [];
    const index = indexOf(peer.tls !== undefined, peer.http2 === true);
    const transport = own[index] ?? network.open(peer, 'private');
    own[index] = transport;
    if (all.has(client)) return transport;
    all.set(client, own);
    client.whenClosed(() => {
      closeAll(own);
      all.delete(client);
    });
    return transport;
  }

  /** Work in flight goes on, and the next request gets a new connection. */
  closeIdleConnections(): void {
    closeAll(this.#transports ?? []);
    for (const group of [this.#timedTransports, this.#privateTransports]) group?.forEach(closeAll);
    this.#timedTransports = undefined;
  }

  /** `load` is what the work counts for in balancing. */
  enter(work: Work, load: number): void {
    this.load += load;
    this.#work ??= new Roster();
    this.#work.add(work);
  }

  leave(work: Work, load: number): void {
    this.load -= load;
    this.#work?.delete(work);
    if (this.#work?.size === 0) this.onIdle?.();
  }

  /** Ends the work that is here now. What has failed over to another endpoint is no longer here. */
  evictAll(reason: string): void {
    for (const work of [...this.work]) work.evict(reason);
  }
}
