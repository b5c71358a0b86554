// The proxy auto-configuration of `slashgate proxy`, which tells a browser what to send here.
import { messageOf } from '../base/errors.js';
import type { ServiceObject } from '../discovery/manifests/objects.js';
import type { OwnReply } from '../model/client.js';
import { FORBIDDEN, statusOf } from '../model/cluster-link.js';
import { GatewayError } from '../model/errors.js';
import type { Route } from '../model/route.js';
import { DNS_LABEL } from '../model/service.js';
import type { RequestContext } from '../proxy/context.js';
import { CLUSTER_DOMAIN, type SearchPath } from '../url/cluster-names.js';
import { hostRoute, portSuffixOf } from '../url/hostname.js';

export interface PacOptions {
  search: SearchPath;
  /** The namespaces to try in turn, until the user may list one. Undefined stands for all namespaces. */
  namespaces: readonly (string | undefined)[];
  list(namespace: string | undefined, signal: AbortSignal): Promise<ServiceObject[]>;
  /** Whether the filters let a request through. */
  isOpen(route: Route): boolean;
}

/** With these a browser will not run it as a page's script, which would show that page the names. */
const HEADERS = [
  ['Content-Type', 'application/x-ns-proxy-autoconfig'],
  ['X-Content-Type-Options', 'nosniff'],
  ['Cross-Origin-Resource-Policy', 'same-origin'],
  ['Cache-Control', 'no-store'],
];

/**
 * `web.shop` has the shape of a public name, so such names are listed one by one. Their TLS never comes here. Nor do names under
 * `localhost` with another program's port. The script is ES3, which is all that Windows runs.
 */
function scriptFor(host: string, names: string[], { clusterDomain = CLUSTER_DOMAIN }: SearchPath): string {
  return `function FindProxyForURL(url, host) {
  var names = ${JSON.stringify(` ${names.join(' ')} `)};
  var name = host.toLowerCase().replace(/\\.$/, "");
  var port = /^\\w+:\\/\\/[^\\/]*?(:\\d+)?(\\/|$)/.exec(url);
  var isHostname = dnsDomainIs(name, ".localhost") && port && (port[1] || "") == ${JSON.stringify(portSuffixOf(host))};
  var isService = dnsDomainIs(name, ".svc") || dnsDomainIs(name, ${JSON.stringify(`.svc.${clusterDomain}`)}) || names.indexOf(" " + name + " ") >= 0;
  return isHostname || (isService && /^(http|ws):/.test(url)) ? ${JSON.stringify(`PROXY ${host}`)} : "DIRECT";
}
`;
}

async function listable({ namespaces, list }: PacOptions, signal: AbortSignal): Promise<ServiceObject[]> {
  for (const namespace of namespaces) {
    try {
      return await list(namespace, signal);
    } catch (error) {
      if (statusOf(error) !== FORBIDDEN)
        throw new GatewayError('ServiceUnavailable', `the cluster's services cannot be listed: ${messageOf(error)}`);
    }
  }
  return [];
}

async function answer(context: RequestContext, options: PacOptions): Promise<OwnReply> {
  const { search, isOpen } = options;
  const task = new AbortController();
  context.task = task;
  const names = (await listable(options, task.signal)).flatMap(({ namespace, name, ports, externalName }) => {
    const isOffered =
      !externalName &&
      ![namespace, name].some((label) => !DNS_LABEL.test(label) || label === 'localhost') &&
      ports.some((port) => isOpen(hostRoute({ namespace, name, port: port.name || `${port.port}` }, '/')));
    return isOffered ? [`${name}.${namespace}`, ...(namespace === search.namespace ? [name] : [])] : [];
  });
  return { status: 200, headers: HEADERS.flat(), body: scriptFor(context.client.host, names, search) };
}

/** Returns undefined unless the request is for `/proxy.pac`. It is listed anew each time, and starts no watch. */
export function servePac(context: RequestContext, options: PacOptions): Promise<OwnReply> | undefined {
  const { client, url } = context;
  return ['GET', 'HEAD'].includes(client.method) && /^\/proxy\.pac(?:\?|$)/.test(url)
    ? answer(context, options)
    : undefined;
}
