// The gateway's own cookies. Each holds a random id, or is only a mark.
import { randomBytes } from 'node:crypto';
import type { RawHeaders } from '../wire/headers.js';

export const TRAFFIC_COOKIE = 'slashgate-token';
export const ADMIN_COOKIE = 'slashgate-admin-token';
/** Begins the names of those that carry a sign-in from one page to the next. */
export const SIGN_IN_COOKIE = 'slashgate-sign-in-';

/** Browsers take a cookie with this prefix only over HTTPS and from the host itself, so no sibling host can plant one. */
const HOST_ONLY = '__Host-';
const OWN_NAME = /^\s*(?:__Host-)?slashgate-(?:(?:admin-)?token|sign-in-)[\w.-]*\s*=/;

export function randomId(): string {
  return randomBytes(32).toString('base64url');
}

export function cookieName(name: string, secure: boolean): string {
  return secure ? HOST_ONLY + name : name;
}

/** Browsers send a host's cookies to all its ports, so two gateways there would replace each other's without this. */
export function nameAt(name: string, host: string): string {
  return name + (/:\d{1,5}$/.exec(host)?.[0].replace(':', '-') ?? '');
}

/** For one pair of a `Cookie`, or a whole `Set-Cookie`. */
export function isOwnCookie(text: string): boolean {
  return OWN_NAME.test(text);
}

/** Names and values, oldest first among those of one path. */
export function ownCookies(header: string | undefined): [name: string, value: string][] {
  const found: [string, string][] = [];
  for (const pair of header?.includes('slashgate-') ? header.split(';') : []) {
    const equals = pair.indexOf('=');
    if (isOwnCookie(pair)) found.push([pair.slice(0, equals).trim(), pair.slice(equals + 1).trim()]);
  }
  return found;
}

/** Without an age, it lasts until the browser closes. An age of 0 removes it. */
export function setCookie(name: string, value: string, maxAgeSeconds?: number): RawHeaders {
  const age = maxAgeSeconds === undefined ? '' : `; Max-Age=${maxAgeSeconds}`;
  const secure = name.startsWith(HOST_ONLY) ? '; Secure' : '';
  return ['Set-Cookie', `${name}=${value}; Path=/; HttpOnly; SameSite=Lax${secure}${age}`];
}
