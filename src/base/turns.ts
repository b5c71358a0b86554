// Long work is cut into slices, with a pause after each in which the event loop serves traffic. All such work in the
// process takes turns at the same slices, so what a request waits for does not grow with the number of jobs.

const MIN_SLICE_MS = 2;
const MAX_SLICE_MS = 25;
/** A request needs about ten turns of the event loop. Without a pause it would wait for a slice in each. */
const PAUSE_MS = 1;
const CHUNK_CHARS = 32 * 1024;
/** So few items are sorted well within a slice. */
const SORTED_AT_ONCE = 512;

const waiting: (() => void)[] = [];
let sliceEndsAt = 0;
let pausing = false;
let lastTrafficMs = 0;

function pause(): void {
  if (pausing || waiting.length === 0) return;
  pausing = true;
  setTimeout(startSlice, PAUSE_MS, process.cpuUsage());
}

/**
 * Heavy traffic stretches the pauses. Slices then grow to half of the CPU time that a pause takes, or a scrape would run
 * into its timeout. That needs two long pauses in a row, since a single one may be a garbage collection.
 */
function startSlice(cpuBeforePause: NodeJS.CpuUsage): void {
  const { user, system } = process.cpuUsage(cpuBeforePause);
  const trafficMs = (user + system) / 1000;
  const shareMs = Math.min(trafficMs, lastTrafficMs) / 2;
  lastTrafficMs = trafficMs;
  pausing = false;
  sliceEndsAt = performance.now() + Math.min(Math.max(shareMs, MIN_SLICE_MS), MAX_SLICE_MS);
  waiting.shift()?.();
  // For when the job does not ask for another slice. The pause must begin after it has run.
  setImmediate(pause);
}

/** For a long loop: `if (sliceIsOver()) await nextSlice();` */
export function sliceIsOver(): boolean {
  return performance.now() >= sliceEndsAt;
}

/** Resolves once the event loop has seen to its sockets, and the jobs that asked earlier have had their slice. */
export function nextSlice(): Promise<void> {
  return new Promise((resolve) => {
    waiting.push(resolve);
    pause();
  });
}

export async function forEachInSlices<T>(items: Iterable<T>, visit: (item: T) => void): Promise<void> {
  for (const item of items) {
    visit(item);
    if (sliceIsOver()) await nextSlice();
  }
}

/** Like `toSorted`. It is a merge sort, because the built-in one cannot pause. */
export async function sortInSlices<T>(items: readonly T[], compare: (a: T, b: T) => number): Promise<T[]> {
  if (sliceIsOver()) await nextSlice();
  if (items.length <= SORTED_AT_ONCE) return items.toSorted(compare);
  const left = await sortInSlices(items.slice(0, items.length >> 1), compare);
  const right = await sortInSlices(items.slice(items.length >> 1), compare);
  const merged: T[] = [];
  let [l, r] = [0, 0];
  while (l < left.length && r < right.length) {
    merged.push((compare(left[l] as T, right[r] as T) <= 0 ? left[l++] : right[r++]) as T);
    if (merged.length % SORTED_AT_ONCE === 0 && sliceIsOver()) await nextSlice();
  }
  return merged.concat(left.slice(l), right.slice(r));
}

/** Joins small pieces of text into chunks of UTF-8. A piece is asked for only when its chunk is. */
export async function* chunksInSlices(pieces: Iterable<string> | AsyncIterable<string>): AsyncGenerator<Buffer> {
  let text = '';
  for await (const piece of pieces) {
    text += piece;
    if (text.length >= CHUNK_CHARS) {
      yield Buffer.from(text);
      text = '';
    }
    if (sliceIsOver()) await nextSlice();
  }
  if (text) yield Buffer.from(text);
}
