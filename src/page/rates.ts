import type { Overview } from '../api/admin/overview.js';
import type { Tally } from '../model/traffic.js';

const MAX_SAMPLES = 120;

export interface Rate {
  requests: number;
  errors: number;
  /** The upper bound of the bucket that holds the 95th percentile. */
  p95Ms: number;
  tunnels: number;
}

interface Interval extends Omit<Rate, 'p95Ms'> {
  buckets: number[];
}

function between(before: Tally | undefined, now: Tally, seconds: number): Interval {
  const grown = Object.entries(now.codes).map(
    ([code, count]) => [Number(code), Math.max(0, count - (before?.codes[code] ?? 0)) / seconds] as const,
  );
  const from = (least: number): number => grown.reduce((sum, [code, rate]) => sum + (code >= least ? rate : 0), 0);
  const buckets = now.durations.buckets.map((count, i) => Math.max(0, count - (before?.durations.buckets[i] ?? 0)));
  return { requests: from(0), errors: from(500), tunnels: now.openTunnels, buckets };
}

/** Turns the gateway's running totals into rates, and keeps those of the last polls. */
export class Rates {
  readonly #samples: Map<string, Interval>[] = [];
  #last: { tallies: Overview['tallies']; time: number } | undefined;
  #bounds: number[] = [];

  add({ tallies, buckets }: Overview): void {
    const [last, time] = [this.#last, performance.now()];
    this.#last = { tallies, time };
    this.#bounds = buckets;
    const seconds = last ? (time - last.time) / 1000 : 1;
    const intervals = Object.entries(tallies).map(
      ([key, tally]) => [key, between((last?.tallies ?? tallies)[key], tally, seconds)] as const,
    );
    if (
      this.#samples.push(new Map(intervals.filter(([, { requests, tunnels }]) => requests + tunnels > 0))) > MAX_SAMPLES
    )
      this.#samples.shift();
  }

  /** Oldest first: for one service, or for all together. */
  history(key?: string): Rate[] {
    return this.#samples.map((sample) =>
      this.#combine(key === undefined ? [...sample.values()] : [sample.get(key) ?? []].flat()),
    );
  }

  /** The mean of the last few polls, so that a row does not flicker. */
  recent(key: string): Omit<Rate, 'p95Ms'> {
    const last = this.#samples.slice(-5).map((sample) => sample.get(key));
    const mean = (field: 'requests' | 'errors'): number =>
      last.reduce((sum, interval) => sum + (interval?.[field] ?? 0), 0) / (last.length || 1);
    return { requests: mean('requests'), errors: mean('errors'), tunnels: last.at(-1)?.tunnels ?? 0 };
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
    const p95Ms = index < 0 ? 0 : 1000 * (this.#bounds[index] ?? this.#bounds.at(-1) ?? 0);
    return {
      requests: sum(({ requests }) => requests),
      errors: sum(({ errors }) => errors),
      tunnels: sum(({ tunnels }) => tunnels),
      p95Ms,
    };
  }
}

export function figure(value: number): string {
  return value.toLocaleString('en', { maximumFractionDigits: value < 10 ? 1 : 0 });
}
