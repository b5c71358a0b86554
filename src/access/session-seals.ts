import { type Denial, isDenial } from '../model/identity.js';
import type { Session } from '../model/session.js';
import { keyFrom, keyIdOf, type SealKey, seal, unseal } from './seals.js';
import type { Users } from './users.js';
import type { WrongTokens } from './wrong-tokens.js';

const TOKEN_KEY = 'token:';
/** Hides nothing. A session under it is as good as the token in it, and never leaves the host where that was typed. */
const KNOWN_KEY = keyFrom('no secret', 'token');
const NOT_OURS: Denial = { denied: 'the sign-in cookie is not valid' };

export interface Unsealed {
  session: Session;
  /** Its key is not the one that it would be sealed with now. */
  outdated: boolean;
  /** Set if a key of `--session-key-file` opened it. */
  keyId?: string;
}

/** Whoever has a token can seal what they like with its key, so only these fields are taken, and only in this form. */
function harmlessPartOf(session: Partial<Session> | undefined): Session | undefined {
  const { id, since, handed } = session ?? {};
  const isSound = typeof id === 'string' && /^[\w-]{1,32}$/.test(id) && typeof since === 'number';
  return isSound ? { id, since, handed: handed === true } : undefined;
}

/**
 * Seals sessions with what all replicas have: the first key of `--session-key-file`, or without one, a key made from
 * the user's entry in the token file.
 */
export class SessionSeals {
  readonly #users: Users;
  readonly #wrongTokens: WrongTokens;
  #keys: SealKey[] = [];

  constructor(users: Users, wrongTokens: WrongTokens) {
    this.#users = users;
    this.#wrongTokens = wrongTokens;
  }

  get hasKeys(): boolean {
    return this.#keys.length > 0;
  }

  /** Of the key that seals. */
  get firstKeyId(): string | undefined {
    return this.#keys[0]?.id;
  }

  hasKey(keyId: string): boolean {
    return this.#keys.some(({ id }) => id === keyId);
  }

  replaceKeys(secrets: readonly string[]): void {
    this.#keys = secrets.map((secret) => keyFrom(secret));
  }

  /** Whether only the gateway, and whoever has the token anyway, could read it once sealed. */
  hides(session: Session): boolean {
    return this.#keyFor(session) !== KNOWN_KEY;
  }

  seal(session: Session, audience: string, lifetimeMs?: number): Promise<string> {
    return seal({ session }, this.#keyFor(session), audience, lifetimeMs);
  }

  async unseal(sealed: string, audience: string, address: string): Promise<Unsealed | Denial> {
    const keyId = await keyIdOf(sealed);
    const key = this.#keys.find(({ id }) => id === keyId);
    if (key) {
      const content = await unseal<{ session: Session }>(sealed, key, audience);
      return content ? { session: content.session, outdated: key !== this.#keys[0], keyId } : NOT_OURS;
    }
    if (keyId !== KNOWN_KEY.id && !keyId.startsWith(TOKEN_KEY)) return NOT_OURS;
    // Making one of these is a way to guess at a token.
    const session = await this.#wrongTokens.guard(address, sealed, () => this.#unsealByToken(sealed, keyId, audience));
    return isDenial(session) ? session : { session, outdated: this.hasKeys };
  }

  /** For what is no session. It needs `--session-key-file`. */
  sealNote(note: object, audience: string, lifetimeMs: number): Promise<string> {
    return seal({ note }, this.#keys[0] as SealKey, audience, lifetimeMs);
  }

  async unsealNote<T>(sealed: string, audience: string): Promise<T | undefined> {
    const keyId = await keyIdOf(sealed);
    const key = this.#keys.find(({ id }) => id === keyId);
    return key && (await unseal<{ note: T }>(sealed, key, audience))?.note;
  }

  #keyFor({ tokenId }: Session): SealKey {
    return this.#keys[0] ?? this.#tokenKey(tokenId ?? '') ?? KNOWN_KEY;
  }

  #tokenKey(tokenId: string): SealKey | undefined {
    const entry = this.#users.sources.tokenFile?.withId(tokenId);
    return entry && keyFrom(entry.token, TOKEN_KEY + tokenId);
  }

  async #unsealByToken(sealed: string, keyId: string, audience: string): Promise<Session | Denial> {
    const tokenId = keyId === KNOWN_KEY.id ? undefined : keyId.slice(TOKEN_KEY.length);
    const key = tokenId === undefined ? KNOWN_KEY : this.#tokenKey(tokenId);
    const given = key && (await unseal<{ session?: Partial<Session> }>(sealed, key, audience))?.session;
    const session = harmlessPartOf(given);
    if (!session) return NOT_OURS;
    if (tokenId !== undefined) return { ...session, tokenId };
    if (typeof given?.token !== 'string') return NOT_OURS;
    const user = await this.#users.find(given.token);
    return isDenial(user) ? user : { ...session, token: given.token };
  }
}
