// llhttp, as undici ships it. That path is not public, so undici's version is pinned and no other file names it.
import { createRequire } from 'node:module';
import { messageOf } from '../base/errors.js';
import { MAX_FIELDS } from './headers.js';

/** The most that one call of `Parser.run` takes. */
export const WINDOW_BYTES = 64 * 1024;

const [REQUEST, RESPONSE] = [1, 2];
const [GO_ON, PAUSE] = [0, 21];
/** So many spare parsers keep their lists of positions, which saves making them anew. */
const MAX_WARM_SPARES = 256;

interface Exports {
  memory: { buffer: ArrayBuffer };
  malloc(bytes: number): number;
  llhttp_alloc(type: number): number;
  llhttp_reset(parser: number): void;
  llhttp_resume(parser: number): void;
  llhttp_execute(parser: number, at: number, length: number): number;
  llhttp_get_error_pos(parser: number): number;
  llhttp_get_error_reason(parser: number): number;
  llhttp_set_lenient_optional_cr_before_lf(parser: number, on: number): void;
  llhttp_set_lenient_spaces_after_chunk_size(parser: number, on: number): void;
  llhttp_set_lenient_chunked_length(parser: number, on: number): void;
}

/** Node has this global, but its types come only with the DOM's. */
declare const WebAssembly: {
  Module: new (code: Buffer) => object;
  Instance: new (module: object, imports: object) => { exports: Exports };
};

/** Bytes that are not an HTTP/1.1 message. */
export class WireError extends Error {}

/** A head, or a body's trailers, past the limit on their size. */
export class TooLarge extends WireError {}

/** The same, past the limit on their number of fields. */
export class TooManyFields extends TooLarge {}

/** The parser that llhttp is calling back about, and what turns an address into a position in its input. */
let running: Parser;
let shift = 0;

type OnSpan = (parser: number, at: number, length: number) => number;
const goOn = (): number => GO_ON;
const callbacks: Record<string, OnSpan> = {
  wasm_on_message_begin: goOn,
  wasm_on_url: goOn,
  wasm_on_status: goOn,
  wasm_on_header_field: (_, at, length) => running.onName(at + shift, at + shift + length),
  wasm_on_header_value: (_, at, length) => running.onValue(at + shift, at + shift + length),
  wasm_on_body: (_, at, length) => running.onBody(at + shift, at + shift + length),
  wasm_on_headers_complete: () => PAUSE,
  wasm_on_message_complete: () => PAUSE,
};

function instantiate(): Exports {
  // The build without SIMD runs on every processor, and heads are too short to gain from the other.
  const code: Buffer = createRequire(import.meta.url)('undici/lib/llhttp/llhttp-wasm.js');
  try {
    return new WebAssembly.Instance(new WebAssembly.Module(code), { env: callbacks }).exports;
  } catch (cause) {
    throw new RangeError(messageOf(cause), { cause });
  }
}

const llhttp = instantiate();
const input = llhttp.malloc(WINDOW_BYTES);
let memory = Buffer.from(llhttp.memory.buffer);

/** What a parser reads. Each but the first begins in the middle of a message, after a start that stands in for it. */
export class ParserKind {
  readonly spare: Parser[] = [];
  readonly startAt: number;

  /** A tolerant one takes a bare LF, spaces after a chunk's size, and a length beside chunks. */
  constructor(
    readonly start: string,
    readonly tolerant: boolean,
  ) {
    this.startAt = llhttp.malloc(start.length + 1);
    memory = Buffer.from(llhttp.memory.buffer);
    memory.write(start, this.startAt, 'latin1');
  }
}

const CHUNKED_START = 'POST / HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n';

export const REPLY_HEAD = new ParserKind('', true);
/** llhttp refuses methods that it does not know and bytes beyond ASCII, so it is not shown the real request line. */
export const REQUEST_HEADERS = new ParserKind('GET / HTTP/1.1\r\n', false);
export const STRICT_CHUNKS = new ParserKind(CHUNKED_START, false);
export const TOLERANT_CHUNKS = new ParserKind(CHUNKED_START, true);

/**
 * One of llhttp's parsers, for one head or one chunked body. It copies nothing out, and only notes positions, which
 * count from the first byte that it was given. A connection holds one only in the middle of a message.
 */
export class Parser {
  /** Four positions for each field: the start and end of its name, and of its value. */
  readonly fields: number[] = [];
  fieldsLength = 0;
  /** The start and end of each piece of body in the last run. */
  readonly body: number[] = [];
  bodyLength = 0;
  /** How many bytes it has taken. */
  position = 0;
  /** It has reached the end of the head, or of the chunks. */
  done = false;
  readonly #kind: ParserKind;
  readonly #pointer: number;
  #folded = false;

