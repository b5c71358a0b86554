// The fields of Kubernetes objects that choose a pod and its port.
import { listed, quoted } from '../base/text.js';

interface Port {
  name?: string;
  protocol?: string;
}

export type ServicePort = Port & { port: number; targetPort?: number | string };

interface Container {
  restartPolicy?: string;
  ports?: (Port & { containerPort: number })[];
}

export interface Pod {
  metadata: { namespace: string; name: string; uid: string; deletionTimestamp?: string };
  spec: { containers: Container[]; initContainers?: Container[] };
  status?: { phase?: string; conditions?: { type: string; status: string; lastTransitionTime?: string }[] };
}

interface LabelSelector {
  matchLabels?: Record<string, string>;
  matchExpressions?: { key: string; operator: string; values?: string[] }[];
}

/** A service or a workload. */
export interface Owner {
  spec: {
    selector?: LabelSelector | Record<string, string>;
    ports?: ServicePort[];
    clusterIP?: string;
    publishNotReadyAddresses?: boolean;
    template?: { spec: Pod['spec'] };
  };
}

/** The text for a `labelSelector` parameter. It is empty if there is no selector. */
export function selectorOf({ spec: { selector = {} } }: Owner): string {
  // Services and replication controllers have plain labels.
  const isPlain = Object.values(selector).every((value) => typeof value === 'string');
  const { matchLabels = {}, matchExpressions = [] } = (isPlain ? { matchLabels: selector } : selector) as LabelSelector;
  return [
    ...Object.entries(matchLabels).map(([key, value]) => `${key}=${value}`),
    ...matchExpressions.map(({ key, operator, values = [] }) => {
      if (operator === 'Exists') return key;
      return operator === 'DoesNotExist' ? `!${key}` : `${key} ${operator.toLowerCase()} (${values.join(',')})`;
    }),
  ].join(',');
}

export function isRunning(pod: Pod): boolean {
  return pod.status?.phase === 'Running';
}

/** When the pod became ready, or undefined if it is not. */
export function readySince(pod: Pod): string | undefined {
  const ready = pod.status?.conditions?.find(({ type, status }) => type === 'Ready' && status === 'True');
  return ready && (ready.lastTransitionTime ?? '');
}

export function isTcp({ protocol = 'TCP' }: Port): boolean {
  return protocol === 'TCP';
}

/** A headless service's clients dial its pods on the service's own port, and so does kubectl. */
export function targetPortOf({ spec }: Owner, { port, targetPort }: ServicePort): number | string {
  return (spec.clusterIP !== 'None' && targetPort) || port;
}

function containerPortsOf({ containers, initContainers = [] }: Pod['spec']): NonNullable<Container['ports']> {
  const sidecars = initContainers.filter(({ restartPolicy }) => restartPolicy === 'Always');
  return [...containers, ...sidecars].flatMap((container) => container.ports ?? []);
}

/** The TCP ports of a service, of a pod, or of the pods that a workload makes. */
export function declaredPortsOf({ spec }: Owner | Pod): ServicePort[] {
  const podSpec = 'containers' in spec ? spec : spec.template?.spec;
  const ofPod = podSpec && containerPortsOf(podSpec).map((port) => ({ ...port, port: port.containerPort }));
  return (ofPod ?? (spec as Owner['spec']).ports ?? []).filter(isTcp);
}

/** Of the ports that were asked for, the one for TCP. DNS, for one, has the same number for UDP too. */
function tcpPortOf<T extends Port>(matches: readonly T[], what: string): T | undefined {
  const tcp = matches.find(isTcp);
  if (tcp || !matches[0]) return tcp;
  throw new Error(`${what} is for ${matches[0].protocol}, and only TCP can be forwarded`);
}

export function findServicePort({ spec: { ports = [], clusterIP } }: Owner, wanted: number | string): ServicePort {
  const matches = ports.filter(({ name, port }) => name === wanted || port === wanted);
  const found = tcpPortOf(matches, `its port ${wanted}`);
  if (found) return found;
  // A headless service's name leads straight to its pods, so a port need not be declared.
  if (clusterIP === 'None' && typeof wanted === 'number') return { port: wanted };
  const known = listed(ports.map(({ name, port }) => (name ? `${port} (${name})` : port))) || 'none';
  throw new Error(`it has no port ${wanted}; it has ${known}`);
}

/** A number need not be declared. */
export function findPodPort({ metadata, spec }: Pod, wanted: number | string): number {
  const ports = containerPortsOf(spec);
  const matches = ports.filter(({ name, containerPort }) => name === wanted || containerPort === wanted);
  const found = tcpPortOf(matches, `port ${wanted} of pod ${metadata.name}`)?.containerPort ?? wanted;
  if (typeof found === 'number') return found;
  const known = listed(ports.flatMap(({ name }) => name ?? [])) || 'none';
  throw new Error(`pod ${metadata.name} has no port named ${quoted(found)}; it has ${known}`);
}
