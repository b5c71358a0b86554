import { hostnameOf, isLoopback } from '../base/address.js';
import type { Caller, ClientOrigin } from '../model/caller.js';
import { cookieName, isOwnCookie, nameAt, ownCookies } from './cookies.js';
import { isLink, isSameOrigin } from './other-origins.js';
import type { SessionCookie } from './sessions.js';

const SUBPROTOCOL = 'base64url.bearer.authorization.k8s.io.';

/** A token, or the cookie of a session. */
export type Credential = { token: string } | SessionCookie;

function decode(base64url: string): string {
  return Buffer.from(base64url, 'base64url').toString();
}

export function bearerIn(authorization: string | undefined): string | undefined {
  return /^Bearer +(\S+)$/i.exec(authorization ?? '')?.[1];
}

/** There only the prefixed cookie counts, since a sibling host can plant the plain one. */
function isBrowserOverTls({ headers, secure, host, upgrade }: Caller, { scheme }: ClientOrigin): boolean {
  if (upgrade !== undefined) return headers.origin?.startsWith('https:') === true;
  // Browsers send this header over TLS and to localhost, and no other client does.
  if (headers['sec-fetch-site'] === undefined) return false;
  const name = hostnameOf(host);
  return secure || (scheme === 'https' && !isLoopback(name) && !name.endsWith('.localhost'));
}

/** `SameSite` is not enough: other ports and other services' hostnames are the same site. */
export function cookieIn(caller: Caller, origin: ClientOrigin, name: string, scope: string): SessionCookie | undefined {
  const cookies = ownCookies(caller.headers.cookie);
  if (cookies.length === 0 || !(isSameOrigin(caller, origin) || isLink(caller))) return undefined;
  const prefixed = cookieName(name, true);
  const usable = cookies.filter(
    ([given]) => given.startsWith(prefixed) || (given.startsWith(name) && !isBrowserOverTls(caller, origin)),
  );
  // Of several with one name, the last counts: an app's, with a longer path, comes first.
  const named = (wanted: string) => usable.findLast(([given]) => given === nameAt(wanted, origin.host));
  const found = (usable.length > 1 && (named(prefixed) ?? named(name))) || usable.at(-1);
  return found && { name: found[0].startsWith(name) ? name : prefixed, scope, id: found[1] };
}

/** What a request presents, in the order that it is tried. `Authorization` may be the app's, so it is last. */
export function credentialsIn(caller: Caller, cookie: SessionCookie | undefined): Credential[] {
  const { authorization, 'slashgate-token': own, 'sec-websocket-protocol': protocols } = caller.headers;
  if (own !== undefined) return [{ token: `${own}` }];
  const found: Credential[] = cookie ? [cookie] : [];
  const offered = protocols?.split(',').find((name) => name.trim().startsWith(SUBPROTOCOL));
  if (offered) found.unshift({ token: decode(offered.trim().slice(SUBPROTOCOL.length)) });
  const bearer = bearerIn(authorization);
  if (bearer !== undefined) found.push({ token: bearer });
  return found;
}

function without(list: string, separator: string, isOwn: (entry: string) => boolean): string | undefined {
  const kept = list.split(separator).filter((entry) => !isOwn(entry));
  return kept.join(separator).trim() || undefined;
}

/** A `Cookie` without the gateway's. The admin cookie goes too: cookies know no ports, so a browser sends it here. */
export function withoutOwnCookies(cookie: string): string | undefined {
  return cookie.includes('slashgate-') ? without(cookie, ';', isOwnCookie) : cookie;
}

/** A `Sec-WebSocket-Protocol` without the one that carries a token. */
export function withoutTokenProtocol(protocols: string): string | undefined {
  if (!protocols.includes(SUBPROTOCOL)) return protocols;
  return without(protocols, ',', (name) => name.trim().startsWith(SUBPROTOCOL));
}
