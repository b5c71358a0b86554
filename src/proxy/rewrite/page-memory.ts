/** While others wait, a page that has not moved for this long may be cut off. */
const STALLED_MS = 15_000;
const LOOK_EVERY_MS = 250;
/** A client starts a page only if it then leaves as much free as it already holds, so it gets about half at most. */
const TO_START = 1;
/** Pages that have begun may take more, or those that wait to grow could all be waiting for each other. */
const TO_GO_ON = 3;

/** What one page's decoder and encoder hold of the budget. */
export class Lease {
  bytes = 0;
  /** When the page last took in or gave out anything, on the `performance.now()` clock. */
  movedAt = 0;

  constructor(
    readonly client: string,
    readonly cutPage: () => void,
  ) {}
}

/**
 * One budget for the decoders and encoders of all pages. A Brotli page can take 18 MiB for as long as its client
 * takes to read it. A page for which there is no room waits, and its backend with it.
 */
export class PageMemory {
  readonly #budgetBytes: number;
  readonly #holding = new Set<Lease>();
  readonly #bytesByClient = new Map<string, number>();
  /** Oldest first, each with the size that it wants. */
  readonly #waiting = new Map<Lease, { bytes: number; onGranted(): void }>();
  #heldBytes = 0;
  #timer: NodeJS.Timeout | undefined;

  constructor(budgetBytes: number) {
    this.#budgetBytes = budgetBytes;
  }

  /** Calls back, now or later, once the lease has this size. */
  grow(lease: Lease, bytes: number, onGranted: () => void): void {
    if (this.#fits(lease, bytes)) {
      this.#resize(lease, bytes);
      onGranted();
      return;
    }
    this.#waiting.set(lease, { bytes, onGranted });
    this.#timer ??= setInterval(() => this.#cutStalled(), LOOK_EVERY_MS).unref();
  }

  isWaiting(lease: Lease): boolean {
    return this.#waiting.has(lease);
  }

  shrink(lease: Lease, bytes: number): void {
    if (bytes >= lease.bytes) return;
    this.#resize(lease, bytes);
    for (const [waiter, wanted] of this.#waiting) {
      if (!this.#fits(waiter, wanted.bytes)) continue;
      this.#waiting.delete(waiter);
      this.#resize(waiter, wanted.bytes);
      wanted.onGranted();
    }
  }

  release(lease: Lease): void {
    this.#waiting.delete(lease);
    this.shrink(lease, 0);
  }

  #heldBy({ client }: Lease): number {
    return this.#bytesByClient.get(client) ?? 0;
  }

  /** A page that is alone always fits, however small the budget. */
  #fits(lease: Lease, bytes: number): boolean {
    if (bytes <= lease.bytes || this.#heldBytes === lease.bytes) return true;
    const leftBytes = this.#budgetBytes - this.#heldBytes - (bytes - lease.bytes);
    return this.#heldBy(lease) - lease.bytes <= leftBytes * (lease.bytes === 0 ? TO_START : TO_GO_ON);
  }

  #resize(lease: Lease, bytes: number): void {
    const clientBytes = this.#heldBy(lease) + bytes - lease.bytes;
    this.#heldBytes += bytes - lease.bytes;
    lease.bytes = bytes;
    lease.movedAt = performance.now();
    if (clientBytes > 0) this.#bytesByClient.set(lease.client, clientBytes);
    else this.#bytesByClient.delete(lease.client);
    if (bytes > 0) this.#holding.add(lease);
    else this.#holding.delete(lease);
  }

  /** Cuts the largest stalled page of the client that holds the most, unless all who wait hold more than that one. */
  #cutStalled(): void {
    if (this.#waiting.size === 0) {
      clearInterval(this.#timer);
      this.#timer = undefined;
      return;
    }
    const stalledSince = performance.now() - STALLED_MS;
    const [worst] = [...this.#holding]
      .filter(({ movedAt }) => movedAt < stalledSince)
      .sort((a, b) => this.#heldBy(b) - this.#heldBy(a) || b.bytes - a.bytes);
    if (worst && [...this.#waiting.keys()].some((waiter) => this.#heldBy(waiter) <= this.#heldBy(worst)))
      worst.cutPage();
  }
}
