import { isIP } from 'node:net';
import { Multimap } from '../../base/multimap.js';
import { each, type Steps } from '../../base/pacer.js';
import { quoted } from '../../base/text.js';
import { type Pod, placeOf, portWithoutAddress } from '../../model/pod.js';
import { findPort, keyOf, type Place, type Service, showPort } from '../../model/service.js';
import { type Settings, withOverrides } from '../../model/settings.js';
import { externalSubset, joinService, type Locate, serviceKeyOf } from '../join.js';
import type { PodObject, ServiceObject, ServicePortObject, SliceObject, Subset } from '../manifests/objects.js';
import type { Resolve, Resolved } from '../names.js';
import { withProtocols } from '../protocols.js';
import { type Redirect, withRedirects } from '../redirects.js';
import { containersOf } from './aimed-actions.js';
import type { EndpointFlag } from './flags.js';
import type { Declared } from './local-state.js';
import { ObjectLimit, objectsInPod, objectsInService } from './memory.js';
import { containerPortOf, type Move, type MoveContext, movesOf, namedInSlices, workloadsOf } from './moves.js';
import { otherHostsOf, placesAt, podsOf } from './pods.js';
import { portsInUse, selectorTerms, targetOf, Workloads, withPortsOf } from './workloads.js';

export const NO_ADDRESS =
  'its pods have no address; say where they run with --endpoint, or the annotation slashgate/address';

function isAt(pod: Pod, { host, port }: Place): boolean {
  return pod.ports.some(({ at }) => at?.host === host && at.port === port);
}

/** A dual-stack pod is one endpoint, which is first dialled in the service's IP family. */
function addressesFor({ family }: ServiceObject, { addresses, podIps }: PodObject): string[] {
  const preferred = podIps?.find((ip) => `IPv${isIP(ip)}` === family);
  return preferred ? [preferred] : addresses;
}

function noTargetPort({ name }: PodObject, { targetPort }: ServicePortObject): string {
  return `pod ${quoted(name)} has no port named ${quoted(`${targetPort}`)}`;
}

/** Joins the flags and objects of one load into services and pods. */
export class StateBuilder implements MoveContext {
  readonly joined = new Map<string, Service>();
  readonly pods = new Map<string, Pod>();
  /** For warnings: the keys of workloads that have no address, and such ports of others, as `admin (9090) of shop/web`. */
  readonly withoutAddress: { workloads: string[]; ports: string[] } = { workloads: [], ports: [] };
  readonly workloads = new Workloads();
  /** A `--service` outranks a file's. */
  readonly services = new Map<string, ServiceObject>();
  readonly namedBy = new Multimap<PodObject, ServiceObject>();
  readonly #declared: Declared;
  readonly #resolve: Resolve;
  readonly #slices = new Multimap<string, SliceObject>();
  readonly #podsByWorkload = new Map<PodObject | undefined, Pod[]>();
  readonly #limit = new ObjectLimit();
  #moves = new Map<PodObject | undefined, Move>();

