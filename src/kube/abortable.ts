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

/**
 * Runs `work` with a signal that aborts with `signal`, or after `timeoutMs`. On Node 20, `AbortSignal.any` would leak
 * a little for each call with a lasting signal.
 */
export async function withDeadline<T>(
  { timeoutMs, what, signal }: { timeoutMs: number; what: string; signal?: AbortSignal | undefined },
  work: (signal: AbortSignal) => Promise<T>,
): Promise<T> {
  signal?.throwIfAborted();
  const controller = new AbortController();
  const abort = (): void => controller.abort(signal?.reason);
  const timer = setTimeout(() => {
    controller.abort(
      Object.assign(new Error(`${what} did not answer within ${timeoutMs / 1000}s`), { code: 'ETIMEDOUT' }),
    );
  }, timeoutMs).unref();
  signal?.addEventListener('abort', abort);
  try {
    return await abortable(work(controller.signal), controller.signal);
  } catch (error) {
    controller.abort(error);
    throw error;
  } finally {
    clearTimeout(timer);
    signal?.removeEventListener('abort', abort);
  }
}
