import type { Grant } from '../../model/identity.js';
import type { Container } from '../../model/pod.js';
import type { EndpointSpec, Protocol } from '../../model/service.js';
import type { Settings } from '../../model/settings.js';

// Kubernetes objects, cut down to the fields that the gateway uses.

export interface Named {
  namespace: string;
  name: string;
}

export interface ServicePortObject {
  name: string;
  port: number;
  targetPort: number | string;
  protocol: Protocol | undefined;
}

export interface ServiceObject extends Named {
  kind: 'Service';
  ports: ServicePortObject[];
  selector: Record<string, string> | undefined;
  externalName: string | undefined;
  prefersIpv6: boolean;
  sticky: boolean;
  settings: Settings;
}

export interface SliceEndpoint {
  address: string;
  condition: EndpointSpec['condition'];
  podName: string | undefined;
}

export interface Subset {
  ports: { name: string; port: number; protocol: Protocol | undefined }[];
  endpoints: SliceEndpoint[];
}

export interface SliceObject extends Named {
  kind: 'EndpointSlice' | 'Endpoints';
  service: string;
  subsets: Subset[];
}

export interface PodObject extends Named {
  kind: 'Pod';
  labels: Record<string, string>;
  /** IP addresses and DNS names. */
  addresses: string[];
  ports: { name: string; port: number }[];
  containers: Container[];
  graceMs: number;
}

/** A cluster-wide role or binding has an empty namespace. */
export interface RoleObject extends Named {
  kind: 'Role' | 'ClusterRole';
  labels: Record<string, string>;
  /** Only those about the `proxy` subresource. */
  rules: Pick<Grant, 'verbs' | 'resources' | 'names'>[];
  /** The labels of the ClusterRoles whose rules it takes in. */
  aggregates: Record<string, string>[];
}

export interface BindingObject extends Named {
  kind: 'RoleBinding' | 'ClusterRoleBinding';
  subjects: string[];
  /** The role's key. */
  role: string;
}

export type ManifestObject = ServiceObject | SliceObject | PodObject | RoleObject | BindingObject;

const PROTOCOLS = new Map<string, Protocol>([
  ['http', { scheme: 'http', http2: false }],
  ['ws', { scheme: 'http', http2: false }],
  ['https', { scheme: 'https', http2: false }],
  ['wss', { scheme: 'https', http2: false }],
  ['h2c', { scheme: 'http', http2: true }],
  ['grpc', { scheme: 'http', http2: true }],
  ['grpcs', { scheme: 'https', http2: true }],
]);

export const PLAIN_HTTP = PROTOCOLS.get('http') as Protocol;

/** For an `appProtocol`, or the scheme of a `--service` URL. */
export function protocolNamed(name: string | null | undefined): Protocol | undefined {
  return name ? PROTOCOLS.get(name.toLowerCase().replace(/^kubernetes\.io\//, '')) : undefined;
}
