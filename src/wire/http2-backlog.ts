import type { Readable } from 'node:stream';

/** A chunk is a part of the read that brought it, and keeps that alive. One smaller than this part of it is copied. */
const COPY_BELOW = 1 / 8;

const behind = new WeakMap<Readable, Backlog>();

/** The memory of what waits for the stream's reader, beside its `readableLength`. */
export function gatheredBytes(stream: Readable): number {
  return behind.get(stream)?.heldBytes ?? 0;
}

/**
 * Gathers the data of an HTTP/2 stream in one buffer while its reader is behind. Flow control counts only bytes, so a
 * peer could fill one window with 262,144 frames, and Node would keep an object for each.
 */
export class Backlog {
  readonly #stream: Readable;
  readonly #passOn: (chunk: Buffer) => boolean;
  #gathered: Buffer | undefined;
  #length = 0;

  constructor(stream: Readable, passOn: (chunk: Buffer) => boolean) {
    this.#stream = stream;
    this.#passOn = passOn;
  }

  get heldBytes(): number {
    return this.#gathered?.length ?? 0;
  }

  /** Returns whether more is wanted, as a stream's own `push` does. */
  push(chunk: Buffer): boolean {
    if (!this.#stream.readableFlowing && this.#stream.readableLength > 0) {
      this.#gather(chunk);
      return false;
    }
    this.flush();
    return this.#passOn(chunk.length < COPY_BELOW * chunk.buffer.byteLength ? Buffer.from(chunk) : chunk);
  }

  flush(): void {
    const gathered = this.#gathered?.subarray(0, this.#length);
    this.#gathered = undefined;
    this.#length = 0;
    if (gathered) this.#passOn(gathered);
  }

  #gather(chunk: Buffer): void {
    if (!behind.has(this.#stream)) {
      behind.set(this.#stream, this);
      this.#stream.on('resume', () => this.flush());
    }
    const length = this.#length + chunk.length;
    if (!this.#gathered || length > this.#gathered.length) {
      const larger = Buffer.allocUnsafeSlow(2 ** Math.ceil(Math.log2(length)));
      this.#gathered?.copy(larger, 0, 0, this.#length);
      this.#gathered = larger;
    }
    chunk.copy(this.#gathered, this.#length);
    this.#length = length;
  }
}
