import type { Client } from '../model/client.js';
import type { Route, Target } from '../model/route.js';
import type { Settings } from '../model/settings.js';
import type { BackendRequest } from '../model/transport.js';
import type { Destination } from '../table/destination.js';
import { normalizeTarget } from '../url/normalize.js';
import type { ClientOrigin } from './client-origin.js';
import { requestHeaders } from './request-headers.js';

/** What the pipeline has worked out about a request. */
export interface Plan {
  route: Route;
  origin: ClientOrigin;
  destination: Destination;
  /** Its `host` is empty if each endpoint is to get its own. */
  request: BackendRequest;
  /** Only with the access log on. */
  requestId?: string;
}

export function targetFor({ prefix, rest }: Route, base: string, settings: Settings): Target {
  // Normalized before the prefix goes back on, so that `..` cannot climb out of it.
  const target = normalizeTarget(rest);
  return settings['keep-prefix'] ? normalizeTarget(base + prefix + target) : target;
}

/** Builds the backend's request. There is no other place that does, for any protocol. */
export function planFor(client: Client, route: Route, origin: ClientOrigin, destination: Destination): Plan {
  const { settings } = destination.owner;
  const { host = 'client' } = settings;
  const { body } = client;
  const request = {
    method: client.method,
    target: targetFor(route, origin.base, settings),
    host: host === 'client' ? client.host : host === 'backend' ? '' : host,
    headers: requestHeaders(client, route, origin),
    body,
    length: body && client.headers['content-length'],
    trailers: body && (() => client.trailers()),
    upgrade: client.upgrade,
  };
  return { route, origin, destination, request };
}
