import { inSlices } from '../../base/pacer.js';
import type { Pod } from '../../model/pod.js';
import type { Resolve } from '../names.js';
import { type Differences, differences } from './differences.js';
import type { Load } from './loader.js';
import { buildLocalState, type LocalState } from './local-state.js';
import { requireRoom } from './memory.js';

/** A new state and the way there. Nothing of it has been published. */
export interface Plan extends Differences {
  state: LocalState;
}

/** @throws {ConfigError} if the new state would not fit in memory, which is known before any of it is applied. */
export async function planFor(
  load: Load,
  before: LocalState,
  resolve: Resolve,
  skipsPreStop?: (pod: Pod) => boolean,
): Promise<Plan> {
  const state = await inSlices(buildLocalState(load, resolve), requireRoom);
  const found = await inSlices(differences(before, state, load.overrides, skipsPreStop), requireRoom);
  await requireRoom(found.growthBytes);
  return { ...found, state };
}
