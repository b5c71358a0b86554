import type { Http2Stream, OutgoingHttpHeaders, Settings } from 'node:http2';
import { codeOf } from '../base/errors.js';
import type { RawHeaders } from './headers.js';
import { Backlog } from './http2-backlog.js';

// What both ends of the gateway need to know about Node's HTTP/2 streams.

/** Four times the protocol's default, which would hold one stream to 64 KiB for each round trip. */
export const STREAM_WINDOW: Settings = { initialWindowSize: 256 * 1024 };
export const CONNECTION_WINDOW_BYTES = 4 * 1024 * 1024;

/**
 * Node also emits `end` for a stream that was reset or lost its connection. After this, such a one only closes.
 * And where Node would end an empty body before anybody listens, this waits for a reader.
 * `onWhole` is called when the last byte has arrived, which may be long before it is read.
 */
export function endOnlyWhenWhole(stream: Http2Stream, onWhole?: () => void): void {
  const { push } = stream;
  const backlog = new Backlog(stream, (chunk) => push.call(stream, chunk));
  let whole = false;
  stream.push = (chunk: unknown): boolean => {
    if (chunk !== null) return backlog.push(chunk as Buffer);
    if (whole) return false;
    if (stream.closed) {
      // Node is in the middle of closing it, and goes on to use it.
      process.nextTick(() => stream.destroy());
      return false;
    }
    whole = true;
    backlog.flush();
    if (stream.readableFlowing === null && stream.readableLength === 0)
      stream.once('resume', () => push.call(stream, null));
    else push.call(stream, null);
    onWhole?.();
    return false;
  };
}

export function withoutPseudoHeaders(raw: readonly string[]): RawHeaders {
  let start = 0;
  while (raw[start]?.startsWith(':')) start += 2;
  return raw.slice(start);
}

/** `trim` alone would also take a no-break space, which in latin1 text may be a byte of a UTF-8 character. */
function trimmed(value: string): string {
  return value.trim() === value ? value : value.replace(/^[ \t]+|(?<![ \t])[ \t]+$/g, '');
}

/** An object that inherits from this has no inherited names, and unlike `Object.create(null)` is not a slow dictionary. */
const NO_FIELDS = Object.create(null);

export function fieldsOf(raw: RawHeaders, joinRepeats: boolean): OutgoingHttpHeaders {
  const fields: Record<string, string | string[]> = Object.create(NO_FIELDS);
  for (let i = 0; i < raw.length; i += 2) {
    const name = (raw[i] as string).toLowerCase();
    const value = trimmed(raw[i + 1] as string);
    const earlier = fields[name];
    if (earlier === undefined) fields[name] = value;
    else if (joinRepeats && name !== 'set-cookie' && name !== 'cookie') fields[name] = `${earlier}, ${value}`;
    else if (Array.isArray(earlier)) earlier.push(value);
    else fields[name] = [earlier, value];
  }
  return fields;
}

/** Calls `send` with the headers as Node wants them. It refuses repeats of some names, and those are then joined. */
export function sendFields<T>(
  raw: RawHeaders,
  pseudo: OutgoingHttpHeaders,
  send: (fields: OutgoingHttpHeaders) => T,
): T {
  try {
    return send(Object.assign(fieldsOf(raw, false), pseudo));
  } catch (error) {
    if (codeOf(error) !== 'ERR_HTTP2_HEADER_SINGLE_VALUE') throw error;
    return send(Object.assign(fieldsOf(raw, true), pseudo));
  }
}

/** Ends a stream that was opened with `waitForTrailers`. Without trailers, Node sends an empty last frame. */
export function sendTrailers(stream: Http2Stream, trailers: RawHeaders): void {
  try {
    if (!stream.closed) sendFields(trailers, {}, (fields) => stream.sendTrailers(fields));
  } catch (error) {
    stream.destroy(error as Error);
  }
}
