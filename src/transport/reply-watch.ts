export interface Watched {
  /** Says how much time has passed since the last look. */
  look(elapsedMs: number): void;
}

/** A cluster's annotation can ask for any timeout, and must not make the clock race. */
const MIN_STEP_MS = 10;

/** One clock for the first-byte timeout of all HTTP/1.1 connections, so that a request makes no timer. */
export class ReplyWatch {
  readonly #watched = new Set<Watched>();
  readonly #stepMs: number;
  #timer: NodeJS.Timeout | undefined;

  constructor(timeoutMs: number) {
    this.#stepMs = timeoutMs && Math.min(1000, Math.max(MIN_STEP_MS, Math.ceil(timeoutMs / 10)));
  }

  add(watched: Watched): void {
    if (this.#stepMs === 0) return;
    this.#watched.add(watched);
    this.#timer ??= setInterval(() => {
      for (const each of this.#watched) each.look(this.#stepMs);
    }, this.#stepMs).unref();
  }

  delete(watched: Watched): void {
    if (!this.#watched.delete(watched) || this.#watched.size > 0) return;
    clearInterval(this.#timer);
    this.#timer = undefined;
  }
}
