import { setImmediate as nextTurn } from 'node:timers/promises';
import { getHeapStatistics } from 'node:v8';

/** The share of the heap that long-lived data may fill. The rest is for traffic, and for the collector to work in. */
const MAX_LIVE = 0.75;
/** Garbage counts as used until it is collected. The gap to `MAX_LIVE` keeps collections from following each other. */
const COLLECT_AT = 0.85;
/** V8 gives up when collection after collection leaves more than this. */
const NEARLY_FULL = 0.8;

/** The size of the old generation at which V8 aborts the process. */
export function heapLimitBytes(): number {
  const options = `${process.env.NODE_OPTIONS ?? ''} ${process.execArgv.join(' ')}`;
  const mebibytes = Number([...options.matchAll(/--max[-_]old[-_]space[-_]size=(\d+)/g)].at(-1)?.[1]);
  // V8's own figure includes the young generation, which is small only as long as V8 chooses both sizes.
  const total = getHeapStatistics().heap_size_limit;
  return mebibytes ? Math.min(mebibytes * 2 ** 20, total) : 0.9 * total;
}

/** The inspector is the one public way to ask for a collection without a flag. A session opens no port. */
export async function collectGarbage(): Promise<void> {
  if (!process.features.inspector) return;
  const session = new (await import('node:inspector/promises')).Session();
  session.connect();
  try {
    await session.post('HeapProfiler.collectGarbage');
    // Disconnecting from within the reply's callback would deadlock.
    await nextTurn();
  } finally {
    session.disconnect();
  }
}

/** Whether the heap can safely hold this many more bytes. Only close to the limit does it take time to find out. */
export async function heapHasRoom(bytes: number): Promise<boolean> {
  const limit = heapLimitBytes();
  const share = (): number => (getHeapStatistics().used_heap_size + bytes) / limit;
  if (share() < COLLECT_AT) return true;
  if (bytes < MAX_LIVE * limit) await collectGarbage();
  return share() < MAX_LIVE;
}

/** Whether so much of the heap is alive that V8 is close to aborting. Only when it may be does it take time to find out. */
export async function heapIsNearlyFull(limitBytes: number): Promise<boolean> {
  const share = (): number => getHeapStatistics().used_heap_size / limitBytes;
  if (share() < NEARLY_FULL + COLLECT_AT - MAX_LIVE) return false;
  await collectGarbage();
  return share() > NEARLY_FULL;
}
