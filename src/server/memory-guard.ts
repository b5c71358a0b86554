import { getHeapStatistics } from 'node:v8';
import { heapIsNearlyFull, heapLimitBytes } from '../base/heap.js';
import { counted } from '../base/text.js';
import { type Report, THE_GATEWAY, warning } from '../model/event.js';
import type { MemoryLimits } from '../model/memory.js';
import { Held, type Holder } from './held.js';

const LOOK_EVERY_MS = 250;
/** One turn of the event loop can read more than fits. So it also looks each time that this part of a budget has come. */
const LOOK_EVERY_SHARE = 1 / 16;
/** The part of V8's heap that traffic may hold. */
const HEAP_SHARE = 0.4;
/** Estimates count only while the process, or its heap, really is this full. */
const FULL_ENOUGH = 0.5;
/** It frees some more than it must, so that the next request does not start it again. */
const SHED_TO = 0.9;
/**
 * What is dropped is freed only when the turn ends. Once this much of a budget waits for that, whatever grows is dropped
 * at once: at first only if its client has just lost others, and then whoever's it is.
 */
const [UNFREED_OWN, UNFREED_ANY] = [0.25, 1];
const REPORT_EVERY_MS = 10_000;
const HEAP_FLAG = "Node's --max-old-space-size";

type Measure = (held: Held) => number;

const inHeap: Measure = ({ heap }) => heap;
const inAll: Measure = ({ heap, outside }) => heap + outside;

/** Infinite if it cannot be read, as when there is no file descriptor left to do so. */
function residentBytes(): number {
  try {
    return process.memoryUsage.rss();
  } catch {
    return Number.POSITIVE_INFINITY;
  }
}

function weigh(holder: Holder, measure: Measure): number {
  const held = new Held();
  holder.addHeld(held);
  return measure(held);
}

/** In the order that they are to go: always the heaviest one of whichever client then holds the most. */
function heaviestFirst(holders: Iterable<Holder>, measure: Measure): { holder: Holder; bytes: number }[] {
  const all = Array.from(holders, (holder) => ({ holder, bytes: weigh(holder, measure), clientBytes: 0 }));
  const weighed = all.filter(({ bytes }) => bytes > 0);
  const sums = new Map<string, number>();
  for (const entry of weighed.sort((a, b) => a.bytes - b.bytes)) {
    const { client } = entry.holder;
    entry.clientBytes = (sums.get(client) ?? 0) + entry.bytes;
    sums.set(client, entry.clientBytes);
  }
  return weighed.sort((a, b) => b.clientBytes - a.clientBytes);
}

/**
 * Keeps what traffic holds within the process's memory. A limit on connections cannot: one takes between a few KiB and
 * a hundred MiB. Past the budget, the client that holds the most loses connections.
 */
export class MemoryGuard {
  readonly #limits: MemoryLimits;
  readonly #holders: () => Iterable<Holder>;
  readonly #report: Report;
  readonly #heapLimitBytes = heapLimitBytes();
  readonly #stepBytes: number;
  readonly #timer = setInterval(() => void this.#lookRegularly(), LOOK_EVERY_MS).unref();
  #grownBytes = 0;
  /** What was dropped in this turn of the event loop, as a part of its budget, and whose it was. */
  #unfreed: { share: number; clients: Set<string> } | undefined;
  #isMeasuring = false;
  #reportedAt = Number.NEGATIVE_INFINITY;

  constructor(limits: MemoryLimits, holders: () => Iterable<Holder>, report: Report) {
    this.#limits = limits;
    this.#holders = holders;
    this.#report = report;
    this.#stepBytes = LOOK_EVERY_SHARE * Math.min(limits.trafficBytes, HEAP_SHARE * this.#heapLimitBytes);
  }

  /** The holder is about to grow by up to this much. Any holder, that one too, may have been dropped when this returns. */
  noteGrowth(holder: Holder, bytes: number): void {
    this.#grownBytes += bytes;
    if (this.#grownBytes > this.#stepBytes) this.#look();
    const unfreed = this.#unfreed;
    if (unfreed && unfreed.share > (unfreed.clients.has(holder.client) ? UNFREED_OWN : UNFREED_ANY)) holder.drop();
  }

  close(): void {
    clearInterval(this.#timer);
  }

  #look(): void {
    const { processBytes, trafficBytes } = this.#limits;
    this.#grownBytes = 0;
    if (getHeapStatistics().used_heap_size > FULL_ENOUGH * this.#heapLimitBytes)
      this.#keepWithin(HEAP_SHARE * this.#heapLimitBytes, inHeap, HEAP_FLAG);
    if (residentBytes() > FULL_ENOUGH * processBytes) this.#keepWithin(trafficBytes, inAll, '--max-memory');
  }

  /** The estimates know nothing of what else is in the heap, or of data that came a byte at a time. So it measures too. */
  async #lookRegularly(): Promise<void> {
    this.#look();
    if (this.#isMeasuring || !this.#limits.ownsHeap) return;
    this.#isMeasuring = true;
    if (await heapIsNearlyFull(this.#heapLimitBytes)) this.#keepWithin(this.#total(inAll) / 2, inAll, HEAP_FLAG);
    this.#isMeasuring = false;
  }

  #total(measure: Measure): number {
    const held = new Held();
    for (const holder of this.#holders()) holder.addHeld(held);
    return measure(held);
  }

  #noteUnfreed(client: string, share: number): void {
    if (!this.#unfreed) setImmediate(() => (this.#unfreed = undefined));
    this.#unfreed ??= { share: 0, clients: new Set() };
    this.#unfreed.share += share;
    this.#unfreed.clients.add(client);
  }

  #keepWithin(budgetBytes: number, measure: Measure, flag: string): void {
    let heldBytes = this.#total(measure);
    if (heldBytes <= budgetBytes) return;
    const dropped: Holder[] = [];
    for (const { holder, bytes } of heaviestFirst(this.#holders(), measure)) {
      if (heldBytes <= SHED_TO * budgetBytes) break;
      heldBytes -= bytes;
      dropped.push(holder);
      this.#noteUnfreed(holder.client, bytes / budgetBytes);
      holder.drop();
    }
    if (performance.now() < this.#reportedAt + REPORT_EVERY_MS) return;
    this.#reportedAt = performance.now();
    const whose = dropped[0]?.client || 'a local client';
    const message = `Traffic held more memory than ${flag} leaves for it, so the gateway closed ${counted(dropped.length, 'connection')}, first of all those of ${whose}`;
    this.#report(warning(THE_GATEWAY, 'MemoryShort', message));
  }
}
