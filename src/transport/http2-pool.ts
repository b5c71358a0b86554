import { RateLimit } from '../base/rate-limit.js';
import type { BackendRequest, Call, Dialer, Peer, ReplySink, Transport } from '../model/transport.js';
import { Http2Call } from './http2-call.js';
import { type ConnectionOwner, Http2Connection } from './http2-connection.js';
import type { ReplyLimits } from './reply-limits.js';

/** One failure can hit hundreds of calls, and a backend can refuse every one. They share the new connections. */
const RENEWALS_PER_SECOND = 1;

/** HTTP/2 connections to one peer: one, and more when its streams run out. */
export class Http2Pool implements Transport, ConnectionOwner {
  readonly open = new Set<Http2Connection>();
  readonly #connectionOf = new WeakMap<Http2Call, Http2Connection>();
  readonly #renewals = new RateLimit(RENEWALS_PER_SECOND);

  constructor(
    readonly dialer: Dialer,
    readonly peer: Peer,
    readonly limits: ReplyLimits,
  ) {}

  send(request: BackendRequest, sink: ReplySink, fresh: boolean): Call {
    const call = new Http2Call(request, sink, this.limits, (done) => this.#connectionOf.get(done)?.remove(done));
    if (fresh) this.#renew();
    this.place(call);
    return call;
  }

  place(call: Http2Call): void {
    const connection = [...this.open].find(({ hasRoom }) => hasRoom) ?? new Http2Connection(this);
    this.open.add(connection);
    this.#connectionOf.set(call, connection);
    connection.add(call);
  }

  close(): void {
    for (const connection of this.open) connection.retire();
  }

  #renew(): void {
    const used = [...this.open].filter(({ ready }) => ready);
    if (used.length > 0 && this.#renewals.take(1)) for (const connection of used) connection.retire();
  }
}
