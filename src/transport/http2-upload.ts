import type { Readable, Writable } from 'node:stream';
import { KeptBody } from './kept-body.js';

export interface UploadListener {
  /** Each byte is reported once, however often it is sent. */
  onUploaded(bytes: number): void;
  /** The backend has stopped taking the body, or takes it again. */
  onUploadStalled(stalled: boolean): void;
}

/** A request's body on its way into an HTTP/2 stream. */
export class Http2Upload {
  readonly kept: KeptBody;
  readonly #source: Readable | Buffer;
  #detach: (() => void) | undefined;

  constructor(source: Readable | Buffer) {
    this.#source = source;
    this.kept = KeptBody.after(source) ?? new KeptBody(source);
  }

  sendTo(stream: Writable, listener: UploadListener): void {
    const { kept } = this;
    const source = this.#source;
    if (Buffer.isBuffer(source)) {
      listener.onUploaded(source.length - kept.bytesRead);
      kept.bytesRead = source.length;
      stream.end(source);
      return;
    }
    const write = (chunk: Buffer): void => {
      if (stream.writable && stream.write(chunk)) return;
      source.pause();
      listener.onUploadStalled(true);
    };
    const onData = (chunk: Buffer): void => {
      kept.add(chunk);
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
    if (kept.bytesRead > 0) write(kept.bytes);
    if (source.readableEnded) onEnd();
  }

  /** Stops sending. The rest of the source is left unread. */
  stop(): void {
    this.#detach?.();
    this.#detach = undefined;
  }
}
