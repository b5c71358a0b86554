const MiB = 2 ** 20;
/** What a process takes before it carries any traffic: Node, the code, and room for the young generation. */
const BASE_BYTES = 128 * MiB;
/** Of the rest. What is left over is for garbage, for the services' data, and for the kernel's socket buffers. */
const TRAFFIC_SHARE = 0.4;
const PAGE_SHARE = 0.15;
const MIN_BUDGET_BYTES = 16 * MiB;
/** More than the largest page takes, so that one page never uses it up. */
const MIN_PAGE_BYTES = 20 * MiB;
/** Enough to keep every core busy. Beyond it, more pages would only be waiting for their clients. */
const MAX_PAGE_BYTES = 160 * MiB;

/** How one process that carries traffic may spend its memory. */
export interface MemoryLimits {
  /** Its part of `--max-memory`. */
  processBytes: number;
  /** What connections, requests and tunnels may hold even when the process is nearly full. */
  trafficBytes: number;
  /** For the decoders and encoders of Brotli pages that are being rewritten. */
  pageBytes: number;
  /** False in another program's process, where full memory is most likely not the gateway's doing. */
  ownsProcess: boolean;
}

interface Sharing {
  maxMemory: number;
  workers: number;
}

export function memoryLimitsOf({ maxMemory, workers }: Sharing, ownsProcess = true): MemoryLimits {
  const primaryBytes = workers > 1 ? BASE_BYTES : 0;
  const processBytes = (maxMemory - primaryBytes) / workers;
  const restBytes = processBytes - BASE_BYTES;
  const trafficBytes = Math.max(TRAFFIC_SHARE * restBytes, MIN_BUDGET_BYTES);
  const pageBytes = Math.min(Math.max(PAGE_SHARE * restBytes, MIN_PAGE_BYTES), MAX_PAGE_BYTES);
  return { processBytes, trafficBytes, pageBytes, ownsProcess };
}

/** Says so if the workers' smallest budgets together do not fit the limit. */
export function workersProblem({ maxMemory, workers }: Sharing): string | undefined {
  const neededBytes = BASE_BYTES + workers * (BASE_BYTES + MIN_BUDGET_BYTES + MIN_PAGE_BYTES);
  if (neededBytes <= maxMemory) return undefined;
  return `${workers} workers need ${neededBytes / MiB} MiB, and --max-memory is ${Math.floor(maxMemory / MiB)} MiB, so each can hold little traffic; lower --workers or raise the limit`;
}
