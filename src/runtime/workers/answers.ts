import { withTimeout } from '../../base/timeouts.js';

/** How long the primary waits for a worker's answer before it goes on without. */
export const ANSWER_TIMEOUT_MS = 5000;

/** Undefined if the worker died, or did not answer in time. */
export function answerOf<T>(call: Promise<T>, timeoutMs = ANSWER_TIMEOUT_MS): Promise<T | undefined> {
  return withTimeout(call, timeoutMs).catch(() => undefined);
}
