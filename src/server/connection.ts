import type { Socket } from 'node:net';
import { unmapped } from '../base/address.js';
import type { ClientConnection } from '../model/client.js';

/** What the listener keeps of a client's connection, across its requests. */
export class Connection implements ClientConnection {
  /** Read at once: a socket that has closed no longer says. */
  readonly address: string;
  readonly secure: boolean;
  /** Requests that have begun and whose reply is not yet with the kernel. A tunnel is one for life. */
  busy = 0;
  /** A request of it has passed access and gone to a backend. Without one, a stalled connection counts as idle. */
  proxying = false;
  /** Since its last request ended, as counted by the listener's sweeps. */
  idleMs = 0;
  maxIdleMs = KEEP_ALIVE_MS;
  /** The gateway is stopping, so the next reply is the last. */
  closing = false;
  /** Called when `closing` is set. The protocol then closes the connection, once its requests are over. */
  onClosing: (() => void) | undefined;
  /** Called a turn before the drain's deadline drops it, so that the protocol can show that a reply was cut. */
  onDeadline: (() => void) | undefined;

  constructor(readonly socket: Socket) {
    this.address = unmapped(socket.remoteAddress ?? '');
    this.secure = 'encrypted' in socket;
  }

  whenClosed(then: () => void): void {
    if (this.socket.closed) then();
    else this.socket.once('close', then);
  }

  /**
   * Only a last write is left, which gets a short while. When a reset meets a write of TLS's own, such as a session
   * ticket, Node neither finishes nor fails any later one.
   */
  windDown(): void {
    this.proxying = false;
    this.idleMs = 0;
    this.maxIdleMs = LINGER_MS;
  }

  requestEnded(): void {
    this.idleMs = 0;
    if (--this.busy === 0) this.proxying = false;
  }
}

/** How long the rest of an upload is read and dropped after its reply, to keep the connection. */
export const DISCARD_MS = 30_000;
/** How long a client may go on sending after the last reply, before its connection is dropped. */
export const LINGER_MS = 5000;

/**
 * Closes without a reset. Dropping a socket while the peer still sends makes the kernel reset the connection,
 * and the peer may then lose the reply: https://www.rfc-editor.org/rfc/rfc9112#section-9.6
 */
export function closeLingering(socket: Socket): void {
  if (socket.destroyed) return;
  socket.resume().end(() => {
    const timer = setTimeout(() => socket.destroy(), LINGER_MS).unref();
    socket.once('close', () => clearTimeout(timer));
  });
}

/** Longer than the 60 s of common load balancers, so that they close first and never send into a closing connection. */
export const KEEP_ALIVE_MS = 75_000;
