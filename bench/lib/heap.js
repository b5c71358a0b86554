import { program, waitFor } from './processes.js';

export const WITH_HEAP_REPORTS = ['--expose-gc', '--import', program('heap-reporter')[1]];

/** The heap and buffers of a gateway that was started `WITH_HEAP_REPORTS`, after a full collection. */
export async function heapMiB(gateway) {
  gateway.output = '';
  gateway.kill('SIGUSR2');
  return (await waitFor('a heap report', () => /heap (\d+)\./.exec(gateway.output)))[1] / 2 ** 20;
}
