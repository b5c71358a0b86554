import type { Duplex } from 'node:stream';
import { messageOf } from '../base/errors.js';
import { withTimeout } from '../base/timeouts.js';
import { formatDuration } from '../base/units.js';
import type { TunnelPool } from '../kube/tunnels/pool.js';
import { FORBIDDEN, statusOf, UNAUTHORIZED } from '../model/cluster-link.js';
import type { Found, PodFinder, PodPort } from './pod-finder.js';
import type { Relay } from './relay.js';

/** For reading the pods, and for opening a tunnel. */
export const STEP_TIMEOUT_MS = 10_000;
const FIRST_PAUSE_MS = 100;
const MAX_PAUSE_MS = 2000;

/** One forwarded port. */
export interface Forward {
  tunnels: TunnelPool;
  finder: PodFinder;
  remote: number | string;
  podTimeoutMs: number;
}

/** Whether the user's credentials or rights are at fault, so that waiting would not help. */
export function isDenied(error: unknown): boolean {
  return statusOf(error) === UNAUTHORIZED || statusOf(error) === FORBIDDEN;
}

/** Takes one client to a pod, trying the others while no pod can have seen anything of it. */
export class Connection {
  readonly #clientGone = new AbortController();
  readonly #refusedBy = new Map<string, Error>();
  /** The pods to which no tunnel opened since the last pause. */
  readonly #unreached = new Map<string, Error>();
  readonly #deadline: number;
  #pauseMs = 0;

  constructor(
    readonly forward: Forward,
    readonly relay: Relay,
    readonly onWait: (reason: string) => void,
  ) {
    this.#deadline = performance.now() + forward.podTimeoutMs;
    relay.client.once('close', () => this.#clientGone.abort());
  }

  /** Resolves when the connection is over, and rejects with the reason if it has failed. */
  async run(): Promise<void> {
    // After a failure the pods are read anew, since the watch may not have told of its cause yet.
    for (let fresh = false; !this.#clientGone.signal.aborted; fresh = true) {
      const pod = await this.#nextPod(fresh);
      const tunnel = pod && (await this.#open(pod));
      if (!pod || !tunnel) continue;
      const refusal = await this.relay
        .over(tunnel, () => this.forward.finder.prefer(pod))
        .catch((error) => Promise.reject(failureAt(pod, error)));
      if (!refusal) return;
      this.#refusedBy.set(pod.uid, failureAt(pod, refusal));
    }
  }

  /** Waits for a pod that is worth a try. Resolves to undefined if the client has left. */
  async #nextPod(fresh: boolean): Promise<PodPort | undefined> {
    while (!this.#clientGone.signal.aborted) {
      let podPorts: Found['podPorts'];
      try {
        ({ podPorts } = await this.#find(fresh));
      } catch (error) {
        if (isDenied(error)) throw error;
        await this.#pause(error);
        continue;
      }
      const willing = podPorts.filter(({ uid }) => !this.#refusedBy.has(uid));
      // Nothing listens on that port. The client should hear so now, as it would without a tunnel.
      if (willing.length === 0 && !podPorts[0].stopping) throw this.#refusedBy.get(podPorts[0].uid);
      const untried = willing.find(({ uid }) => !this.#unreached.has(uid));
      if (untried) return untried;
      await this.#pause(willing[0] ? this.#unreached.get(willing[0].uid) : 'it is being deleted');
    }
    return undefined;
  }

  async #find(fresh: boolean): Promise<Found> {
    const { finder, remote } = this.forward;
    const found = await withTimeout(finder.find(remote, fresh), STEP_TIMEOUT_MS);
    if (!found) throw new Error('the API server does not answer');
    return found;
  }

  async #open(pod: PodPort): Promise<Duplex | undefined> {
    const { signal } = this.#clientGone;
    try {
      return await this.forward.tunnels.connect(pod, pod.port, { timeoutMs: STEP_TIMEOUT_MS, signal });
    } catch (error) {
      if (signal.aborted) return undefined;
      if (isDenied(error)) throw error;
      this.#unreached.set(pod.uid, failureAt(pod, error));
      this.#checkDeadline(failureAt(pod, error));
      return undefined;
    }
  }

  async #pause(reason: unknown): Promise<void> {
    this.#checkDeadline(reason);
    if (this.#pauseMs === 0) this.onWait(messageOf(reason));
    this.#pauseMs = Math.min(2 * this.#pauseMs || FIRST_PAUSE_MS, MAX_PAUSE_MS);
    const leftMs = this.#deadline - performance.now();
    await this.forward.finder.nextChange(Math.min(this.#pauseMs, leftMs), this.#clientGone.signal);
    this.#unreached.clear();
  }

  #checkDeadline(reason: unknown): void {
    if (performance.now() >= this.#deadline) throw gaveUp(this.forward, reason);
  }
}

export function gaveUp({ podTimeoutMs }: Forward, reason: unknown): Error {
  return new Error(`${messageOf(reason)}; gave up after --pod-running-timeout ${formatDuration(podTimeoutMs)}`);
}

function failureAt({ name, port }: PodPort, error: unknown): Error {
  return new Error(`pod ${name}, port ${port}: ${messageOf(error)}`);
}
