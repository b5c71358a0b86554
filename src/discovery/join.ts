import { isIP } from 'node:net';
import { listed, quoted } from '../base/text.js';
import { UNDECLARED } from '../model/protocol.js';
import { type EndpointSpec, type Service, type ServicePort, showPort } from '../model/service.js';
import type { SourceName } from '../model/source.js';
import type { ServiceObject, ServicePortObject, SliceEndpoint, SliceObject, Subset } from './manifests/objects.js';

/** Where a slice's endpoint is to be dialled: nowhere, at one address, or at each that its name has. `port` is the slice's. */
export type Locate = (
  endpoint: SliceEndpoint,
  problems: Set<string>,
  port: { name: string; port: number },
) => (Omit<EndpointSpec, 'port' | 'condition'> & { port?: number })[];

const RANK: Record<EndpointSpec['condition'], number> = { ready: 0, terminating: 1, unready: 2 };

export function serviceKeyOf({ namespace, service }: SliceObject): string {
  return `${namespace}/${service}`;
}

export function addressesOf(subsets: readonly Subset[]): string[] {
  return subsets.flatMap(({ endpoints }) => endpoints.map(({ address }) => address));
}

/** An `ExternalName` service is one endpoint, on its target ports where they are numbers. */
export function externalSubset({ externalName = '', ports }: ServiceObject): Subset {
  return {
    ports: ports.map(({ name, port, targetPort, protocol }) => ({
      name,
      port: typeof targetPort === 'number' ? targetPort : port,
      protocol,
    })),
    endpoints: [{ address: externalName, condition: 'ready', podName: undefined }],
  };
}

function joinPort(
  service: ServiceObject,
  port: ServicePortObject,
  subsets: readonly Subset[],
  locate: Locate,
  problems: Set<string>,
): ServicePort {
  const endpoints = new Map<string, EndpointSpec>();
  const rank = ({ condition, host }: EndpointSpec): number =>
    2 * RANK[condition] + ((isIP(host) === 6) === (service.family === 'IPv6') ? 0 : 1);
  let { protocol } = port;
  for (const subset of subsets) {
    const target = service.declaresNoPort ? port : subset.ports.find(({ name }) => name === port.name);
    if (!target) continue;
    protocol ??= target.protocol;
    for (const given of subset.endpoints) {
      for (const place of locate(given, problems, target)) {
        // A pod is in one slice for each IP family, and for a moment in two when it moves between them.
        const key = `${place.podId ?? place.host} ${place.port ?? target.port}`;
        const endpoint = { port: target.port, ...place, condition: given.condition };
        const rival = endpoints.get(key);
        if (!rival || rank(endpoint) < rank(rival)) endpoints.set(key, endpoint);
      }
    }
  }
  const offered = subsets.flatMap((subset) => subset.ports);
  if (!service.declaresNoPort && offered.length > 0 && !offered.some(({ name }) => name === port.name)) {
    const wanted = port.name ? `named ${quoted(port.name)}` : 'without a name';
    problems.add(`its endpoints have no port ${wanted}, only ${listed([...new Set(offered.map(showPort))])}`);
  }
  return { ...port, protocol: protocol ?? UNDECLARED, endpoints: [...endpoints.values()] };
}

/** Merges a service's slices into one list of endpoints for each port. Files, flags and the cluster all use it. */
export function joinService(
  service: ServiceObject,
  source: SourceName,
  subsets: readonly Subset[],
  locate: Locate,
  problems = new Set<string>(),
): Service {
  const { namespace, name, sticky, settings, anyPort } = service;
  const ports = service.ports.map((port) => joinPort(service, port, subsets, locate, problems));
  if (ports.length === 0) problems.add('it declares no TCP port');
  return { namespace, name, source, ports, ...(anyPort && { anyPort }), sticky, settings, problems: [...problems] };
}
