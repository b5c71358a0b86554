import type { Client } from '../model/client.js';
import type { Protocol } from '../model/protocol.js';
import { headerValue } from '../wire/headers.js';
import type { ProxyContext } from './context.js';

/** Not gRPC-Web, which needs no HTTP/2. */
export function isGrpc({ rawHeaders }: Client): boolean {
  return /^application\/grpc(?:$|[+;])/i.test(headerValue(rawHeaders, 'content-type') ?? '');
}

/** The port's own. Where nothing declares one, a gRPC call stays HTTP/2, since nothing else could answer it. */
export function protocolFor({ client, destination: { protocol }, guessedProtocol }: ProxyContext): Protocol {
  if (protocol.name !== undefined) return protocol;
  const likely = guessedProtocol ?? protocol;
  return client.http2 && isGrpc(client) ? { scheme: likely.scheme, http2: true } : likely;
}

/** In a namespace that cannot be listed, the destination is the API server, and a guess is all there is. */
export function schemeOf({ route, guessedProtocol, destination }: ProxyContext): string {
  return route.scheme ?? (guessedProtocol ?? destination.protocol).scheme;
}
