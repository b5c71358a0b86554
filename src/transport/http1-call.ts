import { codeOf } from '../base/errors.js';
import type { BackendRequest, Call, Fault, ReplySink } from '../model/transport.js';
import type { BodyReader } from '../wire/body-reader.js';
import { TooLarge, WireError } from '../wire/llhttp.js';
import { type Batched, hasRoom, writeFramed, writeWithBatch } from '../wire/writing.js';
import type { BackendConnection, ConnectionUser } from './http1-connection.js';
import { BackendReply, explainHead } from './http1-reply.js';
import { Http1Upload, requestHead, TAKES_BODY, type UploadListener } from './http1-upload.js';
import type { KeptBody } from './kept-body.js';
import { headTooLarge, noReplyInTime, type ReplyLimits } from './reply-limits.js';

/** What a call needs of its pool. */
export interface CallHost {
  readonly limits: ReplyLimits;
  /** Each connection carries one request. */
  readonly once: boolean;
  /** A new connection may fail with `ECONNREFUSED` after the request has been written, as a port-forward does. */
  readonly refusesLate: boolean;
  /** Calls back once, later. The function returned gives up the attempt. */
  connect(call: Http1Call, done: (result: BackendConnection | Error) => void): () => void;
  release(connection: BackendConnection, reply: BackendReply): void;
}

/** One request on an HTTP/1.1 connection, and its reply. */
export class Http1Call implements Call, ConnectionUser, UploadListener, Batched {
  readonly #host: CallHost;
  readonly #request: BackendRequest;
  /** Undefined once the call is over. */
  #sink: ReplySink | undefined;
  #connection: BackendConnection | undefined;
  #giveUpDialling: (() => void) | undefined;
  /** What a failure would mean at this point. */
  #fault: Fault = 'unsent';
  /** Set while a streamed body is going out. */
  #upload: Http1Upload | undefined;
  #kept: KeptBody | undefined;
  /** The final reply, once its head has come. */
  #reply: BackendReply | undefined;
  #body: BodyReader | undefined;
  /** Something has happened after which the connection must not be used again. */
  #spoiled = false;
  /** As counted by `look`. Undefined until it first looks, so that the wait is never cut short. */
  #waitedMs: number | undefined;

  constructor(host: CallHost, request: BackendRequest, sink: ReplySink) {
    this.#host = host;
    this.#request = request;
    this.#sink = sink;
  }

  /** Sends the request on a connection that was idle, at the end of this turn of the event loop. */
  reuse(connection: BackendConnection): void {
    this.#giveUpDialling?.();
    this.#giveUpDialling = undefined;
    this.#take(connection);
    writeWithBatch(this);
  }

