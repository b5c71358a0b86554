/** A value, or its promise if it has to be waited for. */
export type Soon<T> = T | Promise<T>;

/** Goes on at once with a value, so that only an answer that must be waited for costs a promise. */
export function andThen<T, U>(value: Soon<T>, next: (value: T) => Soon<U>): Soon<U> {
  return value instanceof Promise ? value.then(next) : next(value);
}
