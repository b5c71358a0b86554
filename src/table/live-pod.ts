import { HEALTHY, type Pod, type PodHealth } from '../model/pod.js';
import type { Destination } from './destination.js';
import { type Endpoint, evictAfter } from './endpoint.js';

/** A pod in the table: its health, and every endpoint that leads to it. */
export class LivePod {
  health: PodHealth = HEALTHY;
  /** Includes those that no route leads to any more but that still have work. */
  readonly endpoints = new Set<Endpoint>();
  /** The pod's own routes by port, made when first asked for. */
  destinations: Map<number, Destination> | undefined;
  inFlight = 0;
  #drainDeadline: NodeJS.Timeout | undefined;

  constructor(public spec: Pod) {}

  setHealth(health: PodHealth): void {
    const before = this.health.state;
    this.health = health;
    if (health.state === before) return;
    if (before === 'Draining') clearTimeout(this.#drainDeadline);
    if (health.state === 'Draining') this.#drainDeadline = this.drain('was drained');
    if (health.state === 'Ejected')
      evictAfter(0, this.endpoints, `pod "${this.spec.name}" was ejected: ${health.reason}`);
  }

  drain(what: string): NodeJS.Timeout | undefined {
    return evictAfter(
      this.spec.graceMs,
      this.endpoints,
      `pod "${this.spec.name}" ${what} and its grace period is over`,
    );
  }

  /** The endpoint stays the pod's concern for as long as it has work. */
  retire(endpoint: Endpoint): void {
    endpoint.retire(() => this.endpoints.delete(endpoint));
  }

  forgetDestinations(): void {
    for (const destination of this.destinations?.values() ?? []) {
      for (const endpoint of destination.endpoints) this.retire(endpoint);
    }
    this.destinations = undefined;
  }
}
