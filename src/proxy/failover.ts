import { type Fault, isRepeatable } from '../model/transport.js';
import type { Endpoint } from '../table/endpoint.js';
import type { ProxyContext } from './context.js';

/** No new attempt starts after this many connect timeouts. */
const FAILOVER_TIMEOUTS = 4;
/** How often a request goes back to endpoints that have refused it. Each time adds to the load that they are shedding. */
const MAX_RETURNS = 3;
/** The most endpoints that one request tries. Each costs a connection, and a look at all the others. */
const MAX_ENDPOINTS = 100;

export interface NextAttempt {
  endpoint: Endpoint;
  /** It needs a connection that has not been used. */
  fresh: boolean;
}

/** Decides whether and where one request is tried again. It is made at the request's first failure. */
export class Failover {
  readonly #context: ProxyContext;
  readonly #deadline: number;
  /** The endpoints that this request could not connect to. */
  readonly #unreachable = new Set<Endpoint>();
  readonly #refusing = new Set<Endpoint>();
  #returns = 0;
  #repeated = false;

  constructor(context: ProxyContext, connectTimeoutMs: number) {
    this.#context = context;
    this.#deadline = context.progress.sentAt + FAILOVER_TIMEOUTS * connectTimeoutMs;
  }

  next(fault: Fault): NextAttempt | undefined {
    if (fault === 'unanswered') return this.#afterNoAnswer();
    if (performance.now() >= this.#deadline) return undefined;
    if (this.#unreachable.size + this.#refusing.size + 1 >= MAX_ENDPOINTS) return undefined;
    if (fault === 'refused' || fault === 'recycled') return this.#afterRefusal(fault);
    if (fault !== 'unsent') return undefined;
    this.#unreachable.add(this.#context.endpoint);
    return this.#attemptAt(this.#pick());
  }

  /** The backend may have acted, so the request is repeated only if that is safe, and only once. */
  #afterNoAnswer(): NextAttempt | undefined {
    const { destination, request, endpoint: failed } = this.#context;
    if (!isRepeatable(request) || this.#repeated) return undefined;
    this.#repeated = true;
    // The endpoint may only have closed an idle connection, so it stays a candidate, and a sticky client stays on it.
    const other = destination.owner.sticky ? undefined : this.#pick([failed]);
    return this.#attemptAt(other ?? this.#pick());
  }

  /** The backend has not acted, so any request may go to another endpoint, or else to a new connection. */
  #afterRefusal(fault: 'refused' | 'recycled'): NextAttempt | undefined {
    const { destination, endpoint: failed } = this.#context;
    this.#refusing.add(failed);
    const other = this.#pick(this.#refusing);
    if (other && !other.passedOver && !destination.owner.sticky) return this.#attemptAt(other);
    // Each recycled connection has served somebody, so a request's turn will come. The next one is new in any case.
    if (fault === 'recycled') return this.#attemptAt(this.#pick());
    return ++this.#returns > MAX_RETURNS ? this.#attemptAt(other) : this.#attemptAt(this.#pick(), true);
  }

  #pick(except: Iterable<Endpoint> = []): Endpoint | undefined {
    const { destination, origin } = this.#context;
    return destination.pick(origin.address, new Set([...this.#unreachable, ...except]));
  }

  /** A repeat gets a new connection: whatever closed one may be closing the others too. */
  #attemptAt(endpoint: Endpoint | undefined, fresh = this.#repeated): NextAttempt | undefined {
    return endpoint && { endpoint, fresh };
  }
}
