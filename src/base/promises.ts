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
