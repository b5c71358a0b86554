// Imported only with --oidc-issuer-url: its libraries take a while to load.
import { setMaxListeners } from 'node:events';
import { Agent, fetch, Pool } from 'undici';
import { ignoreError } from '../../base/errors.js';
import { type Config, SIGNING_ALGORITHMS } from '../../config/options.js';
import { Connector, undiciConnector } from '../../kube/connector.js';
import type { Report } from '../../model/event.js';
import { Provider } from './provider.js';

const MAX_REPLY_BYTES = 1 << 20;
const MAX_CONNECTIONS = 64;

/** The provider, and the HTTP client that reaches it. The client secret and the CA come from files that may change. */
export class OidcClient {
  readonly provider: Provider;
  readonly #stopper = new AbortController();
  #secret: string | undefined;
  #agent = this.#agentFor(undefined);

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
    this.#agent = this.#agentFor(ca);
  }

  /** Runs discovery at once, so that an event shows a wrong flag before the first user meets it. */
  start(): void {
    this.provider.discover().catch(ignoreError);
  }

  close(): void {
    this.#stopper.abort();
    this.#agent.destroy().catch(ignoreError);
  }

  /** As toward an API server, `HTTPS_PROXY` and `NO_PROXY` count. */
  #agentFor(ca: string | undefined): Agent {
    const { signal } = this.#stopper;
    setMaxListeners(0, signal);
    return new Agent({
      factory(origin) {
        const connector = new Connector({ server: new URL(origin), trust: { ca } });
        const connect = undiciConnector(() => connector.connect(signal));
        return new Pool(origin, { connect, connections: MAX_CONNECTIONS, maxResponseSize: MAX_REPLY_BYTES });
      },
    });
  }
}
