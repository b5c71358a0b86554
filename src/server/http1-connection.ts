import type { Duplex } from 'node:stream';
import type { RequestHandler } from '../model/client.js';
import type { GatewayError } from '../model/errors.js';
import { breakOff } from '../wire/reset.js';
import { writeFramed } from '../wire/writing.js';
import { type Connection, closeLingering, DISCARD_MS } from './connection.js';
import { addRequest, type Held } from './held.js';
import type { Http1Client, Http1Host } from './http1-client.js';
import { Http1Intake } from './http1-intake.js';
import { closingReply } from './http1-reply.js';
import { headTimedOut, type ServerLimits } from './refusals.js';
import { SOCKS_VERSION, serveSocks } from './socks.js';

/** While the gateway stops, an idle connection gets this long for a request that may be on its way. */
const LAST_CALL_MS = 100;
/** Past TCP's first window a reply may wait in the kernel, where one stray byte from the client would discard it. */
const DELIVERED_AT_ONCE_BYTES = 14_000;
/** How a client with prior knowledge of HTTP/2 begins: RFC 9113 §3.4. */
const HTTP2_PREFACE = Buffer.from('PRI * HTTP/2.0');
/** A read may be the head of a request, which takes many times its bytes if its fields are tiny. */
const GROWTH_PER_BYTE = 16;
const MAX_GROWTH_BYTES = 512 * 1024;
const NOTHING = Buffer.alloc(0);

type Wait = 'head' | 'end of body' | 'last call';

export interface Http1Options {
  limits: ServerLimits;
  handler: RequestHandler;
  /** Takes over a plain connection that begins with HTTP/2's preface. */
  serveHttp2(connection: Connection): void;
}

/** Speaks HTTP/1.1 on one client's connection: it hands its requests to the pipeline one at a time, and keeps its time. */
export class Http1Connection implements Http1Host {
  readonly connection: Connection;
  readonly #options: Http1Options;
  readonly #intake: Http1Intake;
  /** The request that is being answered. */
  #current: Http1Client | undefined;
  /** A plain connection's first bytes, for as long as they may be HTTP/2's. */
  #firstBytes: Buffer | undefined;
  #paused = false;
  /** It answers nothing more, and is closed or about to be. */
  #finished = false;
  /** Runs only while no request is being answered. */
  #timer: NodeJS.Timeout | undefined;
  #waitingFor: Wait | undefined;

