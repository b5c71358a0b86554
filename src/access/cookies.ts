// The gateway's own cookies. A value that is too long for one is spread over several.
import { formatBytes } from '../base/units.js';
import { GatewayError } from '../model/errors.js';
import type { RawHeaders } from '../wire/headers.js';

export const TRAFFIC_COOKIE = 'slashgate-token';
export const ADMIN_COOKIE = 'slashgate-admin-token';
/** Begins the names of those that carry a sign-in from one page to the next. */
export const SIGN_IN_COOKIE = 'slashgate-sign-in-';

/** Browsers take a cookie with this prefix only over HTTPS and from the host itself, so no sibling host can plant one. */
const HOST_ONLY = '__Host-';
const OWN_NAME = /^\s*(?:__Host-)?slashgate-(?:(?:admin-)?token(?:\.\d)?|sign-in-[\w.-]*)\s*=/;
/** Browsers drop a cookie of more than 4,096 bytes without a word. */
const PIECE_BYTES = 3840;
const MAX_PIECES = 4;
/** Ends a piece that another follows. */
const MORE = '~';

export interface CookieOptions {
  path?: string;
  /** Without it, the cookie lasts until the browser closes. */
  maxAgeSeconds?: number;
}

export function cookieName(name: string, secure: boolean): string {
  return secure ? HOST_ONLY + name : name;
}

/** For one pair of a `Cookie`, or a whole `Set-Cookie`. */
export function isOwnCookie(text: string): boolean {
  return OWN_NAME.test(text);
}

/** Names and values, oldest first among those of one path. */
export function ownCookies(header: string | undefined): [name: string, value: string][] {
  if (!header?.includes('slashgate-')) return [];
  return header
    .split(';')
    .filter(isOwnCookie)
    .map((pair) => [pair.slice(0, pair.indexOf('=')).trim(), pair.slice(pair.indexOf('=') + 1).trim()]);
}

function pieceName(name: string, index: number): string {
  return index === 0 ? name : `${name}.${index}`;
}

/** Of several with one name, the last counts: an app's, with a longer path, comes first. */
export function readCookie(cookies: readonly [string, string][], name: string): string | undefined {
  let value = '';
  for (let i = 0; i < MAX_PIECES; i++) {
    const piece = cookies.findLast(([other]) => other === pieceName(name, i))?.[1];
    if (!piece?.endsWith(MORE)) return piece && value + piece;
    value += piece.slice(0, -1);
  }
  return undefined;
}

function setOne(name: string, value: string, { path = '/', maxAgeSeconds }: CookieOptions): RawHeaders {
  const age = maxAgeSeconds === undefined ? '' : `; Max-Age=${maxAgeSeconds}`;
  const secure = name.startsWith(HOST_ONLY) ? '; Secure' : '';
  return ['Set-Cookie', `${name}=${value}; Path=${path}; HttpOnly; SameSite=Lax${secure}${age}`];
}

export function fitsCookies(value: string): boolean {
  return value.length <= PIECE_BYTES * MAX_PIECES;
}

/** @throws {GatewayError} if it does not fit. */
export function setCookie(name: string, value: string, options: CookieOptions = {}): RawHeaders {
  if (!fitsCookies(value)) {
    const limit = formatBytes(PIECE_BYTES * MAX_PIECES);
    throw new GatewayError(
      'RequestEntityTooLarge',
      `the sign-in needs ${value.length} bytes of cookies, and the limit is ${limit}: the token is too long, or the user has too many groups`,
    );
  }
  const count = Math.ceil(value.length / PIECE_BYTES);
  return Array.from({ length: count }, (_, i) => {
    const piece = value.slice(i * PIECE_BYTES, (i + 1) * PIECE_BYTES);
    return setOne(pieceName(name, i), i + 1 < count ? piece + MORE : piece, options);
  }).flat();
}

/** Removes those of its pieces that the browser has sent. */
export function clearCookie(cookies: readonly [string, string][], name: string, path = '/'): RawHeaders {
  return cookies
    .filter(([other]) => other === name || other.startsWith(`${name}.`))
    .flatMap(([piece]) => setOne(piece, '', { path, maxAgeSeconds: 0 }));
}
