import { quoted } from '../base/text.js';
import { ConfigError } from '../model/errors.js';

export type Resource = 'services' | 'pods' | 'events';

const SPELLINGS: Record<Resource, string[]> = {
  services: ['services', 'service', 'svc'],
  pods: ['pods', 'pod', 'po'],
  events: ['events', 'event', 'ev'],
};

export interface Selection {
  resource: Resource;
  namespace: string | undefined;
  name: string | undefined;
}

/** Reads `pods`, `pod NAME`, `pod/NAME` and `pod NS/NAME`, with kubectl's short names. */
export function select(
  first: string,
  second: string | undefined,
  namespace: string | undefined,
  allowed: readonly Resource[],
): Selection {
  const [word = '', ...path] = [first, second].filter(Boolean).join('/').split('/');
  const resource = allowed.find((candidate) => SPELLINGS[candidate].includes(word.toLowerCase()));
  if (!resource) throw new ConfigError(`there is no resource type ${quoted(word)}; choose from ${allowed.join(', ')}`);
  return { resource, name: path.at(-1), namespace: path.at(-2) ?? namespace };
}

/** A name without a namespace is looked for in `default`; a list without one covers them all. */
export function pathOf({ resource, namespace, name }: Selection): string {
  if (name && resource !== 'events')
    return `/api/v1/namespaces/${encodeURIComponent(namespace ?? 'default')}/${resource}/${encodeURIComponent(name)}`;
  return namespace ? `/api/v1/namespaces/${encodeURIComponent(namespace)}/${resource}` : `/api/v1/${resource}`;
}
