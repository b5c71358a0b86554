import { setTimeout as sleep } from 'node:timers/promises';
import { nextSlice, sliceIsOver } from '../base/pacer.js';
import type { Soon } from '../base/soon.js';
import { withTimeout } from '../base/timeouts.js';
import { GatewayError } from '../model/errors.js';

const SWEEP_MS = 2000;
/** How long what is open stays open, while the provider or the API server cannot say whether it may. */
const PATIENCE_MS = 60_000;
/** Checks that have to ask somebody go in batches, which leaves room for those of new requests. */
const BATCH = 32;
const MAX_BATCH_MS = 250;

export interface Watched {
  /** Gives the refusal if access has been lost. Rejects if that cannot be told. */
  recheck(): Soon<GatewayError | undefined>;
}

interface Entry {
  end(refusal: GatewayError): void;
  asking: boolean;
  /** On the `performance.now()` clock. */
  unknownSince: number | undefined;
}

/** Looks again and again at the requests and tunnels that are open, and ends those whose user would now be refused. */
export class AccessWatch {
  readonly #entries = new Map<Watched, Entry>();
  #sweeping = false;

  add(watched: Watched, end: Entry['end']): void {
    this.#entries.set(watched, { end, asking: false, unknownSince: undefined });
    if (!this.#sweeping) void this.#keepSweeping();
  }

  delete(watched: Watched): void {
    this.#entries.delete(watched);
  }

  async #keepSweeping(): Promise<void> {
    this.#sweeping = true;
    while (this.#entries.size > 0) {
      await sleep(SWEEP_MS, undefined, { ref: false });
      const batch: Promise<void>[] = [];
      for (const [watched, entry] of [...this.#entries]) {
        if (sliceIsOver()) await nextSlice();
        if (entry.asking || !this.#entries.has(watched)) continue;
        const verdict = watched.recheck();
        if (verdict instanceof Promise) batch.push(this.#await(watched, entry, verdict));
        else this.#settle(watched, entry, verdict);
        if (batch.length === BATCH) await withTimeout(Promise.all(batch.splice(0)), MAX_BATCH_MS);
      }
    }
    this.#sweeping = false;
  }

  async #await(watched: Watched, entry: Entry, verdict: Promise<GatewayError | undefined>): Promise<void> {
    entry.asking = true;
    try {
      this.#settle(watched, entry, await verdict);
    } catch {
      entry.unknownSince ??= performance.now();
      if (performance.now() - entry.unknownSince > PATIENCE_MS)
        this.#settle(watched, entry, new GatewayError('ServiceUnavailable', 'access can no longer be checked'));
    }
    entry.asking = false;
  }

  #settle(watched: Watched, entry: Entry, refusal: GatewayError | undefined): void {
    entry.unknownSince = undefined;
    if (!refusal) return;
    // A request may have become a tunnel meanwhile, and have another entry.
    const end = this.#entries.get(watched)?.end;
    this.#entries.delete(watched);
    end?.(refusal);
  }
}
