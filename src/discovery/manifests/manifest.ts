import { quoted } from '../../base/text.js';
import { ConfigError } from '../../model/errors.js';
import { decodeText } from './decode.js';
import { parseDocuments, type SourceDocument } from './documents.js';
import { Checker, dig, type Finding, type Mapping, type Path, showPath } from './fields.js';
import type { ManifestObject } from './objects.js';
import { readPod } from './read-pod.js';
import { readBinding, readRole } from './read-rbac.js';
import { readService } from './read-service.js';
import { readEndpointSlice, readEndpoints } from './read-slice.js';
import type { ReadPem } from './settings.js';

export interface ManifestOptions {
  allowExec: boolean;
  maxAliasValues: number;
  readPem: ReadPem;
  /** The file was found in a folder, where other YAML and JSON may lie too. */
  inFolder: boolean;
}

export interface Manifest {
  bytes: Buffer;
  /** An empty list is meant to be empty, where an empty file may only be half-written. */
  hasList: boolean;
  objects: ManifestObject[];
  errors: string[];
  warnings: string[];
}

type Unplaced<T> = T extends unknown ? Omit<T, 'place'> : never;
type Reader = (raw: Mapping, checker: Checker, options: ManifestOptions) => Unplaced<ManifestObject> | undefined;

const RBAC = 'rbac.authorization.k8s.io';

const readTemplate: Reader = (raw, checker, { allowExec }) => readPod(raw, true, allowExec, checker);

/** By kind, with the API group that the kind must be in: Knative has a `Service` too. */
const READERS = new Map<string, [group: string, read: Reader]>([
  ['Service', ['', (raw, checker, { readPem }) => readService(raw, checker, readPem)]],
  ['EndpointSlice', ['discovery.k8s.io', readEndpointSlice]],
  ['Endpoints', ['', readEndpoints]],
  ['Pod', ['', (raw, checker, { allowExec }) => readPod(raw, false, allowExec, checker)]],
  ['Deployment', ['apps', readTemplate]],
  ['StatefulSet', ['apps', readTemplate]],
  ['Role', [RBAC, (raw, checker) => readRole(raw, checker, 'Role')]],
  ['ClusterRole', [RBAC, (raw, checker) => readRole(raw, checker, 'ClusterRole')]],
  ['RoleBinding', [RBAC, (raw, checker) => readBinding(raw, checker, 'RoleBinding')]],
  ['ClusterRoleBinding', [RBAC, (raw, checker) => readBinding(raw, checker, 'ClusterRoleBinding')]],
]);

const MAX_LIST_DEPTH = 8;

function readObject(
  value: unknown,
  kind: unknown,
  checker: Checker,
  options: ManifestOptions,
): Unplaced<ManifestObject> | undefined {
  if (typeof kind !== 'string' || kind === '') {
    const meant = ['apiVersion', 'metadata', 'spec'].some((field) => dig(value, field) !== undefined);
    if (options.inFolder && !meant && typeof value === 'object')
      return checker.warn([], 'is not a Kubernetes object, and is passed over');
    return typeof value === 'object'
      ? checker.fail(['kind'], 'is required: Service, Pod, EndpointSlice or the like')
      : checker.fail([], 'is not a Kubernetes object: a mapping with apiVersion and kind is expected');
  }
  const [group, read] = READERS.get(kind) ?? [];
  if (!read) {
    const meant = [...READERS.keys()].find(
      (known) =>
        known.toLowerCase() ===
        kind
          .normalize('NFKC')
          .replace(/[^a-z]/gi, '')
          .toLowerCase(),
    );
    return meant ? checker.fail(['kind'], `${quoted(kind)} must be spelt ${meant}`) : undefined;
  }
  const version = dig(value, 'apiVersion');
  const theirs = typeof version === 'string' && version.includes('/') ? version.split('/')[0] : group;
  return theirs === group ? read(value as Mapping, checker, options) : undefined;
}

function collect(manifest: Manifest, file: string, document: SourceDocument, options: ManifestOptions): void {
  const visit = (value: unknown, root: Path, impliedKind: string | undefined): void => {
    if (value === null) return;
    const kind = dig(value, 'kind') ?? impliedKind;
    const isList = typeof kind === 'string' && kind.endsWith('List');
    const items = Array.isArray(value) ? value : isList ? dig(value, 'items') : undefined;
    if (Array.isArray(items) && root.length < 2 * MAX_LIST_DEPTH) {
      manifest.hasList = true;
      const at = items === value ? root : [...root, 'items'];
      for (const [i, item] of items.entries()) visit(item, [...at, i], isList ? kind.slice(0, -4) : undefined);
      return;
    }
    const checker = new Checker();
    const object =
      kind === 'List'
        ? checker.fail(['items'], 'is required: a list, which may be []')
        : readObject(value, kind, checker, options);
    const place = (path: Path = []): string => `${file}:${document.lineOf([...root, ...path])}`;
    const show = ({ path, message }: Finding): string =>
      [place(path), showPath([...root, ...path]), message].filter(Boolean).join(': ');
    for (const error of checker.errors) manifest.errors.push(show(error));
    for (const warning of checker.warnings) manifest.warnings.push(show(warning));
    if (object) manifest.objects.push({ ...object, place });
  };
  visit(document.value, [], undefined);
}

/** Reads one file's objects, and everything that is wrong with them. It does not throw. */
export function parseManifest(file: string, bytes: Buffer, options: ManifestOptions): Manifest {
  const manifest: Manifest = { bytes, hasList: false, objects: [], errors: [], warnings: [] };
  try {
    const documents = parseDocuments(file, decodeText(bytes), options.maxAliasValues);
    for (const document of documents) collect(manifest, file, document, options);
  } catch (error) {
    if (!(error instanceof ConfigError)) throw error;
    manifest.errors.push(...error.problems);
  }
  return manifest;
}
