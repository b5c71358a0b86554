import { type IncomingHttpHeaders, type ServerResponse, validateHeaderValue } from 'node:http';
import type { Http2ServerResponse } from 'node:http2';
import type { Readable } from 'node:stream';
import { clientNetwork, unmapped } from '../base/address.js';
import type { Mounted } from '../model/caller.js';
import type { Client, ClientConnection, ClientListener, ReplyHead } from '../model/client.js';
import { GatewayError } from '../model/errors.js';
import { SANDBOX_POLICY } from '../model/own-headers.js';
import { byName, headerValue, isNamed, type RawHeaders } from '../wire/headers.js';
import { gatheredBytes } from '../wire/http2-backlog.js';
import { endOnlyWhenWhole, fieldsOf } from '../wire/http2-stream.js';
import { breakOff } from '../wire/reset.js';
import { type Batched, writeWithBatch } from '../wire/writing.js';
import { addRequest, addUnsent, type Held, type Holder, headBytes } from './held.js';
import { VALID_REASON } from './http1-reply.js';
import { headOf } from './http1-request.js';
import { hasBody, headersOf, hostOf, type NodeRequest } from './mounted-request.js';
import { methodProblem } from './refusals.js';

export type NodeResponse = ServerResponse | Http2ServerResponse;

const NOTHING = Buffer.alloc(0);
const EARLY_HINTS = 103;
/** These reply headers are added to the app's own, as is a sandbox's policy. Any other replaces the app's. */
const ADDS_UP = /^(?:set-cookie|vary|link)$/i;
const POLICY = 'content-security-policy';
const LOST_SANDBOX =
  'slashgate cut a reply off, because middleware replaced the Content-Security-Policy that sandboxes it';
const BODY_TAKEN =
  "the request's body has already been read, most likely by a body parser such as express.json() or a preParsing hook; mount the gateway before it";

let hasWarnedOfLostSandbox = false;

function pairsOf(headers: RawHeaders): [string, string][] {
  return headers.flatMap((name, i): [string, string][] => (i % 2 === 0 ? [[name, headers[i + 1] as string]] : []));
}

/** Node's HTTP/2 throws, and only when it writes, if some names are repeated. */
function withRepeatsJoined(headers: RawHeaders): RawHeaders {
  return Object.entries(fieldsOf(headers, true)).flatMap(([name, values]) =>
    [values].flat().flatMap((value) => [name, `${value}`]),
  );
}

/** The adapter for a request and response of `node:http`, or of `node:http2`'s look-alikes. */
export class MountedClient implements Client, Batched, Holder {
  readonly method: string;
  readonly host: string;
  readonly rawHeaders: RawHeaders;
  readonly headers: IncomingHttpHeaders;
  readonly address: string;
  readonly secure: boolean;
  readonly http2: boolean;
  readonly upgrade = undefined;
  readonly length: string | undefined;
  readonly body: Readable | undefined;
  /** Why it is refused without being handled. */
  readonly problem: GatewayError | undefined;
  gone = false;
  listener: ClientListener | undefined;
  readonly #request: NodeRequest;
  /** It may be HTTP/2's response, which has every member that is used here. */
  readonly #response: ServerResponse;
  #headIsHeld = false;
  #replyHasBody = true;
  #dropped = false;
  #forwardedFor: string | undefined;
  #resume: (() => void) | undefined;
  #onSent: (() => void) | undefined;

