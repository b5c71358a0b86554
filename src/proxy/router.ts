import { hostnameOf, VALID_HOST } from '../base/address.js';
import { rememberLast } from '../base/caches.js';
import { quoted } from '../base/text.js';
import { type Caller, SIGN_IN_PATH } from '../model/caller.js';
import { GatewayError } from '../model/errors.js';
import type { Route } from '../model/route.js';
import type { ChosenNames } from '../table/chosen-names.js';
import { type ContextLabel, type Hostname, hostRoute, parseHostname, portSuffixOf } from '../url/hostname.js';
import { ownPrefixRoute, parseRoute } from '../url/route.js';

export interface RouterOptions {
  /** Without it, services have no hostnames. */
  domain: string | undefined;
  externalUrl: string | undefined;
  /** The sign-in pages are then the gateway's own, on every host. */
  signsIn?: boolean;
  /**
   * A script on the gateway's origin would have a user's rights, a cluster's, or those of the server around it. Browsers
   * are then sent from the prefix to the hostname, which understands its own prefix.
   */
  holdsCredentials?: boolean;
  /** Set if the hostnames for browsers name a context. */
  contextLabel?: ContextLabel | undefined;
  chosenNames?: ChosenNames | undefined;
  /** Gives the namespace of a hostname that has none, such as `web.localhost`, unless that is the gateway's own host. */
  namespaceAt?: ((host: string) => string | undefined) | undefined;
}

/** Finds a request's route: by its `Host` if that is a service's or pod's own, and else by its path. */
export class Router {
  readonly domain: string | undefined;
  readonly contextLabel: ContextLabel | undefined;
  readonly holdsCredentials: boolean;
  readonly #signsIn: boolean;
  readonly #external: URL | undefined;
  readonly #chosenNames: ChosenNames | undefined;
  readonly #namespaceAt: RouterOptions['namespaceAt'];
  readonly #nameIn = rememberLast((host) => (VALID_HOST.test(host) ? hostnameOf(host) : ''));

  constructor({
    domain,
    externalUrl,
    signsIn = false,
    holdsCredentials = false,
    contextLabel,
    chosenNames,
    namespaceAt,
  }: RouterOptions) {
    this.#namespaceAt = namespaceAt;
    this.#chosenNames = domain === undefined ? undefined : chosenNames;
    this.domain = domain;
    this.contextLabel = contextLabel;
    this.holdsCredentials = holdsCredentials;
    this.#signsIn = signsIn;
    this.#external = externalUrl ? new URL(externalUrl) : undefined;
  }

  /**
   * `path` is the caller's URL without the external URL's base.
   * @throws {GatewayError} a 400, or a 404 for a hostname of another context.
   */
  route(caller: Pick<Caller, 'method' | 'host' | 'url'>, path: string): Route | undefined {
    const { host, url } = caller;
    const hostname = this.hostnameAt(host);
    if (this.#signsIn && (hostname ? url : path).startsWith(SIGN_IN_PATH)) return undefined;
    if (!hostname || !url.startsWith('/')) return parseRoute(path);
    const whole = hostRoute(hostname, url);
    if (!this.holdsCredentials) return whole;
    return ownPrefixRoute(whole, path, url.slice(0, url.length - path.length)) ?? whole;
  }

  /** @throws {GatewayError} as `route` does. */
  hostnameAt(host: string): Hostname | undefined {
    return this.chosenAt(host) ?? this.#usualAt(host);
  }

  /** Finds a host in the setting `hostnames`. A reload may change the answer, so nothing may remember it. */
  chosenAt(host: string): Hostname | undefined {
    const names = this.#chosenNames;
    return names === undefined || names.isEmpty ? undefined : names.get(this.#nameIn(host));
  }

  readonly #usualAt = rememberLast((host): Hostname | undefined => {
    if (!VALID_HOST.test(host)) throw new GatewayError('BadRequest', `${quoted(host)} is not a valid Host`);
    const found = this.#byGrammar(host);
    if (!found || this.isOfThisContext(found)) return found;
    // The request has the cookies of another cluster's app.
    throw new GatewayError(
      'NotFound',
      `${quoted(hostnameOf(host))} belongs to the proxy of another context; this one's services are listed at ${this.ownHostFor(host)}`,
    );
  });

  /** As `hostnameAt`, but it also finds another context's hostnames, and never throws. */
  anyHostnameAt(host: string): Hostname | undefined {
    return this.chosenAt(host) ?? this.#byGrammar(host);
  }

  readonly #byGrammar = rememberLast((host): Hostname | undefined => {
    const name = hostnameOf(host);
    if (this.domain === undefined || name === this.domain || name === this.#external?.hostname) return undefined;
    return parseHostname(host, this.domain) ?? parseHostname(host) ?? this.#withoutNamespace(name, host);
  });

  #withoutNamespace(hostname: string, host: string): Hostname | undefined {
    const [name = '', ...parent] = hostname.split('.');
    const namespace = name && [this.domain, 'localhost'].includes(parent.join('.')) && this.#namespaceAt?.(host);
    return namespace ? { namespace, name, port: '' } : undefined;
  }

  isOfThisContext({ context, namespace }: Hostname): boolean {
    return context === undefined || context === this.contextLabel?.(namespace);
  }

  isServiceHost(host: string): boolean {
    return this.anyHostnameAt(host) !== undefined && VALID_HOST.test(host);
  }

  /** The gateway's own host, for a visitor of this hostname. */
  ownHostFor(host: string): string {
    const parent = this.chosenAt(host) || hostnameOf(host).endsWith(`.${this.domain}`) ? this.domain : 'localhost';
    return this.#external?.host ?? parent + portSuffixOf(host);
  }
}
