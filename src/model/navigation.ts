import type { Caller } from './caller.js';

/**
 * Where a browser will show the reply, by any method. Undefined for a script's request, a part of a page, and any other
 * client. Browsers send `Sec-Fetch-*` only over TLS and to localhost. Elsewhere they mark a navigation with
 * `Upgrade-Insecure-Requests`, which does not tell a frame from a tab.
 */
export function navigationOf({ upgrade, headers }: Caller): 'tab' | 'frame' | undefined {
  if (upgrade !== undefined) return undefined;
  const { 'sec-fetch-dest': destination, 'sec-fetch-mode': mode } = headers;
  if (destination === 'document') return 'tab';
  if (destination === undefined && mode === undefined)
    return headers['upgrade-insecure-requests'] === '1' ? 'tab' : undefined;
  return mode === 'navigate' ? 'frame' : undefined;
}

/**
 * The user has followed a link, or been redirected, and will see a page of which the sender can read nothing. Guards let
 * this through from other origins, so it takes the browser's own word, and not a header that a script can set.
 */
export function isLink(caller: Caller): boolean {
  return caller.method === 'GET' && caller.headers['sec-fetch-dest'] !== undefined && navigationOf(caller) === 'tab';
}
