/** A pod's close arrives a second late, and a request needs a round trip's time too. */
const CLOSE_DELAY_MS = 1500;
/** A backend that keeps connections at all keeps them this long. */
const LEAST_IDLE_MS = 250;

/**
 * How long a backend is known to keep an idle connection. Over port-forward, one that it has closed looks alive for
 * a second, and a request that cannot be repeated would be lost there.
 */
export class IdleRecord {
  #keptMs = -1;

  /** It has said so, or has answered on a connection that had idled for this long. */
  kept(idleMs: number): void {
    this.#keptMs = Math.max(this.#keptMs, idleMs, LEAST_IDLE_MS);
  }

  /** A connection still looks alive after this long. */
  seenAlive(idleMs: number): void {
    if (idleMs > CLOSE_DELAY_MS) this.kept(idleMs - CLOSE_DELAY_MS);
  }

  isSafe(idleMs: number): boolean {
    return idleMs <= this.#keptMs;
  }
}
