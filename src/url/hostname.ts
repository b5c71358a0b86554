import { hostnameOf, isLoopback } from '../base/address.js';
import type { Route } from '../model/route.js';
import { checkedUrl } from './route.js';

/** A base path is written into headers and pages as it is, so only plain segments pass. */
export const VALID_BASE = /^(?:\/(?!\.\.?(?:\/|$))[\w.~%:@+-]+)*$/;

export type ServiceHost = Pick<Route, 'namespace' | 'name' | 'port'>;

/**
 * Reads `[PORT.]NAME.NS.DOMAIN`, or `[PORT--]NAME--NS.DOMAIN`, from a `Host` header.
 * Returns undefined for any other host.
 */
export function parseServiceHost(host: string, domain = 'localhost'): ServiceHost | undefined {
  const hostname = hostnameOf(host);
  if (!hostname.endsWith(`.${domain}`)) return undefined;
  const labels = hostname.slice(0, -domain.length - 1);
  const [namespace, name, port = '', surplus] = labels.split(labels.includes('.') ? '.' : '--').reverse();
  return namespace && name && surplus === undefined ? { namespace, name, port } : undefined;
}

/** The route of a request to a service's own hostname, where the whole path is the backend's. */
export function hostRoute({ namespace, name, port }: ServiceHost, rawUrl: string): Route {
  const id = port ? `${name}:${port}` : name;
  return {
    action: 'proxy',
    kind: 'services',
    namespace,
    id,
    scheme: undefined,
    name,
    port,
    prefix: '',
    rest: checkedUrl(rawUrl),
  };
}

export function serviceHostname({ namespace, name, port }: ServiceHost, domain: string): string {
  return [port, name, namespace, domain].filter(Boolean).join('.');
}

/** Whether services' hostnames lead here for a visitor who came by `host`. Those under `localhost` are their own machine's. */
export function hostnamesWorkAt(host: string, domain: string): boolean {
  const isLocal = (name: string): boolean => isLoopback(name) || name.endsWith('.localhost');
  return host !== '' && (!isLocal(domain) || isLocal(hostnameOf(host)));
}