  constructor(
    request: NodeRequest,
    response: NodeResponse,
    readonly url: string,
    readonly mounted: Mounted,
    readonly connection: ClientConnection,
  ) {
    this.#request = request;
    this.#response = response as ServerResponse;
    this.method = request.method ?? '';
    this.host = hostOf(request);
    const { headers, problem } = headersOf(request);
    this.rawHeaders = headers;
    this.problem = problem;
    this.headers = byName(this.rawHeaders);
    this.address = unmapped(request.socket.remoteAddress ?? '');
    this.secure = 'encrypted' in request.socket;
    this.http2 = request.httpVersionMajor === 2;
    this.length = this.headers['content-length'] && `${Number(this.headers['content-length'])}`;
    this.problem ??= this.http2
      ? methodProblem(this.method)
      : headOf(`${this.method} ${url} HTTP/${request.httpVersion}\r\n`, this.rawHeaders).problem;
    if (hasBody(request, this.rawHeaders)) {
      if (request.readableDidRead) this.problem ??= new GatewayError('InternalError', BODY_TAKEN);
      else if (!request.readableEnded) this.body = request.pause();
      if ('stream' in request) endOnlyWhenWhole(request.stream);
    }
    this.#response.on('drain', () => {
      const resume = this.#resume;
      this.#resume = undefined;
      resume?.();
    });
  }

  /** The response has closed, or its connection has. */
  onClose(): void {
    this.gone = true;
    this.#onSent?.();
    this.#onSent = undefined;
    this.listener?.onClientGone();
  }

  /** The app's server has its own idle timeout, so there is none to lift. */
  get http10(): boolean {
    return this.#request.httpVersion === '1.0';
  }

  markProxied(forwardedFor: string | undefined): void {
    this.#forwardedFor = forwardedFor;
  }

  get client(): string {
    return clientNetwork(this.#forwardedFor ?? this.address);
  }

  addHeld(held: Held): void {
    if (this.#dropped) return;
    addRequest(held, this);
    held.heap += headBytes(this.#request.rawHeaders);
    addUnsent(held, this.#response.writableLength, this.#resume !== undefined);
    if ('stream' in this.#request) held.queued += gatheredBytes(this.#request.stream);
  }

  drop(): void {
    this.#dropped = true;
    this.cut();
  }

  /** The app's server has already sent `100 Continue`. */
  inviteBody(): void {}

  trailers(): RawHeaders {
    return this.#request.rawTrailers;
  }

  /** Node cannot send an arbitrary 1xx, so only Early Hints pass. */
  sendInterim({ status, headers }: ReplyHead): void {
    const link = headerValue(headers, 'link');
    if (status !== EARLY_HINTS || !link || this.#request.httpVersion === '1.0') return;
    try {
      this.#response.writeEarlyHints({ link: link.split(/,\s*(?=<)/) });
    } catch {
      // Node's idea of a link is narrower than the standard's, and a hint may be lost.
    }
  }

  sendHead({ status, reason, headers, upgrade }: ReplyHead): void {
    const response = this.#response;
    if (this.gone || response.headersSent) return;
    if (this.http2 && status > 599) throw new Error(`HTTP/2 cannot carry the status ${status}`);
    this.#replyHasBody = this.method !== 'HEAD' && status !== 204 && status !== 304;
    const mayHaveTrailers = this.#replyHasBody && this.#request.httpVersion !== '1.0';
    // HTTP/2 can have trailers beside a length. In HTTP/1.1 they need chunks, which rule the length out.
    const needsChunks = mayHaveTrailers && !this.http2 && headerValue(headers, 'trailer') !== undefined;
    const length = needsChunks ? undefined : headerValue(headers, 'content-length');
    const pairs = pairsOf(this.http2 ? withRepeatsJoined(headers) : headers).filter(
      ([name]) => !isNamed(name, 'content-length') && (mayHaveTrailers || !isNamed(name, 'trailer')),
    );
    for (const [name, value] of pairs) validateHeaderValue(name, value);
    const isSandboxed = headers.includes(SANDBOX_POLICY);
    const addsUp = (name: string): boolean => ADDS_UP.test(name) || (isSandboxed && isNamed(name, POLICY));
    for (const [name] of pairs) if (!addsUp(name)) response.removeHeader(name);
    for (const [name, value] of pairs) response.appendHeader(name, value);
    if (upgrade !== undefined && !this.http2) response.setHeader('Upgrade', upgrade).setHeader('Connection', 'Upgrade');
    // Node would keep the connection, and wait for the rest of a body that has just timed out.
    if (status === 408 && !this.http2 && !this.#request.complete) response.setHeader('Connection', 'close');
    // Last, since Node garbles a Content-Disposition beyond ASCII that comes after it.
    if (length !== undefined) response.setHeader('Content-Length', length);
    response.statusCode = status;
    if (!this.http2 && VALID_REASON.test(reason)) response.statusMessage = reason;
    // Left to `end`, the head would be built with a length known, and garbled in the same way.
    if (!this.http2) response.writeHead(status);
    else if (isSandboxed) this.#writeHttp2Head(status);
    if (isSandboxed && !this.#keptSandbox()) return;
    this.#headIsHeld = true;
    writeWithBatch(this);
  }

  /** Node would leave it to the first write, after the sandbox has been checked. */
  #writeHttp2Head(status: number): void {
    try {
      this.#response.writeHead(status);
    } catch {
      this.cut();
    }
  }

  /** Middleware can still change the head from inside `writeHead`. If the sandbox is gone, no body is sent. */
  #keptSandbox(): boolean {
    if (`${this.#response.getHeader(POLICY)}`.includes(SANDBOX_POLICY)) return true;
    if (!hasWarnedOfLostSandbox) process.emitWarning(LOST_SANDBOX);
    hasWarnedOfLostSandbox = true;
    this.gone = true;
    this.#response.destroy(this.http2 ? new Error('the reply was cut off') : undefined);
    return false;
  }

  /** Not `flushHeaders`, which on Node 20 would encode a header's bytes as UTF-8. */
  writeHeld(): void {
    if (this.#headIsHeld && this.#replyHasBody) this.write(NOTHING);
  }

  write(chunk: Buffer): boolean {
    if (!this.#replyHasBody || this.#isOver) return true;
    this.#headIsHeld = false;
    try {
      return this.#response.write(chunk);
    } catch {
      // Node's HTTP/2 checks the head only now.
      this.cut();
      return true;
    }
  }

  whenDrained(resume: () => void): void {
    this.#resume = resume;
  }

  end(chunk: Buffer | undefined, trailers?: RawHeaders): void {
    const response = this.#response;
    // Many clients read the reply only once they have sent their whole body.
    this.#request.resume();
    if (trailers || (chunk && !response.hasHeader('content-length'))) this.writeHeld();
    this.#headIsHeld = false;
    if (this.#isOver) return;
    try {
      if (trailers) response.addTrailers(this.http2 ? fieldsOf(trailers, true) : pairsOf(trailers));
      if (chunk && this.#replyHasBody) response.end(chunk);
      else response.end();
    } catch {
      this.cut();
    }
  }

  whenSent(then: () => void): void {
    if (this.gone) then();
    else this.#onSent = then;
  }

  cut(): void {
    this.writeHeld();
    const { socket, httpVersion } = this.#request;
    // What has been written in this turn goes out first. To HTTP/1.0, a plain close would look like the reply's end.
    setImmediate(() => {
      if (httpVersion === '1.0') breakOff(socket);
      else this.#response.destroy(this.http2 ? new Error('the reply was cut off') : undefined);
    });
  }

  /** The app may have answered by itself, as on a timeout of its own. */
  get #isOver(): boolean {
    return this.gone || this.#response.writableEnded;
  }
}
