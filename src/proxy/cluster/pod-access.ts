import { codeOf } from '../../base/errors.js';
import { quoted } from '../../base/text.js';
import type { ReplyHead } from '../../model/client.js';
import {
  type ApiServerError,
  FORBIDDEN,
  NOT_SERVED,
  statusOf,
  TOO_MANY_REQUESTS,
  UNAUTHORIZED,
} from '../../model/cluster-link.js';
import { GatewayError } from '../../model/errors.js';
import { notice, type Report, THE_GATEWAY } from '../../model/event.js';
import type { Route } from '../../model/route.js';
import { type BackendRequest, type Fault, isRepeatable, MAX_KEPT_BYTES } from '../../model/transport.js';
import type { Destination } from '../../table/destination.js';
import type { Endpoint } from '../../table/endpoint.js';
import { headerValue } from '../../wire/headers.js';
import type { ProxyContext, RequestContext, Writes } from '../context.js';
import type { ReplyFilter } from '../reply-filters.js';
import { changeByApi, isChangedDownload, sendThroughApi, whyNotThroughApi } from './api-proxy.js';
import type { ApiServer } from './api-server.js';

/** After this long, port-forward is tried again: rights get granted, and apps get redeployed. */
const TRY_AGAIN_MS = 10_000;
/** Callers can make up namespaces, so only this many get an event. */
const MAX_NAMED = 1000;
/** What the API server's proxy answers if it cannot connect either, or something in front of it if it is away. */
const UNAVAILABLE = [502, 503, 504];
const REFUSALS = [UNAUTHORIZED, FORBIDDEN, TOO_MANY_REQUESTS, 500];

const WHY = {
  flag: 'of --via apiserver',
  forbidden: 'the credentials may not use pods/portforward',
  refused: 'the app does not listen on localhost in its pod, where port-forward dials',
  unserved: 'the cluster, or something in front of it, does not serve pods/portforward',
  unlisted: 'pods/portforward is of no use without the right to list services, endpointslices and pods',
  user: 'the user may not create pods/portforward',
};
type Reason = keyof typeof WHY;

/** How one port was last reached. */
interface Choice {
  /** Why the API server's proxy was used. Undefined if port-forward was. */
  reason: Reason | undefined;
  until: number;
}

export interface PodAccessOptions {
  via: 'port-forward' | 'apiserver' | 'auto';
  apiServer: ApiServer;
  report: Report;
}

/** Whether a reply from the API server's proxy is surely the app's. The API server's own refusals are JSON. */
function reachedApp({ status, headers }: ReplyHead): boolean {
  if (REFUSALS.includes(status)) return headerValue(headers, 'content-type') !== 'application/json';
  return !UNAVAILABLE.includes(status);
}

/** The reason to try the API server's proxy after this failure of port-forward, if there is one. */
function reasonIn(cause: Error): Reason | undefined {
  if (statusOf(cause) === FORBIDDEN) return 'forbidden';
  if (codeOf(cause) === NOT_SERVED) return 'unserved';
  return codeOf(cause) === 'ECONNREFUSED' ? 'refused' : undefined;
}

/** Nobody has asked for the API server's proxy, so it must not change a request or a file unnoticed. */
function refusalOf(change: string, reason: Reason): string {
  return `the API server's proxy would ${change}, and port-forward cannot be used, because ${WHY[reason]}. With --via apiserver it passes, changed`;
}

/** Whether the body is small enough to be sent again. Only such a request retries port-forward, as it can still fall back. */
function survivesRefusal({ body, length }: BackendRequest): boolean {
  return body === undefined || Number(length) <= MAX_KEPT_BYTES;
}

/** Chooses between port-forward and the API server's proxy for each port, and says so when the choice changes. */
export class PodAccess {
  readonly #options: PodAccessOptions;
  readonly #choices = new WeakMap<Destination, Choice>();
  readonly #unlisted = new Set<string>();
  /** Why each request goes through the API server's proxy. */
  readonly #reasons = new WeakMap<RequestContext, Reason>();
  /** Requests that have just fallen back, with their port. Only their reply shows whether that way works. */
  readonly #trials = new WeakMap<ProxyContext, Destination>();

  constructor(options: PodAccessOptions) {
    this.#options = options;
  }

  get apiServer(): ApiServer {
    return this.#options.apiServer;
  }

  /** For a request whose user has no right to port-forward. Returns whether another way is allowed. */
  keepOffPortForward(context: RequestContext): boolean {
    this.#reasons.set(context, 'user');
    return this.#options.via !== 'port-forward';
  }

  /** The pipeline's step, once a request has its endpoint and headers. */
  readonly choose = (context: Writes<'backend'>): GatewayError | undefined => {
    const { apiServer } = this.#options;
    const { endpoint, destination } = context;
    if (!endpoint.spec.via) return undefined;
    const forced = this.#rulesOutPortForward(context);
    const reason = forced ?? this.#lastReason(context);
    if (!reason) return undefined;
    const obstacle = whyNotThroughApi(context);
    const change = reason === 'flag' ? '' : changeByApi(context);
    if (obstacle || change) {
      const message = obstacle ? `${obstacle}; it needs port-forward` : refusalOf(change, reason);
      return forced && new GatewayError('ServiceUnavailable', message);
    }
    if (endpoint !== apiServer.endpoint && reason === 'flag') this.#remember(destination, reason);
    this.#reasons.set(context, reason);
    sendThroughApi(context, apiServer);
    context.endpoint = apiServer.endpoint;
    return undefined;
  };

