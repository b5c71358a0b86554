import { EventEmitter, once } from 'node:events';
import { writeSync } from 'node:fs';
import { withTimeout } from '../base/timeouts.js';
import type { LogBacklog } from './log-backlog.js';
import { openStderr } from './stderr.js';

/** `flush` gives up on a reader that takes nothing for this long. */
const STALLED_MS = 3000;

/** Writes lines to stderr in order, and keeps those that have to wait. */
export class LogWriter {
  readonly #stderr = openStderr();
  readonly #backlog: LogBacklog;
  readonly #progress = new EventEmitter();
  /** The batches that wait to be written. Only the last still grows. */
  readonly #batches: { text: string; lines: number }[] = [];
  #writing = false;

  constructor(backlog: LogBacklog) {
    this.#backlog = backlog;
    process.on('exit', () => this.#writeTheRest());
  }

  write(line: string): void {
    if (!this.#backlog.admit(line.length)) return;
    const last = this.#batches.at(-1);
    if (last && last.text.length < this.#stderr.batchChars) {
      last.text += line;
      last.lines++;
    } else {
      this.#batches.push({ text: line, lines: 1 });
    }
    if (!this.#writing) this.#writeNext();
  }

  /** Resolves when every line is written, or the reader has stopped. */
  async flush(): Promise<void> {
    while (this.#writing) if (!(await withTimeout(once(this.#progress, 'written'), STALLED_MS))) return;
  }

  #writeNext(): void {
    const batch = this.#batches.shift();
    this.#writing = batch !== undefined;
    if (!batch) return;
    this.#stderr.write(batch.text, (error) => {
      this.#backlog.settle(batch.text.length, error ? batch.lines : 0);
      this.#writeNext();
      this.#progress.emit('written');
    });
  }

  /** For a crash, or a program that calls `process.exit`. It writes what stderr takes at once. */
  #writeTheRest(): void {
    if (this.#batches.length === 0 || this.#stderr.isStuck()) return;
    try {
      writeSync(this.#stderr.fd, this.#batches.map(({ text }) => text).join(''));
    } catch {
      // stderr is full or closed, and there is nowhere else to say so.
    }
  }
}
