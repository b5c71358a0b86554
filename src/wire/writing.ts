// Heads and framing are always written anew, so that no two hops can read one message differently.
import type { Writable } from 'node:stream';
import type { RawHeaders } from './headers.js';
import { afterWriting } from './read-buffers.js';

/** Up to this size, a chunk is joined to the text around it. One string is cheaper to write than three pieces. */
const MAX_JOINED_BYTES = 8 * 1024;

type Written = (error?: Error | null) => void;

export function fieldLines(fields: RawHeaders): string {
  let text = '';
  for (let i = 0; i < fields.length; i += 2) text += `${fields[i]}: ${fields[i + 1]}\r\n`;
  return text;
}

/** What goes before a chunk's data. After it comes CRLF. */
export function chunkStart({ length }: Buffer): string {
  return `${length.toString(16)}\r\n`;
}

export function lastChunk(trailers: RawHeaders = []): string {
  return `0\r\n${fieldLines(trailers)}\r\n`;
}

/** Sends a piece of body with the latin1 text before and after it, in one system call. */
export function writeFramed(
  stream: Writable,
  before: string,
  chunk: Buffer | undefined,
  after: string,
  written?: Written,
): void {
  if (chunk === undefined || (chunk.length <= MAX_JOINED_BYTES && before !== '')) {
    const text = before + (chunk?.toString('latin1') ?? '') + after;
    if (text !== '' || written) stream.write(text, 'latin1', written);
    return;
  }
  stream.cork();
  if (before !== '') stream.write(before, 'latin1');
  stream.write(chunk, afterWriting(chunk));
  if (after !== '' || written) stream.write(after, 'latin1', written);
  stream.uncork();
}

/**
 * If this is false, `drain` will come. On Node 20, `write` itself returns false for every large chunk, also one that
 * the kernel took at once, and each needless pause costs system calls.
 */
export function hasRoom(stream: Writable): boolean {
  return stream.writableLength < stream.writableHighWaterMark;
}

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
