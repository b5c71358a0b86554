import type { Duplex } from 'node:stream';
import type { Admission, PublicAccess } from '../model/caller.js';
import type { Tally } from '../model/traffic.js';
import type { Endpoint, Work } from '../table/endpoint.js';
import { afterRelaying, startReading } from '../wire/read-buffers.js';
import { breakOff, endedInReset } from '../wire/reset.js';
import { type Batched, hasRoom, writeWithBatch } from '../wire/writing.js';

const NOTHING = Buffer.alloc(0);
/** Once this much waits for the end of the turn, it is written at once. */
const MAX_HELD_BYTES = 192 * 1024;

export interface TunnelLimits {
  /** How long a tunnel may be quiet once one side has finished sending. */
  halfCloseTimeoutMs: number;
  /** 0 for no limit. */
  idleTimeoutMs: number;
}

/** What becomes of a captured request's tunnel. Times are in milliseconds since 1970. */
export class TunnelLog {
  readonly openedAt = Date.now();
  /** 0 while it is open. */
  closedAt = 0;
  /** The first step towards its end, such as "the client ended the tunnel". */
  ending = '';
  receivedBytes = 0;
  sentBytes = 0;

  close(ending: string): void {
    this.closedAt ||= Date.now();
    this.ending ||= ending;
  }
}

/** Bytes both ways between two streams. It keeps nothing of the request that opened it, since it may idle for days. */
export class Tunnel implements Work, Batched {
  slot = 0;
  readonly #client: Duplex;
  readonly #backend: Duplex;
  readonly #endpoint: Endpoint;
  readonly #tally: Tally;
  readonly #limits: TunnelLimits;
  #admission: Admission | PublicAccess | undefined;
  #log: TunnelLog | undefined;
  #openStreams = 2;
  /** Closes the tunnel when it has been quiet for too long. */
  #timer: NodeJS.Timeout | undefined;

  constructor(client: Duplex, backend: Duplex, endpoint: Endpoint, tally: Tally, limits: TunnelLimits) {
    this.#client = client;
    this.#backend = backend;
    this.#endpoint = endpoint;
    this.#tally = tally;
    this.#limits = limits;
  }

  /** With an `admission`, it is closed when its user loses access. */
  open(admission: Admission | PublicAccess | undefined, log?: TunnelLog): void {
    this.#admission = admission;
    this.#log = log;
    admission?.watch(this.evict.bind(this));
    this.#endpoint.enter(this, 0);
    this.#tally.tunnels++;
    this.#tally.openTunnels++;
    if (this.#limits.idleTimeoutMs > 0) this.#closeAfterQuiet(this.#limits.idleTimeoutMs);
    this.#relay(this.#client, this.#backend);
    this.#relay(this.#backend, this.#client);
  }

  writeHeld(): void {
    this.#client.uncork();
    this.#backend.uncork();
  }

  evict(): void {
    this.writeHeld();
    if (this.#log) this.#log.ending ||= 'the gateway cut the tunnel';
    // A plain close would pass for the other side's own, though some of what that sent is missing.
    for (const stream of [this.#client, this.#backend]) {
      if (stream.writableLength > 0) breakOff(stream);
      else stream.destroy();
    }
  }

  #relay(from: Duplex, to: Duplex): void {
    from.allowHalfOpen = true;
    to.on('drain', () => {
      this.#timer?.refresh();
      if (from.isPaused()) from.resume();
    });
    let endedWell = from.readableEnded;
    if (endedWell && !from.closed) this.#finishSending(to);
    from.on('end', () => {
      endedWell = !endedInReset(from);
      this.#logEnd(from, endedWell);
      if (endedWell) this.#finishSending(to);
      else from.destroy();
    });
    if (from.closed) this.#onClosed(to, endedWell);
    else from.on('close', () => this.#onClosed(to, endedWell));
    startReading(from, (chunk) => {
      if (from === this.#client) this.#tally.receivedBytes += chunk.length;
      else this.#tally.sentBytes += chunk.length;
      if (this.#log) this.#log[from === this.#client ? 'receivedBytes' : 'sentBytes'] += chunk.length;
      this.#timer?.refresh();
      if (!this.#write(to, chunk)) from.pause();
    });
  }

  /** What is read in one turn of the event loop goes out together. Returns false if `to` is behind. */
  #write(to: Duplex, chunk: Buffer): boolean {
    if (to.writableLength === 0 && chunk.length < MAX_HELD_BYTES) {
      to.cork();
      writeWithBatch(this);
    }
    to.write(chunk, afterRelaying(chunk));
    if (to.writableLength >= MAX_HELD_BYTES) to.uncork();
    return to.writableCorked > 0 || hasRoom(to);
  }

  #logEnd(side: Duplex, inGoodOrder: boolean): void {
    if (!this.#log) return;
    this.#log.ending ||= `the ${side === this.#client ? 'client' : 'backend'} ${inGoodOrder ? 'ended' : 'broke off'} the tunnel`;
  }

  #closeAfterQuiet(ms: number): void {
    clearTimeout(this.#timer);
    this.#timer = setTimeout(() => this.evict(), ms).unref();
  }

  #awaitLastBytes(): void {
    const { halfCloseTimeoutMs, idleTimeoutMs } = this.#limits;
    this.#closeAfterQuiet(Math.min(halfCloseTimeoutMs, idleTimeoutMs || halfCloseTimeoutMs));
  }

  #finishSending(to: Duplex): void {
    if (to.destroyed) return;
    to.end();
    this.#awaitLastBytes();
  }

  /** Ends the side that is left as the first one ended, once it has been given what that one sent last. */
  #closeAfterWriting(other: Duplex, inGoodOrder: boolean): void {
    if (other.destroyed) return;
    this.#awaitLastBytes();
    if (inGoodOrder) other.end(() => other.destroy());
    else if (other.writable && other.writableLength > 0) other.write(NOTHING, () => breakOff(other));
    else breakOff(other);
  }

  #onClosed(other: Duplex, inGoodOrder: boolean): void {
    if (--this.#openStreams === 1) {
      this.#logEnd(other === this.#client ? this.#backend : this.#client, inGoodOrder);
      this.#closeAfterWriting(other, inGoodOrder);
      return;
    }
    clearTimeout(this.#timer);
    this.#log?.close('');
    this.#admission?.unwatch();
    this.#tally.openTunnels--;
    this.#endpoint.leave(this, 0);
  }
}
