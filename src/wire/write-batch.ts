export interface Batched {
  writeHeld(): void;
}

let waiting: Batched[] = [];

function writeAll(): void {
  const batch = waiting;
  waiting = [];
  for (const writer of batch) writer.writeHeld();
}

/**
 * Has `writer` write once this turn of the event loop has done its reading. A write that has to wake its reader
 * costs the kernel about twice as much, and writes that go out together wake it once.
 */
export function writeWithBatch(writer: Batched): void {
  if (waiting.push(writer) === 1) setImmediate(writeAll);
}
