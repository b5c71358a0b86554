// The requests that wait for their backend. They are looked for only when somebody asks, so traffic pays nothing for them.
import { performance } from 'node:perf_hooks';
import { lruCache } from '../base/caches.js';
import type { RequestSummary } from '../model/request-record.js';
import type { ProxyContext, RequestContext } from '../proxy/context.js';
import { Exchange } from '../proxy/exchange.js';
import { backendOf } from '../proxy/outcomes.js';
import type { Table } from '../table/table.js';
import { workIn } from '../table/traffic-report.js';
import type { Capturing } from './capture.js';
import { type Filter, matches, newMark } from './filter.js';
import type { Listed, StoredRequest } from './inspector.js';
import { Slot } from './tail.js';

/** How long a backend has to be silent. */
const HANG_MS = 2000;
/** Hangs come first in a list, and a crowd of long polls must not fill it. */
const MAX_LISTED = 20;
const MAX_ENDED = 1000;

/** A hang has an id of its own, which leads to the request's record once that has ended. */
export class Hangs {
  readonly mark = newMark();
  readonly #table: Table;
  readonly #numbers = new WeakMap<RequestContext, number>();
  /** From a hang's number to the one that its request got in the tail. */
  readonly #ended = lruCache<number, number>(MAX_ENDED);
  readonly #slot = new Slot();
  #latest = 0;

  constructor(table: Table) {
    this.#table = table;
  }

  list(filter: Filter): Listed {
    const after = filter.after?.[this.mark] ?? 0;
    const [now, endedAt] = [performance.now(), Date.now()];
    const hung = this.#inFlight().filter(({ client, progress }) => now - (progress.owedSince(client) ?? now) > HANG_MS);
    const items: Listed['items'] = [];
    for (const context of hung.sort((a, b) => a.progress.sentAt - b.progress.sentAt)) {
      if (!this.#numbers.has(context)) this.#numbers.set(context, ++this.#latest);
      if (items.length === MAX_LISTED || (this.#numbers.get(context) as number) <= after) continue;
      const summary = this.#summaryOf(context);
      if (endedAt >= filter.since && matches(filter, summary, this.#table)) items.unshift({ endedAt, summary });
    }
    return { cursor: `${this.mark}-${this.#latest}`, missed: 0, items };
  }

  /** The request so far, or its number in the tail if it has ended. */
  find(number: number): StoredRequest | number | undefined {
    const context = this.#inFlight().find((each) => this.#numbers.get(each) === number);
    if (!context) return this.#ended.get(number);
    return { summary: this.#summaryOf(context), capture: (context.capture as Capturing | undefined)?.soFar() };
  }

  onExit(context: RequestContext, endedAt: number, numberInTail: number): void {
    if (endedAt - (context.progress?.sentAt ?? endedAt) < HANG_MS) return;
    const number = this.#numbers.get(context);
    if (number !== undefined) this.#ended.set(number, numberInTail);
  }

  #inFlight(): ProxyContext[] {
    return workIn(this.#table).flatMap((work) => (work instanceof Exchange ? work.context : []));
  }

  #summaryOf(context: ProxyContext): RequestSummary {
    this.#slot.fill(0, context, performance.now(), this.#table);
    const summary = this.#slot.summary(`${this.mark}-${this.#numbers.get(context)}`, context.capture !== undefined);
    const owed = context.status === 0 ? 'a reply' : 'the rest of the reply';
    return { ...summary, waiting: true, error: `still waiting for ${owed} from ${backendOf(context)}` };
  }
}
