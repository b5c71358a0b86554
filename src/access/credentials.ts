import { hostnameOf, isLoopback } from '../base/address.js';
import type { Caller, ClientOrigin } from '../model/caller.js';
import { isLink } from '../model/navigation.js';
import { cookieName, nameAt } from './cookies.js';
import { isSameOrigin } from './other-origins.js';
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

/** For a browser on HTTPS only the `__Host-` cookie counts, since a sibling host can plant the plain one. */
function isBrowserOverTls({ headers, secure, host, upgrade }: Caller, { scheme }: ClientOrigin): boolean {
  if (upgrade !== undefined) return headers.origin?.startsWith('https:') === true;
  // Browsers send this header over TLS and to localhost, and no other client does.
  if (headers['sec-fetch-site'] === undefined) return false;
  const name = hostnameOf(host);
  return secure || (scheme === 'https' && !isLoopback(name) && !name.endsWith('.localhost'));
}

export type CookieReader = (caller: Caller, origin: ClientOrigin, scope: string) => SessionCookie | undefined;

/** Finds the cookie of a session. It runs for each request of a browser, so it makes one pass over the header. */
export function cookieReader(name: string): CookieReader {
  const prefixed = cookieName(name, true);
  const pattern = new RegExp(`(?:^|;)\\s*((?:${prefixed}|${name})[\\w-]*)=([^;]*)`, 'g');
  return (caller, origin, scope) => {
    // `SameSite` is not enough: other ports and other services' hostnames are the same site.
    if (!isSameOrigin(caller, origin) && !isLink(caller)) return undefined;
    const header = caller.headers.cookie ?? '';
    const usable: RegExpExecArray[] = [];
    for (let found = pattern.exec(header); found; found = pattern.exec(header))
      if (!(found[1]?.startsWith(name) && isBrowserOverTls(caller, origin))) usable.push(found);
    // This gateway's comes before another's. Of several with one name the last counts: an app's, with a longer path, is first.
    const named = (wanted: string) => usable.findLast((found) => found[1] === nameAt(wanted, origin));
    const best = (usable.length > 1 && (named(prefixed) ?? named(name))) || usable.at(-1);
    return best && { name: best[1]?.startsWith(name) ? name : prefixed, scope, id: best[2] as string };
  };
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

/** A `Sec-WebSocket-Protocol` without the one that carries a token. */
export function withoutTokenProtocol(protocols: string): string | undefined {
  if (!protocols.includes(SUBPROTOCOL)) return protocols;
  const kept = protocols.split(',').filter((name) => !name.trim().startsWith(SUBPROTOCOL));
  return kept.join(',').trim() || undefined;
}
