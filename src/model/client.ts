import type { Socket } from 'node:net';
import type { Duplex, Readable } from 'node:stream';
import type { RawHeaders } from '../wire/headers.js';
import type { Caller } from './caller.js';
import type { GatewayError } from './errors.js';

/** A reply's status line and headers. */
export interface ReplyHead {
  status: number;
  /** Empty for the usual one. */
  reason: string;
  headers: RawHeaders;
  /** The protocols that a 426 asks for. Only HTTP/1.1 can carry them. */
  upgrade?: string | undefined;
}

/** A whole reply that the gateway makes itself. */
export interface OwnReply {
  status: number;
  headers: RawHeaders;
  body?: string | Buffer;
}

/** Where a reply's body goes: the client, or a filter in front of it. After `end` or `cut` it takes nothing more. */
export interface BodyWriter {
  /** What a filter has taken and not yet worked on. */
  readonly queuedBytes?: number;
  /** False asks for a pause, which `whenDrained` ends. */
  write(chunk: Buffer): boolean;
  /** Calls back once, later, when it has room again. A second call replaces the first. */
  whenDrained(resume: () => void): void;
  end(chunk: Buffer | undefined, trailers?: RawHeaders): void;
  /** Ends the reply in a way that cannot be taken for a complete one. */
  cut(): void;
}

/** Gets the client's events until its reply has been ended. */
export interface ClientListener {
  /** The backend's, once they have come. They count toward the memory that the request holds. */
  readonly replyHeaders?: RawHeaders | undefined;
  /** So does this: about what the backend's connection takes. */
  readonly backendBytes?: number;
  onClientGone(): void;
  /** The request's body turned out to be malformed, or has stopped coming. The client can still be answered. */
  onBrokenBody(error: GatewayError): void;
}

/** What the requests on one connection have in common. */
export interface ClientConnection {
  /** Set if they come inside a forward proxy's tunnel: its `HOST:PORT`, which is where they all go. */
  readonly tunnelTo?: string | undefined;
  /** Calls back once the connection has closed, which may be now. */
  whenClosed(then: () => void): void;
}

/** A client's connection, once its `CONNECT` has been granted. */
export interface ClientTunnel {
  /** It is paused. */
  socket: Socket;
  /** Gives the socket back to the listener, which takes what is unread in it for requests. */
  serveHttp(): void;
}

/** The client's end of one exchange. Each protocol has an adapter to it, and the pipeline knows no more. */
export interface Client extends Caller, BodyWriter {
  readonly connection: ClientConnection;
  readonly http2: boolean;
  readonly http10?: boolean;
  readonly body: Readable | Buffer | undefined;
  /** The request's `Content-Length`, if it has one. */
  readonly length: string | undefined;
  /** The client has left, or could not be sent its reply. */
  readonly gone: boolean;
  listener: ClientListener | undefined;
  /**
   * The request goes to a backend, so from here on it may be quiet for as long as it likes. `forwardedFor` is the
   * client's address, if the request came through a trusted proxy.
   */
  markProxied(forwardedFor: string | undefined): void;
  /** Tells a client that sent `Expect: 100-continue` to go on. */
  inviteBody(): void;
  /** The request's trailers, once its body has ended. */
  trailers(): RawHeaders;
  sendInterim(head: ReplyHead): void;
  /**
   * The head goes out in this turn of the event loop, together with whatever body has come by then.
   * @throws if the protocol cannot carry it. Another head may then be sent.
   */
  sendHead(head: ReplyHead): void;
  /** Called after `end`. Calls back once the adapter holds nothing of the reply. Until then, `cut` still works. */
  whenSent(then: () => void): void;
  /** Sends the 101 and gives up the connection. Only for a client with `upgrade`. */
  switchProtocols?(headers: RawHeaders): Duplex;
  /** Grants a `CONNECT`, and gives up the connection. */
  openTunnel?(): ClientTunnel;
}

/** The pipeline, as a protocol's server sees it. */
export interface RequestHandler {
  handle(client: Client): void;
  /** For a request that its protocol's server has found fault with. */
  refuse(client: Client, error: GatewayError): void;
  /** Counts and logs a refusal on a connection that had no readable request. */
  recordRefusal(address: string, status: number): void;
}
