import type { RawHeaders } from './headers.js';
import { Parser, STRICT_CHUNKS, TOLERANT_CHUNKS, TooLarge, WINDOW_BYTES } from './llhttp.js';

const LF = Buffer.from('\n');
const USUAL_FRAMING_BYTES = 64;
const SIZE_AND_BARE_LF = /^[\da-f]+[ \t]*\n$/i;

/** Takes one message's body out of the reads that follow its head. */
export interface BodyReader {
  readonly done: boolean;
  /** The body's bytes in the last read: as a rule a part of that read's memory, and never more than this one. */
  readonly chunk: Buffer | undefined;
  readonly trailers?: RawHeaders | undefined;
  /** Its framing was taken only out of tolerance. */
  readonly sloppy?: boolean;
  /**
   * Returns the index after what belongs to the body. It may overwrite the bytes before that.
   * @throws {WireError}
   */
  read(bytes: Buffer, start: number): number;
  close(): void;
}

function part(bytes: Buffer, start: number, end: number): Buffer | undefined {
  if (start === end) return undefined;
  return end - start === bytes.length ? bytes : bytes.subarray(start, end);
}

/** A part keeps its whole read alive, and flow control counts only the part. Long extensions would hide gigabytes. */
function apartIfSmall(chunk: Buffer | undefined, framedLength: number): Buffer | undefined {
  if (!chunk || framedLength <= 2 * chunk.length + USUAL_FRAMING_BYTES) return chunk;
  return Buffer.alloc(chunk.length, chunk);
}

/** A body of known length, which has no framing to parse. With `Infinity` it ends with its connection. */
export class SizedReader implements BodyReader {
  chunk: Buffer | undefined;
  #remaining: number;

  constructor(length: number) {
    this.#remaining = length;
  }

  get done(): boolean {
    return this.#remaining === 0;
  }

  read(bytes: Buffer, start: number): number {
    const end = Math.min(bytes.length, start + this.#remaining);
    this.#remaining -= end - start;
    this.chunk = part(bytes, start, end);
    return end;
  }

  close(): void {}
}

/** A chunked body. The chunks of one read are moved together, so that many tiny ones cost one write. */
export class ChunkedReader implements BodyReader {
  done = false;
  chunk: Buffer | undefined;
  trailers: RawHeaders | undefined;
  sloppy = false;
  readonly #maxFramingBytes: number;
  #parser: Parser | undefined;
  /** Runs beside a tolerant parser, which does not say when it has been tolerant. */
  #strictParser: Parser | undefined;
  /** What has come since the last byte of data: a chunk's size and extensions, and in the end the trailers. */
  #framing = '';

  constructor(tolerant: boolean, maxFramingBytes: number) {
    this.#maxFramingBytes = maxFramingBytes;
    this.#parser = Parser.take(tolerant ? TOLERANT_CHUNKS : STRICT_CHUNKS);
    if (tolerant) this.#strictParser = Parser.take(STRICT_CHUNKS);
  }

  read(bytes: Buffer, start: number): number {
    const parser = this.#parser as Parser;
    // The data found so far lies between these.
    let [dataStart, dataEnd] = [start, start];
    let at = start;
    while (at < bytes.length && !parser.done) {
      const toIndex = at - parser.position;
      const end = parser.run(bytes, at, this.#endOfStep(bytes, at));
      for (let i = 0; i < parser.bodyLength; i += 2) {
        const [from, to] = [(parser.body[i] as number) + toIndex, (parser.body[i + 1] as number) + toIndex];
        if (this.#framing.length + from - at > this.#maxFramingBytes) throw new TooLarge("a chunk's line is too large");
        if (dataStart === dataEnd) dataStart = dataEnd = from;
        else if (dataEnd !== from) bytes.copyWithin(dataEnd, from, to);
        dataEnd += to - from;
        at = to;
        this.#framing = '';
      }
      this.#framing += bytes.toString('latin1', at, end);
      if (this.#framing.length > this.#maxFramingBytes) throw new TooLarge('the trailers are too large');
      if (this.sloppy) this.#repeatBareLf(parser);
      at = end;
    }
    this.chunk = apartIfSmall(part(bytes, dataStart, dataEnd), at - start);
    if (!parser.done) return at;
    if (parser.fieldsLength > 0) this.trailers = parser.fieldsIn(this.#framing, parser.position - this.#framing.length);
    this.done = true;
    this.#framing = '';
    this.close();
    return at;
  }

  close(): void {
    this.#parser?.handBack();
    this.#strictParser?.handBack();
    this.#parser = this.#strictParser = undefined;
  }

  /** Sloppy chunks are parsed a line at a time. */
  #endOfStep(bytes: Buffer, start: number): number {
    const end = Math.min(start + WINDOW_BYTES, bytes.length);
    try {
      if (!this.sloppy) this.#strictParser?.run(bytes, start, end);
    } catch {
      this.sloppy = true;
    }
    return this.sloppy ? Math.min(bytes.indexOf(LF, start) + 1 || end, end) : end;
  }

  /** llhttp takes a bare LF after a chunk's size for the CR, and would then swallow an LF that begins the data. */
  #repeatBareLf(parser: Parser): void {
    const lastLine = this.#framing.slice(this.#framing.lastIndexOf('\n', this.#framing.length - 2) + 1);
    if (!SIZE_AND_BARE_LF.test(lastLine)) return;
    parser.run(LF, 0, 1);
    this.#framing += '\n';
  }
}
