// What a backend is asked for: the protocol, the request's URL, and the second URL that WebDAV sends in a header.

import type { Client } from '../model/client.js';
import type { Protocol } from '../model/protocol.js';
import type { Route, Target } from '../model/route.js';
import type { Settings } from '../model/settings.js';
import { belowPrefix } from '../url/map-back.js';
import { escapeHighBytes, normalizeTarget } from '../url/normalize.js';
import { headerValue } from '../wire/headers.js';
import type { ProxyContext } from './context.js';

export function targetFor({ prefix, rest }: Pick<Route, 'prefix' | 'rest'>, base: string, settings: Settings): Target {
  // Normalized before the prefix goes back on, so that `..` cannot climb out of it.
  const target = normalizeTarget(rest);
  return settings['keep-prefix'] ? normalizeTarget(base + prefix + target) : target;
}

/** The `Host` that a backend gets from a client that asked for `askedHost`. Empty if each endpoint is to get its own. */
export function hostFor({ host = 'client' }: Settings, askedHost: string): string {
  return host === 'client' ? askedHost : host === 'backend' ? '' : host;
}

/** `Destination`. Servers refuse one whose scheme or host is not that of the request as they see it. */
export function mapDestination(value: string, context: ProxyContext): string {
  const { client, route, origin, destination } = context;
  const { settings } = destination.owner;
  // A client may come by the public URL, or straight to the gateway.
  const rest =
    belowPrefix(value, { prefix: origin.base + route.prefix, host: origin.host }) ??
    belowPrefix(value, { prefix: route.prefix, host: client.host });
  if (rest === undefined || settings.rewrite === 'none') return value;
  const target = targetFor({ prefix: route.prefix, rest: escapeHighBytes(rest) }, origin.base, settings);
  const host = value.startsWith('/') ? '' : hostFor(settings, context.familiarHost ?? client.host);
  return host ? `${schemeOf(context)}://${host}${target}` : target;
}

/** Not gRPC-Web, which needs no HTTP/2. */
export function isGrpc({ rawHeaders }: Client): boolean {
  return /^application\/grpc(?:$|[+;])/i.test(headerValue(rawHeaders, 'content-type') ?? '');
}

/**
 * The port's protocol. Where nothing declares one, a gRPC call stays HTTP/2, since nothing else could answer it. In a tunnel
 * HTTP/2 stays so whatever is declared, since the client has chosen it for this very port.
 */
export function protocolFor({ client, destination: { protocol }, apiPrefix }: ProxyContext): Protocol {
  if (!client.http2 || apiPrefix) return protocol;
  const staysHttp2 = client.connection.tunnelTo !== undefined || (protocol.name === undefined && isGrpc(client));
  return staysHttp2 ? { scheme: protocol.scheme, http2: true } : protocol;
}

export function schemeOf({ route, destination }: ProxyContext): string {
  return route.scheme ?? destination.protocol.scheme;
}
