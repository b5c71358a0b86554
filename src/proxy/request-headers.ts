// The one place that decides which of a client's headers and trailers a backend gets, for plain requests and upgrades alike.

import { bearerIn, withoutTokenProtocol } from '../access/credentials.js';
import type { Caller } from '../model/caller.js';
import { isForwardingHeader, isIdentityHeader, isProxyClaim } from '../model/own-headers.js';
import { SOURCE_RULES } from '../model/source.js';
import { withoutEdited } from '../policy/header-edits.js';
import type { Table } from '../table/table.js';
import { editHeader, NameSet, type RawHeaders, withoutHeaders } from '../wire/headers.js';
import { endToEnd, endToEndTrailers } from '../wire/hop-by-hop.js';
import { mapDestination } from './backend-url.js';
import type { ProxyContext, RequestContext, Writes } from './context.js';
import { forwardedCookies } from './cookies.js';
import { signsInConnection } from './private-pools.js';
import { clientOf } from './request-places.js';
import { LARGEST_PAGE_BYTES, readableCodings, withoutBrotli } from './rewrite/codings.js';
import { mayAskForPage } from './rewrite/page-filter.js';
import type { PageMemory } from './rewrite/page-memory.js';

export interface HeaderOptions {
  pageMemory: PageMemory;
  table: Table;
  /** Lets a bearer `Authorization` through to a cluster's pods. */
  forwardBearer: boolean;
  /** The only client is the user whose credentials the gateway has, who may say to an app whatever they like. */
  servesOwner: boolean;
  /** Whether an `Authorization` is the one that the gateway itself sends to a cluster. */
  isClusterCredential?: ((authorization: string) => boolean) | undefined;
  /** Gives the backend the id that the access log has, as `X-Request-Id`. */
  sendRequestId: boolean;
}

/** Returns the value that the backend gets, or undefined to leave the header out. It runs for each line, so it must not search the others. */
type Rule = (value: string, context: Writes<'headers'>, options: HeaderOptions) => string | undefined;

const leaveOut: Rule = () => undefined;

/** Moves a URL of the app's own origin to the host that the app is told it has. */
function onFamiliarHost(url: string, { familiarHost, origin: { scheme, host } }: ProxyContext): string {
  if (familiarHost === undefined) return url;
  const own = `${scheme}://${host}`;
  return `${url}/`.startsWith(`${own}/`) ? `${scheme}://${familiarHost}${url.slice(own.length)}` : url;
}

const RULES: Record<string, Rule> = {
  // The transport writes the first two, and the gateway answers `Expect` itself.
  host: leaveOut,
  'content-length': leaveOut,
  expect: leaveOut,
  // In HTTP/1.1, only a body in chunks can have trailers.
  trailer: (value, { client }) => (client.body && (client.http2 || client.length === undefined) ? value : undefined),
  origin: onFamiliarHost,
  referer: onFamiliarHost,
  'max-forwards': (value, { client }) => {
    const left = forwardsLeft(client);
    return left === undefined ? value : `${left - 1}`;
  },
  destination: mapDestination,
  'x-request-id': (value, _, { sendRequestId }) => (sendRequestId ? undefined : value),
  'accept-encoding': (value, context, { pageMemory }) => {
    // A Brotli page would have to wait for memory, and one in any other coding never does.
    const isTight = pageMemory.isInUse && pageMemory.isTightFor(clientOf(context), LARGEST_PAGE_BYTES);
    const readable = isTight ? withoutBrotli(readableCodings(value)) : readableCodings(value);
    if (readable === value) return value;
    context.mayAskForPage ??= mayAskForPage(context);
    return context.mayAskForPage ? readable : value;
  },
  // The gateway's own credentials go, whether or not it checks tokens.
  'slashgate-token': leaveOut,
  cookie: forwardedCookies,
  'sec-websocket-protocol': withoutTokenProtocol,
  authorization: (value, context, options) => {
    if (!mayForwardAuthorization(value, context, options)) return undefined;
    if (signsInConnection(value)) context.signsInConnection = true;
    return value;
  },
};
const HAS_RULE = new NameSet(Object.keys(RULES));

const FORWARDED = /^(?:forwarded$|x-forwarded-)/i;

/** TRACE and OPTIONS count down `Max-Forwards`: https://www.rfc-editor.org/rfc/rfc9110#section-7.6.2 */
export function forwardsLeft(caller: Caller): number | undefined {
  if (caller.method !== 'OPTIONS' && caller.method !== 'TRACE') return undefined;
  const value = `${caller.headers['max-forwards']}`;
  return /^\d{1,9}$/.test(value) ? Number(value) : undefined;
}

