import { codedError } from '../base/errors.js';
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
  /** `firstByteTimeoutMs` comes from the service's setting, and not from the flag. */
  ownFirstByteTimeout?: boolean;
}

export function noReplyInTime({ firstByteTimeoutMs, ownFirstByteTimeout = false }: ReplyLimits): Error {
  const name = limitName('first-byte-timeout', ownFirstByteTimeout);
  return new Error(`no reply within ${formatDuration(firstByteTimeoutMs)} (${name})`);
}

/** `what` is what did not come about, such as "connection". */
export function notConnectedInTime(what: string, { connectTimeoutMs: own }: Peer, usualMs: number): Error {
  const limit = `${formatDuration(own ?? usualMs)} (${limitName('connect-timeout', own !== undefined)})`;
  return codedError('ETIMEDOUT', `no ${what} within ${limit}`);
}

export function headTooLarge(cause: TooLarge, { maxHeaderBytes }: ReplyLimits): Error {
  if (cause instanceof TooManyFields) return new Error(`the reply has more than ${MAX_FIELDS} headers or trailers`);
  return new Error(`the reply's headers are larger than ${formatBytes(maxHeaderBytes)} (--max-header-size)`);
}

export interface Watched {
  /** Says how much time has passed since the last look. */
  look(elapsedMs: number): void;
}

/** A cluster's annotation can ask for any timeout, and must not make the clock race. */
const MIN_STEP_MS = 10;

/** One clock for the first-byte timeout of all HTTP/1.1 connections, so that a request makes no timer. */
export class ReplyWatch {
  readonly #watched = new Set<Watched>();
  readonly #stepMs: number;
  #timer: NodeJS.Timeout | undefined;

  constructor(timeoutMs: number) {
    this.#stepMs = timeoutMs && Math.min(1000, Math.max(MIN_STEP_MS, Math.ceil(timeoutMs / 10)));
  }

  add(watched: Watched): void {
    if (this.#stepMs === 0) return;
    this.#watched.add(watched);
    this.#timer ??= setInterval(() => {
      for (const each of this.#watched) each.look(this.#stepMs);
    }, this.#stepMs).unref();
  }

  delete(watched: Watched): void {
    if (!this.#watched.delete(watched) || this.#watched.size > 0) return;
    clearInterval(this.#timer);
    this.#timer = undefined;
  }
}
