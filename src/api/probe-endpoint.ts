import { setMaxListeners } from 'node:events';
import { joinHostPort } from '../base/address.js';
import { RateLimit } from '../base/rate-limit.js';
import { GRPC_CHECK } from '../health/grpc.js';
import { runProbe } from '../health/run-probe.js';
import { GatewayError, methodNotAllowed } from '../model/errors.js';
import type { User } from '../model/identity.js';
import { type Action, type HttpGetAction, PROBE_DEFAULTS, type ProbeOutcome } from '../model/probe.js';
import type { Route, Scheme } from '../model/route.js';
import { showPort } from '../model/service.js';
import type { Network, Peer } from '../model/transport.js';
import { forbiddenRoute } from '../proxy/authorize-step.js';
import { callersProbeHeaders, probeHeaders } from '../proxy/backend-request.js';
import type { Destination } from '../table/destination.js';
import type { Endpoint } from '../table/endpoint.js';
import { noEndpoints, resolve } from '../table/resolve.js';
import type { Table } from '../table/table.js';
import { declaredTarget, normalizeTarget } from '../url/normalize.js';
import type { PostedProbe } from './posted-probe.js';

/** How many of one call's endpoints are probed at a time. */
const CONCURRENCY = 16;

export interface ProbeReport {
  result: ProbeOutcome['result'];
  /** Absent for `tcpSocket` and `grpc`. */
  target?: string | undefined;
  /** Says why there are no endpoints. */
  message?: string | undefined;
  endpoints: (ProbeOutcome & { address: string })[];
}

export interface ProbeEndpointOptions {
  table: Table;
  network: Network;
  probesPerSecond: number;
  allowedHosts: readonly string[];
  mayPortForward: boolean;
}

/** Who asks for a probe. */
export interface ProbeCaller {
  signal: AbortSignal;
  user?: User | undefined;
  /** Whether they may ask for this path of the service. Without it, they may ask for any. */
  mayAskFor?: ((path: string) => Promise<boolean>) | undefined;
}

interface ProbePlan {
  actionFor(endpoint: Endpoint): Action;
  target: string | undefined;
  timeoutSeconds: number;
}

/** An `httpGet` that speaks to the endpoint as the service's own traffic would. */
function asServicePort(
  given: Pick<HttpGetAction, 'path' | 'headers'>,
  scheme: Scheme,
  { owner, protocol }: Destination,
  endpoint: Endpoint,
  user: User | undefined,
): HttpGetAction {
  const { port, tls, http2 } = endpoint.peer(scheme, protocol.http2, owner.settings);
  const headers = probeHeaders(given.headers, owner.settings, user, endpoint.authority);
  return { kind: 'httpGet', verifies: true, path: given.path, headers, scheme, port, tls, http2 };
}

export function worstResult(outcomes: readonly ProbeOutcome[]): ProbeOutcome['result'] {
  return (
    (['failure', 'warning'] as const).find((worst) => outcomes.some(({ result }) => result === worst)) ?? 'success'
  );
}

/** `GET …/probe/PATH` and `POST …/probe`. They change no readiness, and never show a backend's body. */
export class ProbeEndpoint {
  readonly #options: ProbeEndpointOptions;
  readonly #rate: RateLimit;

  constructor(options: ProbeEndpointOptions) {
    this.#options = options;
    this.#rate = new RateLimit(options.probesPerSecond);
  }

  async get(route: Route, caller: ProbeCaller): Promise<ProbeReport> {
    const destination = resolve(this.#options.table, route);
    const target = normalizeTarget(route.rest);
    const scheme = route.scheme ?? destination.protocol.scheme;
    const actionFor = (endpoint: Endpoint): Action =>
      asServicePort({ path: target, headers: [] }, scheme, destination, endpoint, caller.user);
    return this.#probeAll(
      route,
      destination,
      { actionFor, target, timeoutSeconds: PROBE_DEFAULTS.timeoutSeconds },
      caller,
    );
  }

