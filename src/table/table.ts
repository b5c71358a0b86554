import { Multimap } from '../base/multimap.js';
import type { Change, Phase } from '../model/change.js';
import type { Pod, PodPort } from '../model/pod.js';
import { type Protocol, protocolOfPortName, UNDECLARED } from '../model/protocol.js';
import { keyOf, type Service } from '../model/service.js';
import { byRank } from '../model/source.js';
import { emptyTally, type PassOver, type Tally } from '../model/traffic.js';
import { ChosenNames } from './chosen-names.js';
import type { Endpoint } from './endpoint.js';
import { LivePod } from './live-pod.js';
import { type FindPod, LiveService } from './live-service.js';

/** Two look-ups, so that a request builds no key. */
class ByName<T> {
  readonly #namespaces = new Map<string, Map<string, T>>();

  get(namespace: string, name: string): T | undefined {
    return this.#namespaces.get(namespace)?.get(name);
  }

  set(namespace: string, name: string, value: T): void {
    this.#namespaces.set(namespace, (this.#namespaces.get(namespace) ?? new Map<string, T>()).set(name, value));
  }

  delete(namespace: string, name: string): void {
    const names = this.#namespaces.get(namespace);
    if (names?.delete(name) && names.size === 0) this.#namespaces.delete(namespace);
  }

  has(namespace: string): boolean {
    return this.#namespaces.has(namespace);
  }

  all(): T[] {
    return [...this.#namespaces.values()].flatMap((names) => [...names.values()]);
  }
}

function hasSettings({ settings }: LiveService): boolean {
  return Object.keys(settings).length > 0;
}

/** The routing table. Changes build it, each at a cost that does not grow with it; the traffic path only reads. */
export class Table {
  phase: Phase = 'syncing';
  readonly services = new ByName<LiveService>();
  readonly pods = new ByName<LivePod>();
  readonly chosenNames = new ChosenNames();
  /** For requests sent straight to a pod, by namespace. */
  readonly podTallies = new Map<string, Tally>();
  /** How many services have these settings, so that a gateway where none has does not look for them. */
  readonly usersOf = { 'cors-origins': 0, 'identity-headers': 0, 'public-paths': 0, inspect: 0 };
  /** With `--via`: where the requests of any service are that go through the API server's proxy. */
  apiEndpoint: Endpoint | undefined;
  /** The pods whose name a pod of a higher rank has taken, by key. */
  readonly #hiddenPods = new Multimap<string, LivePod>();
  readonly #podsById = new Map<string, LivePod>();
  readonly #servicesByPod = new Multimap<string, LiveService>();

