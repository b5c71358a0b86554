// The redirects that take a browser to where its app works: back under the prefix, or on to a hostname.

import type { Caller, ClientOrigin } from '../../model/caller.js';
import type { OwnReply } from '../../model/client.js';
import { type Report, THE_GATEWAY, warning } from '../../model/event.js';
import { navigationOf } from '../../model/navigation.js';
import type { Table } from '../../table/table.js';
import { chosenNameOf, forVisitor, type Hostname, hostnameOrigin } from '../../url/hostname.js';
import { normalizeTarget } from '../../url/normalize.js';
import { prefixOf } from '../../url/route.js';
import { targetFor } from '../backend-url.js';
import type { ProxyContext, RequestContext } from '../context.js';
import type { Step } from '../pipeline.js';
import type { Router } from '../router.js';

export interface HostnameOptions {
  table: Table;
  router: Router;
  oneLabelHostnames: boolean;
  report: Report;
}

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
  // A mounted gateway leaves a URL that matches no route to the server around it.
  if (!origin || client.mounted || !url.startsWith('/')) return undefined;
  const page = referringPath(client, origin);
  const prefix = page?.startsWith(origin.base) ? prefixOf(page.slice(origin.base.length)) : undefined;
  return prefix ? redirectTo(origin.base + prefix + normalizeTarget(url)) : undefined;
}

/** The one spelling of a route's hostname. As in the index, a service's only port is left out, and another goes by its name. */
function hostnameFor({ route, destination }: ProxyContext, table: Table): Hostname {
  const { kind, namespace, name } = route;
  if (!table[kind].get(namespace, name)) return { kind, namespace, name, scheme: route.scheme, port: route.port };
  const scheme = route.scheme === destination.protocol.scheme ? undefined : route.scheme;
  if (kind === 'pods') return { kind, namespace, name, scheme, port: `${destination.port}` };
  const ports = table.services.get(namespace, name)?.destinations ?? [];
  const isOnlyPort = ports.length === 1 && ports[0] === destination && !scheme;
  const chosen = scheme ? undefined : chosenNameOf(destination.owner.settings, ports, destination);
  return { namespace, name, scheme, chosen, port: isOnlyPort ? '' : destination.name || `${destination.port}` };
}

function adviceFor({ mounted }: Caller): string {
  const fix = mounted
    ? "Mount the gateway at the root and give it a domain, or trust the app with your own app's origin"
    : "Give --domain, or trust the app with the gateway's origin";
  return `A page under the prefix is sandboxed, since it is in a frame or no hostname can serve it, and so it has no cookies or storage. ${fix} by the setting browse=prefix`;
}

/** Sends a browser to the hostname, if the page would be sandboxed where it is, or the setting `browse` asks for that. */
export function toHostnameStep({ table, router, oneLabelHostnames, report }: HostnameOptions): Step {
  const { domain = '', contextLabel } = router;
  let hasAdvised = false;
  return (context) => {
    const { client, route, origin, hostname, sandboxed } = context;
    const { settings } = context.destination.owner;
    if (hostname ? !sandboxed : !route.prefix || !(sandboxed || settings.browse === 'hostname')) return undefined;
    const navigation = navigationOf(client);
    if (client.method !== 'GET' || !navigation) return undefined;
    // Under a mount path, the app's router may never give the gateway a hostname's requests.
    const style = forVisitor({
      ...origin,
      domain: client.mounted?.path ? '' : domain,
      oneLabelHostnames,
      contextLabel,
    });
    // A frame stays under the prefix, since from another origin it would be refused.
    const there = hostname || navigation === 'tab' ? hostnameOrigin(hostnameFor(context, table), style) : '';
    if (there)
      return redirectTo(there + (hostname ? normalizeTarget(client.url) : targetFor(route, origin.base, settings)));
    if (sandboxed && !hasAdvised) report(warning(THE_GATEWAY, 'PageSandboxed', adviceFor(client)));
    hasAdvised ||= sandboxed;
    return undefined;
  };
}
