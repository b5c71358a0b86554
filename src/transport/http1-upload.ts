import type { Duplex, Readable } from 'node:stream';
import type { BackendRequest } from '../model/transport.js';
import { chunkStart, fieldLines, hasRoom, lastChunk, writeFramed } from '../wire/writing.js';

/** Servers expect a body with these, and some refuse one of them that states no length. */
export const TAKES_BODY = new Set(['POST', 'PUT', 'PATCH', 'QUERY', 'PROPFIND', 'PROPPATCH']);

function framingLine({ method, body, length }: BackendRequest): string {
  if (length !== undefined) return `Content-Length: ${length}\r\n`;
  if (Buffer.isBuffer(body)) return `Content-Length: ${body.length}\r\n`;
  if (body !== undefined) return 'Transfer-Encoding: chunked\r\n';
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
  readonly #request: BackendRequest;
  readonly #source: Readable;
  readonly #stream: Duplex;
  readonly #listener: UploadListener;

  constructor(request: BackendRequest, source: Readable, stream: Duplex, listener: UploadListener) {
    this.#request = request;
    this.#source = source;
    this.#stream = stream;
    this.#listener = listener;
    stream.on('drain', this.#onDrain);
    source.on('data', this.#onData).on('end', this.#onEnd).resume();
    // A stream that ended with no data may have said so before anybody listened.
    if (source.readableEnded) process.nextTick(this.#onEnd);
  }

  /** Leaves the source open, so that the client can still be answered. */
  stop(): void {
    this.#stream.off('drain', this.#onDrain);
    this.#source.off('data', this.#onData).off('end', this.#onEnd);
  }

  readonly #onData = (chunk: Buffer): void => {
    if (chunk.length === 0) return;
    const chunked = this.#request.length === undefined;
    writeFramed(this.#stream, chunked ? chunkStart(chunk) : '', chunk, chunked ? '\r\n' : '');
    this.#listener.onUploaded(chunk.length);
    if (!hasRoom(this.#stream)) this.#source.pause();
  };

  readonly #onDrain = (): void => void this.#source.resume();

  readonly #onEnd = (): void => {
    const { length, trailers } = this.#request;
    if (length === undefined) writeFramed(this.#stream, lastChunk(trailers?.()), undefined, '');
    this.stop();
    this.#listener.onUploadEnd();
  };
}
