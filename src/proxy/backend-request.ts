import type { Route, Target } from '../model/route.js';
import type { Settings } from '../model/settings.js';
import type { BackendRequest } from '../model/transport.js';
import { normalizeTarget } from '../url/normalize.js';
import type { ProxyContext } from './context.js';
import { type HeaderOptions, requestHeaders, requestTrailers } from './request-headers.js';
import { requestIdOf } from './request-id.js';

export function targetFor({ prefix, rest }: Route, base: string, settings: Settings): Target {
  // Normalized before the prefix goes back on, so that `..` cannot climb out of it.
  const target = normalizeTarget(rest);
  return settings['keep-prefix'] ? normalizeTarget(base + prefix + target) : target;
}

/** Builds the backend's request. There is no other place that does, for any protocol. */
export function backendRequestFor(context: ProxyContext, options: HeaderOptions): BackendRequest {
  const { client, route, origin } = context;
  const { settings } = context.destination.owner;
  const { host = 'client' } = settings;
  const { body } = client;
  if (options.sendRequestId) context.requestId = requestIdOf(client);
  return {
    method: client.method,
    target: targetFor(route, origin.base, settings),
    host: host === 'client' ? client.host : host === 'backend' ? '' : host,
    headers: requestHeaders(context, options),
    body,
    length: client.length,
    trailers: body && (() => requestTrailers(context, options)),
    upgrade: client.upgrade,
  };
}
