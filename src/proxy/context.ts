import type { Shares } from '../base/shares.js';
import type { Admission, ClientOrigin, PublicAccess } from '../model/caller.js';
import type { BodyWriter, Client, ClientListener, OwnReply, ReplyHead } from '../model/client.js';
import { GatewayError } from '../model/errors.js';
import { SANDBOX_POLICY } from '../model/own-headers.js';
import type { Route, Scheme } from '../model/route.js';
import type { BackendRequest } from '../model/transport.js';
import type { Destination } from '../table/destination.js';
import type { Endpoint } from '../table/endpoint.js';
import type { Hostname } from '../url/hostname.js';
import { headerValue, type RawHeaders } from '../wire/headers.js';
import { watchUpload } from './body-timeout.js';
import type { Progress } from './progress.js';
import type { TunnelLog } from './tunnel.js';

/** Recorded for a request that ended before its reply's head, as nginx does for a client that left. */
export const NO_REPLY = 499;

/** How a step ends a request without a backend. */
export type Answer = GatewayError | OwnReply;

/** A request's part in a trace. */
export interface RequestTrace {
  /** For the access log and the inspector. */
  readonly traceId: string;
  /** Called as each attempt begins. Returns what to send, and leaves `request` as it is. */
  forAttempt(request: BackendRequest, scheme: Scheme, http2: boolean): BackendRequest;
  /** `errorType` is one of a few words, such as `ECONNREFUSED`. */
  onAttemptFailed(errorType: string): void;
  onTrailers(trailers: RawHeaders): void;
}

/** Hears what a captured request sends and gets. A chunk's memory is reused once the call returns. */
export interface RequestCapture {
  onAttempt(request: BackendRequest): void;
  /** The reply as the client gets it. */
  onHead(status: number, headers: RawHeaders): void;
  onData(chunk: Buffer | undefined, trailers?: RawHeaders): void;
  onTunnel(status: number, headers: RawHeaders): TunnelLog;
}

export interface ContextOptions {
  /** 0 for no limit. */
  idleTimeoutMs: number;
  bodyTimeoutMs: number;
  renderError(error: GatewayError, context: RequestContext): OwnReply;
  /** Called exactly once for each request. */
  onExit(context: RequestContext, complete: boolean): void;
}

/**
 * All that is known of one request. The steps fill it in, the reply passes through it last on its way to the client,
 * and however the request ends, it leaves through `#exit`. Other code gets it read-only: see `Writes`.
 */
export class Context implements BodyWriter, ClientListener {
  // Written by the pipeline, if traces are on.
  trace: RequestTrace | undefined;

  // Written by the route step.
  /** Path and query, without the external URL's base. */
  url = '';
  route: Route | undefined;
  /** Set if the request came to a service's or pod's own hostname. */
  hostname: Hostname | undefined;
  /** The client asked the forward proxy for a name such as `web.shop`, and expects what a client in the cluster would get. */
  byClusterName = false;
  origin: ClientOrigin | undefined;

  // Written by the sandbox step.
  /** The reply would run on an origin that is not its own, and so gets the sandbox's policy. */
  sandboxed = false;
  /** The browser sends the same cookies here as to the proxy of another context, so none pass either way. */
  sharesCookies = false;

  // Written by the access steps.
  admission: Admission | undefined;
  /** Set in place of `admission` on one of the service's `public-paths`. */
  publicAccess: PublicAccess | undefined;

  // Written by the capture step.
  capture: RequestCapture | undefined;

  // Written by the limits step.
  /** Where its place is counted, if its service was crowded when it came. */
  shares: Shares<RequestContext> | undefined;

  // Written by the steps that choose the backend, and by a retry.
  destination: Destination | undefined;
  /** The one that is being tried, or was tried last. */
  endpoint: Endpoint | undefined;
  /** Its `host` is empty if each endpoint is to get its own. */
  request: BackendRequest | undefined;
  /** Set if it goes through the API server's proxy, which puts this prefix of its own into the reply's URLs. */
  apiPrefix: string | undefined;

