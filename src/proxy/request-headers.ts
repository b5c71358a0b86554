import type { Caller } from '../model/caller.js';
import type { Route } from '../model/route.js';
import { editHeader, type RawHeaders, tokensOf } from '../wire/headers.js';
import { endToEnd, NameSet } from '../wire/hop-by-hop.js';
import type { ClientOrigin } from './client-origin.js';

/** The transport writes the first two, and the gateway answers `Expect` itself. */
const NOT_COPIED = new NameSet(['host', 'content-length', 'expect', 'trailer', 'forwarded', 'max-forwards']);
const FORWARDED = /^x-forwarded-/i;

/** TRACE and OPTIONS count down `Max-Forwards`: https://www.rfc-editor.org/rfc/rfc9110#section-7.6.2 */
export function forwardsLeft({ method, headers }: Caller): number | undefined {
  if (method !== 'OPTIONS' && method !== 'TRACE') return undefined;
  const value = `${headers['max-forwards']}`;
  return /^\d{1,9}$/.test(value) ? Number(value) : undefined;
}

/** The headers that the backend gets, for a plain request and an upgrade alike. */
export function requestHeaders(caller: Caller, route: Route, origin: ClientOrigin): RawHeaders {
  const given = endToEnd(caller.rawHeaders);
  const headers: RawHeaders = [];
  let earlierHops = '';
  let uri: string | undefined;
  for (let i = 0; i < given.length; i += 2) {
    const name = given[i] as string;
    const value = given[i + 1] as string;
    const special = NOT_COPIED.find(name);
    if (special === 'max-forwards') {
      const left = forwardsLeft(caller);
      headers.push(name, left === undefined ? value : `${left - 1}`);
    } else if (special !== undefined) {
      if (special === 'forwarded' && origin.trusted) headers.push(name, value);
    } else if (name.length <= 12 || !FORWARDED.test(name)) {
      headers.push(name, value);
    } else if (origin.trusted) {
      const field = name.slice(12).toLowerCase();
      if (field === 'for') earlierHops += `${value}, `;
      else if (field === 'uri') uri = value;
      else if (field !== 'host' && field !== 'proto' && field !== 'prefix') headers.push(name, value);
    }
  }
  // The one part of TE that is about the whole path. gRPC servers insist on it.
  const { te } = caller.headers;
  if (te !== undefined && tokensOf(`${te}`).includes('trailers')) headers.push('TE', 'trailers');

  const prefix = origin.base + route.prefix;
  const query = route.rest.indexOf('?');
  headers.push('X-Forwarded-For', earlierHops + caller.address);
  if (origin.host) headers.push('X-Forwarded-Host', origin.host);
  headers.push('X-Forwarded-Proto', origin.scheme);
  if (prefix) headers.push('X-Forwarded-Prefix', prefix);
  headers.push('X-Forwarded-Uri', uri ?? prefix + (query < 0 ? route.rest : route.rest.slice(0, query)));
  return headers;
}

/** Clients that come from the API server's proxy send their cluster token, which no pod may see. */
export function withholdBearer({ headers, rawHeaders }: Caller): void {
  if (headers['slashgate-token'] !== undefined) return;
  editHeader(rawHeaders, 'authorization', (value) => (/^Bearer\s/i.test(value) ? undefined : value));
}
