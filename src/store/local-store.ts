import { ignoreError } from '../base/errors.js';
import { Multimap } from '../base/multimap.js';
import type { RecordKind, SessionStore, StoredRecord, StoreOptions } from '../model/session-store.js';

const SWEEP_MS = 60_000;

/** Holds records by name, and knows nothing of their limits. */
export interface Shelf {
  /** The records that were there at the start. */
  existing(): AsyncIterable<[kind: RecordKind, key: string, record: StoredRecord]>;
  read(kind: RecordKind, key: string): Promise<StoredRecord | undefined>;
  write(kind: RecordKind, key: string, record: StoredRecord): Promise<void>;
  delete(kind: RecordKind, key: string): Promise<void>;
  /** Runs the work under a lock that other processes respect. */
  locked<T>(key: string, work: () => Promise<T>): Promise<T>;
  close(): void;
}

export function memoryShelf(): Shelf {
  const records = new Map<string, StoredRecord>();
  return {
    async *existing() {},
    read: async (kind, key) => records.get(kind + key),
    write: async (kind, key, record) => void records.set(kind + key, record),
    delete: async (kind, key) => void records.delete(kind + key),
    locked: (_, work) => work(),
    close: () => records.clear(),
  };
}

/** The keys of one kind. They stand in the order of their expiry, since all of a kind last equally long. */
class Ledger {
  readonly all = new Map<string, { owner: string; expiresAt: number }>();
  readonly byOwner = new Multimap<string, string>();

  add(key: string, { owner, expiresAt }: Pick<StoredRecord, 'owner' | 'expiresAt'>): void {
    this.delete(key);
    this.all.set(key, { owner, expiresAt });
    this.byOwner.add(owner, key);
  }

  delete(key: string): void {
    this.byOwner.delete(this.all.get(key)?.owner ?? '', key);
    this.all.delete(key);
  }
}

/** The store in memory, or in a folder. Each process counts only the records that it has found at its start or added. */
export class LocalStore implements SessionStore {
  readonly isUp = true;
  readonly #shelf: Shelf;
  readonly #options: StoreOptions;
  readonly #ledgers = { session: new Ledger(), cookie: new Ledger(), ticket: new Ledger(), link: new Ledger() };
  readonly #lastWork = new Map<string, Promise<void>>();
  /**
   * The reading of the records that were there at the start. Only `save` waits for it, so the start and signed-in users
   * do not.
   */
  readonly #counted: Promise<void>;
  readonly #sweeper = setInterval(() => this.#sweep().catch(ignoreError), SWEEP_MS).unref();

  constructor(shelf: Shelf, options: StoreOptions) {
    this.#shelf = shelf;
    this.#options = options;
    this.#counted = this.#count().catch(ignoreError);
  }

  async save(kind: RecordKind, key: string, record: StoredRecord): Promise<void> {
    await this.#counted;
    const [ledger, { each, all }] = [this.#ledgers[kind], this.#options.limits[kind]];
    ledger.add(key, record);
    const own = ledger.byOwner.get(record.owner);
    const [oldest] = own.size > each ? own : ledger.all.size > all ? ledger.all.keys() : [];
    await Promise.all([
      oldest && this.remove(kind, oldest),
      this.exclusively(kind + key, () => this.#shelf.write(kind, key, record)),
    ]);
  }

  replace(kind: RecordKind, key: string, record: StoredRecord): Promise<boolean> {
    return this.#change(kind, key, () => this.#shelf.write(kind, key, record)).then(Boolean);
  }

  async load(kind: RecordKind, key: string): Promise<StoredRecord | undefined> {
    const record = await this.#shelf.read(kind, key);
    return record && record.expiresAt > Date.now() ? record : undefined;
  }

  remove(kind: RecordKind, key: string): Promise<StoredRecord | undefined> {
    this.#ledgers[kind].delete(key);
    return this.#change(kind, key, () => this.#shelf.delete(kind, key));
  }

  exclusively<T>(key: string, work: () => Promise<T>): Promise<T> {
    const result = (this.#lastWork.get(key) ?? Promise.resolve()).then(() => this.#shelf.locked(key, work));
    const forget = (): void => void (this.#lastWork.get(key) === ended && this.#lastWork.delete(key));
    const ended = result.then(forget, forget);
    this.#lastWork.set(key, ended);
    return result;
  }

  async close(): Promise<void> {
    clearInterval(this.#sweeper);
    await Promise.all(this.#lastWork.values());
    this.#shelf.close();
  }

  /** Runs `edit` if the record is there, and resolves to what it was. */
  #change(kind: RecordKind, key: string, edit: () => Promise<void>): Promise<StoredRecord | undefined> {
    return this.exclusively(kind + key, async () => {
      const record = await this.#shelf.read(kind, key);
      if (!record) return undefined;
      if (record.expiresAt <= Date.now()) return void (await this.#shelf.delete(kind, key));
      await edit();
      if (kind === 'session') this.#options.onSessionChange(key);
      return record;
    });
  }

  async #count(): Promise<void> {
    const found: { kind: RecordKind; key: string; owner: string; expiresAt: number }[] = [];
    for await (const [kind, key, { owner, expiresAt }] of this.#shelf.existing())
      found.push({ kind, key, owner, expiresAt });
    for (const entry of found.sort((a, b) => a.expiresAt - b.expiresAt))
      this.#ledgers[entry.kind].add(entry.key, entry);
  }

  async #sweep(): Promise<void> {
    for (const [kind, { all }] of Object.entries(this.#ledgers))
      for (const [key, { expiresAt }] of all) if (expiresAt <= Date.now()) await this.remove(kind as RecordKind, key);
  }
}
