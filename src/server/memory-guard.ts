import { getHeapStatistics } from 'node:v8';
import { collectGarbage, heapIsNearlyFull, heapLimitBytes } from '../base/heap.js';
import { residentBytes } from '../base/process-usage.js';
import { counted } from '../base/text.js';
import { GatewayError } from '../model/errors.js';
import { type Report, THE_GATEWAY, warning } from '../model/event.js';
import type { MemoryLimits } from '../model/memory.js';
import { Held, type Holder, heaviestFirst, inAll, inHeap, inQueues, type Measure, weigh } from './held.js';

const LOOK_EVERY_MS = 250;
/** One turn of the event loop can read more than fits. So it also looks each time that this part of a budget has come. */
const LOOK_EVERY_SHARE = 1 / 16;
/** The part of V8's heap that traffic may hold. */
const HEAP_SHARE = 0.4;
/** Estimates of the heap count only while it really is this full. */
const HEAP_FULL = 0.5;
/** Traffic may grow freely until resident memory is this part of the limit. The rest is for garbage and socket buffers. */
const NEARLY_FULL = 0.75;
/** If it still rises past this part, the estimates have missed something, and the budget is cut by what was measured. */
const TOO_FULL = 0.875;
/** A process with little traffic can reach this size through garbage alone. */
const NEVER_TOO_FULL_BYTES = 224 * 2 ** 20;
/** Freed memory often stays resident, so only a rise by this part of the limit shows that more is in use. */
const RISE = 0.01;
const CUT_BUDGET_MS = 30_000;
/** Traffic below this part of its budget cannot be the cause. The memory is then something else's, such as the services'. */
const LEAST_CUT_BUDGET = 1 / 128;
/** A client that holds no more than this part of a budget is modest. Newcomers are refused before it loses anything. */
const MODEST = 1 / 64;
/** Modest clients too lose connections once the open ones have grown to this multiple of the budget. */
const OVERDRAWN = 1.15;
/** Shedding goes a little below the budget, so that the next request does not start it again. */
const SHED_TO = 0.95;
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

/** What a newcomer is told while the guard `isFull`. */
export function memoryIsFull(): GatewayError {
  return new GatewayError('ServiceUnavailable', 'the gateway has no memory for another connection (--max-memory)');
}

/**
 * Keeps what traffic holds within the process's memory. A limit on connections cannot: one takes between a few KiB and
 * a hundred MiB. Measured memory says when there is too much, and estimates say whose it is.
 */
export class MemoryGuard {
  /** Modest clients hold all that there is room for, so newcomers are to be refused. */
  isFull = false;
  readonly #limits: MemoryLimits;
  readonly #holders: () => Iterable<Holder>;
  readonly #report: Report;
  readonly #heapLimitBytes = heapLimitBytes();
  readonly #smallerBudgetBytes: number;
  readonly #timer = setInterval(() => void this.#lookRegularly(), LOOK_EVERY_MS).unref();
  readonly #residentAtStartBytes = residentBytes() ?? 0;
  #grownBytes = 0;
  /** By how much traffic can grow before it has to be weighed again, which takes a pass over every connection. */
  #roomBytes = 0;
  /** While the process is nearly full: the estimate of the traffic that it had when it became so. */
  #fittedBytes: number | undefined;
  /** Replaces `#fittedBytes` as the budget for a while, after the process has been too full. */
  #cutBudget = { bytes: 0, until: 0 };
  /** Resident memory when it was last found too full. */
  #peakBytes = 0;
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
    this.#roomBytes -= bytes;
    if (this.#grownBytes > LOOK_EVERY_SHARE * this.#smallerBudgetBytes && this.#roomBytes <= 0) this.#look();
    const unfreed = this.#unfreed;
    if (!unfreed || unfreed.share < MUCH_UNFREED || holder.carriesOthers) return;
    const isHeavy = (): boolean => weigh(holder, inAll) > HEAVY * this.#smallerBudgetBytes;
    if (unfreed.clients.has(holder.client) || (unfreed.share > TOO_MUCH_UNFREED && isHeavy()))
      this.#drop(holder, bytes / this.#smallerBudgetBytes);
  }

  close(): void {
    clearInterval(this.#timer);
  }

  #look(): void {
    const heapIsFull = getHeapStatistics().used_heap_size > HEAP_FULL * this.#heapLimitBytes;
    const isNearlyFull = (residentBytes() ?? Number.POSITIVE_INFINITY) > NEARLY_FULL * this.#limits.processBytes;
    this.#grownBytes = this.#roomBytes = 0;
    this.isFull = false;
    if (!isNearlyFull) {
      this.#fittedBytes = undefined;
      this.#peakBytes = 0;
    }
    if (!heapIsFull && !isNearlyFull) return;
    const heapBudgetBytes = HEAP_SHARE * this.#heapLimitBytes;
    let held = this.#weighAll();
    if (heapIsFull && inHeap(held) > heapBudgetBytes) {
      this.#keepWithin(heapBudgetBytes, inHeap(held), inHeap, HEAP_FLAG);
      held = this.#weighAll();
    }
    const budgetBytes = isNearlyFull ? this.#budgetFor(inAll(held)) : this.#limits.trafficBytes;
    if (isNearlyFull) this.#keepWithin(budgetBytes, inAll(held), inAll, '--max-memory');
    this.#roomBytes = Math.min(heapBudgetBytes - inHeap(held), budgetBytes - inAll(held));
  }

