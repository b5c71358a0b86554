import { isIP } from 'node:net';
import { hostnameOf, VALID_HOST } from '../base/address.js';
import { spellerOf } from '../base/near-miss.js';
import { GatewayError } from '../model/errors.js';
import type { Route } from '../model/route.js';
import { keyOf, showPort } from '../model/service.js';
import { showSettings } from '../model/settings.js';
import { targetFor } from '../proxy/backend-url.js';
import { ClientOrigins } from '../proxy/client-origin.js';
import { isPublic } from '../proxy/public-access.js';
import { Router, type RouterOptions } from '../proxy/router.js';
import type { Destination } from '../table/destination.js';
import { LiveService } from '../table/live-service.js';
import { resolve } from '../table/resolve.js';
import type { Table } from '../table/table.js';
import { hostRoute, portSuffixOf } from '../url/hostname.js';
import { normalizeTarget, splitQuery } from '../url/normalize.js';
import { readClientPath } from '../url/path-forms.js';
import { checkedUrl } from '../url/route.js';
import { OPEN_ROUTES } from './common-routes.js';
import { rootUrlOf, type Site } from './links.js';

const MAX_ENDPOINTS = 20;

export interface Explanation {
  /** Labels and their values, in the order to show them. */
  facts: [label: string, value: string][];
  /** Why the gateway would refuse the request. */
  refusal?: string;
}

export interface UrlOptions extends RouterOptions {
  domain: string;
  apiClientPaths: boolean;
  /** Where the traffic listener is reached, if it is running. */
  ownUrls?: string[];
  /** What names no service or pod goes to the API server. */
  servesApi?: boolean;
}

/** A scheme and a host are empty where none was typed. */
interface TypedUrl {
  scheme: string;
  host: string;
  /** From its first slash on. */
  rest: string;
}

/** Without a scheme, what comes before the first slash is a host if it has a port, or is one that could be the gateway's. */
function isHost(text: string, { domain, externalUrl, chosenNames }: UrlOptions): boolean {
  if (!VALID_HOST.test(text)) return false;
  const name = hostnameOf(text);
  const isOwn =
    chosenNames?.get(name) !== undefined || ['localhost', domain].some((parent) => `.${name}`.endsWith(`.${parent}`));
  return isOwn || /.:\d+$/.test(text) || isIP(name) !== 0 || (!!externalUrl && name === new URL(externalUrl).hostname);
}

