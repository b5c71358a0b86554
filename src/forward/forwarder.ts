import type { AddressInfo, Server, Socket } from 'node:net';
import { isLoopback } from '../base/address.js';
import { ignoreError, messageOf } from '../base/errors.js';
import type { ClusterApi } from '../kube/cluster-api.js';
import { TunnelPool } from '../kube/tunnels/pool.js';
import { ConfigError } from '../model/errors.js';
import type { ForwardSpec, ListenAddress } from './arguments.js';
import { Connection, type Forward, gaveUp, isDenied, STEP_TIMEOUT_MS } from './connection.js';
import { addressOf, listenOnAll } from './listeners.js';
import { type Found, NoPodError, PodFinder, type PodPort } from './pod-finder.js';
import { Relay } from './relay.js';

/** How often to look for a pod at the start, in case the user may not watch. */
const POLL_MS = 1000;

export interface ForwarderOptions {
  api: ClusterApi;
  namespace: string;
  addresses: readonly ListenAddress[];
  podTimeoutMs: number;
  /** Asked about each connection to a loopback address. */
  admits?: ((client: Socket) => Promise<boolean>) | undefined;
  onConnection(localPort: number): void;
  /** A wait, or a connection that failed. The text may come from the cluster. */
  onNotice(text: string): void;
}

export interface Listening {
  address: AddressInfo;
  /** The port in the pod that a connection would go to now. */
  podPort: number;
}

/** The listeners and connections of one `port-forward` command. */
export class Forwarder {
  readonly #options: ForwarderOptions;
  readonly #tunnels: TunnelPool;
  readonly #finders: PodFinder[] = [];
  readonly #servers: Server[] = [];
  readonly #relays = new Set<Relay>();
  readonly #closed = new AbortController();

  constructor(options: ForwarderOptions) {
    this.#options = options;
    this.#tunnels = new TunnelPool(options.api);
  }

  /** Listens once every port has a pod, so that a script may connect as soon as the port is open. */
  async start(specs: readonly ForwardSpec[]): Promise<Listening[]> {
    const { api, namespace, addresses, podTimeoutMs, onNotice } = this.#options;
    const checks = specs.flatMap(({ kind, name, ports }) => {
      const finder = new PodFinder(api, kind, namespace, name);
      this.#finders.push(finder);
      return ports.map(async ({ local, remote }) => {
        const forward = { tunnels: this.#tunnels, finder, remote, podTimeoutMs };
        try {
          const { podPorts, servicePort } = await this.#awaitPod(forward);
          const [pod] = podPorts;
          await this.#prepare(pod);
          return { forward, localPort: local ?? servicePort ?? pod.port, podPort: pod.port };
        } catch (error) {
          throw new ConfigError(`${finder.title}: ${messageOf(error)}`);
        }
      });
    });
    const listening: Listening[] = [];
    for (const { forward, localPort, podPort } of await Promise.all(checks)) {
      for (const server of await listenOnAll(
        addresses,
        localPort,
        (client, host) => void this.#screen(forward, client, host),
      )) {
        this.#servers.push(server.on('error', (error) => onNotice(`cannot accept: ${messageOf(error)}`)));
        listening.push({ address: addressOf(server), podPort });
      }
    }
    return listening;
  }

  close(): void {
    this.#closed.abort();
    for (const server of this.#servers) server.close();
    for (const relay of this.#relays) relay.reset();
    for (const finder of this.#finders) finder.stop();
    this.#tunnels.close();
  }

  /** At the start only a pod is waited for. Any other failure is more likely a mistake in the command. */
  async #awaitPod(forward: Forward): Promise<Found> {
    const { finder, remote, podTimeoutMs } = forward;
    const deadline = performance.now() + podTimeoutMs;
    for (let first = true; ; first = false) {
      this.#closed.signal.throwIfAborted();
      try {
        return await finder.find(remote, false);
      } catch (error) {
        if (!(error instanceof NoPodError)) throw error;
        const leftMs = deadline - performance.now();
        if (leftMs <= 0) throw gaveUp(forward, error);
        if (first) this.#options.onNotice(`waiting for ${finder.title}: ${error.message}`);
        await finder.nextChange(Math.min(POLL_MS, leftMs));
      }
    }
  }

  /** A tunnel shows that the user has the right, and the first connection then finds it open. */
  async #prepare(pod: PodPort): Promise<void> {
    await this.#tunnels.prepare(pod, { timeoutMs: STEP_TIMEOUT_MS }).catch((error) => {
      if (isDenied(error)) throw error;
    });
  }

  /** The pod hears nothing of a client that is refused. */
  async #screen(forward: Forward, client: Socket, host: string): Promise<void> {
    const { admits } = this.#options;
    client.on('error', ignoreError);
    const isRefused = admits && isLoopback(host) && !(await admits(client));
    if (!isRefused && !this.#closed.signal.aborted) this.#accept(forward, client);
    else if (!client.destroyed) client.resetAndDestroy();
  }

  #accept(forward: Forward, client: Socket): void {
    const { onConnection, onNotice } = this.#options;
    const { localPort = 0 } = client;
    const { title } = forward.finder;
    const relay = new Relay(client);
    this.#relays.add(relay);
    onConnection(localPort);
    new Connection(forward, relay, (reason) => onNotice(`a connection for ${localPort} waits for ${title}: ${reason}`))
      .run()
      .catch((error) => {
        onNotice(`a connection for ${localPort} to ${title} failed: ${messageOf(error)}`);
        relay.reset();
      })
      .finally(() => this.#relays.delete(relay));
  }
}
