import type { Readable } from 'node:stream';
import { MAX_KEPT_BYTES } from '../model/transport.js';

const NOTHING = Buffer.alloc(0);

/** Kept bodies by their source, for the next attempt. That may be made on another endpoint's pool, or in another protocol. */
const takenBack = new WeakMap<Readable | Buffer, KeptBody>();

/** What has been read of a request's body. It outlasts a refused attempt, so that the next can start over. */
export class KeptBody {
  bytesRead = 0;
  readonly #source: Readable | Buffer;
  /** Undefined once it is not kept. It is a copy, since the chunks themselves could pin far larger reads. */
  #copy: Buffer | undefined = NOTHING;

  /** The body that an earlier attempt kept, if any. */
  static after(source: Readable | Buffer): KeptBody | undefined {
    return takenBack.get(source);
  }

  constructor(source: Readable | Buffer) {
    this.#source = source;
  }

  /** What an attempt has to send before it reads on. */
  get bytes(): Buffer {
    return this.#copy?.subarray(0, this.bytesRead) ?? NOTHING;
  }

  /** Past `maxBytes`, it is forgotten. */
  add(chunk: Buffer, maxBytes = MAX_KEPT_BYTES): void {
    const start = this.bytesRead;
    this.bytesRead += chunk.length;
    if (this.bytesRead > maxBytes) this.forget();
    if (!this.#copy) return;
    if (this.bytesRead > this.#copy.length) {
      const larger = Buffer.allocUnsafe(Math.min(start + this.bytesRead, maxBytes));
      this.#copy.copy(larger, 0, 0, start);
      this.#copy = larger;
    }
    chunk.copy(this.#copy, start);
  }

  /** The backend has begun to answer, so the body will not be needed again. */
  forget(): void {
    this.#copy = undefined;
  }

  /** Saves it for the next attempt, unless it has been forgotten. */
  takeBack(): boolean {
    if (this.#copy) takenBack.set(this.#source, this);
    return this.#copy !== undefined;
  }
}
