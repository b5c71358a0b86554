import type { Socket } from 'node:net';
import { type buildConnector, Client } from 'undici';
import { codeOf, ignoreError } from '../base/errors.js';
import type { BackendRequest, Call, Dialer, Peer, ReplySink, Transport } from '../model/transport.js';
import { expectationOf } from '../wire/read-buffers.js';
import { type BackendConnection, Http1Call } from './http1-call.js';
import { readPastWriteErrors, tolerateContinue } from './http1-socket.js';
import { headTooLarge, IDLE_CONNECTION_MS, type ReplyLimits } from './reply-limits.js';
import type { ReplyWatch, Watched } from './reply-watch.js';

/** Made once: left to itself, undici would capture a stack trace for each connection that is closed. */
const DISCARDED = new Error('the gateway closed the connection');

/** Hides the cause's code. On some, such as a certificate for another name, undici would dial again without end. */
class DialFailure extends Error {}

function itself<T>(this: T): T {
  return this;
}

/** One undici client, which holds one connection at a time. */
class Connection implements BackendConnection, Watched {
  readonly client: Client;
  socket: Socket | undefined;
  idle = false;
  call: Http1Call | undefined;
  expecting = { bytes: 0 };
  readonly #pool: Http1Pool;
  #giveUpDialling: (() => void) | undefined;
  #restoreWrites: (() => void) | undefined;

  constructor(pool: Http1Pool) {
    this.#pool = pool;
    // The origin is a placeholder. The dialer does the connecting, TLS included, and each request brings its Host.
    this.client = new Client('http://backend', {
      connect: (_, connected) => this.#connect(connected),
      maxHeaderSize: pool.limits.maxHeaderBytes,
      headersTimeout: 0,
      bodyTimeout: 0,
      keepAliveTimeout: IDLE_CONNECTION_MS,
      keepAliveTimeoutThreshold: 1000,
    }).on('disconnect', () => {
      pool.watch.delete(this);
      pool.forget(this);
    });
  }

  #connect(connected: buildConnector.Callback): void {
    this.#giveUpDialling = this.#pool.dialer.dial(this.#pool.peer, (result) => {
      this.#giveUpDialling = undefined;
      if (result instanceof Error) {
        connected(new DialFailure('could not connect', { cause: result }), null);
        return;
      }
      const socket = result as Socket;
      this.socket = socket;
      this.expecting = expectationOf(socket);
      this.#pool.watch.add(this);
      // undici would switch these for each request. The pool closes its idle connections, so they may hold the process.
      socket.ref = socket.unref = itself;
      this.#restoreWrites = readPastWriteErrors(socket);
      connected(null, socket);
      tolerateContinue(socket);
    });
  }

  look(elapsedMs: number): void {
    this.call?.checkWait(elapsedMs, this.#pool.limits);
  }

  release(): void {
    this.call = undefined;
    this.#pool.release(this);
  }

  discard(): void {
    this.#giveUpDialling?.();
    this.#pool.watch.delete(this);
    this.client.destroy(DISCARDED, ignoreError);
  }

  detach(): void {
    this.#restoreWrites?.();
    this.socket = undefined;
    this.#restoreWrites = undefined;
  }

  explain(error: Error): Error {
    if (error instanceof DialFailure) return error.cause as Error;
    return codeOf(error) === 'UND_ERR_HEADERS_OVERFLOW' ? headTooLarge(this.#pool.limits) : error;
  }
}

/**
 * HTTP/1.1 connections to one peer. The most recently used goes out first, which takes no search and lets
 * spare ones expire. undici's own `Pool` scans all its connections for each request and cannot promise a fresh one.
 */
export class Http1Pool implements Transport {
  readonly #idle: Connection[] = [];
  readonly #once: boolean;
  #closed = false;

  constructor(
    readonly dialer: Dialer,
    readonly peer: Peer,
    readonly limits: ReplyLimits,
    readonly watch: ReplyWatch,
    once: boolean,
  ) {
    this.#once = once;
  }

  send(request: BackendRequest, sink: ReplySink, fresh: boolean): Call {
    const connection = (fresh ? undefined : this.#idle.pop()) ?? new Connection(this);
    connection.idle = false;
    const call = new Http1Call(connection, request.method, sink);
    connection.call = call;
    call.dispatch(connection.client, request, this.#once);
    return call;
  }

  release(connection: Connection): void {
    if (this.#closed || this.#once) {
      connection.discard();
      return;
    }
    connection.idle = true;
    this.#idle.push(connection);
  }

  forget(connection: Connection): void {
    if (!connection.idle) return;
    connection.idle = false;
    this.#idle.splice(this.#idle.lastIndexOf(connection), 1);
  }

  close(): void {
    this.#closed = true;
    for (const connection of this.#idle.splice(0)) {
      connection.idle = false;
      connection.discard();
    }
  }
}
