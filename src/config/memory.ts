import { totalmem } from 'node:os';
import { parseBytes } from '../base/units.js';

const MAX_GI = 65_536;
const MIN_BYTES = 128 * 2 ** 20;

/** `auto` is the container's limit, or without one the machine's memory. */
export function parseMaxMemory(text: string): number {
  if (text === 'auto') return Math.min(process.constrainedMemory() || totalmem(), totalmem());
  const bytes = parseBytes(text, MAX_GI);
  if (bytes < MIN_BYTES) throw new Error('must be auto, or at least 128Mi');
  return bytes;
}
