import { randomUUID } from 'node:crypto';
import { performance } from 'node:perf_hooks';
import type { Caller } from '../model/caller.js';
import type { Logger } from '../model/logger.js';
import { observe } from '../model/traffic.js';
import { splitQuery } from '../url/normalize.js';
import { headerValue } from '../wire/headers.js';
import type { ClientOrigins } from './client-origin.js';
import type { RequestContext } from './context.js';
import { showFailure, showRefusal } from './outcomes.js';

function rounded(ms: number): number {
  return Math.round(ms * 100) / 100;
}

function count(byStatus: Record<string, number>, status: number): void {
  byStatus[status] = (byStatus[status] ?? 0) + 1;
}

/** Hears of each request once, at its exit. `endedAt` is on the `performance.now()` clock. It must not throw. */
export interface ExitObserver {
  onExit(context: RequestContext, complete: boolean, endedAt: number): void;
}

/** Counts each request once, and writes its one line in the access log. No other code does either. */
export class Recorder {
  readonly proxied = { requests: 0, failed: 0 };
  /** Requests refused before they were tied to a service, by status. */
  readonly refusals: Record<string, number> = {};
  /** Requests that the gateway's own pages answered and did not refuse, by status. */
  readonly ownReplies: Record<string, number> = {};
  readonly #origins: ClientOrigins;
  readonly #accessLog: Logger | undefined;
  readonly #observers: readonly ExitObserver[];

  constructor(origins: ClientOrigins, accessLog: Logger | undefined, observers: readonly ExitObserver[] = []) {
    this.#observers = observers;
    this.#origins = origins;
    this.#accessLog = accessLog;
  }

  record(context: RequestContext, complete: boolean): void {
    if (context.isStatusPageRead) return;
    const { destination, route, status, progress, error } = context;
    const endedAt = performance.now();
    const durationMs = progress ? endedAt - progress.sentAt : 0;
    if (destination) {
      const { tally } = destination.owner;
      count(tally.codes, status);
      this.proxied.requests++;
      const hasFailed = status >= 500 || progress?.failed === true;
      if (hasFailed) {
        tally.failed++;
        this.proxied.failed++;
      }
      destination.owner.countForServices?.(hasFailed);
      if (progress) observe(tally.durations, durationMs / 1000);
      else if (status >= 500 && context.endpoint && route && error) {
        // The request had an endpoint, but the gateway could not send it there.
        showFailure(destination.owner.resultsOfPort?.(route.port), error.message);
      } else if (route && error && (status === 429 || status === 403)) {
        showRefusal(destination.owner.resultsOfPort?.(route.port), `${status} ${error.message}`);
      }
    } else {
      const refused = !context.servedOwnPage || (status >= 400 && status < 500);
      count(refused ? this.refusals : this.ownReplies, status);
    }
    this.#accessLog?.info(this.#fieldsOf(context, durationMs, complete), 'request');
    for (const observer of this.#observers) observer.onExit(context, complete, endedAt);
  }

  /** For a connection that had no readable request. */
  recordRefusal(address: string, status: number): void {
    count(this.refusals, status);
    this.#accessLog?.info({ requestId: randomUUID(), client: address, status }, 'request');
  }

  /** The fields hold no query string and no credential. */
  #fieldsOf(context: RequestContext, durationMs: number, complete: boolean): object {
    const { client, admission, route, endpoint, progress } = context;
    const user = admission?.user.name ?? context.signedInOrOut;
    return {
      requestId: context.requestId ?? requestIdOf(client),
      ...(context.trace && { traceId: context.trace.traceId }),
      client: (context.origin ?? this.#origins.of(client, false)).address,
      ...(user !== undefined && { user }),
      ...(client.replayOf && { replayOf: client.replayOf }),
      method: client.method,
      host: client.host,
      path: splitQuery(client.url)[0],
      ...(route && { namespace: route.namespace, [route.kind === 'pods' ? 'pod' : 'service']: route.name }),
      status: context.status,
      ...(progress && {
        endpoint: endpoint?.address,
        attempts: progress.attempts,
        ...(progress.headAt > 0 && { firstByteMs: rounded(progress.headAt - progress.sentAt) }),
        durationMs: rounded(durationMs),
        sentBytes: progress.sentBytes,
      }),
      ...(!complete && { incomplete: true }),
      ...(context.wasIdle && { cause: 'idle-timeout' }),
    };
  }
}

const SAFE_REQUEST_ID = /^[\w.:=+/@-]{1,128}$/;

/** The client's `X-Request-Id` if it is plain and short, and else a new one. */
export function requestIdOf({ rawHeaders }: Caller): string {
  const given = headerValue(rawHeaders, 'x-request-id');
  return given !== undefined && SAFE_REQUEST_ID.test(given) ? given : randomUUID();
}
