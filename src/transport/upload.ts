import { Readable } from 'node:stream';
import { ignoreError } from '../base/errors.js';

/**
 * A client's body, lent to one attempt. undici destroys the stream it is given, even if it never connected,
 * so it gets this one: the source stays whole for another attempt, or for an early reply.
 */
export class Upload extends Readable {
  readonly #source: Readable;
  #attached = false;

  constructor(source: Readable) {
    super();
    this.#source = source;
    // The call hears of the failure from undici; this copy of it must not go unhandled.
    this.on('error', ignoreError);
  }

  readonly #onData = (chunk: Buffer): void => {
    if (!this.push(chunk)) this.#source.pause();
  };

  readonly #onEnd = (): void => {
    this.push(null);
  };

  override _read(): void {
    if (!this.#attached) {
      this.#attached = true;
      this.#source.on('data', this.#onData).on('end', this.#onEnd);
    }
    this.#source.resume();
  }

  override _destroy(error: Error | null, done: (error: Error | null) => void): void {
    this.#source.off('data', this.#onData).off('end', this.#onEnd);
    done(error);
  }
}
