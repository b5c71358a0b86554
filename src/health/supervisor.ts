import type { Change } from '../model/change.js';
import type { Report } from '../model/event.js';
import type { Pod, PodHealth } from '../model/pod.js';
import type { Network } from '../model/transport.js';
import { type MonitorContext, PodMonitor } from './pod-monitor.js';

export interface SupervisorOptions {
  network: Network;
  report: Report;
  hooks: boolean;
  /** Resolves once every worker has applied the batch. */
  publish(changes: Change[]): Promise<void>;
}

/**
 * Stands between the sources and the table. It passes each batch on with the health of its new pods added,
 * so that no pod is ever routed to before its first probes have run, and publishes health as it changes.
 */
export class Supervisor {
  /** Hooks that were sent again over plain HTTP. */
  fallbacks = 0;
  readonly #publish: SupervisorOptions['publish'];
  readonly #context: MonitorContext;
  readonly #monitors = new Map<string, PodMonitor>();
  /** Removed pods whose `preStop` is still running. */
  readonly #leaving = new Set<PodMonitor>();
  #batch: Change[] | undefined;
  #published: Promise<void> = Promise.resolve();

  constructor({ publish, ...rest }: SupervisorOptions) {
    this.#publish = publish;
    this.#context = {
      ...rest,
      onHealth: (pod, health) => this.#onHealth(pod, health),
      onFallback: () => this.fallbacks++,
    };
  }

  /** True while some pod's first probes or `postStart` are under way. */
  get settling(): boolean {
    return [...this.#monitors.values()].some(({ health }) => health.settling);
  }

  monitor(id: string): PodMonitor | undefined {
    return this.#monitors.get(id);
  }

  monitors(): Iterable<PodMonitor> {
    return this.#monitors.values();
  }

  readonly accept = (changes: Change[]): void => {
    const batch = [...changes];
    const arrivals: PodMonitor[] = [];
    this.#batch = batch;
    for (const change of changes) {
      if (change.kind !== 'pod') continue;
      const { id, pod, skipPreStop = false } = change;
      const monitor = this.#monitors.get(id);
      if (!pod) this.#remove(id, skipPreStop);
      else if (monitor) monitor.update(pod);
      // A cluster's pods are the kubelet's to probe, and there may be tens of thousands.
      else if (pod.source !== 'cluster' || pod.containers.length > 0) arrivals.push(this.#add(pod));
    }
    for (const [rank, monitor] of arrivals.entries()) monitor.start({ rank, of: arrivals.length });
    this.#batch = undefined;
    this.#published = this.#publish(batch);
  };

  /** Resolves when `preStop` has ended. Draining a pod again runs nothing twice. */
  drain(pod: Pod): Promise<void> {
    return (this.#monitors.get(pod.id) ?? this.#add(pod)).drain(
      'it was drained through the admin listener',
      false,
      this.#routed,
    );
  }

  /** The pod starts over, `postStart` included, since its `preStop` has run. */
  resume(pod: Pod): void {
    const monitor = this.#monitors.get(pod.id);
    if (monitor?.stopping) monitor.start();
  }

  /** Resolves once everything published so far has been applied. */
  applied(): Promise<void> {
    return this.#published;
  }

  /** Runs no `preStop`: the gateway is stopping, and the pods are not. */
  close(): void {
    for (const monitor of [...this.#monitors.values(), ...this.#leaving]) monitor.stop();
    this.#monitors.clear();
  }

  /** Looks a moment later, when the batch under way has been handed over. */
  readonly #routed = (): Promise<void> => Promise.resolve().then(() => this.#published);

  #add(pod: Pod): PodMonitor {
    const monitor = new PodMonitor(pod, this.#context);
    this.#monitors.set(pod.id, monitor);
    return monitor;
  }

  #remove(id: string, skipPreStop: boolean): void {
    const monitor = this.#monitors.get(id);
    if (!monitor) return;
    this.#monitors.delete(id);
    if (monitor.pod.host === undefined) return;
    this.#leaving.add(monitor);
    const why = skipPreStop ? 'its address left DNS or its file vanished, so no preStop is run' : 'it was removed';
    void monitor.drain(why, skipPreStop, this.#routed).then(() => this.#leaving.delete(monitor));
  }

  #onHealth({ id }: Pod, health: PodHealth): void {
    // A removed pod needs no health: the table drains it by itself.
    if (!this.#monitors.has(id)) return;
    if (this.#batch) this.#batch.push({ kind: 'health', id, health });
    else this.#published = this.#publish([{ kind: 'health', id, health }]);
  }
}
