import { performance } from 'node:perf_hooks';
import { lruCache } from '../base/caches.js';
import { quoted } from '../base/text.js';
import { formatRate, type Rate } from '../base/units.js';
import { type GatewayError, tooManyRequests } from '../model/errors.js';
import type { Spending } from '../model/traffic.js';

/** Pairs of a service and a caller. One that has been quiet while this many others called starts afresh. */
const REMEMBERED = 50_000;
const SHARE_EVERY_MS = 50;
/** A rate that does not divide its period must still allow its whole burst. */
const ROUNDING_MS = 0.001;

/**
 * The setting `rate-limit`. Each request adds its share of the period to its caller's debt, time pays that off, and
 * a request that would take the debt beyond one period is refused. So a caller costs one number.
 */
export class RateLimits {
  /** When each debt is paid off, on the `performance.now()` clock. */
  readonly #debts = lruCache<string, { paidAt: number }>(REMEMBERED);
  readonly #share: ((spending: Spending) => void) | undefined;
  readonly #unshared = new Map<string, number>();

  /** Other workers and replicas are told what has been let through with `share`. */
  constructor(share?: (spending: Spending) => void) {
    this.#share = share;
  }

  take(service: string, caller: string, rate: Rate): GatewayError | undefined {
    const { count, periodMs } = rate;
    const key = `${service} ${count}/${periodMs} ${caller}`;
    const now = performance.now();
    const costMs = periodMs / count;
    const debt = this.#debtOf(key);
    const paidAt = Math.max(debt.paidAt, now) + costMs;
    const waitMs = paidAt - now - periodMs;
    if (waitMs > ROUNDING_MS) {
      const limit = `${formatRate(rate)} from each caller (the service's rate-limit)`;
      return tooManyRequests(`${quoted(service)} takes ${limit}`, waitMs);
    }
    debt.paidAt = paidAt;
    if (this.#share) this.#shareSoon(key, costMs);
    return undefined;
  }

  /** Adds what another worker or replica has let through. */
  absorb(spending: Spending): void {
    const now = performance.now();
    for (const [key, costMs] of spending) {
      const debt = this.#debtOf(key);
      debt.paidAt = Math.max(debt.paidAt, now) + costMs;
    }
  }

  #debtOf(key: string): { paidAt: number } {
    const known = this.#debts.get(key);
    const debt = known ?? { paidAt: 0 };
    if (!known) this.#debts.set(key, debt);
    return debt;
  }

  #shareSoon(key: string, costMs: number): void {
    if (this.#unshared.size === 0) {
      setTimeout(() => {
        this.#share?.([...this.#unshared]);
        this.#unshared.clear();
      }, SHARE_EVERY_MS).unref();
    }
    this.#unshared.set(key, (this.#unshared.get(key) ?? 0) + costMs);
  }
}
