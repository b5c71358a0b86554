// Unknown fields are passed over, since Kubernetes has far more than the gateway uses. A misspelt one would be too, and
// take a probe or a port with it. So the fields that the readers act on are listed here, and a near miss is an error.
import { type Speller, spellerOf } from '../../base/near-miss.js';
import { PROBE_DEFAULTS } from '../../model/probe.js';
import type { Checker, Path } from './fields.js';

/** The fields that are acted on in one mapping, or in each of a list. */
export interface Shape {
  /** Each field's own shape, if that is looked into. */
  fields: Map<string, Shape | undefined>;
  speller: Speller;
}

function shape(values: string[], mappings: Record<string, Shape> = {}): Shape {
  const fields = new Map([...values.map((name) => [name, undefined] as const), ...Object.entries(mappings)]);
  return { fields, speller: spellerOf([...fields.keys()]) };
}

function object(mappings: Record<string, Shape>, values: string[] = []): Shape {
  const metadata = shape(['name', 'namespace', 'labels', 'annotations']);
  return shape(['apiVersion', 'kind', ...values], { metadata, ...mappings });
}

const exec = shape(['command']);
const httpGet = shape(['host', 'port', 'path', 'scheme'], { httpHeaders: shape(['name', 'value']) });
const probe = shape(Object.keys(PROBE_DEFAULTS), {
  exec,
  httpGet,
  tcpSocket: shape(['host', 'port']),
  grpc: shape(['port', 'service']),
});
const PROBES = { startupProbe: probe, readinessProbe: probe, livenessProbe: probe };
const hook = shape([], { exec, httpGet, sleep: shape(['seconds']) });
const container = shape(['name', 'restartPolicy'], {
  ports: shape(['name', 'containerPort', 'protocol']),
  lifecycle: shape([], { postStart: hook, preStop: hook }),
  ...PROBES,
});
const podSpec = shape(['terminationGracePeriodSeconds'], { containers: container, initContainers: container });

const targetRef = shape(['kind', 'name', 'namespace']);
const slicePorts = shape(['name', 'port', 'protocol', 'appProtocol']);
const addresses = shape(['ip'], { targetRef });

export const SHAPES = {
  service: object({
    spec: shape(['type', 'externalName', 'sessionAffinity', 'ipFamilies', 'selector'], {
      ports: shape(['name', 'port', 'targetPort', 'protocol', 'appProtocol']),
    }),
  }),
  pod: object({ spec: podSpec, status: shape(['phase', 'podIP'], { podIPs: shape(['ip']) }) }),
  workload: object({
    spec: shape([], { template: shape([], { metadata: shape(['labels', 'annotations']), spec: podSpec }) }),
  }),
  slice: object({
    ports: slicePorts,
    endpoints: shape(['addresses'], { conditions: shape(['ready', 'serving', 'terminating']), targetRef }),
  }),
  endpoints: object({ subsets: shape([], { ports: slicePorts, addresses, notReadyAddresses: addresses }) }),
  role: object({
    rules: shape(['apiGroups', 'resources', 'resourceNames', 'verbs']),
    aggregationRule: shape([], { clusterRoleSelectors: shape(['matchLabels', 'matchExpressions']) }),
  }),
  binding: object({ roleRef: shape(['kind', 'name']), subjects: shape(['kind', 'name', 'namespace']) }),
};

/** Reports each field that is nearly one of the shape's, and each probe that is indented to the wrong level. */
export function checkFieldNames(value: unknown, { fields, speller }: Shape, checker: Checker, path: Path = []): void {
  const isList = Array.isArray(value);
  for (const [i, item] of (isList ? value : [value]).entries()) {
    if (typeof item !== 'object' || item === null || Array.isArray(item)) continue;
    const at = isList ? [...path, i] : path;
    for (const name of Object.keys(item)) {
      const inner = fields.get(name);
      if (inner) checkFieldNames(item[name], inner, checker, [...at, name]);
      if (fields.has(name)) continue;
      const meant = speller(name);
      if (meant) checker.fail([...at, name], `is not a field here; did you mean ${meant}?`);
      else if (Object.hasOwn(PROBES, name))
        checker.fail([...at, name], 'belongs on a container; check its indentation');
    }
  }
}
