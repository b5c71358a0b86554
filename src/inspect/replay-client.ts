import type { IncomingHttpHeaders } from 'node:http';
import type { Client, ClientConnection, ClientListener } from '../model/client.js';
import { byName, headerValue, type RawHeaders } from '../wire/headers.js';
import type { Forwarded } from './capture.js';

/** A stream would never end. */
const LONGEST_REPLAY_MS = 30_000;

/** A request to send, once it has been checked. It travels to a worker. */
export interface ReplayOrder {
  replayOf: string;
  /** The original's path, which has to lead where `target` does. */
  originalTarget: string;
  /** That of whoever asks for the replay. */
  address: string;
  method: string;
  host: string;
  target: string;
  headers: RawHeaders;
  /** One character for each byte. */
  body: string;
  http2: boolean;
  secure: boolean;
  forwarded: Forwarded | undefined;
}

/** Stands in for a client. It drops the reply, which the capture has seen by then. */
export class ReplayClient implements Client, ClientConnection {
  readonly method: string;
  readonly url: string;
  readonly host: string;
  readonly rawHeaders: RawHeaders;
  readonly headers: IncomingHttpHeaders;
  readonly address: string;
  readonly secure: boolean;
  readonly http2: boolean;
  readonly urlScheme: Forwarded['urlScheme'];
  readonly tunnelTo: string | undefined;
  readonly replayOf: string;
  readonly body: Buffer | undefined;
  readonly length: string | undefined;
  readonly upgrade = undefined;
  readonly connection = this;
  gone = false;
  listener: ClientListener | undefined;
  readonly #whenClosed: (() => void)[] = [];
  readonly #timer = setTimeout(() => this.leave(), LONGEST_REPLAY_MS);

  constructor(order: ReplayOrder) {
    this.method = order.method;
    this.url = order.target;
    this.host = order.host;
    this.rawHeaders = order.headers;
    this.headers = { ...byName(order.headers), ...(order.http2 && { ':method': order.method }) };
    this.address = order.address;
    this.secure = order.secure;
    this.http2 = order.http2;
    this.urlScheme = order.forwarded?.urlScheme;
    this.tunnelTo = order.forwarded?.tunnelTo;
    this.replayOf = order.replayOf;
    this.body = order.body ? Buffer.from(order.body, 'latin1') : undefined;
    this.length = headerValue(order.headers, 'content-length');
  }

  /** Ends the request if it is still under way, and lets go of what was opened for it alone. */
  leave(): void {
    this.gone = true;
    clearTimeout(this.#timer);
    this.listener?.onClientGone();
    for (const then of this.#whenClosed.splice(0)) then();
  }

  whenClosed(then: () => void): void {
    if (this.gone) then();
    else this.#whenClosed.push(then);
  }

  whenSent(then: () => void): void {
    then();
  }

  trailers(): RawHeaders {
    return [];
  }

  write(): boolean {
    return true;
  }

  markProxied(): void {}
  inviteBody(): void {}
  sendInterim(): void {}
  sendHead(): void {}
  whenDrained(): void {}
  end(): void {}
  cut(): void {}
}
