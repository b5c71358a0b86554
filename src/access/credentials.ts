import type { Caller } from '../model/caller.js';

export const TRAFFIC_COOKIE = 'slashgate-token';
export const ADMIN_COOKIE = 'slashgate-admin-token';

const SUBPROTOCOL = 'base64url.bearer.authorization.k8s.io.';
const OWN_COOKIE = /^\s*slashgate-(admin-)?token=/;

function decode(base64url: string): string {
  return Buffer.from(base64url, 'base64url').toString();
}

export function bearerIn(authorization: string | undefined): string | undefined {
  return /^Bearer +(\S+)$/i.exec(authorization ?? '')?.[1];
}

/**
 * Whether a browser's request comes from a page of the same origin, or from the user. `SameSite` is not enough:
 * other ports and other services' hostnames are the same site. From those, only following a link counts.
 */
export function isOwnOrigin({ method, host, headers }: Caller, externalHost: string | undefined): boolean {
  const { origin, 'sec-fetch-site': site, 'sec-fetch-dest': destination } = headers;
  if (site === 'same-origin' || site === 'none') return true;
  if (site !== undefined) return site === 'same-site' && destination === 'document' && method === 'GET';
  const theirs = origin?.replace(/^https?:\/\//, '').toLowerCase();
  return theirs === undefined || theirs === host.toLowerCase() || theirs === externalHost;
}

/** The tokens that a request presents, in the order that they are tried. `Authorization` may be the app's, so it is last. */
export function tokensIn(caller: Caller, cookieName: string, externalHost: string | undefined): string[] {
  const { authorization, cookie, 'slashgate-token': own, 'sec-websocket-protocol': protocols } = caller.headers;
  if (own !== undefined) return [`${own}`];
  const after = (list: string | undefined, separator: string, start: string): string | undefined => {
    const found = list?.split(separator).find((entry) => entry.trim().startsWith(start));
    return found && decode(found.trim().slice(start.length));
  };
  const fromCookie = isOwnOrigin(caller, externalHost) ? after(cookie, ';', `${cookieName}=`) : undefined;
  return [after(protocols, ',', SUBPROTOCOL), fromCookie, bearerIn(authorization)].filter(
    (token) => token !== undefined,
  );
}

function without(list: string, separator: string, isOwn: (entry: string) => boolean): string | undefined {
  const kept = list.split(separator).filter((entry) => !isOwn(entry));
  return kept.join(separator).trim() || undefined;
}

/** A `Cookie` without the gateway's. The admin cookie goes too: cookies know no ports, so a browser sends it here. */
export function withoutOwnCookies(cookie: string): string | undefined {
  return cookie.includes('slashgate-') ? without(cookie, ';', (pair) => OWN_COOKIE.test(pair)) : cookie;
}

/** A `Sec-WebSocket-Protocol` without the one that carries a token. */
export function withoutTokenProtocol(protocols: string): string | undefined {
  if (!protocols.includes(SUBPROTOCOL)) return protocols;
  return without(protocols, ',', (name) => name.trim().startsWith(SUBPROTOCOL));
}

export function cookieFor(name: string, token: string, secure: boolean): string {
  return `${name}=${Buffer.from(token).toString('base64url')}; Path=/; HttpOnly; SameSite=Strict${secure ? '; Secure' : ''}`;
}
