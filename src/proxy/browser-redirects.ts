// The redirects that take a browser to where its app works: back under the prefix, or on to the service's hostname.
import { isLink } from '../access/other-origins.js';
import type { Caller, ClientOrigin } from '../model/caller.js';
import type { OwnReply } from '../model/client.js';
import type { Table } from '../table/table.js';
import { forVisitor, serviceOrigin } from '../url/hostname.js';
import { normalizeTarget } from '../url/normalize.js';
import { prefixOf } from '../url/route.js';
import type { ProxyContext, RequestContext } from './context.js';
import type { Step } from './pipeline.js';

/** It keeps the method and the body. Where it leads depends on the request's headers, so no cache may keep it. */
function redirectTo(location: string): OwnReply {
  return { status: 307, headers: ['Location', location, 'Cache-Control', 'no-store'] };
}

/** The path of the page that a request comes from, if that has the same origin. */
function referringPath({ headers }: Caller, { scheme, host }: ClientOrigin): string | undefined {
  const { referer = '', 'sec-fetch-site': site } = headers;
  if (!URL.canParse(referer)) return undefined;
  const page = new URL(referer);
  // Behind a proxy that ends TLS unannounced, only the browser knows the scheme.
  const own = `${site === 'same-origin' ? page.protocol : `${scheme}:`}//${host}`;
  return URL.canParse(own) && new URL(own).origin === page.origin ? page.pathname : undefined;
}

/** For a request that matches no route. A page under a prefix that asks for `/data.json` means its own app's. */
export function backUnderPrefix({ client, origin, url }: RequestContext): OwnReply | undefined {
  // In another server, what is no route is that server's.
  if (!origin || client.mounted || !url.startsWith('/')) return undefined;
  const page = referringPath(client, origin);
  const prefix = page?.startsWith(origin.base) ? prefixOf(page.slice(origin.base.length)) : undefined;
  return prefix ? redirectTo(origin.base + prefix + normalizeTarget(url)) : undefined;
}

/**
 * Of a whole tab, since a frame of another origin would be refused. Browsers send `Sec-Fetch-*` only over TLS and to
 * localhost. Elsewhere a navigation shows by the other header.
 */
function isNavigation(caller: Caller): boolean {
  const { method, upgrade, headers } = caller;
  if (headers['sec-fetch-mode'] !== undefined) return isLink(caller);
  return method === 'GET' && upgrade === undefined && headers['upgrade-insecure-requests'] === '1';
}

/** As in the index: a service's only port is left out, and another goes by its name. */
function portLabel({ route, destination }: ProxyContext, table: Table): string {
  const ports = table.services.get(route.namespace, route.name)?.destinations ?? [];
  if (!ports.includes(destination)) return route.port;
  return ports.length > 1 ? destination.name || `${destination.port}` : '';
}

/** The step for `browse=hostname`. */
export function toHostnameStep(table: Table, domain: string, oneLabelHostnames: boolean): Step {
  return (context) => {
    const { client, route, origin, destination } = context;
    if (destination.owner.settings.browse !== 'hostname' || !route.prefix || !isNavigation(client)) return undefined;
    // A hostname can name neither a pod nor a scheme.
    const leadsThere = route.kind === 'services' && (!route.scheme || route.scheme === destination.protocol.scheme);
    const style = forVisitor({ ...origin, domain, oneLabelHostnames });
    // Under a mount path, the app's router may never give the gateway a hostname's requests.
    if (!leadsThere || !style.domain || client.mounted?.path) return undefined;
    return redirectTo(
      serviceOrigin({ ...route, port: portLabel(context, table) }, style) + normalizeTarget(route.rest),
    );
  };
}
