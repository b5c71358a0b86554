import { isIP } from 'node:net';
import { Networks, unmapped, VALID_HOST } from '../base/address.js';
import { lruCache } from '../base/caches.js';
import { detached } from '../base/text.js';
import type { Caller, ClientOrigin } from '../model/caller.js';
import { VALID_BASE } from '../url/hostname.js';
import { tokensOf } from '../wire/headers.js';

const MAX_REMEMBERED = 4096;

function firstOf(header: string | string[] | undefined): string | undefined {
  return header === undefined ? undefined : `${header}`.split(',', 1)[0]?.trim();
}

/** Some proxies, such as Azure's, add the client's port. */
function addressIn(hop: string): string {
  const [, bracketed, withPort] = /^\[(.*)\](?::\d+)?$|^([\d.]+):\d+$/.exec(hop) ?? [];
  return unmapped(bracketed ?? withPort ?? hop);
}

function withoutBase(url: string, base: string): string {
  if (!base || !url.startsWith(base)) return url;
  const rest = url.slice(base.length);
  if (rest.startsWith('/')) return rest;
  return rest === '' || rest.startsWith('?') ? `/${rest}` : url;
}

/** The base that a proxy in front has may include the mount path, or end before it. */
export function withMountPath(base: string, mountPath: string): string {
  return base.endsWith(mountPath) ? base : base + mountPath;
}

/** Says whether an address is in `--trusted-proxies`. */
export function proxyTrust(trustedProxies: readonly string[]): (address: string) => boolean {
  if (trustedProxies.length === 0) return () => false;
  const proxies = new Networks(trustedProxies);
  // Matching a range costs about a microsecond, and the same few proxies call all day.
  const verdicts = lruCache<string, boolean>(MAX_REMEMBERED);
  return (address) => {
    const known = verdicts.get(address);
    const trusted = known ?? proxies.has(address);
    if (known === undefined) verdicts.set(detached(address), trusted);
    return trusted;
  };
}

/** Applies `--external-url` and `--trusted-proxies`. */
export class ClientOrigins {
  readonly trusts: (address: string) => boolean;
  readonly #external: Pick<ClientOrigin, 'scheme' | 'host' | 'base'> | undefined;
  readonly #base: string;

  /** `basePath` is for a gateway that serves under a path, whatever its scheme and host. */
  constructor(externalUrl: string | undefined, trustedProxies: readonly string[], basePath = '') {
    const url = externalUrl === undefined ? undefined : new URL(externalUrl);
    this.#external = url && {
      scheme: url.protocol.slice(0, -1),
      host: url.host,
      base: url.pathname.replace(/\/+$/, ''),
    };
    this.#base = this.#external?.base ?? basePath;
    this.trusts = proxyTrust(trustedProxies);
  }

  /** Takes the mount path off. Without one, that of the external URL, in case the proxy in front did not. */
  stripBasePath({ url, mounted }: Pick<Caller, 'url' | 'mounted'>): string {
    return withoutBase(url, mounted?.path || this.#base);
  }

  /** Under a service's own hostname the external URL gives only the scheme. */
  of(caller: Caller, ownHostname: boolean): ClientOrigin {
    const { address, host } = caller;
    const origin = {
      address,
      scheme: caller.secure ? 'https' : 'http',
      host,
      base: ownHostname ? '' : this.#base,
      // A replay's headers are the admin's, who must not speak for a proxy even from its address.
      trusted: this.trusts(address) && caller.replayOf === undefined,
    };
    if (origin.trusted) this.#applyForwardedHeaders(caller, origin);
    if (this.#external) Object.assign(origin, ownHostname ? { scheme: this.#external.scheme } : this.#external);
    if (caller.mounted && !ownHostname) origin.base = withMountPath(origin.base, caller.mounted.path);
    return origin;
  }

  #applyForwardedHeaders({ headers }: Caller, origin: ClientOrigin): void {
    const scheme = firstOf(headers['x-forwarded-proto'])?.toLowerCase();
    const host = firstOf(headers['x-forwarded-host']);
    const base = firstOf(headers['x-forwarded-prefix'])?.replace(/\/$/, '');
    if (scheme && /^(http|ws)s?$/.test(scheme)) origin.scheme = scheme.replace('ws', 'http');
    if (host && VALID_HOST.test(host)) origin.host = host;
    if (base && VALID_BASE.test(base)) origin.base = base;
    // Each trusted proxy vouches for the entry to its left. Beyond that the client may have written anything.
    const hops = tokensOf(`${headers['x-forwarded-for'] ?? ''}`).map(addressIn);
    for (let hop = hops.pop(); hop && isIP(hop) && this.trusts(origin.address); hop = hops.pop()) origin.address = hop;
  }
}
