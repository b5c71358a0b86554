import { Waiters } from '../base/promises.js';
import { HEALTHY, type Pod, type PodHealth } from '../model/pod.js';
import type { Protocol } from '../model/protocol.js';
import type { Destination } from './destination.js';
import type { Endpoint } from './endpoint.js';
import type { LiveService } from './live-service.js';

/** A pod in the table: its health, and every endpoint that leads to it. */
export class LivePod {
  health: PodHealth = HEALTHY;
  /** Includes those that no route leads to any more but that still have work. */
  readonly endpoints = new Set<Endpoint>();
  /** The pod's own routes by port, made when first asked for. */
  destinations: Map<number, Destination> | undefined;
  /** The service whose settings hold on each port, found when first asked for. */
  servicesByPort: Map<number, LiveService> | undefined;
  /** The protocol that services send in, by the port that they dial. It is found when first asked for. */
  protocolsByPort: Map<number, Protocol> | undefined;
  /** Requests on the pod's own routes. */
  inFlight = 0;
  #graceTimer: NodeJS.Timeout | undefined;
  #idleWaiters: Waiters | undefined;

  constructor(public spec: Pod) {}

  /** By the gateway. A startup probe alone says nothing about now. */
  get isProbed(): boolean {
    return this.spec.containers.some(({ probes }) => probes.Readiness ?? probes.Liveness);
  }

  /** Exchanges and tunnels, by any route. */
  get workCount(): number {
    let count = 0;
    for (const { work } of this.endpoints) count += work.length;
    return count;
  }

  setHealth(health: PodHealth): void {
    const before = this.health.state;
    this.health = health;
    if (health.state === before) return;
    if (before === 'Draining') this.#endDrain();
    if (health.state === 'Draining') this.#startGracePeriod('was drained');
    if (health.state !== 'Ejected') return;
    for (const endpoint of this.endpoints) {
      endpoint.closeIdleConnections();
      endpoint.evictAll(`pod "${this.spec.name}" was ejected: ${health.reason}`);
    }
  }

  /** The pod has left the table. A drain that is under way keeps its earlier deadline. */
  remove(): void {
    for (const endpoint of this.endpoints) endpoint.closeIdleConnections();
    if (!this.#graceTimer && this.workCount > 0) this.#startGracePeriod('was removed');
  }

  /** Resolves once a drained pod has no work, or its drain has ended in another way. */
  whenIdle(): Promise<void> {
    if (!this.#graceTimer || this.workCount === 0) return Promise.resolve();
    this.#idleWaiters ??= new Waiters();
    return this.#idleWaiters.wait(undefined, () => !this.#graceTimer || this.workCount === 0);
  }

  add(endpoint: Endpoint): void {
    this.endpoints.add(endpoint);
    endpoint.onIdle = () => this.#idleWaiters?.wake();
  }

  /** No route leads to the endpoint any more. It stays the pod's concern for as long as it has work. */
  retire(endpoint: Endpoint): void {
    endpoint.onIdle = () => {
      endpoint.closeIdleConnections();
      this.endpoints.delete(endpoint);
      this.#idleWaiters?.wake();
    };
    endpoint.closeIdleConnections();
    if (endpoint.work.length === 0) this.endpoints.delete(endpoint);
  }

  forgetServices(): void {
    this.servicesByPort = this.protocolsByPort = undefined;
  }

  forgetDestinations(): void {
    for (const { owner, endpoints } of this.destinations?.values() ?? []) {
      for (const endpoint of endpoints) {
        this.retire(endpoint);
        delete owner.tally.results[endpoint.address];
      }
    }
    this.destinations = undefined;
  }

  /** Whatever is on the pod at the deadline is cut, also if it began after this call. */
  #startGracePeriod(what: string): void {
    for (const endpoint of this.endpoints) endpoint.closeIdleConnections();
    this.#graceTimer = setTimeout(() => {
      const reason = `pod "${this.spec.name}" ${what} and its grace period is over`;
      for (const endpoint of this.endpoints) endpoint.evictAll(reason);
      this.#endDrain();
    }, this.spec.graceMs).unref();
  }

  #endDrain(): void {
    clearTimeout(this.#graceTimer);
    this.#graceTimer = undefined;
    this.#idleWaiters?.wake();
  }
}
