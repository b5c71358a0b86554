import { createHash } from 'node:crypto';
import { lruCache } from '../base/caches.js';
import { messageOf } from '../base/errors.js';
import { Multimap } from '../base/multimap.js';
import type { MaybePromise } from '../base/promises.js';
import { GatewayError } from '../model/errors.js';

/** How long a revoked token or right can go on working, and a new one go on failing. */
const REMEMBER_YES_MS = 10_000;
const REMEMBER_NO_MS = 2000;
const MAX_REMEMBERED = 10_000;
/** Bounds the reviews under way, so that a flood of made-up tokens does not flood the provider or the API server. */
const MAX_PENDING = 128;
/**
 * A user with fewer reviews than this under way may go up to twice `MAX_PENDING`, so that another's flood does not lock
 * them out.
 */
const FEW_PENDING = 4;

export function digestOf(text: string): string {
  return createHash('sha256').update(text).digest('base64url');
}

function failClosed(error: unknown): never {
  throw new GatewayError('ServiceUnavailable', `access could not be checked, so it is refused: ${messageOf(error)}`);
}

/** Caches access decisions for a few seconds. Callers who ask the same question at once share one request. */
export class DecisionCache<T> {
  readonly #known = lruCache<string, { value: T; until: number }>(MAX_REMEMBERED);
  readonly #pending = new Map<string, Promise<T>>();
  readonly #pendingByUser = new Multimap<string, string>();
  readonly #who: string;
  readonly #isYes: (value: T) => boolean;

  constructor(who: string, isYes: (value: T) => boolean = Boolean) {
    this.#who = who;
    this.#isYes = isYes;
  }

  /** Only the question's digest is kept. `user` is whom it is asked for, once that is known. */
  get(question: string, ask: () => Promise<T>, user = ''): MaybePromise<T> {
    const key = digestOf(question);
    const known = this.#known.get(key);
    if (known && known.until > performance.now()) return known.value;
    return this.#pending.get(key) ?? this.#ask(key, ask, user);
  }

  #ask(key: string, ask: () => Promise<T>, user: string): Promise<T> {
    const hasFew = this.#pendingByUser.get(user).size < FEW_PENDING;
    if (this.#pending.size >= (hasFew ? 2 * MAX_PENDING : MAX_PENDING)) {
      const message = `${MAX_PENDING} access reviews are already waiting for ${this.#who}`;
      return Promise.reject(new GatewayError('TooManyRequests', message));
    }
    const remember = (value: T): T => {
      this.#known.set(key, {
        value,
        until: performance.now() + (this.#isYes(value) ? REMEMBER_YES_MS : REMEMBER_NO_MS),
      });
      return value;
    };
    const answer = ask()
      .then(remember, failClosed)
      .finally(() => {
        this.#pending.delete(key);
        this.#pendingByUser.delete(user, key);
      });
    this.#pendingByUser.add(user, key);
    this.#pending.set(key, answer);
    return answer;
  }
}
