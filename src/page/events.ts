import type { GatewayEvent } from '../model/event-log.js';
import { badge, element } from './dom.js';
import { getJson } from './requests.js';
import { show } from './show.js';

const MAX_KEPT = 1000;
const MAX_SHOWN = 100;
const RECONNECT_MS = 2000;
const REDRAW_MS = 200;

function objectOf({ involvedObject: { kind, namespace, name } }: GatewayEvent): string {
  return kind === 'Gateway' ? 'gateway' : `${kind.toLowerCase()} ${namespace}/${name}`;
}

function entry(event: GatewayEvent): HTMLElement {
  const { type, reason, count, lastTimestamp, message } = event;
  const about = ` ${objectOf(event)} · ${new Date(lastTimestamp).toLocaleTimeString()}${count > 1 ? ` · ${count} times` : ''}`;
  return element(
    'li',
    { 'data-key': event.metadata.name },
    badge(type === 'Warning' ? 'partial' : 'good', reason),
    element('span', { class: 'muted' }, about),
    element('p', {}, message),
  );
}

/** The stored events and then the live ones, over a WebSocket that reconnects. */
export class EventFeed {
  /** Oldest first. */
  #events = new Map<string, GatewayEvent>();
  #socket: WebSocket | undefined;
  #redraw: number | undefined;
  readonly #matches: (text: string) => boolean;

  constructor(matches: (text: string) => boolean) {
    this.#matches = matches;
  }

  connect(): void {
    const socket = new WebSocket(new URL('api/v1/events', location.href.replace(/^http/, 'ws').split('#')[0]));
    this.#socket = socket;
    /** The events that arrive while the stored ones are being read. */
    let early: GatewayEvent[] | undefined = [];
    socket.onopen = async () => {
      const stored = await getJson<{ items: GatewayEvent[] }>('api/v1/events').catch(() => undefined);
      if (socket !== this.#socket) return;
      if (!stored) return this.reconnect();
      this.#events.clear();
      for (const event of [...stored.items, ...(early ?? [])]) this.#add(event);
      early = undefined;
      this.draw();
      show('feed', ['live']);
    };
    socket.onmessage = ({ data }) => (early ? early.push(JSON.parse(data)) : this.#add(JSON.parse(data)));
    socket.onclose = () => this.reconnect();
  }

  /** Also for a socket that may only look open, since the gateway does not answer. */
  reconnect(): void {
    const socket = this.#socket;
    if (!socket) return;
    this.#socket = undefined;
    socket.onopen = socket.onmessage = socket.onclose = null;
    socket.close();
    show('feed', ['reconnecting…']);
    setTimeout(() => this.connect(), RECONNECT_MS);
  }

  /** Call it when the gateway has restarted, since the new one has had none of these events. */
  restart(): void {
    this.#events.clear();
    this.draw();
    this.reconnect();
  }

  draw(): void {
    this.#redraw = undefined;
    const matching = [...this.#events.values()].filter((event) =>
      this.#matches(`${objectOf(event)} ${event.reason} ${event.message}`),
    );
    show('events', matching.slice(-MAX_SHOWN).reverse().map(entry));
  }

  #add(event: GatewayEvent): void {
    this.#events.delete(event.metadata.name);
    this.#events.set(event.metadata.name, event);
    if (this.#events.size > MAX_KEPT) this.#events.delete(this.#events.keys().next().value as string);
    this.#redraw ??= window.setTimeout(() => this.draw(), REDRAW_MS);
  }
}