  async post(route: Route, body: string, caller: ProbeCaller): Promise<ProbeReport> {
    if (!/^\/?(\?|$)/.test(route.rest)) {
      throw methodNotAllowed(
        'POST goes to …/probe with no path after it; the path belongs in httpGet.path',
        'GET, HEAD',
      );
    }
    const { readPostedProbe } = await import('./posted-probe.js');
    const destination = resolve(this.#options.table, route);
    const posted = readPostedProbe(body, this.#options.allowedHosts);
    for (const endpoint of destination.endpoints) this.#checkPort(posted, destination, endpoint);
    const { action, namesScheme, timeoutSeconds } = posted;
    const path =
      action.kind === 'httpGet'
        ? `/${action.path.replace(/^\/|#.*/gs, '')}`
        : action.kind === 'grpc'
          ? GRPC_CHECK
          : undefined;
    if (path !== undefined && (await caller.mayAskFor?.(path)) === false) throw forbiddenRoute(route);
    const actionFor = (endpoint: Endpoint): Action => {
      const { port } = endpoint.spec;
      if (action.kind !== 'httpGet') return { ...action, port };
      // The service's own headers may be secrets, which another host must not get.
      if (action.host !== undefined)
        return { ...action, port, headers: callersProbeHeaders(action.headers, destination.owner.settings) };
      return asServicePort(
        action,
        namesScheme ? action.scheme : (route.scheme ?? destination.protocol.scheme),
        destination,
        endpoint,
        caller.user,
      );
    };
    const target = action.kind === 'httpGet' ? declaredTarget(action.path) : undefined;
    return this.#probeAll(route, destination, { actionFor, target, timeoutSeconds }, caller);
  }

  /** Runs `probe` for each endpoint, a few at a time and within `--max-probe-rate`. */
  async toEach<T>(
    endpoints: readonly Endpoint[],
    signal: AbortSignal,
    probe: (endpoint: Endpoint) => Promise<T>,
  ): Promise<T[]> {
    if (endpoints.length > 0 && !this.#rate.take(endpoints.length)) {
      throw new GatewayError(
        'TooManyRequests',
        `more than ${this.#rate.perSecond} probes a second were asked for (--max-probe-rate)`,
      );
    }
    setMaxListeners(CONCURRENCY, signal);
    const outcomes: T[] = [];
    const queue = endpoints.entries();
    const work = async (): Promise<void> => {
      for (const [i, endpoint] of queue) outcomes[i] = await probe(endpoint);
    };
    await Promise.all(Array.from({ length: Math.min(CONCURRENCY, endpoints.length) }, work));
    return outcomes;
  }

  /** The network as a probe of this endpoint needs it, so that a pod behind the API server is never dialled directly. */
  networkFor({ spec: { host, otherHosts, via } }: Endpoint, action?: Action): Network {
    const { network, mayPortForward } = this.#options;
    if (!via && !otherHosts) return network;
    if (via && !mayPortForward)
      throw new GatewayError('NotImplemented', 'a probe goes over port-forward, which --via apiserver rules out');
    if (via && action?.kind === 'tcpSocket' && (action.host ?? host) === host)
      throw new GatewayError(
        'NotImplemented',
        'a tcpSocket probe cannot go over port-forward, which never says that a pod accepted',
      );
    const routed = (peer: Peer): Peer => (peer.host === host ? { ...peer, via, otherHosts } : peer);
    return {
      dial: (peer, done) => network.dial(routed(peer), done),
      open: (peer, use) => network.open(routed(peer), use),
    };
  }

  /** Callers may probe only the container's own port, as in Knative. An endpoint without a pod has only its slice's name for the port. */
  #checkPort({ port: asked, action }: PostedProbe, destination: Destination, { spec }: Endpoint): void {
    const declared = this.#options.table.podById(spec.podId)?.spec.ports.find(({ port }) => port === spec.port);
    const own = { name: declared?.name || destination.name, port: spec.port };
    if (asked === undefined || asked === own.port || asked === own.name) return;
    const problem = `Invalid value: ${JSON.stringify(asked)}: May only probe containerPort ${showPort(own)}, or leave the port out`;
    throw new GatewayError('Invalid', `Probe is invalid: ${action.kind}.port: ${problem}`);
  }

  async #probeAll(
    route: Route,
    destination: Destination,
    { actionFor, target, timeoutSeconds }: ProbePlan,
    { signal, mayAskFor: mayFollow }: ProbeCaller,
  ): Promise<ProbeReport> {
    const { table } = this.#options;
    const { endpoints } = destination;
    if (endpoints.length === 0)
      return { result: 'failure', target, message: noEndpoints(table, route, destination).message, endpoints: [] };
    const outcomes = await this.toEach(endpoints, signal, async (endpoint) => {
      const action = actionFor(endpoint);
      const network = this.networkFor(endpoint, action);
      const address = 'host' in action && action.host ? joinHostPort(action.host, action.port) : endpoint.address;
      return {
        address,
        ...(await runProbe(action, endpoint.spec.host, timeoutSeconds, {
          network,
          signal,
          samePortOnly: true,
          mayFollow,
        })),
      };
    });
    return { result: worstResult(outcomes), target, endpoints: outcomes };
  }
}
