// The pod that a workload would make, and the container whose place the command takes.
import { randomUUID } from 'node:crypto';
import { messageOf } from '../base/errors.js';
import { listed, quoted } from '../base/text.js';
import { collectionPath, KINDS, type Kind, POD, SERVICE, type Target } from '../forward/kinds.js';
import type { ClusterApi } from '../kube/cluster-api.js';
import { FORBIDDEN, statusOf } from '../model/cluster-link.js';
import { ConfigError } from '../model/errors.js';

export const WORKLOAD_KINDS: readonly Kind[] = [
  ...KINDS.filter((kind) => kind !== SERVICE),
  { name: 'cronjob', shortName: 'cj', group: 'batch' },
];

export type Getter = Pick<ClusterApi, 'get'>;

export interface Reference {
  name: string;
  key?: string;
  optional?: boolean;
}

export interface ResourceReference {
  containerName?: string;
  resource: string;
  divisor?: string;
}

export interface Variable {
  name: string;
  value?: string;
  valueFrom?: {
    configMapKeyRef?: Reference;
    secretKeyRef?: Reference;
    fieldRef?: { fieldPath: string };
    resourceFieldRef?: ResourceReference;
  };
}

export interface Container {
  name: string;
  env?: Variable[];
  envFrom?: { prefix?: string; configMapRef?: Reference; secretRef?: Reference }[];
  ports?: { containerPort: number; protocol?: string }[];
  resources?: Partial<Record<string, Record<string, string>>>;
}

export interface PodTemplate {
  metadata?: { name?: string; uid?: string; labels?: Record<string, string>; annotations?: Record<string, string> };
  spec: {
    containers: Container[];
    initContainers?: Container[];
    enableServiceLinks?: boolean;
    serviceAccountName?: string;
    nodeName?: string;
  };
}

export interface Workload {
  /** Such as `deployment/orders`. */
  title: string;
  namespace: string;
  pod: Required<PodTemplate>;
  container: Container;
}

/** Resolves to undefined if there is no such object. @throws {ConfigError} that names the right, if that is missing. */
export async function getObject<T>(api: Getter, { kind, namespace, name }: Target): Promise<T | undefined> {
  try {
    return await api.get<T>(`${collectionPath(kind, namespace)}/${encodeURIComponent(name)}`);
  } catch (error) {
    if (statusOf(error) === 404) return undefined;
    const right = `you need the right to get ${kind.name}s${kind.group && `.${kind.group}`} in the namespace ${quoted(namespace)}`;
    throw new ConfigError(
      `cannot read ${kind.name}/${name}: ${statusOf(error) === FORBIDDEN ? right : messageOf(error)}`,
    );
  }
}

export function containersOf({ spec }: PodTemplate): Container[] {
  return [...spec.containers, ...(spec.initContainers ?? [])];
}

/** As in kubectl, the default is the container that an annotation names, or else the first. */
function chooseContainer(pod: PodTemplate, title: string, asked: string | undefined): Container {
  const all = containersOf(pod);
  const wanted = asked ?? pod.metadata?.annotations?.['kubectl.kubernetes.io/default-container'];
  const found = all.find(({ name }) => name === wanted) ?? (asked === undefined ? all[0] : undefined);
  if (found) return found;
  throw new ConfigError(
    `${title} has no container ${quoted(asked ?? '')}; it has ${listed(all.map(({ name }) => name))}`,
  );
}

export async function readWorkload(api: Getter, target: Target, containerName: string | undefined): Promise<Workload> {
  type Maker = { spec: { template?: PodTemplate; jobTemplate?: Maker } };
  const { kind, namespace, name } = target;
  const title = `${kind.name}/${name}`;
  const object = await getObject<Maker & PodTemplate>(api, target);
  if (!object) throw new ConfigError(`${title} is not in the namespace ${quoted(namespace)}`);
  const { metadata, spec } = (object.spec.jobTemplate ?? object).spec.template ?? object;
  // A name of its own keeps the command from passing for one of the real pods, as in a leader election.
  const identity = kind === POD ? {} : { name: `${name}-local`, uid: randomUUID() };
  const pod = { metadata: { ...metadata, ...identity }, spec };
  return { title, namespace, pod, container: chooseContainer(pod, title, containerName) };
}
