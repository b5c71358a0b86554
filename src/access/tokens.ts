import { createHmac, randomBytes } from 'node:crypto';
import type { TokenEntry, User } from '../model/identity.js';

/**
 * The users of a token file. Tokens are looked up by a keyed hash, with a key made at start, so the time that a
 * look-up takes says nothing about how much of a guess was right.
 */
export class TokenStore {
  readonly #key = randomBytes(32);
  #users = new Map<string, User>();

  replace(entries: readonly TokenEntry[]): void {
    this.#users = new Map(entries.map(({ token, user }) => [this.#digest(token), user]));
  }

  find(token: string): User | undefined {
    return this.#users.get(this.#digest(token));
  }

  #digest(token: string): string {
    return createHmac('sha256', this.#key).update(token).digest('base64');
  }
}
