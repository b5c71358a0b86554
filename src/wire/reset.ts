// Sending and noticing a TCP reset, which is how a stream without framing shows that it was cut off.

import { Socket } from 'node:net';
import type { Duplex } from 'node:stream';
import { codedError, codeOf } from '../base/errors.js';

const NOTHING = Buffer.alloc(0);

/** Node resets only a TCP socket, and has no public way from a TLS socket to the one beneath it. */
const carriers = new WeakMap<Duplex, Socket>();

export function noteCarrier(secured: Duplex, tcp: Socket): void {
  carriers.set(secured, tcp);
}

/** Node throws for any other kind of socket. A Unix socket is the one without an address. */
function isOpenTcp(stream: Duplex): stream is Socket {
  return stream instanceof Socket && !('encrypted' in stream) && !stream.destroyed && stream.localAddress !== undefined;
}

/** Closes a stream with a reset, or plainly if it is of a kind that has none. What is still unsent is dropped. */
export function breakOff(stream: Duplex): void {
  const carrier = carriers.get(stream) ?? stream;
  // While a half-close is under way, Node fails to reset a socket and then never closes it.
  const isHalfClosing = stream.writableEnded && !stream.writableFinished;
  if (isOpenTcp(carrier) && !isHalfClosing) carrier.resetAndDestroy().once('close', () => stream.destroy());
  else stream.destroy();
}

/** Asks the kernel whether a TCP or TLS socket is still connected. `remoteAddress` cannot tell, since it is cached. */
export function hasLostPeer(socket: Duplex): boolean {
  const { _handle: handle } = socket as { _handle?: { getpeername?(into: object): number } };
  return Boolean(handle?.getpeername?.({}));
}

/**
 * For a stream that has just emitted `end`. Node 20 also does that for a reset which arrives together with data.
 * An empty write brings the real error out, unless it has to wait behind other writes or pass through TLS.
 */
export function endedInReset(stream: Duplex): boolean {
  if (stream instanceof Socket && stream.writable) {
    if ('encrypted' in stream || stream.writableLength > 0) return hasLostPeer(stream);
    stream.write(NOTHING);
  }
  return codeOf(stream.errored) === 'ECONNRESET';
}

export function resetError(): Error {
  return codedError('ECONNRESET', 'read ECONNRESET');
}
