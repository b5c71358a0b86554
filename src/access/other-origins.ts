import { quoted } from '../base/text.js';
import type { Caller, ClientOrigin } from '../model/caller.js';
import { GatewayError } from '../model/errors.js';

function hostIn(url: string | undefined): string | undefined {
  return /^https?:\/\/([^/?#]+)/i.exec(url ?? '')?.[1]?.toLowerCase();
}

function portOf(host: string): string {
  return /:\d+$/.exec(host)?.[0] ?? '';
}

function isTopLevelNavigation(caller: Caller): boolean {
  return isLink(caller) && caller.headers['sec-fetch-mode'] === 'navigate';
}

/** Whether it comes from a page of the same origin, or from the user. Plain HTTP has no `Sec-Fetch-*` to say so. */
export function isSameOrigin({ host, headers }: Caller, { host: publicHost }: ClientOrigin): boolean {
  const { origin, 'sec-fetch-site': site } = headers;
  if (site !== undefined) return site === 'same-origin' || site === 'none';
  const theirs = hostIn(origin);
  return origin === undefined || theirs === host.toLowerCase() || theirs === publicHost.toLowerCase();
}

/** The user has followed a link, or been redirected, and will see the page. Its sender can read nothing of it. */
export function isLink({ method, upgrade, headers }: Caller): boolean {
  return method === 'GET' && upgrade === undefined && headers['sec-fetch-dest'] === 'document';
}

function isFromThisHost({ host, headers: { origin, 'sec-fetch-site': site } }: Caller): boolean {
  if (site !== undefined && site !== 'same-origin' && site !== 'none') return false;
  // A page with `Referrer-Policy: no-referrer` posts its own forms with the origin "null".
  return origin === undefined || hostIn(origin) === host.toLowerCase() || (origin === 'null' && site !== undefined);
}

/**
 * Refuses what a page of another origin has a browser send, since it would run with the user's credentials.
 * Following a link is let through, and so is a call from one service's hostname to another's.
 */
export function refuseOtherOrigins(caller: Caller, isServiceHost: (host: string) => boolean): GatewayError | undefined {
  if (isFromThisHost(caller) || isTopLevelNavigation(caller)) return undefined;
  const { host, headers } = caller;
  // An image or a script is asked for without an `Origin`. No page can set a `Referer` of another origin than its own.
  const from = hostIn(headers.origin ?? headers.referer);
  if (from !== undefined && portOf(from) === portOf(host) && isServiceHost(host) && isServiceHost(from))
    return undefined;
  const who = from === undefined ? 'another origin' : `another origin, ${quoted(from)},`;
  return new GatewayError(
    'Forbidden',
    `a page of ${who} may not use this proxy, which has your credentials; only --disable-filter would let it`,
  );
}
