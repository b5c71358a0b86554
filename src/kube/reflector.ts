import { setTimeout as sleep } from 'node:timers/promises';
import type { ClusterApi } from './cluster-api.js';

const PAGE_SIZE = 500;
const FIRST_BACKOFF_MS = 200;
const MAX_BACKOFF_MS = 5000;
/** A watch that the server has not ended this long after its `timeoutSeconds` has died silently. */
const OVERDUE_MS = 3000;
const GONE = 410;
/** "Too large resource version": the server's store is behind ours, as after a restore. */
const BEHIND = 504;

interface Metadata {
  namespace: string;
  name: string;
  resourceVersion: string;
  continue?: string;
}

export type ApiObject = Record<string, unknown> & { metadata: Metadata };

export interface ReflectorOptions {
  api: Pick<ClusterApi, 'get' | 'watch'>;
  path: string;
  watchTimeoutMs: number;
  /** Without `object`, it is gone. */
  onObject(key: string, object?: ApiObject): void;
  onStateChange(): void;
}

/** Keeps up with one collection: a paged list, then watches from where that ended, and a new list when they cannot go on. */
export class Reflector {
  /** It has been listed whole at least once. */
  synced = false;
  /** Why it cannot follow the collection. Undefined while a watch is open. */
  failure: (Error & { statusCode?: number }) | undefined;
  readonly #options: ReflectorOptions;
  readonly #stopped = new AbortController();
  readonly #keys = new Set<string>();
  #version: string | undefined;
  #watching: AbortController | undefined;

  constructor(options: ReflectorOptions) {
    this.#options = options;
  }

  async run(): Promise<void> {
    const { signal } = this.#stopped;
    for (let backoffMs = 0; !signal.aborted; ) {
      const startedAt = performance.now();
      let retryAfterMs = 0;
      try {
        if (this.#version === undefined) await this.#list();
        await this.#watch();
      } catch (thrown) {
        const error = thrown as Error & { statusCode?: number; retryAfterMs?: number };
        retryAfterMs = Math.min(error.retryAfterMs ?? 0, 60_000);
        // A 504 to a list is not about versions: something in front of the server has timed out.
        const outdated = error.statusCode === GONE || (error.statusCode === BEHIND && this.#version !== undefined);
        if (outdated) this.#version = undefined;
        else if (!signal.aborted) this.#setFailure(error);
      }
      // Also for a watch that ends at once without an error, which would otherwise spin.
      backoffMs = performance.now() - startedAt > 900 ? 0 : Math.min(2 * backoffMs || FIRST_BACKOFF_MS, MAX_BACKOFF_MS);
      await sleep(Math.max(retryAfterMs, backoffMs * (0.5 + Math.random() / 2)), undefined, { signal }).catch(() => {});
    }
  }

  stop(): void {
    this.#stopped.abort();
    this.#watching?.abort();
  }

  async #list(): Promise<void> {
    const { api, path } = this.#options;
    const missing = new Set(this.#keys);
    let page: { metadata: Metadata; items: ApiObject[] | null } | undefined;
    do {
      const query = new URLSearchParams({ limit: `${PAGE_SIZE}`, continue: page?.metadata.continue ?? '' });
      page = await api.get<NonNullable<typeof page>>(`${path}?${query}`, this.#stopped.signal);
      for (const object of page.items ?? []) missing.delete(this.#set(object, true));
    } while (page.metadata.continue);
    for (const key of missing) {
      this.#keys.delete(key);
      this.#options.onObject(key);
    }
    this.#version = page.metadata.resourceVersion;
    this.synced = true;
    this.#options.onStateChange();
  }

  async #watch(): Promise<void> {
    const { api, path, watchTimeoutMs } = this.#options;
    this.#stopped.signal.throwIfAborted();
    const watching = new AbortController();
    this.#watching = watching;
    const timeoutSeconds = Math.ceil(watchTimeoutMs / 1000);
    const timer = setTimeout(
      () => watching.abort(new Error('a watch went silent')),
      timeoutSeconds * 1000 + OVERDUE_MS,
    );
    try {
      await api.watch(
        path,
        { resourceVersion: this.#version ?? '', allowWatchBookmarks: true, timeoutSeconds },
        watching.signal,
        {
          onOpen: () => this.#setFailure(undefined),
          onEvent: (type, object) => {
            this.#version = (object as ApiObject).metadata.resourceVersion;
            if (type !== 'BOOKMARK') this.#set(object as ApiObject, type !== 'DELETED');
          },
        },
      );
    } finally {
      clearTimeout(timer);
      watching.abort();
    }
  }

  #set(object: ApiObject, exists: boolean): string {
    const key = `${object.metadata.namespace}/${object.metadata.name}`;
    if (exists) this.#keys.add(key);
    else this.#keys.delete(key);
    this.#options.onObject(key, exists ? object : undefined);
    return key;
  }

  #setFailure(failure: Error | undefined): void {
    if (failure === this.failure) return;
    this.failure = failure;
    this.#options.onStateChange();
  }
}
