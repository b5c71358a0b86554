import { sortInSlices } from '../base/long-lists.js';
import type { Settings } from '../model/settings.js';
import type { LiveService } from '../table/live-service.js';
import { chosenNameOf, type HostnameStyle, hostnameOrigin } from '../url/hostname.js';
import { proxyPrefix } from '../url/route.js';

/** Where the traffic listener is, as seen by whoever the links are for. */
export interface Site extends HostnameStyle {
  /** With its port, if it has one. Empty if it is not known, and links are then paths. */
  host: string;
  base: string;
}

export interface PortLinks {
  name: string;
  port: number;
  /** Under the prefix. */
  url: string;
  /** Under the service's own hostname. Empty for a mounted gateway without `externalUrl` and `domain`. */
  hostnameUrl: string;
  ready: number;
  total: number;
}

export interface ServiceLinks {
  namespace: string;
  name: string;
  ports: PortLinks[];
}

/** Without a final slash. Empty if the host is not known. */
export function rootUrlOf({ scheme, host, base }: Site): string {
  return host && `${scheme}://${host}${base}`;
}

type Port = Pick<PortLinks, 'name' | 'port'>;

/** Where one of a service's ports is reached. */
export function urlsOf(
  { namespace, name, settings = {} }: Named & { settings?: Settings },
  ports: readonly Port[],
  port: Port,
  site: Site,
): Pick<PortLinks, 'url' | 'hostnameUrl'> {
  const label = port.name || `${port.port}`;
  const chosen = chosenNameOf(settings, ports, port);
  const origin = hostnameOrigin({ namespace, name, chosen, port: ports.length > 1 ? label : '' }, site);
  const prefix = proxyPrefix('services', namespace, `${name}:${label}`);
  return {
    url: `${site.host && `${site.scheme}://${site.host}`}${site.base}${prefix}/`,
    // An app that expects its prefix has nothing at the root.
    hostnameUrl: origin && `${origin}${settings['keep-prefix'] ? site.base + prefix : ''}/`,
  };
}

export function linksTo({ spec, destinations }: LiveService, site: Site): PortLinks[] {
  return destinations.map((destination) => {
    const { ready, total } = destination.readiness();
    const { url, hostnameUrl } = urlsOf(spec, destinations, destination, site);
    return { name: destination.name, port: destination.port, url, hostnameUrl, ready, total };
  });
}

interface Named {
  namespace: string;
  name: string;
}

export function byName(a: Named, b: Named): number {
  if (a.namespace !== b.namespace) return a.namespace < b.namespace ? -1 : 1;
  return a.name < b.name ? -1 : Number(a.name > b.name);
}

export function sortedByName<T extends { spec: Named }>(objects: readonly T[]): Promise<T[]> {
  return sortInSlices(objects, (a, b) => byName(a.spec, b.spec));
}

export function linksToAll(services: readonly LiveService[], site: Site): ServiceLinks[] {
  return services
    .map((service) => ({ namespace: service.spec.namespace, name: service.spec.name, ports: linksTo(service, site) }))
    .sort(byName);
}
