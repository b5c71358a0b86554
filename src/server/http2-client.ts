import { constants, type IncomingHttpHeaders, type ServerHttp2Stream } from 'node:http2';
import { Readable } from 'node:stream';
import { clientNetwork } from '../base/address.js';
import { ignoreError } from '../base/errors.js';
import type { Client, ClientListener, ReplyHead } from '../model/client.js';
import { type RawHeaders, removeHeader } from '../wire/headers.js';
import { endOnlyWhenWhole, sendFields, sendTrailers, withoutPseudoHeaders } from '../wire/http2-stream.js';
import { type Batched, writeWithBatch } from '../wire/writing.js';
import { type Connection, DISCARD_MS } from './connection.js';
import { addRequest, addUnsent, type Held, type Holder, HTTP2_FIELD_BYTES, headBytes, STALL_BYTES } from './held.js';

/** Heads have no flow control, so those for a client that does not read would pile up. */
const MAX_INTERIMS = 16;

function bodyOf(stream: ServerHttp2Stream): Readable {
  // A connection's first bytes are parsed before any stream is announced, so an empty body may be about to end unheard.
  if (stream.readableLength === 0 && stream.state.remoteClose === 1) return Readable.from([], { objectMode: false });
  endOnlyWhenWhole(stream);
  return stream;
}

/** The adapter for a stream on Node's HTTP/2 server. */
export class Http2Client implements Client, Batched, Holder {
  readonly method: string;
  readonly url: string;
  readonly host: string;
  readonly rawHeaders: RawHeaders;
  readonly address: string;
  readonly secure: boolean;
  readonly http2 = true;
  readonly upgrade = undefined;
  readonly body: Readable | undefined;
  listener: ClientListener | undefined;
  /** The gateway reset the stream, so that is not held against the client. */
  wasCut = false;
  /** The whole reply was handed over. A stream that closes before that was reset, whatever its code. */
  answered = false;
  slot = 0;
  readonly #stream: ServerHttp2Stream;
  readonly connection: Connection;
  /** The open streams of its connection, itself among them. */
  readonly #siblings: readonly Holder[];
  #forwardedFor: string | undefined;
  #dropped = false;
  #interims = 0;
  #resume: (() => void) | undefined;
  #head: { status: number; headers: RawHeaders } | undefined;
  #requestTrailers: RawHeaders = [];
  #replyTrailers: RawHeaders = [];

  constructor(
    stream: ServerHttp2Stream,
    readonly headers: IncomingHttpHeaders,
    flags: number,
    raw: string[],
    connection: Connection,
    siblings: readonly Holder[],
  ) {
    this.#siblings = siblings;
    this.#stream = stream;
    this.connection = connection;
    this.method = headers[':method'] ?? '';
    this.url = headers[':path'] ?? '';
    this.host = headers[':authority'] ?? headers.host ?? '';
    this.address = connection.address;
    this.secure = connection.secure;
    this.rawHeaders = withoutPseudoHeaders(raw);
    // HTTP/2 may split a cookie into many fields, which HTTP/1.1 does not allow: RFC 9113 §8.2.3.
    if (headers.cookie !== undefined) {
      removeHeader(this.rawHeaders, 'cookie');
      this.rawHeaders.push('cookie', headers.cookie);
    }
    const isEmpty = headers['content-length'] === '0' && headers.trailer === undefined;
    if ((flags & constants.NGHTTP2_FLAG_END_STREAM) === 0 && !isEmpty) this.body = bodyOf(stream);
    // After a reset without an error code, Node would keep the stream until its unread body has been read.
    stream.on('aborted', () => process.nextTick(() => stream.destroy()));
    stream.on('error', ignoreError).on('drain', () => {
      const resume = this.#resume;
      this.#resume = undefined;
      resume?.();
    });
    stream.on('close', () => this.listener?.onClientGone());
    stream.on('trailers', (_fields, _flags, trailers: string[] = []) => {
      if (this.answered || this.body === undefined) return;
      this.#requestTrailers = trailers;
      this.#noteGrowth(headBytes(trailers));
    });
  }

  get gone(): boolean {
    return this.#stream.destroyed || this.#stream.closed;
  }

