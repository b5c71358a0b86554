// Sorting and writing out lists that are too long for one slice.
import { nextSlice, sliceIsOver } from './pacer.js';

const CHUNK_CHARS = 32 * 1024;
/** So few items are sorted well within a slice. */
const SORTED_AT_ONCE = 512;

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
