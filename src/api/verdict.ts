// What the status page and the index say of a service: its readiness, and how its requests last went.
import { machineTime } from '../base/machine-time.js';
import { forEachInSlices } from '../base/pacer.js';
import { type LastResults, latestOf, portKey, type ResultsByPlace } from '../model/last-results.js';
import { keyOf, showPort } from '../model/service.js';
import { SOURCE_RULES } from '../model/source.js';
import type { Tally, TrafficReport } from '../model/traffic.js';
import type { Destination, EndpointReadiness } from '../table/destination.js';
import type { LivePod } from '../table/live-pod.js';
import type { LiveService } from '../table/live-service.js';
import type { Table } from '../table/table.js';

/** When some requests succeed and some fail, the very last one is chance. These thresholds keep a row from flickering. */
const RECENT_SUCCESS_MS = 2000;
const RECENT_FAILURE_MS = 5000;

/** Worst first. `unchecked` means that nothing is known either way. */
const STATES = ['failing', 'degraded', 'unchecked', 'ok', 'not served'] as const;
export type State = (typeof STATES)[number];

export type TalliesByKey = ReadonlyMap<string, Tally>;
/** By `NAMESPACE/NAME:PORT`, with the port's number. */
export type PortStates = Record<string, State>;

export interface Verdict {
  state: State;
  /** What is wrong, or else what is not known. */
  why: string;
  /** The age of the reason, if it is about a request. */
  ageMs?: number | undefined;
}

export interface EndpointVerdict extends Verdict, EndpointReadiness {}

export interface PortVerdict extends Verdict {
  destination: Destination;
  endpoints: EndpointVerdict[];
}

export function worseFirst(a: Verdict, b: Verdict): number {
  return STATES.indexOf(a.state) - STATES.indexOf(b.state);
}

/** Of two verdicts that are equally bad, the newer explains more. */
function worstOf(verdicts: readonly Verdict[]): Verdict | undefined {
  const order = (a: Verdict, b: Verdict): number =>
    worseFirst(a, b) || Number(a.why === '') - Number(b.why === '') || (a.ageMs ?? 0) - (b.ageMs ?? 0);
  return verdicts.length > 0 ? verdicts.reduce((worst, next) => (order(next, worst) < 0 ? next : worst)) : undefined;
}

function troubleIn(
  { succeededAt, failedAt, failure, waitingSince }: LastResults,
  address: string,
): Verdict | undefined {
  const now = machineTime();
  const ageMs = Math.round(now - failedAt);
  const failedLast = failedAt > succeededAt;
  const isFailing = failedLast && (succeededAt === 0 || now - succeededAt > RECENT_SUCCESS_MS);
  if (waitingSince > Math.max(failedAt, succeededAt)) {
    const why = `${address} has not answered a request, nor any other since`;
    return { state: isFailing ? 'failing' : 'degraded', why, ageMs: Math.round(now - waitingSince) };
  }
  if (isFailing) return { state: 'failing', why: failure, ageMs };
  if (failedLast || (failedAt > 0 && ageMs < RECENT_FAILURE_MS))
    return { state: 'degraded', why: `some requests fail: ${failure}`, ageMs };
  return undefined;
}

/** No endpoint is to blame for these, so they are judged for the port as a whole. */
function refusalsIn({ succeededAt, refusedAt, refusal }: LastResults): Verdict | undefined {
  const now = machineTime();
  const ageMs = Math.round(now - refusedAt);
  if (refusedAt === 0 || (refusedAt < succeededAt && ageMs >= RECENT_FAILURE_MS)) return undefined;
  const isAll = refusedAt > succeededAt && (succeededAt === 0 || now - succeededAt > RECENT_SUCCESS_MS);
  return { state: 'degraded', why: `${isAll ? '' : 'some '}requests are being refused: ${refusal}`, ageMs };
}

/** The verdict on an endpoint with no known fault. */
function evidenceFor(pod: LivePod | undefined, { succeededAt }: LastResults): Verdict {
  if (pod?.isProbed) return { state: 'ok', why: '' };
  const isClusters = pod !== undefined && SOURCE_RULES[pod.spec.source].probedElsewhere;
  const lack = isClusters ? 'not probed by the gateway' : 'not probed';
  if (succeededAt > 0)
    return { state: 'ok', why: `${lack}; its last request succeeded`, ageMs: Math.round(machineTime() - succeededAt) };
  if (isClusters) return { state: 'ok', why: `${lack}; the cluster says that it is ready` };
  return { state: 'unchecked', why: `${lack}, and no request has been answered yet` };
}

function judgeEndpoint(readiness: EndpointReadiness, results: LastResults, table: Table): EndpointVerdict {
  const { endpoint, ready, reason } = readiness;
  const { address, spec, passedOver } = endpoint;
  if (ready)
    return { ...readiness, ...(troubleIn(results, address) ?? evidenceFor(table.podById(spec.podId), results)) };
  // A pod's reason names its probe. Without a pod, only the address says which endpoint is meant.
  const why = `${spec.podId ? '' : `${address}: `}${reason}${passedOver && results.failure ? `: ${results.failure}` : ''}`;
  return { ...readiness, state: 'failing', why };
}

