import type { Client } from '../model/client.js';
import type { Protocol } from '../model/protocol.js';
import { headerValue } from '../wire/headers.js';
import type { ProxyContext } from './context.js';

/** Not gRPC-Web, which needs no HTTP/2. */
export function isGrpc({ rawHeaders }: Client): boolean {
  return /^application\/grpc(?:$|[+;])/i.test(headerValue(rawHeaders, 'content-type') ?? '');
}

/** The port's own. Where nothing declares one, a gRPC call stays HTTP/2, since nothing else could answer it. */
export function protocolFor({ client, destination: { protocol } }: ProxyContext): Protocol {
  if (protocol.name !== undefined) return protocol;
  return client.http2 && isGrpc(client) ? { scheme: protocol.scheme, http2: true } : protocol;
}

export function schemeOf({ route, destination }: ProxyContext): string {
  return route.scheme ?? destination.protocol.scheme;
}
