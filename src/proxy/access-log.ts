import { randomUUID } from 'node:crypto';
import type { Caller } from '../model/caller.js';
import type { Logger } from '../model/logger.js';
import { splitQuery } from '../url/normalize.js';
import { type RawHeaders, removeHeader } from '../wire/headers.js';
import type { Plan } from './plan.js';

const FIT_FOR_A_LOG = /^[\w.:=+/@-]{1,128}$/;

/** How an exchange went. A request that the gateway answered itself has only a status. */
export interface Outcome {
  status: number;
  endpoint?: string | undefined;
  attempts?: number;
  /** Both run from choosing an endpoint: to the reply's head, and to its end. */
  firstByteMs?: number | undefined;
  durationMs?: number;
  sentBytes?: number;
  /** The reply was cut off, or the client left. */
  incomplete?: true | undefined;
}

function requestIdOf({ headers: { 'x-request-id': given } }: Caller): string {
  return typeof given === 'string' && FIT_FOR_A_LOG.test(given) ? given : randomUUID();
}

function rounded(ms: number | undefined): number | undefined {
  return ms && Math.round(ms * 100) / 100;
}

/** One line for each request, with no query string or credential. */
export class AccessLog {
  readonly #logger: Logger;

  constructor(logger: Logger) {
    this.#logger = logger;
  }

  /** Returns the request's id, and sees that the backend gets the same as `X-Request-Id`. */
  identify(caller: Caller, forwarded: RawHeaders): string {
    const id = requestIdOf(caller);
    if (id === caller.headers['x-request-id']) return id;
    removeHeader(forwarded, 'x-request-id');
    forwarded.push('X-Request-Id', id);
    return id;
  }

  write(caller: Caller, outcome: Outcome, plan?: Plan): void {
    const { route, origin, requestId = requestIdOf(caller) } = plan ?? {};
    const fields = {
      requestId,
      client: origin?.address ?? caller.address,
      method: caller.method,
      host: caller.host,
      path: splitQuery(caller.url)[0],
      ...(route && { namespace: route.namespace, [route.kind === 'pods' ? 'pod' : 'service']: route.name }),
      ...outcome,
      firstByteMs: rounded(outcome.firstByteMs),
      durationMs: rounded(outcome.durationMs),
    };
    this.#logger.info(fields, 'request');
  }
}
