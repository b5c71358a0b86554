import * as z from 'zod';
import { listed, quoted } from '../../base/text.js';
import { MAX_TIMER_MS } from '../../base/units.js';
import { type Container, DEFAULT_GRACE_MS } from '../../model/pod.js';
import { PROBE_TYPES } from '../../model/probe.js';
import { showPort } from '../../model/service.js';
import {
  type Checker,
  count,
  dig,
  dnsSubdomain,
  host,
  hostOrSocket,
  listOf,
  type Mapping,
  mapping,
  metadataNamed,
  optional,
  type Path,
  portName,
  portNumber,
  text,
  textMap,
  transportProtocol,
} from './fields.js';
import type { PodObject } from './objects.js';
import { type FindPort, readHook, readProbe } from './read-probe.js';
import { ADDRESS, ANNOTATION_PREFIX, annotationMeant, POD_ANNOTATIONS, RESTART_COMMAND } from './settings.js';

const NEEDS_ALLOW_EXEC = "is skipped: it would run on the gateway's host, which needs --allow-exec";

const metadata = metadataNamed(dnsSubdomain);
const podIps = listOf(z.object({ ip: optional(host) }));
const containerList = listOf(mapping);
const containerPorts = listOf(
  z.object({ name: optional(portName), containerPort: portNumber, protocol: optional(transportProtocol) }),
);

export interface PodContainer {
  raw: Mapping;
  path: Path;
  /** Undefined if they could not be read. */
  ports: PodObject['ports'] | undefined;
}

/** The containers that run for the pod's whole life: its own, and init containers that are sidecars. */
export function readContainers(spec: unknown, checker: Checker, specPath: Path): PodContainer[] {
  return ['containers', 'initContainers'].flatMap((field) =>
    (checker.read(containerList, dig(spec, field), [...specPath, field]) ?? []).flatMap((raw, i) => {
      if (field === 'initContainers' && raw.restartPolicy !== 'Always') return [];
      const path = [...specPath, field, i];
      const ports = checker
        .read(containerPorts, raw.ports, [...path, 'ports'])
        ?.filter(({ protocol = 'TCP' }) => protocol === 'TCP')
        .map(({ name = '', containerPort }) => ({ name, port: containerPort }));
      return [{ raw, path, ports }];
    }),
  );
}

export function readGraceMs(spec: unknown, checker: Checker, specPath: Path): number {
  const field = 'terminationGracePeriodSeconds';
  const seconds = checker.read(optional(count), dig(spec, field), [...specPath, field]);
  return seconds === undefined ? DEFAULT_GRACE_MS : Math.min(seconds * 1000, MAX_TIMER_MS);
}

/** A finished pod keeps its `podIP`, which may by now be somebody else's. */
export function hasFinished(raw: Mapping): boolean {
  const phase = dig(raw, 'status', 'phase');
  return phase === 'Succeeded' || phase === 'Failed';
}

function portFinder({ ports }: PodContainer, checker: Checker): FindPort {
  return (reference, path) => {
    if (typeof reference === 'number') return reference;
    if (!ports) return undefined;
    const found =
      reference === undefined ? ports.length === 1 && ports[0] : ports.find(({ name }) => name === reference);
    if (found) return found.port;
    const known = ports.length > 0 ? `its ports are ${listed(ports.map(showPort))}` : 'it declares none';
    const problem =
      reference === undefined
        ? 'may be left out only if the container has exactly one port'
        : `the container has no port named ${quoted(reference)}`;
    return checker.fail(path, `${problem}; ${known}`);
  };
}

function readProbesAndHooks(given: PodContainer, graceMs: number, allowExec: boolean, checker: Checker): Container {
  const { raw, path } = given;
  const findPort = portFinder(given, checker);
  const container: Container = {
    name: checker.read(optional(text), raw.name, [...path, 'name']) ?? `${String(path.at(-1))}`,
    probes: {},
  };
  const mayRun = (kind: string, at: Path): boolean => {
    if (kind !== 'exec' || allowExec) return true;
    checker.warn([...at, 'exec'], NEEDS_ALLOW_EXEC);
    return false;
  };
  for (const type of PROBE_TYPES) {
    const field = `${type.toLowerCase()}Probe`;
    const value = dig(raw, field);
    const probe = value === undefined ? undefined : readProbe(value, type, checker, [...path, field], findPort);
    if (probe && mayRun(probe.action.kind, [...path, field])) container.probes[type] = probe;
  }
  const lifecycle = checker.read(optional(mapping), raw.lifecycle, [...path, 'lifecycle']);
  for (const moment of ['postStart', 'preStop'] as const) {
    const at = [...path, 'lifecycle', moment];
    const value = dig(lifecycle, moment);
    const hook = value === undefined ? undefined : readHook(value, checker, at, findPort);
    if (hook && mayRun(hook.kind, at)) container[moment] = hook;
    if (moment === 'postStart' && hook?.kind === 'sleep' && hook.seconds * 1000 > graceMs) {
      checker.fail(
        [...at, 'sleep', 'seconds'],
        'must not be more than terminationGracePeriodSeconds, which bounds a hook',
      );
    }
  }
  return container;
}

