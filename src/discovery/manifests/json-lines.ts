import type { Path } from './fields.js';

/** A string, a bracket, or a number or literal. Commas and colons say nothing new in valid JSON. */
const TOKEN = /"[^"\\]*(?:\\.[^"\\]*)*"|[{}[\]]|[^\s"{}[\],:]+/g;

interface Member {
  /** Of its key, or of the item itself in an array. */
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
