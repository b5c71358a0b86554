import { ignoreError } from './errors.js';

export type MaybePromise<T> = T | Promise<T>;

/** Like `then`, but calls `next` at once with a plain value, so that only an answer that must be waited for costs a promise. */
export function andThen<T, U>(value: MaybePromise<T>, next: (value: T) => MaybePromise<U>): MaybePromise<U> {
  return value instanceof Promise ? value.then(next) : next(value);
}

/** Runs asynchronous tasks one after another. One that fails does not stop the next. */
export class Queue {
  #last: Promise<unknown> = Promise.resolve();

  run<T>(task: () => Promise<T>): Promise<T> {
    const outcome = this.#last.then(task);
    this.#last = outcome.then(ignoreError, ignoreError);
    return outcome;
  }
}

/** The callers that wait for a change which another part announces. */
export class Waiters {
  readonly #checks = new Set<() => void>();

  /** Resolves at the first `wake` at which `condition` holds, or else after `timeoutMs`. */
  wait(timeoutMs?: number, condition = (): boolean => true): Promise<void> {
    return new Promise((resolve) => {
      const finish = (): void => {
        clearTimeout(timer);
        this.#checks.delete(check);
        resolve();
      };
      const check = (): void => void (condition() && finish());
      const timer = timeoutMs === undefined ? undefined : setTimeout(finish, timeoutMs);
      this.#checks.add(check);
    });
  }

  wake(): void {
    for (const check of this.#checks) check();
  }
}
