// The last step of the build. It copies each option's and setting's description into the published types as a doc
// comment, since tsc copies only comments, and `--help` needs the same words as strings.
import { readFileSync, writeFileSync } from 'node:fs';
import { flagOf, OPTION_ENTRIES } from '../config/options.js';
import { SETTINGS } from '../model/settings.js';

const OPTION_BY_FLAG = new Map(OPTION_ENTRIES.map(([name]) => [flagOf(name), name]));

/** Names options in place of flags, and drops the links, which lead nowhere in an editor. */
function commentOf(description: string, ...more: (string | undefined)[]): string {
  const text = [`${description.replace(/[a-z]/i, (first) => first.toUpperCase())}.`, ...more]
    .filter(Boolean)
    .join(' ')
    .replace(/\[([^\]]+)\]\([^)]+\)/g, '$1')
    .replace(/`?(--[a-z][a-z\d-]+)`?/g, (_, flag) => `\`${OPTION_BY_FLAG.get(flag) ?? flag}\``);
  return `/** ${text.replaceAll('*/', '*\\/')} */`;
}

function document(path: string, comments: [name: string, comment: string][]): void {
  const file = new URL(path, import.meta.url);
  const before = readFileSync(file, 'utf8');
  let types = before;
  for (const [name, comment] of comments) {
    // An incremental build leaves the comment of the build before.
    const property = new RegExp(
      `^(?: {4}/\\*\\*.*\\*/\\r?\\n)?( {4}['"]?${name}['"]?: [\\w.]*(?:Option|Setting)<)`,
      'm',
    );
    if (!property.test(types)) throw new Error(`${path} does not declare ${name}`);
    types = types.replace(property, (_, declaration) => `    ${comment}\n${declaration}`);
  }
  if (types !== before) writeFileSync(file, types);
}

document(
  '../config/options.d.ts',
  OPTION_ENTRIES.map(([name, { description, fallback, inLibrary }]) => [
    name,
    commentOf(description, fallback && `Default \`${fallback}\`.`, inLibrary),
  ]),
);
document(
  '../model/settings.d.ts',
  Object.entries(SETTINGS).map(([name, { description, fallback }]) => [
    name,
    commentOf(description, fallback && `Default: ${fallback}.`),
  ]),
);
