import { getHeapStatistics } from 'node:v8';
import { collectGarbage, heapIsNearlyFull, heapLimitBytes } from '../base/heap.js';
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
 * What is dropped is freed only when the turn ends. Once this much of a budget waits for that, whatever else of the same
 * client grows is dropped too.
 */
const MUCH_UNFREED = 0.25;
/** From this much on, a client that loses one more loses all: one read of HTTP/2 can unpack to 20 MiB. */
const TOO_MUCH_UNFREED = 1;
/** Meanwhile no other client's connection may grow past this part of the budget, as no ordinary one does. */
const HEAVY = 0.02;
/** Much that lies outside the heap is freed only by a collection, which V8 sees no need for. So it is asked for one. */
const COLLECT_AFTER = 0.5;
const REPORT_EVERY_MS = 10_000;
const HEAP_FLAG = "Node's --max-old-space-size";

type Measure = (held: Held) => number;

const inHeap: Measure = ({ heap }) => heap;
const inAll: Measure = ({ heap, native, queued }) => heap + native + queued;
const inQueues: Measure = ({ queued }) => queued;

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
  readonly #smallerBudgetBytes: number;
  readonly #timer = setInterval(() => void this.#lookRegularly(), LOOK_EVERY_MS).unref();
  #grownBytes = 0;
  /** What was dropped in this turn of the event loop, as a part of its budget, and whose it was. */
  #unfreed: { share: number; clients: Map<string, 'some' | 'all'> } | undefined;
  /** What has been dropped since the last collection that it asked for, as a part of its budget. */
  #uncollected = 0;
  #isMeasuring = false;
  #reportedAt = Number.NEGATIVE_INFINITY;

  constructor(limits: MemoryLimits, holders: () => Iterable<Holder>, report: Report) {
    this.#limits = limits;
    this.#holders = holders;
    this.#report = report;
    this.#smallerBudgetBytes = Math.min(limits.trafficBytes, HEAP_SHARE * this.#heapLimitBytes);
  }

  /** The holder is about to grow by up to this much. Any holder, that one too, may have been dropped when this returns. */
  noteGrowth(holder: Holder, bytes: number): void {
    this.#grownBytes += bytes;
    if (this.#grownBytes > LOOK_EVERY_SHARE * this.#smallerBudgetBytes) this.#look();
    const unfreed = this.#unfreed;
    if (!unfreed || unfreed.share < MUCH_UNFREED) return;
    const isHeavy = (): boolean => weigh(holder, inAll) > HEAVY * this.#smallerBudgetBytes;
    if (unfreed.clients.has(holder.client) || (unfreed.share > TOO_MUCH_UNFREED && isHeavy()))
      this.#drop(holder, bytes / this.#smallerBudgetBytes);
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

  /** Data that came a byte at a time takes far more of the heap in a queue than any estimate can know. So it measures too. */
  async #lookRegularly(): Promise<void> {
    this.#look();
    if (this.#isMeasuring || !this.#limits.ownsHeap) return;
    this.#isMeasuring = true;
    if (this.#uncollected > COLLECT_AFTER) {
      this.#uncollected = 0;
      await collectGarbage();
    }
    if (await heapIsNearlyFull(this.#heapLimitBytes)) this.#keepWithin(this.#total(inQueues) / 2, inQueues, HEAP_FLAG);
    this.#isMeasuring = false;
  }

  #total(measure: Measure): number {
    const held = new Held();
    for (const holder of this.#holders()) holder.addHeld(held);
    return measure(held);
  }

  /** `share` is what the holder has, as a part of its budget. */
  #drop(holder: Holder, share: number): void {
    if (!this.#unfreed) setImmediate(() => (this.#unfreed = undefined));
    this.#unfreed ??= { share: 0, clients: new Map() };
    const { client } = holder;
    const { clients } = this.#unfreed;
    this.#unfreed.share += share;
    this.#uncollected += share;
    holder.drop();
    if (clients.get(client) === 'all') return;
    const dropsAll = this.#unfreed.share - share > TOO_MUCH_UNFREED;
    clients.set(client, dropsAll ? 'all' : 'some');
    if (dropsAll) for (const other of this.#holders()) if (other.client === client) other.drop();
  }

  #keepWithin(budgetBytes: number, measure: Measure, flag: string): void {
    let heldBytes = this.#total(measure);
    if (heldBytes <= budgetBytes) return;
    const dropped: Holder[] = [];
    for (const { holder, bytes } of heaviestFirst(this.#holders(), measure)) {
      if (heldBytes <= SHED_TO * budgetBytes) break;
      heldBytes -= bytes;
      dropped.push(holder);
      this.#drop(holder, bytes / budgetBytes);
    }
    if (performance.now() < this.#reportedAt + REPORT_EVERY_MS) return;
    this.#reportedAt = performance.now();
    const whose = dropped[0]?.client || 'a local client';
    const message = `Traffic held more memory than ${flag} leaves for it, so the gateway closed ${counted(dropped.length, 'connection')}, first of all those of ${whose}`;
    this.#report(warning(THE_GATEWAY, 'MemoryShort', message));
  }
}
