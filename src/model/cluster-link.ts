import type { Duplex } from 'node:stream';

/** A pod, as the API server knows it. */
export interface PodName {
  namespace: string;
  name: string;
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
