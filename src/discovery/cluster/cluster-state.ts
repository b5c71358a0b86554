import { isIP } from 'node:net';
import { isDeepStrictEqual } from 'node:util';
import type { Networks } from '../../base/address.js';
import { Multimap } from '../../base/multimap.js';
import type { Change } from '../../model/change.js';
import type { Pod } from '../../model/pod.js';
import type { Service } from '../../model/service.js';
import { addressesOf, externalSubset, joinService, type Locate, serviceKeyOf } from '../join.js';
import type { ServiceObject, SliceObject } from '../manifests/objects.js';
import type { Resolved } from '../names.js';
import { isDiallable } from './cluster-guard.js';
import type { ClusterPod } from './read-cluster-pod.js';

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
  /** By id, until they are published. */
  readonly #changedPods = new Map<string, Pod>();
  readonly #removedPods = new Set<string>();

  /** An endpoint that is not a pod of its own namespace must be within `allowed`. */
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
    if (before) this.#slicesByService.delete(serviceKeyOf(before), before);
    if (slice) this.#slicesByService.add(serviceKeyOf(slice), slice);
    for (const version of [before, slice]) if (version) this.#stale.add(serviceKeyOf(version));
  }

  setPod(key: string, entry: ClusterPod | undefined): void {
    const before = this.#pods.get(key);
    if (!this.#store(this.#pods, key, entry)) return;
    if (before) {
      this.#changedPods.delete(before.pod.id);
      this.#removedPods.add(before.pod.id);
      for (const ip of before.ips) this.#podsByIp.delete(`${before.pod.namespace}/${ip}`, before);
    }
    if (entry) {
      this.#changedPods.set(entry.pod.id, entry.pod);
      this.#removedPods.delete(entry.pod.id);
      for (const ip of entry.ips) this.#podsByIp.add(`${entry.pod.namespace}/${ip}`, entry);
    }
    for (const ip of [...(before?.ips ?? []), ...(entry?.ips ?? [])]) this.touch(ip);
  }

  /** Marks the services that use an IP address or a DNS name to be published again. */
  touch(address: string): void {
    for (const key of this.#users.get(address)) this.#stale.add(key);
  }

  uses(address: string): boolean {
    return this.#users.get(address).size > 0;
  }

  get isEmpty(): boolean {
    return this.#services.size + this.#pods.size === 0;
  }

  get hasChanges(): boolean {
    return this.#changedPods.size + this.#stale.size + this.#removedPods.size > 0;
  }

  /**
   * Hands over what has changed, for as long as the caller goes on asking. The order is safe to stop in: pods come
   * before the services that name them, and leave after.
   */
  *takeChanges(): Generator<Change> {
    for (const [id, pod] of this.#changedPods) {
      this.#changedPods.delete(id);
      yield { kind: 'pod', id, pod };
    }
    for (const key of this.#stale) {
      this.#stale.delete(key);
      const [namespace = '', name = ''] = key.split('/');
      yield { kind: 'service', namespace, name, service: this.#join(key) };
    }
    for (const id of this.#removedPods) {
      this.#removedPods.delete(id);
      yield { kind: 'pod', id };
    }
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
      if (owner)
        return [{ host: address, podId: owner.pod.id, inCluster: true, ...(owner.pod.via && { via: owner.pod.via }) }];
      const { hosts, problem } =
        isIP(address) || !this.#allowed ? { hosts: [{ host: address }], problem: undefined } : this.#resolve(address);
      if (problem && hosts.length === 0) problems.add(problem);
      return hosts
        .map((place) => ({ ...place, inCluster: true }))
        .filter(({ host }) => {
          if (isDiallable(host) && this.#allowed?.has(host)) return true;
          const never = (isIP(host) || host === 'localhost') && !isDiallable(host);
          problems.add(
            `${host} ${never ? 'is a loopback or link-local address, which a cluster may not name' : 'is no pod of this namespace, and is not in --allow-endpoint-cidrs (a flag of serve)'}`,
          );
          return false;
        });
    };
  }
}
