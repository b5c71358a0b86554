import { hostnameOf, isLoopback, LOOPBACK_NAMES } from '../base/address.js';
import { withMountPath } from '../proxy/client-origin.js';
import { parseHostname } from '../url/hostname.js';

export interface HomeOptions {
  domain: string;
  externalUrl: string | undefined;
  /** The IP address that the listener is bound to. */
  boundTo: string;
  trustedProxies: readonly string[];
  oidcIssuerUrl: string | undefined;
  /** Whether a host is in a service's `hostnames` just now. */
  isChosen(host: string): boolean;
}

export interface Home {
  /** Without a final slash. */
  root: string;
  /** Whether `root` surely leads to this gateway. A bare domain may have no address, or be missing from the certificate. */
  certain: boolean;
}

/** Finds the home of the host in `url`. Undefined for a home itself, and for a host that has nothing to do with one. */
export type HomeOf = (url: string) => Home | undefined;

/**
 * Users sign in at one host, their home, which hands the session on to the gateway's other hosts. It is the external
 * URL, or else `--domain` itself.
 */
export function homeFinder(options: HomeOptions, mountPath = ''): HomeOf {
  const { domain, externalUrl, boundTo, trustedProxies, oidcIssuerUrl } = options;
  const external = externalUrl === undefined ? undefined : new URL(externalUrl);
  // Behind a proxy, the user's localhost is another machine.
  const isOnThisMachine = isLoopback(boundTo) && trustedProxies.length === 0;
  const servesLocalhost = domain === 'localhost' || isOnThisMachine;
  // Unlike a name under `localhost`, a name from the setting `hostnames` does not show that the user is on this
  // machine.
  const chosenHasHome = external !== undefined || domain !== 'localhost' || isOnThisMachine;
  return (given) => {
    if (!URL.canParse(given)) return undefined;
    const { protocol, host, hostname, port } = new URL(given);
    if (!/^https?:$/.test(protocol) || hostname === (external?.hostname ?? domain)) return undefined;
    const isService =
      parseHostname(host, domain) !== undefined ||
      (options.isChosen(host) && (chosenHasHome || hostname.endsWith('.localhost')));
    if (external) {
      const isBeside = isService && protocol === external.protocol && port === external.port;
      return isBeside ? { root: withMountPath(externalUrl as string, mountPath), certain: true } : undefined;
    }
    const isLocal = servesLocalhost && (LOOPBACK_NAMES.includes(hostnameOf(host)) || parseHostname(host) !== undefined);
    if (!isService && !isLocal) return undefined;
    return {
      root: `${protocol}//${domain}${port && `:${port}`}${mountPath}`,
      // A provider sends users back to the home, so that has to work.
      certain: oidcIssuerUrl !== undefined || (domain === 'localhost' && protocol === 'http:'),
    };
  };
}
