import type { Caller } from '../model/caller.js';
import type { OwnReply } from '../model/client.js';
import { GatewayError } from '../model/errors.js';
import type { Route } from '../model/route.js';
import { noEndpoints, resolve } from '../table/resolve.js';
import { normalizeTarget } from '../url/normalize.js';
import { readClientPath } from '../url/path-forms.js';
import { backendRequestFor } from './backend-request.js';
import { type HostnameOptions, toHostnameStep } from './browsers/redirects.js';
import { sandboxStep } from './browsers/sandbox.js';
import type { ClientOrigins } from './client-origin.js';
import type { ProxyContext, RequestContext, Writes } from './context.js';
import { Exchange, type ExchangeOptions } from './exchange.js';
import type { Decision, Step } from './pipeline.js';
import { checkRateLimit, corsStep, limitsStep, type PolicyOptions } from './policy-steps.js';
import { pinnedEndpoint } from './private-pools.js';
import { forwardsLeft, type HeaderOptions } from './request-headers.js';

/** How long a request waits for a new pod's first probe, when no other endpoint serves. */
const SETTLE_MS = 1000;

export interface StepOptions extends ExchangeOptions, HeaderOptions, PolicyOptions, HostnameOptions {
  origins: ClientOrigins;
  access: Step[];
  capture: Step;
  apiClientPaths: boolean;
  /** Answers what is not proxied: the gateway's own pages, and routes whose action is `probe`. */
  serveOwnPage(context: RequestContext): Promise<OwnReply | undefined>;
}

/** Relative links only work from behind the slash, so a browser is sent there. */
function isBarePrefix({ method, upgrade }: Caller, { rest }: Route): boolean {
  return !rest.startsWith('/') && upgrade === undefined && (method === 'GET' || method === 'HEAD');
}

const ORDER = [
  'route',
  'sandbox',
  'cors',
  'access',
  'ownPages',
  'capture',
  'service',
  'policy',
  'endpoint',
  'headers',
  'way',
  'send',
] as const;

/** What happens to a request. A name may stand for several steps, or for none. */
export type Steps = Record<(typeof ORDER)[number], Step[]>;

export function inOrder(steps: Steps): Step[] {
  return ORDER.flatMap((name) => steps[name]);
}

export function createSteps(options: StepOptions): Steps {
  const { table, origins, router } = options;

  /** The grammar is the same whatever exists, so a 400 from here reveals nothing to a caller without a token. */
  function route(context: Writes<'route', RequestContext>): undefined {
    const { client } = context;
    context.url = origins.stripBasePath(client);
    context.route = router.route(client, context.url);
    if (options.apiClientPaths) readClientPath(context.route);
    context.hostname = router.hostnameAt(client.host);
    context.origin = origins.of(client, context.hostname !== undefined);
  }

  function ownPages(context: RequestContext): Decision | Promise<Decision> {
    const { route } = context;
    if (route?.action === 'proxy') return undefined;
    context.servedOwnPage = true;
    const refusal = route && checkRateLimit(context as ProxyContext, resolve(table, route).owner, options.rateLimits);
    if (refusal) return refusal;
    if (context.url === '*' && context.client.method === 'OPTIONS') return { status: 200, headers: [] };
    return options.serveOwnPage(context);
  }

  function service(context: Writes<'backend'>): Decision | Promise<Decision> {
    const { client, route, origin } = context;
    // A mounted gateway has no index to point to.
    const fix = client.mounted && 'check the name and the namespace';
    context.destination ??= resolve(table, route, fix);
    if (isBarePrefix(client, route)) {
      return { status: 301, headers: ['Location', origin.base + route.prefix + normalizeTarget(route.rest)] };
    }
    if (forwardsLeft(client) === 0) {
      if (client.method === 'OPTIONS') return { status: 200, headers: [] };
      return new GatewayError('MethodNotAllowed', 'the gateway forwards TRACE but does not answer it');
    }
    if (!context.destination.settling) return undefined;
    // The port, or the whole service, may be replaced while the request waits.
    return context.destination.whenSettled(SETTLE_MS).then(() => {
      context.destination = resolve(table, route, fix);
      return undefined;
    });
  }

  function endpoint(context: Writes<'backend'>): Decision {
    const { destination, origin, route } = context;
    const chosen = pinnedEndpoint(context) ?? destination.pick(origin.address);
    if (!chosen) return noEndpoints(table, route, destination);
    context.endpoint = chosen;
    return undefined;
  }

  function headers(context: Writes<'backend' | 'headers'>): undefined {
    const { client, hostname, route, destination } = context;
    // The gateway has moved such an app to its hostname, and the app's own checks of `Host` and `Origin` know nothing of that.
    if (hostname && route.prefix && destination.owner.settings.host === undefined)
      context.familiarHost = router.ownHostFor(client.host);
    context.request ??= backendRequestFor(context, options);
  }

  function send(context: ProxyContext): undefined {
    new Exchange(context, options).start();
  }

  return {
    route: [route],
    sandbox: router.holdsCredentials ? [sandboxStep(table, router)] : [],
    cors: [corsStep(options)],
    access: options.access,
    ownPages: [ownPages],
    capture: [options.capture],
    service: [service, toHostnameStep(options)],
    policy: [limitsStep(options)],
    endpoint: [endpoint],
    headers: [headers],
    way: options.podAccess ? [options.podAccess.choose] : [],
    send: [send],
  };
}
