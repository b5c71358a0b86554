// Imported only with --oidc-issuer-url: its libraries take a while to load.

import { fetch } from 'undici';
import { ignoreError } from '../../base/errors.js';
import { sharedAborter } from '../../base/timeouts.js';
import { type Config, SIGNING_ALGORITHMS } from '../../config/options.js';
import { providerAgent } from '../../kube/connector.js';
import type { Report } from '../../model/event.js';
import { Provider } from './provider.js';

/** The provider, and the HTTP client that reaches it. The client secret and the CA come from files that may change. */
export class OidcClient {
  readonly provider: Provider;
  readonly #stopper = sharedAborter();
  #secret: string | undefined;
  #agent = providerAgent(undefined, this.#stopper.signal);

  constructor(config: Config, report: Report) {
    this.provider = new Provider({
      issuer: config.oidcIssuerUrl as string,
      clientId: config.oidcClientId as string,
      clientSecret: () => this.#secret,
      fetch: (url, options) => fetch(url, { ...options, dispatcher: this.#agent }) as Promise<Response>,
      usernameClaim: config.oidcUsernameClaim,
      usernamePrefix: config.oidcUsernamePrefix,
      groupsClaim: config.oidcGroupsClaim,
      groupsPrefix: config.oidcGroupsPrefix,
      requiredClaims: config.oidcRequiredClaim,
      emailDomains: config.oidcEmailDomains,
      algorithms: config.oidcSigningAlgs.length > 0 ? config.oidcSigningAlgs : SIGNING_ALGORITHMS,
      scopes: config.oidcScopes,
      authParams: config.oidcAuthParam,
      refreshMs: config.sessionRefreshInterval,
      report: (event) => this.#stopper.signal.aborted || report(event),
    });
  }

  useSecret(secret: string): void {
    this.#secret = secret;
  }

  useAuthority(ca: string): void {
    this.#agent.close().catch(ignoreError);
    this.#agent = providerAgent(ca, this.#stopper.signal);
  }

  /** Runs discovery at once, so that an event shows a wrong flag before the first user meets it. */
  start(): void {
    this.provider.discover().catch(ignoreError);
  }

  close(): void {
    this.#stopper.abort();
    this.#agent.destroy().catch(ignoreError);
  }
}
