import type { Socket } from 'node:net';
import { messageOf } from '../base/errors.js';
import type { ClusterApi } from '../kube/cluster-api.js';
import { TunnelPool } from '../kube/tunnels/pool.js';
import { Connection, type Forward } from './connection.js';
import type { Target } from './kinds.js';
import { PodFinder } from './pod-finder.js';
import { Relay, resetClient } from './relay.js';

export interface ForwarderOptions {
  api: ClusterApi;
  podTimeoutMs: number;
  /** A wait, or a connection that failed. The text may come from the cluster. */
  onNotice(text: string): void;
}

function keyOf({ kind, namespace, name }: Target): string {
  return `${namespace}/${kind.name}/${name}`;
}

/** Carries local connections to the pods of one cluster. It asks nothing about a target until that is used. */
export class Forwarder {
  readonly api: ClusterApi;
  readonly #options: ForwarderOptions;
  readonly #tunnels: TunnelPool;
  /** A target's ports share one finder, and so go to the same pod. */
  readonly #finders = new Map<string, PodFinder>();

  constructor(options: ForwarderOptions) {
    this.api = options.api;
    this.#options = options;
    this.#tunnels = new TunnelPool(options.api);
  }

  finderOf(target: Target): PodFinder {
    const finder = this.#finders.get(keyOf(target)) ?? new PodFinder(this.api, target);
    this.#finders.set(keyOf(target), finder);
    return finder;
  }

  forwardTo(target: Target, remote: number | string): Forward {
    return { tunnels: this.#tunnels, finder: this.finderOf(target), remote, podTimeoutMs: this.#options.podTimeoutMs };
  }

  /** The connection ends when the client's socket does. If it fails, the client is reset. */
  carry(client: Socket, target: Target, remote: number | string): void {
    const { onNotice } = this.#options;
    const forward = this.forwardTo(target, remote);
    const { title } = forward.finder;
    const what = `a connection for ${client.localPort}`;
    const relay = new Relay(client);
    new Connection(forward, relay, (reason) => onNotice(`${what} waits for ${title}: ${reason}`))
      .run()
      .catch((error) => {
        onNotice(`${what} to ${title} failed: ${messageOf(error)}`);
        resetClient(client);
      });
  }

  /** Stops watching all other targets. */
  keepOnly(targets: readonly Target[]): void {
    const kept = new Set(targets.map(keyOf));
    for (const [key, finder] of this.#finders) if (!kept.has(key) && this.#finders.delete(key)) finder.stop();
  }

  close(): void {
    this.keepOnly([]);
    this.#tunnels.close();
    this.api.close();
  }
}
