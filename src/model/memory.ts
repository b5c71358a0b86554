const MiB = 2 ** 20;
/** What a process takes before it carries any traffic: Node, the code, and room for the young generation. */
const BASE_BYTES = 128 * MiB;
/** Of the rest. What is left over is for garbage, for the services' data, and for the kernel's socket buffers. */
const TRAFFIC_SHARE = 0.4;
const PAGE_SHARE = 0.15;
const MIN_BUDGET_BYTES = 16 * MiB;
/** Enough to keep every core busy. Beyond it, more pages would only be waiting for their clients. */
const MAX_PAGE_BYTES = 160 * MiB;

/** How one process that carries traffic may spend its memory. */
export interface MemoryLimits {
  /** Its part of `--max-memory`. */
  processBytes: number;
  /** For connections, requests and tunnels. */
  trafficBytes: number;
  /** For the decoders and encoders of pages that are being rewritten. */
  pageBytes: number;
  /** False in another server's process, where a full heap is most likely not the gateway's doing. */
  ownsHeap: boolean;
}

export function memoryLimitsOf(
  { maxMemory, workers }: { maxMemory: number; workers: number },
  ownsHeap = true,
): MemoryLimits {
  const primaryBytes = workers > 1 ? BASE_BYTES : 0;
  const processBytes = (maxMemory - primaryBytes) / workers;
  const part = (share: number): number => Math.max(share * (processBytes - BASE_BYTES), MIN_BUDGET_BYTES);
  const pageBytes = Math.min(part(PAGE_SHARE), MAX_PAGE_BYTES);
  return { processBytes, trafficBytes: part(TRAFFIC_SHARE), pageBytes, ownsHeap };
}
