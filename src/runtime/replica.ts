import { ProbeEndpoint } from '../api/probe-endpoint.js';
import type { HostPort } from '../base/address.js';
import { listed, quoted } from '../base/text.js';
import type { Config } from '../config/options.js';
import { hostnamesInFlags } from '../discovery/local/flags.js';
import type { ClusterApi } from '../kube/cluster-api.js';
import type { Change } from '../model/change.js';
import type { ClusterStreams } from '../model/cluster-link.js';
import { GatewayError } from '../model/errors.js';
import type { Pod } from '../model/pod.js';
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

  /** `key` is `[NS/]NAME`. @throws {GatewayError} a 404 that lists the namespace's pods. */
  podNamed(key: string, defaultNamespace = 'default'): Pod {
    const { pods } = this.table;
    const [, namespace = defaultNamespace, name = ''] = /^(?:([^/]*)\/)?(.*)$/s.exec(key) ?? [];
    const found = pods.get(namespace, name);
    if (found) return found.spec;
    const others = pods.all().flatMap(({ spec }) => (spec.namespace === namespace ? spec.name : []));
    const there = others.length > 0 ? `, only ${listed(others)}` : '';
    throw new GatewayError('NotFound', `pods ${quoted(name)} not found in namespace ${quoted(namespace)}${there}`);
  }

  apply(changes: readonly Change[]): void {
    this.table.apply(changes);
    for (const change of changes) if (change.kind === 'listeners') this.#dialer.ownListeners = change.addresses;
  }
}