type Annotated = Partial<Pick<PodObject, 'addresses' | 'restartCommand'>>;

function readAnnotations(raw: Mapping, allowExec: boolean, checker: Checker, metadataPath: string[]): Annotated {
  const path = [...metadataPath, 'annotations'];
  const annotations = checker.read(textMap, dig(raw, ...path), path) ?? {};
  for (const key of Object.keys(annotations)) {
    const meant = annotationMeant(key);
    if (meant && POD_ANNOTATIONS.includes(meant))
      checker.fail([...path, key], `is not an annotation of the gateway's; did you mean ${meant}?`);
    else if ((meant || key.startsWith(ANNOTATION_PREFIX)) && !POD_ANNOTATIONS.includes(key))
      checker.fail([...path, key], `a pod takes only ${POD_ANNOTATIONS.join(' and ')}; settings belong on the Service`);
  }
  const addresses = annotations[ADDRESS]
    ?.split(',')
    .flatMap((address) => checker.read(hostOrSocket, address.trim(), [...path, ADDRESS]) ?? []);
  const restartCommand = annotations[RESTART_COMMAND]?.trim();
  if (restartCommand === '') checker.fail([...path, RESTART_COMMAND], 'must not be empty');
  else if (restartCommand && !allowExec) checker.warn([...path, RESTART_COMMAND], NEEDS_ALLOW_EXEC);
  return { ...(addresses && { addresses }), ...(restartCommand && allowExec && { restartCommand }) };
}

/** One for each IP family, the pod's primary one first. */
function readIps(raw: Mapping, checker: Checker): string[] {
  if (hasFinished(raw)) return [];
  const first = checker.read(optional(host), dig(raw, 'status', 'podIP'), ['status', 'podIP']);
  const all = checker.read(podIps, dig(raw, 'status', 'podIPs'), ['status', 'podIPs']) ?? [];
  return [...new Set([first, ...all.map(({ ip }) => ip)])].filter((ip) => ip !== undefined);
}

/** Reads a Pod, or the pod template of a workload. */
export function readPod(raw: Mapping, checker: Checker, { allowExec }: { allowExec: boolean }): PodObject | undefined {
  const templated = raw.kind !== 'Pod';
  const root = templated ? ['spec', 'template'] : [];
  const meta = checker.read(metadata, raw.metadata, ['metadata']);
  const labelsPath = [...root, 'metadata', 'labels'];
  const labels = templated ? checker.read(textMap, dig(raw, ...labelsPath), labelsPath) : meta?.labels;
  const annotated = {
    ...readAnnotations(raw, allowExec, checker, ['metadata']),
    ...(templated && readAnnotations(raw, allowExec, checker, [...root, 'metadata'])),
  };
  const ips = readIps(raw, checker);

  const specPath = [...root, 'spec'];
  const spec = checker.read(mapping, dig(raw, ...specPath), specPath);
  const graceMs = readGraceMs(spec, checker, specPath);
  const given = readContainers(spec, checker, specPath);
  if (spec && !dig(spec, 'containers')) checker.fail([...specPath, 'containers'], 'is required: a list');
  const containers = given
    .map((container) => readProbesAndHooks(container, graceMs, allowExec, checker))
    .filter(({ probes, postStart, preStop }) => Object.keys(probes).length > 0 || postStart || preStop);
  if (!meta || !labels) return undefined;

  const where =
    annotated.addresses || ips.length === 0 ? { addresses: [] } : { addresses: ips.slice(0, 1), podIps: ips };
  const ports = given.flatMap((container) => container.ports ?? []);
  return {
    kind: 'Pod',
    namespace: meta.namespace,
    name: meta.name,
    labels,
    ports,
    containers,
    graceMs,
    ...where,
    ...annotated,
  };
}
