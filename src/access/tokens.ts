import { createHmac, randomBytes } from 'node:crypto';
import type { TokenEntry, User } from '../model/identity.js';

/** Names a token without revealing it. The id is the same on every replica. */
export function idOfToken(token: string): string {
  return createHmac('sha256', token).update('slashgate token id').digest().toString('base64url', 0, 16);
}

/**
 * The users of a token file. Tokens are looked up by a keyed hash, with a key made at start, so the time that a
 * look-up takes says nothing about how much of a guess was right.
 */
export class TokenStore {
  readonly #key = randomBytes(32);
  #entries = new Map<string, TokenEntry>();
  /** Built on first use, since only sessions look tokens up by id. */
  #byId: Map<string, TokenEntry> | undefined;

  replace(entries: readonly TokenEntry[]): void {
    this.#entries = new Map(entries.map((entry) => [this.#digest(entry.token), entry]));
    this.#byId = undefined;
  }

  find(token: string): User | undefined {
    return this.#entries.get(this.#digest(token))?.user;
  }

  withId(id: string): User | undefined {
    this.#byId ??= new Map([...this.#entries.values()].map((entry) => [idOfToken(entry.token), entry]));
    return this.#byId.get(id)?.user;
  }

  #digest(token: string): string {
    return createHmac('sha256', this.#key).update(token).digest('base64');
  }
}
