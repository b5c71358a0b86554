import { setTimeout as sleep } from 'node:timers/promises';
import { ignoreError } from '../base/errors.js';
import { each, inSlices, inSlicesWithoutRest } from '../base/pacer.js';
import { keyOf } from '../model/service.js';
import type { ClusterApi } from './cluster-api.js';

/** A page is parsed in one go, and a real pod is some 10 KB of JSON. */
const PAGE_SIZE = 250;
const FIRST_BACKOFF_MS = 200;
const MAX_BACKOFF_MS = 5000;
/** A watch that the server has not ended this long after its `timeoutSeconds` has died silently. */
const OVERDUE_MS = 3000;
/** Clocks differ a little, so a watch that ends this close to its `timeoutSeconds` has run its time. */
const EARLY_MS = 500;
/** Forbidden and Too Many Requests: the server is there, and only does not serve this watch now. */
const REFUSALS = [403, 429];
/** While watches are refused, it lists again this often. */
const STALE_MS = 30_000;
const GONE = 410;
/** "Too large resource version": the server's store is behind ours, as after a restore. */
const BEHIND = 504;

interface Metadata {
  namespace: string;
  name: string;
  uid?: string;
  resourceVersion: string;
  continue?: string;
}

export type ApiObject = Record<string, unknown> & { metadata: Metadata };

interface Page {
  metadata: Metadata;
  items: ApiObject[] | null;
}

/** A collection, page by page. The server prepares the next page while the caller works on this one. */
export async function* pagesOf(
  { api, path, selectors }: Pick<ReflectorOptions, 'path' | 'selectors'> & { api: Pick<ClusterApi, 'get'> },
  signal: AbortSignal,
): AsyncGenerator<Page> {
  const getPage = (token: string): Promise<Page> =>
    api.get(`${path}?${new URLSearchParams({ ...selectors, limit: `${PAGE_SIZE}`, continue: token })}`, signal);
  for (let next: Promise<Page> | undefined = getPage(''); next; ) {
    const page: Page = await next;
    next = page.metadata.continue ? getPage(page.metadata.continue) : undefined;
    // Its failure is thrown once the caller asks for that page.
    next?.catch(ignoreError);
    yield page;
  }
}

export interface ReflectorOptions {
  api: Pick<ClusterApi, 'get' | 'watch'>;
  path: string;
  /** Narrows the collection. */
  selectors?: { labelSelector?: string; fieldSelector?: string };
  watchTimeoutMs: number;
  /** Without `object`, it is gone. */
  onObject(key: string, object?: ApiObject): void;
  onStateChange(): void;
}

/**
 * Keeps up with one collection: a paged list, then watches from where that ended.
 *
 * It lists again whenever a watch did not run its time. The server that answers next may have been restored from a
 * backup, and it would accept a watch from a version that it has not reached, and say nothing on it.
 */
export class Reflector {
  /** It has been listed whole at least once. */
  synced = false;
  /** Why it cannot follow the collection. Undefined while a watch is open. */
  failure: (Error & { statusCode?: number }) | undefined;
  readonly #options: ReflectorOptions;
  readonly #stopped = new AbortController();
  readonly #keys = new Set<string>();
  #version: string | undefined;
  /** When it was last known to be in step. */
  #freshAt = 0;
  #openedAt: number | undefined;
  #watching: AbortController | undefined;
  #pause: AbortController | undefined;

  constructor(options: ReflectorOptions) {
    this.#options = options;
  }

  async run(): Promise<void> {
    const { signal } = this.#stopped;
    for (let backoffMs = 0; !signal.aborted; ) {
      this.#openedAt = undefined;
      let retryAfterMs = 0;
      try {
        if (this.#version === undefined) await this.#list();
        await this.#watch();
      } catch (thrown) {
        const error = thrown as Error & { statusCode?: number; retryAfterMs?: number };
        retryAfterMs = Math.min(error.retryAfterMs ?? 0, 60_000);
        // A 504 to a list is not about versions: something in front of the server has timed out.
        const outdated = error.statusCode === GONE || (error.statusCode === BEHIND && this.#version !== undefined);
        const isStale = performance.now() - this.#freshAt > Math.min(STALE_MS, this.#options.watchTimeoutMs);
        if (isStale || !REFUSALS.includes(error.statusCode ?? 0)) this.#version = undefined;
        if (!outdated && !signal.aborted) this.#setFailure(error);
      }
      // Only a watch that stayed open resets the backoff. A server that fails slowly is overloaded, and needs the pause.
      const hasLasted = this.#openedAt !== undefined && performance.now() - this.#openedAt > 900;
      if (hasLasted) this.#freshAt = performance.now();
      backoffMs = hasLasted ? 0 : Math.min(2 * backoffMs || FIRST_BACKOFF_MS, MAX_BACKOFF_MS);
      if (signal.aborted) return;
      this.#pause = new AbortController();
      const pauseMs = Math.max(retryAfterMs, backoffMs * (0.5 + Math.random() / 2));
      await sleep(pauseMs, undefined, { signal: this.#pause.signal }).catch(() => {});
    }
  }

  /** Ends the pause before the next try, unless the server itself has refused. */
  hurry(): void {
    if (!this.failure?.statusCode) this.#pause?.abort();
  }

  stop(): void {
    this.#stopped.abort();
    this.#pause?.abort();
    this.#watching?.abort();
  }

  async #list(): Promise<void> {
    const listed = new Set<string>();
    const pace = this.synced ? inSlices : inSlicesWithoutRest;
    let version: string | undefined;
    for await (const { items, metadata } of pagesOf(this.#options, this.#stopped.signal)) {
      await pace(each(items ?? [], (object) => listed.add(this.#set(object))));
      version = metadata.resourceVersion;
    }
    await inSlices(each(this.#keys, (key) => listed.has(key) || this.#remove(key)));
    this.#version = version;
    this.#freshAt = performance.now();
    this.synced = true;
    this.#options.onStateChange();
  }

  async #watch(): Promise<void> {
    const { api, path, selectors, watchTimeoutMs } = this.#options;
    this.#stopped.signal.throwIfAborted();
    const watching = new AbortController();
    this.#watching = watching;
    const timeoutSeconds = Math.ceil(watchTimeoutMs / 1000);
    const timer = setTimeout(
      () => watching.abort(new Error('a watch went silent')),
      timeoutSeconds * 1000 + OVERDUE_MS,
    );
    const dueAt = performance.now() + timeoutSeconds * 1000;
    try {
      await api.watch(
        path,
        { ...selectors, resourceVersion: this.#version ?? '', allowWatchBookmarks: true, timeoutSeconds },
        watching.signal,
        {
          onOpen: () => {
            this.#openedAt = performance.now();
            this.#setFailure(undefined);
          },
          onEvent: (type, object) => {
            const { metadata } = object as ApiObject;
            this.#version = metadata.resourceVersion;
            if (type === 'DELETED') this.#remove(keyOf(metadata));
            else if (type !== 'BOOKMARK') this.#set(object as ApiObject);
          },
        },
      );
      if (performance.now() < dueAt - EARLY_MS) throw new Error('a watch was ended early');
    } finally {
      clearTimeout(timer);
      watching.abort();
    }
  }

  #set(object: ApiObject): string {
    const key = keyOf(object.metadata);
    this.#keys.add(key);
    this.#options.onObject(key, object);
    return key;
  }

  #remove(key: string): void {
    this.#keys.delete(key);
    this.#options.onObject(key);
  }

  #setFailure(failure: Error | undefined): void {
    if (failure === this.failure) return;
    this.failure = failure;
    this.#options.onStateChange();
  }
}
