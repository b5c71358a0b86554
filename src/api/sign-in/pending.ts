// A sign-in that is under way has a cookie of its own, so that several tabs can each have one.
import { clearCookie, cookieName, ownCookies, readCookie, SIGN_IN_COOKIE, setCookie } from '../../access/cookies.js';
import type { RawHeaders } from '../../wire/headers.js';
import type { Visit } from './visit.js';

/** How long a user may take over the provider's pages or the token form. */
export const PENDING_MS = 60 * 60_000;
/** Past this, the oldest go. They are sent with every request, and a proxy in front may take only 8 KB of cookies. */
const MAX_PENDING_BYTES = 5000;

function prefixAt({ origin }: Visit): string {
  return cookieName(`${SIGN_IN_COOKIE}step-`, origin.scheme === 'https');
}

function nameOf(visit: Visit, id: string): string {
  return prefixAt(visit) + id.slice(0, 12);
}

export function keepPending(visit: Visit, id: string, value: string): RawHeaders {
  const cookies = ownCookies(visit.caller.headers.cookie);
  const dropped: RawHeaders = [];
  let bytes = value.length;
  for (const cookie of cookies.filter(([name]) => name.startsWith(prefixAt(visit))).reverse()) {
    bytes += cookie.join('=').length;
    if (bytes > MAX_PENDING_BYTES) dropped.push(...clearCookie([cookie], cookie[0]));
  }
  return [...dropped, ...setCookie(nameOf(visit, id), value, { maxAgeSeconds: PENDING_MS / 1000 })];
}

/** `clear` removes it from the browser. */
export function takePending(visit: Visit, id: string): { value: string | undefined; clear: RawHeaders } {
  const [cookies, name] = [ownCookies(visit.caller.headers.cookie), nameOf(visit, id)];
  return { value: readCookie(cookies, name), clear: clearCookie(cookies, name) };
}
