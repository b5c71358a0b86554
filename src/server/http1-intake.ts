import { Readable } from 'node:stream';
import { GatewayError } from '../model/errors.js';
import { type BodyReader, ChunkedReader, SizedReader } from '../wire/body-reader.js';
import { TooLarge, TooManyFields, WireError } from '../wire/llhttp.js';
import { Http1Client, type Http1Host, MAX_EARLY_BYTES } from './http1-client.js';
import { RequestReader } from './http1-request.js';
import { bodyFramingOverflowed, headOverflowed, type ServerLimits, tooManyFields } from './refusals.js';

const NOTHING = Buffer.alloc(0);
/** What it costs to keep the text of one more read, however short. */
const PIECE_BYTES = 48;

/** A request whose body is arriving. */
interface Upload {
  client: Http1Client;
  reader: BodyReader;
  /** Where the body goes. Without one it is dropped, unless it is a handshake's. */
  stream: Readable | undefined;
}

/** One buffer, since each of many tiny ones would cost far more than its bytes. */
function joined(earlier: Buffer | undefined, more: Buffer): Buffer {
  return earlier?.length ? Buffer.concat([earlier, more]) : more;
}

/**
 * Turns the bytes of one HTTP/1.1 connection into one request at a time, and feeds it its body. What follows that
 * request stays unparsed until it is over, since a parsed head can take thirty times the memory of its bytes.
 */
export class Http1Intake {
  /** The request whose turn it is. Its body may still be arriving. */
  request: Http1Client | undefined;
  /** What is wrong with the bytes where a request should have begun. */
  failure: GatewayError | undefined;
  /** Whatever comes is dropped. */
  stopped = false;
  /** What has come after the whole of `request`: pipelined requests, or a tunnel's first bytes. */
  unread: Buffer = NOTHING;
  /** About the memory that a head or trailers take while they are arriving. */
  unfinishedHeadBytes = 0;
  readonly #host: Http1Host;
  readonly #limits: ServerLimits;
  readonly #onRoom: () => void;
  readonly #heads: RequestReader;
  #reading: Upload | undefined;
  #bodyIsFull = false;

  /** `onRoom` is called when `isFull` may have turned false. */
  constructor(host: Http1Host, limits: ServerLimits, onRoom: () => void) {
    this.#host = host;
    this.#limits = limits;
    this.#onRoom = onRoom;
    this.#heads = new RequestReader(limits.maxHeaderBytes, limits.isForwardProxy);
  }

  /** The socket should not be read for now. Until then it is, since only a read shows that a client has left. */
  get isFull(): boolean {
    return this.#bodyIsFull || this.unread.length > MAX_EARLY_BYTES;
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
      while (at < bytes.length && !this.stopped && (this.#reading || !this.request))
        at = this.#reading ? this.#readBody(bytes, at) : this.#readHead(bytes, at);
    } catch (error) {
      if (!(error instanceof WireError)) throw error;
      this.#fail(error);
    }
    const isUnfinished = this.#reading ? !this.#reading.reader.chunk : this.inHead;
    this.unfinishedHeadBytes = isUnfinished ? this.unfinishedHeadBytes + PIECE_BYTES + 3 * bytes.length : 0;
    if (at < bytes.length && !this.stopped) this.unread = joined(this.unread, bytes.subarray(at));
  }

  /** Goes on to the next request. The rest of the last one's body, if any, is read and dropped. */
  next(): void {
    const { request, unread } = this;
    if (request) this.dropBody(request);
    this.request = undefined;
    this.unread = NOTHING;
    if (unread.length > 0) this.read(unread);
  }

  dropBody(client: Http1Client): void {
    if (this.#reading?.client !== client) return;
    this.#reading.stream = undefined;
    this.#bodyIsFull = false;
  }

  stop(): void {
    this.stopped = true;
    this.#heads.close();
    this.#reading?.reader.close();
    this.#reading = undefined;
    this.#bodyIsFull = false;
    this.unread = NOTHING;
  }

  #readHead(bytes: Buffer, start: number): number {
    const head = this.#heads.read(bytes, start);
    if (!head) return bytes.length;
    const { end } = this.#heads;
    const client = new Http1Client(head, this.#host);
    const length = Number(client.length ?? 0);
    this.request = client;
    if (client.problem) {
      this.stop();
      return end;
    }
    if (!head.framing.chunked && end + length <= bytes.length) {
      if (length > 0) client.body = bytes.subarray(end, end + length);
      client.complete = true;
      return end + length;
    }
    const { maxHeaderBytes } = this.#limits;
    const reader = head.framing.chunked ? new ChunkedReader(false, maxHeaderBytes) : new SizedReader(length);
    client.body = client.upgrade === undefined ? this.#newStream(client) : undefined;
    this.#reading = { client, reader, stream: client.body };
    return end;
  }

  #newStream(client: Http1Client): Readable {
    return new Readable({
      // The socket is buffer enough, so it is paused as soon as one piece has to wait.
      highWaterMark: 1,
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
    if (chunk && client.upgrade !== undefined) client.body = joined(client.body as Buffer | undefined, chunk);
    else if (chunk && stream?.push(chunk) === false) this.#bodyIsFull = this.#reading?.stream !== undefined;
    if (!done) return end;
    client.requestTrailers = trailers;
    client.complete = true;
    this.#bodyIsFull = false;
    stream?.push(null);
    return end;
  }

  #fail(cause: WireError): void {
    const client = this.#reading?.client;
    const error = this.#refusalFor(cause);
    this.stop();
    if (!client) {
      this.failure = error;
      return;
    }
    client.keepsAlive = false;
    client.problem = error;
    client.listener?.onBrokenBody(error);
  }

  #refusalFor(cause: WireError): GatewayError {
    if (cause instanceof TooManyFields) return tooManyFields(this.#reading ? 'trailers' : 'headers');
    if (cause instanceof TooLarge) return (this.#reading ? bodyFramingOverflowed : headOverflowed)(this.#limits);
    return new GatewayError('BadRequest', `the request is not valid HTTP/1.1: ${cause.message}`);
  }
}
