// Which reader takes which kind of object.
import { spellerOf } from '../../base/near-miss.js';
import { quoted } from '../../base/text.js';
import { checkFieldNames, SHAPES, type Shape } from './field-typos.js';
import { type Checker, dig, type Mapping } from './fields.js';
import type { ManifestObject } from './objects.js';
import { isMadeByKnative, readKnativeService } from './read-knative.js';
import { readPod } from './read-pod.js';
import { readBinding, readRole } from './read-rbac.js';
import { readService } from './read-service.js';
import { readEndpointSlice, readEndpoints } from './read-slice.js';
import type { ReadPem } from './settings.js';

export interface ReadOptions {
  /** For objects that name none. */
  namespace: string;
  /** The file was found in a folder, where other YAML and JSON may lie too. */
  inFolder: boolean;
  allowExec: boolean;
  readPem: ReadPem;
}

interface Kind {
  name: string;
  group: string;
  shape: Shape;
  read(raw: Mapping, checker: Checker, options: ReadOptions): ManifestObject | ManifestObject[] | undefined;
}

const RBAC = 'rbac.authorization.k8s.io';

const readCoreService: Kind['read'] = (raw, checker, { readPem }) =>
  isMadeByKnative(raw)
    ? checker.warn([], "is passed over: it only leads to Knative's ingress. Knative's own Service of this name counts")
    : readService(raw, checker, readPem);

/** An object whose `apiVersion` has no group is taken for the first kind here with its name. */
const KINDS: Kind[] = [
  { name: 'Service', group: '', shape: SHAPES.service, read: readCoreService },
  { name: 'Service', group: 'serving.knative.dev', shape: SHAPES.workload, read: readKnativeService },
  { name: 'EndpointSlice', group: 'discovery.k8s.io', shape: SHAPES.slice, read: readEndpointSlice },
  { name: 'Endpoints', group: '', shape: SHAPES.endpoints, read: readEndpoints },
  { name: 'Pod', group: '', shape: SHAPES.pod, read: readPod },
  { name: 'Deployment', group: 'apps', shape: SHAPES.workload, read: readPod },
  { name: 'StatefulSet', group: 'apps', shape: SHAPES.workload, read: readPod },
  { name: 'DaemonSet', group: 'apps', shape: SHAPES.workload, read: readPod },
  { name: 'Role', group: RBAC, shape: SHAPES.role, read: readRole },
  { name: 'ClusterRole', group: RBAC, shape: SHAPES.role, read: readRole },
  { name: 'RoleBinding', group: RBAC, shape: SHAPES.binding, read: readBinding },
  { name: 'ClusterRoleBinding', group: RBAC, shape: SHAPES.binding, read: readBinding },
];

const spellKind = spellerOf([...KINDS.map(({ name }) => name), 'List']);
/** The documentation calls the group without a name `core`. */
const spellGroup = spellerOf(KINDS.map(({ group }) => group || 'core'));

function groupOf(value: unknown): string | undefined {
  const version = dig(value, 'apiVersion');
  return typeof version === 'string' && version.includes('/') ? version.split('/')[0] : undefined;
}

function kindOf(value: unknown): Kind | undefined {
  const [kind, theirs] = [dig(value, 'kind'), groupOf(value)];
  return KINDS.find(({ name, group }) => name === kind && (theirs ?? group) === group);
}

/** What tells an object from all others, as `Deployment shop/web`. Undefined for a kind that is passed over. */
export function identityOf(value: unknown, namespace: string): string | undefined {
  const kind = kindOf(value);
  if (!kind) return undefined;
  const scope = kind.name.startsWith('Cluster') ? '' : `${dig(value, 'metadata', 'namespace') || namespace}/`;
  const title = kind === kindOf({ kind: kind.name }) ? kind.name : `${kind.name}.${kind.group}`;
  return `${title} ${scope}${dig(value, 'metadata', 'name')}`;
}

/** Reports why no reader takes an object, unless it is just of a kind that the gateway has no use for. */
function noteUnread(value: unknown, checker: Checker, { inFolder }: ReadOptions): undefined {
  const kind = dig(value, 'kind');
  if (typeof kind !== 'string' || kind === '') {
    const meant = ['apiVersion', 'metadata', 'spec'].some((field) => dig(value, field) !== undefined);
    if (inFolder && !meant && typeof value === 'object')
      return checker.warn([], 'is not a Kubernetes object, and is passed over');
    return typeof value === 'object'
      ? checker.fail(['kind'], 'is required: Service, Pod, EndpointSlice or the like')
      : checker.fail([], 'is not a Kubernetes object: a mapping with apiVersion and kind is expected');
  }
  const group = groupOf(value);
  if (group !== undefined && !spellGroup(group)) return undefined;
  // An empty list, such as an `EndpointsList`, may come without items.
  const meant = kind.endsWith('List') ? undefined : spellKind(kind);
  if (meant && meant !== kind) return checker.fail(['kind'], `${quoted(kind)} must be spelt ${meant}`);
  const groups = KINDS.flatMap((known) => (known.name === kind ? known.group : []));
  const likely = groups.find((known) => known === spellGroup(group ?? '')) ?? groups[0];
  if (likely === undefined) return undefined;
  return checker.fail(
    ['apiVersion'],
    `${quoted(group ?? '')} has no ${kind}; did you mean ${likely && `${likely}/`}v1?`,
  );
}

function inNamespace(raw: Mapping, namespace: string): Mapping {
  const { metadata } = raw;
  const namesNone = typeof metadata === 'object' && !Array.isArray(metadata) && !dig(metadata, 'namespace');
  return metadata && namesNone ? { ...raw, metadata: { ...metadata, namespace } } : raw;
}

export function readObject(value: unknown, checker: Checker, options: ReadOptions): ManifestObject[] {
  const known = kindOf(value);
  if (!known) return noteUnread(value, checker, options) ?? [];
  checkFieldNames(value, known.shape, checker);
  return [known.read(inNamespace(value as Mapping, options.namespace), checker, options) ?? []].flat();
}

/** An API server's lists, such as a `PodList`, leave out the kind and version of their items. */
export function asItemOf(list: unknown, item: unknown): unknown {
  const kind = dig(list, 'kind');
  const isBare = typeof item === 'object' && item !== null && !Array.isArray(item) && !dig(item, 'kind');
  if (!isBare || typeof kind !== 'string' || kind === 'List') return item;
  return { apiVersion: dig(list, 'apiVersion'), ...item, kind: kind.slice(0, -4) };
}
