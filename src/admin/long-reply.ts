import { Readable } from 'node:stream';
import type { FastifyReply } from 'fastify';
import { chunksInSlices } from '../base/long-lists.js';
import type { AdminContext } from './admin-context.js';

/** A reader that takes nothing for this long loses its connection. */
const STALLED_MS = 30_000;

/**
 * Sends a body that grows with the number of services. It is made in slices, between which traffic goes on, and only
 * as fast as it is read, so a slow reader holds a few chunks and not the whole.
 */
export function sendLongReply(
  reply: FastifyReply,
  { logger }: AdminContext,
  type: string,
  pieces: Iterable<string> | AsyncIterable<string>,
): FastifyReply {
  const body = Readable.from(chunksInSlices(pieces), { objectMode: false });
  // Once the head has gone out, Fastify only cuts the connection.
  body.on('error', (err) => reply.raw.headersSent && logger.error({ err }, 'a request failed inside the gateway'));
  reply.raw.setTimeout(STALLED_MS);
  return reply.type(type).send(body);
}
