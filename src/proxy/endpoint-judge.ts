import { formatDuration } from '../base/units.js';
import { type Report, warning } from '../model/event.js';
import type { PassOver } from '../model/traffic.js';
import { noteConnected, noteConnectFailure } from '../table/balancer.js';
import { noteFailed } from '../table/outliers.js';
import { headerValue, type RawHeaders } from '../wire/headers.js';
import type { ProxyContext } from './context.js';

/** An endpoint's failures make one `BackendFailed` event in this time at most. */
const REPORT_EVERY_MS = 1000;
/** UNKNOWN, DEADLINE_EXCEEDED, INTERNAL, UNAVAILABLE and DATA_LOSS. */
const GRPC_SERVER_ERRORS = ['2', '4', '13', '14', '15'];

/** A 501 or 505 is about the request, and every endpoint would give it. */
export function isServerError(status: number): boolean {
  return status >= 500 && status < 600 && status !== 501 && status !== 505;
}

/** gRPC's errors come with a 200, in the head or in the trailers. */
export function grpcServerError(fields: RawHeaders): string | undefined {
  const code = headerValue(fields, 'grpc-status');
  return code !== undefined && GRPC_SERVER_ERRORS.includes(code) ? code : undefined;
}

/** Holds what happened to a request for or against its endpoint, and reports when that is passed over. */
export class EndpointJudge {
  readonly #report: Report;
  readonly #onPassOver: ((passOver: PassOver) => void) | undefined;

  constructor(report: Report, onPassOver?: (passOver: PassOver) => void) {
    this.#report = report;
    this.#onPassOver = onPassOver;
  }

  connected(context: ProxyContext): void {
    if (noteConnected(context.endpoint)) this.#announce(context, 'unreachable', 0);
  }

  couldNotConnect(context: ProxyContext, description: string): void {
    const { endpoint, destination } = context;
    const forMs = noteConnectFailure(endpoint, destination.serving);
    if (forMs === 0) return;
    destination.owner.tally.passOvers++;
    this.#announce(context, 'unreachable', forMs);
    const message = `Endpoint ${endpoint.address} is passed over after repeated failures: ${description}`;
    this.#report(warning(destination.owner.subject, 'EndpointEjected', message));
  }

  /** The endpoint had the request, and answered with an error, badly, or not at all. */
  failed(context: ProxyContext, description: string): void {
    const { endpoint, destination } = context;
    const { settings, tally, subject } = destination.owner;
    const forMs = settings['outlier-detection'] === false ? 0 : noteFailed(endpoint, destination.serving);
    if (forMs === 0) return;
    tally.outliers++;
    this.#announce(context, 'outlier', forMs);
    const why = `since its requests keep failing while other endpoints' succeed: ${description}`;
    const message = `Endpoint ${endpoint.address} is passed over for ${formatDuration(forMs)}, ${why}`;
    this.#report(warning(subject, 'OutlierEjected', message));
  }

  /** The client gets an error for it. */
  gaveUp({ endpoint, destination }: ProxyContext, description: string): void {
    const now = performance.now();
    if (now - endpoint.reportedAt < REPORT_EVERY_MS) return;
    endpoint.reportedAt = now;
    this.#report(warning(destination.owner.subject, 'BackendFailed', description));
  }

  #announce({ route, endpoint }: ProxyContext, cause: PassOver['cause'], forMs: number): void {
    this.#onPassOver?.({ namespace: route.namespace, name: route.name, address: endpoint.address, cause, forMs });
  }
}
