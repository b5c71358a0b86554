import { createHash } from 'node:crypto';
import { quoted } from '../../base/text.js';
import { ConfigError } from '../../model/errors.js';
import { decodeText } from './decode.js';
import { parseDocuments, type SourceDocument, splitDocuments } from './documents.js';
import type { Entry, ParseJob } from './entries.js';
import { Checker, dig, type Finding, type Mapping, type Path, showPath } from './fields.js';
import type { ManifestObject } from './objects.js';
import { readPod } from './read-pod.js';
import { readBinding, readRole } from './read-rbac.js';
import { readService } from './read-service.js';
import { readEndpointSlice, readEndpoints } from './read-slice.js';
import { pemReader, type ReadPem } from './settings.js';

interface ManifestOptions extends ParseJob {
  readPem: ReadPem;
}

type Reader = (raw: Mapping, checker: Checker, options: ManifestOptions) => ManifestObject | undefined;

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
): ManifestObject | undefined {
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

function entriesOf(document: SourceDocument, options: ManifestOptions): Generator<Entry> {
  function* visit(value: unknown, root: Path, impliedKind: string | undefined): Generator<Entry> {
    if (value === null) return;
    const kind = dig(value, 'kind') ?? impliedKind;
    const isList = typeof kind === 'string' && kind.endsWith('List');
    const items = Array.isArray(value) ? value : isList ? dig(value, 'items') : undefined;
    if (Array.isArray(items) && root.length < 2 * MAX_LIST_DEPTH) {
      yield { type: 'list' };
      const at = items === value ? root : [...root, 'items'];
      for (const [i, item] of items.entries()) yield* visit(item, [...at, i], isList ? kind.slice(0, -4) : undefined);
      return;
    }
    const checker = new Checker();
    const object =
      kind === 'List'
        ? checker.fail(['items'], 'is required: a list, which may be []')
        : readObject(value, kind, checker, options);
    const place = (path: Path): string => `${options.name}:${document.lineOf([...root, ...path])}`;
    const show = ({ path, message }: Finding): string =>
      [place(path), showPath([...root, ...path]), message].filter(Boolean).join(': ');
    for (const error of checker.errors) yield { type: 'error', text: show(error) };
    for (const warning of checker.warnings) yield { type: 'warning', text: show(warning) };
    if (object) yield { type: 'object', object, line: document.lineOf(root) };
  }
  return visit(document.value, [], undefined);
}

/** Reads a file's objects and everything that is wrong with them, with one document in memory at a time. */
export function* readManifest(bytes: Uint8Array, job: ParseJob): Generator<Entry> {
  const known = new Set(job.known);
  const pemPaths = new Set<string>();
  const options = { ...job, readPem: pemReader(job.folder, pemPaths) };
  const aliases = { added: 0, max: job.maxAliasValues };
  for (const part of splitDocuments(decodeText(bytes))) {
    // The same text may be read as JSON when it is alone, and as YAML when it is not.
    const digest = createHash('sha256').update(`${part.mayBeJson}`).update(part.text).digest('base64');
    yield { type: 'document', digest, line: part.line };
    if (known.has(digest)) continue;
    const addedBefore = aliases.added;
    try {
      for (const document of parseDocuments(job.name, part, aliases)) yield* entriesOf(document, options);
    } catch (error) {
      if (!(error instanceof ConfigError)) throw error;
      for (const text of error.problems) yield { type: 'error', text };
    }
    for (const path of pemPaths) yield { type: 'pem', path };
    pemPaths.clear();
    if (aliases.added > addedBefore) yield { type: 'aliases' };
    if (aliases.added > aliases.max) return;
  }
}
