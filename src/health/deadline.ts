import { formatDuration, MAX_TIMER_MS } from '../base/units.js';

/** Runs `act` with a signal that aborts after `timeoutMs`, or when `outer` does. */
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

/** Rejects with the signal's reason if it aborts first. */
export function pause(ms: number, signal: AbortSignal): Promise<void> {
  return new Promise((resolve, reject) => {
    signal.throwIfAborted();
    const cancelled = (): void => {
      clearTimeout(timer);
      reject(signal.reason);
    };
    const timer = setTimeout(
      () => {
        signal.removeEventListener('abort', cancelled);
        resolve();
      },
      Math.min(ms, MAX_TIMER_MS),
    );
    signal.addEventListener('abort', cancelled, { once: true });
  });
}
