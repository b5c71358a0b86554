// The one place that builds a backend's request: for traffic in any protocol, for the status page's trial, and the
// service's part of it for the probe endpoint.
import { escapeByte } from '../base/text.js';
import type { Client } from '../model/client.js';
import type { User } from '../model/identity.js';
import { isProxyClaim } from '../model/own-headers.js';
import type { Settings } from '../model/settings.js';
import type { BackendRequest } from '../model/transport.js';
import { withEdits, withoutEdited } from '../policy/header-edits.js';
import {
  editHeader,
  headerValue,
  isNamed,
  lastValue,
  type RawHeaders,
  tokensOf,
  withoutHeaders,
} from '../wire/headers.js';
import { endToEnd } from '../wire/hop-by-hop.js';
import { hostFor, targetFor } from './backend-url.js';
import type { ProxyContext, Writes } from './context.js';
import { onlyCookies } from './cookies.js';
import { requestIdOf } from './recorder.js';
import { applyRules, type HeaderOptions, requestTrailers, trustsClaims } from './request-headers.js';

/** What a backend's request is built from. A request's context has it all, and a trial makes it up. */
interface Asked
  extends Pick<ProxyContext, 'route' | 'origin' | 'destination'>,
    Partial<Pick<ProxyContext, 'admission' | 'publicAccess' | 'familiarHost' | 'requestId' | 'byClusterName'>> {
  client: Pick<Client, 'method' | 'host' | 'address'> & Partial<Pick<Client, 'body' | 'length' | 'upgrade'>>;
}

/** As UTF-8. What a header cannot hold, or would lose, is escaped. */
function asHeaderValue(text: string): string {
  const bytes = Buffer.from(text).toString('latin1');
  return bytes.replace(/[^ -~\x80-\xff]|^ | $/g, (byte) => escapeByte(byte.charCodeAt(0)));
}

function identityHeaders({ name, groups }: User): RawHeaders {
  return ['X-Remote-User', asHeaderValue(name), ...groups.flatMap((group) => ['X-Remote-Group', asHeaderValue(group)])];
}

/** Applies the settings `request-headers` and `identity-headers`. */
function withServiceHeaders(headers: RawHeaders, settings: Settings, user: User | undefined): RawHeaders {
  const edited = withEdits(headers, settings['request-headers']);
  return user && settings['identity-headers'] ? edited.concat(identityHeaders(user)) : edited;
}

function addForwardingHeaders(headers: RawHeaders, asked: Asked, given: RawHeaders): void {
  const { client, route, origin, familiarHost } = asked;
  const earlierHops = origin.trusted ? headerValue(given, 'x-forwarded-for') : undefined;
  const earlierUri = trustsClaims(asked) ? lastValue(given, 'x-forwarded-uri') : undefined;
  const prefix = origin.base + route.prefix;
  const query = route.rest.indexOf('?');
  // A client on a Unix socket has no address.
  if (client.address)
    headers.push('X-Forwarded-For', earlierHops === undefined ? client.address : `${earlierHops}, ${client.address}`);
  if (origin.host) headers.push('X-Forwarded-Host', familiarHost ?? origin.host);
  if (origin.scheme) headers.push('X-Forwarded-Proto', origin.scheme);
  if (prefix) headers.push('X-Forwarded-Prefix', prefix);
  headers.push('X-Forwarded-Uri', earlierUri ?? prefix + (query < 0 ? route.rest : route.rest.slice(0, query)));
}

/** `given` are the client's end-to-end headers, and `kept` those of them that may pass. */
function build(asked: Asked, given: RawHeaders, kept: RawHeaders, trailers?: () => RawHeaders): BackendRequest {
  const { client, route, origin, familiarHost, requestId } = asked;
  const { settings } = asked.destination.owner;
  const headers = withServiceHeaders(kept, settings, asked.admission?.user);
  if (!asked.byClusterName) addForwardingHeaders(headers, asked, given);
  if (requestId) headers.push('X-Request-Id', requestId);
  return {
    method: client.method,
    target: targetFor(route, origin.base, settings),
    host: hostFor(settings, familiarHost ?? client.host),
    headers,
    body: client.body,
    length: client.length,
    trailers,
    upgrade: client.upgrade,
  };
}

export function backendRequestFor(context: Writes<'headers'>, options: HeaderOptions): BackendRequest {
  const { client } = context;
  if (options.sendRequestId) context.requestId = requestIdOf(client);
  const given = endToEnd(client.rawHeaders);
  const trailers = client.body && (() => requestTrailers(context, options));
  const request = build(context, given, applyRules(given, context, options), trailers);
  // The one part of TE that is about the whole path. gRPC servers insist on it.
  if (tokensOf(headerValue(client.rawHeaders, 'te')).includes('trailers')) request.headers.push('TE', 'trailers');
  return request;
}

/** What a client's plain GET would become. */
export function trialRequestFor({ route, origin, destination }: Omit<Asked, 'client'>): BackendRequest {
  const client = { method: 'GET', host: origin.host, address: origin.address };
  return build({ client, route, origin, destination }, [], ['User-Agent', 'slashgate', 'Accept', '*/*']);
}

/** What is left of the headers that a caller gives for a probe, under the rules of the service's traffic. */
export function callersProbeHeaders(given: RawHeaders, settings: Settings): RawHeaders {
  const setsHost = (settings.host ?? 'client') !== 'client';
  // Probes often say that they came by TLS, so that an app does not redirect them.
  const allowed = ['x-forwarded-proto', ...(settings['forward-headers'] ?? [])];
  const isClaim = (name: string): boolean => isProxyClaim(name) && !allowed.includes(name.toLowerCase());
  const headers = withoutHeaders(given, (name) => isClaim(name) || (setsHost && isNamed(name, 'host')));
  editHeader(headers, 'cookie', (cookie) => onlyCookies(cookie, settings['forward-cookies']));
  return withoutEdited(headers, settings['request-headers']);
}

/** Those, and what the service's settings add. Like the headers of a manifest's probe, they are text and not bytes. */
export function probeHeaders(
  given: RawHeaders,
  settings: Settings,
  user: User | undefined,
  authority: string,
): RawHeaders {
  const headers = callersProbeHeaders(given, settings);
  const added = withServiceHeaders([], settings, user);
  if (!headerValue(headers, 'host')) added.push('Host', hostFor(settings, '') || authority);
  return [...headers, ...added.map((bytes) => Buffer.from(bytes, 'latin1').toString())];
}
