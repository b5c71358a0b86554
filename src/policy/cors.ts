// The setting `cors-origins`: https://fetch.spec.whatwg.org/#http-cors-protocol
import type { Caller } from '../model/caller.js';
import type { OwnReply } from '../model/client.js';
import { type RawHeaders, withoutHeaders } from '../wire/headers.js';

const PREFLIGHT_MAX_AGE_SECONDS = '600';
/** Which of its headers a script may read is the backend's to say. */
const REPLACED = /^access-control-(?:allow-|max-age$)/i;

/** What every reply to this request carries, the gateway's own errors too. Undefined unless its origin is allowed. */
export function corsHeaders({ headers: { origin } }: Caller, allowed: readonly string[]): RawHeaders | undefined {
  if (origin === undefined) return undefined;
  if (allowed.includes(origin))
    return ['Access-Control-Allow-Origin', origin, 'Access-Control-Allow-Credentials', 'true'];
  return allowed.includes('*') ? ['Access-Control-Allow-Origin', '*'] : undefined;
}

/** Undefined unless the request is a preflight. It allows what is asked: the request itself is checked as any other. */
export function preflightReply({ method, headers }: Caller): OwnReply | undefined {
  const { 'access-control-request-method': wantedMethod, 'access-control-request-headers': wantedHeaders } = headers;
  if (method !== 'OPTIONS' || !wantedMethod) return undefined;
  const fields = [
    ['Access-Control-Allow-Methods', wantedMethod],
    wantedHeaders ? ['Access-Control-Allow-Headers', wantedHeaders] : [],
    ['Access-Control-Max-Age', PREFLIGHT_MAX_AGE_SECONDS],
    ['Vary', 'Origin, Access-Control-Request-Method, Access-Control-Request-Headers'],
  ];
  return { status: 204, headers: fields.flat() };
}

/** A backend's headers without its own CORS. A cache must keep the replies apart, also those to requests with no origin. */
export function withoutCors(headers: RawHeaders): RawHeaders {
  return [...withoutHeaders(headers, (name) => REPLACED.test(name)), 'Vary', 'Origin'];
}
