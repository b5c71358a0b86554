import { setTimeout as sleep } from 'node:timers/promises';

/** Resolves as `promise` does, or to undefined once `ms` have passed. */
export async function withTimeout<T>(promise: Promise<T>, ms: number): Promise<T | undefined> {
  const done = new AbortController();
  try {
    return await Promise.race([promise, sleep(ms, undefined, { signal: done.signal })]);
  } finally {
    done.abort();
  }
}
