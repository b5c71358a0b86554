import type { Site } from '../api/links.js';
import { type EndpointVerdict, judgeService, type TalliesByKey, type Verdict, worseFirst } from '../api/verdict.js';
import { showPort } from '../model/service.js';
import { showSettings } from '../model/settings.js';
import type { SourceName } from '../model/source.js';
import { jsonArray, jsonObject } from '../render/json-pieces.js';
import type { LiveService } from '../table/live-service.js';
import type { AdminContext } from './admin-context.js';
import { type PortWays, waysInto } from './proxy-view.js';
import { type PodView, podView } from './views.js';

/** How many endpoints are shown for each port, unless all are asked for. */
const FIRST_ENDPOINTS = 100;

export interface PortDetails extends PortWays {
  total: number;
  /** Only for a port without endpoints. */
  why: string;
}

export interface EndpointDetails extends Verdict {
  /** Its port's `label`. */
  port: string;
  address: string;
  pod: PodView | undefined;
}

/** One service on the status page. */
export interface Details {
  source: SourceName;
  settings: Record<string, string>;
  problems: string[];
  ports: PortDetails[];
  endpoints: EndpointDetails[];
}

export interface DetailsRequest {
  service: LiveService;
  tallies: TalliesByKey;
  site: Site;
  /** The name of a pod to put first. The others come worst first. */
  pod: string | undefined;
  all: boolean;
}

/** `Details`, as pieces of JSON. */
export async function detailsOf(
  { table, supervisor, traffic, proxy }: AdminContext,
  { service, tallies, site, pod: wanted, all }: DetailsRequest,
): Promise<AsyncIterable<string>> {
  const report = await traffic();
  const { spec } = service;
  const ways = new Map(waysInto(spec, site, proxy).map((each) => [each.label, each]));
  const ports = judgeService(service, table, tallies).ports.filter(({ destination }) =>
    ways.has(showPort(destination)),
  );
  const isWanted = ({ endpoint }: EndpointVerdict): number =>
    Number(wanted !== undefined && table.podById(endpoint.spec.podId)?.spec.name === wanted);
  const shown = ports.flatMap(({ destination, endpoints }) =>
    endpoints
      .toSorted((a, b) => isWanted(b) - isWanted(a) || worseFirst(a, b))
      .slice(0, all ? undefined : FIRST_ENDPOINTS)
      .map((verdict) => ({ port: showPort(destination), verdict })),
  );
  return jsonObject<Details>({
    source: spec.source,
    settings: showSettings(spec.settings),
    problems: ports.length > 0 ? spec.problems : [],
    ports: ports.map(({ destination, endpoints, why }) => ({
      ...(ways.get(showPort(destination)) as PortWays),
      total: endpoints.length,
      why: endpoints.length === 0 ? why : '',
    })),
    endpoints: jsonArray(shown, ({ port, verdict: { endpoint, state, why, ageMs } }): EndpointDetails => {
      const pod = table.podById(endpoint.spec.podId);
      const view = pod && podView(pod, supervisor.monitor(pod.spec.id), report);
      return { port, address: endpoint.address, state, why, ageMs, pod: view };
    }),
  });
}
