// The bodies that the gateway reads itself: a POSTed probe, a replay's edits, and the forms of a sign-in.
import { formatBytes } from '../base/units.js';
import { GatewayError } from '../model/errors.js';
import type { RequestContext } from '../proxy/context.js';

export const MAX_BODY_BYTES = 64 * 1024;
/** Room for the largest captured body and its headers, once they are escaped as JSON. */
export const MAX_EDITS_BYTES = 512 * 1024;

export function bodyTooLarge(maxBytes: number): GatewayError {
  return new GatewayError('RequestEntityTooLarge', `the body is larger than ${formatBytes(maxBytes)}`);
}

/** Resolves to no bytes if the request ends first. The stream is left open, so that the client can still be answered. */
export function readBody(context: RequestContext, maxBytes = MAX_BODY_BYTES): Promise<Buffer> {
  const { client } = context;
  const { body = Buffer.alloc(0) } = client;
  return new Promise((resolve, reject) => {
    if (Number(client.length) > maxBytes) throw bodyTooLarge(maxBytes);
    if (Buffer.isBuffer(body)) return resolve(body);
    const chunks: Buffer[] = [];
    let bytes = 0;
    const onData = (chunk: Buffer): void => {
      bytes += chunk.length;
      context.touch();
      if (bytes > maxBytes) reject(bodyTooLarge(maxBytes));
      else chunks.push(chunk);
    };
    body.on('data', onData).on('end', () => resolve(Buffer.concat(chunks)));
    body.resume();
    context.task = { abort: () => resolve(Buffer.alloc(0)) };
    client.inviteBody();
  });
}
