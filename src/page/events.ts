import type { GatewayEvent } from '../model/event-log.js';
import { badge, byId, element, getJson, show } from './dom.js';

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
    {},
    badge(type === 'Warning' ? 'partial' : 'good', reason),
    element('span', { class: 'muted' }, about),
    element('p', {}, message),
  );
}

/** The stored events and then the live ones, over a WebSocket that reconnects. */
export class EventFeed {
  /** Oldest first. */
  #events = new Map<string, GatewayEvent>();
  #redraw: number | undefined;
  readonly #matches: (text: string) => boolean;

  constructor(matches: (text: string) => boolean) {
    this.#matches = matches;
  }

  connect(): void {
    const socket = new WebSocket(new URL('api/v1/events', location.href.replace(/^http/, 'ws')));
    socket.onopen = async () => {
      byId('feed').textContent = 'live';
      this.#events.clear();
      const { items } = await getJson<{ items: GatewayEvent[] }>('api/v1/events');
      const streamed = [...this.#events.values()];
      for (const event of [...items, ...streamed]) this.#add(event);
    };
    socket.onmessage = ({ data }) => this.#add(JSON.parse(data));
    socket.onclose = () => {
      byId('feed').textContent = 'reconnecting…';
      setTimeout(() => this.connect(), RECONNECT_MS);
    };
  }

  /** The latest message about each service whose backends failed. */
  failures(): Map<string, string> {
    const failed = [...this.#events.values()].filter(({ reason }) => reason === 'BackendFailed');
    return new Map(failed.map(({ involvedObject: { namespace, name }, message }) => [`${namespace}/${name}`, message]));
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
