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
  durations: Histogram;
  receivedBytes: number;
  sentBytes: number;
  inFlight: number;
  openTunnels: number;
  tunnels: number;
  retries: number;
  /** Times that an endpoint was passed over. The metric and the event call this an ejection. */
  passOvers: number;
}

export function emptyTally(): Tally {
  const durations = emptyHistogram();
  return {
    codes: {},
    durations,
    receivedBytes: 0,
    sentBytes: 0,
    inFlight: 0,
    openTunnels: 0,
    tunnels: 0,
    retries: 0,
    passOvers: 0,
  };
}

/** What one process knows of its traffic. */
export interface TrafficReport {
  /** By `namespace/service`. Requests sent straight to a pod are under `namespace/`. */
  services: Record<string, Tally>;
  /** Requests refused before they were tied to a service, by status. */
  refusals: Record<string, number>;
  /** Requests that the gateway's own pages answered, by status. */
  ownReplies: Record<string, number>;
  /** Exchanges and tunnels, by pod id. */
  podWork: Record<string, number>;
  connections: number;
}

/** A service's endpoint is passed over from now on, or with `forMs` at 0 no longer. */
export interface PassOver {
  namespace: string;
  name: string;
  address: string;
  forMs: number;
}

type Counts = { [key: string]: number | Counts };

function addInto(total: Counts, part: Counts): Counts {
  for (const [key, value] of Object.entries(part)) {
    if (typeof value === 'number') total[key] = ((total[key] as number | undefined) ?? 0) + value;
    else total[key] = addInto((total[key] ?? (Array.isArray(value) ? [] : {})) as Counts, value);
  }
  return total;
}

/** A report is numbers all the way down, so the workers' reports add up field by field. */
export function sumReports(reports: readonly TrafficReport[]): TrafficReport {
  const nothing: TrafficReport = { services: {}, refusals: {}, ownReplies: {}, podWork: {}, connections: 0 };
  return ([nothing, ...reports] as unknown as Counts[]).reduce(addInto, {}) as unknown as TrafficReport;
}

/** What is still true of a report once its process has died. */
export function countersOf({ services, refusals, ownReplies }: TrafficReport): TrafficReport {
  const settled = Object.entries(services).map(([key, tally]) => [key, { ...tally, inFlight: 0, openTunnels: 0 }]);
  return { ...sumReports([]), refusals, ownReplies, services: Object.fromEntries(settled) };
}
