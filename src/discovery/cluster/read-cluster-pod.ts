import type { ApiObject } from '../../kube/reflector.js';
import type { Pod } from '../../model/pod.js';
import { Checker, dig } from '../manifests/fields.js';
import { hasFinished, readContainers, readGraceMs } from '../manifests/read-pod.js';
import { isDiallable } from './cluster-guard.js';

export interface ClusterPod {
  pod: Pod;
  /** One for each IP family. */
  ips: string[];
}

/** A cluster pod's annotations, probes and hooks are not read: the kubelet runs them, and their author is not the operator. */
export function readClusterPod(raw: ApiObject, dialsPods: boolean): ClusterPod {
  const { namespace, name, uid } = raw.metadata;
  const checker = new Checker();
  const entries = (dig(raw, 'status', 'podIPs') ?? [{ ip: dig(raw, 'status', 'podIP') }]) as { ip?: string }[];
  const ips = hasFinished(raw) ? [] : entries.flatMap(({ ip }) => (ip && isDiallable(ip) ? [ip] : []));
  const conditions = (dig(raw, 'status', 'conditions') ?? []) as { type: string; status: string }[];
  const statuses = (dig(raw, 'status', 'containerStatuses') ?? []) as { restartCount?: number }[];
  const pod: Pod = {
    id: `cluster:${namespace}/${name}@${ips[0] ?? ''}`,
    namespace,
    name,
    source: 'cluster',
    host: ips[0],
    ...(!dialsPods && { via: { namespace, name, uid } }),
    ports: readContainers(raw.spec, checker, []).flatMap(({ ports }) => ports ?? []),
    containers: [],
    graceMs: readGraceMs(raw.spec, checker, []),
    reportedUnready: conditions.some(({ type, status }) => type === 'Ready' && status !== 'True'),
    reportedRestarts: statuses.reduce((sum, { restartCount = 0 }) => sum + restartCount, 0),
  };
  return { pod, ips };
}
