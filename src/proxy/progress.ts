import { performance } from 'node:perf_hooks';
import type { Client } from '../model/client.js';
import type { Endpoint } from '../table/endpoint.js';
import { headerValue, type RawHeaders } from '../wire/headers.js';

/** In the place of a time: the client is not reading, so the backend cannot send. */
const PAUSED = -1;

/** One try at one endpoint. Times are on the `performance.now()` clock. */
export interface Attempt {
  endpoint: Endpoint;
  startedAt: number;
  endedAt: number;
  /** The backend's, or 0 if no reply began. */
  status: number;
  /** Why it failed. A reply with an error status has one too. */
  cause: string | undefined;
}

/**
 * How far an exchange has come, and whose turn it is, so that a hung backend is told from a slow client and from a quiet
 * stream. `Exchange` extends it, which saves an object for each request. Times are on the `performance.now()` clock.
 */
export class Progress {
  /** When the first endpoint was chosen. */
  readonly sentAt = performance.now();
  /** When the reply's head came. Without the access log, it is when a body in pieces began, and otherwise stays 0. */
  headAt = 0;
  /** When a piece of either body last passed. A body that comes whole does not count. */
  movedAt = 0;
  attempts = 0;
  /** The backend's, before any filter. */
  replyHeaders: RawHeaders | undefined;
  /** Of the backend's body, before any rewriting. */
  sentBytes = 0;
  /** About the memory that the connection to the backend takes. */
  connectionBytes = 0;
  /** The backend's status in the latest attempt, or 0. */
  replyStatus = 0;
  /** Set if the backend failed, even after a 200: a cut body, or a gRPC error. */
  failure: string | undefined;
  /** The code that a gRPC call ended with, unless that is 0. */
  grpcError: string | undefined;
  /** Only a request that is sent again has these, so the usual one allocates nothing. */
  #earlier: Attempt[] | undefined;

  get failed(): boolean {
    return this.failure !== undefined;
  }

  /** Every attempt in turn. The latest is the one at `endpoint`, and is taken to end at `endedAt`. */
  attemptsUntil(endedAt: number, endpoint: Endpoint, cause = this.failure): Attempt[] {
    const earlier = this.#earlier ?? [];
    const startedAt = earlier.at(-1)?.endedAt ?? this.sentAt;
    return [...earlier, { endpoint, startedAt, endedAt, status: this.replyStatus, cause }];
  }

  /** Ends the latest attempt, since another follows. */
  protected endAttempt(endpoint: Endpoint, cause: string | undefined): void {
    this.#earlier = this.attemptsUntil(performance.now(), endpoint, cause);
    this.replyStatus = 0;
  }

  /** Since when it has been the backend's turn. A reply without a length may be quiet for as long as it likes. */
  owedSince({ body }: Client): number | undefined {
    // If some of the upload lies unread, it is the backend that holds it up.
    const awaitsUpload =
      body !== undefined && !Buffer.isBuffer(body) && !body.readableEnded && body.readableLength === 0;
    if (awaitsUpload || this.movedAt === PAUSED) return undefined;
    if (this.replyHeaders && headerValue(this.replyHeaders, 'content-length') === undefined) return undefined;
    return Math.max(this.sentAt, this.headAt, this.movedAt);
  }

  protected replyMoved(): void {
    this.movedAt = performance.now();
    this.headAt ||= this.movedAt;
  }

  protected replyPaused(): void {
    this.movedAt = PAUSED;
  }

  protected uploadMoved({ body }: Client): void {
    if (this.movedAt !== PAUSED && !Buffer.isBuffer(body)) this.movedAt = performance.now();
  }
}
