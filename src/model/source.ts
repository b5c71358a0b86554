/** Where a service or pod came from. Only this name travels to workers, and code asks `SOURCE_RULES` what it means. */
export type SourceName = 'flag' | 'file' | 'cluster';

/** What the objects of one source may do, and what to tell a user when they cannot be reached. */
export interface SourceRules {
  /** Of two services or pods with the same name, the higher rank hides the lower. */
  rank: number;
  /** Whoever runs the gateway wrote it. Otherwise it is a cluster's, and may loosen no guard. */
  byOperator: boolean;
  /** A pod's own route may lead to a port that the pod does not declare. */
  opensUndeclaredPorts: boolean;
  /** Somebody else runs the probes and hooks of its pods. */
  probedElsewhere: boolean;
  /** A bearer `Authorization` may be the client's cluster token, which no backend may see. */
  withholdsBearer: boolean;
  /** Completes "the pod has no address". */
  noAddressHint: string;
  /** What to do when there is no route to an endpoint. */
  noRouteHint: string;
}

const LOCAL_RULES = {
  byOperator: true,
  opensUndeclaredPorts: false,
  probedElsewhere: false,
  withholdsBearer: false,
  noAddressHint: '(say where it runs with --endpoint, or the annotation slashgate/address)',
  noRouteHint: '',
};

export const SOURCE_RULES: Record<SourceName, SourceRules> = {
  flag: { ...LOCAL_RULES, rank: 2 },
  file: { ...LOCAL_RULES, rank: 1 },
  cluster: {
    rank: 0,
    byOperator: false,
    opensUndeclaredPorts: true,
    probedElsewhere: true,
    withholdsBearer: true,
    noAddressHint: 'that the gateway may dial',
    noRouteHint:
      'the gateway dials pods directly, so it needs a network that reaches them: run it in the cluster, or go through the API server with --via port-forward, apiserver or auto',
  },
};

/** Sorts the one that hides the others first. */
export function byRank(a: { source: SourceName }, b: { source: SourceName }): number {
  return SOURCE_RULES[b.source].rank - SOURCE_RULES[a.source].rank;
}

/** Something that the gateway follows and turns into changes: manifests, a cluster, or a file of secrets. */
export interface Source {
  /** Does everything that can refuse a start. It publishes no pod, so no probe or hook is sent. */
  prepare?(): Promise<void>;
  /** Publishes what it has, and from then on what changes. */
  start(): void;
  /** Only for a source that is still incomplete after `start`. Resolves once it has caught up, or is closed. */
  readonly synced?: Promise<void>;
  /** Reads its files again. Rejects if they are wrong, and keeps the last good state. */
  reload?(): Promise<void>;
  close(): void;
}
