import { Waiters } from '../base/promises.js';
import type { Subject } from '../model/event.js';
import type { LastResults } from '../model/last-results.js';
import type { Protocol } from '../model/protocol.js';
import type { Settings } from '../model/settings.js';
import type { SourceName } from '../model/source.js';
import type { Tally } from '../model/traffic.js';
import { Balancer } from './balancer.js';
import type { Endpoint } from './endpoint.js';

/** What the ports of one service or pod have in common. */
export interface Owner {
  readonly subject: Subject;
  readonly source: SourceName;
  readonly settings: Settings;
  /** For a pod's own route, the service whose settings these are. */
  readonly serviceName?: string | undefined;
  readonly sticky: boolean;
  readonly tally: Tally;
  /** Holds the count that `--max-requests-per-service` bounds. */
  readonly gauge: { inFlight: number };
  /** Only for a pod's own route: shows a finished request in the rows of the pod's services. */
  countForServices?(hasFailed: boolean): void;
  /** Why an endpoint is not among those that serve. A pod's own route always serves, and so has no need of this. */
  whyNotServing?(endpoint: Endpoint): string;
  /** For the status page's verdict. `asked` is the port as a route names it. */
  resultsAt?(address: string): LastResults;
  resultsOfPort?(asked: string): LastResults | undefined;
}

export interface EndpointReadiness {
  endpoint: Endpoint;
  ready: boolean;
  /** Why it gets no traffic; empty if it does. */
  reason: string;
}

export interface Readiness {
  ready: number;
  total: number;
  endpoints: EndpointReadiness[];
}

/** One port of a service or pod: where a route leads. It outlasts reloads, so a retry sees the newest endpoints. */
export class Destination {
  /** All of them, ready or not. */
  endpoints: readonly Endpoint[] = [];
  /** Those that the balancer chooses from. */
  serving: readonly Endpoint[] = [];
  /** None serves, but a pod's first probe is under way. */
  settling = false;
  readonly #balancer = new Balancer();
  #settleWaiters: Waiters | undefined;

  constructor(
    public owner: Owner,
    public name: string,
    public port: number,
    public protocol: Protocol,
  ) {}

  /** Which endpoints get traffic now, and why the others do not. Every page, metric and message takes it from here. */
  readiness(): Readiness {
    const serving = new Set(this.serving);
    const endpoints = this.endpoints.map((endpoint): EndpointReadiness => {
      if (!serving.has(endpoint)) return { endpoint, ready: false, reason: this.owner.whyNotServing?.(endpoint) ?? '' };
      if (!endpoint.passedOver) return { endpoint, ready: true, reason: '' };
      const cause = endpoint.health.passedOverAs === 'outlier' ? 'its requests kept failing' : 'failures to connect';
      return { endpoint, ready: false, reason: `it is passed over for now, after ${cause}` };
    });
    return { ready: endpoints.filter(({ ready }) => ready).length, total: endpoints.length, endpoints };
  }

  setServing(serving: readonly Endpoint[], settling: boolean): void {
    this.serving = serving;
    this.settling = settling;
    if (!settling) this.#settleWaiters?.wake();
  }

  /** Resolves when it is no longer `settling`, or after `timeoutMs`. */
  whenSettled(timeoutMs: number): Promise<void> {
    this.#settleWaiters ??= new Waiters();
    return this.#settleWaiters.wait(timeoutMs);
  }

  pick(clientAddress: string, tried?: ReadonlySet<Endpoint>): Endpoint | undefined {
    return this.#balancer.pick(this.serving, this.owner.sticky ? clientAddress : undefined, tried);
  }
}
