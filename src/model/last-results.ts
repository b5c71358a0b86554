/** How requests last went at one endpoint. Times are by `machineTime`, and 0 is never. */
export interface LastResults {
  /** When the latest good reply began. */
  succeededAt: number;
  failedAt: number;
  /** What went wrong then. */
  failure: string;
  /** When the gateway itself last turned a request away, as for a limit, and with what. */
  refusedAt: number;
  refusal: string;
  /** How long clients have waited in vain since the last success, and when the last of them left. Neither is merged. */
  unansweredMs: number;
  abandonedAt: number;
  /** Of the requests in flight that have waited too long, since when the newest has. */
  waitingSince: number;
}

/** A service's, by endpoint address. What no one endpoint is known to have had is under `portKey`. */
export type ResultsByPlace = Record<string, LastResults>;

export function portKey({ name }: { name: string }): string {
  return `port ${name}`;
}

export function noResults(): LastResults {
  return {
    succeededAt: 0,
    failedAt: 0,
    failure: '',
    refusedAt: 0,
    refusal: '',
    unansweredMs: 0,
    abandonedAt: 0,
    waitingSince: 0,
  };
}

/** What several observers know together. */
export function latestOf(parts: readonly (LastResults | undefined)[]): LastResults {
  const known = parts.filter((part) => part !== undefined);
  const latest = noResults();
  for (const { succeededAt, failedAt, failure, refusedAt, refusal, waitingSince } of known) {
    latest.waitingSince = Math.max(latest.waitingSince, waitingSince);
    latest.succeededAt = Math.max(latest.succeededAt, succeededAt);
    if (failedAt > latest.failedAt) Object.assign(latest, { failedAt, failure });
    if (refusedAt > latest.refusedAt) Object.assign(latest, { refusedAt, refusal });
  }
  return latest;
}

export function mergeResults(parts: readonly ResultsByPlace[]): ResultsByPlace {
  const merged: ResultsByPlace = {};
  for (const part of parts) for (const place in part) merged[place] ??= latestOf(parts.map((each) => each[place]));
  return merged;
}

export function forgetWaiting(results: ResultsByPlace): void {
  for (const place in results) (results[place] as LastResults).waitingSince = 0;
}
