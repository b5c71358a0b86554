import { linksTo, type PortLinks, type Site } from '../api/links.js';
import { joinHostPort } from '../base/address.js';
import type { PodMonitor } from '../health/pod-monitor.js';
import type { Prober } from '../health/prober.js';
import type { Container, PodHealth } from '../model/pod.js';
import { type Action, type Hook, PROBE_TYPES, type Probe, type ProbeOutcome, type ProbeType } from '../model/probe.js';
import { showSettings } from '../model/settings.js';
import type { SourceName } from '../model/source.js';
import type { TrafficReport } from '../model/traffic.js';
import type { LivePod } from '../table/live-pod.js';
import type { LiveService } from '../table/live-service.js';
import type { Table } from '../table/table.js';
import { declaredTarget, splitQuery } from '../url/normalize.js';

// The JSON of the admin listener, which `slashgate get`, `describe` and the status page read.

interface View<Kind> {
  kind: Kind;
  metadata: { namespace: string; name: string };
  source: SourceName;
}

export interface EndpointView {
  address: string;
  pod?: string | undefined;
  ready: boolean;
  /** Why it gets no traffic; empty if it does. */
  reason: string;
}

export interface ServiceView extends View<'Service'> {
  sessionAffinity: 'ClientIP' | 'None';
  settings: Record<string, string>;
  ports: (PortLinks & { scheme: string; http2: boolean; endpoints: EndpointView[] })[];
  /** Why endpoints are missing. */
  problems: string[];
}

export interface ProbeView extends Omit<Probe, 'action'> {
  type: ProbeType;
  /** As `kubectl describe` prints it. */
  description: string;
  /** Null until a threshold has been reached. */
  passing: boolean | null;
  failures: number;
  successes: number;
  recent: (ProbeOutcome & { time: string })[];
}

export interface PodView extends View<'Pod'>, Pick<PodHealth, 'state' | 'reason'> {
  address: string | null;
  ready: boolean;
  /** Restarts by its `restart-command` since the gateway started, or as the cluster reports them. */
  restarts: number;
  ports: { name: string; port: number }[];
  terminationGracePeriodSeconds: number;
  /** Requests and tunnels. */
  inFlight: number;
  containers: { name: string; probes: ProbeView[]; postStart?: string | undefined; preStop?: string | undefined }[];
}

/** A query is left out, since it may hold a credential. */
function describeAction(action: Action | Hook): string {
  if (action.kind === 'sleep') return `sleep ${action.seconds}s`;
  if (action.kind === 'exec') return `exec [${action.command.join(' ')}]`;
  if (action.kind === 'grpc') return `grpc ${joinHostPort(action.host ?? '<pod>', action.port)} ${action.service}`;
  const address = joinHostPort(action.host ?? '', action.port);
  if (action.kind === 'tcpSocket') return `tcp-socket ${address}`;
  return `http-get ${action.scheme}://${address}${splitQuery(declaredTarget(action.path))[0]}`;
}

function probeView(type: ProbeType, { action, ...timing }: Probe, prober: Prober | undefined): ProbeView {
  const times = `delay=${timing.initialDelaySeconds}s timeout=${timing.timeoutSeconds}s period=${timing.periodSeconds}s`;
  return {
    type,
    description: `${describeAction(action)} ${times} #success=${timing.successThreshold} #failure=${timing.failureThreshold}`,
    ...timing,
    passing: prober?.passing ?? null,
    failures: prober?.failures ?? 0,
    successes: prober?.successes ?? 0,
    recent: prober?.recent.map((outcome) => ({ ...outcome, time: new Date(outcome.time).toISOString() })) ?? [],
  };
}

function containerView(
  { name, probes, postStart, preStop }: Container,
  probers: Partial<Record<ProbeType, Prober>> = {},
): PodView['containers'][number] {
  return {
    name,
    probes: PROBE_TYPES.flatMap((type) => (probes[type] ? [probeView(type, probes[type], probers[type])] : [])),
    postStart: postStart && describeAction(postStart),
    preStop: preStop && describeAction(preStop),
  };
}

export function podView({ spec, health }: LivePod, monitor: PodMonitor | undefined, traffic: TrafficReport): PodView {
  const lack =
    spec.host === undefined ? 'it has no address' : spec.reportedUnready && 'the cluster says that it is not ready';
  const { state, reason } = lack && health.state === 'Ready' ? ({ state: 'NotReady', reason: lack } as const) : health;
  const probersOf = ({ name }: Container): Partial<Record<ProbeType, Prober>> | undefined =>
    monitor?.containers.find(({ container }) => container.name === name)?.probers;
  return {
    kind: 'Pod',
    metadata: { namespace: spec.namespace, name: spec.name },
    source: spec.source,
    address: spec.host ?? null,
    ready: state === 'Ready',
    state,
    reason,
    restarts: spec.reportedRestarts ?? monitor?.restarts ?? 0,
    ports: spec.ports.map(({ name, port }) => ({ name, port })),
    terminationGracePeriodSeconds: spec.graceMs / 1000,
    inFlight: traffic.podWork[spec.id] ?? 0,
    containers: spec.containers.map((container) => containerView(container, probersOf(container))),
  };
}

export function serviceView(service: LiveService, table: Table, site: Site): ServiceView {
  const { spec } = service;
  const links = linksTo(service, site);
  const ports = service.destinations.map((destination, i) => ({
    ...(links[i] as PortLinks),
    scheme: destination.protocol.scheme,
    http2: destination.protocol.http2,
    endpoints: destination.readiness().endpoints.map(({ endpoint, ready, reason }) => ({
      address: endpoint.address,
      pod: table.podById(endpoint.spec.podId)?.spec.name,
      ready,
      reason,
    })),
  }));
  return {
    kind: 'Service',
    metadata: { namespace: spec.namespace, name: spec.name },
    source: spec.source,
    sessionAffinity: spec.sticky ? 'ClientIP' : 'None',
    settings: showSettings(spec.settings),
    ports,
    problems: spec.problems,
  };
}
