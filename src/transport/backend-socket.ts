import { Duplex } from 'node:stream';
import { codeOf } from '../base/errors.js';
import { DirectSocket } from '../wire/read-buffers.js';
import { endedInReset, resetError } from '../wire/reset.js';

type Written = (error?: Error | null) => void;

/**
 * A TCP connection to an HTTP/1.1 backend. A backend that refuses an upload answers and closes, and the next write
 * fails. A plain socket would then be destroyed with the answer unread. This one reports such a failure only when
 * it has read to the end.
 */
export class BackendSocket extends DirectSocket {
  override _write(chunk: Buffer | string, encoding: BufferEncoding, written: Written): void {
    super._write(chunk, encoding, (error) => this.#report(error, written));
  }

  override _writev(chunks: { chunk: Buffer | string; encoding: BufferEncoding }[], written: Written): void {
    super._writev?.(chunks, (error) => this.#report(error, written));
  }

  #report(error: Error | null | undefined, written: Written): void {
    const peerLeft = error && (codeOf(error) === 'EPIPE' || codeOf(error) === 'ECONNRESET');
    if (peerLeft && !this.readableEnded) this.prependOnceListener('end', () => written(error));
    else written(error);
  }
}

/** Given a socket, TLS would write to its descriptor itself, past the methods above. So it is given this stream. */
export function asPlainStream(socket: BackendSocket): Duplex {
  const stream = new Duplex({
    // Its end would take the TLS socket along, with whatever is still unread there.
    autoDestroy: false,
    read: () => socket.resume(),
    write: (chunk, _, written) => socket.write(chunk, written),
    final: (done) => socket.end(done),
    destroy: (error, done) => {
      socket.destroy();
      done(error);
    },
  });
  socket.allowHalfOpen = true;
  socket.onRead = (chunk) => stream.push(chunk) || socket.pause();
  socket.on('end', () => (endedInReset(socket) ? stream.destroy(resetError()) : stream.push(null)));
  // After the end, only a write can fail, and its own callback says so.
  socket.on('error', (error) => socket.readableEnded || stream.destroy(error));
  return stream;
}
