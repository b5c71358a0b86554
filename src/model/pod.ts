import { quoted } from '../base/text.js';
import type { PodName } from './cluster-link.js';
import type { Hook, Probe, ProbeType } from './probe.js';
import type { Protocol } from './protocol.js';
import { type Place, showPort } from './service.js';
import type { SourceName } from './source.js';

export const DEFAULT_GRACE_MS = 30_000;

export interface PodPort {
  name: string;
  port: number;
  /** Where it really is, if that is not at the pod's address under its own number. */
  at?: Place | undefined;
  /** The service that sends to this port, whose protocol then applies to the pod's own route. */
  service?: { name: string; protocol: Protocol } | undefined;
  /** What its name suggests. It counts where no service says how the port is spoken to. */
  suggested?: Protocol;
}

export interface Container {
  name: string;
  probes: Partial<Record<ProbeType, Probe>>;
  postStart?: Hook | undefined;
  preStop?: Hook | undefined;
}

export interface Pod {
  /** Stays the same while manifest and address do. The name does not: it gains a suffix when a second address appears. */
  id: string;
  namespace: string;
  name: string;
  source: SourceName;
  /** An IP address, `localhost`, or `unix://` and a path. */
  host: string | undefined;
  hostname?: string | undefined;
  otherHosts?: string[] | undefined;
  /**
   * Set if `--endpoint` placed it. Its `host` may then run much else, so a port without `at` is not dialled there, but at the
   * address that the pod's annotation gives, or nowhere.
   */
  otherPortsAt?: Omit<Place, 'port'> | 'nowhere';
  /** Set if it is reached through the API server. Its `host` is then never dialled. */
  via?: PodName | undefined;
  ports: PodPort[];
  /** Only those whose probes or hooks the gateway runs. */
  containers: Container[];
  graceMs: number;
  /** Run by the shell when a liveness or startup probe has failed. */
  restartCommand?: string | undefined;
  /** What a kubelet says of it. Only shown: in a cluster, the slices decide about traffic. */
  reportedUnready?: boolean;
  reportedRestarts?: number;
}

/** Where one of a pod's ports is dialled, if anywhere. */
export function placeOf({ host, hostname, otherHosts, otherPortsAt, ports }: Pod, port: number): Place | undefined {
  const moved = ports.find((declared) => declared.port === port)?.at;
  if (moved || host === undefined || otherPortsAt === 'nowhere') return moved;
  return { ...(otherPortsAt ?? { host, hostname, ...(otherHosts && { otherHosts }) }), port };
}

/** Why `placeOf` has no answer for a pod that `--endpoint` placed. */
export function portWithoutAddress({ name, ports }: Pod, port: number): string {
  const shown = showPort(ports.find((declared) => declared.port === port) ?? { name: '', port });
  return `port ${shown} of pod ${quoted(name)} was given no address; give it an --endpoint of its own`;
}

export interface PodHealth {
  /** `Ejected` is a failed liveness or startup probe. An endpoint that fails to connect is "passed over" instead. */
  state: 'Starting' | 'Ready' | 'NotReady' | 'Ejected' | 'Draining';
  /** Why it gets no traffic; empty when it does. */
  reason: string;
  /** Its first probes are under way, so a request with nowhere else to go may wait a moment. */
  settling?: boolean;
}

export const HEALTHY: PodHealth = { state: 'Ready', reason: '' };
