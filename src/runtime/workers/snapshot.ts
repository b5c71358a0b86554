import type { Change } from '../../model/change.js';
import { keyOf } from '../../model/service.js';

/** The latest change about each thing, which together bring a new worker up to date. */
export class Snapshot {
  readonly #latest = new Map<string, Change>();

  get changes(): Change[] {
    return [...this.#latest.values()];
  }

  record(changes: readonly Change[]): void {
    for (const change of changes) {
      // These only correct a worker's caches and counters, which a new worker does not have yet.
      if (change.kind === 'session' || change.kind === 'spending') continue;
      const key = `${change.kind} ${change.kind === 'service' ? keyOf(change) : 'id' in change ? change.id : ''}`;
      const removal = (change.kind === 'service' && !change.service) || (change.kind === 'pod' && !change.pod);
      if (removal) this.#latest.delete(key);
      else this.#latest.set(key, change);
      if (removal && change.kind === 'pod') this.#latest.delete(`health ${change.id}`);
    }
  }
}
