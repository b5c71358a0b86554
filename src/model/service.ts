import type { Via } from './cluster-link.js';
import type { Scheme } from './route.js';
import type { Settings } from './settings.js';
import type { SourceName } from './source.js';

/** How a port is spoken to when the URL names no scheme. */
export interface Protocol {
  scheme: Scheme;
  http2: boolean;
}

export interface EndpointSpec {
  /** An IP address, or `localhost`. */
  host: string;
  port: number;
  /** The DNS name that `host` was found under. */
  hostname?: string | undefined;
  /** The id of the pod whose health applies. */
  podId?: string | undefined;
  via?: Via | undefined;
  /** A `terminating` endpoint still serves, and is used only when none is `ready`. */
  condition: 'ready' | 'terminating' | 'unready';
}

export interface ServicePort {
  /** Empty for an unnamed port. */
  name: string;
  port: number;
  protocol: Protocol;
  endpoints: EndpointSpec[];
}

export interface Service {
  namespace: string;
  name: string;
  source: SourceName;
  ports: ServicePort[];
  /** `sessionAffinity: ClientIP`. */
  sticky: boolean;
  settings: Settings;
  /** Why endpoints are missing, such as a name that does not resolve. */
  problems: string[];
}

export function keyOf({ namespace, name }: { namespace: string; name: string }): string {
  return `${namespace}/${name}`;
}

/** `http (80)`, or `80` for an unnamed port. */
export function showPort({ name, port }: { name: string; port: number }): string {
  return name ? `${name} (${port})` : `${port}`;
}

export const DNS_LABEL = /^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$/;
export const LABEL_RULE = 'lower-case letters, digits and "-", at most 63, with a letter or digit at each end';
