import { Multimap } from '../../base/multimap.js';
import { findPort, keyOf } from '../../model/service.js';
import type { PodObject, ServiceObject, ServicePortObject } from '../manifests/objects.js';
import { isForPod } from './aimed-actions.js';

export function selectorTerms(selector: Record<string, string>): string[] {
  return Object.entries(selector).map(([label, value]) => `${label}=${value}`);
}

/** The container port that a service's port leads to. */
export function targetOf({ targetPort }: ServicePortObject, { ports }: PodObject): number | undefined {
  return typeof targetPort === 'number' ? targetPort : ports.find(({ name }) => name === targetPort)?.port;
}

/** The ports that a workload declares, and after them those that its probes and hooks name. */
export function portsInUse({ ports, containers }: PodObject): PodObject['ports'] {
  const actions = containers.flatMap(({ probes, postStart, preStop }) => [
    ...Object.values(probes).map(({ action }) => action),
    postStart,
    preStop,
  ]);
  const used = actions.flatMap((action) =>
    action && 'port' in action && isForPod(action) ? { name: '', port: action.port } : [],
  );
  return [...ports, ...used];
}

/** The container port of that name or number. One that only a probe or a hook names counts too. */
export function containerPortNamed(asked: string, workload: PodObject): number | undefined {
  return asked ? findPort(portsInUse(workload), asked)?.port : undefined;
}

/**
 * A headless service without ports, given those that its workloads declare. A file's pod is open on no others,
 * since its address is often the whole machine's.
 */
export function withPortsOf(service: ServiceObject, workloads: readonly PodObject[]): ServiceObject {
  const byName = new Map<string, ServicePortObject>();
  const numbers = new Set<number>();
  for (const { name: given, port } of workloads.flatMap(({ ports }) => ports)) {
    const name = given && !byName.has(given) ? given : `${port}`;
    if (!numbers.has(port)) byName.set(name, { name, port, targetPort: port, protocol: undefined });
    numbers.add(port);
  }
  const { anyPort: _, ...rest } = service;
  return byName.size > 0 ? { ...rest, ports: [...byName.values()] } : service;
}

/** The pod manifests of one load, indexed so that joining stays linear in their number. */
export class Workloads {
  readonly byKey = new Map<string, PodObject>();
  readonly #byLabel = new Multimap<string, PodObject>();

  add(object: PodObject): void {
    this.byKey.set(keyOf(object), object);
    for (const term of selectorTerms(object.labels)) this.#byLabel.add(`${object.namespace}/${term}`, object);
  }

  named(namespace: string, name: string | undefined): PodObject | undefined {
    return name === undefined ? undefined : this.byKey.get(`${namespace}/${name}`);
  }

  selectedBy({ namespace, selector = {} }: ServiceObject): PodObject[] {
    const [fewest = [], ...others] = selectorTerms(selector)
      .map((term) => this.#byLabel.get(`${namespace}/${term}`))
      .sort((a, b) => a.size - b.size);
    return [...fewest].filter((pod) => others.every((matches) => matches.has(pod)));
  }
}
