import { REST_MS } from '../../base/pacer.js';
import type { BodyWriter } from '../../model/client.js';
import { type RawHeaders, withoutHeaders } from '../../wire/headers.js';
import { handBack } from '../../wire/read-buffers.js';
import type { HtmlRewriter } from './html-rewriter.js';

/** Rewriting pauses after this many bytes, for more than one turn of the event loop: another request needs about ten. */
const BYTES_PER_REST = 32 * 1024;
const NOTHING = Buffer.alloc(0);

/** Trailers that sum up the backend's bytes would be false of the rewritten ones. */
export function withoutDigests(trailers: RawHeaders | undefined): RawHeaders | undefined {
  return trailers && withoutHeaders(trailers, (name) => /digest|md5/i.test(name));
}

/** Rewrites a page that has no content coding. What comes faster than the rests allow is queued. */
export class PageWriter implements BodyWriter {
  readonly #next: BodyWriter;
  readonly #rewriter: HtmlRewriter;
  readonly #queue: Buffer[] = [];
  #bytesSinceRest = 0;
  #isWaiting = false;
  #resume: (() => void) | undefined;
  #ending: { trailers: RawHeaders | undefined } | undefined;

  constructor(next: BodyWriter, rewriter: HtmlRewriter) {
    this.#next = next;
    this.#rewriter = rewriter;
  }

  write(chunk: Buffer): boolean {
    this.#queue.push(chunk);
    this.#work();
    return !this.#isWaiting;
  }

  whenDrained(resume: () => void): void {
    this.#resume = resume;
  }

  end(chunk: Buffer | undefined, trailers?: RawHeaders): void {
    this.#ending = { trailers: withoutDigests(trailers) };
    this.write(chunk ?? NOTHING);
  }

  cut(): void {
    this.#queue.length = 0;
    this.#next.cut();
  }

  #work(): void {
    while (!this.#isWaiting && this.#queue.length > 0) {
      const chunk = this.#queue.shift() as Buffer;
      const isLong = chunk.length > BYTES_PER_REST;
      if (isLong) this.#queue.unshift(chunk.subarray(BYTES_PER_REST));
      const part = isLong ? chunk.subarray(0, BYTES_PER_REST) : chunk;
      const ending = this.#queue.length === 0 ? this.#ending : undefined;
      const rewritten = this.#rewriter.rewrite(part, ending !== undefined);
      if (!isLong) handBack(chunk);
      this.#bytesSinceRest += part.length;
      if (ending) this.#next.end(rewritten, ending.trailers);
      else this.#send(rewritten);
    }
  }

  #send(rewritten: Buffer): void {
    const isFull = !this.#next.write(rewritten);
    const needsRest = this.#bytesSinceRest >= BYTES_PER_REST;
    if (!isFull && !needsRest) return;
    if (needsRest) this.#bytesSinceRest = 0;
    this.#isWaiting = true;
    const rest = (): void =>
      void (needsRest ? setTimeout(() => this.#goOn(), REST_MS) : setImmediate(() => this.#goOn()));
    if (isFull) this.#next.whenDrained(rest);
    else rest();
  }

  #goOn(): void {
    this.#isWaiting = false;
    this.#work();
    if (this.#isWaiting || this.#ending) return;
    const resume = this.#resume;
    this.#resume = undefined;
    resume?.();
  }
}
