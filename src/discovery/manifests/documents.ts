import {
  type Document,
  isAlias,
  isCollection,
  isMap,
  isNode,
  isPair,
  isScalar,
  isSeq,
  LineCounter,
  type Node,
  parseAllDocuments,
} from 'yaml';
import { messageOf } from '../../base/errors.js';
import { quoted } from '../../base/text.js';
import { ConfigError } from '../../model/errors.js';
import type { Path } from './fields.js';
import { jsonLineFinder } from './json-lines.js';

/** A stretch of a file that can be parsed without the rest. */
export interface Part {
  text: string;
  /** Of its beginning, in the file. */
  line: number;
  /** It is the whole file, and begins with a bracket. */
  mayBeJson: boolean;
}

/** How many values a file's aliases have added so far, and may add. */
export interface AliasCount {
  added: number;
  max: number;
}

export interface SourceDocument {
  value: unknown;
  /** The line of the field at `path`, or of the nearest thing above it that exists. */
  lineOf(path: Path): number;
}

/** Pasted from a web page, these look like indentation and silently become part of a key. */
const FAKE_SPACE = /^[ -]*[\u00a0\u2000-\u200b\u202f\u3000]+[ -]*[\w./-]+:|^[ -]*[\w./-]+:[\u00a0\u202f]/m;

/** Cuts a file before each `---` line, which in YAML begins a document whatever came before it. */
export function* splitDocuments(text: string): Generator<Part> {
  // A directive, such as %TAG, stands before the `---` of the document that it belongs to.
  const markers = /^%/m.test(text) ? [] : text.matchAll(/\n(?=---[ \t\n])/g);
  let [start, line] = [0, 1];
  for (const { index } of markers) {
    yield { text: text.slice(start, index + 1), line, mayBeJson: false };
    for (; start <= index; start++) if (text[start] === '\n') line++;
  }
  yield { text: text.slice(start), line, mayBeJson: start === 0 && /^\s*[{[]/.test(text) };
}

function parseYaml({ text, line }: Part): { documents: Document[]; lineAt(offset: number): number } {
  const lineCounter = new LineCounter();
  // Every scalar but null stays text. The schema of each field says what it means.
  const documents = parseAllDocuments(text, {
    schema: 'failsafe',
    customTags: ['null'],
    merge: true,
    lineCounter,
    prettyErrors: false,
    logLevel: 'silent',
  });
  return { documents, lineAt: (offset) => line - 1 + lineCounter.linePos(offset).line };
}

function offsetOf(document: Document, path: Path): number {
  let node: unknown = document.contents;
  let offset = document.contents?.range?.[0] ?? 0;
  for (const key of path) {
    if (isAlias(node)) node = node.resolve(document);
    const pair = isMap(node) ? node.items.find((item) => isScalar(item.key) && item.key.value === key) : undefined;
    const marker = pair?.key ?? (isSeq(node) ? node.items[key as number] : undefined);
    if (!isNode(marker)) break;
    offset = marker.range?.[0] ?? offset;
    node = pair ? pair.value : marker;
  }
  return offset;
}

/** Counts the nodes that aliases add, without expanding them. `charge` may throw to stop it. */
function measureAliases(root: unknown, charge: (alias: Node, nodes: number | undefined) => void): void {
  const sizes = new Map<string, number>();
  const sizeOf = (node: unknown): number => {
    if (isPair(node)) return sizeOf(node.key) + sizeOf(node.value);
    if (isAlias(node)) {
      charge(node, sizes.get(node.source));
      return sizes.get(node.source) ?? 0;
    }
    if (!isNode(node)) return 0;
    if (node.anchor) sizes.delete(node.anchor);
    const size = isCollection(node)
      ? (node.items as unknown[]).reduce<number>((sum, item) => sum + sizeOf(item), 1)
      : 1;
    if (node.anchor) sizes.set(node.anchor, size);
    return size;
  };
  sizeOf(root);
}

/** JSON's own parser is many times faster. */
function asJson({ text, mayBeJson }: Part): SourceDocument[] | undefined {
  try {
    return mayBeJson ? [{ value: JSON.parse(text), lineOf: jsonLineFinder(text) }] : undefined;
  } catch {
    return undefined;
  }
}

function asYaml(file: string, part: Part, aliases: AliasCount): SourceDocument[] {
  const fake = FAKE_SPACE.exec(part.text);
  if (fake) {
    const line = part.line - 1 + part.text.slice(0, fake.index).split('\n').length;
    throw new ConfigError(`${file}:${line}: has a no-break or other special space where YAML needs a plain one`);
  }
  const { documents, lineAt } = parseYaml(part);
  // One syntax error sets off others, so only each document's first is worth showing.
  const errors = documents.flatMap((document) => document.errors.slice(0, 1));
  if (errors.length > 0)
    throw new ConfigError(errors.map(({ pos, message }) => `${file}:${lineAt(pos[0])}: ${message}`));

  return documents.map((document) => {
    measureAliases(document.contents, (alias, nodes) => {
      const place = `${file}:${lineAt(alias.range?.[0] ?? 0)}`;
      if (nodes === undefined)
        throw new ConfigError(
          `${place}: the alias ${quoted(`${alias}`)} needs a finished anchor earlier in its document`,
        );
      aliases.added += nodes;
      if (aliases.added > aliases.max)
        throw new ConfigError(`${place}: aliases expand to more than ${aliases.max} values (--max-yaml-alias-values)`);
    });
    return { value: document.toJS({ maxAliasCount: -1 }), lineOf: (path) => lineAt(offsetOf(document, path)) };
  });
}

/** The non-empty documents in a part of a YAML or JSON file. */
export function parseDocuments(file: string, part: Part, aliases: AliasCount): SourceDocument[] {
  try {
    return (asJson(part) ?? asYaml(file, part, aliases)).filter(({ value }) => value !== null && value !== '');
  } catch (error) {
    throw error instanceof ConfigError ? error : new ConfigError(`${file}: ${messageOf(error)}`);
  }
}
