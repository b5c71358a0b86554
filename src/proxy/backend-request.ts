import type { BackendRequest } from '../model/transport.js';
import { hostFor, targetFor } from './backend-url.js';
import type { Writes } from './context.js';
import { type HeaderOptions, requestHeaders, requestTrailers } from './request-headers.js';
import { requestIdOf } from './request-id.js';

/** Builds the backend's request. There is no other place that does, for any protocol. */
export function backendRequestFor(context: Writes<'headers'>, options: HeaderOptions): BackendRequest {
  const { client, route, origin } = context;
  const { settings } = context.destination.owner;
  const { body } = client;
  if (options.sendRequestId) context.requestId = requestIdOf(client);
  return {
    method: client.method,
    target: targetFor(route, origin.base, settings),
    host: hostFor(context),
    headers: requestHeaders(context, options),
    body,
    length: client.length,
    trailers: body && (() => requestTrailers(context, options)),
    upgrade: client.upgrade,
  };
}
