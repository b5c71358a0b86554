// The names that a cluster's DNS gives to services and pods: https://kubernetes.io/docs/concepts/services-networking/dns-pod-service/
import { DNS_LABEL } from '../model/service.js';

export const CLUSTER_DOMAIN = 'cluster.local';

/** What a pod's resolver would add to a short name. */
export interface SearchPath {
  namespace: string;
  clusterDomain?: string | undefined;
}

export interface ClusterName {
  /** The hostname of one pod behind a headless service, as in `db-0.db`. */
  pod?: string;
  service: string;
  namespace: string;
  /** The name ends in `.svc` or the cluster's domain, so no host outside the cluster has it. */
  certain: boolean;
}

/** What `host` could mean in a pod, in the order in which its resolver would try. `a.b` is a pod of `b`, or a service in `b`. */
export function clusterNamesOf(host: string, { namespace, clusterDomain = CLUSTER_DOMAIN }: SearchPath): ClusterName[] {
  const name = host.toLowerCase().replace(/\.$/, '');
  const suffix = [`.svc.${clusterDomain}`, '.svc'].find((ending) => name.endsWith(ending));
  const labels = name.slice(0, name.length - (suffix?.length ?? 0)).split('.');
  if (!labels.every((label) => DNS_LABEL.test(label))) return [];
  return (suffix ? [labels] : [[...labels, namespace], labels]).flatMap((reading) => {
    const [inNamespace = '', service, pod, further] = reading.toReversed();
    if (!service || further) return [];
    return { ...(pod && { pod }), service, namespace: inNamespace, certain: suffix !== undefined };
  });
}

/** Every name by which a pod with this search path finds the service or pod, the full one first. */
export function spellingsOfName(name: Omit<ClusterName, 'certain'>, search: SearchPath): string[] {
  const short = name.pod ? `${name.pod}.${name.service}` : name.service;
  const long = `${short}.${name.namespace}`;
  const full = `${long}.svc.${search.clusterDomain ?? CLUSTER_DOMAIN}`;
  return [full, `${long}.svc`, long, ...(name.namespace === search.namespace ? [short] : [])];
}
