import { isDeepStrictEqual } from 'node:util';
import { type Subject, subjectOf } from '../model/event.js';
import { type LastResults, noResults, portKey } from '../model/last-results.js';
import { DEFAULT_GRACE_MS } from '../model/pod.js';
import { protocolSetFor, UNDECLARED } from '../model/protocol.js';
import { type EndpointSpec, findPort, type Service } from '../model/service.js';
import type { Settings } from '../model/settings.js';
import type { SourceName } from '../model/source.js';
import { emptyTally, type Tally } from '../model/traffic.js';
import { Destination, type Owner } from './destination.js';
import { Endpoint } from './endpoint.js';
import type { LivePod } from './live-pod.js';

/** The most unlisted ports that are kept, so that a port scan cannot grow the table. */
const MAX_ASKED_FOR = 64;

export type FindPod = (id: string | undefined) => LivePod | undefined;

function identity({ host, port, hostname, otherHosts, podId, inCluster }: EndpointSpec): string {
  return `${host} ${port} ${hostname} ${otherHosts} ${podId} ${inCluster}`;
}

/** A service in the table. An update keeps the endpoints that it names again, with their connections. */
export class LiveService implements Owner {
  destinations: Destination[] = [];
  /** Made on first use: most services of a large cluster are never asked for. */
  usedTally: Tally | undefined;
  readonly #findPod: FindPod;
  /** With `anyPort`: the further ports that URLs have named, oldest first. They are not listed. */
  #askedFor: Map<number, Destination> | undefined;

  constructor(
    public spec: Service,
    findPod: FindPod,
  ) {
    this.#findPod = findPod;
  }

  get subject(): Subject {
    return subjectOf('Service', this.spec);
  }

  get source(): SourceName {
    return this.spec.source;
  }

  get settings(): Settings {
    return this.spec.settings;
  }

  get sticky(): boolean {
    return this.spec.sticky;
  }

  get tally(): Tally {
    this.usedTally ??= emptyTally();
    return this.usedTally;
  }

  get gauge(): Tally {
    return this.tally;
  }

  get endpoints(): Endpoint[] {
    return this.#all.flatMap((destination) => destination.endpoints);
  }

  get #all(): Destination[] {
    return this.#askedFor ? [...this.destinations, ...this.#askedFor.values()] : this.destinations;
  }

  get podIds(): string[] {
    return this.endpoints.flatMap(({ spec }) => spec.podId ?? []);
  }

  update(spec: Service): void {
    const before = new Map(this.endpoints.map((endpoint) => [identity(endpoint.spec), endpoint]));
    const after = new Map<string, Endpoint>();
    const sameSettings = isDeepStrictEqual(spec.settings, this.spec.settings);
    const endpointFor = (endpointSpec: EndpointSpec): Endpoint => {
      const key = identity(endpointSpec);
      const endpoint = after.get(key) ?? before.get(key) ?? new Endpoint(endpointSpec);
      endpoint.spec = endpointSpec;
      if (!sameSettings) endpoint.closeIdleConnections();
      this.#findPod(endpointSpec.podId)?.add(endpoint);
      after.set(key, endpoint);
      return endpoint;
    };

    const unclaimed = new Map(this.destinations.map((destination) => [destination.name, destination]));
    this.spec = spec;
    this.destinations = spec.ports.map(({ name, port, protocol, endpoints }) => {
      const destination = unclaimed.get(name) ?? new Destination(this, name, port, protocol);
      unclaimed.delete(name);
      return Object.assign(destination, { port, protocol, endpoints: endpoints.map(endpointFor) });
    });
    const [listed] = spec.anyPort ? spec.ports : [];
    for (const destination of this.#askedFor?.values() ?? []) {
      const { port } = destination;
      destination.protocol = protocolSetFor(spec.settings['app-protocol'], destination) ?? UNDECLARED;
      destination.endpoints = listed?.endpoints.map((endpoint) => endpointFor({ ...endpoint, port })) ?? [];
    }
    for (const gone of unclaimed.values()) {
      gone.endpoints = [];
      gone.setServing([], false);
    }
    for (const [key, endpoint] of before) if (!after.has(key)) this.#retire(endpoint);
    this.#forgetOldResults();
  }

  /** Only for a service with `anyPort`. */
  destinationAt(port: number): Destination {
    const known = this.destinations.find((listed) => listed.port === port) ?? this.#askedFor?.get(port);
    if (known) return known;
    this.#askedFor ??= new Map();
    for (const [oldPort, old] of this.#askedFor) {
      if (this.#askedFor.size < MAX_ASKED_FOR) break;
      this.#askedFor.delete(oldPort);
      for (const endpoint of old.endpoints) endpoint.closeIdleConnections();
    }
    const destination = new Destination(this, '', port, UNDECLARED);
    this.#askedFor.set(port, destination);
    this.update(this.spec);
    this.refresh();
    return destination;
  }

  /** Works out which endpoints get traffic, after a change to the service or to a pod's health. */
  refresh(): void {
    for (const destination of this.#all) {
      const healthy = destination.endpoints.filter(
        ({ spec }) => (this.#findPod(spec.podId)?.health.state ?? 'Ready') === 'Ready',
      );
      const ready = healthy.filter(({ spec }) => spec.condition === 'ready');
      const serving = ready.length > 0 ? ready : healthy.filter(({ spec }) => spec.condition === 'terminating');
      const settling =
        serving.length === 0 && destination.endpoints.some(({ spec }) => this.#findPod(spec.podId)?.health.settling);
      destination.setServing(serving, settling);
    }
  }

  whyNotServing({ spec }: Endpoint): string {
    const pod = this.#findPod(spec.podId);
    if (pod && pod.health.state !== 'Ready') return pod.health.reason;
    return spec.condition === 'terminating' ? 'it is terminating' : 'its EndpointSlice or Endpoints marks it not ready';
  }

  resultsAt(place: string): LastResults {
    const { results } = this.tally;
    results[place] ??= noResults();
    return results[place];
  }

  resultsOfPort(asked: string): LastResults | undefined {
    const port = findPort(this.destinations, asked);
    return port && this.resultsAt(portKey(port));
  }

  #forgetOldResults(): void {
    const results = this.usedTally?.results;
    if (!results) return;
    const places = new Set([...this.endpoints.map(({ address }) => address), ...this.destinations.map(portKey)]);
    for (const place in results) if (!places.has(place)) delete results[place];
  }

  #retire(endpoint: Endpoint): void {
    const pod = this.#findPod(endpoint.spec.podId);
    if (pod) {
      pod.retire(endpoint);
      return;
    }
    endpoint.closeIdleConnections();
    if (endpoint.work.length === 0) return;
    const reason = `${endpoint.address} left the service and its grace period is over`;
    const timer = setTimeout(() => endpoint.evictAll(reason), DEFAULT_GRACE_MS).unref();
    endpoint.onIdle = () => clearTimeout(timer);
  }
}
