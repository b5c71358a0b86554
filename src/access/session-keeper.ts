import { ignoreError } from '../base/errors.js';
import { RecentMap } from '../base/recent-map.js';
import type { Change } from '../model/change.js';
import { type Denial, isDenial } from '../model/identity.js';
import { ALL_EARLIER, type EndedSessions, type Login, type Session, type SignInService } from '../model/session.js';
import type { Provider } from './oidc/provider.js';
import { ownerOf } from './sessions.js';

const REMEMBERED = 10_000;
const MAX_ENDED_FOR_EACH_OWNER = 100;
/** Whoever has a token can seal a session that claims to begin at any time. */
const CLOCK_SKEW_MS = 60_000;

/** What no longer fits is not forgotten: it ends together with all the owner's sessions that began before it. */
function bounded(sessions: EndedSessions): EndedSessions {
  if (sessions.length <= MAX_ENDED_FOR_EACH_OWNER) return sessions;
  const [, second, ...rest] = sessions.toSorted(([, a], [, b]) => a - b);
  const marks = [second, ...rest.filter(([id]) => id === ALL_EARLIER)] as EndedSessions;
  return [[ALL_EARLIER, Math.max(...marks.map(([, until]) => until))], ...rest.filter(([id]) => id !== ALL_EARLIER)];
}

export interface KeeperOptions {
  /** Without one, only `end` and `providerSignOutUrl` may be called. */
  provider?: Provider | undefined;
  lifetimeMs: number;
  publish(changes: Change[]): void | Promise<void>;
}

/** The `SignInService`. There is one for all workers, so that they never spend a refresh token twice. */
export class SessionKeeper implements SignInService {
  readonly #options: KeeperOptions;
  readonly #logins = new RecentMap<string, Login>(REMEMBERED);
  readonly #refusals = new RecentMap<string, Denial>(REMEMBERED);
  readonly #renewing = new Map<string, Promise<Login | Denial>>();
  readonly #ended = new Map<string, EndedSessions>();

  constructor(options: KeeperOptions) {
    this.#options = options;
  }

  get #provider(): Provider {
    return this.#options.provider as Provider;
  }

  readonly verify: SignInService['verify'] = (idToken) => this.#provider.verify(idToken);
  readonly begin: SignInService['begin'] = (wanted) => this.#provider.begin(wanted);
  readonly finish: SignInService['finish'] = (answer) => this.#provider.finish(answer);

  async providerSignOutUrl(): Promise<string | undefined> {
    return this.#options.provider?.signOutUrl;
  }

  renew(session: Session & { login: Login }): Promise<Login | Denial> {
    const { id } = session;
    const renewing = this.#renewing.get(id) ?? this.#renew(session).finally(() => this.#renewing.delete(id));
    this.#renewing.set(id, renewing);
    return renewing;
  }

  async end(session: Session): Promise<void> {
    if (!(await this.#markEnded(session))) return;
    // Other replicas learn of the end when they next try the refresh token, so it must be the newest that is revoked.
    await this.#renewing.get(session.id)?.catch(ignoreError);
    const refreshToken = session.login && this.#newest(session.id, session.login).refreshToken;
    this.#logins.delete(session.id);
    if (refreshToken) await this.#options.provider?.revoke(refreshToken);
  }

  #newest(id: string, login: Login): Login {
    const known = this.#logins.get(id);
    return known && known.dueAt > login.dueAt ? known : login;
  }

  async #renew(session: Session & { login: Login }): Promise<Login | Denial> {
    const login = this.#newest(session.id, session.login);
    if (Date.now() < login.dueAt) return login;
    // Only this refresh token is spent. Another replica may have used it, and given the browser a newer one.
    const spent = `${session.id} ${login.dueAt}`;
    // If the provider fails after it has rotated the token, the next try needs the new one. That login is still due.
    const onRotated = (refreshToken: string): void =>
      void this.#logins.set(session.id, { ...login, refreshToken, dueAt: login.dueAt + 1 });
    const renewed = this.#refusals.get(spent) ?? (await this.#provider.refresh(login, onRotated));
    if (isDenial(renewed)) this.#refusals.set(spent, renewed);
    else this.#logins.set(session.id, renewed);
    return renewed;
  }

  /** Resolves to false if it had been ended before. */
  async #markEnded(session: Session): Promise<boolean> {
    const owner = ownerOf(session);
    const earlier = (this.#ended.get(owner) ?? []).filter(([, until]) => until > Date.now());
    if (earlier.some(([id]) => id === session.id)) return false;
    const until = Math.min(session.since, Date.now() + CLOCK_SKEW_MS) + this.#options.lifetimeMs;
    const sessions = bounded([...earlier, [session.id, until]]);
    this.#ended.delete(owner);
    const changes: Change[] = [...this.#forgetExpired(), { kind: 'endedSessions', id: owner, sessions }];
    this.#ended.set(owner, sessions);
    await this.#options.publish(changes);
    return true;
  }

  /** Owners stand in the order of their last sign-out. */
  *#forgetExpired(): Generator<Change> {
    for (const [owner, sessions] of this.#ended) {
      if (sessions.some(([, until]) => until > Date.now())) return;
      this.#ended.delete(owner);
      yield { kind: 'endedSessions', id: owner, sessions: [] };
    }
  }
}
