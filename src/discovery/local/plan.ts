import { isDeepStrictEqual } from 'node:util';
import { inSlices, type Steps } from '../../base/pacer.js';
import type { Change } from '../../model/change.js';
import type { Pod } from '../../model/pod.js';
import type { Resolve } from '../names.js';
import { buildLocalState, type Declared, type LocalState } from './local-state.js';
import { OBJECT_BYTES, objectsInPod, objectsInService, requireRoom } from './memory.js';

/** A new state and the changes that lead to it. Nothing of it has been published. */
export interface Plan {
  state: LocalState;
  /**
   * The changes, in an order that is safe to stop in at any point: access rules, then each service behind the
   * pods that it names, and removals once nothing leads to them.
   */
  groups: Change[][];
  count: number;
  grantsChanged: boolean;
  /** Removals are not taken off, since they come last. */
  addedObjects: number;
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

function* differences(before: LocalState, after: LocalState, skipsPreStop: (pod: Pod) => boolean): Steps<Plan> {
  const grantsChanged = before.hasRules !== after.hasRules || !(yield* sameGrants(before, after));
  const plan: Plan = { state: after, groups: [], count: 0, grantsChanged, addedObjects: 0 };
  const add = (group: Change[]): void => {
    plan.groups.push(group);
    plan.count += group.length;
  };
  if (grantsChanged) add([{ kind: 'grants', grants: after.grants }]);

  const changedPods = new Map<string | undefined, Change>();
  for (const [id, pod] of after.pods) {
    yield;
    if (keepIfSame(id, before.pods, after.pods)) continue;
    changedPods.set(id, { kind: 'pod', id, pod });
    plan.addedObjects += Math.max(0, objectsInPod(pod) - objectsInPod(before.pods.get(id)));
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
    const override = after.overrides.get(key)?.settings;
    const growth = objectsInService(service, override) - objectsInService(before.services.get(key), override);
    plan.addedObjects += Math.max(0, growth);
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
  return plan;
}

/** @throws {ConfigError} if the new state would not fit in memory, which is known before any of it is applied. */
export async function planFor(
  declared: Declared,
  before: LocalState,
  resolve: Resolve,
  skipsPreStop: (pod: Pod) => boolean = () => true,
): Promise<Plan> {
  const state = await inSlices(buildLocalState(declared, resolve), requireRoom);
  const plan = await inSlices(differences(before, state, skipsPreStop), requireRoom);
  // The limit on objects is not enough alone: the old state, traffic and a host program share the heap.
  await requireRoom(plan.addedObjects * OBJECT_BYTES);
  return plan;
}
