import type { Endpoint } from './endpoint.js';

/** FNV-1a with a final mix, since addresses differ in few bits. */
function hash(text: string): number {
  let bits = 0x811c9dc5;
  for (let i = 0; i < text.length; i++) bits = Math.imul(bits ^ text.charCodeAt(i), 0x01000193);
  bits = Math.imul(bits ^ (bits >>> 16), 0x85ebca6b);
  bits = Math.imul(bits ^ (bits >>> 13), 0xc2b2ae35);
  return (bits ^ (bits >>> 16)) >>> 0;
}

/** Rendezvous hashing: every worker and replica agrees, and a change moves only the clients that it must. */
function favourite(endpoints: readonly Endpoint[], client: string): Endpoint | undefined {
  let best: Endpoint | undefined;
  let bestScore = -1;
  for (const endpoint of endpoints) {
    const score = hash(`${client} ${endpoint.address}`);
    if (score > bestScore) [best, bestScore] = [endpoint, score];
  }
  return best;
}

/** Chooses among the endpoints of one port that may get traffic. */
export class Balancer {
  #turn = 0;

  /**
   * `stickyTo` is the client's address when the service has session affinity.
   * Endpoints that are passed over are a last resort; those in `tried` are never chosen.
   */
  pick(
    serving: readonly Endpoint[],
    stickyTo: string | undefined,
    tried: ReadonlySet<Endpoint> | undefined,
  ): Endpoint | undefined {
    if (tried === undefined && stickyTo === undefined) {
      const chosen = this.#lessLoaded(serving);
      if (chosen === undefined || !chosen.passedOver) return chosen;
    }
    const untried = serving.filter((endpoint) => !tried?.has(endpoint));
    const usable = untried.filter((endpoint) => !endpoint.passedOver);
    const candidates = usable.length > 0 ? usable : untried;
    if (stickyTo !== undefined) return favourite(candidates, stickyTo);
    // A retry prefers endpoints that have not failed, so that a few attempts find those that work among thousands.
    const unfailed = tried ? candidates.filter(({ health }) => health.connectFailures === 0) : candidates;
    const best = unfailed.length > 0 ? unfailed : candidates;
    return this.#lessLoadedAt(best, Math.floor(Math.random() * best.length));
  }

  #lessLoaded(endpoints: readonly Endpoint[]): Endpoint | undefined {
    if (endpoints.length < 2) return endpoints[0];
    this.#turn = (this.#turn + 1) % endpoints.length;
    return this.#lessLoadedAt(endpoints, this.#turn);
  }

  /** The one at `index`, unless a random other has fewer requests in flight. */
  #lessLoadedAt(endpoints: readonly Endpoint[], index: number): Endpoint | undefined {
    const first = endpoints[index];
    if (first === undefined || first.load === 0) return first;
    const second = endpoints[
      (index + 1 + Math.floor(Math.random() * (endpoints.length - 1))) % endpoints.length
    ] as Endpoint;
    return second.load < first.load && !second.passedOver ? second : first;
  }
}
