// Makes a kept body readable. That happens only when somebody asks for it, never on the traffic's path.
import { counted } from '../base/text.js';
import { formatBytes } from '../base/units.js';
import type { CapturedBody } from '../model/request-record.js';
import { CODINGS, type Coding } from '../proxy/rewrite/codings.js';
import { headerValue, type RawHeaders, tokensOf } from '../wire/headers.js';
import type { StoredBody } from './capture.js';
import { maskFields } from './masking.js';
import { isWhole } from './replay.js';

/** 64 KiB of gzip can hold 64 MiB. */
const MAX_DECODED_BYTES = 256 * 1024;
const MAX_INDENTS = 12;
const JSON_TOKEN = /"[^"\\]*(?:\\.[^"\\]*)*"|[{[]\s*[}\]]|[{}[\],:]|[^\s"{}[\],:]+/g;

interface Decoded {
  bytes: Buffer;
  isWhole: boolean;
}

/** Gives as much as can be read of a stream that is cut short, broken or too long. */
function decompress(bytes: Buffer, coding: Coding): Promise<Decoded> {
  const decoder = coding.decoder(bytes[0] ?? 0);
  const chunks: Buffer[] = [];
  let length = 0;
  return new Promise((resolve) => {
    const finish = (isWhole: boolean): void => {
      decoder.destroy();
      resolve({ bytes: Buffer.concat(chunks, Math.min(length, MAX_DECODED_BYTES)), isWhole });
    };
    decoder.on('data', (chunk: Buffer) => {
      chunks.push(chunk);
      length += chunk.length;
      if (length > MAX_DECODED_BYTES) finish(false);
    });
    decoder.on('end', () => finish(true)).on('error', () => finish(false));
    // Ending it at once would report a missing end before the last of the data.
    decoder.write(bytes, () => decoder.end());
  });
}

/** Undefined for bytes that are no text. The start of a body may end within a character. */
function textOf({ bytes, isWhole }: Decoded, type: string): string | undefined {
  const charset = /;\s*charset="?([\w-]+)/i.exec(type)?.[1] ?? 'utf-8';
  try {
    const text = new TextDecoder(charset, { fatal: true }).decode(bytes, { stream: !isWhole });
    return text.includes('\0') ? undefined : text;
  } catch {
    return undefined;
  }
}

/** Only adds white space. Parsing and writing it again would round large numbers, and drop repeated keys. */
function indented(json: string): string {
  let depth = 0;
  const newLine = (): string => `\n${'  '.repeat(Math.min(depth, MAX_INDENTS))}`;
  const pieces = Array.from(json.matchAll(JSON_TOKEN), ([token]) => {
    if (token === '{' || token === '[') depth++;
    if (token === '{' || token === '[' || token === ',') return token + newLine();
    if (token !== '}' && token !== ']') return token === ':' ? ': ' : token;
    depth--;
    return newLine() + token;
  });
  return pieces.join('');
}

function prettyOf(text: string, type: string): string | undefined {
  if (/^application\/x-www-form-urlencoded/i.test(type))
    return Array.from(new URLSearchParams(text), ([name, value]) => `${name} = ${value}`).join('\n');
  if (!/^\s*[{[]/.test(text)) return undefined;
  try {
    JSON.parse(text);
  } catch {
    return undefined;
  }
  return indented(text);
}

/** The body without its `Content-Encoding`. `bytes` is undefined if that cannot be undone. */
async function decode(body: StoredBody, headers: RawHeaders): Promise<Partial<Decoded> & { note?: string }> {
  const bytes = Buffer.from(body.start, 'latin1');
  const name = tokensOf(headerValue(headers, 'content-encoding')).join(', ');
  if (name === '' || name === 'identity' || bytes.length === 0) return { bytes, isWhole: isWhole(body) };
  const coding = CODINGS.get(name);
  if (!coding) return { note: `It is compressed with ${name}, which cannot be decoded here.` };
  const decoded = await decompress(bytes, coding);
  if (decoded.bytes.length === 0 && !decoded.isWhole) return { note: `It is not valid ${name}.` };
  const isLong = !decoded.isWhole && decoded.bytes.length === MAX_DECODED_BYTES;
  const extent = isLong ? `, up to ${formatBytes(MAX_DECODED_BYTES)}B` : decoded.isWhole ? '' : ', as far as it goes';
  return { ...decoded, note: `It is decoded from ${name}${extent}.` };
}

/** As `decode`, with credentials masked. Every way to read a body goes through here, and only a replay does not. */
export async function readable(
  body: StoredBody,
  headers: RawHeaders,
  isReply: boolean,
): Promise<Partial<Decoded> & { note?: string; isMasked?: true }> {
  const decoded = await decode(body, headers);
  const plain = decoded.bytes?.toString('latin1') ?? '';
  const masked = maskFields(plain, isReply);
  return masked === plain ? decoded : { ...decoded, bytes: Buffer.from(masked, 'latin1'), isMasked: true };
}

function gapIn({ start, bytes, ended }: StoredBody): string | undefined {
  if (start.length < bytes) return `Only the first ${start.length} of ${counted(bytes, 'byte')} are kept.`;
  return ended ? undefined : `The request ended after ${counted(bytes, 'byte')} of it.`;
}

export async function showBody(body: StoredBody, headers: RawHeaders, isReply: boolean): Promise<CapturedBody> {
  const type = headerValue(headers, 'content-type') ?? '';
  const { bytes, isWhole: isDecodedWhole = false, note, isMasked } = await readable(body, headers, isReply);
  const text = bytes && textOf({ bytes, isWhole: isDecodedWhole }, type);
  return {
    bytes: body.bytes,
    complete: isWhole(body),
    base64: ((isMasked && bytes) || Buffer.from(body.start, 'latin1')).toString('base64'),
    text,
    pretty: text && prettyOf(text, type),
    note: [gapIn(body), note].filter(Boolean).join(' ') || undefined,
  };
}
