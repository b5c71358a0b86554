import type { Duplex, Readable } from 'node:stream';
import { type BackendRequest, MAX_KEPT_BYTES } from '../model/transport.js';
import { headerValue } from '../wire/headers.js';
import { chunkStart, fieldLines, hasRoom, lastChunk, writeFramed } from '../wire/writing.js';
import { KeptBody } from './kept-body.js';

/** How long a large body waits, after its first part, for the refusal that a new port-forward may still bring. */
const REFUSAL_DUE_MS = 500;

/** Servers expect a body with these, and some refuse one of them that states no length. */
export const TAKES_BODY = new Set(['POST', 'PUT', 'PATCH', 'QUERY', 'PROPFIND', 'PROPPATCH']);

/** HTTP/2 can have trailers beside a length. Here they need chunks, which rule the length out. */
function goesInChunks({ body, length, headers }: BackendRequest): boolean {
  if (body === undefined || Buffer.isBuffer(body)) return false;
  return length === undefined || headerValue(headers, 'trailer') !== undefined;
}

function framingLine(request: BackendRequest): string {
  const { method, body, length } = request;
  if (goesInChunks(request)) return 'Transfer-Encoding: chunked\r\n';
  if (length !== undefined) return `Content-Length: ${length}\r\n`;
  if (Buffer.isBuffer(body)) return `Content-Length: ${body.length}\r\n`;
  return TAKES_BODY.has(method) ? 'Content-Length: 0\r\n' : '';
}

/** The only place that writes a request line, and `target` can only have come from the normalizer. */
export function requestHead(request: BackendRequest, closeAfter: boolean): string {
  const { method, target, host, headers, upgrade } = request;
  let connection = closeAfter ? 'Connection: close\r\n' : '';
  if (upgrade !== undefined) connection = `Connection: Upgrade\r\nUpgrade: ${upgrade}\r\n`;
  return `${method} ${target} HTTP/1.1\r\nHost: ${host}\r\n${connection}${fieldLines(headers)}${framingLine(request)}\r\n`;
}

export interface UploadListener {
  onUploaded(bytes: number): void;
  onUploadEnd(): void;
}

/** Copies a streamed body to a connection, at the pace of the slower side. */
export class Http1Upload {
  /** Only on a connection that may still turn out to have been refused. */
  readonly kept: KeptBody | undefined;
  readonly #request: BackendRequest;
  readonly #chunked: boolean;
  readonly #source: Readable;
  readonly #stream: Duplex;
  readonly #listener: UploadListener;
  /** While it runs, the body is not read past what can be kept. */
  #refusalDue: NodeJS.Timeout | undefined;

  constructor(
    request: BackendRequest,
    source: Readable,
    stream: Duplex,
    listener: UploadListener,
    mayBeRefused: boolean,
  ) {
    this.#request = request;
    this.#chunked = goesInChunks(request);
    this.#source = source;
    this.#stream = stream;
    this.#listener = listener;
    const earlier = KeptBody.after(source);
    if (earlier) this.#write(earlier.bytes);
    if (mayBeRefused) {
      this.kept = earlier ?? new KeptBody(source);
      this.#refusalDue = setTimeout(() => this.#stopWaiting(), REFUSAL_DUE_MS);
    }
    stream.on('drain', this.#onDrain);
    source.on('data', this.#onData).on('end', this.#onEnd);
    this.#onDrain();
    // A stream that ended with no data may have said so before anybody listened.
    if (source.readableEnded) process.nextTick(this.#onEnd);
  }

  /** Leaves the source open, so that the client can still be answered. */
  stop(): void {
    clearTimeout(this.#refusalDue);
    this.#stream.off('drain', this.#onDrain);
    this.#source.off('data', this.#onData).off('end', this.#onEnd);
    // Without a listener, a flowing stream drops what the next attempt needs.
    if (this.kept) this.#source.pause();
  }

  get #isHeldBack(): boolean {
    return this.#refusalDue !== undefined && (this.kept as KeptBody).bytesRead >= MAX_KEPT_BYTES;
  }

  #stopWaiting(): void {
    this.#refusalDue = undefined;
    if (hasRoom(this.#stream)) this.#source.resume();
  }

  #write(chunk: Buffer): void {
    if (chunk.length === 0) return;
    const chunked = this.#chunked;
    writeFramed(this.#stream, chunked ? chunkStart(chunk) : '', chunk, chunked ? '\r\n' : '');
  }

  readonly #onData = (chunk: Buffer): void => {
    this.kept?.add(chunk, this.#refusalDue ? Number.POSITIVE_INFINITY : MAX_KEPT_BYTES);
    this.#write(chunk);
    this.#listener.onUploaded(chunk.length);
    if (!hasRoom(this.#stream) || this.#isHeldBack) this.#source.pause();
  };

  readonly #onDrain = (): void => void (this.#isHeldBack ? this.#source.pause() : this.#source.resume());

  readonly #onEnd = (): void => {
    if (this.#chunked) writeFramed(this.#stream, lastChunk(this.#request.trailers?.()), undefined, '');
    this.stop();
    this.#listener.onUploadEnd();
  };
}