  readonly podById: FindPod = (id) => (id === undefined ? undefined : this.#podsById.get(id));

  /** The order within a batch does not matter: pods come before the services that name them, and leave after. */
  apply(changes: readonly Change[]): void {
    const touched = new Set<LiveService>();
    const touchServicesOf = (podId: string): void => {
      for (const service of this.#servicesByPod.get(podId)) touched.add(service);
    };
    for (const change of changes) if (change.kind === 'pod' && change.pod) this.#setPod(change.pod);
    for (const change of changes) {
      if (change.kind === 'service') {
        const service = this.#setService(change.namespace, change.name, change.service);
        if (service) touched.add(service);
      } else if (change.kind === 'health') {
        this.#podsById.get(change.id)?.setHealth(change.health);
        touchServicesOf(change.id);
      } else if (change.kind === 'phase') {
        this.phase = change.phase;
      }
    }
    for (const change of changes) {
      if (change.kind !== 'pod' || change.pod) continue;
      this.#removePod(change.id);
      touchServicesOf(change.id);
    }
    for (const service of touched) service.refresh();
  }

  /** The service whose settings hold on a pod's own route: of those that send to that port, the first that has any. */
  serviceOfPort(pod: LivePod, { port, at, service: declared }: PodPort): LiveService | undefined {
    const named = declared && this.services.get(pod.spec.namespace, declared.name);
    if (named && hasSettings(named)) return named;
    const { id } = pod.spec;
    if (!pod.servicesByPort) {
      pod.servicesByPort = new Map();
      const services = [...this.#servicesByPod.get(id)].filter(hasSettings);
      for (const service of services.sort((a, b) => (a.spec.name < b.spec.name ? 1 : -1)))
        for (const { spec } of service.endpoints) if (spec.podId === id) pod.servicesByPort.set(spec.port, service);
    }
    return pod.servicesByPort.get(at?.port ?? port);
  }

  /** How a pod's own route speaks to a port: as the services that send there do, or else as its name suggests. */
  protocolOfPort(pod: LivePod, { port, at, service, suggested }: PodPort): Protocol {
    if (service?.protocol.name) return service.protocol;
    if (!pod.protocolsByPort) {
      pod.protocolsByPort = new Map();
      for (const { name, protocol, endpoints } of this.servicesOf(pod).flatMap(({ destinations }) => destinations)) {
        const target = endpoints.find(({ spec }) => spec.podId === pod.spec.id)?.spec.port;
        // A port that has stayed plain against its name says something too.
        if (target && (protocol.name || protocolOfPortName(name)) && !pod.protocolsByPort.get(target)?.name)
          pod.protocolsByPort.set(target, protocol);
      }
    }
    return pod.protocolsByPort.get(at?.port ?? port) ?? suggested ?? UNDECLARED;
  }

  servicesOf({ spec }: LivePod): LiveService[] {
    return [...this.#servicesByPod.get(spec.id)];
  }

  podTally(namespace: string): Tally {
    const tally = this.podTallies.get(namespace) ?? emptyTally();
    this.podTallies.set(namespace, tally);
    return tally;
  }

  /** Shows in this table what a worker found out about an endpoint. */
  notePassOver({ namespace, name, address, cause, forMs }: PassOver): void {
    for (const endpoint of this.services.get(namespace, name)?.endpoints ?? []) {
      if (endpoint.address === address) endpoint.health.passOver(cause, forMs);
    }
  }

  close(): void {
    const endpoints = [...this.services.all(), ...this.#podsById.values()].flatMap((owner) => [...owner.endpoints]);
    for (const endpoint of endpoints) endpoint.closeIdleConnections();
  }

  #setService(namespace: string, name: string, spec: Service | undefined): LiveService | undefined {
    const known = this.services.get(namespace, name);
    const service = known ?? (spec && new LiveService(spec, this.podById));
    if (!service) return undefined;
    this.chosenNames.update(known?.spec, spec);
    for (const setting of ['cors-origins', 'identity-headers', 'public-paths', 'inspect'] as const)
      this.usersOf[setting] += Number(Boolean(spec?.settings[setting])) - Number(Boolean(known?.settings[setting]));
    for (const podId of service.podIds) {
      this.#servicesByPod.delete(podId, service);
      this.podById(podId)?.forgetServices();
    }
    service.update(spec ?? { ...service.spec, ports: [] });
    for (const podId of service.podIds) {
      this.#servicesByPod.add(podId, service);
      this.podById(podId)?.forgetServices();
    }
    if (spec) this.services.set(namespace, name, service);
    else this.services.delete(namespace, name);
    return service;
  }

  #setPod(spec: Pod): void {
    const pod = this.#podsById.get(spec.id) ?? new LivePod(spec);
    this.#unname(pod);
    pod.spec = spec;
    this.#podsById.set(spec.id, pod);
    const holder = this.pods.get(spec.namespace, spec.name);
    const [shown, hidden] = holder && byRank(holder.spec, spec) < 0 ? [holder, pod] : [pod, holder];
    this.pods.set(spec.namespace, spec.name, shown);
    if (hidden) this.#hiddenPods.add(keyOf(spec), hidden);
    for (const service of this.#servicesByPod.get(spec.id)) {
      for (const endpoint of service.endpoints) if (endpoint.spec.podId === spec.id) pod.add(endpoint);
    }
  }

  #removePod(id: string): void {
    const pod = this.#podsById.get(id);
    if (!pod) return;
    this.#unname(pod);
    this.#podsById.delete(id);
    pod.remove();
    if (!this.pods.has(pod.spec.namespace)) this.podTallies.delete(pod.spec.namespace);
  }

  /** The name may already belong to the pod's successor. */
  #unname(pod: LivePod): void {
    const { namespace, name } = pod.spec;
    pod.forgetDestinations();
    const key = keyOf(pod.spec);
    this.#hiddenPods.delete(key, pod);
    if (this.pods.get(namespace, name) !== pod) return;
    const [next] = [...this.#hiddenPods.get(key)].sort((a, b) => byRank(a.spec, b.spec));
    this.pods.delete(namespace, name);
    if (!next) return;
    this.#hiddenPods.delete(key, next);
    this.pods.set(namespace, name, next);
  }
}
