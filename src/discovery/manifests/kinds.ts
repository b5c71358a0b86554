// Which reader takes which kind of object.
import { quoted } from '../../base/text.js';
import { Checker, dig, type Mapping } from './fields.js';
import type { ManifestObject } from './objects.js';
import { readKnativeService } from './read-knative.js';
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
  /** A problem is an error in every kind. */
  strict?: boolean;
}

interface Kind {
  name: string;
  group: string;
  /** Files that have it loaded when it was passed over, and must go on loading. So its problems are warnings. */
  lenient?: true;
  read(raw: Mapping, checker: Checker, options: ReadOptions): ManifestObject | ManifestObject[] | undefined;
}

const RBAC = 'rbac.authorization.k8s.io';

const readTemplate: Kind['read'] = (raw, checker, { allowExec }) => readPod(raw, true, allowExec, checker);
const readDaemonSet: Kind['read'] = (raw, checker, { allowExec }) => {
  const pod = readPod(raw, true, allowExec, checker);
  return pod && { ...pod, givesWay: 'with a warning' };
};

/** Without a group in `apiVersion`, the first of a name counts. */
const KINDS: Kind[] = [
  { name: 'Service', group: '', read: (raw, checker, { readPem }) => readService(raw, checker, readPem) },
  { name: 'Service', group: 'serving.knative.dev', lenient: true, read: readKnativeService },
  { name: 'EndpointSlice', group: 'discovery.k8s.io', read: readEndpointSlice },
  { name: 'Endpoints', group: '', read: readEndpoints },
  { name: 'Pod', group: '', read: (raw, checker, { allowExec }) => readPod(raw, false, allowExec, checker) },
  { name: 'Deployment', group: 'apps', read: readTemplate },
  { name: 'StatefulSet', group: 'apps', read: readTemplate },
  { name: 'DaemonSet', group: 'apps', lenient: true, read: readDaemonSet },
  { name: 'Role', group: RBAC, read: (raw, checker) => readRole(raw, checker, 'Role') },
  { name: 'ClusterRole', group: RBAC, read: (raw, checker) => readRole(raw, checker, 'ClusterRole') },
  { name: 'RoleBinding', group: RBAC, read: (raw, checker) => readBinding(raw, checker, 'RoleBinding') },
  { name: 'ClusterRoleBinding', group: RBAC, read: (raw, checker) => readBinding(raw, checker, 'ClusterRoleBinding') },
];

function kindOf(value: unknown, kind: unknown): Kind | undefined {
  const version = dig(value, 'apiVersion');
  const theirs = typeof version === 'string' && version.includes('/') ? version.split('/')[0] : undefined;
  return KINDS.find(({ name, group }) => name === kind && (theirs ?? group) === group);
}

/** What tells an object from all others, as `Deployment shop/web`. Undefined for a kind that is passed over. */
export function identityOf(value: unknown, namespace: string): string | undefined {
  const kind = kindOf(value, dig(value, 'kind'));
  if (!kind) return undefined;
  const scope = kind.name.startsWith('Cluster') ? '' : `${dig(value, 'metadata', 'namespace') || namespace}/`;
  const title = kind === kindOf({}, kind.name) ? kind.name : `${kind.name}.${kind.group}`;
  return `${title} ${scope}${dig(value, 'metadata', 'name')}`;
}

/** Says so, unless it is a kind that the gateway has no use for. */
function noteUnread(value: unknown, kind: unknown, checker: Checker, { inFolder, strict }: ReadOptions): undefined {
  if (typeof kind !== 'string' || kind === '') {
    const meant = ['apiVersion', 'metadata', 'spec'].some((field) => dig(value, field) !== undefined);
    if (inFolder && !meant && typeof value === 'object')
      return checker.warn([], 'is not a Kubernetes object, and is passed over');
    return typeof value === 'object'
      ? checker.fail(['kind'], 'is required: Service, Pod, EndpointSlice or the like')
      : checker.fail([], 'is not a Kubernetes object: a mapping with apiVersion and kind is expected');
  }
  const letters = kind.normalize('NFKC').replace(/[^a-z]/gi, '');
  const meant = KINDS.find(({ name }) => name.toLowerCase() === letters.toLowerCase());
  if (!meant || meant.name === kind) return undefined;
  return checker[meant.lenient && !strict ? 'warn' : 'fail'](['kind'], `${quoted(kind)} must be spelt ${meant.name}`);
}

function inNamespace(raw: Mapping, namespace: string): Mapping {
  const { metadata } = raw;
  const namesNone = typeof metadata === 'object' && !Array.isArray(metadata) && !dig(metadata, 'namespace');
  return metadata && namesNone ? { ...raw, metadata: { ...metadata, namespace } } : raw;
}

/** `kind` is the object's own, or the one that its list implies. */
export function readObject(value: unknown, kind: unknown, checker: Checker, options: ReadOptions): ManifestObject[] {
  const known = kindOf(value, kind);
  if (!known) return noteUnread(value, kind, checker, options) ?? [];
  const own = known.lenient && !options.strict ? new Checker() : checker;
  const objects = [known.read(inNamespace(value as Mapping, options.namespace), own, options) ?? []].flat();
  if (own === checker) return objects;
  checker.warnings.push(...own.warnings);
  for (const { path, message } of own.errors) checker.warn(path, `${message}; so this ${known.name} is passed over`);
  return own.errors.length > 0 ? [] : objects;
}

/** An API server's lists, such as a `PodList`, leave out the kind and version of their items. */
export function asItemOf(list: unknown, item: unknown): unknown {
  const kind = dig(list, 'kind');
  const isBare = typeof item === 'object' && item !== null && !Array.isArray(item) && !dig(item, 'kind');
  if (!isBare || typeof kind !== 'string' || kind === 'List') return item;
  return { apiVersion: dig(list, 'apiVersion'), ...item, kind: kind.slice(0, -4) };
}
