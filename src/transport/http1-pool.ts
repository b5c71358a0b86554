import { performance } from 'node:perf_hooks';
import type { BackendRequest, Call, Dialer, Peer, PoolUse, ReplySink, Transport } from '../model/transport.js';
import { type CallHost, Http1Call } from './http1-call.js';
import { BackendConnection, type ConnectionUser } from './http1-connection.js';
import { IDLE_CONNECTION_MS, type ReplyLimits } from './reply-limits.js';
import type { ReplyWatch } from './reply-watch.js';

export interface Http1PoolOptions {
  dialer: Dialer;
  limits: ReplyLimits;
  watch: ReplyWatch;
}

/** HTTP/1.1 connections to one peer. The most recently used goes out first, which lets spare ones expire. */
export class Http1Pool implements Transport, CallHost, ConnectionUser {
  readonly limits: ReplyLimits;
  readonly once: boolean;
  readonly #options: Http1PoolOptions;
  readonly #peer: Peer;
  readonly #keepsIdle: boolean;
  #idle: BackendConnection[] = [];
  #expiryTimer: NodeJS.Timeout | undefined;
  #closed = false;

  constructor(options: Http1PoolOptions, peer: Peer, use: PoolUse) {
    this.limits = options.limits;
    this.once = use === 'once';
    this.#options = options;
    this.#peer = peer;
    this.#keepsIdle = use === 'private';
  }

  send(request: BackendRequest, sink: ReplySink, fresh: boolean): Call {
    const call = new Http1Call(this, request, sink);
    const connection = fresh ? undefined : this.#takeIdle();
    if (connection) call.reuse(connection);
    else call.dial();
    return call;
  }

  close(): void {
    this.#closed = true;
    clearTimeout(this.#expiryTimer);
    for (const connection of this.#idle.splice(0)) connection.close();
  }

  connect(done: (result: BackendConnection | Error) => void): () => void {
    const { dialer, watch } = this.#options;
    return dialer.dial(this.#peer, (result) =>
      done(result instanceof Error ? result : new BackendConnection(result, watch)),
    );
  }

  release(connection: BackendConnection, idleMs: number): void {
    if (this.#closed || this.once) {
      connection.close();
      return;
    }
    // Only a read shows that an idle connection has been closed.
    if (connection.stream.isPaused()) connection.stream.resume();
    connection.user = this;
    connection.idleUntil = this.#keepsIdle ? Number.POSITIVE_INFINITY : performance.now() + idleMs;
    this.#idle.push(connection);
    this.#expiryTimer ??= this.#expireAfter(idleMs);
  }

  /** Bytes on an idle connection answer no request, and would be taken for the next one's reply. */
  onBytes(_: Buffer, connection: BackendConnection): void {
    connection.close();
    this.onClosed(undefined, connection);
  }

  onClosed(_: Error | undefined, connection: BackendConnection): void {
    this.#idle.splice(this.#idle.lastIndexOf(connection), 1);
  }

  /** The timer may be late, so each connection's time is checked here too. */
  #takeIdle(): BackendConnection | undefined {
    for (let connection = this.#idle.pop(); connection; connection = this.#idle.pop()) {
      if (connection.idleUntil > performance.now()) return connection;
      connection.close();
    }
    return undefined;
  }

  #expireAfter(ms: number): NodeJS.Timeout {
    return setTimeout(() => this.#expire(), Math.min(ms, IDLE_CONNECTION_MS)).unref();
  }

  #expire(): void {
    const now = performance.now();
    for (const connection of this.#idle) if (connection.idleUntil <= now) connection.close();
    this.#idle = this.#idle.filter(({ idleUntil }) => idleUntil > now);
    const next = this.#idle.reduce((soonest, { idleUntil }) => Math.min(soonest, idleUntil), Number.POSITIVE_INFINITY);
    this.#expiryTimer = this.#idle.length > 0 ? this.#expireAfter(Math.ceil(next - now)) : undefined;
  }
}
