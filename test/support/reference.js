// The tables of docs/reference.md, from the code. To write them there: node test/support/reference.js
import { readFileSync, writeFileSync } from 'node:fs';
import { fileURLToPath } from 'node:url';
import { FAMILIES } from '../../dist/admin/metrics.js';
import { KUBECTL_OPTIONS } from '../../dist/config/kubectl-options.js';
import { flagOf, GROUPS } from '../../dist/config/options.js';
import { SETTINGS } from '../../dist/model/settings.js';

export const REFERENCE = new URL('../../docs/reference.md', import.meta.url);

const code = (text) => (text ? `\`${text}\`` : '');
const rows = (cells) =>
  cells.map((row) => `| ${row.map((cell) => cell.replaceAll('|', '\\|')).join(' | ')} |\n`).join('');

const flagRows = (entries) =>
  rows(
    entries.map(([name, { short, placeholder, fallback, description, repeatable }]) => [
      code([short && `${short},`, flagOf(name), placeholder].filter(Boolean).join(' ')),
      code(fallback),
      description + (repeatable ? '; repeatable' : ''),
    ]),
  );

const TABLES = {
  Flag: Object.entries(GROUPS)
    .map(([heading, group]) => rows([[`**${heading}**`, '', '']]) + flagRows(Object.entries(group)))
    .join(''),
  'Flag of `proxy`': flagRows(Object.entries(KUBECTL_OPTIONS)),
  Setting: rows(
    Object.entries(SETTINGS).map(([name, { fallback = '', description }]) => [code(name), fallback, description]),
  ),
  Metric: rows(FAMILIES.map(({ name, type, help }) => [code(name), type, help])),
};

/** The page with the body of each of these tables replaced. */
export function withTables(page) {
  return page.replace(
    /^(\| (Flag|Flag of `proxy`|Setting|Metric) \|.*\n\|-.*\n)(?:\|.*\n)*/gm,
    (_, head, kind) => head + TABLES[kind],
  );
}

if (process.argv[1] === fileURLToPath(import.meta.url))
  writeFileSync(REFERENCE, withTables(readFileSync(REFERENCE, 'utf8')));
