import { randomUUID as newRequestId } from 'node:crypto';
import type { Caller } from '../model/caller.js';
import { headerValue } from '../wire/headers.js';

const SAFE_REQUEST_ID = /^[\w.:=+/@-]{1,128}$/;

export { newRequestId };

/** The client's `X-Request-Id` if it is plain and short, and else a new one. */
export function requestIdOf({ rawHeaders }: Caller): string {
  const given = headerValue(rawHeaders, 'x-request-id');
  return given !== undefined && SAFE_REQUEST_ID.test(given) ? given : newRequestId();
}
