import { constants, fstatSync, openSync, write } from 'node:fs';
import { isatty } from 'node:tty';
import { codeOf, ignoreError } from '../base/errors.js';

const STDERR = 2;
const RETRY_MS = 10;
/** Small, so that a slow reader can be told from one that has stopped. */
const STREAM_BATCH_CHARS = 16 * 1024;

/** A way to write to stderr that never holds up the event loop. */
export interface Stderr {
  /** For a last write when the process exits. */
  fd: number;
  /** How much to write at once. */
  batchChars: number;
  /** One at a time. */
  write(text: string, done: (error?: Error | null) => void): void;
  /** Some of a write is waiting for the reader, and must not be overtaken. */
  isStuck(): boolean;
}

/** Writes from Node's thread pool. */
function writingTo(fd: number, batchChars: number): Stderr {
  let stuck = false;
  const writeAll = (bytes: Buffer, done: (error?: Error) => void): void =>
    write(fd, bytes, (error, written) => {
      stuck = error ? codeOf(error) === 'EAGAIN' : written < bytes.length;
      if (!stuck) done(error ?? undefined);
      else if (error) setTimeout(writeAll, RETRY_MS, bytes, done);
      else writeAll(bytes.subarray(written), done);
    });
  return { fd, batchChars, write: (text, done) => writeAll(Buffer.from(text), done), isStuck: () => stuck };
}

/**
 * The terminal, opened again so that it can be non-blocking for the log alone. A blocking write to a terminal that is
 * paused would hold its thread, and a process cannot exit before its threads.
 */
function reopenTerminal(): number {
  try {
    return openSync('/dev/stderr', constants.O_WRONLY | constants.O_NONBLOCK | constants.O_NOCTTY);
  } catch {
    return STDERR;
  }
}

/** `process.stderr` blocks on a terminal and on a file, so it is used only for a pipe or a socket. */
export function openStderr(): Stderr {
  const { stderr } = process;
  // A log collector that goes away must not take the gateway with it.
  stderr.on('error', ignoreError);
  if (isatty(STDERR)) return writingTo(reopenTerminal(), STREAM_BATCH_CHARS);
  const kind = fstatSync(STDERR);
  // The thread pool gets one write in each turn of the event loop, which has to take all that the turn logged.
  if (!kind.isFIFO() && !kind.isSocket()) return writingTo(STDERR, Number.POSITIVE_INFINITY);
  return {
    fd: STDERR,
    batchChars: STREAM_BATCH_CHARS,
    write: (text, done) => void stderr.write(text, done),
    isStuck: () => stderr.writableLength > 0,
  };
}
