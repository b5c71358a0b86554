import { isDeepStrictEqual } from 'node:util';
import type { Steps } from '../../base/pacer.js';
import type { Change } from '../../model/change.js';
import type { Pod } from '../../model/pod.js';
import type { Service } from '../../model/service.js';
import type { Settings } from '../../model/settings.js';
import type { LocalState } from './local-state.js';

/** What things take in the heap once they are in the table and being probed. Measured, and rounded up. */
const LIVE_BYTES = { service: 800, port: 500, endpoint: 600, pod: 3000, probe: 4000, hook: 5000 };

export interface Differences {
  /**
   * The changes, in an order that is safe to stop in at any point: access rules, then each service behind the
   * pods that it names, and removals once nothing leads to them.
   */
  groups: Change[][];
  count: number;
  grantsChanged: boolean;
  /** Roughly how much more heap the gateway needs once they are applied. */
  growthBytes: number;
}

function podBytes(pod: Pod | undefined): number {
  if (!pod) return 0;
  let bytes = LIVE_BYTES.pod;
  for (const { probes, postStart } of pod.containers)
    bytes += LIVE_BYTES.probe * Object.keys(probes).length + (postStart ? LIVE_BYTES.hook : 0);
  return bytes;
}

function serviceBytes(service: Service | undefined, override: Settings | undefined): number {
  if (!service) return 0;
  const probed = (override?.['health-path'] ?? service.settings['health-path']) !== undefined;
  const standIn = probed ? 2 * LIVE_BYTES.pod + LIVE_BYTES.probe : 0;
  let bytes = LIVE_BYTES.service;
  for (const { endpoints } of service.ports) {
    bytes += LIVE_BYTES.port;
    for (const { podId } of endpoints) bytes += LIVE_BYTES.endpoint + (podId ? 0 : standIn);
  }
  return bytes;
}

/** If the value is as it was, the earlier copy takes its place in `after`, since the table holds that one already. */
function keepIfSame<T>(key: string, before: Map<string, T>, after: Map<string, T>): boolean {
  const earlier = before.get(key);
  if (earlier === undefined || !isDeepStrictEqual(earlier, after.get(key))) return false;
  after.set(key, earlier);
  return true;
}

function* sameGrants({ grants }: LocalState, other: LocalState): Steps<boolean> {
  if (grants.length !== other.grants.length) return false;
  for (const [i, grant] of grants.entries()) {
    if (!isDeepStrictEqual(grant, other.grants[i])) return false;
    yield;
  }
  return true;
}

/** What leads from one state to the other. `overrides` are the settings of `--set`. */
export function* differences(
  before: LocalState,
  after: LocalState,
  overrides: Map<string, Settings>,
  skipsPreStop: (pod: Pod) => boolean = () => true,
): Steps<Differences> {
  const grantsChanged = before.hasRules !== after.hasRules || !(yield* sameGrants(before, after));
  const found: Differences = { groups: [], count: 0, grantsChanged, growthBytes: 0 };
  const add = (group: Change[]): void => {
    found.groups.push(group);
    found.count += group.length;
  };
  if (grantsChanged) add([{ kind: 'grants', grants: after.grants }]);

  const changedPods = new Map<string | undefined, Change>();
  for (const [id, pod] of after.pods) {
    yield;
    if (keepIfSame(id, before.pods, after.pods)) continue;
    changedPods.set(id, { kind: 'pod', id, pod });
    found.growthBytes += Math.max(0, podBytes(pod) - podBytes(before.pods.get(id)));
  }
  for (const [key, service] of after.services) {
    yield;
    if (keepIfSame(key, before.services, after.services)) continue;
    const group: Change[] = [];
    for (const { podId } of service.ports.flatMap(({ endpoints }) => endpoints)) {
      const change = changedPods.get(podId);
      if (change) group.push(change);
      changedPods.delete(podId);
    }
    add([...group, { kind: 'service', namespace: service.namespace, name: service.name, service }]);
    const override = overrides.get(key);
    found.growthBytes += Math.max(
      0,
      serviceBytes(service, override) - serviceBytes(before.services.get(key), override),
    );
  }
  for (const change of changedPods.values()) {
    yield;
    add([change]);
  }
  for (const [key, { namespace, name }] of before.services) {
    yield;
    if (!after.services.has(key)) add([{ kind: 'service', namespace, name }]);
  }
  for (const [id, pod] of before.pods) {
    yield;
    if (!after.pods.has(id)) add([{ kind: 'pod', id, skipPreStop: skipsPreStop(pod) }]);
  }
  return found;
}
