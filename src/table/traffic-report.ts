import { forgetWaiting } from '../model/last-results.js';
import { keyOf } from '../model/service.js';
import type { Tallies, TrafficReport } from '../model/traffic.js';
import type { Work } from './endpoint.js';
import type { Table } from './table.js';

/** What the endpoints that have requests in flight are doing. */
export function workIn(table: Table): Work[] {
  const busy = table.apiEndpoint ? [table.apiEndpoint] : [];
  for (const service of table.services.all()) if (service.usedTally?.inFlight) busy.push(...service.endpoints);
  for (const { inFlight, destinations } of table.podTallies.size > 0 ? table.pods.all() : [])
    if (inFlight > 0) for (const { endpoints } of destinations?.values() ?? []) busy.push(...endpoints);
  return [...new Set(busy)].flatMap(({ work }) => work);
}

/** Requests that hang or stream have not ended, and so have to be asked how they are going. */
function reviewWork(table: Table): void {
  for (const { usedTally } of table.services.all()) if (usedTally) forgetWaiting(usedTally.results);
  for (const { results } of table.podTallies.values()) forgetWaiting(results);
  for (const work of workIn(table)) work.review?.();
}

/** The table's own tallies, and not copies. */
export function talliesOf(table: Table): Tallies {
  reviewWork(table);
  return {
    *[Symbol.iterator]() {
      for (const { spec, usedTally } of table.services.all()) if (usedTally) yield [keyOf(spec), usedTally];
      for (const [namespace, tally] of [...table.podTallies]) yield [`${namespace}/`, tally];
    },
  };
}

/** Whether the table still has the service, or the namespace's pods, that a tally's key names. */
export function hasOwner(table: Table, key: string): boolean {
  const [namespace = '', name] = key.split('/');
  return name ? table.services.get(namespace, name) !== undefined : table.pods.has(namespace);
}

/** The table's part of a traffic report. */
export function reportOn(table: Table): Pick<TrafficReport, 'podWork' | 'readTallies'> {
  const podWork: Record<string, number> = {};
  for (const { spec, workCount } of table.pods.all()) if (workCount > 0) podWork[spec.id] = workCount;
  return { podWork, readTallies: async () => talliesOf(table) };
}
