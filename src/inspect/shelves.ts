interface Shelved {
  readonly number: number;
  /** About the memory that it takes. */
  readonly bytes: number;
}

interface Shelf<T> {
  key: string;
  items: T[];
  bytes: number;
}

/**
 * Keeps the latest items under each key, within one budget for all. Room is taken only from a shelf that has at least
 * the average, so a flood on one shelf cannot empty the quiet ones.
 */
export class Shelves<T extends Shelved> {
  readonly #byNumber = new Map<number, T>();
  readonly #shelves = new Map<string, Shelf<T>>();
  readonly #maxBytes: number;
  readonly #maxOnShelf: number;
  #bytes = 0;

  constructor(maxBytes: number, maxOnShelf: number) {
    this.#maxBytes = maxBytes;
    this.#maxOnShelf = maxOnShelf;
  }

  get(number: number): T | undefined {
    return this.#byNumber.get(number);
  }

  numbers(): Iterable<number> {
    return this.#byNumber.keys();
  }

  add(key: string, item: T): void {
    if (item.bytes > this.#maxBytes) return;
    let shelf = this.#shelves.get(key);
    if (!shelf) {
      shelf = { key, items: [], bytes: 0 };
      this.#shelves.set(key, shelf);
    }
    shelf.items.push(item);
    shelf.bytes += item.bytes;
    this.#bytes += item.bytes;
    this.#byNumber.set(item.number, item);
    if (shelf.items.length > this.#maxOnShelf) this.#dropOldest(shelf);
    while (this.#bytes > this.#maxBytes) this.#dropOldest(this.#toTakeFrom(shelf));
  }

  /** The item that has just been put on `latest` goes last. */
  #toTakeFrom(latest: Shelf<T>): Shelf<T> {
    const { size } = this.#shelves;
    if (size === 1 || (latest.items.length > 1 && latest.bytes * size >= this.#bytes)) return latest;
    for (const shelf of this.#shelves.values()) {
      // A shelf that has been looked at goes to the end, so that the next search does not begin with it again.
      this.#shelves.delete(shelf.key);
      this.#shelves.set(shelf.key, shelf);
      if (shelf !== latest && shelf.bytes * (size - 1) >= this.#bytes - latest.bytes) return shelf;
    }
    return latest;
  }

  #dropOldest(shelf: Shelf<T>): void {
    const { number, bytes } = shelf.items.shift() as T;
    shelf.bytes -= bytes;
    this.#bytes -= bytes;
    this.#byNumber.delete(number);
    if (shelf.items.length === 0) this.#shelves.delete(shelf.key);
  }
}
