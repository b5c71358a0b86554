import { codeOf } from '../../base/errors.js';
import { quoted } from '../../base/text.js';
import type { ReplyHead } from '../../model/client.js';
import { ApiServerError } from '../../model/cluster-link.js';
import { GatewayError } from '../../model/errors.js';
import { notice, type Report, THE_GATEWAY } from '../../model/event.js';
import type { Route } from '../../model/route.js';
import { type BackendRequest, MAX_KEPT_BYTES } from '../../model/transport.js';
import type { Destination } from '../../table/destination.js';
import type { Endpoint } from '../../table/endpoint.js';
import { headerValue } from '../../wire/headers.js';
import type { ProxyContext } from '../context.js';
import type { ReplyFilter } from '../reply-filters.js';
import { sendThroughApi, whyNotThroughApi } from './api-proxy.js';
import type { ApiServer } from './api-server.js';

/** After this long, port-forward is tried again: rights get granted, and apps get redeployed. */
const TRY_AGAIN_MS = 10_000;
/** Callers can make up namespaces, so only this many get an event. */
const MAX_NAMED = 1000;
const UNAUTHORIZED = 401;
const FORBIDDEN = 403;
/** What the API server's proxy answers if it cannot connect either, or something in front of it if it is away. */
const UNAVAILABLE = [502, 503, 504];
const REFUSALS = [UNAUTHORIZED, FORBIDDEN, 429, 500];

const WHY = {
  flag: 'of --via apiserver',
  forbidden: 'the credentials may not use pods/portforward',
  refused: 'the app does not listen on localhost in its pod, where port-forward dials',
};
type Reason = keyof typeof WHY;

/** How one port was last reached. */
interface Way {
  /** Undefined for port-forward. */
  reason: Reason | undefined;
  until: number;
}

export interface WaysOptions {
  via: 'port-forward' | 'apiserver' | 'auto';
  apiServer: ApiServer;
  report: Report;
}

/** Whether a reply from the API server's proxy is surely the app's. The API server's own refusals are JSON. */
function reachedApp({ status, headers }: ReplyHead): boolean {
  if (REFUSALS.includes(status)) return headerValue(headers, 'content-type') !== 'application/json';
  return !UNAVAILABLE.includes(status);
}

/** Only such a request tries port-forward again, since it can still fall back however late the refusal comes. */
function survivesRefusal({ body, length }: BackendRequest): boolean {
  return body === undefined || Number(length) <= MAX_KEPT_BYTES;
}

/** Chooses between port-forward and the API server's proxy for each port, and says so when the choice changes. */
export class Ways {
  readonly #options: WaysOptions;
  readonly #ways = new WeakMap<Destination, Way>();
  readonly #unlisted = new Set<string>();
  /** Requests that have just fallen back. Only their reply shows whether that way works. */
  readonly #trials = new WeakMap<ProxyContext, { destination: Destination; reason: Reason }>();

  constructor(options: WaysOptions) {
    this.#options = options;
  }

  get apiServer(): ApiServer {
    return this.#options.apiServer;
  }

  /** The pipeline's step, once a request has its endpoint and headers. */
  readonly choose = (context: ProxyContext): GatewayError | undefined => {
    const { via, apiServer } = this.#options;
    const { endpoint, destination, request } = context;
    if (!endpoint.spec.via) return undefined;
    const hasNoChoice = via === 'apiserver' || endpoint === apiServer.endpoint;
    const way = this.#ways.get(destination);
    if (!hasNoChoice && (!way?.reason || (way.until < performance.now() && survivesRefusal(request)))) return undefined;
    const obstacle = whyNotThroughApi(context);
    if (obstacle)
      return hasNoChoice ? new GatewayError('ServiceUnavailable', `${obstacle}; it needs port-forward`) : undefined;
    if (endpoint !== apiServer.endpoint && via === 'apiserver') this.#settle(destination, 'flag');
    sendThroughApi(context, apiServer);
    context.endpoint = apiServer.endpoint;
    return undefined;
  };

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

  /** Whether this port is known to fail so over port-forward. Its other endpoints are then not worth a try. */
  expects({ destination }: ProxyContext, cause: Error): boolean {
    return codeOf(cause) === 'ECONNREFUSED' && this.#ways.get(destination)?.reason === 'refused';
  }

  /** For a request that no pod has seen. Returns the API server's endpoint if the request is now to go there. */
  fallBack(context: ProxyContext, cause: Error): Endpoint | undefined {
    const { via, apiServer } = this.#options;
    const { destination, endpoint } = context;
    const isForbidden = cause instanceof ApiServerError && cause.statusCode === FORBIDDEN;
    if (via !== 'auto' || typeof endpoint.spec.via !== 'object' || whyNotThroughApi(context)) return undefined;
    if (!isForbidden && codeOf(cause) !== 'ECONNREFUSED') return undefined;
    this.#trials.set(context, { destination, reason: isForbidden ? 'forbidden' : 'refused' });
    sendThroughApi(context, apiServer);
    return apiServer.endpoint;
  }

  /** The reply filter that learns which way works. An app that is merely down refuses both. */
  readonly learn: ReplyFilter = (head, context) => {
    const trial = this.#trials.get(context);
    if (typeof context.endpoint.spec.via === 'object') this.#settle(context.destination, undefined);
    else if (trial && (trial.reason === 'forbidden' || reachedApp(head))) this.#settle(trial.destination, trial.reason);
    return undefined;
  };

  #settle(destination: Destination, reason: Reason | undefined): void {
    const before = this.#ways.get(destination);
    if (before && !before.reason && !reason) return;
    this.#ways.set(destination, { reason, until: performance.now() + TRY_AGAIN_MS });
    if (before && before.reason === reason) return;
    const way = reason ? `through the API server's proxy, because ${WHY[reason]}` : 'over port-forward';
    const message = `Port ${destination.name || destination.port} is reached ${way}`;
    this.#options.report(notice(destination.owner.subject, 'WayChosen', message));
  }
}
