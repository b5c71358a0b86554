import type { Socket } from 'node:net';
import type { Duplex } from 'node:stream';
import type { Dispatcher } from 'undici';
import type { BackendRequest, Call, Fault, ReplySink } from '../model/transport.js';
import { isNamed } from '../wire/headers.js';
import { type Expectation, markSoleUser } from '../wire/read-buffers.js';
import { DISGUISED_CONTINUE } from './http1-socket.js';
import { noReplyInTime, type ReplyLimits } from './reply-limits.js';
import { Upload } from './upload.js';

/** What a call needs of the connection that carries it. */
export interface BackendConnection {
  readonly socket: Socket | undefined;
  readonly expecting: Expectation;
  /** Takes the connection back for another call. */
  release(): void;
  /** Closes the connection, or stops making it. */
  discard(): void;
  /** Gives up the socket, which has become a tunnel. */
  detach(): void;
  /** Puts an error in words that name the limit's flag. */
  explain(error: Error): Error;
}

/** A head nearly always came in one read, and then one conversion serves for all its names and values. */
function strings(raw: readonly (Buffer | string)[] | null): string[] {
  const parts = (raw ?? []) as Buffer[];
  const [first, last] = [parts[0], parts.at(-1)];
  if (!first || !last) return [];
  const { buffer, byteOffset: start } = first;
  const span = last.byteOffset + last.length - start;
  const whole =
    last.buffer === buffer && span > 0 && span <= 4096 ? Buffer.from(buffer, start, span).toString('latin1') : '';
  return parts.map((part) => {
    const from = part.byteOffset - start;
    return part.buffer === buffer && from >= 0 && from + part.length <= whole.length
      ? whole.slice(from, from + part.length)
      : part.toString('latin1');
  });
}

/**
 * One request on an HTTP/1.1 connection. It implements undici's `onHeaders` family of callbacks, which hand
 * over raw headers; the `onResponseStart` family would also build an object of them for each reply.
 */
export class Http1Call implements Call, Dispatcher.DispatchHandler {
  readonly #connection: BackendConnection;
  readonly #method: string;
  #sink: ReplySink | undefined;
  /** What a failure would mean at this point. */
  #fault: Fault = 'unsent';
  #resume: (() => void) | undefined;
  /** Body bytes still to come, or -1 if no length was given. */
  #remaining = -1;
  #endsWithConnection = false;
  #lastChunk: Buffer | undefined;
  #dispatching = false;
  #requestSent = false;
  /** As counted by `checkWait`. Undefined until it first looks, so that the wait is never cut short. */
  #waitedMs: number | undefined;

  constructor(connection: BackendConnection, method: string, sink: ReplySink) {
    this.#connection = connection;
    this.#method = method;
    this.#sink = sink;
  }

  dispatch(client: Dispatcher, request: BackendRequest, closeAfter: boolean): void {
    const { method, body, length, upgrade } = request;
    const headers = [...request.headers, 'host', request.host];
    if (length !== undefined) headers.push('content-length', length);
    this.#dispatching = true;
    client.dispatch(
      {
        method,
        path: request.target,
        headers,
        body: body === undefined || Buffer.isBuffer(body) ? body : new Upload(body),
        upgrade,
        // Left to itself, undici closes the connection after a HEAD.
        reset: closeAfter || (method === 'HEAD' ? false : undefined),
      },
      this,
    );
    this.#dispatching = false;
  }

