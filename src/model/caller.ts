import type { IncomingHttpHeaders } from 'node:http';
import type { RawHeaders } from '../wire/headers.js';
import type { GatewayError } from './errors.js';
import type { User } from './identity.js';
import type { Route } from './route.js';

/** A client's request, whatever protocol brought it. */
export interface Caller {
  readonly method: string;
  /** Path and query as they arrived. */
  readonly url: string;
  /** `Host` or `:authority`. Empty for an HTTP/1.0 request without one. */
  readonly host: string;
  /** For look-ups only. */
  readonly headers: IncomingHttpHeaders;
  /** As they arrived. Nothing edits them: the backend's are a copy. */
  readonly rawHeaders: RawHeaders;
  /** The peer's IP address. */
  readonly address: string;
  readonly secure: boolean;
  /** The value of `Upgrade`, if this request asks for a tunnel. */
  readonly upgrade: string | undefined;
}

/** Who a request's token belongs to. */
export interface Admission {
  user: User;
  /** Whether a bearer token is one of the gateway's, which no backend may see. */
  isOwnToken(token: string): boolean;
}

/** An error refuses the request. Undefined lets it pass where no token is needed. */
export type Verdict = GatewayError | Admission | undefined;

/**
 * The pipeline's access step. It runs before any look-up, and `route` is undefined for the gateway's own pages.
 * It returns a promise only when it has to ask somebody.
 */
export type Access = (caller: Caller, route: Route | undefined) => Verdict | Promise<Verdict>;

/** The sign-in form posts to the page's own path with this query. */
export const SIGN_IN_QUERY = '?slashgate-sign-in=';

export function isSignIn({ method, url }: Pick<Caller, 'method' | 'url'>): boolean {
  return method === 'POST' && url.startsWith(SIGN_IN_QUERY, url.indexOf('?'));
}
