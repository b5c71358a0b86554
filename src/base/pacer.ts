import { setImmediate as nextTurn } from 'node:timers/promises';

/** A request takes several turns of the event loop, and may wait for one slice in each. */
const SLICE_MS = 2;
/** Heavy traffic stretches the rests. Slices then grow to half a rest, or probes and reloads would starve. */
const MAX_SLICE_MS = 25;
/** Long enough for the loop to deal with whatever has arrived meanwhile. */
const REST_MS = 1;

/** Runs short tasks in the order given, and leaves the event loop to others whenever they have used up a slice. */
export class Pacer {
  readonly #waiting = new Set<() => void>();
  #spentMs = 0;
  #lastEndedAt = 0;
  #lastRestMs = 0;

  /** `aftermathMs` is added to the time of each task, for the work that it causes in later turns. */
  constructor(readonly aftermathMs = 0) {}

  /** What is left of the slice that is running. */
  get leftMs(): number {
    return SLICE_MS - this.#spentMs;
  }

  /** The task runs at once if there is time left. */
  run<T>(task: () => T | Promise<T>): Promise<T> {
    return new Promise((resolve, reject) => {
      const timed = (): void => {
        const startedAt = performance.now();
        try {
          resolve(task());
        } catch (error) {
          reject(error);
        }
        this.#lastEndedAt = performance.now();
        this.#spentMs += this.#lastEndedAt - startedAt + this.aftermathMs;
      };
      if (this.#waiting.size === 0) {
        if (performance.now() - this.#lastEndedAt > SLICE_MS) this.#spentMs = 0;
        if (this.#spentMs < SLICE_MS) return timed();
        this.#rest();
      }
      this.#waiting.add(timed);
    });
  }

  #rest(): void {
    const startedAt = performance.now();
    setTimeout(() => {
      // It takes two long rests in a row, since a single one may be a garbage collection.
      const restMs = performance.now() - startedAt;
      const shareMs = Math.min(Math.min(restMs, this.#lastRestMs) / 2, MAX_SLICE_MS);
      this.#lastRestMs = restMs;
      this.#spentMs = Math.min(0, SLICE_MS - shareMs);
      for (const task of this.#waiting) {
        if (this.#spentMs >= SLICE_MS) return this.#rest();
        task();
        this.#waiting.delete(task);
      }
    }, REST_MS);
  }
}

/**
 * Long work, written as a generator that yields wherever it may be interrupted. Before a step that may take much
 * memory, it yields the number of bytes.
 */
export type Steps<T = void> = Generator<number | undefined, T, void>;

/** Less than this is not worth ending a slice for. */
const NOTABLE_BYTES = 256 * 1024;

/** One for the process, so that several jobs at once take no more of a turn than one. */
const shared = new Pacer();

function oneSlice<T>(steps: Steps<T>, ms = SLICE_MS): IteratorResult<number | undefined, T> {
  const endAt = performance.now() + ms;
  for (;;) {
    const step = steps.next();
    if (step.done || (step.value ?? 0) > NOTABLE_BYTES || performance.now() >= endAt) return step;
  }
}

/** Does the work a slice at a time. `between` gets the bytes that the next step needs, and may throw to end it. */
export async function inSlices<T>(steps: Steps<T>, between?: (bytes: number) => void | Promise<void>): Promise<T> {
  for (;;) {
    const step = await shared.run(() => oneSlice(steps, Math.max(shared.leftMs, SLICE_MS)));
    if (step.done) return step.value;
    await between?.(step.value ?? 0);
  }
}

/** The same with no rest between slices, for work that readiness waits for. */
export async function inSlicesWithoutRest(steps: Steps): Promise<void> {
  while (!oneSlice(steps).done) await nextTurn();
}

/** One step for each item. */
export function* each<T>(items: Iterable<T>, act: (item: T) => unknown): Steps {
  for (const item of items) {
    act(item);
    yield;
  }
}
