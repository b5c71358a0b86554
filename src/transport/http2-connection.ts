import { type ClientHttp2Session, connect, constants } from 'node:http2';
import type { Duplex } from 'node:stream';
import { codeOf, messageOf } from '../base/errors.js';
import type { Dialer, Peer } from '../model/transport.js';
import { MAX_FIELDS } from '../wire/headers.js';
import { CONNECTION_WINDOW_BYTES, STREAM_WINDOW } from '../wire/http2-stream.js';
import { SessionWatch } from '../wire/http2-watch.js';
import type { Http2Call } from './http2-call.js';
import type { ReplyLimits } from './reply-limits.js';

const IDLE_MS = 30_000;
const CLOSE_MS = 1000;
/** The session is checked more often than a client's, since everybody's calls share this connection. */
const LOOK_EVERY_MS = 500;
/** This is also assumed until the backend has stated its own limit. */
const MAX_STREAMS = 100;
/** Servers built on nghttp2 end a connection, with everybody's calls, after 1,000 quick resets. It is replaced before that. */
const MAX_RESETS = 500;
/** Half of the stream ids that there are. */
const MAX_STREAM_ID = 2 ** 30;

/** The pool, as its connections see it. */
export interface ConnectionOwner {
  readonly dialer: Dialer;
  readonly peer: Peer;
  readonly limits: ReplyLimits;
  /** The connections that may take more calls. */
  readonly open: Set<Http2Connection>;
  /** Finds a connection with room for the call. */
  place(call: Http2Call): void;
}

/** One connection. Calls wait until the backend's SETTINGS show that it speaks HTTP/2, so until then they are unsent. */
export class Http2Connection {
  readonly #pool: ConnectionOwner;
  readonly #calls = new Set<Http2Call>();
  readonly #giveUpDialling: () => void;
  #session: ClientHttp2Session | undefined;
  #socket: Duplex | undefined;
  #resets = 0;
  #ready = false;
  #retired = false;
  #timer: NodeJS.Timeout | undefined;

  constructor(pool: ConnectionOwner) {
    this.#pool = pool;
    this.#giveUpDialling = pool.dialer.dial(pool.peer, (result) =>
      result instanceof Error ? this.#fail(result) : this.#greet(result),
    );
  }

  get ready(): boolean {
    return this.#ready;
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
    if (call.isUnderWay) this.#resets++;
    if (this.#resets >= MAX_RESETS || call.streamId > MAX_STREAM_ID) this.retire();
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
    setImmediate(() => this.#close());
  }

  get #maxStreams(): number {
    return Math.min((this.#ready && this.#session?.remoteSettings?.maxConcurrentStreams) || MAX_STREAMS, MAX_STREAMS);
  }

  #start(call: Http2Call): void {
    const session = this.#session as ClientHttp2Session;
    call.startedAtByte = session.destroyed ? -1 : session.socket.bytesWritten;
    call.start(session, this.#pool.peer.tls ? 'https' : 'http');
  }

  #close(): void {
    const socket = this.#socket;
    this.#session?.destroy();
    if (!socket || socket.destroyed) return;
    // Node waits for its last write to be taken and, after a GOAWAY, for the backend to close. Neither need ever happen.
    clearTimeout(this.#timer);
    this.#timer = setTimeout(() => socket.destroy(), CLOSE_MS).unref();
  }

  #greet(socket: Duplex): void {
    const { limits } = this.#pool;
    const notHttp2 = (detail: string): Error =>
      new Error(`it did not answer in HTTP/2 (${detail}); is the port's appProtocol right?`);
    const session = connect('http://backend', {
      createConnection: () => socket,
      maxHeaderListPairs: MAX_FIELDS,
      maxSendHeaderBlockLength: 2 * limits.maxHeaderBytes,
      maxSessionMemory: 64,
      settings: { ...STREAM_WINDOW, enablePush: false, maxHeaderListSize: limits.maxHeaderBytes },
    });
    this.#session = session;
    this.#socket = socket;
    this.#timer = setTimeout(() => this.#fail(notHttp2('no settings in time')), limits.connectTimeoutMs);
    session.once('remoteSettings', () => {
      if (session.destroyed) return;
      clearTimeout(this.#timer);
      session.setLocalWindowSize(CONNECTION_WINDOW_BYTES);
      this.#ready = true;
      new SessionWatch(session, {
        lookEveryMs: LOOK_EVERY_MS,
        patienceMs: limits.connectTimeoutMs,
        expectsReplies: true,
        // It may only be busy, so the calls that it has keep their own time limits.
        onStalled: () => this.retire(),
        onSilent: () => this.retire(),
        onDead: (reason) => this.#onDead(session, reason),
      });
      for (const [i, call] of [...this.#calls].entries()) {
        if (i < this.#maxStreams) this.#start(call);
        else if (this.#calls.delete(call)) this.#pool.place(call);
      }
    });
    session.on('goaway', (code, lastStreamId) => this.#onGoaway(code, lastStreamId));
    session.on('error', (error) => {
      // Over port-forward, a refusal comes after the connection has been made.
      if (!this.#ready) this.#fail(codeOf(error) === 'ECONNREFUSED' ? error : notHttp2(messageOf(error)));
    });
    session.on('close', () => {
      socket.destroy();
      if (this.#ready) this.retire();
      else this.#fail(notHttp2('the connection closed'));
    });
  }

  #onGoaway(code: number, lastStreamId: number): void {
    const reason = `it sent an HTTP/2 GOAWAY with code ${code}`;
    const orderly = code === constants.NGHTTP2_NO_ERROR;
    this.retire();
    for (const call of this.#calls) {
      if (call.streamId > lastStreamId) call.refuse(orderly && lastStreamId > 0 ? 'recycled' : 'refused', reason);
      // Node would close these streams with the GOAWAY's code, and that may be the one that means "not acted on".
      else if (!orderly) call.fail(new Error(reason));
    }
  }

  #onDead(session: ClientHttp2Session, reason: string): void {
    const { bytesWritten } = session.socket;
    this.retire();
    for (const call of this.#calls) {
      if (call.startedAtByte === bytesWritten) call.refuse('refused', reason);
      else call.fail(new Error(reason));
    }
  }

  #fail(error: Error): void {
    this.retire();
    for (const call of this.#calls) call.fail(error);
  }
}
