import type { IncomingHttpHeaders } from 'node:http';
import type { RawHeaders } from '../wire/headers.js';
import type { GatewayError } from './errors.js';
import type { User } from './identity.js';
import type { Route, Scheme } from './route.js';

/** How a request reached a gateway that is mounted in another server. */
export interface Mounted {
  /** The start of its URL that is that server's, without a final slash. */
  path: string;
  /** The one that the request came to. A Unix socket has none. */
  port: number | undefined;
  /** That server's own object for it. */
  request: unknown;
  /** Whether that server's middleware has set this header, and not the client. */
  isSetByHost(headerName: string): boolean;
}

/** A client's request, whatever protocol brought it. */
export interface Caller {
  readonly method: string;
  /** Path and query as they arrived. */
  readonly url: string;
  /** `Host` or `:authority`, or the target of a `CONNECT`. Empty for an HTTP/1.0 request without one. */
  readonly host: string;
  /** Set if the request line had a whole URL, as clients write it for a forward proxy. */
  readonly urlScheme?: Scheme | undefined;
  /** For look-ups only. */
  readonly headers: IncomingHttpHeaders;
  /** As they arrived. Nothing edits them: the backend's are a copy. */
  readonly rawHeaders: RawHeaders;
  /** The peer's IP address. */
  readonly address: string;
  readonly secure: boolean;
  /** The value of `Upgrade`, if this request asks for a tunnel. */
  readonly upgrade: string | undefined;
  readonly mounted?: Mounted | undefined;
  /** Set if the inspector sends it: the id of the request that it replays. */
  readonly replayOf?: string | undefined;
}

/** Where the client believes it is, which is not where the request arrived if another proxy stands in front. */
export interface ClientOrigin {
  /** The client's IP address. */
  address: string;
  scheme: string;
  host: string;
  /** The path that the gateway itself is published under, without a final slash. */
  base: string;
  /** The peer is a trusted proxy, so its `X-Forwarded-*` and `Forwarded` count. */
  trusted: boolean;
}

/** Who is calling, and for as long as the request or its tunnel lasts, whether they still may. */
export interface Admission {
  readonly user: User;
  readonly byCookie: boolean;
  /** Whether a bearer token is one of the gateway's, which no backend may see. */
  isOwnToken(token: string): boolean;
  /** Until `unwatch`, `end` is called if the credential or the right is lost. A second call replaces the first. */
  watch(end: (refusal: GatewayError) => void): void;
  unwatch(): void;
}

/** Takes the place of an admission on a path that needs no sign-in. It lasts while the path stays public. */
export interface PublicAccess extends Pick<Admission, 'isOwnToken' | 'watch' | 'unwatch'> {
  /** Users sign in with a cluster's tokens, which `isOwnToken` cannot tell from an app's. */
  readonly takesClusterTokens: boolean;
}

/** Refuses a request for its `Host`. `route` is undefined for the gateway's own pages. */
export type HostGuard = (caller: Caller, route: Route | undefined) => GatewayError | undefined;

/** With sign-in on, what is below this path is the gateway's own, on every host. */
export const SIGN_IN_PATH = '/.slashgate/';
