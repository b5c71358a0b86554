// The one place that hears how attempts end. It keeps the endpoint's health, which decides where traffic goes, and its
// last results, which only the status page reads.
import { machineTime } from '../base/machine-time.js';
import { formatDuration } from '../base/units.js';
import { type Report, warning } from '../model/event.js';
import type { LastResults } from '../model/last-results.js';
import type { PassOver } from '../model/traffic.js';
import type { ProxyContext } from './context.js';

/** An endpoint's failures make one `BackendFailed` event in this time at most. */
const REPORT_EVERY_MS = 1000;
/** Clients leave for reasons of their own, so it takes this long a silence. `curl -m 1` waits just under a second. */
const SILENCE_MS = 900;
/** A request that has waited this long is worth a warning. */
const SLOW_MS = 5000;
/** A reply that has gone on for this long without a fault is a stream that works. */
const STREAMING_MS = 2000;
/** UNKNOWN, DEADLINE_EXCEEDED, INTERNAL, UNAVAILABLE and DATA_LOSS. */
const GRPC_SERVER_ERRORS = ['2', '4', '13', '14', '15'];

/** What one attempt says about its endpoint. It is given once, as soon as it is known. */
export type Outcome =
  /** A good reply has ended, or the request ended while one was under way. */
  | { kind: 'succeeded' }
  /** A 5xx or a gRPC error. `answer` follows the word "answered". */
  | { kind: 'errorReply'; answer: string }
  /** No connection was made. */
  | { kind: 'unreachable'; description: string }
  /** The endpoint had the request, and answered badly or not at all. */
  | { kind: 'broken'; description: string }
  /** Nothing for or against it: the client left first, or the fault lies elsewhere. */
  | { kind: 'inconclusive' };

export const SUCCEEDED: Outcome = { kind: 'succeeded' };
export const INCONCLUSIVE: Outcome = { kind: 'inconclusive' };

/** A 501 or 505 is about the request, and every endpoint would give it. */
export function errorInStatus(status: number): Outcome | undefined {
  const isError = status >= 500 && status < 600 && status !== 501 && status !== 505;
  return isError ? { kind: 'errorReply', answer: `${status}` } : undefined;
}

/** gRPC's errors come with a 200, in the head or in the trailers. */
export function errorInGrpcStatus(code: string): Outcome | undefined {
  return GRPC_SERVER_ERRORS.includes(code) ? { kind: 'errorReply', answer: `with gRPC status ${code}` } : undefined;
}

export function backendOf({ endpoint, apiPrefix }: ProxyContext): string {
  return apiPrefix === undefined ? endpoint.address : "the API server's proxy";
}

/** Undefined unless the request is for a service or pod. The API server's proxy does not say which endpoint it chose. */
export function resultsOf({
  destination: { owner },
  endpoint,
  route,
  apiPrefix,
}: ProxyContext): LastResults | undefined {
  return apiPrefix === undefined ? owner.resultsAt?.(endpoint.address) : owner.resultsOfPort?.(route.port);
}

/** `beganAt` is when the reply began, so that the end of an old stream does not hide a newer failure. */
function showSuccess(context: ProxyContext, beganAt: number): void {
  const results = resultsOf(context);
  const at = machineTime(beganAt);
  if (!results || at <= results.succeededAt) return;
  results.succeededAt = at;
  results.unansweredMs = 0;
}

export function showFailure(results: LastResults | undefined, description: string): void {
  if (!results) return;
  results.failedAt = machineTime();
  results.failure = description;
}

export function showRefusal(results: LastResults | undefined, description: string): void {
  if (!results) return;
  results.refusedAt = machineTime();
  results.refusal = description;
}

/** For a request in flight, since one that hangs or streams has no outcome yet. */
export function showProgress(context: ProxyContext, owedSince: number | undefined, isGoingWell: boolean): void {
  const { headAt, sentAt, failed } = context.progress;
  const now = performance.now();
  if (owedSince !== undefined && now - owedSince > SLOW_MS) {
    const results = resultsOf(context);
    if (results) results.waitingSince = Math.max(results.waitingSince, machineTime(owedSince));
  }
  const beganAt = headAt || sentAt;
  if (isGoingWell && !failed && (owedSince ?? now) - beganAt > STREAMING_MS) showSuccess(context, beganAt);
}

