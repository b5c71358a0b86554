// The pods that one manifest comes to.
import { asNamePart, type HostPort, isLoopback, isSocket, joinHostPort } from '../../base/address.js';
import type { Container, Pod, PodPort } from '../../model/pod.js';
import type { Action, Hook } from '../../model/probe.js';
import type { Place } from '../../model/service.js';
import type { Settings } from '../../model/settings.js';
import { tlsOptionsFor } from '../../model/transport.js';
import type { PodObject } from '../manifests/objects.js';
import type { Resolve } from '../names.js';
import type { Move } from './moves.js';

function podOf(object: PodObject, address: string, suffix: string, rest: Partial<Pod>): Pod {
  const { namespace, name, containers, graceMs, restartCommand } = object;
  return {
    id: `${namespace}/${name}@${address}`,
    namespace,
    name: suffix ? `${name}-${suffix}` : name,
    source: 'file',
    host: undefined,
    ports: object.ports.map((port) => ({ ...port })),
    containers,
    graceMs,
    ...(restartCommand && { restartCommand }),
    ...rest,
  };
}

/** One for each IP address of each name. */
export function placesAt(addresses: readonly HostPort[], resolve: Resolve): Place[] {
  const places = addresses.flatMap(({ host, port }) => resolve(host).hosts.map((found) => ({ ...found, port })));
  return [...new Map(places.map((place) => [joinHostPort(place.host, place.port), place])).values()];
}

/** The longest list of addresses says how many there are, and the others are paired with it in order. */
function movedPods(object: PodObject, move: Move, resolve: Resolve): Pod[] {
  const lists = [...move.ports].map(([port, addresses]) => ({ port, places: placesAt(addresses, resolve) }));
  const homes = lists.toSorted((a, b) => b.places.length - a.places.length || a.port - b.port)[0]?.places ?? [];
  if (lists.some(({ places }) => places.length === 0)) return [];
  return homes.map(({ host, hostname, port }, i) => {
    const ports: PodPort[] = object.ports.map((declared) => ({ ...declared }));
    for (const { port: from, places } of lists) {
      if (!ports.some((declared) => declared.port === from)) ports.push({ name: '', port: from });
      for (const declared of ports) if (declared.port === from) declared.at = places[i % places.length];
    }
    const sharesHost = homes.some((other, j) => j !== i && other.host === host);
    const suffix = homes.length > 1 ? asNamePart(host) + (sharesHost ? `-${port}` : '') : '';
    // A socket is one port, and the pod's others are then on this machine.
    const home = isSocket(host) ? { host: 'localhost' } : { host, hostname };
    return podOf(object, joinHostPort(host, port), suffix, { ...home, ports });
  });
}

function podsAsWritten(object: PodObject, resolve: Resolve): Pod[] {
  const found = object.addresses.flatMap((address) => resolve(address).hosts);
  const hosts = [...new Map(found.map((place) => [place.host, place])).values()];
  return hosts.map(({ host, hostname }) =>
    podOf(object, host, hosts.length > 1 ? asNamePart(host) : '', { host, hostname }),
  );
}

/** A pod for each address, or one without an address. */
export function podsOf(object: PodObject, move: Move | undefined, resolve: Resolve): Pod[] {
  const pods = move ? movedPods(object, move, resolve) : podsAsWritten(object, resolve);
  return pods.length > 0 ? pods : [podOf(object, '', '', {})];
}

/** Where one of a pod's ports is dialled. */
export function placeOf({ host, hostname, ports }: Pod, port: number): Place | undefined {
  const moved = ports.find((declared) => declared.port === port)?.at;
  return moved ?? (host === undefined ? undefined : { host, hostname, port });
}

/** `grpc` is left out: such a port often takes HTTP/1.1 for its probes, and HTTP/2 for gRPC alone. */
function isFollowed({ at, service }: PodPort): boolean {
  return at !== undefined || service?.protocol.name === 'h2c' || service?.protocol.name === 'grpcs';
}

/** The pod's containers, with each probe and hook aimed where its port really is, and speaking as that port does. */
export function containersOf(pod: Pod, settingsOf: (service: string) => Settings): Container[] {
  const followed = pod.ports.filter(isFollowed);
  if (followed.length === 0) return pod.containers;
  const aim = <T extends Action | Hook>(action: T): T => {
    // On a node's own network a pod names itself by loopback. Any other host is not the pod.
    if (!('port' in action) || (action.host !== undefined && !isLoopback(action.host))) return action;
    const { at, service } = followed.find(({ port }) => port === action.port) ?? {};
    const aimed = { ...action, ...(at && { port: at.port, host: at.host === pod.host ? undefined : at.host }) };
    const protocol = service?.protocol.name;
    if (protocol === 'h2c' && action.kind === 'httpGet' && action.scheme === 'http')
      return { ...aimed, http2: true, orHttp1: true };
    if (!service || protocol !== 'grpcs' || action.kind === 'tcpSocket') return aimed;
    const tls = { ...tlsOptionsFor(settingsOf(service.name), at?.hostname ?? pod.hostname), verify: false };
    return { ...aimed, tls, ...(action.kind === 'httpGet' && { scheme: 'https', http2: true }) };
  };
  return pod.containers.map(({ name, probes, postStart, preStop }) => ({
    name,
    probes: Object.fromEntries(
      Object.entries(probes).map(([type, probe]) => [type, { ...probe, action: aim(probe.action) }]),
    ),
    postStart: postStart && aim(postStart),
    preStop: preStop && aim(preStop),
  }));
}
