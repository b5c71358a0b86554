import { ProbeEndpoint } from '../api/probe-endpoint.js';
import type { HostPort } from '../base/address.js';
import type { Config } from '../config/options.js';
import { hostnamesInFlags } from '../discovery/local/flags.js';
import type { ClusterApi } from '../kube/cluster-api.js';
import type { Change } from '../model/change.js';
import type { ClusterStreams } from '../model/cluster-link.js';
import type { Network } from '../model/transport.js';
import { Table } from '../table/table.js';
import { createNetwork } from '../transport/network.js';
import { SocketDialer } from '../transport/socket-dialer.js';

/** A process's one client of the API server, so that a credential plugin runs once for all its callers. */
export interface ClusterClient {
  api: ClusterApi;
  /** Only if pods are reached through it. */
  streams: ClusterStreams | undefined;
}

/** One process's copy of the state, and its way to the backends. Changes are all that alter it. */
export class Replica {
  readonly table = new Table();
  readonly network: Network;
  readonly probes: ProbeEndpoint;
  readonly #dialer: SocketDialer;

  constructor(
    config: Config,
    readonly cluster?: ClusterClient,
  ) {
    this.#dialer = new SocketDialer(config.connectTimeout);
    this.network = createNetwork(
      this.#dialer,
      {
        connectTimeoutMs: config.connectTimeout,
        maxHeaderBytes: config.maxHeaderSize,
        firstByteTimeoutMs: config.firstByteTimeout,
      },
      cluster?.streams,
    );
    const { table, network } = this;
    for (const service of hostnamesInFlags(config.set, config.namespace ?? 'default'))
      table.chosenNames.reserve(service);
    this.probes = new ProbeEndpoint({
      table,
      network,
      probesPerSecond: config.maxProbeRate,
      allowedHosts: config.allowProbeHost,
      mayPortForward: config.via !== 'apiserver',
    });
  }

  /** The traffic listener's address, and then the admin listener's. */
  get listeners(): readonly HostPort[] {
    return this.#dialer.ownListeners;
  }

  apply(changes: readonly Change[]): void {
    this.table.apply(changes);
    for (const change of changes) if (change.kind === 'listeners') this.#dialer.ownListeners = change.addresses;
  }
}
