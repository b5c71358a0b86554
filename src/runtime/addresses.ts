// Where the listeners are: binding them, and the URLs that lead to them.
import type { Site } from '../api/links.js';
import { type HostPort, hostnameOf, isUnspecified, joinHostPort } from '../base/address.js';
import { codeOf, messageOf } from '../base/errors.js';
import type { Config } from '../config/options.js';
import { ConfigError } from '../model/errors.js';
import { withMountPath } from '../proxy/client-origin.js';
import type { MountChoices } from './traffic-access.js';

const CAUSES: Record<string, string> = {
  EADDRINUSE: 'the address is already in use',
  EACCES: 'permission denied; ports below 1024 need privileges',
  EADDRNOTAVAIL: 'this machine has no such address',
};

/** Turns a failure to listen into one line that names the flag. */
export async function bind(
  flag: string,
  address: HostPort,
  listener: { listen(address: HostPort): Promise<HostPort> },
): Promise<HostPort> {
  try {
    return await listener.listen(address);
  } catch (error) {
    const cause = CAUSES[codeOf(error)] ?? messageOf(error);
    throw new ConfigError(
      `cannot listen on ${joinHostPort(address.host, address.port)}: ${cause}. Choose another with ${flag}`,
    );
  }
}

/** A listener's URL, as a client on this machine can dial it. */
export function urlOf({ host, port }: HostPort, certFile: string | undefined): string {
  // Only a Unix socket has no port.
  const authority = port === 0 ? 'localhost' : joinHostPort(isUnspecified(host) ? '127.0.0.1' : host, port);
  return `${certFile ? 'https' : 'http'}://${authority}`;
}

/**
 * Where links to services lead. A traffic listener on every address is also at `visitedHost`, the name under which a
 * visitor has reached the admin listener.
 */
export function siteOf(
  config: Config,
  mount: MountChoices | undefined,
  address: HostPort | undefined,
  visitedHost?: string,
): Site {
  const { externalUrl, oneLabelHostnames } = config;
  const domain = mount?.hostnames === false ? '' : config.domain;
  const url = externalUrl ?? (address && urlOf(address, config.tlsCertFile));
  if (!url) return { scheme: '', host: '', base: mount?.path ?? '', domain };
  const { protocol, host: own, pathname } = new URL(url);
  const isEverywhere = !externalUrl && address && isUnspecified(address.host);
  const host = visitedHost && isEverywhere ? joinHostPort(hostnameOf(visitedHost), address.port) : own;
  const base = withMountPath(pathname.replace(/\/$/, ''), mount?.path ?? '');
  return { scheme: protocol.slice(0, -1), host, base, domain, oneLabelHostnames };
}
