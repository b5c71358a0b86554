// Loaded into a gateway and its workers with --import. On SIGUSR2 it writes the memory that is really in use to a file
// named after the process, in the folder that its own URL gives as `?folder=`. If HEAP_SNAPSHOTS names a folder,
// each report also leaves a snapshot there.
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setFlagsFromString, writeHeapSnapshot } from 'node:v8';
import { runInNewContext } from 'node:vm';

const folder = new URL(import.meta.url).searchParams.get('folder');
// Node 20 does not take this flag from NODE_OPTIONS, which is the only way into a worker.
setFlagsFromString('--expose-gc');
const gc = runInNewContext('gc');

let reports = 0;

process.on('SIGUSR2', () => {
  for (let i = 0; i < 3; i++) gc();
  const { heapUsed, external } = process.memoryUsage();
  const { HEAP_SNAPSHOTS } = process.env;
  if (HEAP_SNAPSHOTS) writeHeapSnapshot(join(HEAP_SNAPSHOTS, `${process.pid}-${++reports}.heapsnapshot`));
  writeFileSync(join(folder, `heap-${process.pid}`), `${heapUsed + external}`);
});
