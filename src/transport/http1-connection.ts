import type { Duplex } from 'node:stream';
import { HeadReader } from '../wire/head-reader.js';
import { REPLY_HEAD } from '../wire/llhttp.js';
import { startReading, stopReading } from '../wire/read-buffers.js';
import { endedInReset, resetError } from '../wire/reset.js';
import type { ReplyWatch, Watched } from './reply-limits.js';

/** Whoever has a connection at the moment: a call, or the pool while it idles. */
export interface ConnectionUser {
  onBytes(bytes: Buffer, connection: BackendConnection): void;
  /** `error` is undefined for an orderly close. */
  onClosed(error: Error | undefined, connection: BackendConnection): void;
  look?(elapsedMs: number): void;
}

/** One HTTP/1.1 connection to a backend. It listens to its stream once, and tells its present user. */
export class BackendConnection implements Watched {
  readonly heads = new HeadReader(REPLY_HEAD);
  user: ConnectionUser | undefined;
  /** While it idles: since when, and when it is to be closed, on the `performance.now()` clock. */
  idleSince = 0;
  idleUntil = 0;
  /** How long it had idled when it was last taken for a request. */
  idledMs: number | undefined;
  readonly #watch: ReplyWatch;

  constructor(
    readonly stream: Duplex,
    watch: ReplyWatch,
  ) {
    this.#watch = watch;
    watch.add(this);
    // A backend that has finished sending may still be reading a tunnel.
    stream.allowHalfOpen = true;
    stream.on('end', this.#onEnd).on('error', this.#onBroken).on('close', this.#onBroken);
    startReading(stream, this.#onRead);
  }

  look(elapsedMs: number): void {
    this.user?.look?.(elapsedMs);
  }

  /** Its user hears nothing more. */
  close(): void {
    this.#letGo();
    this.stream.destroy();
  }

  /** Gives up the stream, which has become a tunnel. It is paused. */
  detach(): Duplex {
    this.#letGo();
    stopReading(this.stream, this.#onRead);
    return this.stream.off('end', this.#onEnd).off('error', this.#onBroken).off('close', this.#onBroken);
  }

  readonly #onRead = (bytes: Buffer): void => this.user?.onBytes(bytes, this);

  /** If a write met the backend's reset, the read after it meets what looks like an orderly end. */
  readonly #onEnd = (): void =>
    this.#onClosed(this.stream.errored ?? (endedInReset(this.stream) ? resetError() : undefined));

  readonly #onBroken = (error: unknown): void => {
    if (this.user) this.#onClosed(error instanceof Error ? error : new Error('the connection was closed'));
  };

  #onClosed(error: Error | undefined): void {
    const { user } = this;
    this.close();
    user?.onClosed(error, this);
  }

  #letGo(): void {
    this.user = undefined;
    this.heads.close();
    this.#watch.delete(this);
  }
}