function mayForwardAuthorization(value: string, context: Writes<'headers'>, options: HeaderOptions): boolean {
  if (options.isClusterCredential?.(value)) return false;
  const { admission, publicAccess, client } = context;
  const bearer = bearerIn(value);
  if (bearer !== undefined && (admission ?? publicAccess)?.isOwnToken(bearer)) return false;
  const { source, settings } = context.destination.owner;
  if (client.mounted) {
    // It is most likely the login to the server around the gateway, whatever its scheme.
    context.withheldBearer = !(settings['forward-bearer'] ?? options.forwardBearer);
    return !context.withheldBearer;
  }
  const byDefault =
    !publicAccess?.takesClusterTokens && (options.forwardBearer || !SOURCE_RULES[source].withholdsBearer);
  const forwards = settings['forward-bearer'] ?? byDefault;
  // Clients that come from the API server's proxy send their cluster token. Beside another credential, it is the app's.
  const isApps = (): boolean => admission?.byCookie || client.headers['slashgate-token'] !== undefined;
  if (forwards || !/^Bearer\s/i.test(value) || isApps()) return true;
  context.withheldBearer = true;
  return false;
}

/** Most proxies pass on what they do not know. On a public path, a stranger's `X-Original-URL` could open any other. */
export function trustsClaims({
  origin,
  publicAccess,
}: Pick<ProxyContext, 'origin'> & { publicAccess?: unknown }): boolean {
  return origin.trusted && !publicAccess;
}

/** For a header that says who or where the user is. An app takes it for the gateway's word. */
function mayForwardClaim(name: string, context: Writes<'headers'>, { servesOwner }: HeaderOptions): boolean {
  const { client, destination } = context;
  if (context.byClusterName) return true;
  if (isForwardingHeader(name)) return false;
  if (trustsClaims(context) || client.mounted?.isSetByHost(name) || (servesOwner && !FORWARDED.test(name))) return true;
  if (destination.owner.settings['forward-headers']?.includes(name.toLowerCase())) return true;
  if (!FORWARDED.test(name) && !isIdentityHeader(name)) context.withheldClaim = name;
  return false;
}

/** Those of a client's end-to-end headers that the backend gets. */
export function applyRules(given: RawHeaders, context: ProxyContext, options: HeaderOptions): RawHeaders {
  const kept: RawHeaders = [];
  for (let i = 0; i < given.length; i += 2) {
    const name = given[i] as string;
    const ruleName = HAS_RULE.find(name);
    let value = given[i + 1];
    if (ruleName !== undefined) value = (RULES[ruleName] as Rule)(value as string, context, options);
    else if (isProxyClaim(name) && !mayForwardClaim(name, context, options)) continue;
    if (value !== undefined) kept.push(name, value);
  }
  // Another service, or a pod's own route, may lead to the backend that trusts these. So no service gets a client's.
  const areTrusted =
    options.table.usersOf['identity-headers'] > 0 || context.destination.owner.settings['identity-headers'];
  return areTrusted ? withoutHeaders(kept, isIdentityHeader) : kept;
}

/** A backend may merge trailers into the headers, so nothing passes there that would not pass here. */
export function requestTrailers(context: ProxyContext, options: HeaderOptions): RawHeaders {
  const { client } = context;
  const trailers = applyRules(endToEndTrailers(client.trailers(), client.rawHeaders), context, options);
  // The connection has been chosen by now, so it must not be signed in any more.
  editHeader(trailers, 'authorization', (value) => (signsInConnection(value) ? undefined : value));
  return withoutEdited(trailers, context.destination.owner.settings['request-headers']);
}

/** For a request that goes through the API server's proxy, which would take these as meant for itself. */
export function withoutApiCredentials(fields: RawHeaders): RawHeaders {
  return withoutHeaders(fields, (name) => /^(?:authorization$|impersonate-)/i.test(name));
}

/** For a request to the API itself. They pass as they came, but for what the transport writes. */
export function apiRequestHeaders({ client }: RequestContext): RawHeaders {
  const headers = withoutHeaders(endToEnd(client.rawHeaders), (name) => RULES[name.toLowerCase()] === leaveOut);
  if (client.address) headers.push('X-Forwarded-For', client.address);
  return headers;
}
