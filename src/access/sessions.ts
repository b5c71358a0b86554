import { randomBytes } from 'node:crypto';
import { RecentMap } from '../base/recent-map.js';
import { andThen, type Soon } from '../base/soon.js';
import type { Change } from '../model/change.js';
import { type Denial, isDenial, type User } from '../model/identity.js';
import { ALL_EARLIER, type Login, type Session, type SignInService } from '../model/session.js';
import type { RawHeaders } from '../wire/headers.js';
import { digestOf } from './answers.js';
import { setCookie } from './cookies.js';
import type { SessionCookie } from './credentials.js';
import type { SessionSeals, Unsealed } from './session-seals.js';
import { idOfToken } from './tokens.js';
import { NOT_VALID, type Users } from './users.js';

const REMEMBERED = 2000;
const EXPIRED: Denial = { denied: 'the session has expired' };
const ENDED: Denial = { denied: 'the session has ended' };

export interface SessionOptions {
  users: Users;
  seals: SessionSeals;
  service: SignInService;
  lifetimeMs: number;
}

export interface SignedIn {
  user: User;
  /** The same object that was checked, unless it has been renewed. */
  session: Session;
}

/** Ended sessions are kept for each owner, so that nobody can crowd out another's. */
export function ownerOf({ tokenId, token = '', login }: Session): string {
  return login ? `subject ${login.subject}` : (tokenId ?? digestOf(token));
}

export function newSession(proof: Pick<Session, 'tokenId' | 'token' | 'login'>): Session {
  return { id: randomBytes(16).toString('base64url'), since: Date.now(), ...proof };
}

/** Turns sessions into cookies and back, and says whether one still holds. A cookie seen before costs no promise. */
export class Sessions {
  readonly #options: SessionOptions;
  readonly #unsealed = new RecentMap<string, Unsealed>(REMEMBERED);
  /** The newest known of each session. Every host has a copy in its cookie, and a refresh token may work only once. */
  readonly #logins = new RecentMap<string, Login>(REMEMBERED);
  readonly #ended = new Map<string, Map<string, number>>();

  constructor(options: SessionOptions) {
    this.#options = options;
  }

  apply(change: Change): void {
    if (change.kind === 'endedSessions') {
      if (change.sessions.length > 0) this.#ended.set(change.id, new Map(change.sessions));
      else this.#ended.delete(change.id);
    }
    if (change.kind !== 'sessionKeys') return;
    this.#options.seals.replaceKeys(change.keys);
    this.#unsealed.clear();
  }

  /** For a token that has been found valid. */
  forToken(token: string): Session {
    return newSession(this.#options.users.sources.tokenFile?.find(token) ? { tokenId: idOfToken(token) } : { token });
  }

  /** A cookie counts only under its own name, and for the `scope` that it was made for. */
  async cookieFor(session: Session, name: string, scope: string): Promise<RawHeaders> {
    return setCookie(name, await this.#options.seals.seal(session, `${name} ${scope}`));
  }

  open({ name, sealed }: SessionCookie, scope: string, address: string): Soon<Unsealed | Denial> {
    const audience = `${name} ${scope}`;
    const key = `${audience} ${sealed}`;
    return (
      this.#unsealed.get(key) ??
      this.#options.seals.unseal(sealed, audience, address).then((unsealed) => {
        if (isDenial(unsealed)) return unsealed;
        this.#unsealed.set(key, unsealed);
        this.#newest(unsealed.session);
        return unsealed;
      })
    );
  }

  /** Renews it if that is due. Rejects if whoever has to be asked is away. */
  check(session: Session, keyId?: string): Soon<SignedIn | Denial> {
    const { users, seals, lifetimeMs } = this.#options;
    if (keyId !== undefined && !seals.hasKey(keyId)) return ENDED;
    if (Date.now() >= session.since + lifetimeMs) return EXPIRED;
    if (this.#ended.size > 0 && this.#hasEnded(session)) return ENDED;
    const login = this.#newest(session);
    if (login) return this.#checkLogin(session, login);
    const { tokenId, token = '' } = session;
    const found = tokenId ? (users.sources.tokenFile?.withId(tokenId)?.user ?? NOT_VALID) : users.find(token);
    return andThen(found, (user) => (isDenial(user) ? user : { user, session }));
  }

  end(session: Session): Promise<void> {
    return this.#options.service.end({ ...session, login: this.#newest(session) });
  }

  /** Undefined for a cluster's token, which only the cluster can name. */
  userNameOf({ login, tokenId = '' }: Session): string | undefined {
    return (login ?? this.#options.users.sources.tokenFile?.withId(tokenId))?.user.name;
  }

  #hasEnded(session: Session): boolean {
    const ended = this.#ended.get(ownerOf(session));
    if (!ended) return false;
    return ended.has(session.id) || session.since + this.#options.lifetimeMs <= (ended.get(ALL_EARLIER) ?? 0);
  }

  #newest({ id, login }: Session): Login | undefined {
    if (!login) return undefined;
    const known = this.#logins.get(id);
    if (known && known.dueAt > login.dueAt) return known;
    if (known?.dueAt !== login.dueAt) this.#logins.set(id, login);
    return login;
  }

  #checkLogin(session: Session, login: Login): Soon<SignedIn | Denial> {
    if (!this.#options.users.sources.provider) return ENDED;
    if (Date.now() < login.dueAt)
      return { user: login.user, session: login === session.login ? session : { ...session, login } };
    if (!login.refreshToken) return EXPIRED;
    return this.#options.service.renew({ ...session, login }).then((renewed) => {
      if (isDenial(renewed)) return renewed;
      this.#logins.set(session.id, renewed);
      return { user: renewed.user, session: { ...session, login: renewed } };
    });
  }
}
