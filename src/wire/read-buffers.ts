// Left to itself, Node allocates for every read of a socket, which is most of the cost of a large transfer. Here
// sockets read into one shared buffer, and a large read is copied into a slab that its last writer hands back.
import { Socket, type SocketConstructorOpts } from 'node:net';
import type { Readable } from 'node:stream';
import { MessageChannel } from 'node:worker_threads';

const MAX_READ_BYTES = 256 * 1024;
const MIN_SLAB_BYTES = 16 * 1024;
const MAX_SPARE_BYTES = 8 * 1024 * 1024;

const shared = Buffer.allocUnsafeSlow(MAX_READ_BYTES);
/** Slabs that are free, by size, which is a power of two. */
const spare = new Map<number, Buffer[]>();
let spareBytes = 0;
/** Slabs that are in use, by the memory that they own. One that nobody hands back is simply collected. */
const lent = new WeakMap<ArrayBufferLike, Buffer>();

function borrow(bytes: number): Buffer {
  const size = 2 ** (32 - Math.clz32(bytes - 1));
  const kept = spare.get(size)?.pop();
  const slab = kept ?? Buffer.allocUnsafeSlow(size);
  if (kept) spareBytes -= size;
  lent.set(slab.buffer, slab);
  return slab.subarray(0, bytes);
}

/** Memory for one chunk, not cleared, which `handBack` takes. */
export function allocate(bytes: number): Buffer {
  return bytes < MIN_SLAB_BYTES ? Buffer.allocUnsafe(bytes) : borrow(bytes);
}

function copyOut(bytes: number): Buffer {
  const chunk = allocate(bytes);
  shared.copy(chunk, 0, 0, bytes);
  return chunk;
}

/**
 * Lets the memory behind `chunk` be used for another read. Only whoever was given the chunk may call this, once
 * it has written or copied it. That is safe because a read is passed on as one chunk at most.
 */
export function handBack(chunk: Buffer): void {
  const slab = lent.get(chunk.buffer);
  if (!slab) return;
  lent.delete(chunk.buffer);
  if (spareBytes + slab.length > MAX_SPARE_BYTES) return;
  spareBytes += slab.length;
  if (spare.get(slab.length)?.push(slab) === undefined) spare.set(slab.length, [slab]);
}

/** What to call once `chunk` has been written, if that is worth a callback. */
export function afterWriting(chunk: Buffer): (() => void) | undefined {
  return chunk.length < MIN_SLAB_BYTES / 2 ? undefined : () => handBack(chunk);
}

/** A closed port takes what is transferred to it, and drops it. */
const closedPort = new MessageChannel().port1;
closedPort.close();

/**
 * As `afterWriting`, for a read that nothing else refers to. Node has no `onread` for a socket that it accepted, so such a read
 * has memory of its own. That is freed at once: left to the collector, it would cost full collections and page faults.
 */
export function afterRelaying(read: Buffer): (() => void) | undefined {
  if (read.length < MIN_SLAB_BYTES) return undefined;
  const { buffer } = read;
  const ownsMemory = read.length === buffer.byteLength && !lent.has(buffer);
  return ownsMemory ? () => closedPort.postMessage(undefined, [buffer as ArrayBuffer]) : afterWriting(read);
}

export type OnRead = (chunk: Buffer) => void;

/** A socket that gives its reads straight to `onRead`, past the stream's buffer. */
export class DirectSocket extends Socket {
  onRead: OnRead | undefined;

  constructor() {
    const callback = (bytes: number): boolean => {
      this.onRead?.(copyOut(bytes));
      return true;
    };
    super({ onread: { buffer: shared, callback } } as SocketConstructorOpts);
  }
}

/** Gives each read of `stream` to `onRead`, which may keep it. `pause` and `resume` work as usual. */
export function startReading(stream: Readable, onRead: OnRead): void {
  if (stream instanceof DirectSocket) stream.onRead = onRead;
  // A direct socket emits this only for bytes that were put back, and does so before its next read.
  stream.on('data', onRead).resume();
}

export function stopReading(stream: Readable, onRead: OnRead): void {
  if (stream instanceof DirectSocket) stream.onRead = undefined;
  stream.pause().off('data', onRead);
}
