import { setTimeout as sleep } from 'node:timers/promises';
import { ignoreError } from '../base/errors.js';

/** How long the lock of a process that has died holds up the others. */
export const LOCK_MS = 5000;
const RETRY_MS = 50;

/** A lock between processes, which lapses `LOCK_MS` after it was last taken or kept. */
export interface Lock {
  /** Resolves to false if another process holds the lock. */
  take(): Promise<boolean>;
  keep(): Promise<unknown>;
  release(): Promise<unknown>;
}

export async function withLock<T>(lock: Lock, work: () => Promise<T>): Promise<T> {
  while (!(await lock.take())) await sleep(RETRY_MS);
  const keeping = setInterval(() => lock.keep().catch(ignoreError), LOCK_MS / 5);
  try {
    return await work();
  } finally {
    clearInterval(keeping);
    await lock.release().catch(ignoreError);
  }
}
