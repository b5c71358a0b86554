// Tolerant toward backends, as Go and nginx are. A connection is not used again after a reply that needed it.
import { quoted } from '../base/text.js';
import { type BodyReader, ChunkedReader, SizedReader } from '../wire/body-reader.js';
import { Framing } from '../wire/framing.js';
import type { HeadReader } from '../wire/head-reader.js';
import { editHeader, type RawHeaders, removeHeader } from '../wire/headers.js';
import { TooLarge, WireError } from '../wire/llhttp.js';
import { headTooLarge, type ReplyLimits } from './reply-limits.js';

const STATUS_LINE = /^[\r\n]*HTTP\/(\d\.\d) (\d{3})(?: ([^\r\n]*))?\r?\n/;
const USUAL_STATUS_LINE = 'HTTP/1.1 200 OK\r\n';
/** A backend that states its own idle time gets this much less, so that the gateway closes first. */
const IDLE_MARGIN_MS = 1000;
const MAX_IDLE_MS = 600_000;

/** A reply's head, and what it means for its body and its connection. */
export class BackendReply {
  readonly status: number = 200;
  readonly reason: string = 'OK';
  readonly headers: RawHeaders;
  /** How long its connection may then wait for another request: 0 if it must be closed, undefined if it does not say. */
  readonly idleMs: number | undefined;
  readonly #framing: Framing;

  /** @throws {WireError} */
  constructor({ text, headers, sloppy: isSloppyHead }: HeadReader) {
    let version = '1.1';
    if (!text.startsWith(USUAL_STATUS_LINE)) {
      const [, stated = '', status, reason = ''] = STATUS_LINE.exec(text) ?? [];
      if (!(Number(status) >= 100)) throw new WireError('its status line is not valid');
      [version, this.status, this.reason] = [stated, Number(status), reason];
    }
    const framing = new Framing(headers);
    const { coding, length } = framing;
    if (coding !== undefined && !framing.chunked)
      throw new WireError(`it has the transfer coding ${quoted(coding)}, which was not offered`);
    if (length !== undefined && !Number.isSafeInteger(Number(length)))
      throw new WireError('its Content-Length is too large');
    // The chunks decide: https://www.rfc-editor.org/rfc/rfc9112#section-6.3
    if (coding !== undefined && length !== undefined) removeHeader(headers, 'content-length');
    else if (length?.startsWith('0')) editHeader(headers, 'content-length', () => `${Number(length)}`);
    // No trailers can follow a body of stated length, and to announce them would cost the client that length.
    if (framing.announcesTrailers && coding === undefined) removeHeader(headers, 'trailer');

    const statesBody = coding !== undefined || Number(length) > 0;
    const sloppy =
      isSloppyHead ||
      !text.startsWith('H') ||
      (coding !== undefined && (length !== undefined || version !== '1.1')) ||
      (statesBody && (this.status < 200 || this.status === 204));
    this.headers = headers;
    this.#framing = framing;
    this.idleMs = sloppy || !framing.persists(version === '1.1') ? 0 : idleTimeOf(framing);
  }

  /** It has no length and no chunks, so only an orderly close says that its body is whole. */
  get endsWithConnection(): boolean {
    return this.#framing.coding === undefined && this.#framing.length === undefined;
  }

  /** Undefined if there is no body. */
  bodyReader(method: string, maxTrailerBytes: number): BodyReader | undefined {
    if (method === 'HEAD' || this.status === 204 || this.status === 304) return undefined;
    if (this.#framing.chunked) return new ChunkedReader(true, maxTrailerBytes);
    const length = Number(this.#framing.length ?? Number.POSITIVE_INFINITY);
    return length > 0 ? new SizedReader(length) : undefined;
  }
}

function idleTimeOf({ keepAlive }: Framing): number | undefined {
  const seconds = keepAlive === undefined ? undefined : /\btimeout=(\d+)/i.exec(keepAlive)?.[1];
  if (seconds === undefined) return undefined;
  return Math.max(0, Math.min(Number(seconds) * 1000 - IDLE_MARGIN_MS, MAX_IDLE_MS));
}

/** Says what is wrong with a head that began with `text`, and what the backend seems to speak if not HTTP/1.1. */
export function explainHead(error: WireError, text: string, limits: ReplyLimits): Error {
  if (error instanceof TooLarge) return headTooLarge(error, limits);
  // A TLS record that is an alert or a handshake, and an HTTP/2 SETTINGS or GOAWAY frame.
  if (text[0] === '\x15' || text[0] === '\x16') return new Error('it looks like TLS; use https for this port');
  if (text[0] === '\0' && (text[3] === '\x04' || text[3] === '\x07'))
    return new Error("it looks like HTTP/2; set the port's appProtocol");
  // Nothing of it is quoted: the probe endpoint shows this to callers who may not see the backend's bytes.
  return /^[\r\n]*HTTP\//.test(text) ? error : new Error('it does not begin with "HTTP/"');
}
