// Turns a request for a service or pod into one for the API server's own proxy.

import { quoted } from '../../base/text.js';
import type { ReplyHead } from '../../model/client.js';
import { GatewayError } from '../../model/errors.js';
import { DNS_LABEL } from '../../model/service.js';
import { tlsOptionsFor } from '../../model/transport.js';
import { normalizeTarget, splitQuery } from '../../url/normalize.js';
import { withPlainSlashes } from '../../url/path-forms.js';
import { proxyPrefix } from '../../url/route.js';
import { headerValue } from '../../wire/headers.js';
import { isGrpc, schemeOf } from '../backend-url.js';
import type { ProxyContext, Writes } from '../context.js';
import { withoutApiCredentials } from '../request-headers.js';
import type { ApiServer } from './api-server.js';

const OBJECT_NAME = /^[a-z\d][a-z\d.-]*$/;
const NOT_MODIFIED = 304;
const PORT = /^[a-z\d-]*$/;

/** Why the API server's proxy cannot carry this request; empty if it can. */
export function whyNotThroughApi(context: ProxyContext): string {
  if (isGrpc(context.client)) return "the API server's proxy cannot carry gRPC";
  const { verify, cert } = tlsOptionsFor(context.destination.owner.settings, undefined);
  const hasTlsSettings = schemeOf(context) === 'https' && (verify || cert !== undefined);
  return hasTlsSettings ? "the API server's proxy would ignore the service's tls-* settings" : '';
}

/** What the API server's proxy would do to this request; empty if the app would get it as it is. */
export function changeByApi({ request: { target, headers, upgrade } }: ProxyContext): string {
  const [path, query] = splitQuery(target);
  if (withPlainSlashes(path) !== path) return 'read the %2F in its path as a slash';
  if (upgrade !== undefined && query.length > 1) return "drop the upgrade's query";
  const dropped = headers.find((name, i) => i % 2 === 0 && withoutApiCredentials([name, '']).length === 0);
  return dropped ? `drop its header ${quoted(dropped)}` : '';
}

/** The API server writes every `text/html` anew that it can decode, so a file's bytes are not those that the app sent. */
export function isChangedDownload({ status, headers }: ReplyHead, method: string): boolean {
  return (
    /^\s*attachment/i.test(headerValue(headers, 'content-disposition') ?? '') &&
    /^text\/html\s*(?:;|$)/.test(headerValue(headers, 'content-type') ?? '') &&
    ['', 'gzip', 'deflate'].includes(headerValue(headers, 'content-encoding') ?? '') &&
    method !== 'HEAD' &&
    status !== NOT_MODIFIED
  );
}

/** The API server finds a service's port by name or number, a pod's by number alone, and neither by default. */
function idFor(context: ProxyContext, isListed: boolean): string {
  const { route, destination } = context;
  const name = route.kind === 'services' ? destination.name : '';
  const port = isListed ? name || `${destination.port}` : route.port;
  if (!DNS_LABEL.test(route.namespace) || !OBJECT_NAME.test(route.name) || !PORT.test(port)) {
    const message = `${route.kind} ${quoted(route.id)} not found in namespace ${quoted(route.namespace)}: no object can have that name`;
    throw new GatewayError('NotFound', message, { name: route.name, kind: route.kind });
  }
  if (schemeOf(context) === 'https') return `https:${route.name}:${port}`;
  return port ? `${route.name}:${port}` : route.name;
}

/** Changes the context's request and destination. Its endpoint is left to the caller. */
export function sendThroughApi(context: Writes<'backend' | 'headers'>, apiServer: ApiServer): void {
  const { route, request, destination } = context;
  const isListed = context.endpoint !== apiServer.endpoint;
  const prefix = `/api/v1${proxyPrefix(route.kind, route.namespace, idFor(context, isListed))}`;
  // The API server reads %2F as a slash. Dots are resolved after that, so that none can lead out to the API.
  const path = normalizeTarget(withPlainSlashes(request.target));
  const { trailers } = request;
  context.apiPrefix = prefix;
  context.signsInConnection = false;
  context.withheldBearer ||= headerValue(request.headers, 'authorization') !== undefined;
  context.destination = apiServer.destinationFor(destination.owner);
  context.request = {
    ...request,
    target: normalizeTarget(apiServer.path + prefix + path),
    host: apiServer.authority,
    headers: withoutApiCredentials(request.headers),
    trailers: trailers && (() => withoutApiCredentials(trailers())),
  };
}
