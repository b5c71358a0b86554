import type { ClientCertificate, Credential, CredentialSource } from './credential.js';

const FIRST_BACKOFF_MS = 1000;
const MAX_BACKOFF_MS = 15_000;
const REMEMBERED_TOKENS = 16;

export interface CredentialCacheOptions {
  source: CredentialSource;
  /** Sent with every credential. */
  impersonation: readonly string[];
  /** Callers wait for the promise that it may return. */
  onCertificate(certificate: ClientCertificate | undefined): Promise<unknown> | undefined;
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
  #renewal: Promise<string[]> | undefined;
  #controller: AbortController | undefined;
  #failure: unknown;
  #renewedAtMs = Number.NEGATIVE_INFINITY;
  /** The least time between renewals. It doubles while they fail, or give a credential that is rejected or expired. */
  #backoffMs = 0;

  constructor(options: CredentialCacheOptions) {
    this.#options = options;
    if (options.source.initial) void this.#keep(options.source.initial);
  }

  headers(): string[] | Promise<string[]> {
    if (this.#renewal) return this.#renewal;
    const now = Date.now();
    if (this.#credential && !this.#rejected && now < this.#credential.expiresAtMs) return this.#headers;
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
    this.#controller?.abort();
  }

  #renew(): string[] | Promise<string[]> {
    this.#controller = new AbortController();
    const renewed = this.#options.source.renew(this.#controller.signal);
    const headers = renewed instanceof Promise ? this.#await(renewed) : this.#keep(renewed);
    if (Array.isArray(headers)) return headers;
    this.#renewal = headers.finally(() => {
      this.#renewal = undefined;
    });
    return this.#renewal;
  }

  async #await(renewed: Promise<Credential>): Promise<string[]> {
    this.#failure = undefined;
    try {
      return this.#keep(await renewed);
    } catch (error) {
      this.#failure = error;
      this.#backoffMs ||= FIRST_BACKOFF_MS;
      throw error;
    } finally {
      this.#renewedAtMs = Date.now();
    }
  }

  #keep(credential: Credential): string[] | Promise<string[]> {
    const { authorization, certificate } = credential;
    const isNewCertificate = certificate?.cert !== this.#credential?.certificate?.cert;
    this.#credential = credential;
    this.#rejected = false;
    this.#headers = [...(authorization ? ['Authorization', authorization] : []), ...this.#options.impersonation];
    if (authorization)
      this.#secrets = [...new Set([secretOf(authorization), ...this.#secrets])].slice(0, REMEMBERED_TOKENS);
    const switching = isNewCertificate ? this.#options.onCertificate(certificate) : undefined;
    return switching?.then(() => this.#headers) ?? this.#headers;
  }
}
