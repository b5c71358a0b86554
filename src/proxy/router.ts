import { hostnameOf, VALID_HOST } from '../base/address.js';
import { rememberLast } from '../base/remember-last.js';
import { quoted } from '../base/text.js';
import { type Caller, isSignIn } from '../model/caller.js';
import { GatewayError } from '../model/errors.js';
import type { Route } from '../model/route.js';
import { hostRoute, parseServiceHost, type ServiceHost } from '../url/hostname.js';
import { parseRoute } from '../url/route.js';

/** Finds a request's route: by its `Host` if that is a service's own, and else by its path. */
export class Router {
  readonly domain: string | undefined;
  readonly #signsIn: boolean;
  readonly #externalHostname: string | undefined;

  /** Without a `domain`, services have no hostnames. With `signsIn`, the sign-in pages and the token form are the gateway's own, on every host. */
  constructor(domain: string | undefined, externalUrl: string | undefined, signsIn: boolean) {
    this.#signsIn = signsIn;
    this.domain = domain;
    this.#externalHostname = externalUrl && new URL(externalUrl).hostname;
  }

  /**
   * `path` is the caller's URL without the external URL's base.
   * @throws {GatewayError} a 400.
   */
  route(caller: Pick<Caller, 'method' | 'host' | 'url'>, path: string): Route | undefined {
    const service = this.#serviceAt(caller.host);
    if (this.#signsIn && isSignIn(caller, service ? caller.url : path)) return undefined;
    return service && caller.url.startsWith('/') ? hostRoute(service, caller.url) : parseRoute(path);
  }

  isServiceHost(host: string): boolean {
    return VALID_HOST.test(host) && this.#serviceAt(host) !== undefined;
  }

  readonly #serviceAt = rememberLast((host): ServiceHost | undefined => {
    if (!VALID_HOST.test(host)) throw new GatewayError('BadRequest', `${quoted(host)} is not a valid Host`);
    if (this.domain === undefined || hostnameOf(host) === this.#externalHostname) return undefined;
    return (
      parseServiceHost(host, this.domain) ?? (hostnameOf(host) === this.domain ? undefined : parseServiceHost(host))
    );
  });
}
