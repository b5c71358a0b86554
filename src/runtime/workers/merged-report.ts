import { forEachInSlices } from '../../base/pacer.js';
import type { ProcessUsage } from '../../base/process-usage.js';
import { forgetWaiting } from '../../model/last-results.js';
import {
  emptyTally,
  sumTallies,
  sumTotals,
  type Tallies,
  type Tally,
  type TrafficReport,
  type TrafficTotals,
} from '../../model/traffic.js';
import type { Table } from '../../table/table.js';
import { hasOwner } from '../../table/traffic-report.js';
import { answerOf } from './calls.js';
import { TallyStore } from './tally-store.js';
import type { WorkerProcess } from './worker-process.js';
import { PAGE_SIZE } from './worker-protocol.js';

/** What a worker said last. It stands in while the worker does not answer. */
interface LastHeard {
  /** The worker's number, from 1. A replacement takes the free one, so that deaths add no series to the metrics. */
  number: number;
  totals: TrafficTotals;
  tallies: TallyStore;
  /** The worker let a call time out, and has answered none since. */
  silent: boolean;
}

/** The workers' figures, added up. What dead workers had counted stays in, so that no counter goes down. */
export class MergedReport {
  readonly #table: Table;
  readonly #workers = new Map<WorkerProcess, LastHeard>();
  #deadTotals = sumTotals([]);
  readonly #deadTallies = new Map<string, Tally>();
  /** The tallies of dead workers that are still to be added to `#deadTallies`. */
  readonly #newlyDead: LastHeard[] = [];
  /** All readers share it, so a slow one keeps no copy alive. */
  readonly #sums = new TallyStore();
  #refreshing: Promise<void> = Promise.resolve();
  #nextRefresh: Promise<void> | undefined;

  constructor(table: Table) {
    this.#table = table;
  }

  add(worker: WorkerProcess): void {
    const taken = new Set([...this.#workers.values()].map(({ number }) => number));
    let number = 1;
    while (taken.has(number)) number++;
    this.#workers.set(worker, { number, totals: sumTotals([]), tallies: new TallyStore(), silent: false });
  }

  remove(worker: WorkerProcess): void {
    const last = this.#workers.get(worker);
    if (!last) return;
    this.#workers.delete(worker);
    this.#deadTotals = sumTotals([this.#deadTotals, { ...last.totals, podWork: {}, connections: 0 }]);
    if (!last.tallies.isEmpty) this.#newlyDead.push(last);
  }

  async read(): Promise<TrafficReport> {
    await Promise.all(
      [...this.#workers].map(async ([worker, last]) => {
        const totals = await answerOf(worker.calls.call('totals'));
        last.totals = totals ?? last.totals;
        last.silent = !totals;
      }),
    );
    const totals = sumTotals([this.#deadTotals, ...[...this.#workers.values()].map((last) => last.totals)]);
    return { ...totals, readTallies: () => this.#readTallies(), readWorkerUsage: () => this.#readUsage() };
  }

  async #readUsage(): Promise<ProcessUsage[]> {
    const answers = [...this.#workers].map(async ([worker, { number, silent }]) => {
      const usage = silent ? undefined : await answerOf(worker.calls.call('usage'));
      return usage ? [{ ...usage, worker: number }] : [];
    });
    return (await Promise.all(answers)).flat();
  }

  /** A refresh that has begun may be too old for this reader, so all who come meanwhile share the one after it. */
  async #readTallies(): Promise<Tallies> {
    this.#nextRefresh ??= this.#refreshing.then(() => {
      this.#nextRefresh = undefined;
      this.#refreshing = this.#refresh();
      return this.#refreshing;
    });
    await this.#nextRefresh;
    return this.#sums;
  }

  async #refresh(): Promise<void> {
    await Promise.all([...this.#workers].map(([worker, last]) => this.#fetchTallies(worker, last)));
    // Both are taken at one moment, so that a worker that dies during the sums is counted exactly once.
    const [living, newlyDead] = [[...this.#workers.values()], this.#newlyDead.splice(0)];
    const dead = this.#deadTallies;
    for (const { tallies } of newlyDead) {
      await forEachInSlices(tallies, ([key, tally]) => {
        forgetWaiting(tally.results);
        dead.set(key, sumTallies([dead.get(key) ?? emptyTally(), { ...tally, inFlight: 0, openTunnels: 0 }]));
      });
    }
    await forEachInSlices(dead.keys(), (key) => hasOwner(this.#table, key) || dead.delete(key));

    const sources = [dead, ...living.map(({ tallies }) => tallies)];
    this.#sums.beginRound();
    for (const source of sources) {
      await forEachInSlices(source, ([key]) => {
        if (this.#sums.isWritten(key)) return;
        this.#sums.write(key, sumTallies(sources.map((each) => each.get(key)).filter((tally) => tally !== undefined)));
      });
    }
    await this.#sums.endRound();
  }

  async #fetchTallies(worker: WorkerProcess, { tallies, silent }: LastHeard): Promise<void> {
    if (silent) return;
    tallies.beginRound();
    for (let from: 'start' | 'next' = 'start'; ; from = 'next') {
      const page = await answerOf(worker.calls.call('tallies', from));
      if (!page) return;
      await forEachInSlices(page, ([key, tally]) => tallies.write(key, tally));
      if (page.length < PAGE_SIZE) return tallies.endRound();
    }
  }
}
