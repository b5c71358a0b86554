// Reading a request that another server has parsed, and that its middleware may have changed.
import { type IncomingMessage, validateHeaderName, validateHeaderValue } from 'node:http';
import type { Http2ServerRequest } from 'node:http2';
import { Framing } from '../wire/framing.js';
import type { RawHeaders } from '../wire/headers.js';

export type NodeRequest = IncomingMessage | Http2ServerRequest;

/** These describe the bytes on the wire, whatever middleware has made of them. */
const AS_SENT = /^(?:content-length|transfer-encoding)$/i;

export function hostOf({ headers }: NodeRequest): string {
  return `${headers[':authority'] ?? headers.host ?? ''}`;
}

/**
 * The headers as the app has seen and left them, in the letter case that they came in. The raw ones would bring back
 * what it has removed, and a second `Authorization` that Node has hidden from it.
 * @throws if the app has set one that HTTP cannot carry.
 */
export function headersOf({ headers, rawHeaders }: NodeRequest): RawHeaders {
  const spellings = new Map<string, string>();
  const found: RawHeaders = [];
  for (let i = 0; i < rawHeaders.length; i += 2) {
    const name = rawHeaders[i] as string;
    spellings.set(name.toLowerCase(), name);
    if (AS_SENT.test(name)) found.push(name, rawHeaders[i + 1] as string);
  }
  for (const [name, values] of Object.entries(headers)) {
    if (name.startsWith(':') || AS_SENT.test(name)) continue;
    validateHeaderName(name);
    for (const value of [values ?? []].flat()) {
      validateHeaderValue(name, value);
      found.push(spellings.get(name) ?? name, `${value}`);
    }
  }
  return found;
}

export function hasBody(request: NodeRequest, headers: RawHeaders): boolean {
  const { coding, length } = new Framing(headers);
  if (length !== undefined) return Number(length) > 0;
  return 'stream' in request ? !request.stream.endAfterHeaders : coding !== undefined;
}
