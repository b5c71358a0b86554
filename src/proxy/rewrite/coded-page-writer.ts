import { pipeline, Transform, Writable } from 'node:stream';
import type { BodyWriter } from '../../model/client.js';
import type { RawHeaders } from '../../wire/headers.js';
import { type Coding, ZLIB_BYTES } from './codings.js';
import type { HtmlRewriter } from './html-rewriter.js';
import { Lease, type PageMemory } from './page-memory.js';
import { withoutDigests } from './page-writer.js';

/** What the backend's side may hold of a page that is not being read: a large read, or an HTTP/2 window. */
const BACKEND_BACKLOG_BYTES = 256 * 1024;

/** Decodes a page, rewrites it, and encodes it again. A page that cannot be decoded is cut. */
export class CodedPageWriter implements BodyWriter {
  readonly #next: BodyWriter;
  readonly #rewriter: HtmlRewriter;
  readonly #coding: Coding;
  readonly #memory: PageMemory;
  readonly #lease: Lease;
  /** Queues the backend's chunks, and lets each into the decoder once there is memory for it. */
  readonly #input: Writable;
  /** The first of the streams that the page goes through. It is made when the first byte is let in. */
  #decoder: Transform | undefined;
  #firstByte: number | undefined;
  #decodedBytes = 0;
  #resume: (() => void) | undefined;
  #trailers: RawHeaders | undefined;

  /** `client` is whose share of `memory` the page takes. */
  constructor(next: BodyWriter, rewriter: HtmlRewriter, coding: Coding, memory: PageMemory, client: string) {
    this.#next = next;
    this.#rewriter = rewriter;
    this.#coding = coding;
    this.#memory = memory;
    this.#lease = new Lease(client, () => this.cut());
    this.#input = new Writable({
      highWaterMark: 16 * 1024,
      writev: (pieces, done) => this.#decode(Buffer.concat(pieces.map(({ chunk }) => chunk)), done),
      write: (chunk: Buffer, _, done) => this.#decode(chunk, done),
      final: (done) => {
        if (this.#decoder) this.#decoder.end();
        else this.#next.end(undefined, this.#trailers);
        done();
      },
    }).on('drain', () => {
      const resume = this.#resume;
      this.#resume = undefined;
      resume?.();
    });
  }

  get queuedBytes(): number {
    const { writableLength, writableNeedDrain } = this.#input;
    const backlogBytes = writableNeedDrain && this.#memory.isWaiting(this.#lease) ? BACKEND_BACKLOG_BYTES : 0;
    // Memory that the pages' budget does not cover is charged to the request.
    return writableLength + backlogBytes + (this.#decoder && this.#lease.bytes === 0 ? ZLIB_BYTES : 0);
  }

  write(chunk: Buffer): boolean {
    return chunk.length === 0 || this.#input.write(chunk);
  }

  whenDrained(resume: () => void): void {
    this.#resume = resume;
  }

  end(chunk: Buffer | undefined, trailers?: RawHeaders): void {
    this.#trailers = withoutDigests(trailers);
    if (chunk) this.write(chunk);
    this.#input.end();
  }

  cut(): void {
    this.#input.destroy();
    this.#decoder?.destroy();
    this.#memory.release(this.#lease);
    this.#next.cut();
  }

  /** A few bytes can fill the decoder's whole window, so its real use is known only from their output. */
  #decode(chunk: Buffer, done: () => void): void {
    this.#firstByte ??= chunk[0] as number;
    const firstByte = this.#firstByte;
    const bytesAfter = (decodedBytes: number): number => this.#coding.leasedBytes(firstByte, decodedBytes);
    this.#memory.grow(this.#lease, bytesAfter(Number.POSITIVE_INFINITY), () => {
      this.#decoder ??= this.#startDecoding(firstByte);
      this.#decoder.write(chunk, () => {
        this.#memory.shrink(this.#lease, bytesAfter(this.#decodedBytes));
        done();
      });
    });
  }

  /** Backpressure runs through all four streams, so a highly compressed page is unpacked no faster than it is sent. */
  #startDecoding(firstByte: number): Transform {
    const decoder = this.#coding.decoder(firstByte);
    const rewriting = new Transform({
      transform: (chunk: Buffer, _, done) => {
        this.#decodedBytes += chunk.length;
        done(null, this.#rewriter.rewrite(chunk, false));
      },
      flush: (done) => done(null, this.#rewriter.rewrite(undefined, true)),
    });
    // The client's socket is buffer enough, and each byte held here can stand for a thousand unpacked.
    const output = new Writable({
      highWaterMark: 1,
      write: (chunk: Buffer, _, done) => {
        if (this.#next.write(chunk)) return done();
        this.#lease.unreadSince = performance.now();
        this.#next.whenDrained(() => {
          this.#lease.unreadSince = undefined;
          done();
        });
      },
    });
    pipeline(decoder, rewriting, this.#coding.encoder(), output, (error) => {
      if (error) {
        this.cut();
        return;
      }
      this.#input.destroy();
      this.#memory.release(this.#lease);
      this.#next.end(undefined, this.#trailers);
    });
    return decoder;
  }
}
