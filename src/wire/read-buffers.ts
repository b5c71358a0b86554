import net, { type OnReadOpts, type Socket, type TcpNetConnectOpts } from 'node:net';

// Left to itself, Node allocates 64 KiB for every read. That is most of the cost of a large transfer.

const SLAB_BYTES = 256 * 1024;
const MAX_SPARE_SLABS = 64;
/** A smaller read is copied out, so that it does not tie up a slab. */
const WORTH_A_SLAB = 32 * 1024;

/** Sockets read into this by default. What they read is copied out before any other can. */
const shared = Buffer.allocUnsafeSlow(64 * 1024);
const spare: Buffer[] = [];
/** Slabs whose bytes are on their way to a client, by the memory that they own. */
const handedOut = new WeakMap<ArrayBufferLike, Buffer>();
const soleUsers = new WeakSet<Buffer>();

/** How much more of a reply's body is known to be coming. */
export interface Expectation {
  bytes: number;
}

const expectations = new WeakMap<object, Expectation>();

export function expectationOf(stream: object): Expectation {
  return expectations.get(stream) ?? { bytes: 0 };
}

export function connectWithReusedReads(options: TcpNetConnectOpts): Socket {
  const expecting = { bytes: 0 };
  let next: Buffer = shared;
  const onread: OnReadOpts = {
    buffer: () => next,
    callback(bytes) {
      const filled = next;
      const keepingUp = socket.readableLength === 0;
      const inPlace = filled !== shared && bytes >= WORTH_A_SLAB;
      const chunk = inPlace ? filled.subarray(0, bytes) : Buffer.allocUnsafe(bytes);
      if (inPlace) handedOut.set(filled.buffer, filled);
      else filled.copy(chunk, 0, 0, bytes);
      if (!inPlace && filled !== shared) keep(filled);
      next = expecting.bytes - bytes >= WORTH_A_SLAB ? (spare.pop() ?? Buffer.allocUnsafeSlow(SLAB_BYTES)) : shared;
      // A tunnel's socket flows, and `push` would only emit the chunk too, and then schedule a tick to read more.
      if (keepingUp && socket.readableFlowing) return socket.emit('data', chunk) && socket.readableFlowing;
      // A reader that took the last chunk will take this one too, so stopping and starting the socket would be wasted.
      return socket.push(chunk) || keepingUp;
    },
  };
  const socket = net.connect({ ...options, onread });
  expectations.set(socket, expecting);
  return socket;
}

/** Declares that nothing else refers to the read that `chunk` came from. Only then can its slab be used again. */
export function markSoleUser(chunk: Buffer): void {
  if (chunk.length >= WORTH_A_SLAB && chunk.byteOffset === 0 && handedOut.has(chunk.buffer)) soleUsers.add(chunk);
}

/** What to call once `chunk` has been written, if anything. A slab that nobody hands back is simply collected. */
export function afterWriting(chunk: Buffer | undefined): (() => void) | undefined {
  if (chunk === undefined || chunk.length < WORTH_A_SLAB || !soleUsers.delete(chunk)) return undefined;
  const slab = handedOut.get(chunk.buffer) as Buffer;
  handedOut.delete(chunk.buffer);
  return () => keep(slab);
}

function keep(slab: Buffer): void {
  if (spare.length < MAX_SPARE_SLABS) spare.push(slab);
}
