import { performance } from 'node:perf_hooks';
import type { Logger } from '../model/logger.js';
import { observe } from '../model/traffic.js';
import { splitQuery } from '../url/normalize.js';
import type { ClientOrigins } from './client-origin.js';
import type { ProxyContext, RequestContext } from './context.js';
import { newRequestId, requestIdOf } from './request-id.js';
import { noteSuccess, noteUnsendable } from './results.js';

function rounded(ms: number): number {
  return Math.round(ms * 100) / 100;
}

function count(byStatus: Record<string, number>, status: number): void {
  byStatus[status] = (byStatus[status] ?? 0) + 1;
}

/** Counts each request once, and writes its one line in the access log. No other code does either. */
export class Recorder {
  /** Requests refused before they were tied to a service, by status. */
  readonly refusals: Record<string, number> = {};
  /** Requests that the gateway's own pages answered and did not refuse, by status. */
  readonly ownReplies: Record<string, number> = {};
  readonly #origins: ClientOrigins;
  readonly #accessLog: Logger | undefined;

  constructor(origins: ClientOrigins, accessLog: Logger | undefined) {
    this.#origins = origins;
    this.#accessLog = accessLog;
  }

  record(context: RequestContext, complete: boolean): void {
    const { destination, status, attempts } = context;
    const durationMs = attempts > 0 ? performance.now() - context.sentAt : 0;
    if (destination) {
      const { tally } = destination.owner;
      count(tally.codes, status);
      if (status >= 500 || context.failed) tally.failed++;
      if (attempts > 0) observe(tally.durations, durationMs / 1000);
      // A reply that came whole began when it ended, which saves reading the clock for it.
      if (context.succeeded)
        noteSuccess(context as ProxyContext, context.headAt || context.sentAt + (complete ? durationMs : 0));
      else if (attempts === 0 && status >= 500 && context.endpoint && context.error)
        noteUnsendable(context as ProxyContext, context.error.message);
    } else {
      const refused = !context.servedOwnPage || (status >= 400 && status < 500);
      count(refused ? this.refusals : this.ownReplies, status);
    }
    this.#accessLog?.info(this.#fieldsOf(context, durationMs, complete), 'request');
  }

  /** For a connection that had no readable request. */
  recordRefusal(address: string, status: number): void {
    count(this.refusals, status);
    this.#accessLog?.info({ requestId: newRequestId(), client: address, status }, 'request');
  }

  /** They hold no query string and no credential. */
  #fieldsOf(context: RequestContext, durationMs: number, complete: boolean): object {
    const { client, admission, route, endpoint, attempts, sentAt, headAt } = context;
    const user = admission?.user.name ?? context.signedInOrOut;
    return {
      requestId: context.requestId ?? requestIdOf(client),
      client: (context.origin ?? this.#origins.of(client, false)).address,
      ...(user !== undefined && { user }),
      method: client.method,
      host: client.host,
      path: splitQuery(client.url)[0],
      ...(route && { namespace: route.namespace, [route.kind === 'pods' ? 'pod' : 'service']: route.name }),
      status: context.status,
      ...(attempts > 0 && {
        endpoint: endpoint?.address,
        attempts,
        ...(headAt > 0 && { firstByteMs: rounded(headAt - sentAt) }),
        durationMs: rounded(durationMs),
        sentBytes: context.sentBytes,
      }),
      ...(!complete && { incomplete: true }),
      ...(context.wasIdle && { cause: 'idle-timeout' }),
    };
  }
}
