import type { Duplex, Readable } from 'node:stream';
import type { Via } from './cluster-link.js';
import type { Target } from './route.js';
import type { Settings } from './settings.js';

export interface TlsOptions {
  /** Sent as SNI, and the name that the certificate must have. Without it, the IP address must be in it. */
  serverName?: string | undefined;
  verify: boolean;
  ca?: string | undefined;
  cert?: string | undefined;
  key?: string | undefined;
}

/** A backend is verified if it is known by name, if the settings say what to expect, or with `checksAddress` by its IP. */
export function tlsOptionsFor(settings: Settings, hostname: string | undefined, checksAddress = false): TlsOptions {
  const serverName = settings['tls-server-name'] ?? hostname;
  const ca = settings['tls-ca-file']?.pem;
  const verify = !settings['tls-skip-verify'] && (checksAddress || serverName !== undefined || ca !== undefined);
  return { serverName, verify, ca, cert: settings['tls-cert-file']?.pem, key: settings['tls-key-file']?.pem };
}

/** Where and how to connect. */
export interface Peer {
  host: string;
  port: number;
  /** Dialled in turn if `host` does not answer. */
  otherHosts?: string[] | undefined;
  tls?: TlsOptions | undefined;
  http2?: boolean | undefined;
  /** With this, `host` is only a name for messages and certificates, and is never dialled. */
  via?: Via | undefined;
  /** A service's own, in place of the flags'. */
  connectTimeoutMs?: number | undefined;
  firstByteTimeoutMs?: number | undefined;
}

export interface BackendRequest {
  method: string;
  target: Target;
  host: string;
  /** Names and values in turn, as latin1, without `Host`, framing or hop-by-hop headers. */
  headers: string[];
  /** A stream is not read before `onSent`, and is never destroyed. */
  body?: Readable | Buffer | undefined;
  /** The client's `Content-Length`, if it sent one. That may be a 0, with no body. */
  length?: string | undefined;
  trailers?: (() => string[]) | undefined;
  upgrade?: string | undefined;
}

/** Whether sending it a second time can change nothing. */
export function isRepeatable({ method, body }: BackendRequest): boolean {
  return body === undefined && (method === 'GET' || method === 'HEAD' || method === 'OPTIONS');
}

/** How much of a streamed body is kept, in case the backend refuses the request without acting on it. */
export const MAX_KEPT_BYTES = 64 * 1024;

/** Why a call failed, which decides whether it may be tried again. */
export type Fault =
  /** No connection was made. */
  | 'unsent'
  /** The backend did not act on the request, as HTTP/2 lets it declare. The same request can be sent again, body and all. */
  | 'refused'
  /** The same, but only because the backend was closing the connection after the requests before this one. */
  | 'recycled'
  /** Either of those, when more of the body had been read than is kept. */
  | 'refusedTooLate'
  /** The connection broke before the first byte of a reply. */
  | 'unanswered'
  | 'timeout'
  /** The reply was malformed or cut off. */
  | 'reply';

/** Hears of one call. After `onEnd`, `onUpgrade`, `onError` or an abort it hears nothing more. */
export interface ReplySink {
  /** From here on the backend may have the request. */
  onSent(): void;
  onUploaded(bytes: number): void;
  onInterim(status: number, reason: string, headers: string[]): void;
  /** `headers` still holds the hop-by-hop ones. */
  onHead(status: number, reason: string, headers: string[]): void;
  /** Returning false stalls the backend until `Call.resume`. */
  onData(chunk: Buffer): boolean;
  /** The last chunk of a body of known length comes here, so that a small reply is one write. */
  onEnd(chunk: Buffer | undefined, trailers: string[] | undefined): void;
  onUpgrade(headers: string[], stream: Duplex): void;
  onError(fault: Fault, cause: Error): void;
}

export interface Call {
  resume(): void;
  abort(): void;
}

/** The connections to one peer. Before `send` returns, the sink hears at most of `onSent` and `onUploaded`. */
export interface Transport {
  /** `fresh` asks for a connection that has not been used. In HTTP/2, calls that ask at about the same time share one. */
  send(request: BackendRequest, sink: ReplySink, fresh: boolean): Call;
  /** Closes idle connections now, and the others when their calls end. */
  close(): void;
}

/** How a peer is reached. Pools, tunnels and probes get a stream of bytes, and do not know what carries it. */
export interface Dialer {
  /** Calls back once, later, and within the connect timeout. The function returned gives up the attempt. */
  dial(peer: Peer, done: (result: Duplex | Error) => void): () => void;
}

/**
 * Who a pool's connections are for: all clients; one client's connection, so that they are kept however long they idle;
 * or one request each, whose caller keeps the time.
 */
export type PoolUse = 'shared' | 'private' | 'once';

/** The one way out of the gateway, for traffic, probes and hooks. */
export interface Network extends Dialer {
  open(peer: Peer, use: PoolUse): Transport;
}
