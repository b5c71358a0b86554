import { setTimeout as sleep } from 'node:timers/promises';
import type { HostPort } from '../../base/address.js';
import { ignoreError, messageOf } from '../../base/errors.js';
import { MAX_TIMER_MS } from '../../base/units.js';
import type { Config } from '../../config/options.js';
import type { Change, Phase } from '../../model/change.js';
import { ConfigError } from '../../model/errors.js';
import { THE_GATEWAY, warning } from '../../model/event.js';
import { droppedLinesOf } from '../../model/logger.js';
import { workersProblem } from '../../model/memory.js';
import type { Spending, TrafficReport } from '../../model/traffic.js';
import { bind } from '../addresses.js';
import { watchDescriptors } from '../descriptor-watch.js';
import type { Replica } from '../replica.js';
import type { Traffic } from '../traffic.js';
import type { TrafficOutputs } from '../traffic-core.js';
import { ANSWER_TIMEOUT_MS, answerOf } from './calls.js';
import { MergedReport } from './merged-report.js';
import { SharedPort } from './shared-port.js';
import { Snapshot } from './snapshot.js';
import { WorkerProcess } from './worker-process.js';
import { WorkerRequests } from './worker-requests.js';

/** Keeps a worker that cannot start from being forked in a tight loop. */
const RESPAWN_MS = 500;
/** At shutdown, how long the connections that have not reached a worker may still take to. */
const LAST_HANDOVERS_MS = 1000;

/** Carries the traffic in worker processes. Discovery, probes and hooks stay in this one, and run once. */
export class Workers implements Traffic {
  readonly #config: Config;
  readonly #replica: Replica;
  readonly #outputs: TrafficOutputs;
  readonly #port: SharedPort;
  readonly #merged: MergedReport;
  readonly #stopWatching: () => void;
  readonly #snapshot = new Snapshot();
  readonly #all = new Set<WorkerProcess>();
  /** The workers that have had the snapshot, and so get each change after it. */
  readonly #current = new Set<WorkerProcess>();
  readonly requests = new WorkerRequests(this.#current);
  /** The gateway's phase, whether or not a worker is alive. */
  #phase: Phase;
  #closing = false;

  constructor(config: Config, replica: Replica, outputs: TrafficOutputs) {
    const { report } = outputs;
    this.#config = config;
    this.#replica = replica;
    this.#phase = replica.table.phase;
    this.#outputs = { ...outputs, onPassOver: (passOver) => replica.table.notePassOver(passOver) };
    this.#port = new SharedPort(report);
    this.#merged = new MergedReport(replica.table);
    this.#stopWatching = watchDescriptors(report);
    const problem = workersProblem(config);
    if (problem) report(warning(THE_GATEWAY, 'TooManyWorkers', problem));
  }

  async listen(): Promise<HostPort> {
    const address = await bind('--listen', this.#config.listen, this.#port);
    const workers = await Promise.all(Array.from({ length: this.#config.workers }, () => this.#add()));
    for (const worker of workers) void this.#keepReplacing(worker);
    return address;
  }

  readonly apply = async (changes: Change[]): Promise<void> => {
    this.#replica.apply(changes);
    this.#snapshot.record(changes);
    for (const change of changes) if (change.kind === 'phase') this.#phase = change.phase;
    this.#showPhase();
    await Promise.all([...this.#current].map((worker) => answerOf(worker.apply(changes))));
  };

  readonly report = async (): Promise<TrafficReport> => {
    const report = await this.#merged.read();
    return { ...report, droppedLogLines: report.droppedLogLines + droppedLinesOf(this.#outputs.logger) };
  };

  readonly whenPodIdle = async (podId: string): Promise<void> => {
    const graceMs = this.#replica.table.podById(podId)?.spec.graceMs ?? 0;
    const timeoutMs = Math.min(graceMs + ANSWER_TIMEOUT_MS, MAX_TIMER_MS);
    await Promise.all([...this.#current].map((worker) => answerOf(worker.calls.call('whenPodIdle', podId), timeoutMs)));
  };

  async close(): Promise<void> {
    const { shutdownTimeout } = this.#config;
    this.#closing = true;
    await this.#port.close(Math.min(shutdownTimeout, LAST_HANDOVERS_MS));
    const deadlineMs = Math.min(shutdownTimeout + ANSWER_TIMEOUT_MS, MAX_TIMER_MS);
    await Promise.all([...this.#current].map((worker) => answerOf(worker.calls.call('close'), deadlineMs)));
    await Promise.all([...this.#all].map((worker) => worker.kill()));
    this.#stopWatching();
  }

  /** The admin listener's `/readyz` reads the primary's table. */
  #showPhase(): void {
    const phase = this.#phase === 'ready' && !this.#port.hasWorkers ? 'restarting' : this.#phase;
    if (phase !== this.#replica.table.phase) this.#replica.apply([{ kind: 'phase', phase }]);
  }

  async #add(): Promise<WorkerProcess> {
    const shareSpending = (spending: Spending): void => {
      for (const other of this.#current)
        if (other !== worker) other.apply([{ kind: 'spending', spending }]).catch(ignoreError);
      this.#outputs.shareSpending?.(spending);
    };
    const worker: WorkerProcess = new WorkerProcess({ ...this.#outputs, shareSpending });
    this.#all.add(worker);
    void worker.ended.then(() => this.#remove(worker));
    try {
      await worker.greeted;
      await worker.calls.call('start', this.#config);
      this.#current.add(worker);
      this.requests.connect(worker);
      await worker.apply(this.#snapshot.changes);
    } catch (error) {
      await worker.kill();
      throw new ConfigError(messageOf(error));
    }
    worker.started = true;
    this.#merged.add(worker);
    this.#port.add(worker);
    this.#showPhase();
    return worker;
  }

  #remove(worker: WorkerProcess): void {
    this.#all.delete(worker);
    this.#current.delete(worker);
    this.#merged.remove(worker);
    this.#port.remove(worker);
    this.#showPhase();
  }

  /** Keeps one worker's place filled until the gateway stops. */
  async #keepReplacing(first: WorkerProcess): Promise<void> {
    const deathOf = async ({ ended }: WorkerProcess): Promise<string> =>
      `A worker ${await ended}, and its connections are lost; a new one takes its place`;
    let message = await deathOf(first);
    while (!this.#closing) {
      this.#outputs.report(warning(THE_GATEWAY, 'WorkerDied', message));
      await sleep(RESPAWN_MS);
      if (this.#closing) return;
      message = await this.#add().then(
        deathOf,
        (error) => `A new worker failed, and is tried again: ${messageOf(error)}`,
      );
    }
  }
}
