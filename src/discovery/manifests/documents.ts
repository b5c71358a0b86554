import { type Document, isAlias, isCollection, isMap, isNode, isPair, isScalar, isSeq, type Node } from 'yaml';
import { messageOf } from '../../base/errors.js';
import { quoted } from '../../base/text.js';
import { parseYaml } from '../../kube/yaml.js';
import { ConfigError } from '../../model/errors.js';
import type { Path } from './fields.js';
import { endOfValue, jsonLineFinder, repeatsInJson } from './json-text.js';
import { losingRepeats, lossError, type Repeat, repeatsInYaml, repeatWarning } from './repeated-keys.js';

/** A stretch of a file that can be parsed without the rest. */
export interface Part {
  text: string;
  /** The line of the file on which it begins. */
  line: number;
  /** The text begins with a bracket, and its file has no `---`. */
  mayBeJson: boolean;
}

/** How many values a file's aliases have added so far, and may add. */
export interface AliasCount {
  added: number;
  max: number;
}

export interface SourceDocument {
  value: unknown;
  /** Each begins with its file and line. */
  warnings: string[];
  /** The line of the field at `path`, or of the nearest thing above it that exists. */
  lineOf(path: Path): number;
}

/** What `helm template oci://…` prints before a chart. It goes on for a paragraph if the version has a `+`. */
const HELM_NOTES =
  /^Pulled: \S+\n(?:Digest: \S+\n)?(?:\S+ contains an underscore\.\n(?:\nOCI artifact references.*\n(?:[a-z].*\n){0,5})?)?/gm;

function jsonIn(text: string): { value: unknown } | undefined {
  try {
    return { value: JSON.parse(text) };
  } catch {
    return undefined;
  }
}

/** Where each JSON object but the first begins, if they follow one another as `jq` prints them. */
function* laterJsonObjects(text: string): Generator<number> {
  if (!/^\s*\{/.test(text) || !/\}\s*\{/.test(text)) return;
  const gap = /\s*(?=\{)/y;
  for (let start = 0; ; start = gap.lastIndex) {
    const end = endOfValue(text, start);
    gap.lastIndex = end;
    if (!gap.test(text) || !jsonIn(text.slice(start, end))) return;
    yield gap.lastIndex;
  }
}

/** Cuts a file before each `---` line, which in YAML begins a document whatever came before it, and between JSON objects. */
export function* splitDocuments(file: string): Generator<Part> {
  // kubectl cuts at `---#` too, which is what a template's trimmed white space leaves.
  const text = file.replace(HELM_NOTES, (notes) => notes.replace(/.+/g, '')).replace(/^---#/gm, '--- #');
  // A directive, such as %TAG, stands before the `---` of the document that it belongs to.
  const markers = /^%/m.test(text) ? [] : Array.from(text.matchAll(/\n(?=---[ \t\n])/g), ({ index }) => index + 1);
  let [start, line] = [0, 1];
  function* cutAt(ends: Iterable<number>): Generator<Part> {
    for (const end of ends) {
      const part = text.slice(start, end);
      yield { text: part, line, mayBeJson: markers.length === 0 && /^\s*[{[]/.test(part) };
      for (; start < end; start++) if (text[start] === '\n') line++;
    }
  }
  yield* cutAt(markers.length > 0 ? markers : laterJsonObjects(text));
  yield* cutAt([text.length]);
}

export function offsetOf(document: Document, path: Path): number {
  let node: unknown = document.contents;
  let offset = document.contents?.range?.[0] ?? 0;
  for (const key of path) {
    if (isAlias(node)) node = node.resolve(document);
    const pair = isMap(node) ? node.items.findLast((item) => isScalar(item.key) && item.key.value === key) : undefined;
    const marker = pair?.key ?? (isSeq(node) ? node.items[key as number] : undefined);
    if (!isNode(marker)) break;
    offset = marker.range?.[0] ?? offset;
    node = pair ? pair.value : marker;
  }
  return offset;
}

/** Counts the nodes that aliases add, without expanding them. `charge` may throw to stop it. */
export function measureAliases(root: unknown, charge: (alias: Node, nodes: number | undefined) => void): void {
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

/** A warning for each repeated key. @throws {ConfigError} if one would lose an object. */
function warningsOf(repeats: Repeat[], placeAt: (offset: number) => string): string[] {
  const errors = losingRepeats(repeats).map((repeat) => `${placeAt(repeat.offset)}: ${lossError(repeat)}`);
  if (errors.length > 0) throw new ConfigError(errors);
  return repeats.map((repeat) => `${placeAt(repeat.offset)}: ${repeatWarning(repeat)}`);
}

/** JSON's own parser is many times faster. */
function asJson(file: string, { text, line, mayBeJson }: Part): SourceDocument[] | undefined {
  const json = mayBeJson ? jsonIn(text) : undefined;
  if (!json) return undefined;
  // Repeats come in the order of the text.
  let [counted, lineNow] = [0, line];
  const warnings = warningsOf(repeatsInJson(text), (offset) => {
    for (; counted < offset; counted++) if (text[counted] === '\n') lineNow++;
    return `${file}:${lineNow}`;
  });
  const lineOf = jsonLineFinder(text);
  return [{ value: json.value, warnings, lineOf: (path) => line - 1 + lineOf(path) }];
}

function asYaml(file: string, part: Part, aliases: AliasCount): SourceDocument[] {
  // Every scalar but null stays text. The schema of each field says what it means.
  const { documents, problems, lineAt } = parseYaml(part.text, { schema: 'failsafe' }, part.line);
  if (problems.length > 0) throw new ConfigError(problems.map(({ line, message }) => `${file}:${line}: ${message}`));
  const placeAt = (offset: number): string => `${file}:${lineAt(offset)}`;

  return documents.map((document) => {
    measureAliases(document.contents, (alias, nodes) => {
      const place = placeAt(alias.range?.[0] ?? 0);
      if (nodes === undefined)
        throw new ConfigError(
          `${place}: the alias ${quoted(`${alias}`)} needs a finished anchor earlier in its document`,
        );
      aliases.added += nodes;
      if (aliases.added > aliases.max)
        throw new ConfigError(`${place}: aliases expand to more than ${aliases.max} values (--max-yaml-alias-values)`);
    });
    const warnings = warningsOf(repeatsInYaml(document), placeAt);
    return {
      value: document.toJS({ maxAliasCount: -1 }),
      warnings,
      lineOf: (path) => lineAt(offsetOf(document, path)),
    };
  });
}

/** The non-empty documents in a part of a YAML or JSON file. */
export function parseDocuments(file: string, part: Part, aliases: AliasCount): SourceDocument[] {
  try {
    return (asJson(file, part) ?? asYaml(file, part, aliases)).filter(({ value }) => value !== null && value !== '');
  } catch (error) {
    throw error instanceof ConfigError ? error : new ConfigError(`${file}: ${messageOf(error)}`);
  }
}
