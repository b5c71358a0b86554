import type { Subject } from '../model/event.js';
import type { Protocol, Source } from '../model/service.js';
import type { Settings } from '../model/settings.js';
import type { Tally } from '../model/traffic.js';
import { Balancer } from './balancer.js';
import type { Endpoint } from './endpoint.js';

/** What the ports of one service or pod have in common. */
export interface Owner {
  readonly subject: Subject;
  readonly source: Source;
  readonly settings: Settings;
  readonly sticky: boolean;
  readonly tally: Tally;
  /** Holds the count that `--max-requests-per-service` bounds. */
  readonly gauge: { inFlight: number };
}

/** One port of a service or pod: where a route leads. It outlasts reloads, so a retry sees the newest endpoints. */
export class Destination {
  /** All of them, ready or not. */
  endpoints: readonly Endpoint[] = [];
  /** Those that get traffic. */
  serving: readonly Endpoint[] = [];
  /** None serves, but a pod's first probe is under way. */
  settling = false;
  readonly #balancer = new Balancer();

  constructor(
    public owner: Owner,
    public name: string,
    public port: number,
    public protocol: Protocol,
  ) {}

  pick(clientAddress: string, tried?: readonly Endpoint[]): Endpoint | undefined {
    return this.#balancer.pick(this.serving, this.owner.sticky ? clientAddress : undefined, tried);
  }
}
