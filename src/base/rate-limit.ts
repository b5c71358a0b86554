/** A token bucket that holds two seconds' worth. */
export class RateLimit {
  #tokens: number;
  #filledAt = performance.now();

  constructor(readonly perSecond: number) {
    this.#tokens = 2 * perSecond;
  }

  /** A cost above what is left passes once and is paid off by waiting, so that no cost is refused for ever. */
  take(cost: number): boolean {
    const now = performance.now();
    this.#tokens = Math.min(2 * this.perSecond, this.#tokens + ((now - this.#filledAt) / 1000) * this.perSecond);
    this.#filledAt = now;
    if (this.#tokens < 1) return false;
    this.#tokens -= cost;
    return true;
  }
}