  private constructor(kind: ParserKind) {
    const pointer = llhttp.llhttp_alloc(kind === REPLY_HEAD ? RESPONSE : REQUEST);
    this.#kind = kind;
    this.#pointer = pointer;
    // Growing the memory voids every view of it.
    if (memory.length === 0) memory = Buffer.from(llhttp.memory.buffer);
    if (!kind.tolerant) return;
    llhttp.llhttp_set_lenient_optional_cr_before_lf(pointer, 1);
    llhttp.llhttp_set_lenient_spaces_after_chunk_size(pointer, 1);
    llhttp.llhttp_set_lenient_chunked_length(pointer, 1);
  }

  static take(kind: ParserKind): Parser {
    const parser = kind.spare.pop() ?? new Parser(kind);
    parser.#begin();
    return parser;
  }

  /** The parser must not be used again. One that is not handed back stays in llhttp's memory for good. */
  handBack(): void {
    const longest = this.#kind.spare.length < MAX_WARM_SPARES ? 512 : 0;
    if (this.fields.length > longest) this.fields.length = 0;
    if (this.body.length > longest) this.body.length = 0;
    this.#kind.spare.push(this);
  }

  /**
   * Parses up to `WINDOW_BYTES`, and returns the index of the first byte that it did not take.
   * @throws {WireError}
   */
  run(bytes: Buffer, start: number, end: number): number {
    if (start === 0 && end === bytes.length) memory.set(bytes, input);
    else bytes.copy(memory, input, start, end);
    running = this;
    shift = this.position - input;
    this.bodyLength = 0;
    const result = llhttp.llhttp_execute(this.#pointer, input, end - start);
    const taken = result === GO_ON ? end - start : llhttp.llhttp_get_error_pos(this.#pointer) - input;
    this.position += taken;
    this.done = result === PAUSE;
    if (this.fieldsLength > 4 * MAX_FIELDS) throw new TooManyFields('it has too many fields');
    if (this.#folded) throw new WireError('a header is folded over several lines');
    if (result !== GO_ON && !this.done) throw new WireError(this.#errorReason());
    return start + taken;
  }

  /** A name or value comes in several pieces if a read ends inside it. */
  onName(start: number, end: number): number {
    const { fields, fieldsLength: at } = this;
    if (at > 0 && fields[at - 3] === start) {
      fields[at - 3] = end;
      return GO_ON;
    }
    fields[at] = start;
    fields[at + 1] = end;
    fields[at + 2] = fields[at + 3] = 0;
    this.fieldsLength += 4;
    return GO_ON;
  }

  onValue(start: number, end: number): number {
    const { fields, fieldsLength: at } = this;
    if (start === end) return GO_ON;
    if (fields[at - 1] === 0) fields[at - 2] = start;
    else if (fields[at - 1] !== start) this.#folded = true;
    fields[at - 1] = end;
    return GO_ON;
  }

  onBody(start: number, end: number): number {
    this.body[this.bodyLength++] = start;
    this.body[this.bodyLength++] = end;
    return GO_ON;
  }

  /** The fields as names and values in turn. `text` is the input from position `textStart` on. */
  fieldsIn(text: string, textStart: number): string[] {
    const { fields, fieldsLength } = this;
    const found: string[] = [];
    for (let i = 0; i < fieldsLength; i += 4) {
      const start = (fields[i + 2] as number) - textStart;
      let end = (fields[i + 3] as number) - textStart;
      // llhttp leaves a value's trailing spaces and tabs on it.
      while (end > start && text.charCodeAt(end - 1) <= 0x20) end--;
      found.push(
        text.slice((fields[i] as number) - textStart, (fields[i + 1] as number) - textStart),
        end > start ? text.slice(start, end) : '',
      );
    }
    return found;
  }

  #begin(): void {
    const { start, startAt } = this.#kind;
    llhttp.llhttp_reset(this.#pointer);
    running = this;
    if (start !== '' && llhttp.llhttp_execute(this.#pointer, startAt, start.length) === PAUSE) {
      llhttp.llhttp_resume(this.#pointer);
    }
    this.fieldsLength = this.position = 0;
    this.done = this.#folded = false;
  }

  #errorReason(): string {
    const at = llhttp.llhttp_get_error_reason(this.#pointer);
    return memory.toString('latin1', at, memory.indexOf(0, at));
  }
}
