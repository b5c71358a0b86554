// What makes `slashgate proxy` a forward proxy: routes by the host that a client asks for, and tunnels.
import { isIP } from 'node:net';
import { checkMethod, type FilterRules } from '../../access/kubectl-filter.js';
import { hostIn } from '../../access/other-origins.js';
import { type HostPort, hostnameOf, isLoopback, joinHostPort } from '../../base/address.js';
import { quoted } from '../../base/text.js';
import type { Caller } from '../../model/caller.js';
import type { Client } from '../../model/client.js';
import { GatewayError } from '../../model/errors.js';
import { navigationOf } from '../../model/navigation.js';
import { forVisitor, type Hostname, hostnameOrigin, hostRoute, portSuffixOf } from '../../url/hostname.js';
import { normalizeTarget } from '../../url/normalize.js';
import type { ClientOrigins } from '../client-origin.js';
import type { ProxyContext, RequestContext, Writes } from '../context.js';
import type { Decision, Step } from '../pipeline.js';
import type { Router } from '../router.js';
import type { Steps } from '../steps.js';
import { NameFinder, type NameFinderOptions } from './name-finder.js';
import type { PodAccess } from './pod-access.js';
import { type OpeningOptions, TunnelOpening } from './tunnel-opening.js';

export interface ForwardOptions extends NameFinderOptions {
  router: Router;
  origins: ClientOrigins;
  podAccess: PodAccess;
  tunnels: OpeningOptions;
  /** Undefined with `--disable-filter`. */
  filter: FilterRules | undefined;
  /** The filters refuse a path or a method that their defaults would let through. */
  isNarrowed: boolean;
  /** The proxy's own address comes first. */
  listeners(): readonly HostPort[];
}

export function isConnect({ client }: RequestContext): boolean {
  return client.method === 'CONNECT';
}

/** A page can change `User-Agent` only after a preflight, which has an `Origin` for the guard to refuse. */
function isBrowser(caller: Caller): boolean {
  return caller.headers['user-agent']?.startsWith('Mozilla/') || navigationOf(caller) !== undefined;
}

/** The `HOST[:PORT]` that a client asks a forward proxy for. A bare `Host` never counts, since any site can rebind its name to here. */
function targetOf({ connection, method, urlScheme, host }: Client): string | undefined {
  return connection.tunnelTo ?? (method === 'CONNECT' || urlScheme ? host : undefined);
}

function adviceFor(name: string): string {
  if (name === 'localhost') return 'call it without a proxy, as with no_proxy=localhost';
  return isIP(name)
    ? "put it in no_proxy, or give a service's name and let the proxy resolve it, as with socks5h:// or curl --socks5-hostname"
    : "it leads only to the cluster's services, as in NAME.NAMESPACE.svc, and finds none of that name";
}

