// Reading a request that another server has parsed, and that its middleware may have changed.
import { type IncomingMessage, validateHeaderName, validateHeaderValue } from 'node:http';
import type { Http2ServerRequest } from 'node:http2';
import { messageOf } from '../base/errors.js';
import { GatewayError } from '../model/errors.js';
import { Framing } from '../wire/framing.js';
import { headerValue, type RawHeaders, tokensOf } from '../wire/headers.js';

export type NodeRequest = IncomingMessage | Http2ServerRequest;

const NODE_MAX_HEADERS = 1000;
/** These describe the bytes on the wire, whatever middleware has made of them. */
const AS_SENT = /^(?:content-length|transfer-encoding)$/i;

/** Node drops the headers past its server's `maxHeadersCount` without a word. 0 is no limit. */
export function mayHaveLostHeaders({ rawHeaders }: NodeRequest, limit: number | null = null): boolean {
  return limit !== 0 && rawHeaders.length >= 2 * (limit ?? NODE_MAX_HEADERS);
}

function tooManyHeaders(): GatewayError {
  return new GatewayError('RequestHeaderFieldsTooLarge', `a request must have fewer than ${NODE_MAX_HEADERS} headers`);
}

export function hostOf({ headers }: NodeRequest): string {
  return `${headers[':authority'] ?? headers.host ?? ''}`;
}

/** A header that `Connection` names is dropped on the way, and a client must not do that to one that the app has set. */
function withoutHeaderNames(connection: string): string {
  return [...new Set(tokensOf(connection))]
    .filter((token) => /^(?:close|keep-alive|upgrade|te|http2-settings)$/.test(token))
    .join(', ');
}

/**
 * The headers as the app has seen and left them, in the letter case that they came in. The raw ones would bring back
 * what it has removed, and a second `Authorization` that Node has hidden from it.
 */
export function headersOf(request: NodeRequest): { headers: RawHeaders; problem: GatewayError | undefined } {
  const { headers, rawHeaders } = request;
  let problem = mayHaveLostHeaders(request) ? tooManyHeaders() : undefined;
  const spellings = new Map<string, string>();
  const found: RawHeaders = [];
  for (let i = 0; i < rawHeaders.length; i += 2) {
    const name = rawHeaders[i] as string;
    spellings.set(name.toLowerCase(), name);
    if (AS_SENT.test(name)) found.push(name, rawHeaders[i + 1] as string);
  }
  for (const [name, values] of Object.entries(headers)) {
    if (name.startsWith(':') || AS_SENT.test(name)) continue;
    try {
      validateHeaderName(name);
      for (const value of [values ?? []].flat()) {
        validateHeaderValue(name, value);
        found.push(spellings.get(name) ?? name, name === 'connection' ? withoutHeaderNames(value) : `${value}`);
      }
    } catch (error) {
      problem ??= new GatewayError(
        'InternalError',
        `the app has set a header that cannot be sent: ${messageOf(error)}`,
      );
    }
  }
  return { headers: found, problem };
}

/** Whether the app's middleware has set a header. A made-up request without raw headers cannot show that. */
export function isSetByHost({ headers, rawHeaders }: NodeRequest, name: string): boolean {
  const key = name.toLowerCase();
  const value = headers[name] ?? headers[key];
  return value !== undefined && rawHeaders.length > 0 && [value].flat().join(', ') !== headerValue(rawHeaders, key);
}

export function hasBody(request: NodeRequest, headers: RawHeaders): boolean {
  const { coding, length, announcesTrailers } = new Framing(headers);
  // In HTTP/2, even an empty body may end in trailers.
  if (length !== undefined && !('stream' in request && announcesTrailers)) return Number(length) > 0;
  return 'stream' in request ? !request.stream.endAfterHeaders : coding !== undefined;
}
