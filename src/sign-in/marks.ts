// The cookies that carry a sign-in from page to page.

import { cookieName, nameAt, ownCookies, randomId, SIGN_IN_COOKIE, setCookie } from '../access/cookies.js';
import { digestOf } from '../access/decision-cache.js';
import type { Gate } from '../access/gate.js';
import { GatewayError } from '../model/errors.js';
import type { RawHeaders } from '../wire/headers.js';
import type { Visit } from './visit.js';

function secretName({ origin }: Visit): string {
  return cookieName(`${SIGN_IN_COOKIE}id-`, origin.scheme === 'https');
}

/** The secrets that tell this browser from others, oldest first. */
export function browserSecrets(visit: Visit): string[] {
  return ownCookies(visit.caller.headers.cookie).flatMap(([name, id]) =>
    name.startsWith(secretName(visit)) ? id : [],
  );
}

/**
 * The browser's oldest secret, or a new one. Each has a cookie of its own, or tabs that open together would replace
 * each other's.
 */
export function browserSecret(visit: Visit): { secret: string; cookie: RawHeaders } {
  const [known] = browserSecrets(visit);
  const secret = known ?? randomId();
  return { secret, cookie: known ? [] : setCookie(secretName(visit) + digestOf(secret).slice(0, 8), secret) };
}

/** @throws {GatewayError} if the browser has no secret that `fits`. */
export function secretThat(visit: Visit, fits: (secret: string) => boolean): string {
  const secret = browserSecrets(visit).find(fits);
  if (secret) return secret;
  throw new GatewayError('Unauthorized', 'this sign-in began in another browser, or cookies are blocked');
}

/**
 * Counts an event in this browser, up to twice. `ended` keeps the provider's own session from signing the user straight
 * in again. `begun` lasts a minute, and shows when sign-ins go round in circles.
 */
export function mark(
  kind: 'ended' | 'begun',
  { options }: Gate,
  { caller, origin }: Visit,
): { count: number; add: RawHeaders; clear: RawHeaders } {
  const name = nameAt(SIGN_IN_COOKIE + options.cookieName.replace('slashgate', kind), origin);
  const count = Number(ownCookies(caller.headers.cookie).find(([other]) => other === name)?.[1]) || 0;
  const add = setCookie(name, count ? '2' : '1', kind === 'begun' ? 60 : undefined);
  return { count, add, clear: count ? setCookie(name, '', 0) : [] };
}
