import { keyOf } from '../model/service.js';
import type { TrafficReport } from '../model/traffic.js';
import type { Table } from './table.js';

/** The table's part of a traffic report. */
export function reportOn(table: Table): Pick<TrafficReport, 'services' | 'podWork' | 'ejected'> {
  const report: ReturnType<typeof reportOn> = { services: {}, podWork: {}, ejected: {} };
  const now = performance.now();
  for (const service of table.services.all()) {
    if (!service.usedTally) continue;
    const key = keyOf(service.spec);
    report.services[key] = service.usedTally;
    for (const { passedOverUntil, address } of service.endpoints)
      if (passedOverUntil > now) report.ejected[`${key}/${address}`] = 1;
  }
  for (const [namespace, tally] of table.podTallies) report.services[`${namespace}/`] = tally;
  for (const pod of table.pods.all()) {
    let work = 0;
    for (const endpoint of pod.endpoints) work += endpoint.work.length;
    if (work > 0) report.podWork[pod.spec.id] = work;
  }
  return report;
}
