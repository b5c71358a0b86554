import { GatewayError } from '../model/errors.js';
import type { Route } from '../model/route.js';
import { showPort } from '../model/service.js';
import { showSettings } from '../model/settings.js';
import { targetFor } from '../proxy/backend-url.js';
import { ClientOrigins } from '../proxy/client-origin.js';
import { Router } from '../proxy/router.js';
import { LiveService } from '../table/live-service.js';
import { resolve } from '../table/resolve.js';
import type { Table } from '../table/table.js';
import { normalizeTarget } from '../url/normalize.js';
import { checkedUrl } from '../url/route.js';

const MAX_ENDPOINTS = 20;

export interface Explanation {
  /** Labels and their values, in the order to show them. */
  facts: [label: string, value: string][];
  /** Why the gateway would refuse the request. */
  refusal?: string;
}

export interface UrlOptions {
  domain: string;
  externalUrl: string | undefined;
}

/** Reads a URL, a `HOST:PORT/PATH` or a path, as the gateway would get it. WHATWG `URL` would rewrite the path first. */
export function routeOf(
  input: string,
  { domain, externalUrl }: UrlOptions,
): { route: Route | undefined; path: string; base: string } {
  const bytes = Buffer.from(input.trim().split('#', 1)[0] ?? '').toString('latin1');
  const [, named, bare, rest = bytes] =
    /^(?:(?:http|ws)s?:\/\/([^/?]*)|([\w.-]+:\d+|[\w.-]*localhost)(?=[/?]|$))(.*)$/is.exec(bytes) ?? [];
  const url = rest.startsWith('/') ? rest : `/${rest}`;
  const path = new ClientOrigins(externalUrl, []).stripBasePath({ url });
  const route = new Router(domain, externalUrl, false).route({ method: 'GET', host: named ?? bare ?? '', url }, path);
  return { route, path, base: externalUrl && route?.prefix ? new URL(externalUrl).pathname.replace(/\/$/, '') : '' };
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
export function explain(input: string, urlOptions: UrlOptions, table: Table | undefined): Explanation {
  const facts: Explanation['facts'] = [];
  try {
    const { route, path, base } = routeOf(input, urlOptions);
    if (!route) {
      facts.push(
        ['Route', "none: this names no service or pod. As a path after a service's prefix:"],
        ['Backend gets', `GET ${normalizeTarget(checkedUrl(path))} HTTP/1.1`],
      );
      return { facts };
    }
    facts.push(...routeFacts(route));
    const destination = table && resolve(table, route);
    const settings = destination?.owner.settings ?? {};
    facts.push(['Backend gets', `GET ${targetFor(route, base, route.action === 'proxy' ? settings : {})} HTTP/1.1`]);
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
    for (const [name, value] of Object.entries(showSettings(settings))) facts.push(['Setting', `${name}=${value}`]);
    return { facts };
  } catch (error) {
    if (!(error instanceof GatewayError)) throw error;
    return { facts, refusal: `${error.code} ${error.message}` };
  }
}