  dial(): void {
    this.#connection = undefined;
    this.#giveUpDialling = this.#host.connect(this, (result) => {
      this.#giveUpDialling = undefined;
      if (result instanceof Error) {
        this.#fail(result);
        return;
      }
      this.#take(result);
      this.#write(this.#host.refusesLate);
    });
  }

  writeHeld(): void {
    this.#write(false);
  }

  #write(mayBeRefused: boolean): void {
    const stream = this.#connection?.stream;
    if (!stream || this.#fault !== 'unsent') return;
    const request = this.#request;
    const { body } = request;
    const whole = Buffer.isBuffer(body) ? body : undefined;
    this.#fault = 'unanswered';
    // A backend that ignores a body where it expects none would read that body as the next request.
    this.#spoiled = request.upgrade !== undefined || (body !== undefined && !TAKES_BODY.has(request.method));
    writeFramed(stream, requestHead(request, this.#host.once), whole, '');
    if (body !== undefined && !Buffer.isBuffer(body)) {
      this.#upload = new Http1Upload(request, body, stream, this, mayBeRefused);
      this.#kept = this.#upload.kept;
    }
    this.#sink?.onSent();
    if (whole) this.onUploaded(whole.length);
  }

  resume(): void {
    this.#connection?.stream.resume();
  }

  abort(): void {
    if (this.#sink) this.#finish();
  }

  onUploaded(bytes: number): void {
    this.#waitedMs = undefined;
    this.#sink?.onUploaded(bytes);
  }

  onUploadEnd(): void {
    this.#upload = undefined;
  }

  /** The backend is being waited for once it has the whole request, or while it takes no more of the body. */
  look(elapsedMs: number): void {
    const { limits } = this.#host;
    const stream = this.#connection?.stream;
    const waiting = stream !== undefined && !this.#reply && (!this.#upload || !hasRoom(stream));
    this.#waitedMs = waiting ? (this.#waitedMs ?? -elapsedMs) + elapsedMs : undefined;
    if ((this.#waitedMs ?? 0) < limits.firstByteTimeoutMs) return;
    this.#fault = 'timeout';
    this.#fail(noReplyInTime(limits));
  }

  onBytes(bytes: Buffer, connection: BackendConnection): void {
    if (this.#fault === 'unsent') {
      // Bytes that come before the request has been written cannot be its reply.
      connection.close();
      this.dial();
      return;
    }
    this.#fault = 'reply';
    let at = 0;
    while (this.#sink && at < bytes.length) {
      at = this.#body ? this.#readBody(this.#body, bytes, at) : this.#readHead(connection, bytes, at);
    }
  }

  onClosed(error: Error | undefined): void {
    if (this.#fault === 'unsent') this.dial();
    else if (this.#fault === 'unanswered' && codeOf(error) === 'ECONNREFUSED') this.#onRefused(error as Error);
    else if (!error && this.#reply?.endsWithConnection) this.#finish()?.onEnd(undefined, undefined);
    else this.#fail(error ?? new Error(this.#fault === 'reply' ? 'it ended too early' : 'other side closed'));
  }

  #onRefused(error: Error): void {
    this.#fault = this.#kept?.takeBack() === false ? 'refusedTooLate' : 'unsent';
    this.#fail(error);
  }

  #take(connection: BackendConnection): void {
    this.#connection = connection;
    connection.user = this;
  }

  /** Returns the index after what it has dealt with. */
  #readHead(connection: BackendConnection, bytes: Buffer, start: number): number {
    const { heads } = connection;
    const { limits } = this.#host;
    let end: number;
    let reply: BackendReply;
    try {
      end = heads.read(bytes, start, limits.maxHeaderBytes);
      if (end < 0) return bytes.length;
      reply = new BackendReply(heads);
      heads.forget();
    } catch (error) {
      if (!(error instanceof WireError)) throw error;
      this.#fail(explainHead(error, heads.text, limits));
      return bytes.length;
    }
    const { status, reason, headers } = reply;
    if (reply.idleMs === 0) this.#spoiled = true;
    if (status === 101) this.#switch(connection, reply, bytes.subarray(end));
    else if (status >= 200) this.#onFinalHead(reply, end < bytes.length);
    // The gateway has answered the client's `Expect` itself.
    else if (status > 100) this.#sink?.onInterim(status, reason, headers);
    return end;
  }

  #onFinalHead(reply: BackendReply, moreBytes: boolean): void {
    this.#reply = reply;
    this.#body = reply.bodyReader(this.#request.method, this.#host.limits.maxHeaderBytes);
    this.#sink?.onHead(reply.status, reply.reason, reply.headers);
    if (!this.#body) this.#complete(undefined, moreBytes);
  }

  #switch(connection: BackendConnection, { headers }: BackendReply, early: Buffer): void {
    if (this.#request.upgrade === undefined) {
      this.#fail(new Error("the reply's status is 101, with no upgrade asked for"));
      return;
    }
    this.#connection = undefined;
    const stream = connection.detach();
    if (early.length > 0) stream.unshift(early);
    this.#finish()?.onUpgrade(headers, stream);
  }

  #readBody(body: BodyReader, bytes: Buffer, start: number): number {
    let end: number;
    try {
      end = body.read(bytes, start);
    } catch (error) {
      if (!(error instanceof WireError)) throw error;
      this.#fail(error instanceof TooLarge ? headTooLarge(error, this.#host.limits) : error);
      return bytes.length;
    }
    if (body.done) this.#complete(body, end < bytes.length);
    else if (body.chunk && this.#sink?.onData(body.chunk) === false) this.#connection?.stream.pause();
    return end;
  }

  #complete(body: BodyReader | undefined, strayBytes: boolean): void {
    const reusable = !this.#spoiled && !strayBytes && !body?.sloppy && !this.#upload;
    this.#finish(reusable)?.onEnd(body?.chunk, body?.trailers);
  }

  #fail(cause: Error): void {
    this.#finish()?.onError(this.#fault, cause);
  }

  /** Lets go of the connection, which is closed unless it is `reusable`. Returns the sink the first time only. */
  #finish(reusable = false): ReplySink | undefined {
    const [sink, connection] = [this.#sink, this.#connection];
    this.#sink = this.#connection = undefined;
    this.#giveUpDialling?.();
    this.#upload?.stop();
    this.#body?.close();
    if (connection && reusable) this.#host.release(connection, this.#reply as BackendReply);
    else connection?.close();
    return sink;
  }
}
