// What this process takes of the machine. Every reader copes with having no file descriptor left to read with.
import { readdir, stat } from 'node:fs/promises';
import { performance } from 'node:perf_hooks';
import { getHeapStatistics } from 'node:v8';
import { descriptorLimit } from './system-limits.js';

const SAMPLE_MS = 50;
/** A minute's worth. */
const SAMPLES = 1200;
const DESCRIPTORS = '/proc/self/fd';

/** A figure that the system does not report is undefined. */
export interface ProcessUsage {
  /** A worker's number, which its replacement takes over. */
  worker?: number;
  startSeconds: number;
  userSeconds: number;
  systemSeconds: number;
  residentBytes: number | undefined;
  heapUsedBytes: number;
  heapTotalBytes: number;
  externalBytes: number;
  openDescriptors: number | undefined;
  maxDescriptors: number | undefined;
  /** How late the event loop was: at the last sample, and over the last minute. */
  lagSeconds: { last: number; p50: number; p99: number; max: number };
}

export function residentBytes(): number | undefined {
  try {
    return process.memoryUsage.rss();
  } catch {
    return undefined;
  }
}

/** From Linux 6.2 the folder's size is the count, which saves listing it. A listing includes its own descriptor. */
async function openDescriptors(): Promise<number | undefined> {
  try {
    return (await stat(DESCRIPTORS)).size || (await readdir(DESCRIPTORS)).length - 1;
  } catch {
    return undefined;
  }
}

/**
 * Samples how late a timer fires. Node's `monitorEventLoopDelay` can forget only by a reset, which loses a stall that
 * follows it, and would let one reader hide a stall from another.
 */
export class ProcessMeter {
  readonly #lagsMs = new Float32Array(SAMPLES);
  readonly #timer = setInterval(() => this.#sample(), SAMPLE_MS).unref();
  #taken = 0;
  #sampledAt = performance.now();
  #maxDescriptors = descriptorLimit();

  async read(): Promise<ProcessUsage> {
    const open = await openDescriptors();
    const [cpu, heap] = [process.cpuUsage(), getHeapStatistics()];
    const sorted = this.#lagsMs.slice(0, this.#taken).sort();
    const seconds = (ms = 0): number => Math.round(ms * 1000) / 1e6;
    const quantile = (share: number): number => seconds(sorted[Math.ceil(share * sorted.length) - 1]);
    const last = seconds(this.#lagsMs[(this.#taken - 1) % SAMPLES]);
    this.#maxDescriptors = descriptorLimit() ?? this.#maxDescriptors;
    return {
      startSeconds: Math.round(performance.timeOrigin) / 1000,
      userSeconds: cpu.user / 1e6,
      systemSeconds: cpu.system / 1e6,
      residentBytes: residentBytes(),
      heapUsedBytes: heap.used_heap_size,
      heapTotalBytes: heap.total_heap_size,
      externalBytes: heap.external_memory,
      openDescriptors: open,
      maxDescriptors: this.#maxDescriptors,
      lagSeconds: { last, p50: quantile(0.5), p99: quantile(0.99), max: quantile(1) },
    };
  }

  close(): void {
    clearInterval(this.#timer);
  }

  #sample(): void {
    const now = performance.now();
    this.#lagsMs[this.#taken++ % SAMPLES] = Math.max(now - this.#sampledAt - SAMPLE_MS, 0);
    this.#sampledAt = now;
  }
}
