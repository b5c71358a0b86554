import { keyOf } from '../../model/service.js';
import { DURATION_BUCKETS, type Tally, type TrafficReport } from '../../model/traffic.js';
import type { LiveService } from '../../table/live-service.js';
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
  /** What is wrong with the gateway itself. */
  alerts: string[];
  services: ServiceRow[];
  /** Only for services that have had a request. */
  tallies: Record<string, Tally>;
  buckets: number[];
}

function rowOf(service: LiveService, { ejected, services }: TrafficReport): ServiceRow {
  const row = { key: keyOf(service.spec), ready: 0, total: 0, why: '' };
  for (const { endpoints, serving } of service.destinations) {
    const passedOver = row.key in services ? serving.filter(({ address }) => `${row.key}/${address}` in ejected) : [];
    row.ready += serving.length - passedOver.length;
    row.total += endpoints.length;
    if (serving.length < endpoints.length)
      row.why ||= endpoints.map((endpoint) => service.whyUnready(endpoint)).find(Boolean) ?? '';
    if (passedOver[0]) row.why ||= `${passedOver[0].address} is passed over, after failures to connect`;
  }
  row.why ||= service.spec.problems[0] ?? '';
  return row;
}

export async function overviewOf({ table, reloads, cluster, site, traffic }: AdminContext): Promise<Overview> {
  const report = await traffic();
  const { scheme, host, base } = site();
  const alerts = [
    table.phase !== 'ready' && `The gateway is not ready: it is ${table.phase}.`,
    reloads.lastFailed &&
      'The manifests on disk could not be loaded, so the last good ones are in use. See the events.',
    cluster?.connected === false &&
      'The cluster is not being followed, so its last known state is in use. See the events.',
  ].filter((alert) => alert !== false);
  const services = table.services.all().map((service) => rowOf(service, report));
  return {
    version: VERSION,
    url: `${scheme}://${host}${base}`,
    alerts,
    services,
    tallies: report.services,
    buckets: DURATION_BUCKETS,
  };
}
