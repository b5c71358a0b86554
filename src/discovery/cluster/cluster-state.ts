import { isIP } from 'node:net';
import { isDeepStrictEqual } from 'node:util';
import type { Networks } from '../../base/address.js';
import { Multimap } from '../../base/multimap.js';
import type { Change } from '../../model/change.js';
import type { Service } from '../../model/service.js';
import { externalSubset, joinService, type Locate } from '../join.js';
import type { ServiceObject, SliceObject, Subset } from '../manifests/objects.js';
import type { Resolved } from '../names.js';
import { isDiallable } from './cluster-guard.js';
import type { ClusterPod } from './read-cluster-pod.js';

function addressesOf(subsets: readonly Subset[]): string[] {
  return subsets.flatMap(({ endpoints }) => endpoints.map(({ address }) => address));
}

/** A cluster's objects, indexed so that a change to one leads straight to the services that it touches. */
export class ClusterState {
  readonly #allowed: Networks | undefined;
  readonly #resolve: (name: string) => Resolved;
  readonly #services = new Map<string, ServiceObject>();
  readonly #slices = new Map<string, SliceObject>();
  readonly #pods = new Map<string, ClusterPod>();
  readonly #slicesByService = new Multimap<string, SliceObject>();
  /** By `namespace/ip`. Pods on a node's own network share one. */
  readonly #podsByIp = new Multimap<string, ClusterPod>();
  /** The keys of the services whose endpoints name an IP address or a DNS name, as of their last publishing. */
  readonly #users = new Multimap<string, string>();
  readonly #addressesUsed = new Map<string, string[]>();
  readonly #stale = new Set<string>();
  #podChanges = new Map<string, Change>();

  /** `allowed` is where endpoints that are no pod of their namespace may be. */
  constructor(allowed: Networks | undefined, resolve: (name: string) => Resolved) {
    this.#allowed = allowed;
    this.#resolve = resolve;
  }

  setService(key: string, service: ServiceObject | undefined): void {
    if (this.#store(this.#services, key, service)) this.#stale.add(key);
  }

  setSlice(key: string, slice: SliceObject | undefined): void {
    const before = this.#slices.get(key);
    if (!this.#store(this.#slices, key, slice)) return;
    for (const [version, act] of [
      [before, 'delete'],
      [slice, 'add'],
    ] as const) {
      if (!version) continue;
      this.#slicesByService[act](`${version.namespace}/${version.service}`, version);
      this.#stale.add(`${version.namespace}/${version.service}`);
    }
  }

  setPod(key: string, entry: ClusterPod | undefined): void {
    const before = this.#pods.get(key);
    if (!this.#store(this.#pods, key, entry)) return;
    for (const [version, act] of [
      [before, 'delete'],
      [entry, 'add'],
    ] as const) {
      if (!version) continue;
      const { pod, ips } = version;
      this.#podChanges.set(pod.id, { kind: 'pod', id: pod.id, pod: version === entry ? pod : undefined });
      for (const ip of ips) {
        this.#podsByIp[act](`${pod.namespace}/${ip}`, version);
        this.touch(ip);
      }
    }
  }

  /** Something has changed about an IP address or a DNS name. */
  touch(address: string): void {
    for (const key of this.#users.get(address)) this.#stale.add(key);
  }

  uses(address: string): boolean {
    return this.#users.get(address).size > 0;
  }

  /** What has changed since the last call. */
  takeChanges(): Change[] {
    const changes = [...this.#podChanges.values()];
    for (const key of this.#stale) {
      const [namespace = '', name = ''] = key.split('/');
      changes.push({ kind: 'service', namespace, name, service: this.#join(key) });
    }
    this.#podChanges = new Map();
    this.#stale.clear();
    return changes;
  }

  /** Returns whether anything that the gateway uses is different. */
  #store<T>(map: Map<string, T>, key: string, value: T | undefined): boolean {
    if (isDeepStrictEqual(map.get(key), value)) return false;
    if (value) map.set(key, value);
    else map.delete(key);
    return true;
  }

  #join(key: string): Service | undefined {
    const service = this.#services.get(key);
    for (const address of this.#addressesUsed.get(key) ?? []) this.#users.delete(address, key);
    this.#addressesUsed.delete(key);
    if (!service) return undefined;
    const subsets = service.externalName
      ? [externalSubset(service)]
      : [...this.#slicesByService.get(key)].flatMap((slice) => slice.subsets);
    const addresses = addressesOf(subsets);
    this.#addressesUsed.set(key, addresses);
    for (const address of addresses) this.#users.add(address, key);
    return joinService(service, 'cluster', subsets, this.#locator(service));
  }

  /** A name is resolved here, once, and the address that passed the checks is the one dialled. */
  #locator({ namespace, externalName }: ServiceObject): Locate {
    return ({ address, podName }, problems) => {
      const pods = externalName ? [] : [...this.#podsByIp.get(`${namespace}/${address}`)];
      const owner = pods.find(({ pod }) => pod.name === podName) ?? pods[0];
      if (owner) return [{ host: address, podId: owner.pod.id }];
      const { hosts, problem } =
        isIP(address) || !this.#allowed ? { hosts: [{ host: address }], problem: undefined } : this.#resolve(address);
      if (problem && hosts.length === 0) problems.add(problem);
      return hosts.filter(({ host }) => {
        if (isDiallable(host) && this.#allowed?.has(host)) return true;
        const never = (isIP(host) || host === 'localhost') && !isDiallable(host);
        problems.add(
          `${host} ${never ? 'is a loopback or link-local address, which a cluster may not name' : 'is no pod of this namespace, and is not in --allow-endpoint-cidrs'}`,
        );
        return false;
      });
    };
  }
}
