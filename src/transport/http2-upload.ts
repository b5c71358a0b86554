import type { Readable, Writable } from 'node:stream';

/** How much of a streamed body is kept, in case the backend refuses the request without acting on it. */
export const MAX_KEPT_BYTES = 64 * 1024;
const NOTHING = Buffer.alloc(0);

export interface UploadListener {
  /** Each byte is reported once, however often it is sent. */
  onUploaded(bytes: number): void;
  /** The backend has stopped taking the body, or takes it again. */
  onUploadStalled(stalled: boolean): void;
}

/** By their source, for the next attempt. That may be made on another endpoint's pool. */
const takenBack = new WeakMap<Readable | Buffer, Http2Upload>();

/** A request's body on its way into an HTTP/2 stream. It outlasts a refused attempt, and then starts over. */
export class Http2Upload {
  readonly #source: Readable | Buffer;
  /** A copy of all that was read, or undefined once it is not kept. The chunks themselves could pin far larger reads. */
  #kept: Buffer | undefined = NOTHING;
  #bytesRead = 0;
  #detach: (() => void) | undefined;

  static of(source: Readable | Buffer): Http2Upload {
    return takenBack.get(source) ?? new Http2Upload(source);
  }

  private constructor(source: Readable | Buffer) {
    this.#source = source;
  }

  sendTo(stream: Writable, listener: UploadListener): void {
    const source = this.#source;
    if (Buffer.isBuffer(source)) {
      listener.onUploaded(source.length - this.#bytesRead);
      this.#bytesRead = source.length;
      stream.end(source);
      return;
    }
    const write = (chunk: Buffer): void => {
      if (stream.writable && stream.write(chunk)) return;
      source.pause();
      listener.onUploadStalled(true);
    };
    const onData = (chunk: Buffer): void => {
      this.#keep(chunk);
      listener.onUploaded(chunk.length);
      write(chunk);
    };
    const onDrain = (): void => {
      listener.onUploadStalled(false);
      source.resume();
    };
    const onEnd = (): void => void stream.end();
    this.#detach = () => {
      stream.off('drain', onDrain);
      source.off('data', onData).off('end', onEnd).pause();
    };
    stream.on('drain', onDrain);
    source.on('data', onData).on('end', onEnd).resume();
    if (this.#kept && this.#bytesRead > 0) write(this.#kept.subarray(0, this.#bytesRead));
    if (source.readableEnded) onEnd();
  }

  /** The backend has begun to answer, so the body will not be needed again. */
  forget(): void {
    this.#kept = undefined;
  }

  /** Stops sending. The rest of the source is left unread. */
  stop(): void {
    this.#detach?.();
    this.#detach = undefined;
  }

  /** Saves it for the next attempt, unless too much of it has been read. */
  takeBack(): boolean {
    if (this.#kept) takenBack.set(this.#source, this);
    return this.#kept !== undefined;
  }

  #keep(chunk: Buffer): void {
    const start = this.#bytesRead;
    this.#bytesRead += chunk.length;
    if (this.#bytesRead > MAX_KEPT_BYTES) this.forget();
    if (!this.#kept) return;
    if (this.#bytesRead > this.#kept.length) {
      const larger = Buffer.allocUnsafe(Math.min(start + this.#bytesRead, MAX_KEPT_BYTES));
      this.#kept.copy(larger, 0, 0, start);
      this.#kept = larger;
    }
    chunk.copy(this.#kept, start);
  }
}
