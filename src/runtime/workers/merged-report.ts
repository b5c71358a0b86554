import { forEachInSlices } from '../../base/turns.js';
import {
  sumTallies,
  sumTotals,
  type Tallies,
  type Tally,
  type TrafficReport,
  type TrafficTotals,
} from '../../model/traffic.js';
import type { Table } from '../../table/table.js';
import { hasOwner } from '../../table/traffic-report.js';
import { answerOf } from './answers.js';
import type { WorkerProcess } from './worker-process.js';
import { PAGE_SIZE } from './worker-protocol.js';

/** What a worker said last. It stands in while the worker does not answer. */
interface LastHeard {
  totals: TrafficTotals;
  tallies: Map<string, Tally>;
  /** It let a call time out, and has answered none since. */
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
  #sums = new Map<string, Tally>();
  #refreshing: Promise<void> = Promise.resolve();
  #nextRefresh: Promise<void> | undefined;

  constructor(table: Table) {
    this.#table = table;
  }

  add(worker: WorkerProcess): void {
    this.#workers.set(worker, { totals: sumTotals([]), tallies: new Map(), silent: false });
  }

  remove(worker: WorkerProcess): void {
    const last = this.#workers.get(worker);
    if (!last) return;
    this.#workers.delete(worker);
    this.#deadTotals = sumTotals([this.#deadTotals, { ...last.totals, podWork: {}, connections: 0 }]);
    if (last.tallies.size > 0) this.#newlyDead.push(last);
  }

  async read(): Promise<TrafficReport> {
    await Promise.all(
      [...this.#workers].map(async ([worker, last]) => {
        const totals = await answerOf(worker.call('totals'));
        last.totals = totals ?? last.totals;
        last.silent = !totals;
      }),
    );
    const totals = sumTotals([this.#deadTotals, ...[...this.#workers.values()].map((last) => last.totals)]);
    return { ...totals, readTallies: () => this.#readTallies() };
  }

  /** A refresh that has begun may be too old for this reader, so all who come meanwhile share the one after it. */
  async #readTallies(): Promise<Tallies> {
    this.#nextRefresh ??= this.#refreshing.then(() => {
      this.#nextRefresh = undefined;
      this.#refreshing = this.#refresh();
      return this.#refreshing;
    });
    await this.#nextRefresh;
    return { [Symbol.iterator]: () => this.#entries() };
  }

  *#entries(): Generator<[string, Tally]> {
    for (const key of [...this.#sums.keys()]) {
      const tally = this.#sums.get(key);
      if (tally) yield [key, tally];
    }
  }

  async #refresh(): Promise<void> {
    await Promise.all([...this.#workers].map(([worker, last]) => this.#fetchTallies(worker, last)));
    // Both are taken at one moment, so that a worker that dies during the sums is counted exactly once.
    const [living, newlyDead] = [[...this.#workers.values()], this.#newlyDead.splice(0)];
    const dead = this.#deadTallies;
    for (const { tallies } of newlyDead) {
      await forEachInSlices(tallies, ([key, tally]) => addTo(dead, key, { ...tally, inFlight: 0, openTunnels: 0 }));
    }
    await forEachInSlices(dead.keys(), (key) => hasOwner(this.#table, key) || dead.delete(key));
    const sums = new Map<string, Tally>();
    for (const tallies of [dead, ...living.map((last) => last.tallies)]) {
      await forEachInSlices(tallies, ([key, tally]) => addTo(sums, key, tally));
    }
    this.#sums = sums;
  }

  async #fetchTallies(worker: WorkerProcess, last: LastHeard): Promise<void> {
    if (last.silent) return;
    const tallies = new Map<string, Tally>();
    for (let from: 'start' | 'next' = 'start'; ; from = 'next') {
      const page = await answerOf(worker.call('tallies', from));
      if (!page) return;
      await forEachInSlices(page, ([key, tally]) => tallies.set(key, tally));
      if (page.length < PAGE_SIZE) break;
    }
    last.tallies = tallies;
  }
}

function addTo(sums: Map<string, Tally>, key: string, tally: Tally): void {
  const earlier = sums.get(key);
  sums.set(key, earlier ? sumTallies([earlier, tally]) : tally);
}
