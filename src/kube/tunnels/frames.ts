// The part of SPDY/3.1 that a port-forward client needs: https://www.chromium.org/spdy/spdy-protocol/spdy-protocol-draft3-1/
import { constants, deflateRawSync } from 'node:zlib';

const HEAD_BYTES = 8;
/** The control bit, and version 3. */
const CONTROL = 0x8003;
const SYN_STREAM = 1;
const SYN_REPLY = 2;
const RST_STREAM = 3;
const PING = 6;
const GOAWAY = 7;
const FIN = 1;
/** Each control frame that matters here begins with a stream's or a ping's id. */
const ID_BYTES = 4;
const WITH_ID = [SYN_REPLY, RST_STREAM, PING];
/** All header blocks of a tunnel are one zlib stream. Go also takes one that lacks SPDY's dictionary. */
const ZLIB_HEAD = Buffer.from([0x78, 0x01]);
const NOTHING = Buffer.alloc(0);

function uint32(value: number): Buffer {
  const bytes = Buffer.allocUnsafe(4);
  bytes.writeUInt32BE(value);
  return bytes;
}

function frame(firstWord: number, flags: number, parts: readonly Buffer[]): Buffer {
  const bytes = Buffer.concat([uint32(firstWord), uint32(0), ...parts]);
  bytes.writeUInt8(flags, 4);
  bytes.writeUIntBE(bytes.length - HEAD_BYTES, 5, 3);
  return bytes;
}

const controlFrame = (type: number, parts: Buffer[]): Buffer => frame(CONTROL * 0x10000 + type, 0, parts);

/** Opens a stream. A tunnel's first has the id 1. */
export function openFrame(id: number, headers: Record<string, string>): Buffer {
  const fields = Object.entries(headers);
  const texts = fields.flat().flatMap((text) => [uint32(Buffer.byteLength(text)), Buffer.from(text)]);
  const block = deflateRawSync(Buffer.concat([uint32(fields.length), ...texts]), {
    finishFlush: constants.Z_SYNC_FLUSH,
  });
  // No parent stream, and the priority of a ping, so that none overtakes the stream's data.
  return controlFrame(SYN_STREAM, [uint32(id), Buffer.alloc(6), id === 1 ? ZLIB_HEAD : NOTHING, block]);
}

export const dataFrame = (id: number, bytes: Buffer): Buffer => frame(id, 0, [bytes]);
export const endFrame = (id: number): Buffer => frame(id, FIN, []);
export const pingFrame = (id: number): Buffer => controlFrame(PING, [uint32(id)]);

export interface FrameListener {
  onAccepted(streamId: number): void;
  /** A frame's bytes may come in several pieces, and none is empty. */
  onData(streamId: number, bytes: Buffer): void;
  onEnd(streamId: number): void;
  onReset(streamId: number): void;
  onPing(id: number): void;
  onGoAway(): void;
}

/** Reads frames however they are split. It keeps 12 bytes at most, and passes over header blocks and unknown frames. */
export class FrameReader {
  readonly #listener: FrameListener;
  /** The head of the frame being read, and a control frame's id. */
  readonly #start = Buffer.alloc(HEAD_BYTES + ID_BYTES);
  /** How much of that frame has been read. */
  #position = 0;

  constructor(listener: FrameListener) {
    this.#listener = listener;
  }

  /** @throws if the bytes are not SPDY/3. Nothing more can be read then. */
  read(chunk: Buffer): void {
    const start = this.#start;
    for (let at = 0; at < chunk.length; ) {
      while (this.#position < HEAD_BYTES && at < chunk.length) start[this.#position++] = chunk[at++] as number;
      if (this.#position < HEAD_BYTES) return;
      const isControl = start.readInt8(0) < 0;
      if (isControl && start.readUInt16BE(0) !== CONTROL) throw new Error('its bytes are not SPDY/3');
      const size = HEAD_BYTES + start.readUIntBE(5, 3);
      const piece = chunk.subarray(at, at + size - this.#position);
      if (isControl && this.#position < start.length) piece.copy(start, this.#position);
      at += piece.length;
      this.#position += piece.length;
      if (!isControl && piece.length > 0) this.#listener.onData(start.readUInt32BE(0), piece);
      if (this.#position < size) return;
      this.#position = 0;
      if (isControl) this.#onControlFrame(size);
      else if (start.readUInt8(4) & FIN) this.#listener.onEnd(start.readUInt32BE(0));
    }
  }

  #onControlFrame(size: number): void {
    const [start, listener] = [this.#start, this.#listener];
    const type = start.readUInt16BE(2);
    if (type === GOAWAY) listener.onGoAway();
    if (!WITH_ID.includes(type)) return;
    if (size < start.length) throw new Error('a SPDY frame is too short');
    const id = start.readUInt32BE(HEAD_BYTES);
    if (type === PING) listener.onPing(id);
    else if (type === RST_STREAM) listener.onReset(id);
    else {
      listener.onAccepted(id);
      if (start.readUInt8(4) & FIN) listener.onEnd(id);
    }
  }
}
