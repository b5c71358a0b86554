import type { ManifestObject } from './objects.js';

// What the parser is told about a file, and what it finds there. Both are plain data that can be sent to a process.

export interface ParseJob {
  /** The file, as messages name it. */
  name: string;
  /** Where the relative paths in its settings start. */
  folder: string;
  /** For objects that name none. */
  namespace: string;
  /** The file was found in a folder, where other YAML and JSON may lie too. */
  inFolder: boolean;
  allowExec: boolean;
  maxAliasValues: number;
  /** The digests of the documents that need not be parsed again. */
  known: string[];
}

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
