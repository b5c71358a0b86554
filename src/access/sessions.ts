import { lruCache } from '../base/caches.js';
import type { MaybePromise } from '../base/promises.js';
import { detached } from '../base/text.js';
import { type Denial, isDenial } from '../model/identity.js';
import type { Session, SignInService } from '../model/session.js';

const REMEMBERED = 5000;

export const EXPIRED: Denial = { denied: 'the session has expired' };
export const SIGNED_OUT: Denial = { denied: 'the session has ended' };
export const UNKNOWN: Denial = { denied: 'the sign-in cookie is not valid' };

/** A cookie counts only under its own `name`, and on the hosts of its `scope`. */
export interface SessionCookie {
  name: string;
  scope: string;
  id: string;
}

/** The cookie's id joined with its name and scope, which is how the `SignInService` takes it. */
export function boundId({ name, scope, id }: SessionCookie): string {
  return `${name} ${scope} ${id}`;
}

/** One process's cache of the sessions that cookies lead to. A cookie that has been seen before costs no promise. */
export class Sessions {
  readonly #service: SignInService;
  readonly #cookies = lruCache<string, { name: string; scope: string; key: string }>(REMEMBERED);
  readonly #sessions = lruCache<string, Session>(REMEMBERED);
  readonly #opening = new Map<string, Promise<Session | Denial>>();

  constructor(service: SignInService) {
    this.#service = service;
  }

  /**
   * Drops one session, or without a key all. A read that is under way may be out of date too, so its result is not
   * cached.
   */
  forget(key: string | undefined): void {
    this.#opening.clear();
    if (key === undefined) this.#sessions.clear();
    else this.#sessions.delete(key);
  }

  /** Rejects if the session is not cached, and the store or the provider cannot be reached. */
  open(cookie: SessionCookie): MaybePromise<Session | Denial> {
    const known = this.#cookies.get(cookie.id);
    const session = known?.name === cookie.name && known.scope === cookie.scope && this.#sessions.get(known.key);
    if (session && Date.now() < session.until) return session;
    return this.#opening.get(boundId(cookie)) ?? this.#ask(cookie);
  }

  #ask(cookie: SessionCookie): Promise<Session | Denial> {
    const id = boundId(cookie);
    const wasCurrent = (): boolean => this.#opening.get(id) === answer && this.#opening.delete(id);
    const answer: Promise<Session | Denial> = this.#service.open(id).then(
      (found) => {
        if (!wasCurrent() || isDenial(found)) return found;
        this.#cookies.set(detached(cookie.id), { name: cookie.name, scope: detached(cookie.scope), key: found.key });
        this.#sessions.set(found.key, found);
        return found;
      },
      (error) => {
        wasCurrent();
        throw error;
      },
    );
    this.#opening.set(id, answer);
    return answer;
  }
}