  resume(): void {
    if (this.#sink) this.#resume?.();
  }

  abort(): void {
    if (this.#finish()) this.#connection.discard();
  }

  /** The backend is being waited for once it has the whole request, or while it takes no more of the body. */
  checkWait(elapsedMs: number, limits: ReplyLimits): void {
    const waiting = !this.#resume && (this.#requestSent || this.#connection.socket?.writableNeedDrain);
    this.#waitedMs = waiting ? (this.#waitedMs ?? -elapsedMs) + elapsedMs : undefined;
    if ((this.#waitedMs ?? 0) < limits.firstByteTimeoutMs) return;
    this.#fault = 'timeout';
    this.onError(noReplyInTime(limits));
  }

  onRequestSent(): void {
    this.#requestSent = true;
  }

  onConnect(): void {
    this.#fault = 'unanswered';
    this.#sink?.onSent();
  }

  onBodySent(chunk: unknown): void {
    this.#waitedMs = undefined;
    this.#sink?.onUploaded((chunk as Buffer).length);
  }

  onResponseStarted(): void {
    this.#fault = 'reply';
  }

  onHeaders(status: number, raw: Buffer[], resume: () => void, reason: string): boolean {
    const headers = strings(raw);
    if (status === 101 || status < 100) return this.#refuse(`the reply's status is ${status}, with no upgrade agreed`);
    if (status < 200) {
      if (status !== DISGUISED_CONTINUE) this.#sink?.onInterim(status, reason, headers);
      return true;
    }
    let coding: string | undefined;
    for (let i = 0; i < headers.length; i += 2) {
      const name = headers[i] as string;
      if (isNamed(name, 'content-length')) this.#remaining = Number(headers[i + 1]);
      else if (isNamed(name, 'transfer-encoding')) coding = coding ? `${coding}, ${headers[i + 1]}` : headers[i + 1];
    }
    if (coding !== undefined && !isNamed(coding.trim(), 'chunked')) {
      return this.#refuse(`the reply has the transfer coding "${coding}", which was not offered`);
    }
    if (status === 204 || status === 304 || this.#method === 'HEAD') this.#remaining = 0;
    this.#endsWithConnection = coding === undefined && this.#remaining < 0;
    this.#resume = resume;
    this.#sink?.onHead(status, reason, headers);
    return true;
  }

  onData(chunk: Buffer): boolean {
    // After a pause llhttp reports an empty chunk; pausing on that again would never end.
    if (chunk.length === 0 || this.#remaining === 0) return true;
    if (this.#remaining > 0) {
      this.#remaining -= chunk.length;
      this.#connection.expecting.bytes = this.#remaining;
      // A body with a length has no framing, so a read that begins with it holds nothing else.
      markSoleUser(chunk);
      if (this.#remaining === 0) {
        this.#lastChunk = chunk;
        return true;
      }
    }
    return this.#sink?.onData(chunk) ?? true;
  }

  onComplete(trailers: string[] | null): void {
    // undici takes a reset for the end of such a body, but only an orderly close says that it is whole.
    const reset = this.#endsWithConnection && this.#connection.socket?.errored;
    if (reset) {
      this.onError(reset);
      return;
    }
    const sink = this.#finish();
    if (!sink) return;
    this.#connection.release();
    sink.onEnd(this.#lastChunk, trailers?.length ? strings(trailers) : undefined);
  }

  onUpgrade(_status: number, raw: Buffer[] | string[] | null, socket: Duplex): void {
    const sink = this.#finish();
    this.#connection.detach();
    if (sink) sink.onUpgrade(strings(raw), socket as Socket);
    else socket.destroy();
  }

  onError(error: Error): void {
    if (this.#dispatching) {
      process.nextTick(() => this.onError(error));
      return;
    }
    const sink = this.#finish();
    if (!sink) return;
    this.#connection.discard();
    // The reply is whole. undici still waits for a body when a 304 or 204 states a length.
    if (this.#remaining === 0 && this.#resume) sink.onEnd(this.#lastChunk, undefined);
    else sink.onError(this.#faultOf(error), this.#connection.explain(error));
  }

  #faultOf(error: Error): Fault {
    return error.name === 'HTTPParserError' ? 'reply' : this.#fault;
  }

  #refuse(problem: string): true {
    this.onError(new Error(problem));
    return true;
  }

  /** Returns the sink the first time only. */
  #finish(): ReplySink | undefined {
    const sink = this.#sink;
    this.#sink = undefined;
    return sink;
  }
}
