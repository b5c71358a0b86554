import { setImmediate as nextTurn } from 'node:timers/promises';

/** A request takes about ten turns of the event loop, and may wait for one slice in each. */
const SLICE_MS = 2;
const MAX_SLICE_MS = 10;
/** Long enough for the loop to deal with whatever has arrived meanwhile. */
export const REST_MS = 1;

/** Gives out slices of time in the order asked for, and leaves the event loop to traffic after each. */
export class Pacer {
  /** Each returns whether the next may share its slice. */
  readonly #waiting = new Set<() => boolean>();
  #sliceEndsAt = 0;
  #lastTaskAt = 0;
  #lastTrafficMs = 0;
  #resting = false;

  /** `aftermathMs` is added to the time of each task, for the work that it causes in later turns. */
  constructor(readonly aftermathMs = 0) {}

  get sliceIsOver(): boolean {
    return performance.now() >= this.#sliceEndsAt;
  }

  /** Runs a short task, at once if there is time left. */
  run<T>(task: () => T | Promise<T>): Promise<T> {
    return new Promise((resolve, reject) => {
      const timed = (): boolean => {
        try {
          resolve(task());
        } catch (error) {
          reject(error);
        }
        this.#lastTaskAt = performance.now();
        this.#sliceEndsAt -= this.aftermathMs;
        return !this.sliceIsOver;
      };
      const isFirst = this.#waiting.size === 0;
      const now = performance.now();
      if (isFirst && now - this.#lastTaskAt > SLICE_MS) this.#sliceEndsAt = Math.max(this.#sliceEndsAt, now + SLICE_MS);
      if (isFirst && !this.sliceIsOver) timed();
      else this.#wait(timed);
    });
  }

  /** For work that awaits as it goes. It has the rest of the slice to itself, and must look at `sliceIsOver`. */
  nextSlice(): Promise<void> {
    return new Promise((resolve) =>
      this.#wait(() => {
        resolve();
        return false;
      }),
    );
  }

  #wait(turn: () => boolean): void {
    this.#waiting.add(turn);
    this.#rest();
  }

  readonly #rest = (): void => {
    if (this.#resting || this.#waiting.size === 0) return;
    this.#resting = true;
    setTimeout(this.#startSlice, REST_MS, process.cpuUsage());
  };

  /**
   * Heavy traffic stretches the rests. Slices then grow to half of the CPU time that a rest takes, or reloads, scrapes
   * and probes would starve. That needs two long rests in a row, since a single one may be a garbage collection.
   */
  readonly #startSlice = (cpuBeforeRest: NodeJS.CpuUsage): void => {
    const { user, system } = process.cpuUsage(cpuBeforeRest);
    const trafficMs = (user + system) / 1000;
    const shareMs = Math.min(trafficMs, this.#lastTrafficMs) / 2;
    this.#lastTrafficMs = trafficMs;
    this.#sliceEndsAt = performance.now() + Math.min(Math.max(shareMs, SLICE_MS), MAX_SLICE_MS);
    for (const turn of this.#waiting) {
      const timeIsLeft = turn();
      this.#waiting.delete(turn);
      if (!timeIsLeft) break;
    }
    this.#resting = false;
    // The rest must begin after the work that `nextSlice` has resumed.
    setImmediate(this.#rest);
  };
}

/** Long work, written as a generator that yields wherever it may be interrupted. */
export type Steps<T = void> = Generator<undefined, T, void>;

/** All jobs share one pacer, so that several at once hold up traffic no longer than one does. */
const shared = new Pacer();

/** For a long loop that awaits as it goes: `if (sliceIsOver()) await nextSlice();` */
export const sliceIsOver = (): boolean => shared.sliceIsOver;
export const nextSlice = (): Promise<void> => shared.nextSlice();

/** For a short task of which many may come at once. Tasks run in the order given. */
export const inTurn = <T>(task: () => T | Promise<T>): Promise<T> => shared.run(task);

function oneSlice<T>(steps: Steps<T>, isOver: () => boolean): IteratorResult<undefined, T> {
  for (;;) {
    const step = steps.next();
    if (step.done || isOver()) return step;
  }
}

/** Does the work a slice at a time. `between` runs after each slice but the last, and may throw to end the work. */
export async function inSlices<T>(steps: Steps<T>, between?: () => Promise<void>): Promise<T> {
  for (;;) {
    const step = await shared.run(() => oneSlice(steps, sliceIsOver));
    if (step.done) return step.value;
    await between?.();
  }
}

/** Like `inSlices` with no rest between slices, for work that readiness waits for. */
export async function inSlicesWithoutRest(steps: Steps): Promise<void> {
  for (;;) {
    const endsAt = performance.now() + SLICE_MS;
    if (oneSlice(steps, () => performance.now() >= endsAt).done) return;
    await nextTurn();
  }
}

/** One step for each item. */
export function* each<T>(items: Iterable<T>, act: (item: T) => unknown): Steps {
  for (const item of items) {
    act(item);
    yield;
  }
}

export function forEachInSlices<T>(items: Iterable<T>, act: (item: T) => unknown): Promise<void> {
  return inSlices(each(items, act));
}
