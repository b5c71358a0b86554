import { setTimeout as sleep } from 'node:timers/promises';
import { formatDuration, MAX_TIMER_MS } from '../base/units.js';

/**
 * Runs `act` with a signal that aborts after `timeoutMs`, or when `outer` does. On Node 20, `AbortSignal.any` would
 * leave a record on `outer` for each call, and a prober's signal lives as long as its pod.
 */
export async function withDeadline<T>(
  timeoutMs: number,
  outer: AbortSignal | undefined,
  act: (signal: AbortSignal) => Promise<T>,
): Promise<T> {
  outer?.throwIfAborted();
  const controller = new AbortController();
  const timedOut = (): void => controller.abort(new Error(`timed out after ${formatDuration(timeoutMs)}`));
  const cancelled = (): void => controller.abort(outer?.reason);
  const timer = setTimeout(timedOut, Math.min(timeoutMs, MAX_TIMER_MS));
  outer?.addEventListener('abort', cancelled);
  try {
    return await act(controller.signal);
  } finally {
    clearTimeout(timer);
    outer?.removeEventListener('abort', cancelled);
  }
}

/** Rejects with the signal's own reason if it aborts first. */
export async function pause(ms: number, signal: AbortSignal): Promise<void> {
  await sleep(Math.min(ms, MAX_TIMER_MS), undefined, { signal }).catch(() => signal.throwIfAborted());
}
