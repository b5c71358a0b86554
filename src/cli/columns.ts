import { printable } from '../base/text.js';

/** Rows as kubectl lays them out: three spaces between columns. `widths` carries a watch's columns from row to row. */
export function columns(rows: readonly (readonly (string | number)[])[], indent = '', widths: number[] = []): string {
  const cells = rows.map((row) => row.map((cell) => printable(`${cell}`)));
  for (const row of cells) for (const [i, cell] of row.entries()) widths[i] = Math.max(widths[i] ?? 0, cell.length);
  return cells
    .map((row) => `${indent}${row.map((cell, i) => cell.padEnd(widths[i] ?? 0)).join('   ')}`.trimEnd())
    .join('\n');
}
