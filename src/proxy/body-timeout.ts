import type { Readable } from 'node:stream';
import { formatDuration } from '../base/units.js';
import type { Client, ClientListener } from '../model/client.js';
import { GatewayError } from '../model/errors.js';

/**
 * Starts `--body-timeout` for an upload of declared length that has not all come. One without a length may be a
 * streaming call, which can be quiet for as long as it likes. The caller refreshes the timer when bytes move.
 */
export function watchUpload(
  { body, length }: Client,
  timeoutMs: number,
  listener: Pick<ClientListener, 'onBrokenBody'>,
): NodeJS.Timeout | undefined {
  if (timeoutMs === 0 || length === undefined || Buffer.isBuffer(body)) return undefined;
  const stream = body as Readable;
  const timer = setTimeout(() => {
    // While the body is not being read, as when the backend is slow, the silence is not the client's.
    if (!stream.readableFlowing) return;
    const limit = `${formatDuration(timeoutMs)} (--body-timeout)`;
    listener.onBrokenBody(new GatewayError('RequestTimeout', `no more of the request's body arrived within ${limit}`));
  }, timeoutMs).unref();
  stream.on('resume', () => timer.refresh()).on('end', () => clearTimeout(timer));
  return timer;
}
