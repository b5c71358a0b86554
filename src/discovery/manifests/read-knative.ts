// Knative's `Service`: https://github.com/knative/specs/blob/main/specs/serving/runtime-contract.md
import { PROBE_TYPES } from '../../model/probe.js';
import { protocolNamed } from '../../model/protocol.js';
import { showPort } from '../../model/service.js';
import { Checker, dig, type Mapping, mapping, optional, type Path } from './fields.js';
import type { ManifestObject } from './objects.js';
import { readContainers, readPod } from './read-pod.js';
import { readService } from './read-service.js';
import { POD_ANNOTATIONS, type ReadPem } from './settings.js';

const LABEL = 'serving.knative.dev/service';
const SPEC = ['spec', 'template', 'spec'];
const DEFAULT_PORT = { name: '', port: 8080 };

type Port = typeof DEFAULT_PORT;

/** Knative lets a probe leave out its port and its handler. This fills them in, as a pod's probe needs. */
function asPodProbe(probe: Mapping, own: Port, checker: Checker, path: Path): Mapping {
  if (probe.exec !== undefined) return probe;
  const handler = ['httpGet', 'grpc'].find((kind) => probe[kind] !== undefined) ?? 'tcpSocket';
  const action = checker.read(optional(mapping), probe[handler], [...path, handler]);
  // Knative stores a port that was left out as 0.
  const allowed: unknown[] = ['', 0, '0', own.name, own.port, `${own.port}`];
  if (!allowed.includes(action?.port ?? ''))
    checker.fail([...path, handler, 'port'], `may only probe containerPort ${showPort(own)}, or be left out`);
  return { ...probe, [handler]: { ...action, port: own.port } };
}

/** Knative's one object has the annotations of both a pod and a service. This gives the metadata for one of them. */
function metadataFor(raw: Mapping, forPod: boolean): unknown {
  const { data: annotations } = mapping.safeParse(dig(raw, 'metadata', 'annotations'));
  if (!annotations) return raw.metadata;
  const kept = Object.entries(annotations).filter(([key]) => POD_ANNOTATIONS.includes(key) === forPod);
  return { ...(raw.metadata as Mapping), annotations: Object.fromEntries(kept) };
}

/** Knative makes a core Service under the name of each of its own, so a dump of a cluster has both. */
export function isMadeByKnative(raw: Mapping): boolean {
  return [dig(raw, 'metadata', 'ownerReferences')]
    .flat()
    .some(
      (owner) => dig(owner, 'kind') === 'Route' && `${dig(owner, 'apiVersion')}`.startsWith('serving.knative.dev/'),
    );
}

/** Yields a pod, and a service of the same name on port 80. */
export function readKnativeService(
  given: Mapping,
  checker: Checker,
  { allowExec, readPem }: { allowExec: boolean; readPem: ReadPem },
): ManifestObject[] {
  const raw = structuredClone(given);
  const containers = readContainers(dig(raw, ...SPEC), new Checker(), SPEC);
  const serving = containers.find(({ ports }) => ports?.length) ?? containers[0];
  const own = serving?.ports?.[0] ?? DEFAULT_PORT;
  if (serving) {
    const container = dig(raw, ...(serving.path as string[])) as Mapping;
    if (serving.ports?.length === 0) container.ports = [{ containerPort: own.port }];
    for (const field of PROBE_TYPES.map((type) => `${type.toLowerCase()}Probe`)) {
      const { data: probe } = mapping.safeParse(container[field]);
      if (probe) container[field] = asPodProbe(probe, own, checker, [...serving.path, field]);
    }
  }
  const pod = readPod({ ...raw, metadata: metadataFor(raw, true) }, checker, { allowExec });
  if (!pod) return [];
  const selector = { [LABEL]: pod.name };
  const ports = [{ name: 'http', port: 80, targetPort: own.port }];
  const service = readService({ metadata: metadataFor(raw, false), spec: { selector, ports } }, checker, readPem);
  if (!service) return [];
  if (own.name === 'h2c') for (const port of service.ports) port.protocol = protocolNamed('h2c');
  return [{ ...pod, labels: { ...pod.labels, ...selector } }, service];
}