/** For a request that ended while the backend owed it bytes. Returns the failure, once clients have waited long enough. */
export function countWaitInVain(context: ProxyContext, owedSince: number): string | undefined {
  const results = resultsOf(context);
  const hasHead = context.replyHeaders !== undefined;
  const silentMs = performance.now() - owedSince;
  if (!results || (hasHead && silentMs < SILENCE_MS)) return undefined;
  // The waits of impatient clients add up. Those that overlap count once, and the time between them does not count.
  const now = machineTime();
  results.unansweredMs += now - Math.max(machineTime(owedSince), results.succeededAt, results.abandonedAt);
  results.abandonedAt = now;
  if (results.unansweredMs < SILENCE_MS) return undefined;
  const silence = `${(silentMs / 1000).toFixed(1)} s`;
  const what = hasHead ? `sent no more of its reply for ${silence}` : `gave no reply in ${silence}`;
  const end = context.wasIdle ? 'the idle timeout ended the request' : 'the client left';
  return `${backendOf(context)} ${what}, and ${end}`;
}

/** Counts each outcome for or against its endpoint, and reports when that is passed over. */
export class Outcomes {
  readonly #report: Report;
  readonly #onPassOver: ((passOver: PassOver) => void) | undefined;

  constructor(report: Report, onPassOver?: (passOver: PassOver) => void) {
    this.#report = report;
    this.#onPassOver = onPassOver;
  }

  record(context: ProxyContext, outcome: Outcome): void {
    if (outcome.kind === 'succeeded') this.#succeeded(context);
    else if (outcome.kind === 'errorReply') this.#failed(context, `it answered ${outcome.answer}`);
    else if (outcome.kind === 'broken') this.#failed(context, outcome.description);
    else if (outcome.kind === 'unreachable') this.#unreachable(context, outcome.description);
  }

  /** An endpoint that takes a connection is used again at once, however long its reply takes. */
  connected(context: ProxyContext): void {
    if (context.endpoint.health.connected()) this.#announce(context, 'unreachable', 0);
  }

  /** No further attempt follows, so the client gets an error. */
  gaveUp({ endpoint: { health }, destination }: ProxyContext, description: string): void {
    const now = performance.now();
    if (now - health.reportedAt < REPORT_EVERY_MS) return;
    health.reportedAt = now;
    this.#report(warning(destination.owner.subject, 'BackendFailed', description));
  }

  #succeeded(context: ProxyContext): void {
    const { endpoint, progress, ended, status } = context;
    endpoint.health.succeeded();
    if (progress.failed) return;
    // A reply that came whole began when it ended.
    const wasCutShort = ended && status !== 101;
    showSuccess(context, progress.headAt || (wasCutShort ? progress.sentAt : performance.now()));
  }

  #unreachable(context: ProxyContext, description: string): void {
    const { endpoint, destination } = context;
    const forMs = endpoint.health.couldNotConnect(destination.serving);
    if (forMs === 0) return;
    destination.owner.tally.passOvers++;
    this.#announce(context, 'unreachable', forMs);
    const message = `Endpoint ${endpoint.address} is passed over after repeated failures: ${description}`;
    this.#report(warning(destination.owner.subject, 'EndpointEjected', message));
  }

  #failed(context: ProxyContext, description: string): void {
    const { endpoint, destination } = context;
    const { settings, tally, subject } = destination.owner;
    const forMs = settings['outlier-detection'] === false ? 0 : endpoint.health.failed(destination.serving);
    if (forMs === 0) return;
    tally.outliers++;
    this.#announce(context, 'outlier', forMs);
    const why = `since its requests keep failing while other endpoints' succeed: ${description}`;
    const message = `Endpoint ${endpoint.address} is passed over for ${formatDuration(forMs)}, ${why}`;
    this.#report(warning(subject, 'OutlierEjected', message));
  }

  #announce({ route, endpoint }: ProxyContext, cause: PassOver['cause'], forMs: number): void {
    this.#onPassOver?.({ namespace: route.namespace, name: route.name, address: endpoint.address, cause, forMs });
  }
}
