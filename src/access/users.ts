import { lazy } from '../base/lazy.js';
import { andThen, type MaybePromise } from '../base/promises.js';
import { quoted } from '../base/text.js';
import { type Authenticator, type Denial, isDenial, type User } from '../model/identity.js';
import type { Proof, SignInService } from '../model/session.js';
import { DecisionCache } from './decision-cache.js';
import { idOfToken, type TokenStore } from './tokens.js';

const jose = lazy<typeof import('jose/jwt/decode')>('jose/jwt/decode');

export const NOT_VALID: Denial = { denied: 'the token is not valid' };
export const EXPIRED: Denial = { denied: 'the token has expired' };

type Verified = Awaited<ReturnType<SignInService['verify']>>;

export interface UserSources {
  tokenFile: TokenStore | undefined;
  provider?: { issuer: string; clientId: string; verify: SignInService['verify'] } | undefined;
  reviewer?: Authenticator | undefined;
}

/** A JWT's claims, with no check of its signature. They only choose who verifies the token. */
function unverifiedClaims(token: string): { iss?: unknown; aud?: unknown } {
  const { decodeJwt } = jose();
  try {
    return decodeJwt(token);
  } catch {
    return {};
  }
}

/** Finds a token's user: in the token file, then from the OpenID provider, then from the cluster. */
export class Users {
  readonly #idTokens = new DecisionCache<Verified>('the sign-in provider', (verified) => !isDenial(verified));

  constructor(readonly sources: UserSources) {}

  of({ tokenId, token = '', login }: Proof): MaybePromise<User | Denial> {
    if (login) return login.user;
    return tokenId ? (this.sources.tokenFile?.withId(tokenId) ?? NOT_VALID) : this.#find(token);
  }

  /** What a session stores of a token. For a token of the token file, that is only its id. */
  proofFor(token: string): Proof {
    return this.sources.tokenFile?.find(token) ? { tokenId: idOfToken(token) } : { token };
  }

  #find(token: string): MaybePromise<User | Denial> {
    const { tokenFile, provider, reviewer } = this.sources;
    const listed = tokenFile?.find(token);
    if (listed) return listed;
    const foreign = this.#whyNotIdToken(token);
    if (foreign || !provider) return andThen(reviewer?.find(token), (user) => user ?? foreign ?? NOT_VALID);
    return andThen(
      this.#idTokens.get(token, () => provider.verify(token)),
      (verified) => (isDenial(verified) ? verified : verified.expiresAt > Date.now() ? verified.user : EXPIRED),
    );
  }

  /** Whether a token is meant for the gateway, as far as that can be told without asking the cluster. */
  isOwn(token: string): boolean {
    return this.sources.tokenFile?.find(token) !== undefined || !this.#whyNotIdToken(token);
  }

  /** Undefined if the token claims to be from the provider, and for this client. */
  #whyNotIdToken(token: string): Denial | undefined {
    const { provider } = this.sources;
    if (!provider) return NOT_VALID;
    const { iss, aud } = unverifiedClaims(token);
    if (iss === undefined) return NOT_VALID;
    if (iss !== provider.issuer)
      return { denied: `the token is not valid: its issuer is not ${quoted(provider.issuer)}` };
    if ([aud].flat().includes(provider.clientId)) return undefined;
    return { denied: `the token is not valid: its audience is not ${quoted(provider.clientId)}` };
  }
}
