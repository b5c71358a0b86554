import { type ClientHttp2Session, type ClientHttp2Stream, constants, type IncomingHttpStatusHeader } from 'node:http2';
import type { Scheme } from '../model/route.js';
import { type BackendRequest, type Call, type Fault, isRepeatable, type ReplySink } from '../model/transport.js';
import { endOnlyWhenWhole, sendFields, sendTrailers, withoutPseudoHeaders } from '../wire/http2-stream.js';
import { noReplyInTime, type ReplyLimits } from './reply-limits.js';
import { Upload } from './upload.js';

/** One request on an HTTP/2 connection. It may be made before the connection is ready. */
export class Http2Call implements Call {
  readonly #request: BackendRequest;
  readonly #limits: ReplyLimits;
  readonly #onDone: (call: Http2Call) => void;
  #sink: ReplySink | undefined;
  #stream: ClientHttp2Stream | undefined;
  #upload: Upload | undefined;
  #timer: NodeJS.Timeout | undefined;
  #fault: Fault = 'unsent';
  #headCame = false;
  #trailers: string[] | undefined;

  constructor(request: BackendRequest, sink: ReplySink, limits: ReplyLimits, onDone: (call: Http2Call) => void) {
    this.#request = request;
    this.#sink = sink;
    this.#limits = limits;
    this.#onDone = onDone;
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
    endOnlyWhenWhole(stream);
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
    stream.on('error', (error) => this.fail(error, this.#neverTaken(stream) ? 'unsent' : this.#fault));
    stream.on('close', () => this.fail(new Error(`the HTTP/2 stream was closed with code ${stream.rstCode}`)));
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

  /** The backend declared that it did not act, and no body has been used up. Safe methods are repeated in any case. */
  #neverTaken({ rstCode }: ClientHttp2Stream): boolean {
    const request = this.#request;
    return rstCode === constants.NGHTTP2_REFUSED_STREAM && request.body === undefined && !isRepeatable(request);
  }

  #sendBody(stream: ClientHttp2Stream): void {
    const { body, trailers } = this.#request;
    stream.on('wantTrailers', () => {
      if (!this.#sink) return;
      sendTrailers(stream, trailers?.() ?? []);
      this.#awaitHead();
    });
    if (body === undefined) this.#awaitHead();
    else if (Buffer.isBuffer(body)) stream.end(body);
    else {
      this.#upload = new Upload(body).on('data', (chunk: Buffer) => this.#sink?.onUploaded(chunk.length));
      this.#upload.pipe(stream);
      // A backend that takes no more of the body is being waited for too.
      this.#upload.on('pause', () => this.#awaitHead());
      stream.on('drain', () => clearTimeout(this.#timer));
    }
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
    this.#sink?.onHead(status, '', headers);
    stream.on('end', end).on('data', (chunk: Buffer) => this.#sink?.onData(chunk) === false && stream.pause());
    // gRPC's errors are a head that ends the stream, and clients insist on getting it as one.
    if (headOnly) end();
  }

  /** Returns the sink the first time only. */
  #finish(): ReplySink | undefined {
    const sink = this.#sink;
    if (!sink) return undefined;
    this.#sink = undefined;
    clearTimeout(this.#timer);
    this.#upload?.destroy();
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
