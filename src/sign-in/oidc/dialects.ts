// What providers want done differently when a browser is sent to them.
import { buildAuthorizationUrl, buildEndSessionUrl, type Configuration, randomState } from 'openid-client';
import type { Fetch } from './discovery.js';

const GOOGLE = 'https://accounts.google.com';
const USUAL_SCOPES = ['email', 'profile', 'groups', 'offline_access'];
const TRIAL_TIMEOUT_MS = 2000;
const TRIAL_MAX_AGE_MS = 5 * 60_000;

type Params = Record<string, string>;

/**
 * The parameters that let the user choose an account. Google has no `login`, and Entra takes only one value. The
 * operator's `consent` must stay, since refresh tokens depend on it, and `max_age=0` means the same as `login`.
 */
export function askingAgain(issuer: string, prompt = ''): Params {
  const needsConsent = prompt.includes('consent');
  if (issuer === GOOGLE) return { prompt: needsConsent ? 'select_account consent' : 'select_account' };
  return needsConsent ? { prompt: 'consent', max_age: '0' } : { prompt: 'login' };
}

/** Cognito's page wants a registered `logout_uri`, and Okta's the ID token. A link to them would show an error. */
export function signOutUrlOf(config: Configuration): string | undefined {
  const { issuer, end_session_endpoint: url = '' } = config.serverMetadata();
  const wantsMore = /^https:\/\/(?:issuer-)?cognito-idp\./.test(issuer) || /\/oauth2\/(?:\w+\/)?v1\/logout$/.test(url);
  return /^https?:\/\//.test(url) && !wantsMore ? buildEndSessionUrl(config).href : undefined;
}

/**
 * The scopes to ask for without `--oidc-scopes`. Keycloak lists those of the whole realm, and refuses a client that has
 * not been given `groups`, so the gateway tries that scope itself. It cannot learn from a browser that comes back with
 * the error, since anybody could then take everyone's groups away.
 */
export class UsualScopes {
  readonly #fetch: Fetch;
  #refusesGroups = false;
  #knownUntil = 0;
  #trial: Promise<void> | undefined;

  constructor(fetch: Fetch) {
    this.#fetch = fetch;
  }

  async at(config: Configuration, params: Params): Promise<string[]> {
    const offered = config.serverMetadata().scopes_supported ?? ['email', 'profile'];
    const scopes = USUAL_SCOPES.filter((scope) => offered.includes(scope));
    if (scopes.includes('groups') && this.#knownUntil < performance.now()) {
      this.#trial ??= this.#tryGroups(config, params).finally(() => {
        this.#trial = undefined;
      });
      await this.#trial;
    }
    return scopes.filter((scope) => scope !== 'groups' || !this.#refusesGroups);
  }

  /** A trial without an answer shows nothing, so the last verdict stands and the next sign-in tries again. */
  async #tryGroups(config: Configuration, params: Params): Promise<void> {
    const trial = { ...params, state: randomState(), scope: 'openid groups', prompt: 'none' };
    const options = { redirect: 'manual', signal: AbortSignal.timeout(TRIAL_TIMEOUT_MS) };
    const reply = await this.#fetch(buildAuthorizationUrl(config, trial).href, options).catch(() => undefined);
    if (!reply) return;
    this.#refusesGroups = /[?&]error=invalid_scope\b/.test(reply.headers.get('location') ?? '');
    this.#knownUntil = performance.now() + TRIAL_MAX_AGE_MS;
  }
}
