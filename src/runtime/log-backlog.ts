/** About 10,000 lines of the access log. */
const MAX_PENDING_CHARS = 4 * 1024 * 1024;

/** The message of the line that marks a gap in the log. Its `dropped` field says how many lines are missing. */
export const LINES_DROPPED = 'log lines were dropped, because the log did not take them';

/** Bounds the log lines that are on their way to a reader, who may have stopped reading. */
export class LogBacklog {
  /** Since the start. */
  dropped = 0;
  readonly #onGap: (dropped: number) => void;
  #pendingChars = 0;
  #untold = 0;
  /** Lasts until half of the backlog is written, so that a slow reader sees few gaps and not one at each line. */
  #full = false;

  /** `onGap` is called once the log moves again after lines were dropped. */
  constructor(onGap: (dropped: number) => void) {
    this.#onGap = onGap;
  }

  /** False if the line is to be dropped. Otherwise `settle` must follow. */
  admit(chars: number): boolean {
    this.#full ||= this.#pendingChars >= MAX_PENDING_CHARS;
    if (this.#full) this.#drop(1);
    else this.#pendingChars += chars;
    return !this.#full;
  }

  /** Lines of this length together have left the backlog. `failedLines` of them could not be written. */
  settle(chars: number, failedLines: number): void {
    this.#pendingChars -= chars;
    this.#full &&= this.#pendingChars > MAX_PENDING_CHARS / 2;
    this.#drop(failedLines);
    if (this.#full || failedLines > 0 || this.#untold === 0) return;
    const untold = this.#untold;
    this.#untold = 0;
    this.#onGap(untold);
  }

  #drop(lines: number): void {
    this.dropped += lines;
    this.#untold += lines;
  }
}
