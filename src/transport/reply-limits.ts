import { formatBytes, formatDuration } from '../base/units.js';
import { limitName } from '../model/settings.js';
import type { Peer } from '../model/transport.js';
import { MAX_FIELDS } from '../wire/headers.js';
import { type TooLarge, TooManyFields } from '../wire/llhttp.js';

/** Shorter than the 5 s after which Node, Apache and uvicorn close theirs, so that the gateway closes first. */
export const IDLE_CONNECTION_MS = 4000;
/** Through the API server, where a new connection costs several round trips. */
export const REMOTE_IDLE_CONNECTION_MS = 30_000;

export interface ReplyLimits {
  connectTimeoutMs: number;
  maxHeaderBytes: number;
  /** 0 for no limit. */
  firstByteTimeoutMs: number;
  /** The service has set that one, and not the flag. */
  ownFirstByteTimeout?: boolean;
}

export function noReplyInTime({ firstByteTimeoutMs, ownFirstByteTimeout = false }: ReplyLimits): Error {
  const name = limitName('first-byte-timeout', ownFirstByteTimeout);
  return new Error(`no reply within ${formatDuration(firstByteTimeoutMs)} (${name})`);
}

/** `what` is what did not come about, such as "connection". */
export function notConnectedInTime(what: string, { connectTimeoutMs: own }: Peer, usualMs: number): Error {
  const limit = `${formatDuration(own ?? usualMs)} (${limitName('connect-timeout', own !== undefined)})`;
  return Object.assign(new Error(`no ${what} within ${limit}`), { code: 'ETIMEDOUT' });
}

export function headTooLarge(cause: TooLarge, { maxHeaderBytes }: ReplyLimits): Error {
  if (cause instanceof TooManyFields) return new Error(`the reply has more than ${MAX_FIELDS} headers or trailers`);
  return new Error(`the reply's headers are larger than ${formatBytes(maxHeaderBytes)} (--max-header-size)`);
}
