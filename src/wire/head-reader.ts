import { quoted } from '../base/text.js';
import type { RawHeaders } from './headers.js';
import { Parser, type ParserKind, TooLarge, WireError } from './llhttp.js';

/** Most heads fit, and little of a body that follows is copied for nothing. */
const STEP_BYTES = 2048;
const CR = 0x0d;
const NO_HEADERS: RawHeaders = [];

/** Reads one head after another, from pieces of any size. */
export class HeadReader {
  /** The last whole head: its bytes as latin1, and its headers. */
  text = '';
  headers = NO_HEADERS;
  /** Some line of it ended in LF alone. */
  hasBareLf = false;
  readonly #kind: ParserKind;
  #parser: Parser | undefined;

  constructor(kind: ParserKind) {
    this.#kind = kind;
  }

  /**
   * Returns the index after the head, or -1 if it goes on in the next piece.
   * @throws {WireError} after which the reader takes a new head.
   */
  read(bytes: Buffer, start: number, maxBytes: number): number {
    if (!this.#parser) {
      this.#parser = Parser.take(this.#kind);
      this.text = '';
    }
    const parser = this.#parser;
    let at = start;
    try {
      while (at < bytes.length && !parser.done && parser.position <= maxBytes) {
        at = parser.run(bytes, at, Math.min(at + STEP_BYTES, bytes.length));
      }
      if (parser.position > maxBytes) throw new TooLarge('the head is too large');
    } catch (error) {
      this.text += bytes.toString('latin1', start, Math.min(at + STEP_BYTES, bytes.length));
      const described = error instanceof TooLarge ? error : this.#inItsField(error as WireError, parser);
      this.close();
      throw described;
    }
    this.text += bytes.toString('latin1', start, at);
    if (!parser.done) return -1;
    this.headers = parser.fieldsIn(this.text, 0);
    this.hasBareLf = this.#kind.tolerant && this.#findsBareLf(parser);
    this.close();
    return at;
  }

  /** Lets go of the last head. A connection may idle for long, and would keep it alive. */
  forget(): void {
    this.text = '';
    this.headers = NO_HEADERS;
  }

  close(): void {
    this.#parser?.handBack();
    this.#parser = undefined;
  }

  /** Only a name is quoted, since a value may be a credential. */
  #inItsField(error: WireError, { position }: Parser): WireError {
    const line = this.text.slice(this.text.lastIndexOf('\n', position - 2) + 1);
    const name = /^([^\s:][^:\r\n]{0,100}):/.exec(line)?.[1];
    return name && !name.startsWith('HTTP/') ? new WireError(`${error.message}, at the header ${quoted(name)}`) : error;
  }

  #findsBareLf({ fields, fieldsLength }: Parser): boolean {
    for (let i = 0; i < fieldsLength; i += 4) if (this.text.charCodeAt((fields[i] as number) - 2) !== CR) return true;
    return !this.text.endsWith('\r\n\r\n');
  }
}
