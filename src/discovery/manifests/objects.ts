import type { Rule } from '../../model/identity.js';
import type { Container } from '../../model/pod.js';
import type { Protocol } from '../../model/protocol.js';
import type { EndpointSpec } from '../../model/service.js';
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
  /** An `appProtocol` that is none of the gateway's. */
  otherProtocol?: string;
}

export interface ServiceObject extends Named {
  kind: 'Service';
  ports: ServicePortObject[];
  selector?: Record<string, string> | undefined;
  externalName?: string | undefined;
  /** An `ExternalName` or a headless service without ports. Its endpoints are dialled on whatever `ports` it is given. */
  declaresNoPort?: true;
  /** Set with `declaresNoPort`: the service is listed with port 80, and a URL may name any other port. */
  anyPort?: true;
  /** The first of its `ipFamilies`. */
  family?: string | undefined;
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
  /** IP addresses, DNS names and sockets. Each is a pod of its own. */
  addresses: string[];
  /** All of the one pod's addresses, where `addresses` is only the first that its `status` has. */
  podIps?: string[];
  restartCommand?: string | undefined;
  ports: { name: string; port: number }[];
  containers: Container[];
  graceMs: number;
}

/** A cluster-wide role or binding has an empty namespace. */
export interface RoleObject extends Named {
  kind: 'Role' | 'ClusterRole';
  labels: Record<string, string>;
  /** Only those about the `proxy` subresource. */
  rules: Rule[];
  /** A rule names the proxy's resources, even if in a way that grants nothing. */
  isAboutProxy: boolean;
  /** Selectors for the ClusterRoles whose rules this role takes in. */
  aggregates: LabelSelector[];
}

export interface LabelSelector {
  matchLabels: Record<string, string>;
  matchExpressions: { key: string; operator: 'In' | 'NotIn' | 'Exists' | 'DoesNotExist'; values: string[] }[];
}

export interface BindingObject extends Named {
  kind: 'RoleBinding' | 'ClusterRoleBinding';
  subjects: string[];
  /** The role's key. */
  role: string;
}

export type ManifestObject = ServiceObject | SliceObject | PodObject | RoleObject | BindingObject;
