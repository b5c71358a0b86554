import { createHash } from 'node:crypto';
import type { ContextLabel } from './hostname.js';

const MAX_NAME_LENGTH = 24;
const HASH_LENGTH = 10;

/**
 * Cookies ignore ports, so the hostnames of two proxies must differ. The label is the context's name for people, and a
 * hash: many kubeconfigs call their context `default`. The namespace is in the hash because browsers take this label for
 * the site, within which pages can set each other's cookies.
 */
export function contextLabelFor(contextName: string, server: string): ContextLabel {
  // Names from EKS and GKE have the cluster's own name last.
  const words = contextName.toLowerCase().match(/[a-z\d]+/g) ?? [];
  const name = words.join('-').slice(-MAX_NAME_LENGTH).replace(/^-/, '') || 'cluster';
  return (namespace) => {
    const hash = createHash('sha256').update(JSON.stringify([contextName, server, namespace]));
    return `${name}-${hash.digest('hex').slice(0, HASH_LENGTH)}`;
  };
}