  // Written while the backend's headers are built.
  /** The host that an app which is set up for its prefix knows itself under, if the request came to another. */
  familiarHost: string | undefined;
  /** Only with the access log on. */
  requestId: string | undefined;
  /** NTLM and Negotiate authenticate the connection, so it must not be shared. */
  signsInConnection = false;
  /** A bearer `Authorization` was kept from a cluster's pod. */
  withheldBearer = false;
  /** The name of a header that was dropped as a proxy's claim. It may have been the app's own login. */
  withheldClaim: string | undefined;
  /** Worked out only if the client accepts a coding that pages cannot be rewritten in. */
  mayAskForPage: boolean | undefined;

  // Written by the exchange.
  /** Undefined until the request is sent to a backend. */
  progress: Readonly<Progress> | undefined;
  /** Where the reply's body goes first: the outermost filter, or this. */
  replyBody: BodyWriter = this;

  // Written by whatever answers the request, which any step may do.
  /** What is under way for this request, to be stopped when it ends. */
  task: { abort(): void } | undefined;
  /** Set if one of the gateway's own pages answers, and not a refusal or a backend. */
  servedOwnPage = false;
  /** An open status page reads several times a second, which would bury the traffic in logs, lists and traces. */
  isStatusPageRead = false;
  /** For the access log: the user whom a sign-in page has signed in or out. */
  signedInOrOut: string | undefined;

  // Written only by this class.
  /** 0 until there is a reply. */
  status = 0;
  addedHeaders: RawHeaders | undefined;
  /** The gateway's own error, if that was the answer. */
  error: GatewayError | undefined;
  /** The idle timeout has ended it. */
  wasIdle = false;
  ended = false;
  readonly #options: ContextOptions;
  #idleTimer: NodeJS.Timeout | undefined;
  #bodyTimer: NodeJS.Timeout | undefined;

  constructor(
    readonly client: Client,
    options: ContextOptions,
  ) {
    this.#options = options;
    client.listener = this;
    if (options.idleTimeoutMs > 0) this.limitQuiet(options.idleTimeoutMs);
    if (client.body !== undefined) this.#bodyTimer = watchUpload(client, options.bodyTimeoutMs, this);
  }

  get replyHeaders(): RawHeaders | undefined {
    return this.progress?.replyHeaders;
  }

  get backendBytes(): number {
    return (this.progress?.connectionBytes ?? 0) + (this.replyBody.queuedBytes ?? 0);
  }