/** A port fails if no endpoint serves, or if some ready ones fail and no request has succeeded at the others. */
function judgePort(service: LiveService, destination: Destination, tallies: TalliesByKey, table: Table): PortVerdict {
  const own = tallies.get(keyOf(service.spec))?.results;
  const byPodRoutes = tallies.get(`${service.spec.namespace}/`)?.results;
  const resultsOf = ({ endpoint }: EndpointReadiness): LastResults =>
    latestOf([own?.[endpoint.address], own?.[portKey(destination)], byPodRoutes?.[endpoint.address]]);
  const endpoints = destination.readiness().endpoints.map((each) => judgeEndpoint(each, resultsOf(each), table));
  const ready = endpoints.filter((each) => each.ready);
  const failing = ready.filter(({ state }) => state === 'failing');
  const succeeds = ready.some((each) => each.state !== 'failing' && resultsOf(each).succeededAt > 0);
  // An endpoint that is passed over still gets the requests if no other is ready.
  const isLastResort = (each: EndpointReadiness): boolean => {
    const { succeededAt, failedAt } = resultsOf(each);
    return each.endpoint.passedOver && succeededAt > failedAt && destination.serving.includes(each.endpoint);
  };
  const isFailing = ready.length === 0 ? !endpoints.some(isLastResort) : failing.length > 0 && !succeeds;
  const worst = worstOf(failing) ?? worstOf(endpoints);
  if (!worst) {
    const why = service.spec.problems[0] ?? 'no pod or EndpointSlice gives it an address';
    return { destination, endpoints, state: 'failing', why: `no endpoints: ${why}` };
  }
  const state = worst.state === 'failing' && !isFailing ? 'degraded' : worst.state;
  const refused = state === 'ok' || state === 'unchecked' ? refusalsIn(latestOf(ready.map(resultsOf))) : undefined;
  if (refused) return { destination, endpoints, ...refused };
  // Affinity or light traffic may leave some endpoints untried, which says nothing against the port.
  const working = state === 'unchecked' ? worstOf(ready.filter((each) => each.state === 'ok' && each.why)) : undefined;
  const { why, ageMs } = working ?? worst;
  return { destination, endpoints, state: working?.state ?? state, why, ageMs };
}

/** A service that takes any port lists one, and its requests may all be for others. */
function judgeAnyPort(listed: PortVerdict, results: ResultsByPlace): Verdict {
  const asked = Object.entries(results)
    .filter(([, { succeededAt, failedAt, waitingSince }]) => succeededAt + failedAt + waitingSince > 0)
    .map(([address, each]) => troubleIn(each, address) ?? evidenceFor(undefined, each));
  const refused = refusalsIn(latestOf(Object.values(results)));
  const worst = listed.endpoints.length > 0 ? worstOf(refused ? [...asked, refused] : asked) : undefined;
  if (!worst) return listed;
  return worst.state === 'failing' && asked.some(({ state }) => state === 'ok')
    ? { ...worst, state: 'degraded' }
    : worst;
}

/** A service is as bad as its worst port. */
export function judgeService(
  service: LiveService,
  table: Table,
  tallies: TalliesByKey,
): Verdict & { ports: PortVerdict[] } {
  const { spec, destinations } = service;
  const ports = destinations.map((destination) => judgePort(service, destination, tallies, table));
  const verdicts = ports.map((port): Verdict => {
    if (spec.anyPort) return judgeAnyPort(port, tallies.get(keyOf(spec))?.results ?? {});
    const namesPort = ports.length > 1 && port.why !== '';
    return namesPort ? { ...port, why: `port ${showPort(port.destination)}: ${port.why}` } : port;
  });
  const [problem] = spec.problems;
  const { state, why, ageMs } = worstOf(verdicts) ?? { state: 'not served', why: 'it declares no TCP port' };
  if (problem && (state === 'ok' || state === 'unchecked')) return { state: 'degraded', why: problem, ports };
  return { state, why, ageMs, ports };
}

export async function talliesIn(report: TrafficReport): Promise<TalliesByKey> {
  const tallies = new Map<string, Tally>();
  await forEachInSlices(await report.readTallies(), ([key, tally]) => tallies.set(key, tally));
  return tallies;
}

export async function portStatesOf(table: Table, report: TrafficReport): Promise<PortStates> {
  const tallies = await talliesIn(report);
  const states: PortStates = {};
  await forEachInSlices(table.services.all(), (service) => {
    const { state, ports } = judgeService(service, table, tallies);
    for (const port of ports)
      states[`${keyOf(service.spec)}:${port.destination.port}`] = ports.length > 1 ? port.state : state;
  });
  return states;
}
