import type { Socket } from 'node:net';
import type { Tally } from '../model/traffic.js';
import type { Endpoint, Work } from '../table/endpoint.js';

export interface TunnelLimits {
  /** How long a tunnel may be quiet once one side has finished sending. */
  halfCloseTimeoutMs: number;
  /** 0 lets a quiet tunnel be. */
  idleTimeoutMs: number;
}

/** Bytes both ways between two sockets. It keeps nothing of the request that opened it, since it may idle for days. */
export class Tunnel implements Work {
  slot = 0;
  readonly #client: Socket;
  readonly #backend: Socket;
  readonly #endpoint: Endpoint;
  readonly #tally: Tally;
  readonly #limits: TunnelLimits;
  #openSockets = 2;

  constructor(client: Socket, backend: Socket, endpoint: Endpoint, tally: Tally, limits: TunnelLimits) {
    this.#client = client;
    this.#backend = backend;
    this.#endpoint = endpoint;
    this.#tally = tally;
    this.#limits = limits;
  }

  open(): void {
    this.#endpoint.enter(this);
    this.#tally.tunnels++;
    this.#tally.openTunnels++;
    this.#relay(this.#client, this.#backend, 'receivedBytes');
    this.#relay(this.#backend, this.#client, 'sentBytes');
    if (this.#limits.idleTimeoutMs > 0) this.#client.setTimeout(this.#limits.idleTimeoutMs);
  }

  evict(): void {
    this.#client.destroy();
    this.#backend.destroy();
  }

  #relay(from: Socket, to: Socket, counter: 'receivedBytes' | 'sentBytes'): void {
    from.allowHalfOpen = true;
    from.on('data', (chunk: Buffer) => {
      this.#tally[counter] += chunk.length;
      if (!to.write(chunk)) from.pause();
    });
    to.on('drain', () => from.resume());
    from.on('timeout', () => this.evict());
    from.on('end', () => this.#finishSending(to));
    if (from.closed) this.#onClosed(to);
    else from.on('close', () => this.#onClosed(to));
    // undici has only just removed its `readable` listener, which takes effect on the next tick.
    process.nextTick(() => from.resume());
  }

  #finishSending(to: Socket): void {
    if (!to.destroyed) to.end().setTimeout(this.#limits.halfCloseTimeoutMs);
  }

  #onClosed(other: Socket): void {
    if (--this.#openSockets === 1) {
      // What the closed side sent last is still delivered.
      this.#finishSending(other);
      other.destroySoon();
      return;
    }
    this.#tally.openTunnels--;
    this.#endpoint.leave(this);
  }
}
