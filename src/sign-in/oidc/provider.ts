import { errors, jwtVerify } from 'jose';
import * as client from 'openid-client';
import { EXPIRED } from '../../access/users.js';
import { listed, quoted } from '../../base/text.js';
import { GatewayError } from '../../model/errors.js';
import { type Report, THE_GATEWAY, warning } from '../../model/event.js';
import { type Denial, isDenial, type User } from '../../model/identity.js';
import type { Login, SignInService } from '../../model/session.js';
import {
  type ClaimRules,
  type Claims,
  claimsNeeded,
  groupsIn,
  mergeClaims,
  plainClaims,
  splitPair,
  unmetClaim,
  unmetEmailDomain,
  userIn,
} from './claims.js';
import { askingAgain, signOutUrlOf, UsualScopes } from './dialects.js';
import { CLOCK_TOLERANCE_SECONDS, type Discovered, Discovery, type DiscoveryOptions } from './discovery.js';
import { describe, markingFailures, whyUnavailable } from './failures.js';

const METADATA_MAX_AGE_MS = 60 * 60_000;
/** A browser is sent only to a provider that has answered within this time. Its own error page would not say why. */
const SEEN_ALIVE_MS = 1000;
/** The errors of a sign-in that only the operator can mend. */
const SETUP_ERRORS = ['invalid_request', 'invalid_scope', 'unauthorized_client', 'unsupported_response_type'];
const STANDARD_CLAIM = /^(?:iss|aud|exp|iat|nbf|jti|sid|azp|nonce|auth_time|\w+_hash)$/;
const NO_REFRESH_TOKEN =
  'The provider gave no refresh token, so a session ends with its ID token. Allow the client refresh tokens; some providers also want --oidc-auth-param prompt=consent, and Google access_type=offline with it';

export interface ProviderOptions extends DiscoveryOptions, ClaimRules {
  /** If empty, the usual scopes that the provider supports are asked for. */
  scopes: readonly string[];
  /** Each is `NAME=VALUE`. */
  authParams: readonly string[];
  algorithms: readonly string[];
  refreshMs: number;
  report: Report;
}

type Tokens = Pick<client.TokenEndpointResponse, 'access_token' | 'id_token' | 'refresh_token'>;
type IdClaims = Claims & { sub: string; exp: number };

/** An OpenID provider, as this gateway's client sees it. A call rejects with a 503 if it cannot be asked. */
export class Provider {
  readonly #options: ProviderOptions;
  readonly #discovery: Discovery;
  readonly #usualScopes: UsualScopes;

  constructor(options: ProviderOptions) {
    this.#options = options;
    this.#discovery = new Discovery({ ...options, fetch: markingFailures(options.fetch) });
    this.#usualScopes = new UsualScopes(markingFailures(options.fetch));
  }

  get signOutUrl(): string | undefined {
    const config = this.#discovery.known?.config;
    return config && signOutUrlOf(config);
  }

