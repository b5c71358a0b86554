import type { IncomingMessage, ServerResponse } from 'node:http';
import type { Socket } from 'node:net';
import type { Readable } from 'node:stream';
import type { RawHeaders } from '../wire/headers.js';
import type { Caller } from './caller.js';

export interface ClientListener {
  onClientDrain(): void;
  /** The client left before the reply was ended. */
  onClientGone(): void;
}

/** Where a reply goes: the client, or a filter in front of it. */
export interface ReplyWriter {
  /** `headers` has no hop-by-hop ones. The head goes out with the first write, or on `flush`. */
  sendHead(status: number, reason: string, headers: RawHeaders): void;
  flush(): void;
  /** False asks for a pause until `onClientDrain`. */
  write(chunk: Buffer): boolean;
  end(chunk: Buffer | undefined, trailers?: RawHeaders): void;
  /** Ends the reply in a way that cannot be taken for a complete one. */
  cut(): void;
}

export type NodeHandler = (request: IncomingMessage, response: ServerResponse) => void;

/** The client's end of one exchange. Each protocol has an adapter to it, and the pipeline knows no more. */
export interface Client extends Caller, ReplyWriter {
  readonly body: Readable | Buffer | undefined;
  readonly gone: boolean;
  listener: ClientListener | undefined;
  /** An exchange takes the request on. From here it may be quiet for as long as it likes. */
  attach(listener: ClientListener): void;
  /** Tells a client that sent `Expect: 100-continue` to go on. */
  inviteBody(): void;
  /** The request's trailers, once its body has ended. */
  trailers(): RawHeaders;
  sendInterim(status: number, reason: string, headers: RawHeaders): void;
  /** Sends the 101 and gives up the socket. Only a client with `upgrade` has this. */
  switchProtocols?(headers: RawHeaders): Socket;
  /** Lets a handler written for Node's own objects answer. */
  delegate(handler: NodeHandler): void;
}
