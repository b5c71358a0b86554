import { hostnameOf, isLoopback } from '../base/address.js';
import type { Route } from '../model/route.js';
import { checkedUrl } from './route.js';

/** A base path is written into headers and pages as it is, so only plain segments pass. */
export const VALID_BASE = /^(?:\/(?!\.\.?(?:\/|$))[\w.~%:@+-]+)*$/;

const MAX_LABEL_LENGTH = 63;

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

/** How services' hostnames are written for a visitor who came by `scheme` and `host`. */
export interface HostnameStyle {
  scheme: string;
  host: string;
  /** Empty if services have no hostnames. */
  domain: string;
  oneLabelHostnames?: boolean | undefined;
}

/** The origin of a service's own hostname. Every link has this spelling, since an app's cookies and storage belong to it. */
export function serviceOrigin({ namespace, name, port }: ServiceHost, style: HostnameStyle): string {
  const { scheme, host, domain, oneLabelHostnames } = style;
  const parts = [port, name, namespace].filter(Boolean);
  const label = parts.join('--');
  const fits = label.length <= MAX_LABEL_LENGTH && label.split('--').length === parts.length;
  return `${scheme}://${oneLabelHostnames && fits ? label : parts.join('.')}.${domain}${/:\d+$/.exec(host) ?? ''}`;
}

/**
 * The same with a domain that leads the visitor here, or with none. Names under `localhost` are their own machine's: of
 * no use from another, and the only sure ones through a forwarded port. Over TLS, though, the certificate decides.
 */
export function forVisitor<Style extends HostnameStyle>(style: Style): Style {
  const { scheme, host, domain } = style;
  const isLocal = (name: string): boolean => isLoopback(name) || name.endsWith('.localhost');
  if (host === '' || domain === '') return { ...style, domain: '' };
  if (isLocal(domain)) return isLocal(hostnameOf(host)) ? style : { ...style, domain: '' };
  return scheme === 'http' && isLocal(hostnameOf(host)) ? { ...style, domain: 'localhost' } : style;
}
