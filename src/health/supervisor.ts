import { Pacer } from '../base/pacer.js';
import { Waiters } from '../base/promises.js';
import { RateLimit } from '../base/rate-limit.js';
import type { Change } from '../model/change.js';
import type { Report } from '../model/event.js';
import type { Pod, PodHealth } from '../model/pod.js';
import { SOURCE_RULES } from '../model/source.js';
import type { Network } from '../model/transport.js';
import { type MonitorContext, PodMonitor } from './pod-monitor.js';
import type { Turn } from './prober.js';

/** A large reload comes in many batches. Pods that follow each other this closely have appeared together. */
const TOGETHER_MS = 1000;
/** Most of a probe's CPU comes after its start: connecting, reading the reply and closing. */
const PROBE_AFTERMATH_MS = 0.5;
/** For all pods together, so that a fleet that is down does not multiply the gateway's work. */
const EARLY_PROBES_PER_SECOND = 100;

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
  /** The ids of the pods whose health says `settling`. */
  readonly #settling = new Set<string>();
  readonly #whenSettled = new Waiters();
  #batch: Change[] | undefined;
  /** The pods that have appeared together most recently. */
  #wave = { count: 0, firstAt: 0, lastAt: Number.NEGATIVE_INFINITY };
  #published: Promise<void> = Promise.resolve();

  constructor({ publish, ...rest }: SupervisorOptions) {
    const early = new RateLimit(EARLY_PROBES_PER_SECOND);
    this.#publish = publish;
    this.#context = {
      ...rest,
      pacer: new Pacer(PROBE_AFTERMATH_MS),
      hookPacer: new Pacer(PROBE_AFTERMATH_MS),
      onHealth: (pod, health) => this.#onHealth(pod, health),
      onFallback: () => this.fallbacks++,
      mayRunEarly: () => early.take(1),
      // `#published` is read a microtask later, when the batch under way has been handed over.
      routed: () => Promise.resolve().then(() => this.#published),
    };
  }

  /** True while some pod's first probes or `postStart` are under way. */
  get settling(): boolean {
    return this.#settling.size > 0;
  }

  /** Resolves once no pod is settling, or on `close`. */
  async settled(): Promise<void> {
    while (this.settling) await this.#whenSettled.wait();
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
      else if (monitor) monitor.update(pod, this.#nextTurn);
      // A pod that somebody else probes needs no monitor, and a cluster may have tens of thousands.
      else if (!SOURCE_RULES[pod.source].probedElsewhere || pod.containers.length > 0) arrivals.push(this.#add(pod));
    }
    for (const monitor of arrivals) monitor.start(this.#nextTurn());
    this.#batch = undefined;
    this.#published = this.#publish(batch);
  };

  /** Resolves when `preStop` has ended. Draining a pod again runs nothing twice. */
  drain(pod: Pod, how = 'through the admin listener'): Promise<void> {
    return (this.#monitors.get(pod.id) ?? this.#add(pod)).drain(`it was drained ${how}`, false);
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
    for (const id of this.#settling) this.#markSettling(id, false);
  }

  readonly #nextTurn = (): Turn => {
    const now = performance.now();
    if (now - this.#wave.lastAt > TOGETHER_MS) this.#wave = { count: 0, firstAt: now, lastAt: now };
    this.#wave.lastAt = now;
    return { rank: this.#wave.count++, lateMs: Math.round(now - this.#wave.firstAt) };
  };

  #add(pod: Pod): PodMonitor {
    const monitor = new PodMonitor(pod, this.#context);
    this.#monitors.set(pod.id, monitor);
    return monitor;
  }

  #remove(id: string, skipPreStop: boolean): void {
    const monitor = this.#monitors.get(id);
    if (!monitor) return;
    this.#monitors.delete(id);
    this.#markSettling(id, false);
    if (monitor.pod.host === undefined) return;
    this.#leaving.add(monitor);
    const why = skipPreStop ? 'its address left DNS or its file vanished, so no preStop is run' : 'it was removed';
    void monitor.drain(why, skipPreStop).then(() => this.#leaving.delete(monitor));
  }

  #markSettling(id: string, settling: boolean): void {
    if (settling) this.#settling.add(id);
    else if (this.#settling.delete(id) && !this.settling) this.#whenSettled.wake();
  }

  #onHealth({ id }: Pod, health: PodHealth): void {
    // A removed pod needs no health: the table drains it by itself.
    if (!this.#monitors.has(id)) return;
    this.#markSettling(id, health.settling === true);
    if (this.#batch) this.#batch.push({ kind: 'health', id, health });
    else this.#published = this.#publish([{ kind: 'health', id, health }]);
  }
}
