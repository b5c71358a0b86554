import type { ProcessUsage } from '../base/process-usage.js';
import { mergeResults, type ResultsByPlace } from './last-results.js';

/** Upper bounds of the duration histograms, in seconds. */
export const DURATION_BUCKETS = [0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30];

/** Counts for each bucket alone, the last for what is beyond them all. */
export interface Histogram {
  buckets: number[];
  sum: number;
}

export function emptyHistogram(): Histogram {
  return { buckets: new Array<number>(DURATION_BUCKETS.length + 1).fill(0), sum: 0 };
}

export function observe(histogram: Histogram, seconds: number): void {
  let index = 0;
  while (index < DURATION_BUCKETS.length && seconds > (DURATION_BUCKETS[index] as number)) index++;
  (histogram.buckets[index] as number)++;
  histogram.sum += seconds;
}

/** One service's traffic, as plain numbers that the hot path adds to and a scrape reads. */
export interface Tally {
  /** Finished requests by status. */
  codes: Record<string, number>;
  /** Those with a 5xx, and those whose reply the backend cut off or never gave. */
  failed: number;
  /** Requests straight to the service's pods. Only the status page adds these, since metrics have them under `namespace/`. */
  byPodRoutes: { requests: number; failed: number };
  durations: Histogram;
  receivedBytes: number;
  sentBytes: number;
  inFlight: number;
  openTunnels: number;
  tunnels: number;
  retries: number;
  /** Times that an endpoint was passed over. The metric and the event call this an ejection. */
  passOvers: number;
  /** The same for failed requests, where `passOvers` is for failures to connect. */
  outliers: number;
  /** Not a count, so workers' results are merged and not added. */
  results: ResultsByPlace;
}

export function emptyTally(): Tally {
  const durations = emptyHistogram();
  return {
    codes: {},
    failed: 0,
    byPodRoutes: { requests: 0, failed: 0 },
    durations,
    receivedBytes: 0,
    sentBytes: 0,
    inFlight: 0,
    openTunnels: 0,
    tunnels: 0,
    retries: 0,
    passOvers: 0,
    outliers: 0,
    results: {},
  };
}

/**
 * By `namespace/service`. Requests sent straight to a pod are under `namespace/`. It can be gone through more than
 * once and with pauses, and gives each tally as it is by then.
 */
export type Tallies = Iterable<[key: string, tally: Tally]>;

/** The figures that do not grow with the number of services. */
export interface TrafficTotals {
  /** The sum of all tallies, also of those whose service is gone. */
  proxied: { requests: number; failed: number };
  /** Requests refused before they were tied to a service, by status. */
  refusals: Record<string, number>;
  /** Requests that the gateway's own pages answered, by status. */
  ownReplies: Record<string, number>;
  /** Exchanges and tunnels, by pod id. */
  podWork: Record<string, number>;
  connections: number;
  droppedLogLines: number;
}

/** What is known of the traffic. */
export interface TrafficReport extends TrafficTotals {
  /** Apart from the rest, since fetching them from workers is much work. */
  readTallies(): Promise<Tallies>;
  /** Only with workers. One that does not answer is left out. */
  readWorkerUsage?(): Promise<ProcessUsage[]>;
}

/** A service's endpoint is passed over from now on, or with `forMs` at 0 no longer. */
export interface PassOver {
  namespace: string;
  name: string;
  address: string;
  cause: 'unreachable' | 'outlier';
  forMs: number;
}

/** What a worker has let through under rate limits: for each service and caller, its share of the period. */
export type Spending = [key: string, costMs: number][];

type Counts = { [key: string]: number | Counts };

/** An array's keys are numbers here, since turning them into text would be most of the work. */
function keysOf(counts: Counts): Iterable<string | number> {
  return Array.isArray(counts) ? counts.keys() : Object.keys(counts);
}

function addInto(total: Counts, part: Counts): Counts {
  for (const key of keysOf(part)) {
    const value = part[key] as Counts[string];
    if (typeof value === 'number') total[key] = ((total[key] as number | undefined) ?? 0) + value;
    else total[key] = addInto((total[key] ?? (Array.isArray(value) ? [] : {})) as Counts, value);
  }
  return total;
}

function copyInto(target: Counts, source: Counts): void {
  for (const key of keysOf(target)) if (!(key in source)) delete target[key];
  for (const key of keysOf(source)) {
    const [old, value] = [target[key], source[key] as Counts[string]];
    if (typeof old === 'object' && typeof value === 'object') copyInto(old, value);
    else target[key] = value;
  }
}

/** Makes `target` equal to `source`, and keeps the objects that it is made of. */
export function copyTally(source: Tally, target: Tally): void {
  copyInto(target as unknown as Counts, source as unknown as Counts);
}

/** Counts are numbers all the way down, so those of the workers add up field by field. */
function sum<T>(zero: T, parts: readonly T[]): T {
  return (parts as readonly Counts[]).reduce(addInto, zero as Counts) as T;
}

export function sumTallies(tallies: readonly Tally[]): Tally {
  const counts = tallies.map((tally) => ({ ...tally, results: {} }));
  return Object.assign(sum(emptyTally(), counts), { results: mergeResults(tallies.map(({ results }) => results)) });
}

export function sumTotals(totals: readonly TrafficTotals[]): TrafficTotals {
  const proxied = { requests: 0, failed: 0 };
  return sum({ proxied, refusals: {}, ownReplies: {}, podWork: {}, connections: 0, droppedLogLines: 0 }, totals);
}
