import * as z from 'zod';
import { protocolNamed } from '../../model/protocol.js';
import {
  type Checker,
  dnsSubdomain,
  flag,
  hostOrSocket,
  listOf,
  type Mapping,
  metadataNamed,
  optional,
  portName,
  portNumber,
  text,
  transportProtocol,
} from './fields.js';
import type { SliceEndpoint, SliceObject, Subset } from './objects.js';

const SERVICE_LABEL = 'kubernetes.io/service-name';

const metadata = metadataNamed(dnsSubdomain);
const targetRef = optional(z.object({ kind: optional(text), name: optional(text), namespace: optional(text) }));
const ports = listOf(
  z.object({
    name: optional(portName),
    port: optional(portNumber),
    protocol: optional(transportProtocol),
    appProtocol: optional(text),
  }),
);
const conditions = z.object({ ready: optional(flag), serving: optional(flag), terminating: optional(flag) });

const endpointSlice = z.object({
  metadata,
  ports,
  endpoints: listOf(
    z.object({
      addresses: z.array(hostOrSocket).min(1, 'needs an address'),
      conditions: optional(conditions),
      targetRef,
    }),
  ),
});

const legacyAddresses = listOf(z.object({ ip: hostOrSocket, targetRef }));
const legacyEndpoints = z.object({
  metadata,
  subsets: listOf(z.object({ ports, addresses: legacyAddresses, notReadyAddresses: legacyAddresses })),
});

function tcpPorts(given: z.infer<typeof ports>): Subset['ports'] {
  return given.flatMap(({ name = '', port, protocol = 'TCP', appProtocol }) =>
    port && protocol === 'TCP' ? [{ name, port, protocol: protocolNamed(appProtocol) }] : [],
  );
}

function podNameOf(reference: z.infer<typeof targetRef>, namespace: string): string | undefined {
  const { kind = 'Pod', name, namespace: theirs = namespace } = reference ?? {};
  return kind === 'Pod' && theirs === namespace ? name : undefined;
}

/**
 * An endpoint that says `ready` gets traffic whatever else it says, as from kube-proxy: `publishNotReadyAddresses`
 * sets it on those that are not `serving`, or are `terminating`. An absent `ready` or `serving` means true.
 */
function conditionOf({
  ready,
  serving = true,
  terminating = false,
}: Partial<z.infer<typeof conditions>> = {}): SliceEndpoint['condition'] {
  if (ready ?? !terminating) return 'ready';
  return terminating && serving ? 'terminating' : 'unready';
}

export function readEndpointSlice(raw: Mapping, checker: Checker): SliceObject | undefined {
  const slice = checker.read(endpointSlice, raw, []);
  if (!slice) return undefined;
  const { namespace, name, labels } = slice.metadata;
  const service = labels[SERVICE_LABEL];
  if (!service)
    return checker.fail(['metadata', 'labels'], `needs the label ${SERVICE_LABEL}, which names the slice's service`);
  // The addresses of one endpoint are interchangeable, and Kubernetes itself uses only the first.
  const endpoints = slice.endpoints.map((endpoint) => ({
    address: endpoint.addresses[0] as string,
    condition: conditionOf(endpoint.conditions),
    podName: podNameOf(endpoint.targetRef, namespace),
  }));
  return { kind: 'EndpointSlice', namespace, name, service, subsets: [{ ports: tcpPorts(slice.ports), endpoints }] };
}

export function readEndpoints(raw: Mapping, checker: Checker): SliceObject | undefined {
  const parsed = checker.read(legacyEndpoints, raw, []);
  if (!parsed) return undefined;
  const { namespace, name } = parsed.metadata;
  const marked = (addresses: z.infer<typeof legacyAddresses>, condition: SliceEndpoint['condition']): SliceEndpoint[] =>
    addresses.map((address) => ({ address: address.ip, condition, podName: podNameOf(address.targetRef, namespace) }));
  const subsets = parsed.subsets.map((subset) => ({
    ports: tcpPorts(subset.ports),
    endpoints: [...marked(subset.addresses, 'ready'), ...marked(subset.notReadyAddresses, 'unready')],
  }));
  return { kind: 'Endpoints', namespace, name, service: name, subsets };
}
