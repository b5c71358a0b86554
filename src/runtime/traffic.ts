import type { Socket } from 'node:net';
import type { HostPort } from '../base/address.js';
import type { Config } from '../config/options.js';
import type { RequestSource } from '../inspect/inspector.js';
import type { Change } from '../model/change.js';
import { memoryLimitsOf } from '../model/memory.js';
import type { TrafficReport } from '../model/traffic.js';
import { Listener } from '../server/listener.js';
import { bind } from './addresses.js';
import { watchDescriptors } from './descriptor-watch.js';
import { trafficUsersOf } from './local-users.js';
import { OwnerListener } from './owner-listener.js';
import type { Replica } from './replica.js';
import { type TrafficChoices, type TrafficOutputs, trafficCoreOf } from './traffic-core.js';

/** The part of the gateway that carries traffic: in this process, or in workers. */
export interface Traffic {
  readonly requests: RequestSource;
  /** Resolves to undefined if it is mounted in another server. */
  listen(): Promise<HostPort | undefined>;
  /** Resolves once new requests see the changes. */
  apply(changes: Change[]): Promise<void>;
  report(): Promise<TrafficReport>;
  /** Resolves once a drained pod has no work, or its grace period is over. */
  whenPodIdle(podId: string): Promise<void>;
  /** Stops accepting, and drains within `--shutdown-timeout`. */
  close(): Promise<void>;
}

export interface LocalTraffic extends Traffic {
  /** Serves a connection that another process accepted. */
  accept(socket: Socket): void;
}

/** Serves traffic in this process, from `replica`, on a listener of its own. */
export async function serveTraffic(
  config: Config,
  replica: Replica,
  outputs: TrafficOutputs,
  choices: TrafficChoices = {},
): Promise<LocalTraffic> {
  const core = trafficCoreOf(config, replica, outputs, choices);
  const limits = {
    ...config,
    secure: config.tlsCertFile !== undefined,
    maxStreams: config.http2MaxStreamsPerConnection,
    resetsPerSecond: config.http2MaxResetRate,
    memory: memoryLimitsOf(config, !choices.isEmbedded),
    isTrustedProxy: (address: string) => core.origins.trusts(address),
    isForwardProxy: choices.kubectl !== undefined,
    maxHeaderBytes: config.maxHeaderSize,
    headerTimeoutMs: config.headerTimeout,
  };
  const users = await trafficUsersOf(config, outputs.report, choices.kubectl?.mayBeOnLoopback);
  const listener = users
    ? new OwnerListener(limits, core.pipeline, outputs.report, users)
    : new Listener(limits, core.pipeline, outputs.report);
  const stopWatching = watchDescriptors(outputs.report);
  return {
    listen: () => choices.kubectl?.listen(listener) ?? bind('--listen', config.listen, listener),
    requests: core.inspector,
    accept: (socket) => listener.accept(socket),
    async apply(changes) {
      core.apply(changes);
      for (const change of changes) if (change.kind === 'certificate') listener.useCertificate(change.cert, change.key);
    },
    report: async () => core.report(listener.openConnections),
    whenPodIdle: async (podId) => replica.table.podById(podId)?.whenIdle(),
    async close() {
      await listener.close(config.shutdownTimeout);
      stopWatching();
      core.close();
    },
  };
}
