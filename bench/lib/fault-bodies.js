// The fault run's bodies. Each is a part of the same noise, chosen by its request's id, so that a reply which reached
// the wrong client fails its check too.
import { createCipheriv } from 'node:crypto';
import { crc32 } from 'node:zlib';

const MiB = 2 ** 20;
const NOISE = createCipheriv('aes-128-ctr', Buffer.alloc(16), Buffer.alloc(16)).update(Buffer.alloc(2 * MiB));

/** Up to 1 MiB. */
export function bodyOf(id, size) {
  const start = (id * 7919) % MiB;
  return NOISE.subarray(start, start + size);
}

export const sumOf = (body) => `${crc32(body)}`;

/** Reads a body into a running checksum. The function returned gives that of what has come so far. */
export function summing(stream) {
  let sum = 0;
  stream.on('data', (data) => {
    if (data.length > 0) sum = crc32(data, sum);
  });
  return () => `${sum}`;
}

/** A gRPC message's text: its id, the checksum of the rest, and the rest. */
export function messageOf(id, size) {
  const text = bodyOf(id, size).toString('base64');
  return `${id} ${sumOf(text)} ${text}`;
}
