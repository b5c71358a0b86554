import { Duplex } from 'node:stream';
import { WebSocket } from 'ws';
import { messageOf } from '../base/errors.js';

/** Each message begins with its channel, and each channel with the port's number. */
const DATA = Buffer.from([0]);
const PORT_BYTES = 2;
const ORDERLY_CLOSES = [1000, 1005];
/** How containerd and CRI-O, and the socat of older runtimes, say that nothing listens. */
const REFUSAL = /failed to connect to localhost|connect\(.*\): connection refused/i;
/** As long as containerd waits for the pod after kubectl has finished sending. */
const QUIET_MS = 1000;
/**
 * Each hop closes after a refusal. The hop before it fails on its second write, and drops the refusal unread. So at
 * first only one message goes out, and only one that no hop splits: Go begins with TLS records of about 1,200 bytes.
 */
const FIRST_MESSAGE_BYTES = 1024;
/** The rest waits this long, or until the pod answers. A refusal follows the handshake within a few milliseconds. */
const HOLD_MS = 50;

function failure(code: string, message: string): Error {
  return Object.assign(new Error(message), { code });
}

/**
 * The bytes of one port-forward. It fails with `ECONNREFUSED` if its first message is the pod's refusal, and the pod
 * has then seen nothing. Any other bad end is `ECONNRESET`. There is no half-close, so `end` closes it once it is quiet.
 */
export class PodStream extends Duplex {
  readonly #socket: WebSocket;
  readonly #opened = new Set<number>();
  #gotData = false;
  #failure: Error | undefined;
  #quietTimer: NodeJS.Timeout | undefined;
  #holdTimer: NodeJS.Timeout | undefined;
  #heldWrite: (() => void) | undefined;
  #hasWritten = false;

  constructor(socket: WebSocket) {
    super({ highWaterMark: 64 * 1024 });
    this.#socket = socket;
    socket.on('open', () => {
      this.#holdTimer = setTimeout(() => this.#stopHolding(), HOLD_MS);
    });
    socket.on('message', (message: Buffer) => this.#onMessage(message));
    socket.on('error', (error) => this.#fail(failure('ECONNRESET', `the port-forward broke: ${messageOf(error)}`)));
    socket.on('close', (code) => {
      if (!ORDERLY_CLOSES.includes(code)) this.#fail(failure('ECONNRESET', 'the port-forward was cut off'));
      else if (!this.#failure) this.once('end', () => this.destroy()).push(null);
    });
  }

  /** What came before a failure is read first. It may be the pod's refusal of an upload. */
  override read(size?: number): unknown {
    const chunk = super.read(size);
    if (this.#failure && this.readableLength === 0) process.nextTick(() => this.destroy(this.#failure));
    return chunk;
  }

  override _read(): void {
    if (this.#socket.isPaused) this.#socket.resume();
  }

  override _writev(pieces: { chunk: Buffer }[], written: () => void): void {
    const message = Buffer.concat([DATA, ...pieces.map(({ chunk }) => chunk)]);
    const mustWait = this.#holdTimer && (this.#hasWritten || message.length > FIRST_MESSAGE_BYTES);
    this.#hasWritten = true;
    // A write that fails is not reported: the reading side tells how it ended.
    const write = (): void => this.#socket.send(message, () => written());
    if (mustWait) this.#heldWrite = write;
    else write();
  }

  override _final(done: () => void): void {
    this.#quietTimer = setTimeout(() => {
      if (this.#socket.isPaused) this.#quietTimer?.refresh();
      else this.#socket.close(1000);
    }, QUIET_MS);
    done();
  }

  override _destroy(error: Error | null, done: (error: Error | null) => void): void {
    const socket = this.#socket;
    clearTimeout(this.#quietTimer);
    clearTimeout(this.#holdTimer);
    if (this.writableFinished && socket.readyState !== WebSocket.CONNECTING) {
      // A reset could overtake what was written last.
      socket.resume();
      socket.close(1000);
    } else {
      socket.terminate();
    }
    done(error);
  }

  #onMessage(message: Buffer): void {
    const [channel] = message;
    if (channel === undefined || this.#failure || this.destroyed) return;
    const bytes = message.subarray(this.#opened.has(channel) ? 1 : 1 + PORT_BYTES);
    this.#opened.add(channel);
    if (bytes.length === 0) return;
    if (channel !== DATA[0]) {
      const reason = bytes.toString('utf8', 0, 2000);
      if (!this.#gotData && REFUSAL.test(reason)) this.#fail(failure('ECONNREFUSED', 'the pod refused the connection'));
      // The runtime's message begins with the ids of the pod and its sandbox, and ends with the cause.
      else this.#fail(failure('ECONNRESET', `the port-forward failed: ${reason.split(': ').slice(-2).join(': ')}`));
      return;
    }
    this.#gotData = true;
    if (this.#holdTimer) this.#stopHolding();
    this.#quietTimer?.refresh();
    if (!this.push(bytes)) this.#socket.pause();
  }

  #stopHolding(): void {
    clearTimeout(this.#holdTimer);
    this.#holdTimer = undefined;
    this.#heldWrite?.();
    this.#heldWrite = undefined;
  }

  #fail(error: Error): void {
    this.#failure ??= error;
    if (this.readableLength === 0) this.destroy(this.#failure);
  }
}
