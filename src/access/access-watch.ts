import { setTimeout as sleep } from 'node:timers/promises';
import { nextSlice, sliceIsOver } from '../base/pacer.js';
import type { MaybePromise } from '../base/promises.js';
import { withTimeout } from '../base/timeouts.js';
import { GatewayError } from '../model/errors.js';

/** Short enough that a sign-out closes a tunnel within 2 s. */
const SWEEP_MS = 1000;
/**
 * How long requests and tunnels stay open while the provider, the session store or the API server cannot be asked about
 * them.
 */
const PATIENCE_MS = 60_000;
/** Checks that need a remote call go in batches, which leaves room for those of new requests. */
const BATCH = 32;
const MAX_BATCH_MS = 250;

export interface Watched {
  /** Gives the refusal if access has been lost. Rejects if access could not be checked. */
  recheck(): MaybePromise<GatewayError | undefined>;
  /** Written only by the watch. A request that becomes a tunnel keeps its entry. */
  watchEntry: WatchEntry | undefined;
}

export interface WatchEntry {
  readonly watched: Watched;
  end(refusal: GatewayError): void;
  /** The position in the watch's list, or -1. */
  index: number;
  asking: boolean;
  /** On the `performance.now()` clock. */
  unknownSince: number | undefined;
}

/** Rechecks open requests and tunnels at intervals, and ends those whose user would now be refused. */
export class AccessWatch {
  /** Not a Map, whose outgrown tables keep ended requests alive until a full collection. */
  readonly #entries: WatchEntry[] = [];
  #sweeping = false;

  add(watched: Watched, end: WatchEntry['end']): void {
    watched.watchEntry ??= { watched, end, index: -1, asking: false, unknownSince: undefined };
    const entry = watched.watchEntry;
    entry.end = end;
    if (entry.index < 0) entry.index = this.#entries.push(entry) - 1;
    if (!this.#sweeping) void this.#keepSweeping();
  }

  delete({ watchEntry: entry }: Watched): void {
    if (!entry || entry.index < 0) return;
    const last = this.#entries.pop() as WatchEntry;
    if (last !== entry) this.#entries[entry.index] = last;
    last.index = entry.index;
    entry.index = -1;
  }

  async #keepSweeping(): Promise<void> {
    this.#sweeping = true;
    while (this.#entries.length > 0) {
      await sleep(SWEEP_MS, undefined, { ref: false });
      const batch: Promise<void>[] = [];
      for (const entry of [...this.#entries]) {
        if (sliceIsOver()) await nextSlice();
        if (entry.asking || entry.index < 0) continue;
        const verdict = entry.watched.recheck();
        if (verdict instanceof Promise) batch.push(this.#await(entry, verdict));
        else this.#settle(entry, verdict);
        if (batch.length === BATCH) await withTimeout(Promise.all(batch.splice(0)), MAX_BATCH_MS);
      }
    }
    this.#sweeping = false;
  }

  async #await(entry: WatchEntry, verdict: Promise<GatewayError | undefined>): Promise<void> {
    entry.asking = true;
    try {
      this.#settle(entry, await verdict);
    } catch {
      entry.unknownSince ??= performance.now();
      if (performance.now() - entry.unknownSince > PATIENCE_MS)
        this.#settle(entry, new GatewayError('ServiceUnavailable', 'access can no longer be checked'));
    }
    entry.asking = false;
  }

  #settle(entry: WatchEntry, refusal: GatewayError | undefined): void {
    entry.unknownSince = undefined;
    if (!refusal || entry.index < 0) return;
    this.delete(entry.watched);
    entry.end(refusal);
  }
}
