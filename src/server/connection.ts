import type { Socket } from 'node:net';
import { clientNetwork, unmapped } from '../base/address.js';
import { detached } from '../base/text.js';
import type { Client, ClientConnection, ClientTunnel } from '../model/client.js';
import { breakOff } from '../wire/reset.js';
import { addUnsent, CONNECTION_BYTES, type Held, type Holder, READ_BYTES, TLS_BYTES, tunnelHolding } from './held.js';

/** A key that a TLS socket shares with the TCP socket beneath it, and with no other socket on one port. */
export function endsOf({ remoteAddress, remotePort, localAddress }: Socket): string {
  return `${remoteAddress} ${remotePort} ${localAddress}`;
}

/** What a connection tells the listener that has it. */
export interface ConnectionKeeper {
  noteGrowth(holder: Holder, bytes: number): void;
  onClientChanged?(connection: Connection): void;
  serveInTunnel?(connection: Connection): void;
}

/** What the listener keeps of a client's connection, across its requests. */
export class Connection implements ClientConnection, Holder {
  slot = 0;
  /** Read at once: a socket that has closed no longer says. */
  readonly address: string;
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

  /** Set by a protocol that must be stopped before its socket is, and that closes it itself. */
  onDrop: (() => void) | undefined;
  /** The protocol or tunnel that now uses the connection, which adds the memory that it holds. */
  user: Pick<Holder, 'addHeld'> | undefined;
  /** On a trusted proxy's HTTP/2 connection, its streams. Each counts for its own client, and is dropped alone. */
  streams: readonly Holder[] | undefined;
  /** It has been dropped, though its socket may not have closed yet. */
  dropped = false;
  tunnelTo: string | undefined;
  /** On a trusted proxy's connection, the address that its last request was for. */
  #forwardedFor: string | undefined;

  /** Over TLS, `socket` is the TCP socket until the handshake is over. */
  constructor(
    public socket: Socket,
    readonly keeper?: ConnectionKeeper,
    readonly secure = 'encrypted' in socket,
  ) {
    this.address = unmapped(socket.remoteAddress ?? '');
  }

  /** The client that it is charged to when connections or memory run short. */
  get client(): string {
    return clientNetwork(this.#forwardedFor ?? this.address);
  }

  get carriesOthers(): boolean {
    return this.streams !== undefined && this.streams.length > 0;
  }

  /** A trusted proxy uses it for this client now, so one client behind that proxy cannot crowd out the others. */
  useFor(address: string): void {
    if (address === this.#forwardedFor) return;
    this.#forwardedFor = detached(address);
    this.keeper?.onClientChanged?.(this);
  }

  /** It is about to hold up to this much more memory. If there is none, it may be `dropped` when this returns. */
  noteGrowth(bytes: number): void {
    this.keeper?.noteGrowth(this, bytes);
  }

  addHeld(held: Held): void {
    if (this.dropped) return;
    const { readableLength, writableLength, writableHighWaterMark } = this.socket;
    held.heap += CONNECTION_BYTES;
    // TLS keeps what is being written a second time, encrypted.
    if (this.secure) held.native += TLS_BYTES + writableLength;
    if (readableLength > 0) held.queued += readableLength + READ_BYTES;
    addUnsent(held, writableLength, writableLength >= writableHighWaterMark);
    this.user?.addHeld(held);
  }

  /** Closes it at once, to make room for others. What was under way on it must not look complete. */
  drop(): void {
    if (this.dropped) return;
    this.dropped = true;
    if (this.onDrop) this.onDrop();
    else if (this.busy > 0) breakOff(this.socket);
    else this.socket.destroy();
  }

  /** For a `CONNECT` that has been granted. */
  asTunnel(client: Client): ClientTunnel {
    this.tunnelTo = detached(client.host);
    this.user = tunnelHolding(client);
    const serveHttp = (): void => {
      this.requestEnded();
      this.keeper?.serveInTunnel?.(this);
    };
    return { socket: this.socket, serveHttp };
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
