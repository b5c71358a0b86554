import { isDeepStrictEqual } from 'node:util';
import type { Change, Publish } from '../model/change.js';
import type { Pod } from '../model/pod.js';
import { keyOf, type Service } from '../model/service.js';
import type { Settings } from '../model/settings.js';
import { byRank } from '../model/source.js';
import { withHealthPath } from './health-path.js';

/** Publishes one source's changes. `overrides` are the settings of `--set`, by service key. */
export type PublishServices = (changes: Change[], overrides?: Map<string, Settings>) => void;

/** Combines the sources. Of services with the same name the highest rank counts, and `--set` goes on top. */
export class Catalog {
  readonly #publish: Publish;
  /** The services of each source, by key. */
  readonly #layers: Map<string, Service>[] = [];
  readonly #standIns = new Map<string, Pod[]>();
  #overrides = new Map<string, Settings>();

  constructor(publish: Publish) {
    this.#publish = publish;
  }

  /** Returns the function through which one more source publishes. */
  addSource(): PublishServices {
    const layer = new Map<string, Service>();
    this.#layers.push(layer);
    return (changes, overrides = this.#overrides) => {
      const edited = (overrides === this.#overrides ? [] : [...overrides]).filter(
        ([key, settings]) => !isDeepStrictEqual(settings, this.#overrides.get(key)),
      );
      this.#overrides = overrides;
      this.#merge(layer, changes, new Set(edited.map(([key]) => key)));
    };
  }

  readonly overridesFor = (namespace: string, name: string): Settings | undefined =>
    this.#overrides.get(`${namespace}/${name}`);

  #merge(layer: Map<string, Service>, changes: Change[], touched: Set<string>): void {
    const passed = changes.filter((change) => change.kind !== 'service');
    for (const change of changes) {
      if (change.kind !== 'service') continue;
      const key = keyOf(change);
      const before = this.#highest(key);
      if (change.service) layer.set(key, change.service);
      else layer.delete(key);
      if (this.#highest(key) !== before) touched.add(key);
    }
    const batch = [...passed, ...[...touched].flatMap((key) => this.#effective(key))];
    if (batch.length > 0) this.#publish(batch);
  }

  #highest(key: string): Service | undefined {
    return this.#layers.flatMap((layer) => layer.get(key) ?? []).sort(byRank)[0];
  }

  #effective(key: string): Change[] {
    const [namespace = '', name = ''] = key.split('/');
    const found = this.#highest(key);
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
