import { listed } from '../base/text.js';
import type { Via } from './cluster-link.js';
import type { DeclaredPort, Protocol } from './protocol.js';
import type { Settings } from './settings.js';
import type { SourceName } from './source.js';

/** Something to dial. */
export interface Place {
  /** An IP address, `localhost`, or `unix://` and a path. */
  host: string;
  port: number;
  /** The DNS name that `host` was found under. */
  hostname?: string | undefined;
  /** A dual-stack pod's other addresses, which are dialled if `host` does not answer. */
  otherHosts?: string[] | undefined;
}

export interface EndpointSpec extends Place {
  /** The id of the pod whose health applies. */
  podId?: string | undefined;
  via?: Via | undefined;
  /** A cluster gave the address. Its certificates name services, and hardly ever the IP of a pod. */
  inCluster?: boolean;
  /** A `terminating` endpoint still serves, and is used only when none is `ready`. */
  condition: 'ready' | 'terminating' | 'unready';
}

export interface ServicePort extends DeclaredPort {
  /** Empty for an unnamed port. */
  name: string;
  port: number;
  targetPort: number | string;
  protocol: Protocol;
  endpoints: EndpointSpec[];
}

export interface Service {
  namespace: string;
  name: string;
  source: SourceName;
  ports: ServicePort[];
  /** An `ExternalName` or a headless service that declares no port. It is listed with port 80, and a URL may name any other. */
  anyPort?: true;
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

/** The port that `asked` names, by name or number. Without a name: the only port, or the unnamed one. */
export function findPort<T extends { name: string; port: number }>(ports: readonly T[], asked: string): T | undefined {
  if (asked === '' && ports.length === 1) return ports[0];
  for (const port of ports) if (port.name === asked) return port;
  return /^\d+$/.test(asked) ? ports.find(({ port }) => port === Number(asked)) : undefined;
}

export function portsThereAre(ports: readonly { name: string; port: number }[]): string {
  return ports.length > 0 ? `its ports are ${listed(ports.map(showPort))}` : 'it declares no TCP port';
}

export const DNS_LABEL = /^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$/;
export const LABEL_RULE = 'lower-case letters, digits and "-", at most 63, with a letter or digit at each end';
