// Whose turn it is in an exchange, so that a hung backend is told from a slow client and from a quiet stream.
import { performance } from 'node:perf_hooks';
import { headerValue } from '../wire/headers.js';
import type { ProxyContext } from './context.js';
import { noteAbandoned, noteStillOwed, noteSuccess } from './results.js';

/** A reply that has gone on for this long without a fault is a stream that works. */
const STREAMING_MS = 2000;
/** In the place of a time: the client is not reading, so the backend cannot send. */
const PAUSED = -1;

export function noteReplyMoved(context: ProxyContext): void {
  context.movedAt = performance.now();
  context.headAt ||= context.movedAt;
}

export function noteReplyPaused(context: ProxyContext): void {
  context.movedAt = PAUSED;
}

export function noteUploadMoved(context: ProxyContext): void {
  if (context.movedAt !== PAUSED && !Buffer.isBuffer(context.client.body)) context.movedAt = performance.now();
}

/** Since when it has been the backend's turn. A reply without a length may be quiet for as long as it likes. */
function owedSince({ client: { body }, sentAt, headAt, movedAt, replyHeaders }: ProxyContext): number | undefined {
  // If some of the upload lies unread, it is the backend that holds it up.
  const awaitsUpload = body !== undefined && !Buffer.isBuffer(body) && !body.readableEnded && body.readableLength === 0;
  if (awaitsUpload || movedAt === PAUSED) return undefined;
  if (replyHeaders && headerValue(replyHeaders, 'content-length') === undefined) return undefined;
  return Math.max(sentAt, headAt, movedAt);
}

/** The request has ended before the backend's part did. */
export function reviewAbandoned(context: ProxyContext): void {
  const since = owedSince(context);
  if (since !== undefined) noteAbandoned(context, since);
}

export function reviewInFlight(context: ProxyContext, isGoingWell: boolean): void {
  const since = owedSince(context);
  if (since !== undefined) noteStillOwed(context, since);
  const beganAt = context.headAt || context.sentAt;
  const isStream = (since ?? performance.now()) - beganAt > STREAMING_MS;
  if (isStream && isGoingWell && !context.failed) noteSuccess(context, beganAt);
}
