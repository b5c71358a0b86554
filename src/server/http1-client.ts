import type { IncomingHttpHeaders, IncomingMessage, ServerResponse } from 'node:http';
import type { Readable } from 'node:stream';
import type { Client, ClientListener, ReplyHead } from '../model/client.js';
import type { GatewayError } from '../model/errors.js';
import { isNamed, type RawHeaders, removeHeader } from '../wire/headers.js';
import { afterWriting } from '../wire/read-buffers.js';
import { type Batched, writeWithBatch } from '../wire/write-batch.js';
import { type Connection, closeLingering, DISCARD_MS, KEEP_ALIVE_MS } from './connection.js';
import { headText, locate, reasonPhrase } from './http1-head.js';

const KEEP_ALIVE_HINT = `timeout=${KEEP_ALIVE_MS / 1000}`;
const EMPTY = Buffer.alloc(0);

/** The adapter for a request on Node's HTTP/1.1 server. */
export class Http1Client implements Client, Batched {
  readonly method: string;
  readonly url: string;
  readonly host: string;
  readonly headers: IncomingHttpHeaders;
  readonly rawHeaders: RawHeaders;
  readonly address: string;
  readonly secure: boolean;
  upgrade: string | undefined;
  body: Readable | Buffer | undefined;
  gone = false;
  listener: ClientListener | undefined;
  protected readonly request: IncomingMessage;
  protected readonly response: ServerResponse;
  readonly connection: Connection;
  #watchingDrain = false;
  #resume: (() => void) | undefined;
  #headHeld = false;
  /** The reply is ended, and waits for the batch. */
  #held = false;
  #lastChunk: Buffer | undefined;
  /** The body has no length and no chunks, so closing the connection would say that it is whole. */
  #endsWithConnection = false;

  constructor(request: IncomingMessage, response: ServerResponse, connection: Connection) {
    const { headers } = request;
    const { host, url } = locate(request);
    this.request = request;
    this.response = response;
    this.connection = connection;
    this.method = request.method as string;
    this.url = url;
    this.host = host;
    this.headers = headers;
    this.rawHeaders = request.rawHeaders;
    this.address = connection.address;
    this.secure = connection.secure;
    if (headers['transfer-encoding'] !== undefined || Number(headers['content-length']) > 0) this.body = request;
    connection.busy++;
    connection.reading = this;
    response.on('close', () => {
      this.gone = !response.writableFinished;
      if (this.gone) this.listener?.onClientGone();
      else if (this.body === request && !request.readableEnded) this.#discardRestOfBody();
      connection.requestEnded();
    });
  }

  get complete(): boolean {
    return this.request.complete;
  }

  get length(): string | undefined {
    return this.headers['content-length'];
  }

  /** The body is malformed. Returns whether the request is still there to be answered. */
  refuseBody(error: GatewayError): boolean {
    if (!this.listener) return false;
    this.response.shouldKeepAlive = false;
    this.listener.onBrokenBody(error);
    return true;
  }

  markProxied(): void {
    this.connection.proxying = true;
  }

  inviteBody(): void {
    if (this.headers.expect !== undefined && this.request.httpVersionMinor > 0) this.response.writeContinue();
  }

  trailers(): RawHeaders {
    return this.request.rawTrailers;
  }

  /** Written by hand: `writeEarlyHints` throws on `Link` values that backends do send, and knows no other 1xx. */
  sendInterim({ status, reason, headers }: ReplyHead): void {
    const { socket } = this.connection;
    if (this.request.httpVersionMinor === 0 || socket.writableNeedDrain) return;
    socket.write(headText(`HTTP/1.1 ${status} ${reasonPhrase(status, reason)}`, headers), 'latin1');
  }

  sendHead({ status, reason, headers }: ReplyHead): void {
    let length = -1;
    let announcesTrailers = false;
    for (let i = 0; i < headers.length; i += 2) {
      const name = headers[i] as string;
      if (isNamed(name, 'content-length')) length = i;
      else if (isNamed(name, 'trailer')) announcesTrailers = true;
      // Node garbles a non-ASCII file name if it has seen the length before it.
      else if (length >= 0 && isNamed(name, 'content-disposition')) {
        headers.push(...headers.splice(length, 2));
        i -= 2;
      }
    }
    const modern = this.request.httpVersionMinor > 0;
    if (!modern) this.response.useChunkedEncodingByDefault = false;
    this.#endsWithConnection = length < 0 && !modern;
    // Node throws on `Trailer` unless it will write chunks.
    if (announcesTrailers && (length >= 0 || !modern || this.method === 'HEAD' || status === 204 || status === 304)) {
      removeHeader(headers, 'trailer');
    }
    this.#prepareForReply();
    if (modern && this.response.shouldKeepAlive) headers.push('Keep-Alive', KEEP_ALIVE_HINT);
    this.response.writeHead(status, reasonPhrase(status, reason), headers);
    this.#headHeld = true;
    writeWithBatch(this);
  }

  write(chunk: Buffer): boolean {
    this.#headHeld = false;
    return this.response.write(chunk, afterWriting(chunk));
  }

  whenDrained(resume: () => void): void {
    if (!this.#watchingDrain) this.response.on('drain', () => this.onDrain());
    this.#watchingDrain = true;
    this.#resume = resume;
  }

  protected onDrain(): void {
    const resume = this.#resume;
    this.#resume = undefined;
    resume?.();
  }

  end(chunk: Buffer | undefined, trailers?: RawHeaders): void {
    this.listener = undefined;
    if (trailers) {
      const pairs: [string, string][] = [];
      for (let i = 0; i < trailers.length; i += 2) pairs.push([trailers[i] as string, trailers[i + 1] as string]);
      this.response.addTrailers(pairs);
    }
    this.#lastChunk = chunk;
    this.#held = true;
    writeWithBatch(this);
  }

  writeHeld(): void {
    if (this.#held && !this.gone) this.response.end(this.#lastChunk, afterWriting(this.#lastChunk));
    // `flushHeaders` would write the head as UTF-8.
    else if (this.#headHeld && !this.gone) this.response.write(EMPTY);
    this.#held = this.#headHeld = false;
  }

  cut(): void {
    const { socket } = this.connection;
    this.listener = undefined;
    this.writeHeld();
    // Let what was written in this tick go out first.
    setImmediate(() => {
      if (this.#endsWithConnection && !this.secure && !socket.destroyed) socket.resetAndDestroy();
      else socket.destroy();
    });
  }

  #prepareForReply(): void {
    if (this.connection.closing) this.response.shouldKeepAlive = false;
    if (this.body === undefined || this.request.complete) return;
    // Node calls this if the reply is the connection's last, and would reset a client that is still sending.
    const { socket } = this.connection;
    socket.destroySoon = () => closeLingering(socket);
  }

  #discardRestOfBody(): void {
    const { socket } = this.connection;
    this.request.resume();
    if (this.request.complete) return;
    const timer = setTimeout(() => socket.destroy(), DISCARD_MS).unref();
    const done = (): void => {
      clearTimeout(timer);
      socket.off('close', done);
    };
    socket.on('close', done);
    this.request.once('end', done);
  }
}
