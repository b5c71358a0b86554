import { quoted } from '../base/text.js';

/** A type of object that leads to pods. */
export interface Kind {
  name: string;
  shortName?: string;
  /** Its API group, in which it has the version v1. The core group's name is empty. */
  group: string;
}

/** One object of a cluster. */
export interface Target {
  kind: Kind;
  namespace: string;
  name: string;
}

export const POD: Kind = { name: 'pod', shortName: 'po', group: '' };
export const SERVICE: Kind = { name: 'service', shortName: 'svc', group: '' };

export const KINDS: readonly Kind[] = [
  POD,
  SERVICE,
  { name: 'deployment', shortName: 'deploy', group: 'apps' },
  { name: 'replicaset', shortName: 'rs', group: 'apps' },
  { name: 'statefulset', shortName: 'sts', group: 'apps' },
  { name: 'daemonset', shortName: 'ds', group: 'apps' },
  { name: 'job', group: 'batch' },
  { name: 'replicationcontroller', shortName: 'rc', group: '' },
];

/** Takes kubectl's spellings, such as `deploy`, `Deployment`, `deployments.apps` and `deployment.v1.apps`. */
export function parseKind(text: string, kinds: readonly Kind[] = KINDS): Kind {
  const [type, ...rest] = text.toLowerCase().split('.');
  const kind = kinds.find(
    ({ name, shortName, group }) =>
      [name, `${name}s`, shortName].includes(type) && ['', group, `v1.${group}`].includes(rest.join('.')),
  );
  if (kind) return kind;
  throw new Error(`${quoted(text)} is not one of the types ${kinds.map(({ name }) => name).join(', ')}`);
}

export function collectionPath({ name, group }: Kind, namespace: string): string {
  return `${group ? `/apis/${group}` : '/api'}/v1/namespaces/${encodeURIComponent(namespace)}/${name}s`;
}