  /** Why only the API server's proxy leads to the request's endpoint, as far as is known or `failure` shows. Empty if not. */
  whyOnlyHttp(context: ProxyContext, failure?: Error): string {
    const learnt = failure && this.#options.via === 'auto' ? reasonIn(failure) : undefined;
    const reason = context.endpoint.spec.via && (this.#rulesOutPortForward(context) ?? learnt);
    // A refusal is worth reporting at once, unless the port says that its requests can take the other way.
    const { name, protocol } = context.destination;
    const isHttp = protocol.scheme === 'http' && !protocol.http2 && /^(?:http|ws)\b/.test(protocol.name ?? name);
    return reason && (reason !== 'refused' || isHttp) ? `port-forward cannot be used, because ${WHY[reason]}` : '';
  }

  /** For a namespace that could not be listed. Returns the answer, unless the API server's proxy is to be tried. */
  withoutListing({ action, namespace }: Route, failure: ApiServerError): GatewayError | undefined {
    const { via, report } = this.#options;
    const isForbidden = failure.statusCode === FORBIDDEN;
    const fix = failure.statusCode === UNAUTHORIZED ? '; sign in to the cluster again' : '';
    const problem = `the services, endpointslices and pods of namespace ${quoted(namespace)} cannot be listed: ${failure.message}${fix}`;
    if (!isForbidden || via === 'port-forward' || action !== 'proxy')
      return new GatewayError(isForbidden ? 'Forbidden' : 'ServiceUnavailable', problem);
    if (this.#unlisted.size < MAX_NAMED && !this.#unlisted.has(namespace)) {
      this.#unlisted.add(namespace);
      const message = `The API server's proxy is used, because ${problem}. It finds a named port only if the hostname or prefix has it`;
      report(notice(THE_GATEWAY, 'WayChosen', message));
    }
    return undefined;
  }

  /** Whether port-forward has failed for this port for the same reason before. The port's other endpoints are then not worth a try. */
  expects({ destination }: ProxyContext, cause: Error): boolean {
    const reason = reasonIn(cause);
    return reason !== undefined && this.#choices.get(destination)?.reason === reason;
  }

  /**
   * For a request that port-forward has failed. Returns the API server's endpoint if the request is now to go there, or
   * else the message that tells the client why it cannot.
   */
  fallBack(context: ProxyContext, fault: Fault, cause: Error): Endpoint | string | undefined {
    const { via, apiServer } = this.#options;
    const { destination, endpoint, request } = context;
    const reason = reasonIn(cause);
    const maySendAgain = fault === 'unsent' || (fault === 'unanswered' && isRepeatable(request));
    if (via !== 'auto' || typeof endpoint.spec.via !== 'object' || !reason || !maySendAgain) return undefined;
    if (whyNotThroughApi(context)) return undefined;
    const change = changeByApi(context);
    if (change) return refusalOf(change, reason);
    this.#reasons.set(context, reason);
    this.#trials.set(context, destination);
    sendThroughApi(context, apiServer);
    return apiServer.endpoint;
  }

  /** The reply filter that learns which way works. An app that is merely down refuses both. */
  readonly learn: ReplyFilter = (head, context) => {
    if (typeof context.endpoint.spec.via === 'object') this.#remember(context.destination, undefined);
    const reason = this.#reasons.get(context);
    if (!reason || reason === 'flag' || !context.apiPrefix) return undefined;
    const tried = this.#trials.get(context);
    if (tried && (reason === 'forbidden' || reachedApp(head))) this.#remember(tried, reason);
    if (isChangedDownload(head, context.request.method))
      throw new Error(refusalOf('rewrite this HTML download', reason));
    return undefined;
  };

  #rulesOutPortForward(context: ProxyContext): Reason | undefined {
    const { via, apiServer } = this.#options;
    if (via === 'apiserver') return 'flag';
    return context.endpoint === apiServer.endpoint ? 'unlisted' : this.#reasons.get(context);
  }

  /** Why port-forward last failed for this port, unless the request is to try it again. */
  #lastReason({ destination, request }: ProxyContext): Reason | undefined {
    const last = this.#choices.get(destination);
    return last?.reason && !(last.until < performance.now() && survivesRefusal(request)) ? last.reason : undefined;
  }

  #remember(destination: Destination, reason: Reason | undefined): void {
    const before = this.#choices.get(destination);
    if (before && !before.reason && !reason) return;
    this.#choices.set(destination, { reason, until: performance.now() + TRY_AGAIN_MS });
    if (before && before.reason === reason) return;
    const way = reason ? `through the API server's proxy, because ${WHY[reason]}` : 'over port-forward';
    const message = `Port ${destination.name || destination.port} is reached ${way}`;
    this.#options.report(notice(destination.owner.subject, 'WayChosen', message));
  }
}
