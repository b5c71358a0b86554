/**
 * While another client waits, a page whose own client has taken nothing for this long may be cut off. The kernel asks
 * for more only when a third of its buffer is free, so a steady reader can look idle for half a minute.
 */
const UNREAD_MS = 60_000;
/** A page that has found no room for this long is cut off. */
const MAX_WAIT_MS = 120_000;
const LOOK_EVERY_MS = 250;
/** A client starts a page only if it then leaves as much free as it already holds, so it gets about half at most. */
const TO_START = 1;
/** Pages that have begun may take more, or those that wait to grow could all be waiting for each other. */
const TO_GO_ON = 3;

/** What one page's decoder and encoder hold of the budget. */
export class Lease {
  bytes = 0;
  /** Since when the page's output has waited for its client, on the `performance.now()` clock. */
  unreadSince: number | undefined;

  constructor(
    readonly client: string,
    readonly cutPage: () => void,
  ) {}
}

/**
 * One budget for the decoders and encoders of all Brotli pages. One can take 18 MiB for as long as its client
 * takes to read it. A page for which there is no room waits, and its backend with it.
 */
export class PageMemory {
  readonly #budgetBytes: number;
  readonly #holding = new Set<Lease>();
  readonly #bytesByClient = new Map<string, number>();
  /** Oldest first, each with the size that it wants. */
  readonly #waiting = new Map<Lease, { bytes: number; since: number; onGranted(): void }>();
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
    this.#waiting.set(lease, { bytes, since: performance.now(), onGranted });
    this.#timer ??= setInterval(() => this.#endLongWaits(), LOOK_EVERY_MS).unref();
  }

  /** Whether a new page of this client would have to wait, if it were of this size. */
  isTightFor(client: string, bytes: number): boolean {
    return !this.#fits({ client, bytes: 0 }, bytes);
  }

  get isInUse(): boolean {
    return this.#heldBytes > 0;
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

  #heldBy({ client }: Pick<Lease, 'client'>): number {
    return this.#bytesByClient.get(client) ?? 0;
  }

  /** A client's only page may overdraw the budget, so what one client holds never keeps another waiting. */
  #fits(lease: Pick<Lease, 'client' | 'bytes'>, bytes: number): boolean {
    if (bytes <= lease.bytes) return true;
    const freeBytes = this.#budgetBytes - (this.#heldBytes - lease.bytes);
    const otherPagesBytes = this.#heldBy(lease) - lease.bytes;
    if (otherPagesBytes === 0) return freeBytes >= 0;
    return otherPagesBytes <= (freeBytes - bytes) * (lease.bytes === 0 ? TO_START : TO_GO_ON);
  }

  #resize(lease: Lease, bytes: number): void {
    const clientBytes = this.#heldBy(lease) + bytes - lease.bytes;
    this.#heldBytes += bytes - lease.bytes;
    lease.bytes = bytes;
    if (clientBytes > 0) this.#bytesByClient.set(lease.client, clientBytes);
    else this.#bytesByClient.delete(lease.client);
    if (bytes > 0) this.#holding.add(lease);
    else this.#holding.delete(lease);
  }

  /** Cuts the largest unread page of the client that holds the most, if one that holds less is waiting. */
  #endLongWaits(): void {
    if (this.#waiting.size === 0) {
      clearInterval(this.#timer);
      this.#timer = undefined;
      return;
    }
    const now = performance.now();
    const [worst] = [...this.#holding]
      .filter(({ unreadSince = now }) => now - unreadSince > UNREAD_MS)
      .sort((a, b) => this.#heldBy(b) - this.#heldBy(a) || b.bytes - a.bytes);
    if (worst && [...this.#waiting.keys()].some((waiter) => this.#heldBy(waiter) < this.#heldBy(worst)))
      worst.cutPage();
    for (const [waiter, { since }] of this.#waiting) if (now - since > MAX_WAIT_MS) waiter.cutPage();
  }
}
