import { type ClientHttp2Session, type ClientHttp2Stream, constants, type IncomingHttpStatusHeader } from 'node:http2';
import { formatBytes } from '../base/units.js';
import type { Scheme } from '../model/route.js';
import { type BackendRequest, type Call, type Fault, MAX_KEPT_BYTES, type ReplySink } from '../model/transport.js';
import { endOnlyWhenWhole, sendFields, sendTrailers, withoutPseudoHeaders } from '../wire/http2-stream.js';
import { Http2Upload, type UploadListener } from './http2-upload.js';
import { noReplyInTime, type ReplyLimits } from './reply-limits.js';

/** One request on an HTTP/2 connection. It may be made before the connection is ready. */
export class Http2Call implements Call, UploadListener {
  /** How much its connection had written when it was started. If that has not grown, it never left. */
  startedAtByte = -1;
  readonly #request: BackendRequest;
  readonly #limits: ReplyLimits;
  readonly #onDone: (call: Http2Call) => void;
  #sink: ReplySink | undefined;
  #stream: ClientHttp2Stream | undefined;
  #upload: Http2Upload | undefined;
  #timer: NodeJS.Timeout | undefined;
  #fault: Fault = 'unsent';
  #headCame = false;
  #replyIsWhole = false;
  #trailers: string[] | undefined;

  constructor(request: BackendRequest, sink: ReplySink, limits: ReplyLimits, onDone: (call: Http2Call) => void) {
    this.#request = request;
    this.#sink = sink;
    this.#limits = limits;
    this.#onDone = onDone;
  }

  /** 0 until it is started. */
  get streamId(): number {
    return this.#stream?.id ?? 0;
  }

  /** Whether ending it now takes a reset. */
  get isUnderWay(): boolean {
    return this.#stream?.closed === false && !(this.#replyIsWhole && this.#stream.writableEnded);
  }

  start(session: ClientHttp2Session, scheme: Scheme): void {
    const { method, target, host, headers, body, length } = this.#request;
    const pseudo = {
      ':method': method,
      ':path': target,
      ':authority': host,
      ':scheme': scheme,
      'content-length': length,
    };
    const options = { endStream: body === undefined, waitForTrailers: body !== undefined };
    let stream: ClientHttp2Stream;
    try {
      stream = sendFields(headers, pseudo, (fields) => session.request(fields, options));
    } catch (error) {
      process.nextTick(() => this.fail(error as Error));
      return;
    }
    this.#stream = stream;
    this.#fault = 'unanswered';
    this.#sink?.onSent();
    endOnlyWhenWhole(stream, () => {
      // Node drops what is unread when the connection closes, as it now may. At most one window of it is left.
      this.#replyIsWhole = true;
      if (this.#headCame) stream.resume();
    });
    // Node passes the raw headers as a last argument that its typings leave out.
    stream.on('headers', (head: IncomingHttpStatusHeader, _flags: number, raw: string[] = []) => {
      this.#fault = 'reply';
      this.#sink?.onInterim(head[':status'] ?? 0, '', withoutPseudoHeaders(raw));
    });
    stream.on('response', (head, flags, raw: string[] = []) =>
      this.#onResponse(stream, head[':status'] ?? 0, flags, raw),
    );
    stream.on('trailers', (_fields, _flags, raw: string[] = []) => {
      this.#trailers = raw;
    });
    stream.on('error', (error) => {
      if (stream.rstCode === constants.NGHTTP2_REFUSED_STREAM) this.refuse('refused', 'it refused the HTTP/2 stream');
      else this.fail(error);
    });
    stream.on('close', () => {
      if (this.#sink) this.fail(new Error(`the HTTP/2 stream was closed with code ${stream.rstCode}`));
    });
    this.#sendBody(stream);
  }

  resume(): void {
    this.#stream?.resume();
  }

  abort(): void {
    this.#finish();
  }

  fail(cause: Error, fault = this.#fault): void {
    this.#finish()?.onError(fault, cause);
  }

  /** The backend has not acted on the request. That is not believed of one that has begun to answer. */
  refuse(fault: 'refused' | 'recycled', reason: string): void {
    if (!this.#sink) return;
    if (this.#fault === 'reply') this.fail(new Error(reason));
    else if (this.#upload?.kept.takeBack() === false)
      this.fail(new Error(`${reason}, after more than ${formatBytes(MAX_KEPT_BYTES)} of the body`), 'refusedTooLate');
    else this.fail(new Error(reason), fault);
  }

  onUploaded(bytes: number): void {
    this.#sink?.onUploaded(bytes);
  }

  /** A backend that takes no more of the body is being waited for too. */
  onUploadStalled(stalled: boolean): void {
    if (stalled) this.#awaitHead();
    else clearTimeout(this.#timer);
  }

  #sendBody(stream: ClientHttp2Stream): void {
    const { body, trailers } = this.#request;
    stream.on('wantTrailers', () => {
      if (!this.#sink) return;
      sendTrailers(stream, trailers?.() ?? []);
      this.#awaitHead();
    });
    // A stream's own time starts when it stalls or ends.
    if (body === undefined || Buffer.isBuffer(body)) this.#awaitHead();
    if (body === undefined || !this.#sink) return;
    this.#upload = new Http2Upload(body);
    this.#upload.sendTo(stream, this);
  }

  #awaitHead(): void {
    const { firstByteTimeoutMs } = this.#limits;
    if (firstByteTimeoutMs === 0 || this.#headCame || !this.#sink) return;
    clearTimeout(this.#timer);
    this.#timer = setTimeout(() => this.fail(noReplyInTime(this.#limits), 'timeout'), firstByteTimeoutMs);
  }

  #onResponse(stream: ClientHttp2Stream, status: number, flags: number, raw: string[]): void {
    const headers = withoutPseudoHeaders(raw);
    const headOnly = (flags & constants.NGHTTP2_FLAG_END_STREAM) !== 0;
    const end = (): void => this.#finish()?.onEnd(undefined, this.#trailers);
    clearTimeout(this.#timer);
    this.#headCame = true;
    this.#fault = 'reply';
    this.#upload?.kept.forget();
    this.#sink?.onHead(status, '', headers);
    stream.on('end', end).on('data', (chunk: Buffer) => {
      if (this.#sink?.onData(chunk) === false && !this.#replyIsWhole) stream.pause();
    });
    // gRPC's errors are a head that ends the stream, and clients insist on getting it as one.
    if (headOnly) end();
  }

  /** Returns the sink the first time only. */
  #finish(): ReplySink | undefined {
    const sink = this.#sink;
    if (!sink) return undefined;
    this.#sink = undefined;
    clearTimeout(this.#timer);
    this.#upload?.stop();
    const stream = this.#stream;
    // A reset for a stream that is about to close by itself would count against the backend's limit on resets.
    if (stream)
      setImmediate(() =>
        stream.closed || stream.destroyed ? stream.resume() : stream.resume().close(constants.NGHTTP2_CANCEL),
      );
    this.#onDone(this);
    return sink;
  }
}
