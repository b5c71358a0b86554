import { setMaxListeners } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { codedError } from './errors.js';
import { formatDuration, MAX_TIMER_MS } from './units.js';

/** Time is counted off in steps of this length, so that a stall of the gateway's own can cost no more than one. */
const STEP_MS = 100;
/** A timer that fires later than this shows that the event loop was held up. */
const STALL_MS = 50;

/** Resolves as `promise` does, or to undefined once `ms` have passed. Unlike `withDeadline`, it cancels nothing. */
export async function withTimeout<T>(promise: Promise<T>, ms: number): Promise<T | undefined> {
  const done = new AbortController();
  try {
    return await Promise.race([promise, sleep(ms, undefined, { signal: done.signal })]);
  } finally {
    done.abort();
  }
}

/** Stops waiting for `work` when `signal` aborts. The work goes on, since others may share it. */
export function abortable<T>(work: T | Promise<T>, signal: AbortSignal | undefined): Promise<T> {
  return new Promise((resolve, reject) => {
    const abort = (): void => reject(signal?.reason);
    if (signal?.aborted) abort();
    else signal?.addEventListener('abort', abort, { once: true });
    Promise.resolve(work)
      .then(resolve, reject)
      .finally(() => signal?.removeEventListener('abort', abort));
  });
}

/** For a signal that any number of calls listen to, of which Node would warn past ten. */
export function sharedAborter(): AbortController {
  const controller = new AbortController();
  setMaxListeners(0, controller.signal);
  return controller;
}

/** An error for `withDeadline`, with the code of a connection that has timed out. */
export function timeoutError(problem: string): (limit: string) => Error {
  return (limit) => codedError('ETIMEDOUT', `${problem} within ${limit}`);
}

/**
 * Runs `act` with a signal that aborts after `timeoutMs`, or when `outer` does. Time in which this process could not
 * have heard an answer does not count, and `hasStalled` says whether there was any.
 *
 * On Node 20, `AbortSignal.any` would leave a record on `outer` for each call, and a prober's signal lives as long
 * as its pod.
 */
export async function withDeadline<T>(
  timeoutMs: number,
  outer: AbortSignal | undefined,
  act: (signal: AbortSignal, hasStalled: () => boolean) => Promise<T>,
  errorAfter = (limit: string): Error => new Error(`timed out after ${limit}`),
): Promise<T> {
  outer?.throwIfAborted();
  const controller = new AbortController();
  let timer: NodeJS.Timeout | undefined;
  let stalled = false;
  let stepEndsAt = 0;
  const countDown = (leftMs: number): void => {
    const stepMs = Math.min(leftMs, STEP_MS);
    const startedAt = performance.now();
    stepEndsAt = startedAt + stepMs;
    timer = setTimeout(() => {
      const tookMs = Math.max(stepMs, performance.now() - startedAt);
      const late = tookMs > stepMs + STALL_MS;
      stalled ||= late;
      // A late step counts for half, so that the deadline still comes in a gateway that is always overloaded.
      const stillLeftMs = leftMs - (late ? stepMs / 2 : tookMs);
      if (stillLeftMs >= 1) countDown(stillLeftMs);
      else controller.abort(errorAfter(formatDuration(timeoutMs)));
    }, stepMs);
  };
  countDown(timeoutMs);
  const cancelled = (): void => controller.abort(outer?.reason);
  outer?.addEventListener('abort', cancelled);
  try {
    // After a stall, another timer may fire and ask before this one has.
    return await act(controller.signal, () => stalled || performance.now() > stepEndsAt + STALL_MS);
  } finally {
    clearTimeout(timer);
    outer?.removeEventListener('abort', cancelled);
  }
}

/** Rejects with the signal's own reason if it aborts first. */
export async function pause(ms: number, signal: AbortSignal): Promise<void> {
  await sleep(Math.min(ms, MAX_TIMER_MS), undefined, { signal }).catch(() => signal.throwIfAborted());
}
