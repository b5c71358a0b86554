import { EventEmitter } from 'node:events';
import type { Duplex } from 'node:stream';
import { messageOf } from '../../base/errors.js';
import { afterRelaying } from '../../wire/read-buffers.js';
import { dataFrame, endFrame, type FrameListener, FrameReader, openFrame, pingFrame } from './frames.js';
import { type Carrier, PodStream, type TunnelState } from './pod-stream.js';

/** As often as kubectl does, so that a balancer never sees a tunnel idle. */
const PING_EVERY_MS = 5000;
/** A tunnel without a connection is given up when it has been silent for this long, as it has after a sleep. */
const MAX_SILENCE_MS = 2 * PING_EVERY_MS;
/**
 * Go's SPDY library has five workers. Each stream belongs to one, and pings go to each in turn. Data that no pod reads
 * blocks its worker for good, so only five answers show that the next connection will get through.
 */
const WORKERS = 5;
/** The runtime holds a whole frame in memory. */
const MAX_FRAME_BYTES = 64 * 1024;
/** With the read that passes it, this still fits one of the buffers that are used again. */
const BATCH_BYTES = 192 * 1024;
/** A pod may say goodbye after the client has left. More than this is a download that would go on. */
const MAX_UNWANTED_BYTES = 64 * 1024;
/** Some runtimes keep a little of each stream until its tunnel closes. */
const MAX_STREAM_ID = 40_000;

/**
 * A SPDY session with one pod. It has no flow control, so it carries one connection at a time, as a pair of streams.
 * It emits `free` each time that it has been shown to be fit for one, and `close` once.
 */
export class Tunnel extends EventEmitter<{ free: []; close: [] }> implements FrameListener, Carrier {
  /** The pod's sandbox is gone, or its runtime does not forward. */
  isStale = false;
  readonly #socket: Duplex;
  readonly #timer = setInterval(() => this.#onTick(), PING_EVERY_MS).unref();
  readonly #reader = new FrameReader(this);
  /** TLS gives 16 KiB at most at a time, so the reads of one turn of the event loop are taken together. */
  #reads: Buffer[] = [];
  #readBytes = 0;
  #stream: PodStream | undefined;
  /** The latest connection's streams. */
  #errorId = -3;
  #dataId = -1;
  /** Which of those two streams the runtime has not ended. */
  readonly #openIds = new Set<number>();
  #wasReset = false;
  #hasSentEnd = false;
  #unwantedBytes = 0;
  #lastPingId = -1;
  #unansweredPings = 0;
  /** Set while the pings of `check` are unanswered. */
  #isChecking = false;
  /** By `Date.now()`, which goes on while the machine sleeps. */
  #heardAt = Date.now();
  #isRetired = false;
  #isClosed = false;