  get length(): string | undefined {
    return this.headers['content-length'];
  }

  get client(): string {
    return clientNetwork(this.#forwardedFor ?? this.address);
  }

  drop(): void {
    if (this.#dropped) return;
    this.#dropped = true;
    this.cut();
  }

  addHeld(held: Held): void {
    if (this.#dropped) return;
    addRequest(held, this);
    held.native += (HTTP2_FIELD_BYTES * this.rawHeaders.length) / 2;
    addUnsent(held, this.#stream.writableLength, this.#resume !== undefined && !this.answered);
  }

  markProxied(forwardedFor: string | undefined): void {
    this.connection.proxying = true;
    this.#forwardedFor = forwardedFor;
    if (forwardedFor !== undefined) this.connection.streams = this.#siblings;
  }

  inviteBody(): void {
    if (this.headers.expect?.toLowerCase() === '100-continue')
      this.sendInterim({ status: 100, reason: '', headers: [] });
  }

  trailers(): RawHeaders {
    return this.#requestTrailers;
  }

  sendInterim({ status, headers }: ReplyHead): void {
    if (++this.#interims > MAX_INTERIMS) return;
    this.#try(() => sendFields(headers, { ':status': status }, (fields) => this.#stream.additionalHeaders(fields)));
  }

  sendHead({ status, headers }: ReplyHead): void {
    if (status > 599) throw new Error(`HTTP/2 cannot carry the status ${status}`);
    // Node sends no body with this status, whatever the backend has.
    if (status === 205) removeHeader(headers, 'content-length');
    this.#head = { status, headers };
    writeWithBatch(this);
  }

  writeHeld(): void {
    this.#respond({ waitForTrailers: true });
  }

  write(chunk: Buffer): boolean {
    this.writeHeld();
    return !this.#stream.writable || this.#stream.write(chunk);
  }

  whenDrained(resume: () => void): void {
    this.#resume = resume;
    this.#noteGrowth(STALL_BYTES);
  }

  end(chunk: Buffer | undefined, trailers?: RawHeaders): void {
    const stream = this.#stream;
    this.answered = true;
    this.#requestTrailers = [];
    this.#replyTrailers = trailers ?? [];
    this.#respond({ endStream: !chunk && !trailers, waitForTrailers: trailers !== undefined });
    if (stream.writable) stream.end(chunk);
    if (chunk && stream.endAfterHeaders) {
      // When a stream whose request has been read closes, Node destroys it at once. Over TLS that is just before its
      // last write is confirmed, and Node then builds a costly error that nobody sees. A paused stream only emits `end`
      // when it closes, so it can be destroyed later, with the writes at the end of the turn.
      stream.pause().on('end', () => writeWithBatch({ writeHeld: () => stream.destroy() }));
      return;
    }
    if (this.body === undefined || stream.readableEnded) {
      stream.resume();
      return;
    }
    const timer = setTimeout(() => stream.close(), DISCARD_MS).unref();
    stream.on('close', () => clearTimeout(timer)).resume();
  }

  whenSent(then: () => void): void {
    if (this.#stream.destroyed) then();
    else this.#stream.once('close', then);
  }

  /** `close` would end the stream in good order before it reset it. */
  cut(): void {
    this.writeHeld();
    this.wasCut = true;
    setImmediate(() => this.#stream.destroy(new Error('the reply was cut off')));
  }

  #noteGrowth(bytes: number): void {
    const { connection } = this;
    connection.keeper?.noteGrowth(connection.streams ? this : connection, bytes);
  }

  #respond(options: { endStream?: boolean; waitForTrailers: boolean }): void {
    const head = this.#head;
    const stream = this.#stream;
    if (!head) return;
    this.#head = undefined;
    if (options.waitForTrailers) stream.once('wantTrailers', () => sendTrailers(stream, this.#replyTrailers));
    this.#try(() => sendFields(head.headers, { ':status': head.status }, (fields) => stream.respond(fields, options)));
  }

  /** Node throws on a stream that has just been reset, and on fields that HTTP/2 cannot carry. */
  #try(send: () => void): void {
    try {
      if (!this.gone) send();
    } catch (error) {
      this.wasCut = true;
      this.#stream.destroy(error as Error);
    }
  }
}
