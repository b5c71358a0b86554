// Finds repeated keys. The last value counts, as in kubectl, unless that would drop a whole object whose `---` is missing.
import { type Document, isAlias, isMap, isNode, isScalar, isSeq, type Pair, type YAMLMap } from 'yaml';
import { quoted } from '../../base/text.js';
import { dig } from './fields.js';

export interface Repeat {
  key: string;
  offset: number;
  /** Identifies the mapping that has the key. Set only if that mapping stands where a Kubernetes object belongs. */
  object: object | undefined;
  /** The second occurrence comes from a `<<` merge. */
  isMerged?: boolean;
  /** The earlier value and the later one. */
  values(): [unknown, unknown];
}

/** Whether objects belong in a collection's member: at the top of a document, and in its `items`. An array has no `key`. */
export function holdsObjects(parentDoes: boolean, key: string | undefined): boolean {
  return parentDoes && (key === undefined || key === 'items');
}

/** Call it only after `measureAliases`, which refuses the aliases that would make this loop for ever. */
export function repeatsInYaml(document: Document): Repeat[] {
  const repeats: Repeat[] = [];
  const anchors = new Map<string, unknown>();
  const targets = new Map<unknown, unknown>();
  const targetOf = (node: unknown): unknown => targets.get(node) ?? node;
  const nameOf = ({ key }: Pair): unknown => isScalar(key) && key.value;
  const pairsIn = (given: unknown): Pair[] => {
    const node = targetOf(given);
    if (isSeq(node)) return node.items.flatMap(pairsIn);
    return isMap(node) ? node.items.flatMap(pairsOf) : [];
  };
  // The library makes a symbol of `<<`.
  const isMerge = (pair: Pair): boolean => typeof nameOf(pair) === 'symbol';
  const pairsOf = (pair: Pair): Pair[] => (isMerge(pair) ? pairsIn(pair.value) : [pair]);
  // The library's `toJS` would search the whole document for aliases, at each repeat.
  const plain = (given: unknown): unknown => {
    const node = targetOf(given);
    if (isMap(node)) return Object.fromEntries(pairsIn(node).map((pair) => [nameOf(pair), plain(pair.value)]));
    return isSeq(node) ? node.items : isScalar(node) ? node.value : node;
  };

  const visitMap = (map: YAMLMap, atObjects: boolean): void => {
    const seen = new Map<unknown, Pair>();
    for (const pair of map.items) {
      visit(pair.key, false);
      visit(pair.value, holdsObjects(atObjects, String(nameOf(pair))));
      const isMerged = isMerge(pair);
      const offset = (isNode(pair.key) && pair.key.range?.[0]) || 0;
      const object = atObjects && !isMerged ? map : undefined;
      for (const key of new Set(pairsOf(pair).map(nameOf))) {
        const earlier = seen.get(key);
        seen.set(key, pair);
        // To set a key anew after a merge is what merges are for.
        if (typeof key !== 'string' || !earlier || (isMerge(earlier) && !isMerged)) continue;
        repeats.push({ key, offset, object, isMerged, values: () => [plain(earlier.value), plain(pair.value)] });
      }
    }
  };
  const visit = (node: unknown, atObjects: boolean): void => {
    if (isAlias(node)) targets.set(node, anchors.get(node.source));
    else if (isNode(node) && node.anchor) anchors.set(node.anchor, node);
    if (isSeq(node)) for (const item of node.items) visit(item, atObjects);
    else if (isMap(node)) visitMap(node, atObjects);
  };
  visit(document.contents, true);
  return repeats.sort((a, b) => a.offset - b.offset);
}

function namesAnother(key: string, [earlier, later]: [unknown, unknown]): boolean {
  if (key === 'items') return Array.isArray(earlier) && earlier.length > 0;
  if (key === 'kind') return earlier !== later;
  const differsIn = (field: string): boolean => dig(earlier, field) !== dig(later, field);
  return dig(earlier, 'name') !== undefined && (differsIn('name') || differsIn('namespace'));
}

/** The repeats that would lose an object: at most one for each mapping. */
export function losingRepeats(repeats: readonly Repeat[]): Repeat[] {
  const repeatedIn = new Map<object, Set<string>>();
  const losing = new Map<object, Repeat>();
  for (const repeat of repeats) {
    const { key, object, values } = repeat;
    if (!object || losing.has(object) || !['kind', 'metadata', 'items'].includes(key)) continue;
    const keys = (repeatedIn.get(object) ?? new Set<string>()).add(key);
    repeatedIn.set(object, keys);
    if ((keys.has('kind') && keys.has('metadata')) || namesAnother(key, values())) losing.set(object, repeat);
  }
  return [...losing.values()];
}

export function repeatWarning({ key, isMerged }: Repeat): string {
  return isMerged
    ? `this << brings the key ${quoted(key)} again. Its first value counts here, and its last in kubectl; write one <<, before the other keys`
    : `the key ${quoted(key)} is repeated, and only its last value counts`;
}

export function lossError({ key }: Repeat): string {
  return `the key ${quoted(key)} is repeated, which would lose an object; put a --- line between documents, or a - before each item of a list`;
}
