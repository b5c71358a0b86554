// The options whose `auto` depends on the machine: its cores, file descriptors and memory.
import { totalmem } from 'node:os';
import { descriptorLimit, usableCores } from '../base/system-limits.js';
import { parseBytes, parseCount } from '../base/units.js';

const MAX_WORKERS = 256;
const USUAL_CONNECTIONS = 20_000;
const USUAL_REQUESTS = 4096;
/** For files, probes, the admin listener, and connections that are being refused. */
const SPARE_DESCRIPTORS = 320;
const MAX_MEMORY_GI = 65_536;
const MIN_MEMORY_BYTES = 128 * 2 ** 20;

export function parseWorkers(text: string): number {
  if (text === 'auto') return usableCores();
  if (parseCount(text) > MAX_WORKERS) throw new Error(`must be auto, or at most ${MAX_WORKERS}`);
  return Number(text);
}

/** Connections are shared fairly only at their limit, so `auto` reaches it before descriptors run out. Each takes two. */
export function parseMaxConnections(text: string): number {
  if (text !== 'auto') return parseCount(text);
  const limit = descriptorLimit() ?? Infinity;
  return Math.floor(Math.min(USUAL_CONNECTIONS, Math.max((limit - SPARE_DESCRIPTORS) / 2, limit / 4)));
}

/** Descriptors bound requests too: each stream of an HTTP/2 connection may take one toward the backend. */
export function parseMaxRequests(text: string): number {
  return text === 'auto' ? Math.min(USUAL_REQUESTS, parseMaxConnections(text)) : parseCount(text);
}

/** `auto` is the container's limit, or without one the machine's memory. */
export function parseMaxMemory(text: string): number {
  if (text === 'auto') return Math.min(process.constrainedMemory() || totalmem(), totalmem());
  const bytes = parseBytes(text, MAX_MEMORY_GI);
  if (bytes < MIN_MEMORY_BYTES) throw new Error('must be auto, or at least 128Mi');
  return bytes;
}
