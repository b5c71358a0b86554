import { lruCache } from '../base/caches.js';
import type { NewEvent } from './event.js';

/** A Kubernetes `Event`. */
export interface GatewayEvent extends NewEvent {
  kind: 'Event';
  apiVersion: 'v1';
  metadata: { name: string; namespace?: string | undefined };
  source: { component: 'slashgate' };
  count: number;
  firstTimestamp: string;
  lastTimestamp: string;
}

const MAX_EVENTS = 1000;
const MAX_MESSAGE = 4096;

/** The latest events. A repeat raises the count of the first, and the one seen longest ago makes room. */
export class EventLog {
  readonly #events = lruCache<string, GatewayEvent>(MAX_EVENTS);
  readonly #listeners = new Set<(event: GatewayEvent) => void>();
  #serial = 0;

  readonly report = (newEvent: NewEvent): void => {
    const { reason, involvedObject } = newEvent;
    const message = newEvent.message.slice(0, MAX_MESSAGE);
    const key = JSON.stringify([involvedObject, reason, message]);
    const now = new Date().toISOString();
    const earlier = this.#events.get(key);
    const event: GatewayEvent = {
      kind: 'Event',
      apiVersion: 'v1',
      metadata: earlier?.metadata ?? {
        name: `${involvedObject.name}.${++this.#serial}`,
        namespace: involvedObject.namespace,
      },
      ...newEvent,
      message,
      source: { component: 'slashgate' },
      count: (earlier?.count ?? 0) + 1,
      firstTimestamp: earlier?.firstTimestamp ?? now,
      lastTimestamp: now,
    };
    this.#events.set(key, event);
    for (const listener of this.#listeners) listener(event);
  };

  /** Oldest first. */
  list(): GatewayEvent[] {
    return [...this.#events.values()].reverse();
  }

  /** Returns the function that unsubscribes. */
  subscribe(listener: (event: GatewayEvent) => void): () => void {
    this.#listeners.add(listener);
    return () => this.#listeners.delete(listener);
  }
}
