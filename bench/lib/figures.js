export const median = (values) => (percentile(values, 0.5) + percentile(values, 0.499)) / 2;

export function percentile(values, fraction) {
  const sorted = Float64Array.from(values).sort();
  return sorted[Math.min(sorted.length - 1, Math.floor(sorted.length * fraction))];
}

export const short = (value) => (value >= 100 ? Math.round(value).toLocaleString('en') : value.toPrecision(3));

/** The median, and the lowest and highest value. */
export const spread = (values) =>
  `${short(median(values))} (${short(Math.min(...values))}–${short(Math.max(...values))})`;

export function progress(text) {
  console.error(`… ${text}`);
}

export function table(rows) {
  const widths = rows[0].map((_, i) => Math.max(...rows.map((row) => `${row[i]}`.length)));
  const line = (row) => `| ${row.map((cell, i) => `${cell}`.padEnd(widths[i])).join(' | ')} |`;
  console.log(
    ['', line(rows[0]), line(widths.map((width) => '-'.repeat(width))), ...rows.slice(1).map(line), ''].join('\n'),
  );
}

/** Prints a target and whether it is met. A miss makes the run exit with 1. */
export function judge(description, met) {
  console.log(`${met ? 'met   ' : 'MISSED'} ${description}`);
  if (!met) process.exitCode = 1;
}
