// An endpoint that fails at once looks least loaded, and would draw most of the traffic. So one that keeps failing
// while others succeed is passed over for a time, as in Envoy's outlier detection.
import type { Endpoint } from './endpoint.js';

const ERRORS_IN_A_ROW = 5;
const FIRST_PASS_OVER_MS = 10_000;
const MAX_PASS_OVER_MS = 80_000;

/** Orders successes and failures across endpoints, without a look at the clock for each request. */
let sequence = 0;

/** A good reply has begun. */
export function noteAnswered({ record }: Endpoint): void {
  record.lastSuccessAt = ++sequence;
}

/** A good reply has ended without a fault of the endpoint's. */
export function noteSucceeded(endpoint: Endpoint): void {
  endpoint.record.errorsInARow = 0;
  if (!endpoint.isOutlier) endpoint.record.passOverMs = 0;
}

/**
 * Returns how long the endpoint is now passed over, or 0. Any caller may be able to provoke an error, so at most half
 * of the endpoints are passed over, and none unless another has succeeded since this one began to fail.
 */
export function noteFailed(endpoint: Endpoint, serving: readonly Endpoint[]): number {
  const { record } = endpoint;
  if (record.errorsInARow++ === 0) record.firstErrorAt = ++sequence;
  if (record.errorsInARow < ERRORS_IN_A_ROW || endpoint.isOutlier || !serving.includes(endpoint)) return 0;
  const others = serving.filter((other) => other !== endpoint && !other.passedOver);
  const succeeds = (other: Endpoint): boolean =>
    other.record.lastSuccessAt > record.firstErrorAt && other.record.errorsInARow < ERRORS_IN_A_ROW;
  if (2 * others.length < serving.length || !others.some(succeeds)) return 0;
  record.passOverMs = Math.min(2 * record.passOverMs || FIRST_PASS_OVER_MS, MAX_PASS_OVER_MS);
  endpoint.outlierUntil = performance.now() + record.passOverMs;
  return record.passOverMs;
}
