import { formatBytes, formatDuration } from '../base/units.js';

/** Shorter than the 5 s after which Node, Apache and uvicorn close theirs, so that the gateway closes first. */
export const IDLE_CONNECTION_MS = 4000;
/** Through the API server, where a new connection costs several round trips. */
export const REMOTE_IDLE_CONNECTION_MS = 30_000;

export interface ReplyLimits {
  connectTimeoutMs: number;
  maxHeaderBytes: number;
  /** 0 for no limit. */
  firstByteTimeoutMs: number;
}

export function noReplyInTime({ firstByteTimeoutMs }: ReplyLimits): Error {
  return new Error(`no reply within ${formatDuration(firstByteTimeoutMs)} (--first-byte-timeout)`);
}

export function headTooLarge({ maxHeaderBytes }: ReplyLimits): Error {
  return new Error(`the reply's headers are larger than ${formatBytes(maxHeaderBytes)} (--max-header-size)`);
}