  /** Cuts the request once no bytes have moved for this long. 0 is no limit. */
  limitQuiet(ms: number): void {
    clearTimeout(this.#idleTimer);
    this.#idleTimer = ms > 0 ? setTimeout(() => this.#onIdle(), ms) : undefined;
  }

  /** For the final reply, whoever makes it. */
  addHeaders(headers: RawHeaders): void {
    this.addedHeaders = this.addedHeaders?.concat(headers) ?? headers;
  }

  /** Bytes have moved, so the timeouts on silence start over. */
  touch(): void {
    this.#bodyTimer?.refresh();
    this.#idleTimer?.refresh();
  }

  /** Ends the request with the gateway's own reply. If another has begun, all that can be done is to cut that off. */
  answer(answer: Answer): void {
    if (this.ended) return;
    if (this.status !== 0) {
      this.cut();
      return;
    }
    this.task?.abort();
    const failed = answer instanceof GatewayError;
    if (failed) this.error = answer;
    const { status, headers, body = '' } = failed ? this.#options.renderError(answer, this) : answer;
    const bytes = typeof body === 'string' ? Buffer.from(body) : body;
    if (status !== 204 && headerValue(headers, 'content-length') === undefined)
      headers.push('Content-Length', `${bytes.length}`);
    // The gateway's own pages have a stricter policy, under which their forms still work.
    if (this.sandboxed && headerValue(headers, 'content-security-policy') === undefined)
      headers.push('Content-Security-Policy', SANDBOX_POLICY);
    if (this.addedHeaders) headers.push(...this.addedHeaders);
    this.client.sendHead({ status, reason: '', headers });
    this.capture?.onHead(status, headers);
    this.status = failed ? answer.code : status;
    this.end(bytes.length > 0 && this.client.method !== 'HEAD' ? bytes : undefined);
  }

  sendHead(head: ReplyHead): void {
    if (this.addedHeaders) head.headers = head.headers.concat(this.addedHeaders);
    this.client.sendHead(head);
    this.capture?.onHead(head.status, head.headers);
    this.status = head.status;
  }

  /** The 101, or the 200 to a `CONNECT`, has been sent, and a tunnel has taken over. */
  switched(status = 101): void {
    this.status = status;
    this.#exit(true);
  }

  write(chunk: Buffer): boolean {
    this.touch();
    if (this.ended) return false;
    this.capture?.onData(chunk);
    return this.client.write(chunk);
  }

  whenDrained(resume: () => void): void {
    this.client.whenDrained(resume);
  }

  end(chunk: Buffer | undefined, trailers?: RawHeaders): void {
    if (this.ended) return;
    this.capture?.onData(chunk, trailers);
    this.client.end(chunk, trailers);
    this.#exit(!this.client.gone);
  }

  cut(): void {
    if (this.ended) return;
    this.client.cut();
    this.#exit(false);
  }

  onClientGone(): void {
    this.#exit(false);
  }

  onBrokenBody(error: GatewayError): void {
    this.answer(error);
  }

  #onIdle(): void {
    this.wasIdle = true;
    if (this.ended) this.client.cut();
    else this.cut();
  }

  #exit(complete: boolean): void {
    if (this.ended) return;
    this.ended = true;
    this.status ||= NO_REPLY;
    this.client.listener = undefined;
    if (this.status !== 101) (this.admission ?? this.publicAccess)?.unwatch();
    if (this.#idleTimer) this.#stopIdleTimer(this.#idleTimer, complete && this.status !== 101);
    if (this.#bodyTimer) clearTimeout(this.#bodyTimer);
    this.shares?.delete(this);
    this.task?.abort();
    if (!complete) this.replyBody.cut();
    this.#options.onExit(this, complete);
  }

  /** A client that does not read the end of its reply is quiet too. */
  #stopIdleTimer(timer: NodeJS.Timeout, onceSent: boolean): void {
    if (!onceSent) {
      clearTimeout(timer);
      return;
    }
    timer.refresh();
    this.client.whenSent(() => clearTimeout(timer));
  }
}

/** The context as steps and filters get it. */
export interface RequestContext extends Readonly<Context> {
  task: Context['task'];
  servedOwnPage: boolean;
  isStatusPageRead: boolean;
  signedInOrOut: string | undefined;
}

/** The context of a request for a backend. A step may read only what the steps before it have set. */
export type ProxyContext = RequestContext &
  Readonly<{
    route: Route;
    origin: ClientOrigin;
    destination: Destination;
    endpoint: Endpoint;
    request: BackendRequest;
    progress: Readonly<Progress>;
  }>;

interface FieldsByOwner {
  route: 'url' | 'route' | 'hostname' | 'byClusterName' | 'origin';
  sandbox: 'sandboxed' | 'sharesCookies';
  access: 'admission' | 'publicAccess';
  capture: 'capture';
  limits: 'shares';
  backend: 'destination' | 'endpoint' | 'request' | 'apiPrefix';
  headers: 'familiarHost' | 'requestId' | 'signsInConnection' | 'withheldBearer' | 'withheldClaim' | 'mayAskForPage';
  exchange: 'progress' | 'replyBody';
}

/** A function names in its signature whose fields it writes, as `Writes<'access'>`. Any other write does not compile. */
export type Writes<Owner extends keyof FieldsByOwner, View extends RequestContext = ProxyContext> = View & {
  -readonly [Field in FieldsByOwner[Owner]]: View[Field];
};
