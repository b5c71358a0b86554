import { forEachInSlices } from '../../base/pacer.js';
import { copyTally, type Tally } from '../../model/traffic.js';

/**
 * Tallies that are written anew in rounds. The numbers are copied into the objects that are there, because keeping
 * thousands of new objects from each round would make the garbage collector pause for tens of milliseconds.
 */
export class TallyStore {
  readonly #entries = new Map<string, { key: string; tally: Tally; round: number }>();
  #round = 0;

  get isEmpty(): boolean {
    return this.#entries.size === 0;
  }

  get(key: string): Tally | undefined {
    return this.#entries.get(key)?.tally;
  }

  /** Gives no key twice, however long the reader takes. */
  *[Symbol.iterator](): Generator<[string, Tally]> {
    for (const { key, tally } of [...this.#entries.values()]) yield [key, tally];
  }

  beginRound(): void {
    this.#round++;
  }

  isWritten(key: string): boolean {
    return this.#entries.get(key)?.round === this.#round;
  }

  /** The store may keep `tally`, and change it later. */
  write(key: string, tally: Tally): void {
    const entry = this.#entries.get(key);
    if (entry) {
      copyTally(tally, entry.tally);
      entry.round = this.#round;
    } else {
      this.#entries.set(key, { key, tally, round: this.#round });
    }
  }

  /** Forgets what was not written in this round. */
  endRound(): Promise<void> {
    return forEachInSlices(this.#entries.values(), ({ key, round }) => {
      if (round !== this.#round) this.#entries.delete(key);
    });
  }
}