  constructor(declared: Declared, resolve: Resolve) {
    this.#declared = declared;
    // A name may get a new answer between two steps, and a pod and its service must agree on its address.
    const answers = new Map<string, Resolved>();
    this.#resolve = (address) => {
      const answer = answers.get(address) ?? resolve(address);
      answers.set(address, answer);
      return answer;
    };
  }

  *build(): Steps {
    const { flagServices, endpointFlags, objects } = this.#declared;
    const given = new Map(flagServices.map(({ service, subsets }) => [service, subsets]));
    for (const service of given.keys()) this.services.set(keyOf(service), service);
    for (const object of objects) {
      yield;
      if (object.kind === 'Pod') this.workloads.add(object);
      else if ('subsets' in object) this.#slices.add(serviceKeyOf(object), object);
      else if (object.kind === 'Service' && !this.services.has(keyOf(object))) this.services.set(keyOf(object), object);
    }
    for (const [key, declared] of this.services) {
      yield;
      const service = declared.anyPort ? withPortsOf(declared, workloadsOf(declared, this)) : declared;
      this.services.set(key, service);
      for (const workload of namedInSlices(service, this)) this.namedBy.add(workload, service);
    }
    this.#moves = yield* movesOf(endpointFlags, this);
    yield* each(this.workloads.byKey.values(), (workload) => this.#addPods(workload));
    yield* each(this.services.values(), (service) => this.#addService(service, given.get(service)));
    for (const pod of this.pods.values()) {
      yield;
      pod.containers = containersOf(pod, (name) => this.#settingsOf(`${pod.namespace}/${name}`));
    }
  }

  /** EndpointSlices outrank Endpoints, because a dump of a cluster has both with the same content. */
  readonly slicesOf = (service: ServiceObject): SliceObject[] => {
    const all = [...this.#slices.get(keyOf(service))];
    return all.some(({ kind }) => kind === 'EndpointSlice') ? all.filter(({ kind }) => kind === 'EndpointSlice') : all;
  };

  /** Makes endpoints of an `--endpoint`: one for each of `pods` that runs at an address, or else one without a pod. */
  redirectOf({ port, addresses }: EndpointFlag, pods: Pod[]): Redirect {
    const answers = addresses.map(({ host }) => this.#resolve(host));
    return {
      port,
      endpoints: placesAt(addresses, this.#resolve).flatMap((place) => {
        const podIds = pods.filter((pod) => isAt(pod, place)).map(({ id }) => id);
        return (podIds.length > 0 ? podIds : [undefined]).map((podId) => ({ ...place, podId, condition: 'ready' }));
      }),
      problems: answers.flatMap(({ hosts, problem }) => (hosts.length === 0 && problem) || []),
    };
  }

  #settingsOf(key: string): Settings {
    return withOverrides(this.services.get(key)?.settings, this.#declared.overrides.get(key));
  }

  #hasAddress(workload: PodObject): boolean {
    return workload.addresses.length > 0 || this.#moves.has(workload);
  }

  #addPods(workload: PodObject): void {
    this.#limit.check(workload.addresses.length * (1 + workload.ports.length));
    const pods = podsOf(workload, this.#moves.get(workload), this.#resolve);
    this.#podsByWorkload.set(workload, pods);
    this.#limit.add(pods.length * objectsInPod(pods[0]));
    for (const pod of pods) this.pods.set(pod.id, pod);
    if (!this.#hasAddress(workload)) this.withoutAddress.workloads.push(keyOf(workload));
    const [first] = pods;
    if (!first?.otherPortsAt) return;
    const unplaced = portsInUse(workload).filter(({ port }) => !placeOf(first, port));
    for (const port of unplaced.filter((one) => one === unplaced.find((other) => other.port === one.port)))
      this.withoutAddress.ports.push(`${showPort(port)} of ${keyOf(workload)}`);
  }

  #addService(object: ServiceObject, given: Subset[] | undefined): void {
    const key = keyOf(object);
    const problems = new Set<string>();
    const subsets = given ?? this.#subsetsOf(object, problems);
    this.#limit.check(object.ports.length * subsets.reduce((sum, { endpoints }) => sum + endpoints.length, 0));
    let service = joinService(object, given ? 'flag' : 'file', subsets, this.#locator(object), problems);
    const redirects = this.#declared.endpointFlags.flatMap((flag) => this.#redirectFor(flag, object) ?? []);
    if (redirects.length > 0) service = withRedirects(service, redirects);
    service = withProtocols(service, this.#settingsOf(key)['app-protocol'], this.#declared.protocolFromPortNames);
    this.#limit.add(objectsInService(service, this.#declared.overrides.get(key)));
    this.joined.set(key, service);
    if (!service.anyPort) this.#claimPorts(service);
  }

  /** Undefined unless the flag names one of the service's own ports. */
  #redirectFor(flag: EndpointFlag, service: ServiceObject): Redirect | undefined {
    const port = keyOf(flag) === keyOf(service) ? findPort(service.ports, flag.port) : undefined;
    if (!port) return undefined;
    const workloads = workloadsOf(service, this);
    const pods = workloads.flatMap((workload) => this.#podsByWorkload.get(workload) ?? []);
    const redirect = this.redirectOf(flag, pods);
    for (const workload of workloads) {
      if (targetOf(port, workload) === undefined) redirect.problems.push(noTargetPort(workload, port));
      else if (
        redirect.problems.length === 0 &&
        this.#moves.has(workload) &&
        !this.#podsByWorkload.get(workload)?.[0]?.host
      ) {
        // Its probes cannot run, so it is not known to be ready.
        redirect.endpoints = redirect.endpoints.filter(({ podId }) => podId !== undefined);
        redirect.problems.push(`the --endpoint of another port of pod ${quoted(workload.name)} does not resolve`);
      }
    }
    return redirect;
  }

  /** A pod's own route and probes follow the first service that gives that port a protocol, or else sends to it. */
  #claimPorts({ name, ports: servicePorts }: Service): void {
    for (const { protocol, endpoints } of servicePorts) {
      for (const { podId = '', host, port } of endpoints) {
        const ports = this.pods.get(podId)?.ports;
        if (!ports) continue;
        const declared =
          ports.find(({ at }) => at?.host === host && at.port === port) ?? ports.find((other) => other.port === port);
        if (!declared) ports.push({ name: '', port, service: { name, protocol } });
        else if (!declared.service || (protocol.name && !declared.service.protocol.name))
          declared.service = { name, protocol };
      }
    }
  }

  #subsetsOf(service: ServiceObject, problems: Set<string>): Subset[] {
    const { namespace, externalName, selector } = service;
    if (externalName) return [externalSubset(service)];
    const slices = this.slicesOf(service);
    if (slices.length > 0) return slices.flatMap(({ subsets }) => subsets);
    const pods = this.workloads.selectedBy(service);
    if (!selector) problems.add('it has no selector, EndpointSlice or Endpoints');
    else if (pods.length === 0)
      problems.add(
        `no pod in namespace ${quoted(namespace)} matches its selector ${quoted(selectorTerms(selector).join(','))}`,
      );
    else if (!pods.some((pod) => this.#hasAddress(pod))) problems.add(NO_ADDRESS);
    this.#limit.check(service.ports.length * pods.length);
    return pods.map((pod) => ({
      // An empty address stands for wherever the workload has moved.
      endpoints: (this.#moves.has(pod) ? [''] : addressesFor(service, pod)).map((address) => ({
        address,
        condition: 'ready',
        podName: pod.name,
      })),
      ports: service.ports.flatMap((servicePort) => {
        const port = targetOf(servicePort, pod);
        if (!port) problems.add(noTargetPort(pod, servicePort));
        return port ? [{ name: servicePort.name, port, protocol: undefined }] : [];
      }),
    }));
  }

  #locator(service: ServiceObject): Locate {
    return ({ address, podName }, problems, target) => {
      const workload = this.workloads.named(service.namespace, podName);
      const pods = this.#podsByWorkload.get(workload) ?? [];
      if (workload && service.anyPort && this.#moves.has(workload)) {
        // An `--endpoint` opens no other port of its host.
        problems.add(`pod ${quoted(workload.name)} has an address for single ports only; declare them on the pod`);
        return [];
      }
      if (workload && (address === '' || this.#moves.get(workload)?.byFlag)) {
        const port = address === '' ? target.port : containerPortOf(workload, target, service, this);
        return pods.flatMap((pod) => {
          const place = placeOf(pod, port);
          if (!place && pod.host) problems.add(portWithoutAddress(pod, port));
          else if (!place) problems.add(`the address of pod ${quoted(pod.name)} does not resolve`);
          return place ? { ...place, podId: pod.id } : [];
        });
      }
      const { hosts, problem } = this.#resolve(address);
      if (problem && hosts.length === 0) problems.add(problem);
      const podAt = (host: string): Pod | undefined =>
        pods.find((pod) => isAt(pod, { host, port: target.port })) ?? pods.find((pod) => pod.host === host);
      return hosts.map((place) => ({
        ...place,
        ...(workload && otherHostsOf(workload, place.host)),
        podId: (pods.length === 1 ? pods[0] : podAt(place.host))?.id,
      }));
    };
  }
}
