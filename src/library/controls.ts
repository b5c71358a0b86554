import { EventEmitter } from 'node:events';
import type { ServiceLinks } from '../api/links.js';
import { messageOf } from '../base/errors.js';
import { quoted } from '../base/text.js';
import type { RunningGateway } from '../gateway.js';
import { ConfigError } from '../model/errors.js';
import type { GatewayEvent } from '../model/event-log.js';
import type { RequestSummary } from '../model/request-record.js';
import type { GatewayControls, KubernetesObjects } from './types.js';

type Listener = ((event: GatewayEvent) => void) | ((request: RequestSummary) => void);

/** Copies the objects, since the caller may change them while they are being applied. */
function copyOf(objects: KubernetesObjects): unknown {
  try {
    return JSON.parse(JSON.stringify(objects ?? null));
  } catch (error) {
    throw new ConfigError(`objects: must be plain data: ${messageOf(error).split('\n', 1)[0]}`);
  }
}

/** What a program sees of a gateway. */
export class Controls implements GatewayControls {
  readonly adminUrl: string | undefined;
  readonly ready: Promise<void>;
  readonly #gateway: RunningGateway;
  readonly #emitter = new EventEmitter();

  constructor(gateway: RunningGateway) {
    this.#gateway = gateway;
    this.adminUrl = gateway.adminUrl;
    this.ready = gateway.ready;
    // Emitted in a microtask, so that a listener that throws or calls back does not do so in the middle of a change.
    gateway.subscribe((event) => queueMicrotask(() => this.#emitter.emit('event', event)));
  }

  services(): ServiceLinks[] {
    return this.#gateway.services();
  }

  events(): GatewayEvent[] {
    return this.#gateway.events();
  }

  on(name: 'event' | 'request', listener: Listener): this {
    if (name !== 'event' && name !== 'request')
      throw new TypeError(`a gateway emits only "event" and "request", not ${quoted(`${name}`)}`);
    this.#emitter.on(name, listener);
    if (name === 'request') this.#gateway.listenToRequests(this.#emitRequest);
    return this;
  }

  off(name: 'event' | 'request', listener: Listener): this {
    this.#emitter.off(name, listener);
    if (this.#emitter.listenerCount('request') === 0) this.#gateway.listenToRequests(undefined);
    return this;
  }

  /** The listener gets a copy, since the inspector goes on showing the original. */
  readonly #emitRequest = (request: RequestSummary): void => {
    const copy = { ...request, attempts: request.attempts.map((attempt) => ({ ...attempt })) };
    queueMicrotask(() => this.#emitter.emit('request', copy));
  };

  async apply(objects: KubernetesObjects): Promise<void> {
    await this.#gateway.edit('apply', copyOf(objects));
  }

  async remove(objects: KubernetesObjects): Promise<void> {
    await this.#gateway.edit('remove', copyOf(objects));
  }

  drain(pod: string, { wait = true }: { wait?: boolean } = {}): Promise<void> {
    return this.#gateway.drain(pod, wait);
  }

  resume(pod: string): Promise<void> {
    return this.#gateway.resume(pod);
  }

  reload(): Promise<void> {
    return this.#gateway.reload();
  }

  close(): Promise<void> {
    return this.#gateway.close();
  }
}
