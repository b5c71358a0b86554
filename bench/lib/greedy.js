// What makes one connection take the most memory.
const FILLER = Buffer.alloc(256 * 1024, 'x');

/** Close to both limits on a head: 2,048 fields, and 64 KiB. */
export const LARGEST_FIELDS = Array.from(
  { length: 2000 },
  (_, i) => `x-${`${i}`.padStart(11, 'a')}: ${'v'.repeat(14)}`,
);

/** Writes for as long as the other side takes it. */
export function writeWithoutEnd(stream) {
  const more = (error) => error || stream.destroyed || stream.write(FILLER, more);
  more();
}
