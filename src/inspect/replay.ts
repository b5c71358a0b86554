// What a replay sends. It is a new request of the admin's own: it has no credential of the original's headers or URL,
// and passes every check that a client's does.
import { isUtf8 } from 'node:buffer';
import { quoted } from '../base/text.js';
import { GatewayError } from '../model/errors.js';
import { isProxyClaim } from '../model/own-headers.js';
import { type Header, MASK, type Replay, type ReplayDraft } from '../model/request-record.js';
import { headerValue, MAX_FIELDS } from '../wire/headers.js';
import type { StoredBody, StoredHeads } from './capture.js';
import { maskFields } from './masking.js';
import type { ReplayOrder } from './replay-client.js';

const SAFE_METHODS = ['GET', 'HEAD', 'OPTIONS'];
const FIELDS = ['method', 'target', 'headers', 'body', 'confirm'];
const TOKEN = /^[\w!#$%&'*+.^`|~-]+$/;
const HEADER_VALUE = /^[\t -~\x80-\xff]*$/;
/** These describe the original's connection, or are worked out anew. */
const FRAMING =
  /^(?:host|content-length|transfer-encoding|trailer|connection|keep-alive|upgrade|expect|http2-settings)$/i;

/** What a replay, a curl command or a HAR entry is made from. */
export interface Original {
  id: string;
  method: string;
  heads: StoredHeads;
  body: StoredBody | undefined;
}

export function pairsOf(headers: readonly string[]): Header[] {
  return headers.flatMap((name, i): Header[] => (i % 2 === 0 ? [[name, headers[i + 1] as string]] : []));
}

export function isWhole({ start, bytes, ended }: StoredBody): boolean {
  return ended && start.length === bytes;
}

function refusalOf({ method, heads, body }: Original): string | undefined {
  if (heads.isMounted)
    return 'it came through the server that the gateway is mounted in, whose own checks a replay would skip; use curl';
  if (heads.isUpgrade || method === 'CONNECT') return 'it asked for a tunnel, whose traffic is not kept';
  return body && !isWhole(body)
    ? `its body was cut short: only the first ${body.start.length} bytes are kept`
    : undefined;
}

export function draftOf(original: Original): ReplayDraft {
  const { method, heads, body } = original;
  const given = pairsOf(heads.headers).filter(([name]) => !FRAMING.test(name));
  const isLeftOut = ([name, value]: Header): boolean => value.includes(MASK) || isProxyClaim(name);
  const bytes = body && isWhole(body) ? Buffer.from(body.start, 'latin1') : undefined;
  const isText = bytes && isUtf8(bytes) && !bytes.includes(0) && !headerValue(heads.headers, 'content-encoding');
  return {
    method,
    // A masked parameter stays, for the admin to fill in. Without it, a DELETE of one thing may be a DELETE of all.
    target: heads.target,
    headers: given.filter((header) => !isLeftOut(header)),
    body: isText ? maskFields(bytes.toString(), false) : undefined,
    leftOut: [...new Set(given.filter(isLeftOut).map(([name]) => `the header ${name}`))],
    refusal: refusalOf(original),
  };
}

function invalid(message: string): GatewayError {
  return new GatewayError('Invalid', message);
}

function readEdits(json: string): Replay {
  let edits: unknown;
  try {
    edits = JSON.parse(json || '{}');
  } catch {
    edits = undefined;
  }
  if (typeof edits !== 'object' || edits === null || Array.isArray(edits))
    throw new GatewayError('BadRequest', `the body must be a JSON object, with any of ${FIELDS.join(', ')}`);
  const unknown = Object.keys(edits).find((field) => !FIELDS.includes(field));
  if (unknown !== undefined) throw invalid(`there is no field ${quoted(unknown)}; choose from ${FIELDS.join(', ')}`);
  return edits;
}

function checkHeaders(headers: unknown): void {
  const isPair = (pair: unknown): boolean =>
    Array.isArray(pair) && pair.length === 2 && pair.every((part) => typeof part === 'string');
  if (!Array.isArray(headers) || headers.length > MAX_FIELDS || !headers.every(isPair))
    throw invalid(`headers must be a list of at most ${MAX_FIELDS} pairs, such as [["Accept", "*/*"]]`);
  for (const [name, value] of headers as Header[]) {
    if (!TOKEN.test(name)) throw invalid(`${quoted(name)} is not a header's name`);
    if (!HEADER_VALUE.test(value)) throw invalid(`the header ${name} has a character that a header cannot hold`);
    if (value.includes(MASK)) throw invalid(`the header ${name} was masked; fill it in or remove it`);
  }
}

function checkRequestLine(method: unknown, target: unknown): void {
  if (typeof method !== 'string' || !/^[A-Z][A-Z_-]*$/.test(method) || method === 'CONNECT')
    throw invalid('method must be in capitals, such as POST, and cannot be CONNECT');
  if (typeof target !== 'string' || !/^\/[!-~]*$/.test(target))
    throw invalid('target must be a path with its query, in which spaces and the like are percent-encoded');
  if (target.replace(/%2a/gi, '*').includes(MASK))
    throw invalid(`part of the URL was masked; in target, fill in or remove each ${MASK}`);
}

/** `json` is a `Replay`. @throws {GatewayError} */
export function orderFor(original: Original, json: string, address: string): ReplayOrder {
  const { id, heads } = original;
  const draft = draftOf(original);
  if (draft.refusal) throw invalid(`the request cannot be replayed: ${draft.refusal}`);
  const {
    method = draft.method,
    target = draft.target,
    headers = draft.headers,
    body: given,
    confirm,
  } = readEdits(json);
  checkRequestLine(method, target);
  checkHeaders(headers);
  if (given !== undefined && typeof given !== 'string') throw invalid('body must be text');
  const text = given === draft.body ? undefined : given;
  if (text?.includes(MASK)) throw invalid(`part of the body was masked; to edit it, fill in or remove each ${MASK}`);
  if (!SAFE_METHODS.includes(method) && confirm !== true)
    throw invalid(`a ${method} may change something; to send it again all the same, add "confirm": true`);

  const body = text === undefined ? (original.body?.start ?? '') : Buffer.from(text).toString('latin1');
  // An edited body is plain text, whatever the original's coding was.
  const kept = headers.filter(
    ([name]) => !FRAMING.test(name) && !(text !== undefined && /^content-encoding$/i.test(name)),
  );
  const length = body || headerValue(heads.headers, 'content-length') ? ['Content-Length', `${body.length}`] : [];
  const { host, http2, secure, forwarded } = heads;
  return {
    replayOf: id,
    originalTarget: heads.target,
    address,
    method,
    host,
    target,
    headers: ['Host', host, ...kept.flatMap(([name, value]) => [name, value.trim()]), ...length],
    body,
    http2,
    secure,
    forwarded,
  };
}
