import { hostnameOf, isLoopback } from '../base/address.js';
import { rememberLast } from '../base/caches.js';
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

/** Finds the cookie of a session. A browser's requests come in bursts, so the last header is not parsed again. */
export function cookieReader(name: string): CookieReader {
  const prefixed = cookieName(name, true);
  const pattern = new RegExp(`(?:^|;)\\s*((?:${prefixed}|${name})[\\w-]*)=([^;]*)`, 'g');
  const candidatesIn = rememberLast((header) => {
    const candidates: { given: string; kind: string; id: string }[] = [];
    for (let found = pattern.exec(header); found; found = pattern.exec(header)) {
      const [, given = '', id = ''] = found;
      candidates.push({ given, kind: given.startsWith(name) ? name : prefixed, id });
    }
    return candidates;
  });
  return (caller, origin, scope) => {
    // `SameSite` is not enough: other ports and other services' hostnames are the same site.
    if (!isSameOrigin(caller, origin) && !isLink(caller)) return undefined;
    const all = candidatesIn(caller.headers.cookie ?? '');
    const usable = isBrowserOverTls(caller, origin) ? all.filter(({ kind }) => kind === prefixed) : all;
    const best = usable.length > 1 ? bestOf(usable, [prefixed, name], origin) : usable[0];
    return best && { name: best.kind, scope, id: best.id };
  };
}

/** This gateway's comes before another's. Of several with one name the last counts: an app's, with a longer path, is first. */
function bestOf<T extends { given: string }>(cookies: T[], names: string[], origin: ClientOrigin): T | undefined {
  const own = names.map((name) => cookies.findLast(({ given }) => given === nameAt(name, origin)));
  return own.find(Boolean) ?? cookies.at(-1);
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
