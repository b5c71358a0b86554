import type { Admission } from '../../model/caller.js';
import { keyOf } from '../../model/service.js';
import { DURATION_BUCKETS, type Tally } from '../../model/traffic.js';
import type { LiveService } from '../../table/live-service.js';
import { jsonArray, jsonObject, jsonRecord } from '../json-pieces.js';
import { VERSION } from '../version.js';
import type { AdminContext } from './admin-context.js';

export interface ServiceRow {
  key: string;
  ready: number;
  total: number;
  /** The first reason that an endpoint gets no traffic. */
  why: string;
}

/** What the status page polls. It is the page's own, and not part of the admin API. */
export interface Overview {
  version: string;
  url: string;
  user: { name: string; canSignOut: boolean } | null;
  /** What is wrong with the gateway itself. */
  alerts: string[];
  services: ServiceRow[];
  /** Only for services that have had a request. */
  tallies: Record<string, Tally>;
  buckets: number[];
}

function rowOf({ spec, destinations }: LiveService): ServiceRow {
  const row = { key: keyOf(spec), ready: 0, total: 0, why: '' };
  for (const destination of destinations) {
    const { ready, total, endpoints } = destination.readiness();
    const unready = endpoints.find(({ reason }) => reason);
    row.ready += ready;
    row.total += total;
    // A pod's reason names its probe. Without a pod, only the address says which endpoint is meant.
    if (unready) row.why ||= (unready.endpoint.spec.podId ? '' : `${unready.endpoint.address}: `) + unready.reason;
  }
  row.why ||= spec.problems[0] ?? '';
  return row;
}

/** An `Overview`, as pieces of JSON. */
export async function overviewOf(
  { table, reloads, cluster, site, traffic }: AdminContext,
  admission: Admission | undefined,
): Promise<AsyncIterable<string>> {
  const tallies = await (await traffic()).readTallies();
  const { scheme, host, base } = site();
  const alerts = [
    table.phase !== 'ready' && `The gateway is not ready: it is ${table.phase}.`,
    reloads.lastFailed &&
      'The manifests on disk could not be loaded, so the last good ones are in use. See the events.',
    cluster?.connected === false &&
      'The cluster is not being followed, so its last known state is in use. See the events.',
  ].filter((alert) => alert !== false);
  return jsonObject<Overview>({
    version: VERSION,
    url: `${scheme}://${host}${base}`,
    user: admission ? { name: admission.user.name, canSignOut: admission.byCookie } : null,
    alerts,
    services: jsonArray(table.services.all(), rowOf),
    tallies: jsonRecord(tallies),
    buckets: DURATION_BUCKETS,
  });
}
