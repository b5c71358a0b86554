import type { Caller } from '../model/caller.js';
import type { GatewayError } from '../model/errors.js';
import type { RawHeaders } from '../model/headers.js';

export interface Rendering {
  headers: RawHeaders;
  body: string;
}

/** The gateway's own errors, for proxied routes, its own routes and the admin listener alike. */
export function renderError(error: GatewayError, _caller: Pick<Caller, 'headers'>): Rendering {
  const headers = ['Cache-Control', 'no-store', 'X-Content-Type-Options', 'nosniff'];
  if (error.code === 401) headers.push('WWW-Authenticate', 'Bearer realm="slashgate"');
  if (error.code === 429) headers.push('Retry-After', '1');
  return { headers: [...headers, 'Content-Type', 'application/json'], body: `${JSON.stringify(error.toStatus())}\n` };
}
