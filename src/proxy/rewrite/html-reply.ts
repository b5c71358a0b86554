import { pipeline, Transform, Writable } from 'node:stream';
import type { Client, ClientListener, ReplyWriter } from '../../model/client.js';
import type { RawHeaders } from '../../wire/headers.js';
import type { Coding } from './codings.js';
import type { HtmlRewriter } from './html-rewriter.js';

/** Stands between an exchange and its client, and rewrites the page that passes: decode, rewrite, encode again. */
export class HtmlReply implements ReplyWriter, ClientListener {
  readonly #client: Client;
  readonly #exchange: ClientListener | undefined;
  readonly #rewriter: HtmlRewriter;
  readonly #coding: Coding | undefined;
  /** The first of the streams that a coded page goes through. It is made when the first byte comes. */
  #decoder: Transform | undefined;
  #resumeOutput: (() => void) | undefined;
  #trailers: RawHeaders | undefined;

  constructor(client: Client, rewriter: HtmlRewriter, coding: Coding | undefined) {
    this.#client = client;
    this.#rewriter = rewriter;
    this.#coding = coding;
    this.#exchange = client.listener;
    client.listener = this;
  }

  sendHead(status: number, reason: string, headers: RawHeaders): void {
    this.#client.sendHead(status, reason, headers);
  }

  flush(): void {
    this.#client.flush();
  }

  write(chunk: Buffer): boolean {
    if (!this.#coding) return this.#client.write(this.#rewriter.rewrite(chunk, false));
    this.#decoder ??= this.#startDecoding(this.#coding, chunk[0] ?? 0);
    return this.#decoder.write(chunk);
  }

  /** Trailers that sum up the backend's bytes would be false of these, and are dropped. */
  end(chunk: Buffer | undefined, trailers?: RawHeaders): void {
    this.#trailers = trailers?.filter((_, i) => !/digest|md5/i.test(trailers[i - (i % 2)] as string));
    if (this.#coding && chunk) this.write(chunk);
    if (this.#decoder) this.#decoder.end();
    else this.#client.end(this.#rewriter.rewrite(chunk, true), this.#trailers);
  }

  cut(): void {
    this.#decoder?.destroy();
    this.#client.cut();
  }

  onClientDrain(): void {
    const resume = this.#resumeOutput;
    this.#resumeOutput = undefined;
    if (this.#coding) resume?.();
    else this.#exchange?.onClientDrain();
  }

  onClientGone(): void {
    this.#decoder?.destroy();
    this.#exchange?.onClientGone();
  }

  /** Backpressure runs through all four streams, so a highly compressed page is unpacked no faster than it is sent. */
  #startDecoding(coding: Coding, firstByte: number): Transform {
    const decoder = coding.decoder(firstByte).on('drain', () => this.#exchange?.onClientDrain());
    const rewriting = new Transform({
      transform: (chunk: Buffer, _, done) => done(null, this.#rewriter.rewrite(chunk, false)),
      flush: (done) => done(null, this.#rewriter.rewrite(undefined, true)),
    });
    // The client's socket is buffer enough, and each byte held here can stand for a thousand unpacked.
    const output = new Writable({
      highWaterMark: 1,
      write: (chunk: Buffer, _, done) => {
        if (this.#client.write(chunk)) done();
        else this.#resumeOutput = done;
      },
    });
    pipeline(decoder, rewriting, coding.encoder(), output, (error) => {
      if (error) this.#client.cut();
      else this.#client.end(undefined, this.#trailers);
      // If the backend is still sending, it is sending bytes that nobody can use.
      this.#exchange?.onClientGone();
    });
    return decoder;
  }
}
