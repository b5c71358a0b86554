// An endpoint that fails at once looks least loaded, and would draw most of the traffic. So one that keeps failing is
// passed over for a time, as in Envoy's outlier detection.
import { performance } from 'node:perf_hooks';
import type { PassOver } from '../model/traffic.js';

const UNREACHABLE = { failures: 3, firstMs: 1000, maxMs: 16_000 };
const OUTLIER = { failures: 5, firstMs: 10_000, maxMs: 80_000 };

/** Orders successes and failures across endpoints, without a look at the clock for each request. */
let sequence = 0;

/** The endpoints that serve the same port, this one included. */
type Serving = readonly { health: EndpointHealth }[];

function isAhead(time: number): boolean {
  return time !== 0 && time > performance.now();
}

/** What traffic has shown of one endpoint. Only `proxy/outcomes.ts` adds to it. */
export class EndpointHealth {
  /** In a row. */
  connectFailures = 0;
  /** When a failure here was last made an event. All times are on the `performance.now()` clock. */
  reportedAt = Number.NEGATIVE_INFINITY;
  #unreachableUntil = 0;
  #outlierUntil = 0;
  /** How long it was last passed over as an outlier; 0 once it has recovered. */
  #outlierMs = 0;
  #errorsInARow = 0;
  /** Both are places in `sequence`. */
  #firstError = 0;
  #lastGoodHead = 0;

  /** Why it now gets traffic only as a last resort. Undefined if it is healthy. */
  get passedOverAs(): PassOver['cause'] | undefined {
    if (isAhead(this.#outlierUntil)) return 'outlier';
    return isAhead(this.#unreachableUntil) ? 'unreachable' : undefined;
  }

  /** Returns `forMs`. With 0, it is no longer passed over for this cause. */
  passOver(cause: PassOver['cause'], forMs: number): number {
    const until = forMs && performance.now() + forMs;
    if (cause === 'outlier') this.#outlierUntil = until;
    else this.#unreachableUntil = until;
    return forMs;
  }

  /** Forgets the failures to connect. Returns whether it was being passed over for them. */
  connected(): boolean {
    const wasUnreachable = isAhead(this.#unreachableUntil);
    this.connectFailures = this.#unreachableUntil = 0;
    return wasUnreachable;
  }

  /** A good reply has begun. That already shows that the other endpoints' errors are their own. */
  answered(): void {
    this.#lastGoodHead = ++sequence;
  }

  /** A good reply has ended without a fault of the endpoint's. */
  succeeded(): void {
    this.#errorsInARow = 0;
    if (!isAhead(this.#outlierUntil)) this.#outlierMs = 0;
  }

  /** Returns how long it is now passed over, or 0. The last healthy endpoint never is. */
  couldNotConnect(serving: Serving): number {
    if (isAhead(this.#unreachableUntil)) return 0;
    const excess = ++this.connectFailures - UNREACHABLE.failures;
    if (excess < 0 || !serving.some(this.#isHealthyOther, this)) return 0;
    return this.passOver('unreachable', Math.min(UNREACHABLE.firstMs * 2 ** excess, UNREACHABLE.maxMs));
  }

  /**
   * Returns how long it is now passed over, or 0. Any caller may be able to provoke an error, so at most half of the
   * endpoints are passed over, and none unless another has succeeded since this one began to fail.
   */
  failed(serving: Serving): number {
    if (this.#errorsInARow++ === 0) this.#firstError = ++sequence;
    if (this.#errorsInARow < OUTLIER.failures || isAhead(this.#outlierUntil)) return 0;
    if (!serving.some(({ health }) => health === this)) return 0;
    const others = serving.filter(this.#isHealthyOther, this);
    const anotherSucceeds = others.some(
      ({ health }) => health.#lastGoodHead > this.#firstError && health.#errorsInARow < OUTLIER.failures,
    );
    if (2 * others.length < serving.length || !anotherSucceeds) return 0;
    this.#outlierMs = Math.min(2 * this.#outlierMs || OUTLIER.firstMs, OUTLIER.maxMs);
    return this.passOver('outlier', this.#outlierMs);
  }

  #isHealthyOther({ health }: Serving[number]): boolean {
    return health !== this && health.passedOverAs === undefined;
  }
}
