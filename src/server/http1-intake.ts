import { Readable } from 'node:stream';
import { GatewayError } from '../model/errors.js';
import { type BodyReader, ChunkedReader, SizedReader } from '../wire/body-reader.js';
import { TooLarge } from '../wire/head-reader.js';
import { WireError } from '../wire/llhttp.js';
import { Http1Client, type Http1Host, MAX_EARLY_BYTES } from './http1-client.js';
import { RequestReader } from './http1-request.js';
import { bodyFramingOverflowed, headOverflowed, type ServerLimits } from './limits.js';

/** Requests behind the one being answered are read ahead up to this size, since only a read shows that a client left. */
const MAX_QUEUED_BYTES = 1024 * 1024;

/** A request whose body is arriving. */
interface Upload {
  client: Http1Client;
  reader: BodyReader;
  /** Where the body goes. Without one it is dropped, unless it is a handshake's. */
  stream: Readable | undefined;
}

/** Turns the bytes of one HTTP/1.1 connection into a queue of requests, and feeds the last one its body. */
export class Http1Intake {
  /** Oldest first. Only the last may still be arriving. */
  readonly queue: Http1Client[] = [];
  /** What is wrong with the bytes after the queue's last request. */
  failure: GatewayError | undefined;
  /** No further request will be read. */
  stopped = false;
  /** More has come after it stopped. */
  overran = false;
  readonly #host: Http1Host;
  readonly #limits: ServerLimits;
  readonly #onRoom: () => void;
  readonly #heads: RequestReader;
  #reading: Upload | undefined;
  #bodyIsFull = false;
  #queuedBytes = 0;
  /** A handshake's body, and after that what the client sends before the 101. */
  #early: Buffer[] | undefined;
  #earlyBytes = 0;

  /** `onRoom` is called when `isFull` may have turned false. */
  constructor(host: Http1Host, limits: ServerLimits, onRoom: () => void) {
    this.#host = host;
    this.#limits = limits;
    this.#onRoom = onRoom;
    this.#heads = new RequestReader(limits.maxHeaderBytes);
  }

  /** The socket should not be read for now. */
  get isFull(): boolean {
    return this.#bodyIsFull || this.#queuedBytes > MAX_QUEUED_BYTES || this.#earlyBytes > MAX_EARLY_BYTES;
  }

  get inHead(): boolean {
    return !this.stopped && this.#heads.begun;
  }

  get inBody(): boolean {
    return this.#reading !== undefined;
  }

  read(bytes: Buffer): void {
    let at = 0;
    try {
      while (at < bytes.length && !this.stopped)
        at = this.#reading ? this.#readBody(bytes, at) : this.#readHead(bytes, at);
    } catch (error) {
      if (!(error instanceof WireError)) throw error;
      this.#fail(error);
    }
    if (this.queue.length > 1 && !this.stopped) this.#queuedBytes += bytes.length;
    if (at === bytes.length) return;
    this.overran = true;
    if (this.#early) this.#keepEarly(bytes.subarray(at));
  }

  /** Takes the first request off the queue. The rest of its body, if any, is read and dropped. */
  shift(): void {
    const client = this.queue.shift();
    if (this.queue.length <= 1) this.#queuedBytes = 0;
    if (client) this.dropBody(client);
  }

  dropBody(client: Http1Client): void {
    if (this.#reading?.client !== client) return;
    this.#reading.stream = undefined;
    this.#bodyIsFull = false;
  }

  takeEarlyBytes(): Buffer {
    const bytes = Buffer.concat(this.#early ?? []);
    this.#early = [];
    this.#earlyBytes = 0;
    return bytes;
  }

  /** Whatever comes from now on is dropped. */
  stop(): void {
    this.stopped = true;
    this.#heads.close();
    this.#reading?.reader.close();
    this.#reading = this.#early = undefined;
    this.#bodyIsFull = false;
    this.#queuedBytes = this.#earlyBytes = 0;
  }

  #readHead(bytes: Buffer, start: number): number {
    const head = this.#heads.read(bytes, start);
    if (!head) return bytes.length;
    const { end } = this.#heads;
    const client = new Http1Client(head, this.#host);
    const length = Number(client.length ?? 0);
    this.queue.push(client);
    if (client.problem) {
      this.stop();
      return end;
    }
    if (client.upgrade !== undefined) this.#early = [];
    if (!head.framing.chunked && end + length <= bytes.length) {
      if (length > 0) client.body = bytes.subarray(end, end + length);
      this.#finish(client);
      return end + length;
    }
    const { maxHeaderBytes } = this.#limits;
    const reader = head.framing.chunked ? new ChunkedReader(false, maxHeaderBytes) : new SizedReader(length);
    client.body = this.#early ? undefined : this.#newStream(client);
    this.#reading = { client, reader, stream: client.body };
    return end;
  }

  #newStream(client: Http1Client): Readable {
    return new Readable({
      read: () => {
        if (!this.#bodyIsFull || this.#reading?.client !== client) return;
        this.#bodyIsFull = false;
        this.#onRoom();
      },
    });
  }

  #readBody(bytes: Buffer, start: number): number {
    const { client, reader, stream } = this.#reading as Upload;
    const end = reader.read(bytes, start);
    const { chunk, done, trailers } = reader;
    if (done) this.#reading = undefined;
    if (chunk && this.#early) this.#keepEarly(chunk);
    else if (chunk && stream?.push(chunk) === false) this.#bodyIsFull = this.#reading?.stream !== undefined;
    if (!done) return end;
    if (this.#early) client.body = this.takeEarlyBytes();
    client.requestTrailers = trailers;
    this.#bodyIsFull = false;
    this.#finish(client);
    stream?.push(null);
    return end;
  }

  #finish(client: Http1Client): void {
    client.complete = true;
    if (!client.keepsAlive) this.stopped = true;
  }

  #keepEarly(bytes: Buffer): void {
    this.#early?.push(bytes);
    this.#earlyBytes += bytes.length;
  }

  #fail(cause: WireError): void {
    const client = this.#reading?.client;
    const tooLarge = client ? bodyFramingOverflowed : headOverflowed;
    const error =
      cause instanceof TooLarge
        ? tooLarge(this.#limits)
        : new GatewayError('BadRequest', `the request is not valid HTTP/1.1: ${cause.message}`);
    this.stop();
    if (!client) {
      this.failure = error;
      return;
    }
    client.keepsAlive = false;
    client.problem = error;
    client.listener?.onBrokenBody(error);
  }
}
