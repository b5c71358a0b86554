import { performance } from 'node:perf_hooks';

const OFFSET_MS = Number(process.hrtime.bigint()) / 1e6 - performance.now();

/** Turns a reading of `performance.now()` into one that all processes of the machine agree on, and that never steps. */
export function machineTime(at: number = performance.now()): number {
  return OFFSET_MS + at;
}
