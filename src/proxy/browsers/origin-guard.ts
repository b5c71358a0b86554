// For a gateway that lends its own cluster credentials to whoever connects: a browser connects for any page that it shows.

import { hostIn } from '../../access/other-origins.js';
import { hostnameOf, LOOPBACK_NAMES } from '../../base/address.js';
import { quoted } from '../../base/text.js';
import type { Caller } from '../../model/caller.js';
import { GatewayError } from '../../model/errors.js';
import { isLink, navigationOf } from '../../model/navigation.js';
import type { Route } from '../../model/route.js';
import type { Settings } from '../../model/settings.js';
import { portSuffixOf } from '../../url/hostname.js';
import { lastValue, removeHeader } from '../../wire/headers.js';
import type { ProxyContext } from '../context.js';
import type { Step } from '../pipeline.js';
import type { ReplyFilter } from '../reply-filters.js';
import type { Router } from '../router.js';

const REDIRECTS = [301, 302, 303, 307, 308];

export interface OriginGuardOptions {
  router: Router;
  settingsAt(route: Route): Settings;
  /** Those of the gateway's listeners. */
  ownPorts(): number[];
  /** No link needs confirming. */
  takesLinks?: boolean;
}

/** A 403 that the user can overrule with a click. */
export class UnconfirmedLink extends GatewayError {
  constructor(fromHost: string | undefined) {
    const sender = fromHost ? quoted(fromHost) : 'a page that does not say which it is';
    super('Forbidden', `the link comes from ${sender}, and would be opened with your cluster credentials`);
  }
}

function isFromThisHost({ client: { host, headers }, origin: { host: publicHost } }: ProxyContext): boolean {
  const { origin, 'sec-fetch-site': site } = headers;
  // A prefetch that a page has asked for says `none`, as what the user has typed does.
  const isTheUsers = site === 'none' && headers['sec-purpose'] === undefined;
  if (site !== undefined && site !== 'same-origin' && !isTheUsers) return false;
  // A page with `Referrer-Policy: no-referrer` posts its own forms with the origin "null".
  if (origin === undefined || (origin === 'null' && site !== undefined)) return true;
  return [host, publicHost].some((own) => hostIn(origin) === own.toLowerCase());
}

/** An image or a script is asked for without an `Origin`. No page can set a `Referer` of another origin than its own. */
function sendingOrigin({ headers: { origin, referer = '' } }: Caller): string | undefined {
  return origin ?? (URL.canParse(referer) ? new URL(referer).origin : undefined);
}

function refusal(from: string | undefined, route: Route | undefined): GatewayError {
  const isNamed = hostIn(from) !== undefined;
  const who = isNamed ? `another origin, ${quoted(`${from}`)},` : 'another origin';
  const fix =
    isNamed && route?.kind === 'services'
      ? `; to let it call this service, add --set ${route.namespace}/${route.name}:cors-origins=${from}`
      : '';
  return new GatewayError('Forbidden', `a page of ${who} may not use your credentials here${fix}`);
}

function isNeighbour(router: Router, other: string, { route, origin }: ProxyContext): boolean {
  const page = portSuffixOf(other) === portSuffixOf(origin.host) ? router.anyHostnameAt(other) : undefined;
  if (!route || !page || page.namespace !== route.namespace || !router.isOfThisContext(page)) return false;
  // A pod's route opens ports that no service offers.
  return route.kind === 'services' || (page.kind === 'pods' && page.name === route.name);
}

/** Refuses what a page of another origin has a browser send, unless that page is of the same namespace or in `cors-origins`. */
export function originGuard({ router, settingsAt, ownPorts, takesLinks }: OriginGuardOptions): Step {
  /** The index or the status page. */
  function isOwnPage(from: string, { origin, hostname }: ProxyContext): boolean {
    const ownHost = hostname ? router.ownHostFor(origin.host) : origin.host.toLowerCase();
    const isThisMachine = hostnameOf(from) === hostnameOf(ownHost) || LOOPBACK_NAMES.includes(hostnameOf(from));
    return from === ownHost || (isThisMachine && ownPorts().includes(Number(portSuffixOf(from).slice(1))));
  }

  return (context) => {
    if (isFromThisHost(context)) return undefined;
    const { client, route } = context;
    const from = sendingOrigin(client);
    const fromHost = hostIn(from);
    const allowed = (route && settingsAt(route)['cors-origins']) ?? [];
    if (allowed.includes('*') || allowed.includes(from ?? '') || (fromHost && isNeighbour(router, fromHost, context)))
      return undefined;
    // The user does not see a page that is only prefetched.
    const { 'sec-fetch-mode': mode, 'sec-purpose': purpose } = client.headers;
    if (!isLink(client) || mode !== 'navigate' || purpose !== undefined) return refusal(from, route);
    if (!route && context.url === '/') return undefined;
    // Beyond the index, a link needs a click. A page can open one by itself, and can do so by way of any other site.
    return takesLinks || (fromHost && isOwnPage(fromHost, context)) ? undefined : new UnconfirmedLink(fromHost);
  };
}

/**
 * For a mounted gateway. Other sites are for the server around it to judge. But the hostnames may be the same site as that
 * server, and their pages' requests then carry its login.
 */
export function hostnameGuard(options: OriginGuardOptions): Step {
  const guard = originGuard({ ...options, takesLinks: true });
  return (context) => {
    const from = hostIn(sendingOrigin(context.client));
    const mayBeHostname = from
      ? options.router.anyHostnameAt(from)
      : context.client.headers['sec-fetch-site'] === 'same-site';
    return mayBeHostname ? guard(context) : undefined;
  };
}

/**
 * The reply filter for a backend that redirects a page out of its namespace. The browser would go on in the name of whoever
 * began the navigation, who may be the user. After a `Refresh` it goes in the backend's, which the guard can judge.
 */
export function redirectInOwnName(router: Router): ReplyFilter {
  return (head, context) => {
    if (!REDIRECTS.includes(head.status)) return undefined;
    const { client, route, origin, hostname } = context;
    const site = client.headers['sec-fetch-site'];
    if (site === undefined || (hostname && site === 'same-origin')) return undefined;
    if (client.method !== 'GET' || !navigationOf(client)) return undefined;
    const location = lastValue(head.headers, 'location') ?? '';
    const here = `${origin.scheme}://${origin.host.toLowerCase()}${hostname ? '' : origin.base + route.prefix}`;
    if (!URL.canParse(location, here + route.rest)) return undefined;
    const { href, host } = new URL(location, here + route.rest);
    const isNeighbouringService = isNeighbour(router, host, context) && router.anyHostnameAt(host)?.kind !== 'pods';
    if (!/^https?:/.test(href) || href.startsWith(`${here}/`) || isNeighbouringService) return undefined;
    for (const name of ['location', 'refresh', 'content-type', 'cache-control']) removeHeader(head.headers, name);
    head.headers.push('Refresh', `0; url=${href}`, 'Content-Type', 'text/plain', 'Cache-Control', 'no-store');
    Object.assign(head, { status: 200, reason: '' });
    return undefined;
  };
}
