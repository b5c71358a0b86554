// NTLM and Negotiate sign in a connection and not a request. So once a client has sent such credentials to a port, its
// requests there use backend connections of their own, on the same endpoint, for as long as its own connection lasts.
import type { ClientConnection } from '../model/client.js';
import type { Network, Peer, Transport } from '../model/transport.js';
import type { Destination } from '../table/destination.js';
import type { Endpoint } from '../table/endpoint.js';
import type { ProxyContext } from './context.js';

const SIGNS_IN = /^(?:NTLM|Negotiate)(?:\s|$)/i;

const pinned = new WeakMap<ClientConnection, Map<Destination, Endpoint>>();
const tunnelled = new WeakMap<ClientConnection, Endpoint>();

export function signsInConnection(authorization: string): boolean {
  return SIGNS_IN.test(authorization);
}

/** The requests in a tunnel stay with the endpoint that it was opened to, as a connection's do in the cluster. */
export function pinTunnel({ client, endpoint }: ProxyContext): void {
  tunnelled.set(client.connection, endpoint);
}

/** The endpoint on which this client's connection is signed in, or else its tunnel's, while that one still serves. */
export function pinnedEndpoint({ client, destination }: ProxyContext): Endpoint | undefined {
  const endpoint = pinned.get(client.connection)?.get(destination) ?? tunnelled.get(client.connection);
  return endpoint && destination.serving.includes(endpoint) && !endpoint.passedOver ? endpoint : undefined;
}

export function needsPrivatePool({ client, destination, signsInConnection }: ProxyContext): boolean {
  return signsInConnection || pinned.get(client.connection)?.has(destination) === true;
}

/** The pool of the client's connection at the request's endpoint, to which its later requests then go too. */
export function privatePool({ client, destination, endpoint }: ProxyContext, network: Network, peer: Peer): Transport {
  const { connection } = client;
  pinned.set(connection, (pinned.get(connection) ?? new Map<Destination, Endpoint>()).set(destination, endpoint));
  return endpoint.privateTransport(network, peer, connection);
}
