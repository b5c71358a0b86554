import type { Counts, Overview } from '../admin/overview.js';

const MAX_SAMPLES = 120;
/** After a longer gap between polls the chart starts anew, since a line across the gap would mislead. */
const MAX_GAP_MS = 15_000;

export interface Rate {
  requests: number;
  failures: number;
  /** The upper bound of the bucket that holds the 95th percentile. It is 0 without requests, and infinite past the last bucket. */
  p95Ms: number;
  tunnels: number;
}

/** Since the gateway started, but for `tunnels`, which are those open now. */
export type Totals = Omit<Rate, 'p95Ms'>;

interface Interval extends Totals {
  buckets: number[];
}

interface Sample {
  byService: Map<string, Interval>;
  /** Not the sum of the services, which counts a request by a pod's route more than once. */
  all: Pick<Rate, 'requests' | 'failures'>;
}

function totalsOf(tallies: readonly (Counts | undefined)[]): Totals {
  const totals = { requests: 0, failures: 0, tunnels: 0 };
  for (const tally of tallies) {
    for (const count of Object.values(tally?.codes ?? {})) totals.requests += count;
    totals.requests += tally?.byPodRoutes.requests ?? 0;
    totals.failures += (tally?.failed ?? 0) + (tally?.byPodRoutes.failed ?? 0);
    totals.tunnels += tally?.openTunnels ?? 0;
  }
  return totals;
}

function between(before: Counts | undefined, now: Counts, seconds: number): Interval {
  const [from, to] = [totalsOf([before]), totalsOf([now])];
  const rate = (field: keyof Totals): number => Math.max(0, to[field] - from[field]) / seconds;
  const buckets = now.durations.buckets.map((count, i) => Math.max(0, count - (before?.durations.buckets[i] ?? 0)));
  return { requests: rate('requests'), failures: rate('failures'), tunnels: to.tunnels, buckets };
}

/** Turns the gateway's running totals into rates, and keeps those of the last polls. */
export class Rates {
  readonly #samples: Sample[] = [];
  #last: (Pick<Overview, 'tallies' | 'totals' | 'startedAt'> & { time: number }) | undefined;
  #bounds: number[] = [];

  add({ tallies, totals, buckets, startedAt }: Overview): void {
    const time = performance.now();
    const follows = this.#last?.startedAt === startedAt && time - this.#last.time < MAX_GAP_MS;
    const last = follows ? this.#last : undefined;
    if (!last) this.#samples.length = 0;
    this.#last = { tallies, totals, startedAt, time };
    this.#bounds = buckets;
    const seconds = last ? (time - last.time) / 1000 : 1;
    const intervals = Object.entries(tallies).map(
      ([key, tally]) => [key, between((last?.tallies ?? tallies)[key], tally, seconds)] as const,
    );
    const byService = new Map(intervals.filter(([, { requests, tunnels }]) => requests + tunnels > 0));
    const rate = (field: keyof typeof totals): number =>
      Math.max(0, totals[field] - (last?.totals ?? totals)[field]) / seconds;
    this.#samples.push({ byService, all: { requests: rate('requests'), failures: rate('failed') } });
    if (this.#samples.length > MAX_SAMPLES) this.#samples.shift();
  }

  /** Oldest first: for one service, or for all together. */
  history(key?: string): Rate[] {
    return this.#samples.map(({ byService, all }) =>
      key === undefined
        ? { ...this.#combine([...byService.values()]), ...all }
        : this.#combine([byService.get(key) ?? []].flat()),
    );
  }

  /** The mean of the last few polls, so that a row does not flicker. */
  requestsPerSecond(key: string): number {
    const last = this.#samples.slice(-5);
    return last.reduce((sum, sample) => sum + (sample.byService.get(key)?.requests ?? 0), 0) / (last.length || 1);
  }

  /** For one service, or for all together. */
  totals(key?: string): Totals {
    const { tallies = {}, totals } = this.#last ?? {};
    if (key !== undefined) return totalsOf([tallies[key]]);
    return { ...totalsOf(Object.values(tallies)), requests: totals?.requests ?? 0, failures: totals?.failed ?? 0 };
  }

  #combine(intervals: Interval[]): Rate {
    const sum = (read: (interval: Interval) => number): number =>
      intervals.reduce((total, interval) => total + read(interval), 0);
    const counts = [...this.#bounds, Number.NaN].map((_, i) => sum(({ buckets }) => buckets[i] ?? 0));
    let left = 0.95 * counts.reduce((a, b) => a + b);
    const index =
      left === 0
        ? -1
        : counts.findIndex((count) => {
            left -= count;
            return left <= 0;
          });
    const p95Ms = index < 0 ? 0 : 1000 * (this.#bounds[index] ?? Number.POSITIVE_INFINITY);
    return {
      requests: sum(({ requests }) => requests),
      failures: sum(({ failures }) => failures),
      tunnels: sum(({ tunnels }) => tunnels),
      p95Ms,
    };
  }
}

export function figure(value: number): string {
  return value.toLocaleString('en', { maximumFractionDigits: value < 10 ? 1 : 0 });
}