  discover(maxAgeMs = METADATA_MAX_AGE_MS): Promise<Discovered> {
    return this.#discovery.get(maxAgeMs).catch((error) => {
      throw this.#unavailable(whyUnavailable(error) ?? describe(error));
    });
  }

  readonly verify: SignInService['verify'] = (idToken) =>
    this.#ask('the token is not valid', async ({ keys }) => {
      const claims = await this.#claimsIn(idToken, keys);
      const user = userIn(claims, this.#options);
      return isDenial(user) ? user : { user, expiresAt: claims.exp * 1000 };
    });

  readonly begin: SignInService['begin'] = async ({ attempt: { redirectUrl, state, nonce, verifier }, askAgain }) => {
    const { config } = await this.discover(SEEN_ALIVE_MS);
    const { issuer, scopes, authParams } = this.#options;
    const extra = Object.fromEntries(authParams.map(splitPair));
    const params = {
      ...extra,
      ...(askAgain && askingAgain(issuer, extra.prompt)),
      redirect_uri: redirectUrl,
      state,
      nonce,
      code_challenge: await client.calculatePKCECodeChallenge(verifier),
      code_challenge_method: 'S256',
    };
    const wanted = scopes.length > 0 ? scopes : await this.#usualScopes.at(config, params);
    const scope = [...new Set(['openid', ...wanted])].join(' ');
    return client.buildAuthorizationUrl(config, { ...params, scope }).href;
  };

  readonly finish: SignInService['finish'] = async ({ attempt, query }) => {
    const { report } = this.#options;
    const login = await this.#ask('the sign-in failed', async (discovered) => {
      const checks = { expectedState: attempt.state, expectedNonce: attempt.nonce, pkceCodeVerifier: attempt.verifier };
      const url = new URL(attempt.redirectUrl + query);
      return this.#loginFrom(await client.authorizationCodeGrant(discovered.config, url, checks), discovered);
    });
    if (isDenial(login)) {
      // Anybody can come back with an error of their own wording.
      const code = new URLSearchParams(query).get('error');
      if (code === null) report(warning(THE_GATEWAY, 'SignInFailed', login.denied));
      else if (SETUP_ERRORS.includes(code))
        report(warning(THE_GATEWAY, 'SignInFailed', `the provider answered ${code}`));
      throw new GatewayError('Unauthorized', login.denied);
    }
    if (!login.refreshToken) report(warning(THE_GATEWAY, 'NoRefreshToken', NO_REFRESH_TOKEN));
    return login;
  };

  refresh(login: Login, onRotated: (refreshToken: string) => void): Promise<Login | Denial> {
    return this.#ask('the session has ended', async (discovered) => {
      const tokens = await client.refreshTokenGrant(discovered.config, login.refreshToken as string);
      const refreshToken = tokens.refresh_token ?? login.refreshToken;
      if (refreshToken && refreshToken !== login.refreshToken) onRotated(refreshToken);
      if (!tokens.id_token) {
        const user = await this.#withFreshClaims(login, tokens, discovered);
        return isDenial(user) ? user : { ...login, user, refreshToken, dueAt: Date.now() + this.#options.refreshMs };
      }
      const renewed = await this.#loginFrom({ ...tokens, refresh_token: refreshToken as string }, discovered);
      if (!isDenial(renewed) && renewed.subject !== login.subject) throw new Error('the provider named another user');
      return renewed;
    });
  }

  /** It never rejects: the session has ended here in any case. */
  async revoke(refreshToken: string): Promise<void> {
    try {
      const { config } = await this.discover();
      if (config.serverMetadata().revocation_endpoint)
        await client.tokenRevocation(config, refreshToken, { token_type_hint: 'refresh_token' });
    } catch (error) {
      const message = `A session's refresh token could not be revoked, so the provider still has it: ${describe(error)}`;
      this.#options.report(warning(THE_GATEWAY, 'RevocationFailed', message));
    }
  }

  /** Turns an error of `work` into a denial that begins with `verdict`, unless the provider could not be reached. */
  async #ask<T>(verdict: string, work: (discovered: Discovered) => Promise<T | Denial>): Promise<T | Denial> {
    const discovered = await this.discover();
    try {
      return await work(discovered);
    } catch (error) {
      const why = whyUnavailable(error);
      if (why) throw this.#unavailable(why);
      return error instanceof errors.JWTExpired ? EXPIRED : { denied: `${verdict}: ${describe(error)}` };
    }
  }

  #unavailable(why: string): GatewayError {
    const message = `the sign-in provider ${this.#options.issuer} is not available: ${why}`;
    this.#options.report(warning(THE_GATEWAY, 'ProviderUnavailable', message));
    return new GatewayError('ServiceUnavailable', message);
  }

  async #claimsIn(idToken: string, keys: Discovered['keys']): Promise<IdClaims> {
    const { issuer, clientId: audience, algorithms } = this.#options;
    const { payload } = await jwtVerify<IdClaims>(idToken, keys, {
      issuer,
      audience,
      algorithms: [...algorithms],
      requiredClaims: ['sub', 'exp'],
      clockTolerance: CLOCK_TOLERANCE_SECONDS,
    });
    return plainClaims(payload, this.#options);
  }

  /** The UserInfo claims. Empty if the provider has no such endpoint, or keeps it for other access tokens, as ADFS does. */
  async #userInfo(config: client.Configuration, tokens: Tokens, subject: string): Promise<Claims> {
    if (!config.serverMetadata().userinfo_endpoint) return {};
    try {
      return plainClaims(await client.fetchUserInfo(config, tokens.access_token, subject), this.#options);
    } catch (error) {
      if (error instanceof client.WWWAuthenticateChallengeError) return {};
      throw error;
    }
  }

  /** For a refresh that brings no ID token, which OpenID Connect Core §12.2 allows. */
  async #withFreshClaims(login: Login, tokens: Tokens, { config }: Discovered): Promise<User | Denial> {
    const { groupsClaim, requiredClaims, emailDomains } = this.#options;
    const { user, subject, fromUserInfo = [] } = login;
    if (!groupsClaim && requiredClaims.length + emailDomains.length === 0) return user;
    const claims = await this.#userInfo(config, tokens, subject);
    const isTold = (name: string): boolean => name in claims || fromUserInfo.includes(name);
    const required = requiredClaims.filter((pair) => isTold(splitPair(pair)[0]));
    const groups =
      unmetClaim(claims, required) ??
      unmetEmailDomain(claims, isTold('email_verified') ? emailDomains : []) ??
      (groupsClaim && isTold(groupsClaim) ? groupsIn(claims, this.#options) : user.groups);
    return isDenial(groups) ? groups : { ...user, groups };
  }

  async #loginFrom(tokens: Tokens, { config, keys }: Discovered): Promise<Login | Denial> {
    const claims = await this.#claimsIn(tokens.id_token as string, keys);
    const expiresAt = claims.exp * 1000;
    if (expiresAt <= Date.now()) return EXPIRED;
    // In the code flow, many providers keep profile and groups out of the ID token.
    const fromUserInfo = claimsNeeded(this.#options).filter((name) => !(name in claims));
    const more = fromUserInfo.length > 0 ? await this.#userInfo(config, tokens, claims.sub) : {};
    const user = userIn(mergeClaims(claims, more), this.#options);
    if (isDenial(user)) return user;
    const { groupsClaim, report } = this.#options;
    if (groupsClaim && !(groupsClaim in claims || groupsClaim in more)) {
      const names = listed(
        Object.keys({ ...more, ...claims })
          .filter((name) => !STANDARD_CLAIM.test(name))
          .sort(),
      );
      const message = `A user has no claim ${quoted(groupsClaim)} (--oidc-groups-claim), and so no groups. The provider gave: ${names}`;
      report(warning(THE_GATEWAY, 'NoGroupsClaim', message));
    }
    const { refresh_token: refreshToken } = tokens;
    const dueAt = refreshToken ? Math.min(expiresAt, Date.now() + this.#options.refreshMs) : expiresAt;
    return { user, subject: claims.sub, fromUserInfo, refreshToken, dueAt };
  }
}
