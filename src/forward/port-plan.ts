// Works out which ports a forward stands for, and finds what is wrong with it before any port opens.
import { codeOf, messageOf } from '../base/errors.js';
import { quoted } from '../base/text.js';
import type { ClusterApi } from '../kube/cluster-api.js';
import type { ForwardSpec, PortPair } from './arguments.js';
import { type Forward, gaveUp, isDenied, STEP_TIMEOUT_MS } from './connection.js';
import { collectionPath, SERVICE } from './kinds.js';
import { declaredPortsOf, type Owner, selectorOf, targetPortOf } from './objects.js';
import { NoPodError, type PodFinder, type PodPort } from './pod-finder.js';

/** How often to look for a pod at the start, in case the user may not watch. */
const POLL_MS = 1000;

export interface PlannedPort {
  local: number;
  remote: number | string;
  /** The port in the pod that a connection would go to now, or its name. */
  podPort: number | string;
  /** The user did not choose `local`, so another will do. */
  movable: boolean;
  /** The pod that a connection would go to now, or why there is none. Undefined if none was looked for. */
  pod?: PodPort | NoPodError;
}

/** A service that was found by a list, which also gave its ports. */
export type ListedSpec = ForwardSpec & { planned?: PlannedPort[] };

/** The services of a namespace that have pods and TCP ports. */
export async function listSpecs(api: ClusterApi, namespace: string, labelSelector = ''): Promise<ListedSpec[]> {
  const path = `${collectionPath(SERVICE, namespace)}?${new URLSearchParams({ labelSelector })}`;
  const { items } = await api.get<{ items: (Owner & { metadata: { name: string } })[] | null }>(path);
  return (items ?? []).filter(selectorOf).flatMap((service) => {
    const planned = declaredPortsOf(service).map((port) => ({
      local: port.port,
      remote: port.port,
      podPort: targetPortOf(service, port),
      movable: true,
    }));
    return planned.length > 0 ? { kind: SERVICE, name: service.metadata.name, ports: [], planned } : [];
  });
}

/**
 * Rejects on any failure but a missing pod, since that is more likely a mistake. With `mayBeAway`, the cluster may be out
 * of reach too, as one of a team's is while its VPN is off.
 */
export async function planPort(
  finder: PodFinder,
  { local, remote }: PortPair,
  mayBeAway = false,
): Promise<PlannedPort> {
  try {
    const { podPorts, servicePort } = await finder.find(remote, false);
    const [pod] = podPorts;
    return { local: local ?? servicePort ?? pod.port, remote, podPort: pod.port, movable: false, pod };
  } catch (error) {
    if (mayBeAway && codeOf(error) && local !== undefined)
      return { local, remote, podPort: remote, movable: false, pod: new NoPodError(messageOf(error)) };
    if (!(error instanceof NoPodError)) throw error;
    const object = await finder.read(false);
    const declared = declaredPortsOf(object).find(({ name, port }) => name === remote || port === remote);
    const number = local ?? declared?.port;
    if (number === undefined) throw new Error(`it has no port named ${quoted(`${remote}`)}`);
    const podPort = declared ? targetPortOf(object as Owner, declared) : remote;
    return { local: number, remote, podPort, movable: false, pod: error };
  }
}

/** A port that the pods lack, such as that of a sidecar which is turned off, is left out unless it is the only one. */
export async function planAllPorts(finder: PodFinder, onNotice: (text: string) => void): Promise<PlannedPort[]> {
  const numbers = new Set(declaredPortsOf(await finder.read(false)).map(({ port }) => port));
  if (numbers.size === 0) throw new Error('it declares no TCP port; give one after it, such as 8080:80');
  const results = await Promise.allSettled([...numbers].map((port) => planPort(finder, { local: port, remote: port })));
  const planned = results.flatMap((result) => ('value' in result ? { ...result.value, movable: true } : []));
  for (const { reason } of results.filter((result) => 'reason' in result)) {
    if (planned.length === 0) throw reason;
    onNotice(`a port of ${finder.title} is left out: ${messageOf(reason)}`);
  }
  return planned;
}

/** Resolves once the forward has a pod, or `signal` aborts. */
export async function awaitPod(forward: Forward, signal: AbortSignal): Promise<void> {
  const { finder, remote, podTimeoutMs } = forward;
  const deadline = performance.now() + podTimeoutMs;
  while (!signal.aborted) {
    try {
      return void (await finder.find(remote, false));
    } catch (error) {
      if (!(error instanceof NoPodError)) throw error;
      const leftMs = deadline - performance.now();
      if (leftMs <= 0) throw gaveUp(forward, error);
      await finder.nextChange(Math.min(POLL_MS, leftMs), signal);
    }
  }
}

/** A tunnel shows that the user has the right, and the first connection then finds it open. */
export async function prepareTunnel({ tunnels }: Forward, pod: PodPort): Promise<void> {
  await tunnels.prepare(pod, { timeoutMs: STEP_TIMEOUT_MS }).catch((error) => {
    if (isDenied(error)) throw error;
  });
}
