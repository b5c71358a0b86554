// Long work is cut into slices, and each turn of the event loop runs one slice. All such work in the process shares
// that one slice, so what a request waits for does not grow with the number of jobs.

/** A request takes about ten turns from its connection to its reply, and waits for a slice in each. */
const SLICE_MS = 1;
const CHUNK_CHARS = 32 * 1024;
/** So few items are sorted well within a slice. */
const SORTED_AT_ONCE = 512;

const waiting: (() => void)[] = [];
let sliceEndsAt = 0;

function startSlice(): void {
  sliceEndsAt = performance.now() + SLICE_MS;
  waiting.shift()?.();
  if (waiting.length > 0) setImmediate(startSlice);
}

/** For a long loop: `if (sliceIsOver()) await nextSlice();` */
export function sliceIsOver(): boolean {
  return performance.now() >= sliceEndsAt;
}

/** Resolves once the event loop has seen to its sockets, and the jobs that asked earlier have had their slice. */
export function nextSlice(): Promise<void> {
  return new Promise((resolve) => {
    if (waiting.push(resolve) === 1) setImmediate(startSlice);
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
