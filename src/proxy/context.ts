import type { Shares } from '../base/shares.js';
import type { Admission, ClientOrigin, PublicAccess } from '../model/caller.js';
import type { BodyWriter, Client, ClientListener, OwnReply, ReplyHead } from '../model/client.js';
import { GatewayError } from '../model/errors.js';
import { SANDBOX_POLICY } from '../model/own-headers.js';
import type { Route } from '../model/route.js';
import type { BackendRequest } from '../model/transport.js';
import type { Destination } from '../table/destination.js';
import type { Endpoint } from '../table/endpoint.js';
import type { Hostname } from '../url/hostname.js';
import { headerValue, type RawHeaders } from '../wire/headers.js';
import { watchUpload } from './body-timeout.js';

/** Recorded for a request that ended before its reply's head, as nginx does for a client that left. */
const NO_REPLY = 499;

/** How a step ends a request without a backend. */
export type Answer = GatewayError | OwnReply;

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
 * and however the request ends, it leaves through `#exit`.
 */
export class RequestContext implements BodyWriter, ClientListener {
  /** Path and query, without the external URL's base. */
  url = '';
  route: Route | undefined;
  /** Set if the request came to a service's or pod's own hostname. */
  hostname: Hostname | undefined;
  /** The reply would run on an origin that is not its own, and so gets the sandbox's policy. */
  sandboxed = false;
  /** The browser sends the same cookies here as to the proxy of another context, so none pass either way. */
  sharesCookies = false;
  /** The host that an app which is set up for its prefix knows itself under, if the request came to another. */
  familiarHost: string | undefined;
  origin: ClientOrigin | undefined;
  admission: Admission | undefined;
  /** Set in place of `admission` on one of the service's `public-paths`. */
  publicAccess: PublicAccess | undefined;
  /** The user of a sign-in page, which admits nobody. */
  signedInOrOut: string | undefined;
  destination: Destination | undefined;
  /** The one that is being tried, or was tried last. */
  endpoint: Endpoint | undefined;
  /** Its `host` is empty if each endpoint is to get its own. */
  request: BackendRequest | undefined;
  /** Set if it goes through the API server's proxy, which puts this prefix of its own into the reply's URLs. */
  apiPrefix: string | undefined;
  /** Only with the access log on. */
  requestId: string | undefined;
  /** Its credentials sign in the backend's connection, which no other client may then use. */
  signsInConnection = false;
  /** A bearer `Authorization` was kept from a cluster's pod. */
  withheldBearer = false;
  /** The name of a header that was dropped as a proxy's claim. It may have been the app's own login. */
  withheldClaim: string | undefined;
  /** Worked out only if the client accepts a coding that pages cannot be rewritten in. */
  mayAskForPage: boolean | undefined;
  addedHeaders: RawHeaders | undefined;
  /** Set if one of the gateway's own pages answers, and not a refusal or a backend. */
  servedOwnPage = false;

  /** 0 until there is a reply. */
  status = 0;
  attempts = 0;
  /** When the first endpoint was chosen, on the `performance.now()` clock. */
  sentAt = 0;
  /** When the reply's head came. Without the access log, it is when a body in pieces began, and otherwise stays 0. */
  headAt = 0;
  /** When a piece of either body last passed, as `progress.ts` keeps it. A body that comes whole does not count. */
  movedAt = 0;
  /** The backend's, before any filter. */
  replyHeaders: RawHeaders | undefined;
  /** Of the backend's body, before any rewriting. */
  sentBytes = 0;

  /** The gateway's own error, if that was the answer. */
  error: GatewayError | undefined;
  /** The backend let it down, which the status need not show. */
  failed = false;
  /** The backend did its part. */
  succeeded = false;
  /** The idle timeout has ended it. */
  wasIdle = false;
  ended = false;
  /** What is under way for this request, to be stopped when it ends. */
  task: { abort(): void } | undefined;
  /** Where its place is counted, if its service was crowded when it came. */
  shares: Shares<RequestContext> | undefined;
  /** About the memory that its connection to the backend takes. */
  connectionBytes = 0;
  /** Where the reply's body goes first: the outermost filter, or this. */
  replyBody: BodyWriter = this;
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

  get backendBytes(): number {
    return this.connectionBytes + (this.replyBody.queuedBytes ?? 0);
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
    this.status = failed ? answer.code : status;
    this.end(bytes.length > 0 && this.client.method !== 'HEAD' ? bytes : undefined);
  }

  sendHead(head: ReplyHead): void {
    if (this.addedHeaders) head.headers = head.headers.concat(this.addedHeaders);
    this.client.sendHead(head);
    this.status = head.status;
  }

  /** The 101 has been sent, and a tunnel has taken over. */
  switched(): void {
    this.status = 101;
    this.#exit(true);
  }

  write(chunk: Buffer): boolean {
    this.touch();
    return !this.ended && this.client.write(chunk);
  }

  whenDrained(resume: () => void): void {
    this.client.whenDrained(resume);
  }

  end(chunk: Buffer | undefined, trailers?: RawHeaders): void {
    if (this.ended) return;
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

/** The context of a request for a backend. A step may read only what the steps before it have set. */
export interface ProxyContext extends RequestContext {
  route: Route;
  origin: ClientOrigin;
  destination: Destination;
  endpoint: Endpoint;
  request: BackendRequest;
}
