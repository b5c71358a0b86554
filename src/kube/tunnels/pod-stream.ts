import { Duplex } from 'node:stream';
import { codedError, ignoreError } from '../../base/errors.js';
import { CUT_SHORT, NOT_SERVED } from '../../model/cluster-link.js';
import { allocate } from '../../wire/read-buffers.js';

/** How containerd and CRI-O, and the socat of older runtimes, say that nothing listens. */
const REFUSAL = /failed to connect to localhost|connect\(.*\): connection refused/i;
/** A tunnel leads to one sandbox, and outlives it. */
const NO_SANDBOX = /failed to find sandbox|network namespace for sandbox .* is closed/i;
const POD_RESET = /connection reset|broken pipe/i;
const MAX_REASON_LENGTH = 2000;
/** A runtime cuts a connection soon after the client's end, so that end is held back until the pod is this quiet. */
const QUIET_MS = 1000;
/**
 * Once one side has ended, containerd and CRI-O give the other a second, and socat half of one. So an end that comes
 * sooner than this was not brought by that timer.
 */
const PROMPT_MS = 400;

/** How a connection leaves its tunnel. One that is `stale` shows that the pod's other tunnels are of no use either. */
export type TunnelState = 'sound' | 'broken' | 'stale';

/** What a connection needs of its tunnel. */
export interface Carrier {
  write(bytes: Buffer, written: () => void): void;
  /** Tells the runtime that the client has finished sending. */
  end(): void;
  pause(): void;
  resume(): void;
  /** The connection is over. */
  release(state: TunnelState): void;
}

/**
 * One connection to a pod. It ends well only if the pod has closed it. Otherwise it fails with:
 *
 * - `ECONNREFUSED`, if the pod has seen nothing;
 * - `NOT_SERVED`, if the runtime gave up before the pod's first byte, and did not say that the pod was at fault;
 * - `CUT_SHORT`, if the runtime ended it because the client had finished sending;
 * - `ECONNRESET` for the rest.
 */
export class PodStream extends Duplex {
  /** Undefined once the connection is over. What came before may still be unread. */
  #carrier: Carrier | undefined;
  #acceptedAt = Number.POSITIVE_INFINITY;
  #endSentAt: number | undefined;
  #gotData = false;
  #isStalled = false;
  /** They are parts of the tunnel's reads, and last only until `passOn`. */
  #pieces: Buffer[] = [];
  #reason = '';
  #failure: Error | undefined;
  #quietTimer: NodeJS.Timeout | undefined;

  constructor(carrier: Carrier) {
    super({ highWaterMark: 64 * 1024 });
    this.#carrier = carrier;
    this.on('error', ignoreError);
  }

  onAccepted(): void {
    this.#acceptedAt = performance.now();
  }

  onData(bytes: Buffer): void {
    this.#gotData = true;
    this.#pieces.push(bytes);
  }

  /** Makes one chunk of the data so far, since each costs the reader a write. */
  passOn(): void {
    const pieces = this.#pieces;
    if (pieces.length === 0) return;
    this.#pieces = [];
    const chunk = allocate(pieces.reduce((sum, { length }) => sum + length, 0));
    let at = 0;
    for (const piece of pieces) at += piece.copy(chunk, at);
    this.#quietTimer?.refresh();
    if (this.push(chunk)) return;
    this.#isStalled = true;
    this.#carrier?.pause();
  }

  /** A piece of what the runtime writes on the error stream. */
  onReason(bytes: Buffer): void {
    this.#reason += bytes.toString('utf8', 0, Math.max(0, MAX_REASON_LENGTH - this.#reason.length));
  }

  /** Both streams are over. The data stream's end says nothing by itself, since an error is written after it. */
  onEnded(wasReset: boolean): void {
    this.passOn();
    const isJustAfter = (time: number): boolean => performance.now() - time < PROMPT_MS;
    if (this.#reason) this.#failFor(this.#reason);
    else if (wasReset) this.#fail(codedError(this.#gotData ? 'ECONNRESET' : NOT_SERVED, 'the port-forward was reset'));
    else if (this.#endSentAt !== undefined && !isJustAfter(this.#endSentAt))
      this.#fail(codedError(CUT_SHORT, "the port-forward ended after the client's half-close"), 'sound');
    else if (!this.#gotData && this.#endSentAt === undefined && isJustAfter(this.#acceptedAt))
      this.#fail(codedError(NOT_SERVED, 'the port-forward ended at once, and gave no reason'));
    else {
      this.#release('sound');
      // The runtime has closed both directions.
      this.once('end', () => this.destroy()).push(null);
    }
  }

  /** The tunnel is gone. */
  onLost(message: string): void {
    this.passOn();
    if (this.#reason) this.#failFor(this.#reason);
    else this.#fail(codedError('ECONNRESET', message));
  }

  /** What came before a failure is read first. It may be the pod's refusal of an upload. */
  override read(size?: number): unknown {
    const chunk = super.read(size);
    if (this.#failure && this.readableLength === 0) process.nextTick(() => this.destroy(this.#failure));
    return chunk;
  }

  override _read(): void {
    if (!this.#isStalled) return;
    this.#isStalled = false;
    this.#quietTimer?.refresh();
    this.#carrier?.resume();
  }

  /** A write that fails is not reported: the reading side tells how it ended. */
  override _writev(pieces: { chunk: Buffer }[], written: () => void): void {
    if (this.#carrier) this.#carrier.write(Buffer.concat(pieces.map(({ chunk }) => chunk)), written);
    else written();
  }

  override _final(done: () => void): void {
    if (this.#carrier) this.#quietTimer = setTimeout(() => this.#onQuiet(), QUIET_MS);
    done();
  }

  override _destroy(error: Error | null, done: (error: Error | null) => void): void {
    // The rest of a download would hold up the tunnel's next connection.
    this.#release(this.#isStalled ? 'broken' : 'sound');
    done(error);
  }

  #onQuiet(): void {
    if (this.#isStalled) return;
    this.#quietTimer = undefined;
    this.#endSentAt = performance.now();
    this.#carrier?.end();
  }

  #failFor(reason: string): void {
    // The runtime's message begins with the ids of the pod and its sandbox, and ends with the cause.
    const message = `the port-forward failed: ${reason.trim().split(': ').slice(-2).join(': ')}`;
    if (this.#gotData) this.#fail(codedError('ECONNRESET', message));
    else if (REFUSAL.test(reason)) this.#fail(codedError('ECONNREFUSED', 'the pod refused the connection'));
    else if (NO_SANDBOX.test(reason)) this.#fail(codedError('ECONNREFUSED', 'the pod has stopped'), 'stale');
    else if (POD_RESET.test(reason)) this.#fail(codedError('ECONNRESET', message));
    else this.#fail(codedError(NOT_SERVED, message), 'stale');
  }

  #fail(error: Error, state: TunnelState = 'broken'): void {
    this.#release(state);
    this.#failure = error;
    if (this.readableLength === 0) this.destroy(error);
  }

  #release(state: TunnelState): void {
    const carrier = this.#carrier;
    clearTimeout(this.#quietTimer);
    this.#carrier = this.#quietTimer = undefined;
    carrier?.release(state);
  }
}
