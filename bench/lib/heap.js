import { readFileSync } from 'node:fs';
import { scratch, scratchFile, waitFor } from './processes.js';

const reporter = new URL(`../programs/heap-reporter.js?folder=${encodeURIComponent(scratch)}`, import.meta.url);

/** Options for Node. They reach a gateway's workers only through NODE_OPTIONS. */
export const WITH_HEAP_REPORTS = ['--import', reporter.href];

/** The heap and buffers of a process that was started `WITH_HEAP_REPORTS`, after a full collection. */
export async function heapMiB({ pid }) {
  const report = scratchFile(`heap-${pid}`, '');
  process.kill(pid, 'SIGUSR2');
  return (await waitFor('a heap report', () => readFileSync(report, 'utf8'))) / 2 ** 20;
}
