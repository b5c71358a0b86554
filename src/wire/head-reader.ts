import { quoted } from '../base/text.js';
import type { RawHeaders } from './headers.js';
import { Parser, type ParserKind, TooLarge, WireError } from './llhttp.js';

/** Most heads fit, and little of a body that follows is copied for nothing. */
const STEP_BYTES = 2048;
const CR = 0x0d;
const NO_HEADERS: RawHeaders = [];
/** A header line that is folded, or whose name has white space after it. The rest of it may be yet to come. */
const UNTIDY_LINE = /^[\r\n]*HTTP\/.*\r?\n(?:.+\r?\n)*?(?:.+\r?\n[ \t]|[^\s:]+[ \t]+(?::|$))/;
const END_OF_HEAD = /[^\r\n]\r?\n\r?\n/;

/** What https://www.rfc-editor.org/rfc/rfc9112#section-5 has a proxy do to a reply. The status line has no folds. */
function tidied(head: string): string {
  const start = head.indexOf('\n', head.indexOf('HTTP/')) + 1;
  const fields = head.slice(start).replace(/\r?\n[ \t]+/g, ' ');
  return head.slice(0, start) + fields.replace(/(^|\n)([^\s:]+)[ \t]+:/g, '$1$2:');
}

/** Reads one head after another, from pieces of any size. */
export class HeadReader {
  /** The last whole head: its bytes as latin1, and its headers. */
  text = '';
  headers = NO_HEADERS;
  /** It was taken only out of tolerance: for an LF alone, a fold, or a space before a colon. */
  sloppy = false;
  readonly #kind: ParserKind;
  readonly #tidies: boolean;
  #parser: Parser | undefined;
  /** While an untidy head is gathered, in the place of a parser: its last few characters so far. */
  #untidyEnd: string | undefined;

  constructor(kind: ParserKind, tidies = kind.tolerant) {
    this.#kind = kind;
    this.#tidies = tidies;
  }

  /**
   * Returns the index after the head, or -1 if it goes on in the next piece.
   * @throws {WireError} after which the reader takes a new head.
   */
  read(bytes: Buffer, start: number, maxBytes: number): number {
    if (!this.#parser) {
      if (this.#untidyEnd !== undefined) return this.#readUntidy(bytes, start, maxBytes);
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
      const before = this.text;
      this.text += bytes.toString('latin1', start, Math.min(at + STEP_BYTES, bytes.length));
      const described = error instanceof TooLarge ? error : this.#inItsField(error as WireError, parser);
      this.close();
      if (!this.#tidies || error instanceof TooLarge || !UNTIDY_LINE.test(this.text)) throw described;
      this.text = before;
      this.#untidyEnd = before.slice(-4);
      return this.#readUntidy(bytes, start, maxBytes);
    }
    this.text += bytes.toString('latin1', start, at);
    if (!parser.done) return -1;
    this.headers = parser.fieldsIn(this.text, 0);
    this.sloppy = this.#kind.tolerant && this.#findsBareLf(parser);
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
    this.#parser = this.#untidyEnd = undefined;
  }

  /**
   * Only a head that llhttp has refused comes here. It is gathered whole, tidied, and held to the same rules as any other,
   * since llhttp's own lenient mode would take much else too.
   */
  #readUntidy(bytes: Buffer, start: number, maxBytes: number): number {
    const earlier = this.#untidyEnd ?? '';
    const piece = bytes.toString('latin1', start, start + maxBytes + 1);
    const end = END_OF_HEAD.exec(earlier + piece);
    const taken = end ? end.index + end[0].length - earlier.length : piece.length;
    this.text += piece.slice(0, taken);
    const isTooLarge = this.text.length > maxBytes;
    this.#untidyEnd = end || isTooLarge ? undefined : (earlier + piece).slice(-4);
    if (isTooLarge) throw new TooLarge('the head is too large');
    if (!end) return -1;
    const [reader, head] = [new HeadReader(this.#kind, false), Buffer.from(tidied(this.text), 'latin1')];
    const isWhole = reader.read(head, 0, maxBytes) === head.length;
    reader.close();
    if (!isWhole) throw new WireError('a line of its head does not end as it should');
    [this.text, this.headers, this.sloppy] = [reader.text, reader.headers, true];
    return start + taken;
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
