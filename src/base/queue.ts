import { ignoreError } from './errors.js';

/** Runs asynchronous tasks one after another. One that fails does not stop the next. */
export class Queue {
  #last: Promise<unknown> = Promise.resolve();

  run<T>(task: () => Promise<T>): Promise<T> {
    const outcome = this.#last.then(task);
    this.#last = outcome.then(ignoreError, ignoreError);
    return outcome;
  }
}