  /** The traffic's budget in a process that is nearly full: as much as has been seen to fit. */
  #budgetFor(heldBytes: number): number {
    const { trafficBytes, processBytes } = this.#limits;
    this.#fittedBytes ??= Math.min(heldBytes, processBytes);
    if (performance.now() < this.#cutBudget.until) return this.#cutBudget.bytes;
    return Math.max(this.#fittedBytes, trafficBytes);
  }

  async #lookRegularly(): Promise<void> {
    this.#look();
    if (this.#isMeasuring || !this.#limits.ownsProcess) return;
    this.#isMeasuring = true;
    if (this.#uncollected > COLLECT_AFTER || this.#risenTooFar()) {
      this.#uncollected = 0;
      await collectGarbage();
      this.#shedMeasuredExcess();
    }
    // Data that came a byte at a time takes far more of the heap in a queue than any estimate can know.
    if (await heapIsNearlyFull(this.#heapLimitBytes)) {
      const queuedBytes = inQueues(this.#weighAll());
      this.#shed(queuedBytes, queuedBytes / 2, 0, inQueues, HEAP_FLAG);
    }
    this.#isMeasuring = false;
  }

  /** Resident memory, if it is close to the limit and still rising. */
  #risenTooFar(): number | undefined {
    const { processBytes } = this.#limits;
    const bytes = residentBytes() ?? 0;
    const allowedBytes = Math.max(TOO_FULL * processBytes, NEVER_TOO_FULL_BYTES, this.#peakBytes + RISE * processBytes);
    return bytes > allowedBytes ? bytes : undefined;
  }

  /** Drops traffic in proportion to the process's measured excess, since the estimates have proved too low. */
  #shedMeasuredExcess(): void {
    const bytes = this.#risenTooFar();
    if (bytes === undefined) return;
    const fullBytes = NEARLY_FULL * Math.max(this.#limits.processBytes, NEVER_TOO_FULL_BYTES / TOO_FULL);
    const keptShare = Math.max(1 - (bytes - fullBytes) / Math.max(bytes - this.#residentAtStartBytes, 1), 0.5);
    const heldBytes = inAll(this.#weighAll());
    this.#peakBytes = bytes;
    this.#fittedBytes = Math.max(keptShare * heldBytes, LEAST_CUT_BUDGET * this.#limits.trafficBytes);
    this.#cutBudget = { bytes: this.#fittedBytes, until: performance.now() + CUT_BUDGET_MS };
    this.#shed(heldBytes, this.#fittedBytes, 0, inAll, '--max-memory');
  }

  #weighAll(): Held {
    const held = new Held();
    for (const holder of this.#holders()) holder.addHeld(held);
    return held;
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
    if (dropsAll)
      for (const other of this.#holders()) if (other.client === client && !other.carriesOthers) other.drop();
  }

  /** Large clients lose connections first, then newcomers are refused, and only then do modest clients lose any. */
  #keepWithin(budgetBytes: number, heldBytes: number, measure: Measure, flag: string): void {
    if (heldBytes <= budgetBytes) return;
    const leftBytes = this.#shed(heldBytes, SHED_TO * budgetBytes, MODEST * budgetBytes, measure, flag);
    if (leftBytes > budgetBytes) this.isFull = true;
    if (leftBytes > OVERDRAWN * budgetBytes) this.#shed(leftBytes, OVERDRAWN * budgetBytes, 0, measure, flag);
  }

  /** Drops holders until `targetBytes` are left, but none of a client within `sparedBytes`. Returns what is left. */
  #shed(heldBytes: number, targetBytes: number, sparedBytes: number, measure: Measure, flag: string): number {
    let leftBytes = heldBytes;
    const dropped: Holder[] = [];
    for (const { holder, bytes, clientBytes } of heaviestFirst(this.#holders(), measure)) {
      if (leftBytes <= targetBytes || clientBytes <= sparedBytes) break;
      leftBytes -= bytes;
      dropped.push(holder);
      this.#drop(holder, bytes / Math.max(targetBytes, this.#smallerBudgetBytes));
    }
    if (dropped.length > 0) this.#reportDropped(dropped, flag);
    return leftBytes;
  }

  #reportDropped(dropped: Holder[], flag: string): void {
    if (performance.now() < this.#reportedAt + REPORT_EVERY_MS) return;
    this.#reportedAt = performance.now();
    const whose = dropped[0]?.client || 'a local client';
    const message = `Traffic held more memory than ${flag} leaves for it, so the gateway closed ${counted(dropped.length, 'connection')}, first of all those of ${whose}`;
    this.#report(warning(THE_GATEWAY, 'MemoryShort', message));
  }
}
