import { messageOf } from '../base/errors.js';
import { Queue } from '../base/promises.js';
import { formatDuration } from '../base/units.js';
import type { Pod } from '../model/pod.js';
import type { Action } from '../model/probe.js';
import { execute } from './exec.js';

// The kubelet's figures: https://kubernetes.io/docs/concepts/workloads/pods/pod-lifecycle/#restart-policy
const FIRST_BACKOFF_MS = 10_000;
const MAX_BACKOFF_MS = 300_000;
const FORGIVEN_AFTER_MS = 600_000;
const COMMAND_TIMEOUT_MS = 300_000;

/** Names and addresses are given as data. In the command's text, the shell would interpret them. */
function variablesFor({ name, namespace, host, ports }: Pod, container: string, probed: Action): NodeJS.ProcessEnv {
  const place = 'port' in probed ? probed : (ports.find(({ at }) => at)?.at ?? { host, port: ports[0]?.port });
  return {
    ...process.env,
    SLASHGATE_POD_NAME: name,
    SLASHGATE_POD_NAMESPACE: namespace,
    SLASHGATE_POD_ADDRESS: place.host ?? host,
    SLASHGATE_POD_PORT: `${place.port ?? ''}`,
    SLASHGATE_CONTAINER_NAME: container,
  };
}

/** Runs one pod's `restart-command`, and keeps its count and its backoff. */
export class Restarter {
  count = 0;
  #backoffMs = 0;
  #lastAt = Number.NEGATIVE_INFINITY;
  readonly #runs = new Queue();

  /** How long to wait before the next run. The first is at once. */
  nextBackoffMs(now = performance.now()): number {
    const isForgiven = now - this.#lastAt > FORGIVEN_AFTER_MS;
    this.#backoffMs = isForgiven ? 0 : Math.min(2 * this.#backoffMs || FIRST_BACKOFF_MS, MAX_BACKOFF_MS);
    this.#lastAt = now + this.#backoffMs;
    return this.#backoffMs;
  }

  /** Resolves to the failure, if there was one. Only its own deadline stops it: half a restart leaves the app down. */
  run(command: string, pod: Pod, container: string, probed: Action): Promise<string | undefined> {
    return this.#runs.run(async () => {
      const deadline = AbortSignal.timeout(COMMAND_TIMEOUT_MS);
      try {
        await execute([command], deadline, { shell: true, env: variablesFor(pod, container, probed) });
        this.count++;
        return undefined;
      } catch (error) {
        return deadline.aborted
          ? `the command did not end within ${formatDuration(COMMAND_TIMEOUT_MS)}; it must leave the app in the background`
          : messageOf(error);
      }
    });
  }
}
