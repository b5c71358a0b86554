import { RateLimit } from '../../base/rate-limit.js';
import { quoted } from '../../base/text.js';
import { type Report, THE_GATEWAY, warning } from '../../model/event.js';
import type { RequestContext } from '../context.js';
import type { ExitObserver } from '../recorder.js';

/** A browser that is given the proxy for every site asks for many. */
const EVENTS_PER_SECOND = 10;

/** SOCKS has no room for a reason, and few clients show the body of a refused `CONNECT`, so an event gives it. */
export class TunnelRefusals implements ExitObserver {
  readonly #events = new RateLimit(EVENTS_PER_SECOND);

  constructor(readonly report: Report) {}

  onExit(context: RequestContext): void {
    if (context.error && context.client.method === 'CONNECT') this.tell(context, context.error.message);
  }

  tell({ client }: RequestContext, reason: string): void {
    const message = `No tunnel to ${quoted(client.host)}: ${reason}`;
    if (this.#events.take(1)) this.report(warning(THE_GATEWAY, 'TunnelRefused', message));
  }
}
