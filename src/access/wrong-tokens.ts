import { setTimeout as sleep } from 'node:timers/promises';
import type { LRUCache } from 'lru-cache';
import { clientNetwork } from '../base/address.js';
import { lruCache } from '../base/caches.js';
import { andThen, type MaybePromise } from '../base/promises.js';
import { tooManyRequests } from '../model/errors.js';
import { type Denial, isDenial } from '../model/identity.js';
import { digestOf } from './decision-cache.js';

/** An address gets this many wrong tokens at full speed, and then one for each `STEP_MS`. */
const FREE_TRIES = 10;
const STEP_MS = 1000;
const MAX_WAIT_MS = 5000;
const FORGET_AFTER_MS = 60_000;
const REMEMBERED_ADDRESSES = 2000;
const REMEMBERED_TOKENS = 32;

interface History {
  /**
   * When the address's wrong tokens will have been waited out: each new one adds `STEP_MS`. Both times are on the
   * `performance.now()` clock.
   */
  paidAt: number;
  lastWrongAt: number;
  /** For each token's digest: how often it has been wrong, 0 if it is right, or the wait that it is in. */
  tokens: LRUCache<string, number | Promise<void>>;
}

/**
 * Slows guessing. The wait comes before a token is looked at, or a guesser would not need to wait for the answer.
 * Others may share the address, so a token that has been right there does not wait, and a client that keeps sending
 * one old token slows only itself.
 */
export class WrongTokens {
  readonly #histories = lruCache<string, History>(REMEMBERED_ADDRESSES);

  /**
   * With `mayRepeat`, a wrong token counts only once, since it may be right for an app.
   * @throws {GatewayError} a 429, if the wait would be too long.
   */
  guard<T extends object>(
    address: string,
    token: string,
    check: () => MaybePromise<T | Denial>,
    mayRepeat = false,
  ): MaybePromise<T | Denial> {
    let history: History | undefined;
    const takeTurn = (): Promise<void> | undefined => {
      history = this.#histories.size === 0 ? undefined : this.#historyOf(address);
      return history && this.#turnOf(history, digestOf(token));
    };
    const note = (found: T | Denial): T | Denial => {
      if (isDenial(found)) this.#noteWrong(address, digestOf(token), mayRepeat);
      else history?.tokens.set(digestOf(token), 0);
      return found;
    };
    const turn = takeTurn();
    if (turn) return turn.then(check).then(note);
    const found = check();
    // Any number of checks can begin before the first has proved wrong, so their verdicts take turns too.
    return found instanceof Promise ? found.then((late) => andThen(takeTurn(), () => note(late))) : note(found);
  }

  #historyOf(address: string): History | undefined {
    const key = clientNetwork(address);
    const history = this.#histories.get(key);
    if (!history || performance.now() < history.lastWrongAt + FORGET_AFTER_MS) return history;
    this.#histories.delete(key);
    return undefined;
  }

  #turnOf(history: History, digest: string): Promise<void> | undefined {
    const known = history.tokens.get(digest);
    if (known instanceof Promise) return known;
    if (known !== undefined) return known < FREE_TRIES ? undefined : sleep(STEP_MS);
    const waitMs = history.paidAt - performance.now() - (FREE_TRIES - 1) * STEP_MS;
    if (waitMs <= 0) return undefined;
    if (waitMs > MAX_WAIT_MS) throw tooManyRequests('too many wrong tokens have come from this address', waitMs);
    history.paidAt += STEP_MS;
    const turn = sleep(waitMs);
    history.tokens.set(digest, turn);
    return turn;
  }

  #noteWrong(address: string, digest: string, mayRepeat: boolean): void {
    const now = performance.now();
    const history = this.#historyOf(address) ?? { paidAt: 0, lastWrongAt: 0, tokens: lruCache(REMEMBERED_TOKENS) };
    const known = history.tokens.get(digest);
    // A token that had to wait was already counted in `#turnOf`.
    if (known === undefined) history.paidAt = Math.max(history.paidAt, now) + STEP_MS;
    history.tokens.set(digest, typeof known === 'number' && !mayRepeat ? known + 1 : 1);
    history.lastWrongAt = now;
    this.#histories.set(clientNetwork(address), history);
  }
}
