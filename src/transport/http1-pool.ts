import { performance } from 'node:perf_hooks';
import {
  type BackendRequest,
  type Call,
  type Dialer,
  isRepeatable,
  type Peer,
  type PoolUse,
  type ReplySink,
  type Transport,
} from '../model/transport.js';
import { type CallHost, Http1Call } from './http1-call.js';
import { BackendConnection, type ConnectionUser } from './http1-connection.js';
import type { BackendReply } from './http1-reply.js';
import { IdleRecord } from './idle-record.js';
import { IDLE_CONNECTION_MS, REMOTE_IDLE_CONNECTION_MS, type ReplyLimits, type ReplyWatch } from './reply-limits.js';

/** A private pool's idle connections never expire, and one HTTP/2 client could leave hundreds behind. */
const MAX_PRIVATE_IDLE = 8;

export interface Http1PoolOptions {
  dialer: Dialer;
  limits: ReplyLimits;
  watch: ReplyWatch;
}

/** HTTP/1.1 connections to one peer. The most recently used goes out first, which lets spare ones expire. */
export class Http1Pool implements Transport, CallHost, ConnectionUser {
  readonly limits: ReplyLimits;
  readonly once: boolean;
  readonly refusesLate: boolean;
  readonly #options: Http1PoolOptions;
  readonly #peer: Peer;
  readonly #keepsIdle: boolean;
  readonly #usualIdleMs: number;
  /** Only over port-forward. */
  readonly #record: IdleRecord | undefined;
  /** Only over port-forward, where a dial may queue: the calls that would as well take a connection that comes free. */
  readonly #waiting: Map<Http1Call, BackendRequest> | undefined;
  #idle: BackendConnection[] = [];
  #expiryTimer: NodeJS.Timeout | undefined;
  #closed = false;

  constructor(options: Http1PoolOptions, peer: Peer, use: PoolUse) {
    this.limits = options.limits;
    this.once = use === 'once';
    this.#options = options;
    this.#peer = peer;
    this.#keepsIdle = use === 'private';
    this.#usualIdleMs = peer.via ? REMOTE_IDLE_CONNECTION_MS : IDLE_CONNECTION_MS;
    const forwarded = typeof peer.via === 'object';
    this.refusesLate = forwarded && !peer.tls;
    // A private connection is authenticated by NTLM or Negotiate, so a new one would not do.
    this.#record = forwarded && !this.#keepsIdle ? new IdleRecord() : undefined;
    this.#waiting = this.#record && new Map();
  }

  send(request: BackendRequest, sink: ReplySink, fresh: boolean): Call {
    const call = new Http1Call(this, request, sink);
    const connection = fresh || this.#mayBeLost(request) ? undefined : this.#takeIdle();
    if (connection) call.reuse(connection);
    else call.dial();
    if (!connection && !fresh) this.#waiting?.set(call, request);
    return call;
  }

  close(): void {
    this.#closed = true;
    clearTimeout(this.#expiryTimer);
    for (const connection of this.#idle.splice(0)) connection.close();
  }

  connect(call: Http1Call, done: (result: BackendConnection | Error) => void): () => void {
    const { dialer, watch } = this.#options;
    const giveUp = dialer.dial(this.#peer, (result) => {
      this.#waiting?.delete(call);
      done(result instanceof Error ? result : new BackendConnection(result, watch));
    });
    return () => {
      this.#waiting?.delete(call);
      giveUp();
    };
  }

  release(connection: BackendConnection, reply: BackendReply): void {
    if (this.#closed || this.once || (this.#keepsIdle && this.#idle.length >= MAX_PRIVATE_IDLE)) {
      connection.close();
      return;
    }
    // Only a read shows that an idle connection has been closed.
    if (connection.stream.isPaused()) connection.stream.resume();
    connection.user = this;
    const idleMs = reply.idleMs ?? this.#usualIdleMs;
    const keptMs = reply.idleMs ?? connection.idledMs;
    if (keptMs !== undefined) this.#record?.kept(keptMs);
    if (this.#waiting?.size) {
      this.#passOn(connection, this.#waiting);
      return;
    }
    connection.idleSince = performance.now();
    connection.idleUntil = this.#keepsIdle ? Number.POSITIVE_INFINITY : connection.idleSince + idleMs;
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

  /** Gives the connection to the call that has waited longest. If it cannot, closing it frees its tunnel for that call. */
  #passOn(connection: BackendConnection, waiting: Map<Http1Call, BackendRequest>): void {
    const [call, request] = waiting.entries().next().value as [Http1Call, BackendRequest];
    connection.idledMs = 0;
    if (isRepeatable(request) || this.#record?.isSafe(0)) call.reuse(connection);
    else connection.close();
  }

  /** Whether the next idle connection may be closed already, when the request could not be sent again. */
  #mayBeLost(request: BackendRequest): boolean {
    const record = this.#record;
    if (!record || this.#idle.length === 0 || isRepeatable(request)) return false;
    const idleMsAt = (index: number): number =>
      performance.now() - (this.#idle.at(index) as BackendConnection).idleSince;
    record.seenAlive(idleMsAt(0));
    return !record.isSafe(idleMsAt(-1));
  }

  /** The timer may be late, so each connection's time is checked here too. */
  #takeIdle(): BackendConnection | undefined {
    for (let connection = this.#idle.pop(); connection; connection = this.#idle.pop()) {
      const now = performance.now();
      if (this.#record) connection.idledMs = now - connection.idleSince;
      if (connection.idleUntil > now) return connection;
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
