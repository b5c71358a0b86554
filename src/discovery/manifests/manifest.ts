import { createHash } from 'node:crypto';
import { decodeText } from '../../base/decode-text.js';
import { ConfigError } from '../../model/errors.js';
import { parseDocuments, type SourceDocument, splitDocuments } from './documents.js';
import { Checker, dig, type Finding, type Path, showFinding } from './fields.js';
import { asItemOf, type ReadOptions, readObject } from './kinds.js';
import type { ManifestObject } from './objects.js';
import { pemReader } from './settings.js';

const MAX_LIST_DEPTH = 8;

/** What the parser is told about a file. Like an `Entry`, it is plain data that can be sent to a process. */
export interface ParseJob extends Omit<ReadOptions, 'readPem'> {
  /** The file, as messages name it. */
  name: string;
  /** Where the relative paths in its settings start. */
  folder: string;
  maxAliasValues: number;
  /** The digests of the documents that need not be parsed again. */
  known: string[];
}

/** What the parser finds in a file. */
export type Entry =
  /** A document begins. If its digest is `known`, nothing follows for it. */
  | { type: 'document'; digest: string; line: number }
  | { type: 'object'; object: ManifestObject; line: number }
  | { type: 'list' }
  /** The document uses aliases, whose limit is for the whole file. */
  | { type: 'aliases' }
  /** The document names a certificate or key file. */
  | { type: 'pem'; path: string }
  | { type: 'error' | 'warning'; text: string };

function entriesOf(document: SourceDocument, options: ParseJob & ReadOptions): Generator<Entry> {
  function* visit(value: unknown, root: Path): Generator<Entry> {
    if (value === null) return;
    const kind = dig(value, 'kind');
    const isList = typeof kind === 'string' && kind.endsWith('List');
    const items = Array.isArray(value) ? value : isList ? dig(value, 'items') : undefined;
    if (Array.isArray(items) && root.length < 2 * MAX_LIST_DEPTH) {
      yield { type: 'list' };
      const at = items === value ? root : [...root, 'items'];
      for (const [i, item] of items.entries()) yield* visit(asItemOf(value, item), [...at, i]);
      return;
    }
    const checker = new Checker();
    if (kind === 'List') checker.fail(['items'], 'is required: a list, which may be []');
    const objects = readObject(value, checker, options);
    const show = ({ path: inObject, message }: Finding): string => {
      const path = [...root, ...inObject];
      return `${options.name}:${document.lineOf(path)}: ${showFinding({ path, message })}`;
    };
    for (const error of checker.errors) yield { type: 'error', text: show(error) };
    for (const warning of checker.warnings) yield { type: 'warning', text: show(warning) };
    for (const object of objects) yield { type: 'object', object, line: document.lineOf(root) };
  }
  return visit(document.value, []);
}

/** Reads a file's objects and everything that is wrong with them, with one document in memory at a time. */
export function* readManifest(bytes: Uint8Array, job: ParseJob): Generator<Entry> {
  // Read as UTF-8, such a file could pass for YAML with no Kubernetes object in it, which a folder may hold.
  if (bytes.subarray(0, 2).includes(0))
    return yield { type: 'error', text: `${job.name}: it is not UTF-8, and has no BOM; save it as UTF-8` };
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
      for (const document of parseDocuments(job.name, part, aliases)) {
        for (const text of document.warnings) yield { type: 'warning', text };
        yield* entriesOf(document, options);
      }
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
