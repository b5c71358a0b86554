import type { ClusterApi } from '../kube/cluster-api.js';
import { Reflector } from '../kube/reflector.js';
import { FORBIDDEN, statusOf } from '../model/cluster-link.js';

/** A watch is opened anew this often, so a dead one is noticed within this time. */
const WATCH_TIMEOUT_MS = 60_000;

export type Reader = Pick<ClusterApi, 'get' | 'watch'>;

/**
 * One object by its name, or all that have some labels. Reading costs no request while a watch is open. Otherwise it
 * makes the request that kubectl would, so the right to watch is not needed.
 */
export class Follower<T> {
  readonly #watched = new Map<string, T>();
  readonly #stopped = new AbortController();
  readonly #reflector: Reflector;
  #fetching: Promise<T[]> | undefined;

  constructor(
    readonly api: Reader,
    readonly path: string,
    readonly match: { name: string } | { labelSelector: string },
    onChange: () => void,
  ) {
    this.#reflector = new Reflector({
      api,
      path,
      selectors: 'name' in match ? { fieldSelector: `metadata.name=${match.name}` } : match,
      watchTimeoutMs: WATCH_TIMEOUT_MS,
      onObject: (key, object) => {
        if (object) this.#watched.set(key, object as T);
        else this.#watched.delete(key);
        if (this.#isLive) onChange();
      },
      onStateChange: () => {
        if (statusOf(this.#reflector.failure) === FORBIDDEN) this.#reflector.stop();
        else if (this.#isLive) onChange();
      },
    });
    void this.#reflector.run();
  }

  /** `fresh` asks the API server in any case, since a watch may be behind, or dead. */
  async read(fresh: boolean): Promise<T[]> {
    if (this.#isLive && !fresh) return [...this.#watched.values()];
    this.#fetching ??= this.#fetch().finally(() => {
      this.#fetching = undefined;
    });
    return this.#fetching;
  }

  stop(): void {
    this.#reflector.stop();
    this.#stopped.abort();
  }

  get #isLive(): boolean {
    return this.#reflector.synced && !this.#reflector.failure;
  }

  async #fetch(): Promise<T[]> {
    const { api, path, match } = this;
    const { signal } = this.#stopped;
    if ('labelSelector' in match)
      return (await api.get<{ items: T[] | null }>(`${path}?${new URLSearchParams(match)}`, signal)).items ?? [];
    try {
      return [await api.get<T>(`${path}/${match.name}`, signal)];
    } catch (error) {
      if (statusOf(error) === 404) return [];
      throw error;
    }
  }
}
