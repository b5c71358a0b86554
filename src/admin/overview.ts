import { rootUrlOf, type Site } from '../api/links.js';
import { judgeService, type TalliesByKey, type Verdict } from '../api/verdict.js';
import { VERSION } from '../api/version.js';
import type { Admission } from '../model/caller.js';
import { keyOf } from '../model/service.js';
import { DURATION_BUCKETS, type Tally, type TrafficTotals } from '../model/traffic.js';
import { jsonArray, jsonObject, jsonRecord } from '../render/json-pieces.js';
import type { LiveService } from '../table/live-service.js';
import type { AdminContext } from './admin-context.js';
import { isShown, type PortWays, type ProxyView, waysInto } from './proxy-view.js';

export interface ServiceRow extends Verdict {
  key: string;
  ready: number;
  /** The page gives -1 to a service that is not followed. */
  total: number;
  /** Only under `slashgate proxy`. */
  ports?: PortWays[] | undefined;
}

/** The cluster's services, whether or not their namespace is followed. */
export interface Listing {
  services: Pick<ServiceRow, 'key' | 'ports'>[];
  note: string;
}

export type Counts = Omit<Tally, 'results'>;

/** What the status page polls. It is the page's own, and not part of the admin API. */
export interface Overview {
  version: string;
  /** Empty for a mounted gateway that does not know its own. */
  url: string;
  /** Only under `slashgate proxy`. It may be empty. */
  contextName: string | null;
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

function rowOf(service: LiveService, { tallies, site }: Poll, { table, proxy }: AdminContext): ServiceRow {
  const key = keyOf(service.spec);
  const { ports, ...verdict } = judgeService(service, table, tallies);
  const endpoints = ports.flatMap((port) => port.endpoints);
  const counts = { ready: endpoints.filter(({ ready }) => ready).length, total: endpoints.length };
  return { key, ...counts, ...verdict, ports: proxy && waysInto(service.spec, site, proxy) };
}

function* countsOf({ tallies }: Poll, hidden: ReadonlySet<string>): Generator<[string, Counts]> {
  for (const [key, { results: _, ...counts }] of tallies) if (!hidden.has(key)) yield [key, counts];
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
export function overviewOf(context: AdminContext, poll: Poll): AsyncIterable<string> {
  const { table, proxy } = context;
  const { totals, admission, site, startedAt } = poll;
  const all = table.services.all();
  const hidden = new Set(proxy && all.flatMap(({ spec }) => (isShown(spec, proxy) ? [] : keyOf(spec))));
  const shown = hidden.size > 0 ? all.filter(({ spec }) => !hidden.has(keyOf(spec))) : all;
  return jsonObject<Overview>({
    version: VERSION,
    url: rootUrlOf(site),
    contextName: proxy?.contextName ?? null,
    startedAt,
    user: admission ? { name: admission.user.name, canSignOut: admission.byCookie } : null,
    alerts: alertsOf(context),
    services: jsonArray(shown, (service) => rowOf(service, poll, context)),
    tallies: jsonRecord(countsOf(poll, hidden)),
    totals,
    buckets: DURATION_BUCKETS,
  });
}

/** A `Listing`, as pieces of JSON. It starts no watch. */
export async function listingOf(proxy: ProxyView, site: Site, signal: AbortSignal): Promise<AsyncIterable<string>> {
  const { services, note } = await proxy.list(signal);
  function* rows(): Generator<Listing['services'][number]> {
    for (const service of services)
      if (isShown(service, proxy)) yield { key: keyOf(service), ports: waysInto(service, site, proxy) };
  }
  return jsonObject<Listing>({ services: jsonArray(rows()), note });
}
