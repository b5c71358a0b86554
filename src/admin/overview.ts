import { rootUrlOf, type Site } from '../api/links.js';
import { judgeService, type TalliesByKey, type Verdict } from '../api/verdict.js';
import { VERSION } from '../api/version.js';
import type { Admission } from '../model/caller.js';
import { keyOf } from '../model/service.js';
import { DURATION_BUCKETS, type Tally, type TrafficTotals } from '../model/traffic.js';
import { jsonArray, jsonObject, jsonRecord } from '../render/json-pieces.js';
import type { LiveService } from '../table/live-service.js';
import type { Table } from '../table/table.js';
import type { AdminContext } from './admin-context.js';

export interface ServiceRow extends Verdict {
  key: string;
  ready: number;
  total: number;
}

export type Counts = Omit<Tally, 'results'>;

/** What the status page polls. It is the page's own, and not part of the admin API. */
export interface Overview {
  version: string;
  /** Empty for a mounted gateway that does not know its own. */
  url: string;
  /** The time from which the totals count. */
  startedAt: string;
  user: { name: string; canSignOut: boolean } | null;
  /** What is wrong with the gateway itself. */
  alerts: string[];
  services: ServiceRow[];
  /** Only for services that have had a request. */
  tallies: Record<string, Counts>;
  totals: TrafficTotals['proxied'];
  buckets: number[];
}

/** One poll of the page. */
export interface Poll {
  tallies: TalliesByKey;
  totals: Overview['totals'];
  admission: Admission | undefined;
  site: Site;
  startedAt: string;
}

function rowOf(service: LiveService, tallies: Poll['tallies'], table: Table): ServiceRow {
  const key = keyOf(service.spec);
  const { ports, ...verdict } = judgeService(service, table, tallies);
  const endpoints = ports.flatMap((port) => port.endpoints);
  return { key, ready: endpoints.filter(({ ready }) => ready).length, total: endpoints.length, ...verdict };
}

function* countsOf(tallies: Poll['tallies']): Generator<[string, Counts]> {
  for (const [key, { results: _, ...counts }] of tallies) yield [key, counts];
}

function alertsOf(context: AdminContext): string[] {
  const { table, reloads, secrets, certificates, sessionStore, cluster, unusedFlags } = context;
  return [
    table.phase !== 'ready' && `The gateway is not ready: it is ${table.phase}.`,
    reloads.lastFailed &&
      'The manifests on disk could not be loaded, so the last good ones are in use. See the events.',
    ...secrets.map(({ problem }) => problem),
    ...certificates().map(({ problem }) => problem?.message),
    !sessionStore.isUp && 'The session store does not answer, so signed-in browsers get a 503. See the events.',
    ...unusedFlags(),
    cluster?.connected === false &&
      'The cluster is not being followed, so its last known state is in use. See the events.',
  ].filter((alert) => typeof alert === 'string');
}

/** An `Overview`, as pieces of JSON. */
export function overviewOf(
  context: AdminContext,
  { tallies, totals, admission, site, startedAt }: Poll,
): AsyncIterable<string> {
  const { table } = context;
  return jsonObject<Overview>({
    version: VERSION,
    url: rootUrlOf(site),
    startedAt,
    user: admission ? { name: admission.user.name, canSignOut: admission.byCookie } : null,
    alerts: alertsOf(context),
    services: jsonArray(table.services.all(), (service) => rowOf(service, tallies, table)),
    tallies: jsonRecord(countsOf(tallies)),
    totals,
    buckets: DURATION_BUCKETS,
  });
}
