import { pipeline, Transform, Writable } from 'node:stream';
import { REST_MS } from '../../base/pacer.js';
import type { BodyWriter } from '../../model/client.js';
import { type RawHeaders, withoutHeaders } from '../../wire/headers.js';
import { handBack } from '../../wire/read-buffers.js';
import type { Coding } from './codings.js';
import type { HtmlRewriter } from './html-rewriter.js';

/** A page rests once for each part of this size. One turn would be too short: another request needs about ten. */
const BYTES_PER_REST = 32 * 1024;
const NOTHING = Buffer.alloc(0);

/** Trailers that sum up the backend's bytes would be false of the rewritten ones. */
function withoutDigests(trailers: RawHeaders | undefined): RawHeaders | undefined {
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

/** Decodes a page, rewrites it, and encodes it again. A page that cannot be decoded is cut. */
export class CodedPageWriter implements BodyWriter {
  readonly #next: BodyWriter;
  readonly #rewriter: HtmlRewriter;
  readonly #coding: Coding;
  /** The first of the streams that the page goes through. It is made when the first byte comes. */
  #decoder: Transform | undefined;
  #resume: (() => void) | undefined;
  #trailers: RawHeaders | undefined;

  constructor(next: BodyWriter, rewriter: HtmlRewriter, coding: Coding) {
    this.#next = next;
    this.#rewriter = rewriter;
    this.#coding = coding;
  }

  write(chunk: Buffer): boolean {
    this.#decoder ??= this.#startDecoding(chunk[0] ?? 0);
    return this.#decoder.write(chunk);
  }

  whenDrained(resume: () => void): void {
    this.#resume = resume;
  }

  end(chunk: Buffer | undefined, trailers?: RawHeaders): void {
    this.#trailers = withoutDigests(trailers);
    if (chunk) this.write(chunk);
    if (this.#decoder) this.#decoder.end();
    else this.#next.end(undefined, this.#trailers);
  }

  cut(): void {
    this.#decoder?.destroy();
    this.#next.cut();
  }

  /** Backpressure runs through all four streams, so a highly compressed page is unpacked no faster than it is sent. */
  #startDecoding(firstByte: number): Transform {
    const decoder = this.#coding.decoder(firstByte).on('drain', () => {
      const resume = this.#resume;
      this.#resume = undefined;
      resume?.();
    });
    const rewriting = new Transform({
      transform: (chunk: Buffer, _, done) => done(null, this.#rewriter.rewrite(chunk, false)),
      flush: (done) => done(null, this.#rewriter.rewrite(undefined, true)),
    });
    // The client's socket is buffer enough, and each byte held here can stand for a thousand unpacked.
    const output = new Writable({
      highWaterMark: 1,
      write: (chunk: Buffer, _, done) => {
        if (this.#next.write(chunk)) done();
        else this.#next.whenDrained(done);
      },
    });
    pipeline(decoder, rewriting, this.#coding.encoder(), output, (error) => {
      if (error) this.#next.cut();
      else this.#next.end(undefined, this.#trailers);
    });
    return decoder;
  }
}
