// What `JSON.parse` does not say about its text: lines, repeated keys, and where a value ends.
import type { Path } from './fields.js';
import { holdsObjects, type Repeat } from './repeated-keys.js';

/**
 * A string, a bracket, or a number or literal. Commas and colons say nothing new in valid JSON. A string that is left
 * open counts too, or the search would begin again at each of its escaped quotes.
 */
const TOKEN = /"[^"\\]*(?:\\.[^"\\]*)*"?|[{}[\]]|[^\s"{}[\],:]+/g;
/** A string that has a colon after it is a key. */
const BRACKET_OR_STRING = /("[^"\\]*(?:\\.[^"\\]*)*")(\s*:)?|[{}[\]]/g;

interface Member {
  /** The line of the member's key, or of the item itself in an array. */
  line: number;
  valueOffset: number;
  valueLine: number;
}

/** The members of the object or array that begins at the given place, by key or index. */
function membersAt(text: string, { valueOffset, valueLine }: Member): Map<PropertyKey, Member> {
  const members = new Map<PropertyKey, Member>();
  const isArray = text[valueOffset] === '[';
  if (!isArray && text[valueOffset] !== '{') return members;
  let [depth, line, counted] = [0, valueLine, valueOffset];
  let key: { name: string; line: number } | undefined;
  TOKEN.lastIndex = valueOffset + 1;
  for (let token = TOKEN.exec(text); token; token = TOKEN.exec(text)) {
    const [word] = token;
    if (word === '}' || word === ']') {
      if (depth-- === 0) break;
      continue;
    }
    if (depth === 0) {
      for (; counted < token.index; counted++) if (text[counted] === '\n') line++;
      if (isArray || key) {
        members.set(key?.name ?? members.size, { line: key?.line ?? line, valueOffset: token.index, valueLine: line });
        key = undefined;
      } else key = { name: JSON.parse(word), line };
    }
    if (word === '{' || word === '[') depth++;
  }
  return members;
}

/**
 * Finds the line of a field in valid JSON, or of the nearest thing above it that exists. `JSON.parse` keeps no
 * positions, and the YAML parser needs a hundred times a file's size in memory.
 */
export function jsonLineFinder(text: string): (path: Path) => number {
  const valueOffset = text.search(/\S/);
  const valueLine = text.slice(0, valueOffset).split('\n').length;
  const scanned = new Map<number, Map<PropertyKey, Member>>();
  return (path) => {
    let at: Member = { line: valueLine, valueOffset, valueLine };
    for (const key of path) {
      const members = scanned.get(at.valueOffset) ?? membersAt(text, at);
      scanned.set(at.valueOffset, members);
      const member = members.get(key);
      if (!member) break;
      at = member;
    }
    return at.line;
  };
}

/** The offset after the value that begins at `start`, or the text's length if it does not end. */
export function endOfValue(text: string, start: number): number {
  const tokens = new RegExp(TOKEN);
  tokens.lastIndex = start;
  let depth = 0;
  for (let token = tokens.exec(text); token; token = tokens.exec(text)) {
    const [word] = token;
    if (word === '{' || word === '[') depth++;
    else if (word === '}' || word === ']') depth--;
    if (depth <= 0) return tokens.lastIndex;
  }
  return text.length;
}

/** An object or array that has begun and not ended. */
interface Open {
  /** An object's keys so far, each with the offset after its colon. */
  keys: Map<string, number> | undefined;
  atObjects: boolean;
}

/** The text must be valid JSON. */
export function repeatsInJson(text: string): Repeat[] {
  const repeats: Repeat[] = [];
  const valueAt = (start: number): unknown => JSON.parse(text.slice(start, endOfValue(text, start)));
  const open: Open[] = [];
  let key = '';
  for (const { 0: word, 1: quotedKey, 2: colon, index } of text.matchAll(BRACKET_OR_STRING)) {
    const parent = open.at(-1);
    if (word === '}' || word === ']') open.pop();
    else if (word === '{' || word === '[') {
      const atObjects = !parent || holdsObjects(parent.atObjects, parent.keys && key);
      open.push({ keys: word === '{' ? new Map() : undefined, atObjects });
    } else if (colon && quotedKey && parent?.keys) {
      key = quotedKey.includes('\\') ? JSON.parse(quotedKey) : quotedKey.slice(1, -1);
      const [earlier, later] = [parent.keys.get(key), index + word.length];
      parent.keys.set(key, later);
      if (earlier === undefined) continue;
      const object = parent.atObjects ? parent : undefined;
      repeats.push({ key, offset: index, object, values: () => [valueAt(earlier), valueAt(later)] });
    }
  }
  return repeats;
}
