import type { Caller, ClientOrigin } from '../model/caller.js';
import { SIGN_IN_PATH } from '../model/caller.js';
import type { OwnReply } from '../model/client.js';
import type { Rendering } from '../render/html.js';
import { splitQuery } from '../url/normalize.js';
import type { RawHeaders } from '../wire/headers.js';

/** A request to the sign-in pages, or one that needs them, on either listener. */
export interface Visit {
  caller: Caller;
  origin: ClientOrigin;
  /** Path and query, without the origin's base. */
  url: string;
  /** Tells the access log who has signed in or out. */
  noteUser?(name: string | undefined): void;
  /** Rejects with a 413 if the body is too large. */
  readBody(): Promise<string>;
}

/** The URL that the browser knows the gateway by on this host, without a final slash. */
export function rootOf({ origin: { scheme, host, base } }: Pick<Visit, 'origin'>): string {
  const url = `${scheme}://${host}`;
  return (URL.canParse(url) ? new URL(url).origin : url) + base;
}

export type PageName = 'sign-in' | 'token' | 'oidc' | 'callback' | 'ticket' | 'sign-out';

export function pageUrl(root: string, name: PageName, query: Record<string, string | undefined> = {}): string {
  const given = Object.entries(query).filter((entry): entry is [string, string] => entry[1] !== undefined);
  return `${root}${SIGN_IN_PATH}${name}${given.length > 0 ? `?${new URLSearchParams(given)}` : ''}`;
}

/** A URL of this host is made relative, so that it also works behind a proxy that the gateway was not told of. */
export function linkTo(visit: Visit, url: string): string {
  const [root, { base }] = [rootOf(visit), visit.origin];
  if (!url.startsWith(`${root}/`)) return url;
  const depth = splitQuery(visit.url)[0].split('/').length - 2;
  return (base || `${'../'.repeat(Math.max(depth, 0))}.`) + url.slice(root.length);
}

export function queryOf({ url }: Visit): URLSearchParams {
  return new URLSearchParams(url.includes('?') ? url.slice(url.indexOf('?')) : '');
}

/** These URLs hold codes and tickets, which no cache and no other origin should get. */
const PRIVATE = ['Cache-Control', 'no-store', 'Referrer-Policy', 'same-origin', 'X-Content-Type-Options', 'nosniff'];

export function redirect(url: string, headers: RawHeaders = []): OwnReply {
  return { status: 303, headers: ['Location', url, ...PRIVATE, ...headers] };
}

export function show(status: number, { headers, body }: Rendering, more: RawHeaders = []): OwnReply {
  const challenge = status === 401 ? ['WWW-Authenticate', 'Bearer realm="slashgate"'] : [];
  return { status, headers: [...headers, ...PRIVATE, ...challenge, ...more], body };
}
