import { LRUCache } from 'lru-cache';

/**
 * Keeps the `max` keys that were used last. It counts them with `maxSize`, because the library's own `max` takes the
 * memory for all entries at once, and most of these caches stay empty.
 */
export function lruCache<Key extends {}, Value extends {}>(max: number): LRUCache<Key, Value> {
  return new LRUCache({ maxSize: max, sizeCalculation: () => 1 });
}

/** Caches the last result, for inputs that repeat from request to request, such as `Host`. */
export function rememberLast<T>(compute: (key: string) => T): (key: string) => T {
  let last: { key: string; value: T } | undefined;
  return (key) => {
    if (last?.key !== key) last = { key, value: compute(key) };
    return last.value;
  };
}