/** Adds to the steps of `kubectl proxy`, whose guards and filters then judge these routes as they do any other. */
export function forwardSteps(steps: Steps, options: ForwardOptions): Steps {
  const { table, router, origins, podAccess, filter } = options;
  const tunnels = { ...options.tunnels, guardsOrigins: filter !== undefined };
  const names = new NameFinder(options);
  const own = (): HostPort => options.listeners()[0] ?? { host: '', port: 0 };

  /** In `web.shop.localhost:PORT`, the port is usually the proxy's. If it is one of the service's, it chooses that one. */
  async function withPort(hostname: Hostname, port: string): Promise<Hostname> {
    if (hostname.port || hostname.chosen || !port || port === `${own().port}`) return hostname;
    await options.checkNamespace(hostname.namespace);
    const ports = table.services.get(hostname.namespace, hostname.name)?.destinations;
    return hostname.kind !== 'pods' && ports?.some((each) => `${each.port}` === port)
      ? { ...hostname, port }
      : hostname;
  }

  /**
   * Redirects a browser from `http://web.shop/` to the service's `localhost` hostname. Only there does it send `Sec-Fetch-*`,
   * which tells a foreign page's GET from the user's. A request with a foreign `Origin` goes on, for the guard to refuse.
   */
  function toHostname(client: Client, hostname: Hostname): Decision {
    const { origin } = client.headers;
    if (!isBrowser(client) || (origin !== undefined && hostIn(origin) !== client.host.toLowerCase())) return undefined;
    const host = joinHostPort(isLoopback(client.address) ? 'localhost' : client.address, own().port);
    const there =
      own().port && hostnameOrigin(hostname, forVisitor({ scheme: 'http', host, domain: router.domain ?? '' }));
    return there
      ? { status: 307, headers: ['Location', there + normalizeTarget(client.url), 'Cache-Control', 'no-store'] }
      : new GatewayError(
          'Forbidden',
          'a browser is served only under a hostname, and none leads here from where it is',
        );
  }

  async function routeTo(target: string, context: Writes<'route', RequestContext>): Promise<Decision> {
    const { client } = context;
    const { method, url, urlScheme } = client;
    const [name, port] = [hostnameOf(target), portSuffixOf(target).replace(/^:0*/, '')];
    const usual = router.hostnameAt(target);
    const isOutside = isIP(name) !== 0 || name === 'localhost';
    const found = usual
      ? await withPort(usual, port)
      : !isOutside && (await names.find(name, port || (urlScheme === 'https' ? '443' : '80')));
    if (!found)
      return new GatewayError('Forbidden', `this is no forward proxy for ${quoted(name)}: ${adviceFor(name)}`);
    if (found.kind !== 'pods' && found.namespace === 'default' && found.name === 'kubernetes')
      return new GatewayError('Forbidden', `${quoted(name)} is the API server, to which the forward proxy never leads`);
    // The usual step routes by `Host`, which is right only if that is the target.
    if (found === usual && client.host === target && method !== 'CONNECT') return undefined;
    // Some clients leave TLS to the proxy.
    const hostname: Hostname = urlScheme === 'https' && !usual ? { ...found, scheme: 'https' } : found;
    context.url = url;
    context.hostname = hostname;
    context.byClusterName = !usual;
    context.route = url.startsWith('/') ? hostRoute(hostname, url) : undefined;
    context.origin = origins.of(client, true);
    const redirect = usual || method === 'CONNECT' ? undefined : toHostname(client, hostname);
    context.servedOwnPage = redirect !== undefined;
    return redirect;
  }

  /** If this sets no `hostname`, the usual route step follows. */
  const route: Step = (context) => {
    const target = targetOf(context.client);
    return target === undefined ? undefined : routeTo(target, context);
  };

  /** With narrowed filters a tunnel may carry only HTTP, since a forbidden request could follow any other first line. */
  function filtered(context: ProxyContext): Decision {
    if (!filter || !isConnect(context)) return undefined;
    const refusal = checkMethod(filter, 'CONNECT');
    if (refusal || !options.isNarrowed) return refusal;
    context.servedOwnPage = true;
    new TunnelOpening(context, tunnels).startForHttpOnly('the path or method filters are set, and could not judge it');
    return undefined;
  }

  function openTunnel(context: ProxyContext): undefined {
    const opening = new TunnelOpening(context, tunnels);
    const isGuarded = filter && isBrowser(context.client);
    const reason = isGuarded ? 'it came from a browser, and any page may be asking' : podAccess.whyOnlyHttp(context);
    if (reason) opening.startForHttpOnly(reason);
    else opening.start();
  }

  const unless = (skips: (context: ProxyContext) => boolean, usual: Step[]): Step[] =>
    usual.map((step) => (context) => (skips(context) ? undefined : step(context)));

  return {
    ...steps,
    route: [route, ...unless(({ hostname }) => hostname !== undefined, steps.route)],
    access: [filtered, ...steps.access],
    headers: unless(isConnect, steps.headers),
    way: unless(isConnect, steps.way),
    send: [(context) => (isConnect(context) ? openTunnel(context) : undefined), ...unless(isConnect, steps.send)],
  };
}
