import type { Duplex } from 'node:stream';
import { codeOf } from '../../base/errors.js';
import { abortable, sharedAborter } from '../../base/timeouts.js';
import { formatDuration } from '../../base/units.js';
import {
  ApiServerError,
  type ClusterLink,
  type ClusterStreams,
  type DialLimits,
  type PodName,
} from '../../model/cluster-link.js';
import { connectTo, credentialsOf, within } from '../connect.js';
import { pauseAfter } from '../retry-after.js';
import { Handshakes } from './handshake.js';
import type { Tunnel } from './tunnel.js';

/** Opening a tunnel costs the API server two TLS handshakes. */
const MAX_OPENING = 32;
/** A burst is mostly served by the first few tunnels, and a node that hangs must leave room for the others. */
const MAX_OPENING_PER_POD = 8;
/** A new tunnel takes up to four round trips, in which as many connections can follow one another. */
const MAX_SPARES = 4;
const MAX_IDLE = 128;
const IDLE_MS = 60_000;
/** How long a connection waits for its turn, and for a server that answers 429. */
const MAX_WAIT_MS = 60_000;

interface Waiter {
  take(tunnel: Tunnel): void;
  fail(error: unknown): void;
}

/** The tunnels to one pod that have no connection, and the connections that have no tunnel. */
class PodQueue {
  /** Used as a stack, so that spare tunnels stay idle and expire. */
  readonly idle: Tunnel[] = [];
  readonly waiters = new Set<Waiter>();
  /** How many tunnels are open, and being opened. */
  open = 0;
  opening = 0;
  /** The handshake timeout that the latest connection asked for. */
  timeoutMs = 0;
  /** How many tunnels should idle, and how many more it takes. The first grows when a connection finds them all busy. */
  spares = 1;
  missingSpares = 0;
  /** A tunnel has failed to open, and none has opened since. */
  isFailing = false;

  constructor(
    readonly key: string,
    readonly pod: PodName,
  ) {}

  get wantsTunnel(): boolean {
    const wanted = Math.min(this.waiters.size + this.missingSpares, MAX_OPENING_PER_POD);
    return this.opening < wanted && !this.isFailing;
  }
}

/** The tunnels to a cluster's pods. A connection takes the first that is free, whether it is new or has been used. */
export class TunnelPool {
  readonly #link: ClusterLink;
  readonly #handshakes: Handshakes;
  readonly #closed = sharedAborter();
  readonly #queues = new Map<string, PodQueue>();
  /** The pods that may want a tunnel, in the order of their turns. */
  readonly #turns = new Set<PodQueue>();
  /** All idle tunnels with their expiry timers, the oldest first. */
  readonly #idle = new Map<Tunnel, NodeJS.Timeout>();
  #opening = 0;
  /** Runs while a 429 is waited out. */
  #pause: NodeJS.Timeout | undefined;
  /** The latest 429, until it is `IDLE_MS` old. */
  #limit: { error: unknown; until: number } | undefined;

  constructor(link: ClusterLink) {
    this.#link = link;
    this.#handshakes = new Handshakes(link);
  }

