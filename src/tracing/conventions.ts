// What spans are called and what they hold: https://opentelemetry.io/docs/specs/semconv/http/http-spans/
// No query goes into one, and no header but `Host` and `User-Agent`.
import type { Attributes } from '@opentelemetry/api';
import { hostnameOf, isSocket, socketPathOf, VALID_HOST } from '../base/address.js';
import { escapeHighBytes } from '../base/text.js';
import type { Target } from '../model/route.js';
import type { RequestContext } from '../proxy/context.js';
import type { Endpoint } from '../table/endpoint.js';
import { splitQuery } from '../url/normalize.js';
import { headerValue } from '../wire/headers.js';

/** Any client can make up a method, so only known ones go into names. */
export function methodOf(method: string, known: string[]): { name: string; attributes: Attributes } {
  if (known.includes(method)) return { name: method, attributes: { 'http.request.method': method } };
  return { name: 'HTTP', attributes: { 'http.request.method': '_OTHER', 'http.request.method_original': method } };
}

/**
 * One template for a service, by whichever URL it was reached. Names that a client may have made up stay out of it, and
 * so do those of pods, which come and go. The gateway's own pages and a cluster's API have none.
 */
export function routeOf({ route, destination, hostname }: RequestContext): string | undefined {
  if (!route || !(route.prefix || hostname)) return undefined;
  const exists = destination !== undefined && destination.owner.subject.kind !== 'Gateway';
  const name = route.kind === 'pods' ? '{pod}' : exists ? route.name : '{service}';
  return `/namespaces/${exists ? route.namespace : '{namespace}'}/${route.kind}/${name}/${route.action}/{path}`;
}

export function requestAttributes({ client, origin, route }: RequestContext): Attributes {
  const scheme = origin?.scheme ?? (client.secure ? 'https' : 'http');
  const host = origin?.host ?? client.host;
  const hasHost = host !== '' && VALID_HOST.test(host);
  return {
    'url.scheme': scheme,
    'url.path': escapeHighBytes(splitQuery(client.url)[0]),
    'server.address': hasHost ? hostnameOf(host) : undefined,
    'server.port': hasHost ? Number(/:(\d{1,5})$/.exec(host)?.[1] ?? (scheme === 'https' ? 443 : 80)) : undefined,
    'client.address': (origin ?? client).address || undefined,
    'network.peer.address': client.address || undefined,
    'network.protocol.version': client.http2 ? '2' : client.http10 ? '1.0' : '1.1',
    'user_agent.original': headerValue(client.rawHeaders, 'user-agent'),
    'slashgate.namespace': route?.namespace,
    [route?.kind === 'pods' ? 'slashgate.pod' : 'slashgate.service']: route?.name,
  };
}

export function attemptAttributes(endpoint: Endpoint, scheme: string, http2: boolean, target: Target): Attributes {
  const { host, hostname, port, via } = endpoint.spec;
  const address = isSocket(host) ? socketPathOf(host) : host;
  const tcpPort = isSocket(host) ? undefined : port;
  return {
    'url.full': `${scheme}://${endpoint.authority}${splitQuery(target)[0]}`,
    'server.address': hostname ?? address,
    'server.port': tcpPort,
    'network.peer.address': via ? undefined : address,
    'network.peer.port': via ? undefined : tcpPort,
    'network.protocol.version': http2 ? '2' : '1.1',
  };
}
