// Makes the pods of one manifest: one for each of its addresses.
import { isIP } from 'node:net';
import { asNamePart, type HostPort, isSocket, joinHostPort } from '../../base/address.js';
import type { Pod, PodPort } from '../../model/pod.js';
import type { Place } from '../../model/service.js';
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

/** There is a pod for each address of the port that has most. The other ports' addresses are paired with those in order. */
function movedPods(object: PodObject, move: Move, resolve: Resolve): Pod[] {
  const lists = [...move.ports].map(([port, addresses]) => ({ port, places: placesAt(addresses, resolve) }));
  const homes = lists.toSorted((a, b) => b.places.length - a.places.length || a.port - b.port)[0]?.places ?? [];
  if (lists.some(({ places }) => places.length === 0)) return [];
  for (const [port, addresses] of move.inSlices ?? [])
    if (!move.ports.has(port)) lists.push({ port, places: placesAt(addresses, resolve) });
  // Addresses from `status` belong to the cluster's pod that the flag replaces, which must get no probe or hook from here.
  const annotated = object.podIps ? [] : object.addresses.flatMap((address) => resolve(address).hosts);
  return homes.map(({ host, hostname, port }, i) => {
    const ports: PodPort[] = object.ports.map((declared) => ({ ...declared }));
    for (const { port: from, places } of lists) {
      if (!ports.some((declared) => declared.port === from)) ports.push({ name: '', port: from });
      for (const declared of ports) if (declared.port === from) declared.at = places[i % places.length];
    }
    const sharesHost = homes.some((other, j) => j !== i && other.host === host);
    const suffix = homes.length > 1 ? asNamePart(host) + (sharesHost ? `-${port}` : '') : '';
    // A socket is one port, and the pod itself is then on this machine.
    const home = isSocket(host) ? { host: 'localhost' } : { host, hostname };
    const otherPortsAt = annotated[i % annotated.length] ?? 'nowhere';
    return podOf(object, joinHostPort(host, port), suffix, { ...home, ports, ...(move.byFlag && { otherPortsAt }) });
  });
}

/** A dual-stack pod may listen in one family only, so whatever dials one of its addresses falls back on the others. */
export function otherHostsOf({ podIps = [] }: PodObject, host: string): Pick<Place, 'otherHosts'> {
  const otherHosts = podIps.filter((ip) => ip !== host && isIP(ip));
  return isIP(host) && podIps.includes(host) && otherHosts.length > 0 ? { otherHosts } : {};
}

function podsAsWritten(object: PodObject, resolve: Resolve): Pod[] {
  const found = object.addresses.flatMap((address) => resolve(address).hosts);
  const hosts = [...new Map(found.map((place) => [place.host, place])).values()];
  return hosts.map(({ host, hostname }) =>
    podOf(object, host, hosts.length > 1 ? asNamePart(host) : '', { host, hostname, ...otherHostsOf(object, host) }),
  );
}

/** A pod for each address, or one without an address. */
export function podsOf(object: PodObject, move: Move | undefined, resolve: Resolve): Pod[] {
  const pods = move ? movedPods(object, move, resolve) : podsAsWritten(object, resolve);
  return pods.length > 0 ? pods : [podOf(object, '', '', {})];
}
