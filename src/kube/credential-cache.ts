import type { ClientCertificate, Credential, CredentialSource } from './credential.js';

const FIRST_BACKOFF_MS = 1000;
const MAX_BACKOFF_MS = 15_000;
const REMEMBERED_TOKENS = 16;

export interface CredentialCacheOptions {
  source: CredentialSource;
  /** Sent with every credential. */
  impersonation: readonly string[];
  onCertificate(certificate: ClientCertificate | undefined): void;
}

/** Schemes are case-insensitive, and spaces may be repeated. */
function secretOf(authorization: string): string {
  return authorization.trim().replace(/^\S+\s+/, '');
}

/** Keeps a credential until it expires or is rejected. All callers share one renewal. */
export class CredentialCache {
  readonly #options: CredentialCacheOptions;
  #credential: Credential | undefined;
  #headers: string[] = [];
  #secrets: string[] = [];
  #rejected = false;
  #renewal: { headers: Promise<string[]>; controller: AbortController } | undefined;
  #failure: unknown;
  #renewedAtMs = Number.NEGATIVE_INFINITY;
  /** How long the last renewal's result stands, even if it is an error or of no use. It grows while they are. */
  #backoffMs = 0;

  constructor(options: CredentialCacheOptions) {
    this.#options = options;
    if (options.source.initial) this.#keep(options.source.initial);
  }

  headers(): string[] | Promise<string[]> {
    const now = Date.now();
    if (this.#credential && !this.#rejected && now < this.#credential.expiresAtMs) return this.#headers;
    if (this.#renewal) return this.#renewal.headers;
    const sinceMs = Math.abs(now - this.#renewedAtMs);
    const ranItsTime = !this.#failure && !this.#rejected && (this.#credential?.expiresAtMs ?? 0) > this.#renewedAtMs;
    if (ranItsTime || sinceMs > this.#backoffMs + MAX_BACKOFF_MS) this.#backoffMs = 0;
    else if (sinceMs < this.#backoffMs) return this.#failure ? Promise.reject(this.#failure) : this.#headers;
    else this.#backoffMs = Math.min(2 * this.#backoffMs || FIRST_BACKOFF_MS, MAX_BACKOFF_MS);
    return this.#renew();
  }

  rejected(headers: readonly string[]): void {
    // A late 401 may be about an earlier credential.
    const authorization = this.#credential?.authorization;
    if (authorization ? headers.includes(authorization) : headers === this.#headers) this.#rejected = true;
  }

  isOwnAuthorization(value: string): boolean {
    return this.#secrets.includes(secretOf(value));
  }

  /** Ends a renewal that is under way. */
  close(): void {
    this.#renewal?.controller.abort();
  }

  #renew(): string[] | Promise<string[]> {
    const controller = new AbortController();
    const renewed = this.#options.source.renew(controller.signal);
    if (!(renewed instanceof Promise)) return this.#keep(renewed);
    const settle = (failure?: unknown): void => {
      this.#renewal = undefined;
      this.#failure = failure;
      this.#renewedAtMs = Date.now();
    };
    const headers = renewed.then(
      (credential) => {
        settle();
        return this.#keep(credential);
      },
      (error: unknown) => {
        settle(error);
        this.#backoffMs ||= FIRST_BACKOFF_MS;
        throw error;
      },
    );
    this.#renewal = { headers, controller };
    return headers;
  }

  #keep(credential: Credential): string[] {
    const { authorization, certificate } = credential;
    const isNewCertificate = certificate?.cert !== this.#credential?.certificate?.cert;
    this.#credential = credential;
    this.#rejected = false;
    this.#headers = [...(authorization ? ['Authorization', authorization] : []), ...this.#options.impersonation];
    if (authorization)
      this.#secrets = [...new Set([secretOf(authorization), ...this.#secrets])].slice(0, REMEMBERED_TOKENS);
    if (isNewCertificate) this.#options.onCertificate(certificate);
    return this.#headers;
  }
}
