// The gateway's own cookies. Each holds a random id, or is only a mark.
import { randomBytes } from 'node:crypto';
import { rememberLast } from '../base/caches.js';
import type { ClientOrigin } from '../model/caller.js';
import type { RawHeaders } from '../wire/headers.js';

export const TRAFFIC_COOKIE = 'slashgate-token';
export const ADMIN_COOKIE = 'slashgate-admin-token';
/** The prefix of the cookies that carry a sign-in from one page to the next. */
export const SIGN_IN_COOKIE = 'slashgate-sign-in-';

/** Browsers take a cookie with this prefix only over HTTPS and from the host itself, so no sibling host can plant one. */
const HOST_ONLY = '__Host-';
const OWN_NAME = /^\s*(?:__Host-)?slashgate-(?:(?:admin-)?token|sign-in-)[\w.-]*\s*=/;
const OWN_PAIRS = new RegExp(`(?:^|;)${OWN_NAME.source.slice(1)}[^;]*`, 'g');

export function randomId(): string {
  return randomBytes(32).toString('base64url');
}

export function cookieName(name: string, secure: boolean): string {
  return secure ? HOST_ONLY + name : name;
}

/** Browsers send a host's cookies to all its ports and paths, so two gateways there would replace each other's without this. */
export function nameAt(name: string, { host, base }: Pick<ClientOrigin, 'host' | 'base'>): string {
  return name + ((/:\d{1,5}$/.exec(host)?.[0] ?? '') + base.slice(-32)).replace(/\W/g, '-');
}

/** For one pair of a `Cookie`, or a whole `Set-Cookie`. */
export function isOwnCookie(text: string): boolean {
  return OWN_NAME.test(text);
}

/** Names and values, oldest first among those of one path. */
export function ownCookies(header = ''): [name: string, value: string][] {
  const pairs = header.split(';').filter(isOwnCookie);
  return pairs.map((pair) => [pair.slice(0, pair.indexOf('=')).trim(), pair.slice(pair.indexOf('=') + 1).trim()]);
}

/** A `Cookie` without the gateway's. The admin cookie goes too: cookies know no ports, so a browser sends it here. */
export const withoutOwnCookies = rememberLast((header): string | undefined => {
  if (!header.includes('slashgate-')) return header;
  const rest = header.replace(OWN_PAIRS, '');
  return (rest.startsWith(';') ? rest.slice(1) : rest).trim() || undefined;
});

/** Without an age, the cookie lasts until the browser closes. An age of 0 removes it. */
export function setCookie(name: string, value: string, maxAgeSeconds?: number): RawHeaders {
  const age = maxAgeSeconds === undefined ? '' : `; Max-Age=${maxAgeSeconds}`;
  const secure = name.startsWith(HOST_ONLY) ? '; Secure' : '';
  return ['Set-Cookie', `${name}=${value}; Path=/; HttpOnly; SameSite=Lax${secure}${age}`];
}
