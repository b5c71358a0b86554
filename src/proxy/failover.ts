import { type Fault, isRepeatable } from '../model/transport.js';
import type { Endpoint } from '../table/endpoint.js';
import type { ProxyContext } from './context.js';

/** No new attempt starts after this many connect timeouts. */
const FAILOVER_TIMEOUTS = 4;

export interface NextAttempt {
  endpoint: Endpoint;
  /** It needs a connection that has not been used. */
  fresh: boolean;
}

/** Decides whether and where one request is tried again. It is made at the request's first failure. */
export class Failover {
  readonly #context: ProxyContext;
  readonly #deadline: number;
  readonly #tried: Endpoint[] = [];
  #repeated = false;

  constructor(context: ProxyContext, connectTimeoutMs: number) {
    this.#context = context;
    this.#deadline = context.sentAt + FAILOVER_TIMEOUTS * connectTimeoutMs;
  }

  next(fault: Fault): NextAttempt | undefined {
    const endpoint = this.#endpointAfter(fault);
    // Whatever closed one connection may be closing the others too.
    return endpoint && { endpoint, fresh: this.#repeated };
  }

  /** A request that was never sent may go to any other endpoint. One that was sent is repeated once, if it is safe. */
  #endpointAfter(fault: Fault): Endpoint | undefined {
    const { destination, origin, request, endpoint: failed } = this.#context;
    const pick = (): Endpoint | undefined => destination.pick(origin.address, this.#tried);
    this.#tried.push(failed);
    if (fault === 'unsent') return performance.now() < this.#deadline ? pick() : undefined;
    if (fault !== 'unanswered' || !isRepeatable(request) || this.#repeated) return undefined;
    this.#repeated = true;
    // The endpoint may only have closed an idle connection, so it stays a candidate, and a sticky client stays on it.
    const other = destination.owner.sticky ? undefined : pick();
    this.#tried.pop();
    return other ?? pick();
  }
}
