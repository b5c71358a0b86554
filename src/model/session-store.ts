import type { Report } from './event.js';
import type { Spending } from './traffic.js';

/** Each kind has its own bounds, so that what anybody can add crowds out no session. */
export type RecordKind = 'session' | 'cookie' | 'ticket' | 'link';

export type RecordLimits = Record<RecordKind, { each: number; all: number }>;

/** For each owner, and in all. Past a limit, the record that would expire first makes room. */
export const RECORD_LIMITS: RecordLimits = {
  session: { each: 200, all: 20_000 },
  cookie: { each: 2000, all: 100_000 },
  ticket: { each: 200, all: 10_000 },
  link: { each: 200, all: 5000 },
};

export const RECORD_VERSION = 1;

/** Keys and owners are digests in base64url. */
export interface StoredRecord {
  version: number;
  owner: string;
  /** By the wall clock, in milliseconds. */
  expiresAt: number;
  sealed: string;
}

/** Where sessions are kept. A call rejects if the store cannot be asked, and no call sees an expired record. */
export interface SessionStore {
  readonly isUp: boolean;
  save(kind: RecordKind, key: string, record: StoredRecord): Promise<void>;
  /** Changes only the content, and never brings back a record that is gone: it resolves to false then. */
  replace(kind: RecordKind, key: string, record: StoredRecord): Promise<boolean>;
  load(kind: RecordKind, key: string): Promise<StoredRecord | undefined>;
  /** Of several callers, only one gets the record. */
  remove(kind: RecordKind, key: string): Promise<StoredRecord | undefined>;
  /** Runs `work` while no other work for that key runs, on any replica. */
  exclusively<T>(key: string, work: () => Promise<T>): Promise<T>;
  /** Tells the other replicas what this one's rate limits have let through. Only a shared store has it. */
  shareSpending?(spending: Spending): void;
  close(): Promise<void>;
}

export interface StoreOptions {
  /** A digest that keeps this gateway's records apart from those of others in the same place. */
  realm: string;
  limits: RecordLimits;
  /** A session has been replaced or removed, here or elsewhere. Without a key, any may have been. */
  onSessionChange(key?: string): void;
  onSpending(spending: Spending): void;
  report: Report;
}