  constructor(socket: Duplex) {
    super();
    this.#socket = socket;
    socket.on('data', (chunk: Buffer) => {
      if (this.#reads.push(chunk) === 1) setImmediate(() => this.#readFrames());
      this.#readBytes += chunk.length;
      if (this.#readBytes >= BATCH_BYTES) this.#readFrames();
    });
    const onGone = (error: unknown): void => {
      this.#readFrames();
      this.close(error instanceof Error ? `the port-forward broke: ${error.message}` : undefined);
    };
    socket.on('error', onGone).on('end', onGone).on('close', onGone);
  }

  get isSilent(): boolean {
    return Date.now() - this.#heardAt > MAX_SILENCE_MS;
  }

  /** Nothing says that the pod accepted, so the connection may be written to at once. */
  connect(port: number): PodStream {
    this.#errorId += 4;
    this.#dataId += 4;
    const [errorId, dataId] = [this.#errorId, this.#dataId];
    this.#openIds.clear();
    this.#openIds.add(errorId).add(dataId);
    this.#wasReset = this.#hasSentEnd = false;
    const open = (id: number, streamtype: string): Buffer =>
      openFrame(id, { streamtype, port: `${port}`, requestid: `${errorId}` });
    this.#socket.write(Buffer.concat([open(errorId, 'error'), endFrame(errorId), open(dataId, 'data')]));
    this.#stream = new PodStream(this);
    return this.#stream;
  }

  /** Emits `free` once the runtime has taken all that was sent to it. */
  check(): void {
    this.#isChecking = true;
    this.#heardAt = Date.now();
    this.#ping(WORKERS);
  }

  readonly close = (message = 'the port-forward was cut off'): void => {
    if (this.#isClosed) return;
    this.#isClosed = true;
    clearInterval(this.#timer);
    this.#socket.destroy();
    this.#stream?.onLost(message);
    this.emit('close');
  };

  write(bytes: Buffer, written: () => void): void {
    let at = 0;
    for (; bytes.length - at > MAX_FRAME_BYTES; at += MAX_FRAME_BYTES)
      this.#socket.write(dataFrame(this.#dataId, bytes.subarray(at, at + MAX_FRAME_BYTES)));
    this.#socket.write(dataFrame(this.#dataId, bytes.subarray(at)), () => written());
  }

  end(): void {
    if (!this.#hasSentEnd) this.#socket.write(endFrame(this.#dataId));
    this.#hasSentEnd = true;
  }

  pause(): void {
    this.#socket.pause();
  }

  resume(): void {
    this.#socket.resume();
  }

  release(state: TunnelState): void {
    this.#stream = undefined;
    this.isStale = state === 'stale';
    if (state !== 'sound' || this.#isClosed) {
      this.close();
      return;
    }
    this.#isRetired ||= this.#dataId > MAX_STREAM_ID;
    this.#unwantedBytes = 0;
    this.resume();
    this.end();
    this.check();
  }

  onAccepted(id: number): void {
    if (id === this.#dataId) this.#stream?.onAccepted();
  }

  onData(id: number, bytes: Buffer): void {
    const stream = this.#stream;
    if (!stream) {
      this.#unwantedBytes += bytes.length;
      if (this.#unwantedBytes > MAX_UNWANTED_BYTES) this.close();
    } else if (this.#openIds.has(id)) {
      if (id === this.#dataId) stream.onData(bytes);
      else stream.onReason(bytes);
    }
  }

  onEnd(id: number): void {
    if (this.#openIds.delete(id) && this.#openIds.size === 0) this.#stream?.onEnded(this.#wasReset);
  }

  onReset(id: number): void {
    if (!this.#openIds.has(id)) return;
    // A stream that is turned down is reset, and its partner is left waiting.
    if (id === this.#errorId) this.#openIds.delete(this.#dataId);
    this.#wasReset = true;
    this.onEnd(id);
  }

  onPing(id: number): void {
    // The server's own pings have even ids.
    if (id % 2 === 0) {
      if (!this.#socket.writableNeedDrain) this.#socket.write(pingFrame(id));
      return;
    }
    this.#heardAt = Date.now();
    if (--this.#unansweredPings > 0 || !this.#isChecking || this.#isClosed) return;
    this.#isChecking = false;
    if (this.#isRetired) this.close();
    else this.emit('free');
  }

  onGoAway(): void {
    this.#isRetired = true;
    if (!this.#stream) this.close();
  }

  #readFrames(): void {
    const reads = this.#reads;
    this.#reads = [];
    this.#readBytes = 0;
    if (this.#isClosed) return;
    try {
      for (const read of reads) this.#reader.read(read);
    } catch (error) {
      this.close(`the port-forward broke: ${messageOf(error)}`);
    }
    this.#stream?.passOn();
    for (const read of reads) afterRelaying(read)?.();
  }

  /** Silence proves nothing while there is a connection, since a pod that does not read holds up pings too. */
  #onTick(): void {
    if (!this.#stream && this.isSilent) this.close();
    else if (!this.#isChecking && !this.#socket.writableNeedDrain) this.#ping(1);
  }

  #ping(count: number): void {
    this.#unansweredPings += count;
    const next = (): Buffer => {
      this.#lastPingId += 2;
      return pingFrame(this.#lastPingId);
    };
    this.#socket.write(Buffer.concat(Array.from({ length: count }, next)));
  }
}
