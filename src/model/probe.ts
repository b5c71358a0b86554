import type { Scheme } from './route.js';
import type { TlsOptions } from './transport.js';

export const PROBE_TYPES = ['Startup', 'Readiness', 'Liveness'] as const;
export type ProbeType = (typeof PROBE_TYPES)[number];

/** Where an action connects. */
interface Aim {
  /** Dialled in place of the pod's address. */
  host?: string | undefined;
  /** Dialled in turn if the pod's first address does not answer. */
  otherHosts?: string[] | undefined;
  port: number;
}

export interface HttpGetAction extends Aim {
  kind: 'httpGet';
  path: string;
  scheme: Scheme;
  /** Names and values in turn. */
  headers: string[];
  /** Set when the probe stands for a service port, which may want HTTP/2 or a client certificate. */
  http2?: boolean;
  /** The port may keep HTTP/2 for gRPC alone, and expect the kubelet's HTTP/1.1. */
  orHttp1?: boolean;
  /** The host's other ports are not the pod's, so a redirect to one is not followed. */
  samePortOnly?: boolean;
  /** It stands for a service's traffic, so the certificate is checked as `tls` says. A manifest's probes check none. */
  verifies?: boolean;
  tls?: TlsOptions | undefined;
}

export type Action =
  | HttpGetAction
  | ({ kind: 'tcpSocket' } & Aim)
  | ({ kind: 'grpc'; service: string; tls?: TlsOptions | undefined } & Aim)
  | { kind: 'exec'; command: string[] };

export type Hook = Extract<Action, { kind: 'httpGet' | 'exec' }> | { kind: 'sleep'; seconds: number };

export interface Probe {
  action: Action;
  initialDelaySeconds: number;
  periodSeconds: number;
  timeoutSeconds: number;
  successThreshold: number;
  failureThreshold: number;
}

/** Kubernetes' defaults. They also replace a 0. */
export const PROBE_DEFAULTS: Omit<Probe, 'action'> = {
  initialDelaySeconds: 0,
  periodSeconds: 10,
  timeoutSeconds: 1,
  successThreshold: 1,
  failureThreshold: 3,
};

export interface ProbeOutcome {
  /** A warning counts as a success. */
  result: 'success' | 'warning' | 'failure';
  statusCode?: number;
  message: string;
  durationMs: number;
}