/** Reads a URL, a `HOST:PORT/PATH` or a path. WHATWG `URL` would rewrite the path. */
function split(input: string, options: UrlOptions): TypedUrl {
  const [, kind, secure = '', first = '', after = ''] =
    /^(?:(http|ws)(s?):\/\/)?([^/?#]*)(.*)$/is.exec(input.trim()) ?? [];
  const host = kind || isHost(first, options) ? first : '';
  const rest = host ? after : first + after;
  return { scheme: kind ? `http${secure.toLowerCase()}` : '', host, rest: rest.startsWith('/') ? rest : `/${rest}` };
}

/** Where a browser has to go for it. Empty if that needs the gateway's host, and that is not known. */
export function wholeUrlOf(input: string, options: UrlOptions, site: Site): string {
  const { scheme, host, rest } = split(input, options);
  if (host) return `${scheme || site.scheme || 'http'}://${host}${rest}`;
  return site.host && rootUrlOf(site) + new ClientOrigins(undefined, [], site.base).stripBasePath({ url: rest });
}

function externalBase({ externalUrl }: UrlOptions): string {
  return externalUrl ? new URL(externalUrl).pathname.replace(/\/+$/, '') : '';
}

/**
 * The scheme and the port of a typed URL, each if it is not the gateway's. Without a port, a host on another machine may
 * be a balancer in front of the gateway.
 */
function foreignParts(
  { scheme, host }: TypedUrl,
  ownUrls: string[] = [],
): { scheme: string; port: string } | undefined {
  const usualPort = (of: string): string => (of.startsWith('https') ? '443' : '80');
  const isLocal = scheme !== '' && `.${hostnameOf(host)}`.endsWith('.localhost');
  const port = portSuffixOf(host).slice(1) || (isLocal ? usualPort(scheme) : '');
  if (!port || ownUrls.length === 0) return undefined;
  const onPort = ownUrls.map((url) => new URL(url)).filter((own) => (own.port || usualPort(own.protocol)) === port);
  if (onPort.length === 0) return { scheme, port: portSuffixOf(host).slice(1) };
  return !scheme || onPort.some(({ protocol }) => protocol === `${scheme}:`) ? undefined : { scheme, port: '' };
}

interface TypedRoute extends Omit<TypedUrl, 'rest'> {
  route: Route | undefined;
  path: string;
  isHostname: boolean;
  /** What a client gets, if the URL's scheme or port is not the gateway's. They are then taken to be the service's. */
  elsewhere: string | undefined;
}

/** Routes what a user typed, as the gateway would if it is published under the path `base`. */
export function routeOf(input: string, options: UrlOptions, base: string): TypedRoute {
  const typed = split(input, options);
  const { scheme, host, rest } = typed;
  const url = Buffer.from(rest.split('#', 1)[0] ?? '').toString('latin1');
  const path = new ClientOrigins(undefined, [], base).stripBasePath({ url });
  const router = new Router(options);
  let route = router.route({ method: 'GET', host, url }, path);
  if (options.apiClientPaths) readClientPath(route);
  const foreign = foreignParts(typed, options.ownUrls);
  if (route && foreign && !route.prefix) {
    const secure = foreign.scheme === 'https' ? 'https' : undefined;
    route = hostRoute({ ...route, port: route.port || foreign.port, scheme: route.scheme ?? secure }, route.rest);
  }
  const elsewhere = foreign && `no answer from this gateway, which is at ${options.ownUrls?.[0]}`;
  return { route, path, scheme, host, isHostname: router.isServiceHost(host), elsewhere };
}

/** As `resolve`, but a 404 has the nearest name. A client's has not, since it may not be allowed to know of others. */
export function resolveTyped(table: Table, route: Route): Destination {
  const { kind, namespace, name } = route;
  if (table[kind].get(namespace, name)) return resolve(table, route);
  const all = table[kind].all().map(({ spec }) => spec);
  const neighbour = spellerOf(all.flatMap((each) => (each.namespace === namespace ? each.name : [])))(name);
  const namesake = all.find((each) => each.name === name);
  const meant = neighbour ? { namespace, name: neighbour } : namesake;
  return resolve(table, route, meant && `did you mean ${keyOf(meant)}?`);
}

function routeFacts({ action, kind, namespace, name, port, scheme, prefix }: Route): Explanation['facts'] {
  return [
    [
      'Route',
      `${action === 'probe' ? 'probe of' : 'proxy to'} a ${kind.slice(0, -1)}, ${prefix ? `under the prefix ${prefix}` : 'under its own hostname'}`,
    ],
    ['Namespace', namespace],
    ['Name', name],
    ['Port', port || `not named, so its ${kind === 'pods' ? 'first' : 'only'} one`],
    ['Scheme', scheme ?? "not named, so the port's own"],
  ];
}

/** Where a URL would go and what the backend would receive. With a table, also which endpoints. Nothing is sent. */
export function explain(
  input: string,
  urlOptions: UrlOptions,
  table: Table | undefined,
  base: string = externalBase(urlOptions),
): Explanation {
  const facts: Explanation['facts'] = [];
  try {
    const { route, path, isHostname, elsewhere } = routeOf(
      input,
      { ...urlOptions, chosenNames: table?.chosenNames },
      base,
    );
    if (elsewhere) facts.push(['A client gets', elsewhere]);
    if (!route && urlOptions.servesApi) return { facts: [...facts, ['Route', 'to the API server']] };
    if (!route) {
      facts.push(
        ['Route', "none: this names no service or pod. As a path after a service's prefix:"],
        ['Backend gets', `GET ${normalizeTarget(checkedUrl(path))} HTTP/1.1`],
      );
      const bare = splitQuery(path)[0];
      const isMissing = urlOptions.ownUrls !== undefined && bare !== '/' && !OPEN_ROUTES.has(bare.replace(/\/$/, ''));
      return isMissing ? { facts, refusal: '404 a service is at /namespaces/NS/services/NAME:PORT/proxy/' } : { facts };
    }
    facts.push(...routeFacts(route));
    const destination = table && resolveTyped(table, route);
    const settings = destination?.owner.settings ?? {};
    facts.push([
      'Backend gets',
      `GET ${targetFor(route, isHostname ? '' : base, route.action === 'proxy' ? settings : {})} HTTP/1.1`,
    ]);
    if (route.action === 'proxy' && !route.rest.startsWith('/'))
      facts.push(['Note', 'a plain GET or HEAD is first redirected (301) to the same URL with a slash']);
    if (!destination) return { facts };

    const { owner, endpoints, protocol } = destination;
    facts.push([
      'Resolves to',
      `port ${showPort(destination)}, over ${route.scheme ?? protocol.scheme}${protocol.http2 ? ' and HTTP/2' : ''}`,
    ]);
    for (const { endpoint, reason } of destination.readiness().endpoints.slice(0, MAX_ENDPOINTS)) {
      facts.push(['Endpoint', endpoint.address + (reason && `, not ready: ${reason}`)]);
    }
    if (endpoints.length > MAX_ENDPOINTS) facts.push(['Endpoint', `and ${endpoints.length - MAX_ENDPOINTS} more`]);
    if (endpoints.length === 0)
      facts.push(['Endpoint', ['none', ...(owner instanceof LiveService ? owner.spec.problems : [])].join('; ')]);
    if (settings['public-paths'])
      facts.push([
        'Public',
        isPublic(table, route) ? 'yes, it needs no sign-in' : 'no, public-paths does not cover it',
      ]);
    for (const [name, value] of Object.entries(showSettings(settings))) facts.push(['Setting', `${name}=${value}`]);
    return { facts };
  } catch (error) {
    if (!(error instanceof GatewayError)) throw error;
    return { facts, refusal: `${error.code} ${error.message}` };
  }
}
