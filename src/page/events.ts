import type { GatewayEvent } from '../model/event-log.js';
import { getJson, Refusal } from './calls.js';
import { badge, element } from './dom.js';
import { show } from './show.js';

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

/** The newest events that the search finds. */
export class EventFeed {
  readonly #search: { readonly text: string };

  constructor(search: { readonly text: string }) {
    this.#search = search;
  }

  async refresh(): Promise<void> {
    const { text } = this.#search;
    try {
      const events = await getJson<GatewayEvent[]>('page/events', { search: text });
      if (text === this.#search.text) show('events', events.map(entry));
      show('feed', ['live']);
    } catch (error) {
      if (error instanceof Refusal && error.status === 403) show('feed', ['not shown here']);
      else this.showLost();
    }
  }

  showLost(): void {
    show('feed', ['reconnecting…']);
  }
}
