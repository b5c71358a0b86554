import { setTimeout as sleep } from 'node:timers/promises';
import { ApiServerError, TOO_MANY_REQUESTS } from '../model/cluster-link.js';

/** For a 429 whose `Retry-After` is missing or shorter. */
const LEAST_PAUSE_MS = 1000;
/** How long a request waits in all for a server that is too busy. */
const PATIENCE_MS = 15_000;

/** Reads a `Retry-After`, which has seconds or a date. It is 0 for anything else. */
export function retryAfterMsOf(value: string | string[] | undefined): number {
  const text = `${value}`;
  return Math.max(0, /^\d+$/.test(text) ? Number(text) * 1000 : Date.parse(text) - Date.now()) || 0;
}

/** How long to wait before the next try, if the error is a 429. */
export function pauseAfter(error: unknown): number | undefined {
  if (!(error instanceof ApiServerError) || error.statusCode !== TOO_MANY_REQUESTS) return undefined;
  return Math.max(error.retryAfterMs, LEAST_PAUSE_MS);
}

/** Runs `ask` again after each 429, for as long as a caller can be expected to wait. */
export async function waitingOut429<T>(ask: () => Promise<T>, signal?: AbortSignal): Promise<T> {
  for (let leftMs = PATIENCE_MS; ; ) {
    try {
      return await ask();
    } catch (error) {
      const pauseMs = pauseAfter(error);
      if (pauseMs === undefined || pauseMs > leftMs) throw error;
      leftMs -= pauseMs;
      await sleep(pauseMs, undefined, { signal });
    }
  }
}
