import { keyOf } from '../model/service.js';
import type { TrafficReport } from '../model/traffic.js';
import type { Table } from './table.js';

/** The table's part of a traffic report. */
export function reportOn(table: Table): Pick<TrafficReport, 'services' | 'podWork'> {
  const report: ReturnType<typeof reportOn> = { services: {}, podWork: {} };
  for (const { spec, usedTally } of table.services.all()) if (usedTally) report.services[keyOf(spec)] = usedTally;
  for (const [namespace, tally] of table.podTallies) report.services[`${namespace}/`] = tally;
  for (const { spec, workCount } of table.pods.all()) if (workCount > 0) report.podWork[spec.id] = workCount;
  return report;
}
