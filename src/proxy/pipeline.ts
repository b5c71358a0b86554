import { STATUS_CODES } from 'node:http';
import { messageOf } from '../base/errors.js';
import { quoted } from '../base/text.js';
import type { Access, Caller, Verdict } from '../model/caller.js';
import type { Client } from '../model/client.js';
import { GatewayError } from '../model/errors.js';
import type { Logger } from '../model/logger.js';
import type { Route } from '../model/route.js';
import type { RequestHandler } from '../server/http1-server.js';
import type { Destination } from '../table/destination.js';
import { noEndpoints, resolve } from '../table/resolve.js';
import type { Table } from '../table/table.js';
import { normalizeTarget } from '../url/normalize.js';
import type { RawHeaders } from '../wire/headers.js';
import type { ClientOrigins } from './client-origin.js';
import { Exchange, type ExchangeContext } from './exchange.js';
import { planFor } from './plan.js';
import { forwardsLeft, withholdBearer } from './request-headers.js';
import { prepareForPage } from './rewrite/rewrite-reply.js';
import type { Router } from './router.js';

/** How long a request waits for a new pod's first probe, when no other endpoint serves. */
const SETTLE_MS = 1000;
const SETTLE_POLL_MS = 10;

export interface PipelineOptions extends Omit<ExchangeContext, 'answerWithError'> {
  table: Table;
  origins: ClientOrigins;
  router: Router;
  access: Access;
  maxRequestsPerService: number;
  /** Lets a bearer `Authorization` through to a cluster's pods. */
  forwardBearer: boolean;
  logger: Logger;
  /** Answers what is not proxied: the gateway's own pages, and routes whose action is `probe`. */
  serveOwn(client: Client, route: Route | undefined, url: string): void;
  renderError(error: GatewayError, caller: Caller): { headers: RawHeaders; body: string };
}

function answer(client: Client, status: number, headers: RawHeaders, text = ''): void {
  const body = Buffer.from(text);
  client.sendHead(status, STATUS_CODES[status] ?? '', [...headers, 'Content-Length', `${body.length}`]);
  client.end(body.length > 0 && client.method !== 'HEAD' ? body : undefined);
}

/** Relative links only work from behind the slash, so a browser is sent there. */
function isBarePrefix({ method, upgrade }: Caller, { rest }: Route): boolean {
  return !rest.startsWith('/') && upgrade === undefined && (method === 'GET' || method === 'HEAD');
}

/** The one way through the gateway, for every protocol: route, access, endpoint, headers, send. */
export class Pipeline implements RequestHandler {
  /** Requests answered before they were tied to a service, by status. */
  readonly refusals: Record<string, number> = {};
  readonly #options: PipelineOptions;
  readonly #context: ExchangeContext;

  constructor(options: PipelineOptions) {
    this.#options = options;
    this.#context = { ...options, answerWithError: (client, error) => this.#answerWithError(client, error) };
  }

  handle(client: Client): void {
    const url = this.#options.origins.stripBasePath(client.url);
    let route: Route | undefined;
    try {
      route = this.#options.router.route(client, url);
    } catch (error) {
      // The grammar is the same whatever exists, so this reveals nothing to a caller without a token.
      this.refuse(client, error);
      return;
    }
    const verdict = this.#options.access(client, route);
    if (verdict instanceof Promise) {
      verdict.then(
        (late) => this.#proceed(client, route, url, late),
        (error) => this.refuse(client, error),
      );
    } else {
      this.#proceed(client, route, url, verdict);
    }
  }

  refuse(client: Client, cause: unknown): void {
    let error = cause as GatewayError;
    if (!(cause instanceof GatewayError)) {
      this.#options.logger.error({ err: cause }, 'a request failed inside the gateway');
      error = new GatewayError('InternalError', `the gateway failed: ${messageOf(cause)}`);
    }
    this.countRefusal(error.code);
    this.#options.accessLog?.write(client, { status: error.code });
    this.#answerWithError(client, error);
  }

  countRefusal(code: number): void {
    this.refusals[code] = (this.refusals[code] ?? 0) + 1;
  }

  #proceed(client: Client, route: Route | undefined, url: string, verdict: Verdict): void {
    if (client.gone) return;
    try {
      if (verdict) this.refuse(client, verdict);
      else if (url === '*' && client.method === 'OPTIONS') answer(client, 200, []);
      else if (route?.action === 'proxy') this.#forward(client, route, 0);
      else this.#options.serveOwn(client, route, url);
    } catch (error) {
      this.refuse(client, error);
    }
  }

  #forward(client: Client, route: Route, waitedMs: number): void {
    const { table, origins, maxRequestsPerService, accessLog } = this.#options;
    const destination = resolve(table, route);
    const origin = origins.of(client, route.prefix === '');
    if (isBarePrefix(client, route)) {
      answer(client, 301, ['Location', origin.base + route.prefix + normalizeTarget(route.rest)]);
      return;
    }
    if (forwardsLeft(client) === 0) {
      if (client.method === 'TRACE')
        throw new GatewayError('MethodNotAllowed', 'the gateway forwards TRACE but does not answer it');
      answer(client, 200, []);
      return;
    }
    if (destination.owner.gauge.inFlight >= maxRequestsPerService) {
      const limit = `${maxRequestsPerService} requests in flight, which is its limit (--max-requests-per-service)`;
      this.#turnAway(client, destination, new GatewayError('TooManyRequests', `${quoted(route.name)} has ${limit}`));
      return;
    }
    const endpoint = destination.pick(origin.address);
    if (endpoint) {
      if (destination.owner.source === 'cluster' && !this.#options.forwardBearer) withholdBearer(client);
      const plan = planFor(client, route, origin, destination);
      if (accessLog) plan.requestId = accessLog.identify(client, plan.request.headers);
      prepareForPage(client, plan);
      new Exchange(this.#context, client, plan).start(endpoint);
    } else if (destination.settling && waitedMs < SETTLE_MS) {
      setTimeout(() => this.#forwardAgain(client, route, waitedMs + SETTLE_POLL_MS), SETTLE_POLL_MS);
    } else {
      this.#turnAway(client, destination, noEndpoints(table, route, destination));
    }
  }

  #forwardAgain(client: Client, route: Route, waitedMs: number): void {
    try {
      if (!client.gone) this.#forward(client, route, waitedMs);
    } catch (error) {
      this.refuse(client, error);
    }
  }

  /** A refusal that counts among the service's own requests. */
  #turnAway(client: Client, { owner: { tally } }: Destination, error: GatewayError): void {
    tally.codes[error.code] = (tally.codes[error.code] ?? 0) + 1;
    this.#options.accessLog?.write(client, { status: error.code });
    this.#answerWithError(client, error);
  }

  #answerWithError(client: Client, error: GatewayError): void {
    if (client.gone) return;
    const { headers, body } = this.#options.renderError(error, client);
    try {
      answer(client, error.code, headers, body);
    } catch {
      // A head that Node refused half-way leaves the response unusable.
      client.cut();
    }
  }
}
