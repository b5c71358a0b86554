// Where a workload really runs, if its own manifest does not say: at an `--endpoint`, or where a slice has it.
import { isIPv6 } from 'node:net';
import type { HostPort } from '../../base/address.js';
import type { Multimap } from '../../base/multimap.js';
import type { Steps } from '../../base/pacer.js';
import { findPort, keyOf } from '../../model/service.js';
import type { PodObject, ServiceObject, ServicePortObject, SliceObject, Subset } from '../manifests/objects.js';
import type { EndpointFlag } from './flags.js';
import { containerPortNamed, targetOf, type Workloads } from './workloads.js';

export interface Move {
  /** The addresses of each container port that has moved. */
  ports: Map<number, HostPort[]>;
  /** Set if an `--endpoint` moved the workload. Slices that name it then lead to the new address too. */
  byFlag: boolean;
  /** With `byFlag`: the addresses that slices give, which still hold for the ports that no flag names. */
  inSlices?: Move['ports'] | undefined;
}

export interface MoveContext {
  workloads: Workloads;
  services: Map<string, ServiceObject>;
  slicesOf(service: ServiceObject): SliceObject[];
  /** The services whose slices name a workload. */
  namedBy: Multimap<PodObject, ServiceObject>;
}

export function namedInSlices(service: ServiceObject, { workloads, slicesOf }: MoveContext): PodObject[] {
  const endpoints = slicesOf(service).flatMap(({ subsets }) => subsets.flatMap((subset) => subset.endpoints));
  return endpoints.flatMap(({ podName }) => workloads.named(service.namespace, podName) ?? []);
}

/** The workloads behind a service: those that it selects, and those that its slices name. */
export function workloadsOf(service: ServiceObject, context: MoveContext): PodObject[] {
  return [...new Set([...context.workloads.selectedBy(service), ...namedInSlices(service, context)])];
}

/** The container port that a slice's port stands for. The two differ where a container's port is published as another. */
export function containerPortOf(
  pod: PodObject,
  given: Pick<Subset['ports'][number], 'name' | 'port'>,
  service: ServiceObject,
  { namedBy }: MoveContext,
): number {
  const servicePort = service.ports.find(({ name }) => name === given.name);
  const target = servicePort && targetOf(servicePort, pod);
  const declared =
    pod.ports.find(({ port }) => port === given.port) ??
    pod.ports.find(({ port }) => port === target) ??
    pod.ports.find(({ name }) => name !== '' && name === given.name);
  const isAlone = pod.ports.length === 1 && service.ports.length === 1 && namedBy.get(pod).size === 1;
  return (declared ?? (isAlone ? pod.ports[0] : undefined))?.port ?? (service.selector && target) ?? given.port;
}

function* addSliceMoves(moves: Map<PodObject, Move>, service: ServiceObject, context: MoveContext): Steps {
  for (const { ports, endpoints } of context.slicesOf(service).flatMap(({ subsets }) => subsets)) {
    for (const { address: host, podName } of endpoints) {
      const pod = context.workloads.named(service.namespace, podName);
      if (!pod || pod.addresses.length > 0 || ports.length === 0) continue;
      yield;
      const move = moves.get(pod) ?? { ports: new Map<number, HostPort[]>(), byFlag: false };
      moves.set(pod, move);
      for (const { name, port } of ports) {
        const from = containerPortOf(pod, { name, port }, service, context);
        const known = move.ports.get(from) ?? [];
        // A pod is in one slice for each IP family, and that makes no second pod.
        const isNew = known.every(
          (other) => (other.host !== host || other.port !== port) && isIPv6(other.host) === isIPv6(host),
        );
        if (isNew) move.ports.set(from, [...known, { host, port }]);
      }
    }
  }
}

/**
 * The workloads that serve a service's port or have a container port, each with its number there. A chart's test pod or
 * job has the app's labels too, and would be a ready endpoint at its address. So those that name the port come first.
 */
function listenersAmong(pods: PodObject[], port: ServicePortObject | string): [PodObject, number][] {
  const all = pods.flatMap((pod): [PodObject, number][] => {
    const number = typeof port === 'string' ? containerPortNamed(port, pod) : targetOf(port, pod);
    return number === undefined ? [] : [[pod, number]];
  });
  const naming = all.filter(([pod, number]) => containerPortNamed(`${number}`, pod) !== undefined);
  return naming.length > 0 ? naming : all;
}

function addFlagMoves(moves: Map<PodObject, Move>, flags: readonly EndpointFlag[], context: MoveContext): void {
  const aimed = flags.flatMap((flag) => {
    const service = context.services.get(keyOf(flag));
    return service ? { flag, port: findPort(service.ports, flag.port), pods: workloadsOf(service, context) } : [];
  });
  /** How many workloads the service has that placed a container port, by the workload's key and that port. */
  const placedAmong = new Map<string, number>();
  // Where two services share a workload, as a canary's does with the whole app's, the narrower one places it.
  // If neither is narrower, it runs at the addresses of both.
  for (const { flag, port, pods } of aimed.sort((a, b) => b.pods.length - a.pods.length)) {
    for (const [pod, from] of listenersAmong(pods, port ?? flag.port)) {
      const earlier = moves.get(pod);
      const ports = new Map(earlier?.byFlag ? earlier.ports : []);
      const key = `${keyOf(pod)}:${from}`;
      const kept = placedAmong.get(key) === pods.length ? (ports.get(from) ?? []) : [];
      placedAmong.set(key, pods.length);
      const inSlices = earlier?.byFlag ? earlier.inSlices : earlier?.ports;
      moves.set(pod, { ports: ports.set(from, [...kept, ...flag.addresses]), byFlag: true, inSlices });
    }
  }
}

export function* movesOf(flags: readonly EndpointFlag[], context: MoveContext): Steps<Map<PodObject, Move>> {
  const moves = new Map<PodObject, Move>();
  for (const service of context.services.values()) yield* addSliceMoves(moves, service, context);
  addFlagMoves(moves, flags, context);
  return moves;
}
