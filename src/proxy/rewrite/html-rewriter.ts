import type { Tokenizer, TokenizerCallbacks } from 'htmlparser2';
import { lazy } from '../../base/lazy.js';
import { type Mount, mapRefresh, mapSrcset, mapUrl } from '../../url/map-back.js';
import { allocate } from '../../wire/read-buffers.js';

export const htmlparser2 = lazy<typeof import('htmlparser2')>('htmlparser2');

/** The most that is held back for one attribute. Of a longer value, only this much is looked at. */
const MAX_HELD = 64 * 1024;
/** Enough text already sent to read a tag's or an attribute's name that a chunk boundary split. */
const MAX_NAME = 32;

type Mapper = (value: string, mount: Mount) => string;

const mapEach: Mapper = (value, mount) => value.replace(/[^ \t\n\f\r]+/g, (url) => mapUrl(url, mount));

const SINGLE = [
  'href',
  'src',
  'action',
  'formaction',
  'poster',
  'cite',
  'background',
  'longdesc',
  'manifest',
  'xlink:href',
];
const MAPPERS = new Map<string, Mapper>([
  ...SINGLE.map((name) => [name, mapUrl] as const),
  ['srcset', mapSrcset],
  ['imagesrcset', mapSrcset],
  ['ping', mapEach],
]);

/** Tags that change how what follows is read, or whose attributes hold URLs only in them. */
const SPECIAL_TAGS = 'script|style|title|textarea|xmp|iframe|noembed|noframes|plaintext|svg|meta|object';
const IS_SPECIAL = new RegExp(`^(?:${SPECIAL_TAGS})$`);
const SPACE = '[ \\t\\n\\r]';
/** A value with `<` is not plain, so that the last `<` before a URL is where its tag begins. */
const PLAIN_ATTRIBUTES = `(?:${SPACE}+(?!${[...MAPPERS.keys()].join('|')})[\\w-]+(?:="[^"<]*")?)*`;
const TAG_END = `${SPACE}*/?>`;
const PLAIN_NAME = `(?!${SPECIAL_TAGS})[a-z][a-z\\d-]*`;
/**
 * Text between tags. Longer text is passed faster by a search for `<`. It has no quotes, so a match that ends in a
 * quote has stopped at the start of a URL.
 */
const SHORT_TEXT = '[^<"]{0,24}';
/**
 * Tags in the plainest spelling, up to the quote before a URL if one follows. Most tags are such, and need no
 * tokenizer. A call costs as much as matching a tag, so one takes as many as it can.
 */
const PLAIN_RUN =
  `(?:<(?:/${PLAIN_NAME}>|${PLAIN_NAME}${PLAIN_ATTRIBUTES}${TAG_END})${SHORT_TEXT})*` +
  `(?:<${PLAIN_NAME}${PLAIN_ATTRIBUTES}${SPACE}+(?:href|src|action)=")?`;
const PLAIN_TAGS = new RegExp(PLAIN_RUN, 'iy');
const AFTER_URL = new RegExp(`"${PLAIN_ATTRIBUTES}${TAG_END}${SHORT_TEXT}${PLAIN_RUN}`, 'iy');

/** The end of the match that begins at `at`, or 0. */
function endOf(pattern: RegExp, text: string, at: number): number {
  pattern.lastIndex = at;
  return pattern.test(text) ? pattern.lastIndex : 0;
}

