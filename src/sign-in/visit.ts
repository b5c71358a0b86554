import type { Gate } from '../access/gate.js';
import { quoted } from '../base/text.js';
import { type Caller, type ClientOrigin, SIGN_IN_PATH } from '../model/caller.js';
import type { OwnReply } from '../model/client.js';
import { GatewayError } from '../model/errors.js';
import type { Rendering } from '../render/html.js';
import { splitQuery } from '../url/normalize.js';
import type { RawHeaders } from '../wire/headers.js';
import type { HomeOf } from './homes.js';

/** A request to the sign-in pages, or one that needs them, on either listener. */
export interface Visit {
  /** The listener's. */
  gate: Gate;
  homeOf: HomeOf;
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
  return (URL.parse(url)?.origin ?? url) + base;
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

export interface Target {
  url: URL;
  /** The URL is on another of the gateway's hosts, and the current host is its home. */
  elsewhere: boolean;
}

/**
 * Where the user wants to go, by the query's `to` and `fragment`.
 * @throws {GatewayError} if that is not on this host, or with `homeOf`, on one that it may hand a session to.
 */
export function targetOf(visit: Visit, homeOf?: HomeOf): Target {
  const [root, query] = [rootOf(visit), queryOf(visit)];
  const to = query.get('to') ?? `${root}/`;
  const url = URL.parse(to);
  const isHere = url !== null && `${url.origin}${url.pathname}/`.startsWith(`${root}/`);
  if (
    !url ||
    !/^https?:$/.test(url.protocol) ||
    url.username ||
    url.password ||
    !(isHere || homeOf?.(url.href)?.root === root)
  )
    throw new GatewayError('BadRequest', `a sign-in cannot lead to ${quoted(to)}, which is not this gateway`);
  url.hash = query.get('fragment') ?? url.hash;
  return { url, elsewhere: !isHere };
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
