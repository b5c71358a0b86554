import { isIP } from 'node:net';
import { hostnameOf, isLoopback } from '../base/address.js';
import { rememberLast } from '../base/caches.js';
import { quoted } from '../base/text.js';
import type { Caller, HostGuard } from '../model/caller.js';
import { GatewayError } from '../model/errors.js';
import type { Route } from '../model/route.js';

const OPEN_ROUTE = /^\/(healthz|livez|readyz|version)\/?(\?|$)/;

/**
 * One label, as Compose's names are, or a top-level name that nobody can register: those kept for private use, and
 * `svc`, in which Kubernetes' NAME.NS.svc ends.
 */
const PRIVATE_NAME = /^[^.]+$|\.(?:local|internal|test|home\.arpa|svc)$/;

/** The routes that load balancers and kubelets call, without a credential and by IP address. */
export function isOpenRoute({ url }: Pick<Caller, 'url'>, route: Route | undefined): boolean {
  return route === undefined && OPEN_ROUTE.test(url);
}

export interface HostRules {
  /** The IP address that the listener is bound to. */
  boundTo: string;
  domain: string;
  externalUrl: string | undefined;
  /** Regular expressions, as `kubectl proxy` takes them. */
  acceptHosts: readonly string[];
  /** For a listener that is on every interface and yet meant to be private, as in a container. */
  hostCheck: boolean;
  /** Whether a `Host` is in a service's `hostnames` just now. */
  isChosen?(host: string): boolean;
}

/**
 * Guards against DNS rebinding, where a site points its own name at 127.0.0.1 and a browser then lets it read
 * what is there. A listener beyond loopback accepts every host, unless `--accept-hosts` or `--host-check` is given.
 */
export function hostGuard({ boundTo, domain, externalUrl, acceptHosts, hostCheck, isChosen }: HostRules): HostGuard {
  const local = isLoopback(boundTo);
  if (!local && !hostCheck && acceptHosts.length === 0) return () => undefined;
  const patterns = acceptHosts.map((pattern) => new RegExp(pattern, 'i'));
  const external = externalUrl && hostnameOf(new URL(externalUrl).host);
  const accepts = rememberLast((host) => {
    const name = hostnameOf(host);
    if (name === '' || name === external || ['localhost', domain].some((parent) => `.${name}`.endsWith(`.${parent}`)))
      return true;
    if (hostCheck && (isIP(name) !== 0 || PRIVATE_NAME.test(name))) return true;
    return isLoopback(name) || patterns.some((pattern) => pattern.test(name) || pattern.test(`[${name}]`));
  });
  return (caller, route) => {
    if (accepts(caller.host) || isChosen?.(caller.host) || (!local && isOpenRoute(caller, route))) return undefined;
    const name = hostnameOf(caller.host);
    const fix = `if it is yours, add --accept-hosts '^${name.replace(/[^\w-]/g, '\\$&')}$'`;
    return new GatewayError(
      'Forbidden',
      `the host ${quoted(name)} is not accepted, as a guard against DNS rebinding; ${fix}`,
    );
  };
}
