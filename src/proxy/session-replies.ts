// What changes in a reply to a browser that is signed in by its cookie.

import { isOwnCookie, SIGN_IN_COOKIE, setCookie } from '../access/cookies.js';
import type { Caller } from '../model/caller.js';
import type { ReplyHead } from '../model/client.js';
import { navigationOf } from '../model/navigation.js';
import { editHeader, type RawHeaders } from '../wire/headers.js';
import type { ProxyContext, RequestContext } from './context.js';

/**
 * Chromium keeps even a `no-store` page in memory for Back, unless a cookie of its host was replaced after it was asked
 * for. A sign-out on another host replaces none, so this does, and leaves nothing behind.
 */
const NOT_FOR_BACK: RawHeaders = [
  ...setCookie(`${SIGN_IN_COOKIE}page`, '1'),
  ...setCookie(`${SIGN_IN_COOKIE}page`, '2'),
  ...setCookie(`${SIGN_IN_COOKIE}page`, '', 0),
];

/** A page that is prefetched is no navigation yet, but has the header, and must not be stored either. */
function asksForPage(caller: Caller): boolean {
  return navigationOf(caller) !== undefined || caller.headers['upgrade-insecure-requests'] !== undefined;
}

/** Keeps Back from showing a page after a sign-out, be it a backend's or the gateway's own. */
export function keepFromBackButton(context: RequestContext): void {
  if (asksForPage(context.client)) context.addHeaders(NOT_FOR_BACK);
}

/**
 * A browser shows a cached page without asking, so none is stored. Other replies may be, but a new sign-in has another
 * cookie and so misses them. So does a tab that opens their URL after a sign-out, since only tabs send the second header.
 */
function keepFromCaches(headers: RawHeaders, client: Caller): void {
  if (asksForPage(client)) {
    editHeader(headers, 'cache-control', (value) => (/no-transform/i.test(value) ? 'no-transform' : undefined));
    headers.push('Cache-Control', 'no-store');
  } else {
    headers.push('Vary', 'Cookie, Upgrade-Insecure-Requests');
  }
}

/** The reply filter that keeps an app from spoiling a sign-in, on a public path too, and its replies from outlasting it. */
export function protectSignIn(
  { status, headers }: ReplyHead,
  { admission, publicAccess, client }: ProxyContext,
): undefined {
  if (admission?.byCookie || publicAccess)
    editHeader(headers, 'set-cookie', (value) => (isOwnCookie(value) ? undefined : value));
  if (!admission?.byCookie) return;
  if (status >= 200) keepFromCaches(headers, client);
  if (client.headers['sec-fetch-site'] !== undefined) return;
  // On plain HTTP only `Origin` shows that a form is the app's own, and under this policy it is "null". `same-origin`
  // tells other origins just as little.
  editHeader(headers, 'referrer-policy', (value) => value.replace(/\bno-referrer(?!-)/gi, 'same-origin'));
}
