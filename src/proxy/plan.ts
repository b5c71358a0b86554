import type { Route } from '../model/route.js';
import type { BackendRequest } from '../model/transport.js';
import type { Destination } from '../upstream/destination.js';
import { normalizeTarget } from '../url/normalize.js';
import type { Client } from './client.js';
import type { Vantage } from './front-door.js';
import { requestHeaders } from './request-headers.js';

/** What the pipeline has worked out about a request. */
export interface Plan {
  route: Route;
  vantage: Vantage;
  destination: Destination;
  /** Its `host` is empty if each endpoint is to get its own. */
  request: BackendRequest;
  /** Only with the access log on. */
  requestId?: string;
}

/** Builds the backend's request. There is no other place that does, for any protocol. */
export function planFor(client: Client, route: Route, vantage: Vantage, destination: Destination): Plan {
  const { host = 'client', 'keep-prefix': keepPrefix } = destination.owner.settings;
  const { body } = client;
  // Normalized before the prefix goes back on, so that `..` cannot climb out of it.
  const target = normalizeTarget(route.rest);
  const request = {
    method: client.method,
    target: keepPrefix ? normalizeTarget(vantage.base + route.prefix + target) : target,
    host: host === 'client' ? client.host : host === 'backend' ? '' : host,
    headers: requestHeaders(client, route, vantage),
    body,
    length: body && client.headers['content-length'],
    trailers: body && (() => client.trailers()),
    upgrade: client.upgrade,
  };
  return { route, vantage, destination, request };
}
