import { isDeepStrictEqual } from 'node:util';
import type { Change, Publish } from '../model/change.js';
import type { Pod } from '../model/pod.js';
import { keyOf, type Service } from '../model/service.js';
import type { Settings } from '../model/settings.js';
import { withHealthPath } from './health-path.js';

/** Combines the sources. A local service hides the cluster's of the same name, and `--set` goes on top of either. */
export class Catalog {
  readonly #publish: Publish;
  readonly #local = new Map<string, Service>();
  readonly #cluster = new Map<string, Service>();
  readonly #standIns = new Map<string, Pod[]>();
  #overrides = new Map<string, Settings>();

  constructor(publish: Publish) {
    this.#publish = publish;
  }

  readonly fromLocal = (changes: Change[], overrides: Map<string, Settings>): void => {
    const reset = [...overrides].filter(([key, settings]) => !isDeepStrictEqual(settings, this.#overrides.get(key)));
    this.#overrides = overrides;
    this.#merge(this.#local, changes, new Set(reset.map(([key]) => key)));
  };

  readonly fromCluster: Publish = (changes) => this.#merge(this.#cluster, changes, new Set());

  #merge(layer: Map<string, Service>, changes: Change[], touched: Set<string>): void {
    const passed = changes.filter((change) => change.kind !== 'service');
    for (const change of changes) {
      if (change.kind !== 'service') continue;
      const key = keyOf(change);
      if (change.service) layer.set(key, change.service);
      else layer.delete(key);
      if (layer === this.#local || !this.#local.has(key)) touched.add(key);
    }
    const batch = [...passed, ...[...touched].flatMap((key) => this.#effective(key))];
    if (batch.length > 0) this.#publish(batch);
  }

  #effective(key: string): Change[] {
    const [namespace = '', name = ''] = key.split('/');
    const found = this.#local.get(key) ?? this.#cluster.get(key);
    const override = this.#overrides.get(key);
    const { service, pods } = found
      ? withHealthPath(override ? { ...found, settings: { ...found.settings, ...override } } : found)
      : { service: undefined, pods: [] };

    const gone = new Map(this.#standIns.get(key)?.map((pod) => [pod.id, pod]));
    const changes: Change[] = [{ kind: 'service', namespace, name, service }];
    for (const pod of pods) {
      if (!isDeepStrictEqual(pod, gone.get(pod.id))) changes.push({ kind: 'pod', id: pod.id, pod });
      gone.delete(pod.id);
    }
    for (const id of gone.keys()) changes.push({ kind: 'pod', id });
    if (pods.length > 0) this.#standIns.set(key, pods);
    else this.#standIns.delete(key);
    return changes;
  }
}
