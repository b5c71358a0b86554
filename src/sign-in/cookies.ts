// The cookies that carry a sign-in from page to page, and the session's cookie at its end.

import { cookieName, nameAt, ownCookies, randomId, SIGN_IN_COOKIE, setCookie } from '../access/cookies.js';
import { digestOf } from '../access/decision-cache.js';
import { boundId } from '../access/sessions.js';
import type { OwnReply } from '../model/client.js';
import { GatewayError } from '../model/errors.js';
import type { Proof } from '../model/session.js';
import type { RawHeaders } from '../wire/headers.js';
import { linkTo, pageUrl, redirect, rootOf, type Visit } from './visit.js';

function secretName({ origin }: Visit): string {
  return cookieName(`${SIGN_IN_COOKIE}id-`, origin.scheme === 'https');
}

/** The secrets that tell this browser from others, oldest first. */
function browserSecrets(visit: Visit): string[] {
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
  { gate, caller, origin }: Visit,
): { count: number; add: RawHeaders; clear: RawHeaders } {
  const name = nameAt(SIGN_IN_COOKIE + gate.options.cookieName.replace('slashgate', kind), origin);
  const count = Number(ownCookies(caller.headers.cookie).find(([other]) => other === name)?.[1]) || 0;
  const add = setCookie(name, count ? '2' : '1', kind === 'begun' ? 60 : undefined);
  return { count, add, clear: count ? setCookie(name, '', 0) : [] };
}

/**
 * Gives this host a new cookie, which `bind` makes lead to a session. The way on to `to` passes a page that sees whether
 * the cookie has come back. Without that, a sign-in could go round for ever.
 */
export async function arrive(visit: Visit, to: string, bind: (cookie: string) => Promise<void>): Promise<OwnReply> {
  const { gate, caller, origin } = visit;
  // The browser knows best: a proxy in front may have ended the TLS, or been gone around.
  const secure = caller.secure || (caller.headers.origin ?? origin.scheme).startsWith('https');
  const [name, id] = [cookieName(gate.options.cookieName, secure), randomId()];
  await bind(boundId({ name, scope: gate.cookieScopeOf(caller), id }));
  return redirect(linkTo(visit, pageUrl(rootOf(visit), 'sign-in', { to, done: '1' })), [
    ...setCookie(nameAt(name, origin), id),
    ...mark('begun', visit).add,
    ...mark('ended', visit).clear,
  ]);
}

export function startSession(visit: Visit, to: string, proof: Proof): Promise<OwnReply> {
  const { gate } = visit;
  const [id] = browserSecrets(visit);
  const browser = id && boundId({ name: `browser ${gate.options.cookieName}`, scope: rootOf(visit), id });
  return arrive(visit, to, (cookie) => gate.options.service.start({ proof, cookie, browser }));
}