/** Template engines escape more than they must. These are the characters that give a URL its shape. */
const ESCAPED_PUNCTUATION = /&(?:#x0*(2e|2f|3a|5c)|#0*(46|47|58|92)|(period|sol|colon|bsol));/gi;
const NAMED: Record<string, string> = { period: '.', sol: '/', colon: ':', bsol: '\\' };

function unescaped(value: string): string {
  if (!value.includes('&')) return value;
  return value.replace(ESCAPED_PUNCTUATION, (match, hex?: string, decimal?: string, name?: string) =>
    name ? (NAMED[name] ?? match) : String.fromCharCode(hex ? Number.parseInt(hex, 16) : Number(decimal)),
  );
}

function ignore(): void {}

/**
 * Rewrites the URL attributes of a page as it streams by. It works on latin1 text, one character for each byte,
 * and the tokenizer reports only positions, so all other bytes come out as they went in, whatever the encoding.
 */
export class HtmlRewriter {
  readonly #mount: Mount;
  readonly #tokenizer: Tokenizer;
  /** The text from position `#base` on. What comes before `#sent` has been output. */
  #window = '';
  #base = 0;
  #sent = 0;
  #output = '';
  /** How much the tokenizer has not been shown. Its positions are behind by this much. */
  #skipped = 0;
  /** The position after the last tag that left the tokenizer reading ordinary text. */
  #textFrom = 0;
  #tag = '';
  #svgDepth = 0;
  /** The attribute being read, if it matters, and where its value lies so far. */
  #attribute = '';
  #valueStart = -1;
  #valueEnd = -1;
  /** A `meta` tag's `content` may come before the `http-equiv` that makes it a URL. */
  #content: [start: number, end: number] | undefined;
  #refreshes = false;

  constructor(mount: Mount, xhtml: boolean) {
    this.#mount = mount;
    const callbacks: TokenizerCallbacks = {
      onopentagname: (start, end) => {
        this.#tag = this.#name(start + this.#skipped, end + this.#skipped);
      },
      onattribname: (start, end) => this.#onAttribute(this.#name(start + this.#skipped, end + this.#skipped)),
      onattribdata: (start, end) => {
        if (this.#attribute && this.#valueStart < 0) this.#valueStart = start + this.#skipped;
        this.#valueEnd = end + this.#skipped;
      },
      onattribend: () => this.#finishAttribute(),
      onopentagend: (at) => this.#onTagEnd(at, this.#tag === 'svg' ? 1 : 0),
      onselfclosingtag: (at) => this.#onTagEnd(at, 0),
      onclosetag: (start, end) => {
        if (this.#svgDepth > 0 && this.#name(start + this.#skipped, end + this.#skipped) === 'svg') this.#svgDepth--;
        if (this.#text(end + this.#skipped, end + this.#skipped + 1) === '>') this.#textFrom = end + this.#skipped + 1;
      },
      // In SVG, `<title/>` and `<style/>` close themselves and hide nothing that follows.
      isInForeignContext: () => this.#svgDepth > 0,
      onattribentity: ignore,
      oncdata: ignore,
      oncomment: ignore,
      ondeclaration: ignore,
      onend: ignore,
      onprocessinginstruction: ignore,
      ontext: ignore,
      ontextentity: ignore,
    };
    this.#tokenizer = new (htmlparser2().Tokenizer)({ decodeEntities: false, recognizeSelfClosing: xhtml }, callbacks);
  }

  /** Returns what can be sent so far. With `last`, that is everything. */
  rewrite(chunk: Buffer | undefined, last: boolean): Buffer {
    const text = chunk?.toString('latin1') ?? '';
    const start = this.#base + this.#window.length;
    this.#window += text;
    this.#tokenize(text, start);
    const end = this.#base + this.#window.length;
    const heldFrom = (): number => this.#content?.[0] ?? (this.#valueStart < 0 ? end : this.#valueStart);
    if (last || end - heldFrom() > MAX_HELD) {
      this.#finishAttribute();
      this.#finishTag(0);
    }
    this.#copyTo(heldFrom());
    const keepFrom = Math.max(this.#base, this.#sent - MAX_NAME);
    this.#window = this.#window.slice(keepFrom - this.#base);
    this.#base = keepFrom;
    const output = allocate(this.#output.length);
    output.write(this.#output, 'latin1');
    this.#output = '';
    return output;
  }

  /** Shows the tokenizer one tag at a time, and leaves out what lies between those that may matter. */
  #tokenize(text: string, position: number): void {
    for (let at = 0; at < text.length; ) {
      if (this.#textFrom === position + at) {
        const plainEnd = this.#mapPlainTags(text, at, position);
        this.#skipped += plainEnd - at;
        at = plainEnd;
        this.#textFrom = position + at;
      }
      const end = text.indexOf('>', at) + 1 || text.length;
      this.#tokenizer.write(text.slice(at, end));
      at = end;
    }
  }

  /** Passes text and plain tags from `from` on, and returns where the first other tag begins. */
  #mapPlainTags(text: string, from: number, position: number): number {
    for (let at = text.indexOf('<', from); at >= 0; ) {
      let end = endOf(PLAIN_TAGS, text, at);
      if (end === at) return at;
      while (text[end - 1] === '"') {
        const [urlStart, urlEnd] = [end, text.indexOf('"', end)];
        end = urlEnd < 0 ? 0 : endOf(AFTER_URL, text, urlEnd);
        if (end === 0) return text.lastIndexOf('<', urlStart - 1);
        this.#replace(position + urlStart, position + urlEnd, mapUrl);
      }
      at = text.indexOf('<', end);
    }
    return text.length;
  }

  #onTagEnd(at: number, svgOpened: number): void {
    this.#finishTag(svgOpened);
    if (!IS_SPECIAL.test(this.#tag)) this.#textFrom = at + this.#skipped + 1;
  }

  #text(start: number, end: number): string {
    return this.#window.slice(start - this.#base, end - this.#base);
  }

  #name(start: number, end: number): string {
    return end - start > MAX_NAME ? '' : this.#text(start, end).toLowerCase();
  }

  #onAttribute(name: string): void {
    const matters =
      this.#tag === 'meta'
        ? name === 'content' || name === 'http-equiv'
        : MAPPERS.has(name) || (name === 'data' && this.#tag === 'object');
    this.#attribute = matters ? name : '';
  }

  #finishAttribute(): void {
    const name = this.#attribute;
    const start = this.#valueStart;
    const end = this.#valueEnd;
    this.#attribute = '';
    this.#valueStart = -1;
    if (start < 0) return;
    if (name === 'content') this.#content ??= [start, end];
    else if (name === 'http-equiv') this.#refreshes = this.#name(start, end).trim() === 'refresh';
    else this.#replace(start, end, MAPPERS.get(name) ?? mapUrl);
  }

  #finishTag(svgOpened: number): void {
    if (this.#content && this.#refreshes) this.#replace(...this.#content, mapRefresh);
    this.#content = undefined;
    this.#refreshes = false;
    this.#svgDepth += svgOpened;
  }

  #replace(start: number, end: number, map: Mapper): void {
    const value = unescaped(this.#text(start, end));
    const mapped = map(value, this.#mount);
    if (mapped === value) return;
    this.#copyTo(start);
    this.#output += mapped;
    this.#sent = end;
  }

  #copyTo(position: number): void {
    this.#output += this.#text(this.#sent, position);
    this.#sent = position;
  }
}
