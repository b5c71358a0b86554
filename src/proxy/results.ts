// Keeps how each endpoint's requests last went, for the status page. Nothing here decides where traffic goes.
import { machineTime } from '../base/machine-time.js';
import type { LastResults } from '../model/last-results.js';
import type { ProxyContext } from './context.js';

/** Clients leave for reasons of their own, so it takes this long a silence. `curl -m 1` waits just under a second. */
const SILENCE_MS = 900;
/** A request that has waited this long is worth a warning. */
const SLOW_MS = 5000;

/** Undefined unless the request is for a service. The API server's proxy does not say which endpoint it chose. */
function resultsOf({ destination: { owner }, endpoint, route, apiPrefix }: ProxyContext): LastResults | undefined {
  return apiPrefix === undefined ? owner.resultsAt?.(endpoint.address) : owner.resultsOfPort?.(route.port);
}

function writeFailure(results: LastResults | undefined, description: string): void {
  if (!results) return;
  results.failedAt = machineTime();
  results.failure = description;
}

/** `beganAt` is when the reply began, so that the end of an old stream does not hide a newer failure. */
export function noteSuccess(context: ProxyContext, beganAt: number): void {
  const results = resultsOf(context);
  const at = machineTime(beganAt);
  if (!results || at <= results.succeededAt) return;
  results.succeededAt = at;
  results.unansweredMs = 0;
}

/** The endpoint failed, and another gets the request. */
export function noteFailedAttempt(context: ProxyContext, description: string): void {
  writeFailure(resultsOf(context), description);
}

export function noteFailure(context: ProxyContext, description: string): void {
  context.failed = true;
  writeFailure(resultsOf(context), description);
}

/** The request had an endpoint, but the gateway could not send it there. */
export function noteUnsendable({ destination, route }: ProxyContext, description: string): void {
  writeFailure(destination.owner.resultsOfPort?.(route.port), description);
}

/** Who answered, or did not. */
export function backendOf({ endpoint, apiPrefix }: ProxyContext): string {
  return apiPrefix === undefined ? endpoint.address : "the API server's proxy";
}

/** The request has ended while the backend had owed it bytes since `owedSince`, on the `performance.now()` clock. */
export function noteAbandoned(context: ProxyContext, owedSince: number): void {
  const results = resultsOf(context);
  if (!results || context.failed) return;
  const hasHead = context.replyHeaders !== undefined;
  const silentMs = performance.now() - owedSince;
  if (hasHead && silentMs < SILENCE_MS) return;
  // The waits of impatient clients add up. Those that overlap count once, and the time between them does not count.
  const now = machineTime();
  results.unansweredMs += now - Math.max(machineTime(owedSince), results.succeededAt, results.abandonedAt);
  results.abandonedAt = now;
  if (results.unansweredMs < SILENCE_MS) return;
  const silence = `${(silentMs / 1000).toFixed(1)} s`;
  const what = hasHead ? `sent no more of its reply for ${silence}` : `gave no reply in ${silence}`;
  const end = context.wasIdle ? 'the idle timeout ended the request' : 'the client left';
  noteFailure(context, `${backendOf(context)} ${what}, and ${end}`);
}

export function noteStillOwed(context: ProxyContext, owedSince: number): void {
  const results = performance.now() - owedSince > SLOW_MS ? resultsOf(context) : undefined;
  if (results) results.waitingSince = Math.max(results.waitingSince, machineTime(owedSince));
}
