import { setTimeout as sleep } from 'node:timers/promises';
import type { HostPort } from '../../base/address.js';
import { ignoreError } from '../../base/errors.js';
import { withTimeout } from '../../base/timeouts.js';
import { MAX_TIMER_MS } from '../../base/units.js';
import type { Config } from '../../config/options.js';
import type { Change } from '../../model/change.js';
import { type Report, THE_GATEWAY, warning } from '../../model/event.js';
import { countersOf, sumReports, type TrafficReport } from '../../model/traffic.js';
import type { Replica } from '../replica.js';
import type { Traffic, TrafficOutputs } from '../traffic.js';
import { Snapshot } from './snapshot.js';
import { WorkerProcess } from './worker-process.js';

/** How long the primary waits for a worker's answer before it goes on without. */
const ANSWER_TIMEOUT_MS = 5000;
/** Keeps a worker that cannot start from being forked in a tight loop. */
const RESPAWN_MS = 500;

/** Undefined if the worker died, or did not answer in time. */
function answerOf<T>(call: Promise<T>, timeoutMs = ANSWER_TIMEOUT_MS): Promise<T | undefined> {
  return withTimeout(call, timeoutMs).catch(() => undefined);
}

/** Carries the traffic in worker processes. Discovery, probes and hooks stay in this one, and run once. */
export class Workers implements Traffic {
  readonly #config: Config;
  readonly #replica: Replica;
  readonly #spawn: () => WorkerProcess;
  readonly #report: Report;
  readonly #snapshot = new Snapshot();
  readonly #all = new Set<WorkerProcess>();
  /** Those that have had the snapshot, and so get each change after it. */
  readonly #current = new Set<WorkerProcess>();
  /** What dead workers had counted, so that no counter goes down. */
  #deadWorkerCounters = sumReports([]);
  #running = false;

  constructor(config: Config, replica: Replica, { report, logger }: TrafficOutputs) {
    this.#config = config;
    this.#replica = replica;
    this.#report = report;
    this.#spawn = () =>
      new WorkerProcess({ report, logger, onPassOver: (passOver) => replica.table.notePassOver(passOver) });
  }

  async listen(): Promise<HostPort> {
    const addresses = await Promise.all(Array.from({ length: this.#config.workers }, () => this.#add()));
    this.#running = true;
    return addresses[0] as HostPort;
  }

  readonly apply = async (changes: Change[]): Promise<void> => {
    this.#replica.apply(changes);
    this.#snapshot.record(changes);
    await Promise.all([...this.#current].map((worker) => answerOf(worker.call('apply', changes))));
  };

  readonly report = async (): Promise<TrafficReport> => {
    const refresh = async (worker: WorkerProcess): Promise<void> => {
      worker.lastReport = (await answerOf(worker.call('report'))) ?? worker.lastReport;
    };
    await Promise.all([...this.#current].map(refresh));
    for (const key of Object.keys(this.#deadWorkerCounters.services)) {
      const [namespace = '', name] = key.split('/');
      if (name && !this.#replica.table.services.get(namespace, name)) delete this.#deadWorkerCounters.services[key];
    }
    return sumReports([this.#deadWorkerCounters, ...[...this.#current].flatMap(({ lastReport }) => lastReport ?? [])]);
  };

  readonly whenPodIdle = async (podId: string): Promise<void> => {
    const graceMs = this.#replica.table.podById(podId)?.spec.graceMs ?? 0;
    const timeoutMs = Math.min(graceMs + ANSWER_TIMEOUT_MS, MAX_TIMER_MS);
    await Promise.all([...this.#current].map((worker) => answerOf(worker.call('whenPodIdle', podId), timeoutMs)));
  };

  async close(): Promise<void> {
    this.#running = false;
    const deadlineMs = Math.min(this.#config.shutdownTimeout + ANSWER_TIMEOUT_MS, MAX_TIMER_MS);
    await Promise.all([...this.#current].map((worker) => answerOf(worker.call('close'), deadlineMs)));
    await Promise.all([...this.#all].map((worker) => worker.kill()));
  }

  async #add(): Promise<HostPort> {
    const worker = this.#spawn();
    this.#all.add(worker);
    void worker.ended.then((how) => this.#onEnded(worker, how));
    try {
      await worker.greeted;
      await worker.call('start', this.#config);
      this.#current.add(worker);
      await worker.call('apply', this.#snapshot.changes);
      return await worker.call('listen');
    } catch (error) {
      void worker.kill();
      throw error;
    }
  }

  async #onEnded(worker: WorkerProcess, how: string): Promise<void> {
    this.#all.delete(worker);
    this.#current.delete(worker);
    if (worker.lastReport)
      this.#deadWorkerCounters = sumReports([this.#deadWorkerCounters, countersOf(worker.lastReport)]);
    if (!this.#running) return;
    this.#report(
      warning(
        THE_GATEWAY,
        'WorkerDied',
        `A worker ended with ${how}, and its connections with it; a new one takes its place`,
      ),
    );
    await sleep(RESPAWN_MS);
    if (this.#running) await this.#add().catch(ignoreError);
  }
}
