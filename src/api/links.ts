import type { LiveService } from '../upstream/live-service.js';
import { proxyPrefix } from '../url/route.js';

/** Where the traffic listener is, as seen by whoever the links are for. */
export interface Site {
  scheme: string;
  /** With its port, if it has one. */
  host: string;
  base: string;
}

export interface PortLinks {
  name: string;
  port: number;
  /** Under the prefix. */
  url: string;
  ready: number;
  total: number;
}

export function linksTo({ spec: { namespace, name }, destinations }: LiveService, site: Site): PortLinks[] {
  return destinations.map((destination) => {
    const id = `${name}:${destination.name || destination.port}`;
    return {
      name: destination.name,
      port: destination.port,
      url: `${site.scheme}://${site.host}${site.base}${proxyPrefix('services', namespace, id)}/`,
      ready: destination.serving.length,
      total: destination.endpoints.length,
    };
  });
}

export function byName(a: { namespace: string; name: string }, b: { namespace: string; name: string }): number {
  const [x, y] = a.namespace === b.namespace ? [a.name, b.name] : [a.namespace, b.namespace];
  return x < y ? -1 : Number(x > y);
}
