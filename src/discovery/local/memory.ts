import { heapHasRoom, heapLimitBytes } from '../../base/heap.js';
import { ConfigError } from '../../model/errors.js';

export function outOfMemory(what: string, limitBytes: number): ConfigError {
  const limit = `a heap of ${Math.round(limitBytes / 2 ** 20)} MiB`;
  return new ConfigError(`${what} would take more memory than ${limit} allows (Node's --max-old-space-size)`);
}

/** @throws {ConfigError} unless the heap can hold this many more bytes. */
export async function requireRoom(bytes: number, what = "the manifests' services and pods"): Promise<void> {
  if (!(await heapHasRoom(bytes))) throw outOfMemory(what, heapLimitBytes());
}
