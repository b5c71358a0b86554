// Tells what a tunnel carries from the first bytes that its client sends, however late or slowly they come.
import { METHODS } from 'node:http';

/** An unfinished line is waited for only after these. A page's other methods come after an OPTIONS preflight. `PRI` begins HTTP/2. */
const STARTS = [...METHODS, 'PRI'].map((method) => `${method} `);
const REQUEST_LINE = /^[\w!#$%&'*+.^`|~-]+ [^ \n]+ HTTP\/\d/;
const REST_OF_LINE_SO_FAR = /^[^ \n]*(?: (?:H|HT|HTT|HTTP|HTTP\/)?)?$/;
/** What may still be a request line at this length is taken for one, so that a long URL is no way past the pipeline. */
const MAX_LINE_BYTES = 8 * 1024;

/** A TLS handshake record, up to the type of its first message, which is ClientHello. */
const HELLO_START = [0x16, 0x03, undefined, undefined, undefined, 0x01];
const RECORD_HEAD_BYTES = 5;
const SESSION_ID_AT = 43;
const ENCRYPTED_CLIENT_HELLO = 0xfe0d;

export type Carried = 'http' | "a browser's TLS" | 'bytes';

/** Browsers offer HTTP/1.1 beside a made-up extension (RFC 8701) or ECH. curl and the languages' libraries send neither. */
function isBrowsersHello(record: Buffer): boolean {
  const lengthAt = (at: number, bytes: number): number =>
    at + bytes <= record.length ? record.readUIntBE(at, bytes) : record.length;
  let at = SESSION_ID_AT;
  // The session's id, the ciphers and the compression methods each begin with their length.
  for (const bytes of [1, 2, 1]) at += bytes + lengthAt(at, bytes);
  for (at += 2; at + 4 <= record.length; at += 4 + lengthAt(at + 2, 2)) {
    const type = record.readUInt16BE(at);
    if ((type & 0x0f0f) === 0x0a0a || type === ENCRYPTED_CLIENT_HELLO) return record.includes('\x08http/1.1');
  }
  return false;
}

/** The frame that an HTTP/2 server sends first, often before its client has spoken: RFC 9113 §3.4. */
export function isHttp2Settings(bytes: Buffer): boolean {
  return /^0000..040000000000/.test(bytes.toString('hex', 0, 9));
}

/** Undefined until there are enough to tell. */
export function carriedBy(bytes: Buffer): Carried | undefined {
  if (HELLO_START.every((byte, i) => byte === undefined || byte === (bytes[i] ?? byte))) {
    if (bytes.length < HELLO_START.length || bytes.length < RECORD_HEAD_BYTES + bytes.readUInt16BE(3)) return undefined;
    return isBrowsersHello(bytes) ? "a browser's TLS" : 'bytes';
  }
  // Servers skip empty lines before a request.
  const text = bytes.toString('latin1').replace(/^[\r\n]+/, '');
  if (REQUEST_LINE.test(text)) return 'http';
  const mayBeLine = STARTS.some((start) =>
    text.startsWith(start) ? REST_OF_LINE_SO_FAR.test(text.slice(start.length)) : start.startsWith(text),
  );
  if (!mayBeLine) return 'bytes';
  return bytes.length > MAX_LINE_BYTES ? 'http' : undefined;
}
