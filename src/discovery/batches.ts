import type { Change } from '../model/change.js';

/** A batch is applied in one go, here and in each worker. One of this weight takes a few milliseconds. */
const MAX_WEIGHT = 40;

function weightOf(change: Change): number {
  if (change.kind !== 'service' || !change.service) return 1;
  const { ports, settings } = change.service;
  // With `health-path`, each endpoint brings a pod along.
  const each = settings['health-path'] === undefined ? 0.1 : 1;
  return ports.reduce((sum, { endpoints }) => sum + each * endpoints.length, 1);
}

/** Packs groups of changes into batches, in order. A group is divided only if it is too heavy for one batch. */
export function* inBatches(groups: Iterable<readonly Change[]>): Generator<Change[]> {
  let batch: Change[] = [];
  let weight = 0;
  for (const group of groups) {
    const groupWeight = group.reduce((sum, change) => sum + weightOf(change), 0);
    for (const [i, change] of group.entries()) {
      if (batch.length > 0 && weight + (i === 0 ? groupWeight : weightOf(change)) > MAX_WEIGHT) {
        yield batch;
        batch = [];
        weight = 0;
      }
      batch.push(change);
      weight += weightOf(change);
    }
  }
  if (batch.length > 0) yield batch;
}

/** Takes changes until a batch is full, and leaves the others where they are. */
export function takeBatch(changes: Iterable<Change>): Change[] {
  const batch: Change[] = [];
  let weight = 0;
  for (const change of changes) {
    batch.push(change);
    weight += weightOf(change);
    if (weight >= MAX_WEIGHT) break;
  }
  return batch;
}