  /**
   * Opens a TCP connection to `localhost:port` in a pod. A refusal by the pod comes later, as the stream's error.
   * `timeoutMs` is for a tunnel's handshake, and not for the wait before it.
   *
   * @throws {ApiServerError} if the API server refuses, or cannot be reached.
   */
  connect(pod: PodName, port: number, limits: DialLimits): Promise<Duplex> {
    return this.#withTunnel(pod, limits, (tunnel, queue) => {
      // The next connection may come while this one is open, or before the runtime has let go of it.
      const hasRoom = this.#idle.size < MAX_IDLE && !this.#recent429;
      queue.missingSpares = hasRoom ? Math.max(0, queue.spares - queue.idle.length) : 0;
      return tunnel.connect(port);
    });
  }

  /** Makes sure that a tunnel to the pod is at hand. The pod's programs notice nothing. */
  prepare(pod: PodName, limits: DialLimits): Promise<void> {
    return this.#withTunnel(pod, limits, (tunnel, queue) => this.#onFree(queue, tunnel));
  }

  /** Tunnels that carry a connection are closed when that ends. */
  close(): void {
    this.#closed.abort(new ApiServerError('the connections to the API server have been closed'));
    clearTimeout(this.#pause);
    this.#closeIdle(this.#idle.keys());
    for (const { waiters } of this.#queues.values())
      for (const waiter of waiters) waiter.fail(this.#closed.signal.reason);
  }

  get #recent429(): unknown {
    return this.#limit && performance.now() < this.#limit.until ? this.#limit.error : undefined;
  }

  async #withTunnel<T>(pod: PodName, limits: DialLimits, use: (tunnel: Tunnel, queue: PodQueue) => T): Promise<T> {
    const { signal, timeoutMs } = limits;
    // The time that a user spends at a plugin's prompt does not count.
    await abortable(credentialsOf(this.#link), signal);
    signal?.throwIfAborted();
    this.#closed.signal.throwIfAborted();
    const key = `${pod.namespace}/${pod.name}/${pod.uid}`;
    this.#closeIdle(this.#queues.get(key)?.idle.filter((tunnel) => tunnel.isSilent) ?? []);
    const queue = this.#queues.get(key) ?? new PodQueue(key, pod);
    this.#queues.set(key, queue);
    queue.timeoutMs = timeoutMs;
    if (queue.open > 0 && queue.idle.length === 0) queue.spares = Math.min(queue.spares + 1, MAX_SPARES);
    return new Promise((resolve, reject) => {
      const leave = (): void => {
        clearTimeout(timer);
        signal?.removeEventListener('abort', onAbort);
        queue.waiters.delete(waiter);
      };
      const waiter: Waiter = {
        take: (tunnel) => {
          leave();
          resolve(use(tunnel, queue));
          this.#review(queue);
        },
        fail: (error) => {
          leave();
          reject(error);
        },
      };
      const giveUp = (error: unknown): void => {
        waiter.fail(error);
        this.#review(queue);
      };
      const onAbort = (): void => giveUp(signal?.reason);
      const timer = setTimeout(() => giveUp(this.#recent429 ?? waitedTooLong()), MAX_WAIT_MS);
      signal?.addEventListener('abort', onAbort);
      queue.waiters.add(waiter);
      const tunnel = queue.idle.at(-1);
      if (tunnel) waiter.take(this.#removeIdle(queue, tunnel));
      else this.#review(queue);
    });
  }

  /** Opens as many tunnels as are wanted and allowed, for each pod in turn. `changed` is forgotten if it has nothing left. */
  #review(changed?: PodQueue): void {
    if (changed) this.#turns.add(changed);
    if (changed && changed.open + changed.opening + changed.waiters.size === 0) {
      this.#turns.delete(changed);
      if (this.#queues.get(changed.key) === changed) this.#queues.delete(changed.key);
    }
    for (const queue of this.#turns) {
      if (this.#opening >= MAX_OPENING || this.#pause || this.#closed.signal.aborted) return;
      this.#turns.delete(queue);
      if (!queue.wantsTunnel) continue;
      this.#turns.add(queue);
      void this.#open(queue);
    }
  }

  async #open(queue: PodQueue): Promise<void> {
    const limits = { timeoutMs: queue.timeoutMs, signal: this.#closed.signal };
    this.#opening++;
    queue.opening++;
    const outcome = await this.#handshakes.open(queue.pod, limits).then(
      (tunnel) => ({ tunnel }),
      (error: unknown) => ({ error }),
    );
    this.#opening--;
    queue.opening--;
    if ('tunnel' in outcome) this.#onOpened(queue, outcome.tunnel);
    else this.#onFailed(queue, outcome.error);
    this.#review(queue);
  }

  #onOpened(queue: PodQueue, tunnel: Tunnel): void {
    queue.open++;
    queue.isFailing = false;
    tunnel.on('free', () => this.#onFree(queue, tunnel));
    tunnel.on('close', () => {
      queue.open--;
      this.#removeIdle(queue, tunnel);
      if (tunnel.isStale) this.#closeIdle(queue.idle);
      this.#review(queue);
    });
    this.#onFree(queue, tunnel);
  }

  /** The connections that wait share the fate of the tunnels that were being opened: they fail if all of those do. */
  #onFailed(queue: PodQueue, error: unknown): void {
    queue.missingSpares = 0;
    const pauseMs = pauseAfter(error);
    if (pauseMs !== undefined && pauseMs < MAX_WAIT_MS) this.#waitOut(queue, error, pauseMs);
    // The server is only slow, and the tunnels that are open still work the queue off.
    else if (codeOf(error) === 'ETIMEDOUT' && queue.open > 0) queue.waiters.values().next().value?.fail(error);
    else if (queue.opening > 0) queue.isFailing = true;
    else for (const waiter of queue.waiters) waiter.fail(error);
    if (queue.opening === 0) queue.isFailing = false;
  }

  #waitOut(queue: PodQueue, error: unknown, pauseMs: number): void {
    this.#limit = { error, until: performance.now() + pauseMs + IDLE_MS };
    clearTimeout(this.#pause);
    this.#pause = setTimeout(() => {
      this.#pause = undefined;
      this.#review();
    }, pauseMs).unref();
    // The 429 may come from a quota on open tunnels.
    if (queue.waiters.size > 0) this.#closeOldest();
  }

  #onFree(queue: PodQueue, tunnel: Tunnel): void {
    const [waiter] = queue.waiters;
    if (waiter) waiter.take(tunnel);
    else if (this.#closed.signal.aborted) tunnel.close();
    else {
      queue.missingSpares = Math.max(0, queue.missingSpares - 1);
      queue.idle.push(tunnel);
      this.#idle.set(tunnel, setTimeout(tunnel.close, IDLE_MS).unref());
      if (this.#idle.size > MAX_IDLE) this.#closeOldest();
    }
  }

  #removeIdle(queue: PodQueue, tunnel: Tunnel): Tunnel {
    clearTimeout(this.#idle.get(tunnel));
    if (this.#idle.delete(tunnel)) queue.idle.splice(queue.idle.lastIndexOf(tunnel), 1);
    return tunnel;
  }

  #closeOldest(): void {
    this.#idle.keys().next().value?.close();
  }

  #closeIdle(tunnels: Iterable<Tunnel>): void {
    for (const tunnel of [...tunnels]) tunnel.close();
  }
}

function waitedTooLong(): Error {
  return new ApiServerError(`no port-forward was free within ${formatDuration(MAX_WAIT_MS)}`, undefined, 'ETIMEDOUT');
}

export function streamsOf(link: ClusterLink): ClusterStreams {
  const tunnels = new TunnelPool(link);
  return {
    link,
    toApiServer: (attempt) => within(attempt, (signal) => connectTo(link, signal)),
    toPod: (pod, port, attempt) => tunnels.connect(pod, port, attempt),
    close: () => tunnels.close(),
  };
}
