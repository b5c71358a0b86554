// A record is stored under a digest of its id, and sealed as a JWE (RFC 7516) with a key made from that id. The store
// never sees the id, so what it holds opens nothing without a browser's cookie.
import { hkdfSync } from 'node:crypto';
import { digestOf } from '../access/decision-cache.js';
import { messageOf } from '../base/errors.js';
import { GatewayError } from '../model/errors.js';
import { RECORD_VERSION, type RecordKind, type SessionStore, type StoredRecord } from '../model/session-store.js';

/** Imported on first use, so that the start does not wait for it. */
const jose = (): Promise<typeof import('jose')> => import('jose');
const CIPHER = { alg: 'dir', enc: 'A256GCM' };

export interface Kept {
  owner: string;
  expiresAt: number;
}

function storeIsAway(error: unknown): never {
  if (error instanceof GatewayError) throw error;
  throw new GatewayError('ServiceUnavailable', `the session store is not available: ${messageOf(error)}`);
}

/** Encrypts and decrypts the store's records. A call rejects with a 503 if the store cannot be reached. */
export class Records {
  /**
   * The lines of `--session-key-file`. They go into every record's key, so that whoever can write to the store cannot make up a
   * record. The first seals, and all open.
   */
  secrets: readonly string[] = [''];

  constructor(readonly store: SessionStore) {}

  async save<T extends Kept>(kind: RecordKind, id: string, content: T): Promise<void> {
    await this.store.save(kind, digestOf(id), await this.#seal(kind, id, content)).catch(storeIsAway);
  }

  async replace<T extends Kept>(kind: RecordKind, id: string, content: T): Promise<boolean> {
    return this.store.replace(kind, digestOf(id), await this.#seal(kind, id, content)).catch(storeIsAway);
  }

  async load<T extends Kept>(kind: RecordKind, id: string): Promise<T | undefined> {
    return this.#open(kind, id, await this.store.load(kind, digestOf(id)).catch(storeIsAway));
  }

  async remove<T extends Kept>(kind: RecordKind, id: string): Promise<T | undefined> {
    return this.#open(kind, id, await this.store.remove(kind, digestOf(id)).catch(storeIsAway));
  }

  exclusively<T>(id: string, work: () => Promise<T>): Promise<T> {
    return this.store.exclusively(digestOf(id), work).catch(storeIsAway);
  }

  #keyFor(kind: RecordKind, id: string, secret = ''): Uint8Array {
    return new Uint8Array(hkdfSync('sha256', id, secret, `slashgate ${kind}`, 32));
  }

  async #seal(kind: RecordKind, id: string, content: Kept): Promise<StoredRecord> {
    const plain = new (await jose()).CompactEncrypt(Buffer.from(JSON.stringify(content)));
    const sealed = await plain.setProtectedHeader(CIPHER).encrypt(this.#keyFor(kind, id, this.secrets[0]));
    return { version: RECORD_VERSION, owner: digestOf(content.owner), expiresAt: content.expiresAt, sealed };
  }

  async #open<T extends Kept>(kind: RecordKind, id: string, record: StoredRecord | undefined): Promise<T | undefined> {
    if (record?.version !== RECORD_VERSION) return undefined;
    const { compactDecrypt } = await jose();
    const only = { keyManagementAlgorithms: [CIPHER.alg], contentEncryptionAlgorithms: [CIPHER.enc] };
    const tries = this.secrets.map((secret) => compactDecrypt(record.sealed, this.#keyFor(kind, id, secret), only));
    const opened = await Promise.any(tries).catch(() => undefined);
    const content: T | undefined = opened && JSON.parse(Buffer.from(opened.plaintext).toString());
    return content && content.expiresAt > Date.now() ? content : undefined;
  }
}
