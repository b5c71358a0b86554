import { createRemoteJWKSet, type JWTVerifyGetKey, customFetch as jwksFetch } from 'jose';
import * as client from 'openid-client';
import { quoted } from '../../base/text.js';

export const TIMEOUT_MS = 5000;
/** How long a key that the provider has withdrawn goes on counting. */
const KEYS_MAX_AGE_MS = 5 * 60_000;
/** A token with an unknown key has the keys fetched again, but no more often than this. */
const KEYS_COOLDOWN_MS = 1000;
const RETRY_AFTER_MS = 1000;
/** For a token from a provider whose clock is ahead. */
export const CLOCK_TOLERANCE_SECONDS = 60;

export type Fetch = (url: string, options: object) => Promise<Response>;

export interface DiscoveryOptions {
  issuer: string;
  clientId: string;
  /** Undefined for a public client. */
  clientSecret(): string | undefined;
  fetch: Fetch;
}

export interface Discovered {
  config: client.Configuration;
  keys: JWTVerifyGetKey;
}

/**
 * The library's own Basic authentication also escapes `-`, `.` and `_`, which some providers, such as Google, do not
 * decode.
 */
function basicAuth(secret: string): client.ClientAuth {
  return (_server, { client_id: id }, _body, headers) =>
    headers.set('authorization', `Basic ${btoa(`${encodeURIComponent(id)}:${encodeURIComponent(secret)}`)}`);
}

/** What the provider publishes about itself. It is fetched when it is needed, so the gateway starts without it. */
export class Discovery {
  /** The metadata that was fetched last, however old. */
  known: Discovered | undefined;
  readonly #options: DiscoveryOptions;
  #knownAt = 0;
  /** The fetch that is under way, or that failed a moment ago. */
  #attempt: Promise<Discovered> | undefined;

  constructor(options: DiscoveryOptions) {
    this.#options = options;
  }

  async get(maxAgeMs: number): Promise<Discovered> {
    if (this.known && performance.now() - this.#knownAt < maxAgeMs) return this.known;
    const forget = (): void => {
      this.#attempt = undefined;
    };
    if (!this.#attempt) {
      this.#attempt = this.#fetch();
      this.#attempt.then(forget, () => setTimeout(forget, RETRY_AFTER_MS).unref());
    }
    return this.#attempt;
  }

  /** Basic is the standard's default. The secret is looked up each time, since its file may change. */
  readonly #authenticate: client.ClientAuth = (server, ...rest) => {
    const secret = this.#options.clientSecret();
    const takesBasic = server.token_endpoint_auth_methods_supported?.includes('client_secret_basic') ?? true;
    const method = takesBasic ? basicAuth : client.ClientSecretPost;
    return (secret === undefined ? client.None() : method(secret))(server, ...rest);
  };

  async #fetch(): Promise<Discovered> {
    const { issuer, clientId, fetch } = this.#options;
    const url = new URL(`${issuer.replace(/\/$/, '')}/.well-known/openid-configuration`);
    const metadata = { [client.clockTolerance]: CLOCK_TOLERANCE_SECONDS };
    const config = await client.discovery(url, clientId, metadata, this.#authenticate, {
      [client.customFetch]: fetch,
      timeout: TIMEOUT_MS / 1000,
      // The flag takes http:// only for loopback.
      execute: url.protocol === 'http:' ? [client.allowInsecureRequests] : [],
    });
    const { issuer: named, jwks_uri: keysUrl } = config.serverMetadata();
    if (named !== issuer)
      throw new Error(`it calls itself ${quoted(named)}, and --oidc-issuer-url must be exactly that`);
    if (!keysUrl?.startsWith('https:') && !keysUrl?.startsWith(url.protocol))
      throw new Error('it has no jwks_uri with HTTPS');
    const limits = { cacheMaxAge: KEYS_MAX_AGE_MS, cooldownDuration: KEYS_COOLDOWN_MS, timeoutDuration: TIMEOUT_MS };
    const keys =
      this.known?.config.serverMetadata().jwks_uri === keysUrl
        ? this.known.keys
        : createRemoteJWKSet(new URL(keysUrl), { ...limits, [jwksFetch]: fetch });
    this.known = { config, keys };
    this.#knownAt = performance.now();
    return this.known;
  }
}
