import { type IncomingMessage, ServerResponse } from 'node:http';
import type { Socket } from 'node:net';
import { type RawHeaders, removeHeader } from '../wire/headers.js';
import { type Connection, closeLingering } from './connection.js';
import { Http1Client } from './http1-client.js';
import { headText } from './http1-head.js';

/** The most that is held of a handshake's body, and of what a client sends before the 101. */
const MAX_EARLY_BYTES = 64 * 1024;

/**
 * The protocols to ask the backend for, or undefined if the request is to be served as a plain one, which
 * RFC 9110 §7.8 allows. `h2c` is never passed on: the tunnel would carry requests past routing and access.
 */
export function protocolsToTunnel(request: IncomingMessage): string | undefined {
  const { upgrade = '', expect, 'content-length': length = '0', 'transfer-encoding': coding } = request.headers;
  if (request.httpVersion !== '1.1' || expect || coding || Number(length) > MAX_EARLY_BYTES) return undefined;
  const offers = upgrade.split(',').map((offer) => offer.trim());
  return offers.filter((offer) => offer && !/^(h2c?|http)(\/|$)/i.test(offer)).join(', ') || undefined;
}

/** Node 20 cannot be told to ignore an offer, so the request is put back without it, to be parsed again by `serve`. */
export function replayAsPlain(request: IncomingMessage, socket: Socket, head: Buffer, serve: () => void): void {
  removeHeader(request.rawHeaders, 'upgrade');
  const text = headText(`${request.method} ${request.url} HTTP/${request.httpVersion}`, request.rawHeaders);
  socket.pause().unshift(Buffer.concat([Buffer.from(text, 'latin1'), head]));
  // Node is still inside the parser that it has just freed.
  setImmediate(() => {
    if (socket.destroyed) return;
    serve();
    socket.resume();
  });
}

/**
 * The adapter for a request that asks for a tunnel. Node has handed over the bare socket, so this gives it a
 * response again: any answer but a 101 then goes out as for a plain request, and closes the connection.
 */
export class UpgradeClient extends Http1Client {
  #early: Buffer = Buffer.alloc(0);
  #onceBodyIsHere: (() => void) | undefined;

  constructor(request: IncomingMessage, connection: Connection, protocols: string) {
    super(request, new ServerResponse(request), connection);
    const { socket } = connection;
    this.upgrade = protocols;
    this.body = undefined;
    this.response.shouldKeepAlive = false;
    this.response.assignSocket(socket);
    this.response.on('finish', () => {
      this.#stopReading();
      closeLingering(socket);
    });
  }

  /** Keeps reading, since only a read shows that the client has left. Calls back once the body is whole. */
  start(head: Buffer, ready: () => void): void {
    this.#onceBodyIsHere = ready;
    this.connection.socket.on('data', this.#onData).on('end', this.#onEnd).on('drain', this.#onDrain).resume();
    this.#onData(head);
  }

  switchProtocols(headers: RawHeaders): Socket {
    const { socket } = this.connection;
    this.listener = this.connection.reading = undefined;
    this.#stopReading();
    this.response.detachSocket(socket);
    socket.write(headText('HTTP/1.1 101 Switching Protocols', headers), 'latin1');
    socket.pause();
    if (this.#early.length > 0) socket.unshift(this.#early);
    return socket;
  }

  readonly #onData = (chunk: Buffer): void => {
    if (chunk.length > 0) this.#early = Buffer.concat([this.#early, chunk]);
    const ready = this.#onceBodyIsHere;
    const length = Number(this.headers['content-length'] ?? 0);
    if (this.#early.length > MAX_EARLY_BYTES) this.connection.socket.pause();
    if (!ready || this.#early.length < length) return;
    if (length > 0) [this.body, this.#early] = [this.#early.subarray(0, length), this.#early.subarray(length)];
    this.#onceBodyIsHere = undefined;
    ready();
  };

  readonly #onEnd = (): void => {
    this.connection.socket.destroy();
  };

  readonly #onDrain = (): void => {
    this.onDrain();
  };

  #stopReading(): void {
    this.connection.socket.off('data', this.#onData).off('end', this.#onEnd).off('drain', this.#onDrain);
  }
}
