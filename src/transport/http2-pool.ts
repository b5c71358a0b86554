import { type ClientHttp2Session, connect } from 'node:http2';
import type { Duplex } from 'node:stream';
import { messageOf } from '../base/errors.js';
import type { BackendRequest, Call, Dialer, Peer, ReplySink, Transport } from '../model/transport.js';
import { CONNECTION_WINDOW_BYTES, MAX_HEADER_PAIRS, STREAM_WINDOW } from '../wire/http2-stream.js';
import { Http2Call } from './http2-call.js';
import type { ReplyLimits } from './reply-limits.js';

const IDLE_MS = 30_000;
/** Also the guess until the backend has stated its own limit. */
const MAX_STREAMS = 100;

/** One connection. Calls wait until the backend's SETTINGS show that it speaks HTTP/2, so until then they are unsent. */
class Http2Connection {
  readonly #pool: Http2Pool;
  readonly #calls = new Set<Http2Call>();
  readonly #giveUpDialling: () => void;
  #session: ClientHttp2Session | undefined;
  #ready = false;
  #retired = false;
  #timer: NodeJS.Timeout | undefined;

  constructor(pool: Http2Pool) {
    this.#pool = pool;
    this.#giveUpDialling = pool.dialer.dial(pool.peer, (result) =>
      result instanceof Error ? this.#fail(result) : this.#greet(result),
    );
  }

  get hasRoom(): boolean {
    return this.#calls.size < this.#maxStreams && !this.#session?.closed && !this.#session?.destroyed;
  }

  add(call: Http2Call): void {
    this.#calls.add(call);
    if (!this.#ready) return;
    clearTimeout(this.#timer);
    this.#start(call);
  }

  remove(call: Http2Call): void {
    this.#calls.delete(call);
    if (this.#calls.size > 0) return;
    if (this.#retired || !this.#ready) this.retire();
    else this.#timer = setTimeout(() => this.retire(), IDLE_MS).unref();
  }

  /** Takes no more calls, and closes after the last. */
  retire(): void {
    this.#retired = true;
    this.#pool.open.delete(this);
    if (this.#calls.size > 0) return;
    clearTimeout(this.#timer);
    this.#giveUpDialling();
    setImmediate(() => this.#session?.destroy());
  }

  get #maxStreams(): number {
    return Math.min((this.#ready && this.#session?.remoteSettings?.maxConcurrentStreams) || MAX_STREAMS, MAX_STREAMS);
  }

  #start(call: Http2Call): void {
    call.start(this.#session as ClientHttp2Session, this.#pool.peer.tls ? 'https' : 'http');
  }

  #greet(socket: Duplex): void {
    const { limits } = this.#pool;
    const notHttp2 = (detail: string): Error =>
      new Error(`it did not answer in HTTP/2 (${detail}); is the port's appProtocol right?`);
    const session = connect('http://backend', {
      createConnection: () => socket,
      maxHeaderListPairs: MAX_HEADER_PAIRS,
      maxSendHeaderBlockLength: 2 * limits.maxHeaderBytes,
      maxSessionMemory: 64,
      settings: { ...STREAM_WINDOW, enablePush: false, maxHeaderListSize: limits.maxHeaderBytes },
    });
    this.#session = session;
    this.#timer = setTimeout(() => this.#fail(notHttp2('no settings in time')), limits.connectTimeoutMs);
    session.once('remoteSettings', () => {
      if (session.destroyed) return;
      clearTimeout(this.#timer);
      session.setLocalWindowSize(CONNECTION_WINDOW_BYTES);
      this.#ready = true;
      for (const [i, call] of [...this.#calls].entries()) {
        if (i < this.#maxStreams) this.#start(call);
        else if (this.#calls.delete(call)) this.#pool.place(call, false);
      }
    });
    session.on('goaway', () => this.retire());
    session.on('error', (error) => this.#ready || this.#fail(notHttp2(messageOf(error))));
    session.on('close', () => {
      socket.destroy();
      if (this.#ready) this.retire();
      else this.#fail(notHttp2('the connection closed'));
    });
  }

  #fail(error: Error): void {
    this.retire();
    for (const call of this.#calls) call.fail(error);
  }
}

/** HTTP/2 connections to one peer: one, and more when its streams run out. */
export class Http2Pool implements Transport {
  /** Those that may take more calls. */
  readonly open = new Set<Http2Connection>();
  readonly #connectionOf = new WeakMap<Http2Call, Http2Connection>();

  constructor(
    readonly dialer: Dialer,
    readonly peer: Peer,
    readonly limits: ReplyLimits,
  ) {}

  send(request: BackendRequest, sink: ReplySink, fresh: boolean): Call {
    const call = new Http2Call(request, sink, this.limits, (done) => this.#connectionOf.get(done)?.remove(done));
    this.place(call, fresh);
    return call;
  }

  place(call: Http2Call, fresh: boolean): void {
    const connection = (fresh ? undefined : [...this.open].find(({ hasRoom }) => hasRoom)) ?? new Http2Connection(this);
    this.open.add(connection);
    this.#connectionOf.set(call, connection);
    connection.add(call);
  }

  close(): void {
    for (const connection of this.open) connection.retire();
  }
}
