// Keeps manifests from filling the heap, which would end the process.
import { heapHasRoom, heapLimitBytes } from '../../base/heap.js';
import { ConfigError } from '../../model/errors.js';
import type { Pod } from '../../model/pod.js';
import type { Service } from '../../model/service.js';
import type { Settings } from '../../model/settings.js';

/** The heap that is set aside for each object: an endpoint, a pod, a probe or a `postStart` hook. A running probe takes about this. */
export const OBJECT_BYTES = 4096;
const SERVICES_AND_PODS = "the manifests' services and pods";

export function outOfMemory(what: string, limitBytes: number, detail = ''): ConfigError {
  const limit = `a heap of ${Math.round(limitBytes / 2 ** 20)} MiB`;
  return new ConfigError(`${what} would take more memory than ${limit} allows (Node's --max-old-space-size)${detail}`);
}

/** @throws {ConfigError} unless the heap can hold this many more bytes. */
export async function requireRoom(bytes = 0, what = SERVICES_AND_PODS): Promise<void> {
  if (!(await heapHasRoom(bytes))) throw outOfMemory(what, heapLimitBytes());
}

export function objectsInPod(pod: Pod | undefined): number {
  if (!pod) return 0;
  return pod.containers.reduce(
    (sum, { probes, postStart }) => sum + Object.keys(probes).length + (postStart ? 1 : 0),
    1,
  );
}

/** An empty service or port counts as one. `health-path` gives a pod and a probe to each endpoint that has no pod. */
export function objectsInService(service: Service | undefined, override: Settings | undefined): number {
  if (!service) return 0;
  const withoutPod = (override?.['health-path'] ?? service.settings['health-path']) === undefined ? 1 : 3;
  let count = 0;
  for (const { endpoints } of service.ports)
    count += endpoints.reduce((sum, { podId }) => sum + (podId ? 1 : withoutPod), 0) || 1;
  return count || 1;
}

/** Counts the objects of one state. They may take half of the heap. */
export class ObjectLimit {
  readonly #heapBytes = heapLimitBytes();
  readonly #max = Math.floor(this.#heapBytes / 2 / OBJECT_BYTES);
  #count = 0;

  /** Call it before multiplying two lists, since a short file can ask for millions. @throws {ConfigError} */
  check(more: number): void {
    if (this.#count + more <= this.#max) return;
    throw outOfMemory(SERVICES_AND_PODS, this.#heapBytes, `: the limit is ${this.#max} endpoints, pods and probes`);
  }

  add(more: number): void {
    this.check(more);
    this.#count += more;
  }
}