  constructor(connection: Connection, options: Http1Options) {
    this.connection = connection;
    this.#options = options;
    this.#intake = new Http1Intake(this, options.limits, this.#adjustFlow);
    this.#firstBytes = connection.secure ? undefined : NOTHING;
    connection.user = this;
    connection.onClosing = this.#advance;
    connection.onDeadline = () => this.#current?.cut();
    connection.socket
      .on('data', this.#onData)
      .on('end', this.#onEnd)
      .on('drain', this.#onDrain)
      .on('close', this.#onClose);
    this.#waitFor('head');
  }

  addHeld(held: Held): void {
    const { request, unread, unfinishedHeadBytes } = this.#intake;
    held.heap += unfinishedHeadBytes;
    held.queued += unread.length;
    if (request) addRequest(held, request);
  }

  writeLast(client: Http1Client, before: string, chunk: Buffer | undefined, after: string): void {
    const { socket, secure } = this.connection;
    const written = (error?: Error | null): void => void (error || this.#onReplySent());
    // Many clients read the reply only once they have sent their whole body.
    this.#intake.dropBody(client);
    this.#adjustFlow();
    // A plain socket nearly always takes it at once, which saves a callback. TLS never says so at once.
    writeFramed(socket, before, chunk, after, secure ? written : undefined);
    if (secure) return;
    if (socket.writableLength === 0) this.#onReplySent();
    else socket.write(NOTHING, written);
  }

  cut(reset: boolean): void {
    const { socket } = this.connection;
    this.#finish();
    // What has been written in this turn goes out first.
    setImmediate(() => (reset ? breakOff(socket) : socket.destroy()));
  }

  detach(): Duplex {
    return this.#letGo(this.#intake.unread);
  }

  readonly #onData = (chunk: Buffer): void => {
    const { length } = chunk;
    this.connection.noteGrowth(this.#intake.inBody ? length : Math.min(GROWTH_PER_BYTE * length, MAX_GROWTH_BYTES));
    if (this.connection.dropped) return;
    const bytes = this.#firstBytes ? this.#ifHttp1(this.#firstBytes, chunk) : chunk;
    if (bytes === undefined || this.#finished) return;
    this.#intake.read(bytes);
    this.#advance();
    this.#adjustFlow();
  };

  /** A client that stops sending has left: a close and a half-close look the same from here. */
  readonly #onEnd = (): void => {
    const current = this.#current;
    if (this.connection.secure) this.connection.windDown();
    if (this.#finished) return;
    if (current?.replied) {
      current.keepsAlive = false;
    } else if (current) {
      current.listener?.onClientGone();
      current.cut();
    } else {
      this.connection.socket.destroy();
    }
  };

  readonly #onDrain = (): void => this.#current?.onDrain();

  readonly #onClose = (): void => {
    const current = this.#current;
    this.#finish();
    if (!current) return;
    current.gone = true;
    current.onSent?.();
    current.listener?.onClientGone();
  };

  readonly #adjustFlow = (): void => {
    const { isFull } = this.#intake;
    if (isFull === this.#paused) return;
    this.#paused = isFull;
    if (isFull) this.connection.socket.pause();
    else this.connection.socket.resume();
  };

  /** Starts on the next request, if the last is over. A pipelined one may depend on it: RFC 9112 §9.3.2. */
  readonly #advance = (): void => {
    if (this.#current || this.#finished) return;
    const intake = this.#intake;
    const next = intake.request;
    // A handshake is sent whole, so that no 101 can come in the middle of its body.
    if (next && (next.complete || next.upgrade === undefined)) this.#start(next);
    else if (intake.failure) this.#refuse(intake.failure);
    else if (intake.stopped) this.#close(true);
    else if (intake.inBody) this.#waitFor(next ? 'head' : 'end of body');
    else if (this.connection.closing) this.#waitFor('last call');
    else if (intake.inHead) this.#waitFor('head');
    else if (this.#waitingFor === 'end of body') this.#waitFor(undefined);
  };

  #start(client: Http1Client): void {
    this.#waitFor(undefined);
    this.#current = client;
    this.connection.busy++;
    if (client.problem) this.#options.handler.refuse(client, client.problem);
    else this.#options.handler.handle(client);
  }

  /** The kernel has the whole reply. */
  #onReplySent(): void {
    const client = this.#current as Http1Client;
    this.#current = undefined;
    client.onSent?.();
    this.connection.requestEnded();
    if (this.#finished) return;
    if (!client.keepsAlive) {
      this.#close(!client.complete || client.upgrade !== undefined || this.#intake.unread.length > 0);
      return;
    }
    this.#intake.next();
    this.#advance();
    this.#adjustFlow();
  }

  #refuse(error: GatewayError): void {
    this.#options.handler.recordRefusal(this.connection.address, error.code);
    this.connection.socket.write(closingReply(error));
    this.#close(true);
  }

  #close(clientMaySend: boolean): void {
    const { socket, secure } = this.connection;
    this.#finish();
    if (clientMaySend || socket.bytesWritten > DELIVERED_AT_ONCE_BYTES) closeLingering(socket);
    else if (secure) socket.destroySoon();
    else socket.destroy();
  }

  #finish(): void {
    this.#finished = true;
    this.#intake.stop();
    this.#waitFor(undefined);
  }

  /** A wait that is already on keeps its deadline. */
  #waitFor(what: Wait | undefined): void {
    if (what === this.#waitingFor) return;
    const { limits } = this.#options;
    const { socket } = this.connection;
    clearTimeout(this.#timer);
    this.#waitingFor = what;
    if (what === undefined) this.#timer = undefined;
    else if (what === 'head')
      this.#timer = setTimeout(() => this.#refuse(headTimedOut(limits)), limits.headerTimeoutMs);
    else this.#timer = setTimeout(() => socket.destroy(), what === 'last call' ? LAST_CALL_MS : DISCARD_MS);
  }

  /** Returns the bytes so far, once they can be neither SOCKS nor HTTP/2's preface. */
  #ifHttp1(earlier: Buffer, chunk: Buffer): Buffer | undefined {
    const bytes = earlier.length > 0 ? Buffer.concat([earlier, chunk]) : chunk;
    if (bytes[0] === SOCKS_VERSION && this.#options.limits.isForwardProxy && !this.#finished) {
      this.#letGo(bytes);
      serveSocks(this.connection, this.#options.handler, this.#options.limits);
      return undefined;
    }
    const compared = Math.min(bytes.length, HTTP2_PREFACE.length);
    const matches = bytes[0] === HTTP2_PREFACE[0] && bytes.compare(HTTP2_PREFACE, 0, compared, 0, compared) === 0;
    this.#firstBytes = matches ? bytes : undefined;
    if (!matches) return bytes;
    if (compared < HTTP2_PREFACE.length || this.#finished) return undefined;
    this.#letGo(bytes);
    this.#options.serveHttp2(this.connection);
    return undefined;
  }

  /** Nothing on the socket refers to this object afterwards, so a tunnel does not keep it alive. */
  #letGo(unread: Buffer): Duplex {
    const { socket } = this.connection;
    this.#finish();
    this.connection.onClosing = this.connection.onDeadline = undefined;
    if (this.connection.user === this) this.connection.user = undefined;
    socket.off('data', this.#onData).off('end', this.#onEnd).off('drain', this.#onDrain).off('close', this.#onClose);
    socket.pause();
    if (unread.length > 0) socket.unshift(unread);
    return socket;
  }
}
