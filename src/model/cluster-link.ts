import type { Duplex } from 'node:stream';

/** A pod, as the API server knows it. */
export interface PodName {
  namespace: string;
  name: string;
  /** Tells it from an earlier pod of that name, whose tunnels may still be open. */
  uid?: string | undefined;
}

/** The way to a cluster's API server, with the user's credentials. */
export interface ClusterLink {
  /** Its URL, which may have a path, without a final slash. */
  readonly server: string;
  /**
   * `Authorization` and `Impersonate-*`, as names and values in turn. It returns a promise only when it has to wait,
   * which may be for a user at a plugin's prompt.
   */
  credentials(): string[] | Promise<string[]>;
  /** The API server has answered 401 to a request that had these `credentials`. */
  rejected(credentials: readonly string[]): void;
  /** Whether this is, or lately was, the `Authorization` of `credentials`. No pod may see it. */
  isOwnAuthorization(value: string): boolean;
  /**
   * A new connection that is ready for HTTP/1.1, through any proxy and with any TLS. Call `credentials` first, since a
   * plugin may give the client certificate. The connection is destroyed with an error if the network loses it.
   */
  connect(signal: AbortSignal): Promise<Duplex>;
}

/** What carries a connection that is not dialled directly: a port-forward to a pod, or the link to the API server. */
export type Via = PodName | 'apiserver';

/** The code of an error which shows that port-forward cannot serve a pod, whatever the pod's app does. */
export const NOT_SERVED = 'ENOTSUP';
/** The code of a port-forward that was ended because its client had finished sending. The reply may not be whole. */
export const CUT_SHORT = 'ECONNABORTED';

export const UNAUTHORIZED = 401;
export const FORBIDDEN = 403;
export const TOO_MANY_REQUESTS = 429;

/** The API server refused a request. Without `statusCode`, it could not be reached. */
export class ApiServerError extends Error {
  constructor(
    message: string,
    readonly statusCode?: number,
    readonly code?: string,
    readonly retryAfterMs = 0,
  ) {
    super(message);
  }

  /** Whether the failure is about the API server or the user's rights, and not about one pod or its node. */
  get concernsAllPods(): boolean {
    return this.statusCode === undefined || [UNAUTHORIZED, FORBIDDEN, TOO_MANY_REQUESTS].includes(this.statusCode);
  }
}

/** The time and the signal of one attempt to connect. */
export interface DialLimits {
  timeoutMs: number;
  signal?: AbortSignal | undefined;
}

/** The connections that an API server can give. Both fail with an `ApiServerError` if it refuses or is away. */
export interface ClusterStreams {
  link: ClusterLink;
  toApiServer(attempt: DialLimits): Promise<Duplex>;
  toPod(pod: PodName, port: number, attempt: DialLimits): Promise<Duplex>;
  /** Closes idle tunnels now, and the others when their connections end. */
  close(): void;
}

/** Makes sure that the table has a namespace's services and pods, or says why it cannot. It is a promise only if it has to wait. */
export type NamespaceCheck = (namespace: string) => ApiServerError | undefined | Promise<ApiServerError | undefined>;

/** The HTTP status of the API server's refusal, or 0 for any other error. */
export function statusOf(error: unknown): number {
  return (error as { statusCode?: number } | undefined)?.statusCode ?? 0;
}
