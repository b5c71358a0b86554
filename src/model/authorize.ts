import type { IncomingHttpHeaders } from 'node:http';
import type { User } from './identity.js';

/** What `authorize` is asked about, once for each way to describe a request. The service or pod need not exist. */
export interface AccessQuestion<Request = unknown> {
  kind: 'services' | 'pods';
  namespace: string;
  name: string;
  /** The port that the URL leads to, however it was spelt. Undefined if there is no such port. */
  port: { name: string; port: number } | undefined;
  action: 'proxy' | 'probe';
  method: string;
  /** Path and query after the prefix, in one of its readings: as it is forwarded, as it was sent, or decoded. */
  path: string;
  /** With names in lower case. */
  headers: IncomingHttpHeaders;
  /** The client's IP address, by `trustedProxies`. */
  address: string;
  /** Set if the gateway has signed the user in, by a token or OpenID Connect. */
  user: User | undefined;
  /** In a mounted gateway, what the app's own server or framework has for this request. */
  request: Request;
}

/**
 * Only `true` lets a request or upgrade through, and anything else is a 403. A `GatewayError` that it throws is the
 * answer, and any other error is a 500.
 */
export type Authorize<Request = unknown> = (question: AccessQuestion<Request>) => boolean | Promise<boolean>;
