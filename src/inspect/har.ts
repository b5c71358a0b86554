// Requests as an HTTP Archive: http://www.softwareishard.com/blog/har-12-spec/
import { STATUS_CODES } from 'node:http';
import { VERSION } from '../api/version.js';
import type { CapturedBody, Header, RequestRecord } from '../model/request-record.js';
import { splitQuery } from '../url/normalize.js';
import { readable } from './bodies.js';
import type { StoredRequest } from './inspector.js';
import { recordOf } from './record.js';

const UNKNOWN = -1;

function named(pairs: Iterable<Header>): { name: string; value: string }[] {
  return Array.from(pairs, ([name, value]) => ({ name, value }));
}

function valueIn(headers: Header[], lowerCaseName: string): string {
  return headers.find(([name]) => name.toLowerCase() === lowerCaseName)?.[1] ?? '';
}

/** The format has no way to say that a request's body is binary, and allows fields of one's own after an underscore. */
function postDataOf({ text, base64, note }: CapturedBody, headers: Header[]): object {
  const mimeType = valueIn(headers, 'content-type');
  const isPlain = text !== undefined && !valueIn(headers, 'content-encoding');
  return isPlain ? { mimeType, text, comment: note } : { mimeType, text: base64, _encoding: 'base64', comment: note };
}

/** `origin` is for a request that was not captured, of which only the path is known. */
function requestOf({ method, path, capture }: RequestRecord, origin: string): object {
  const {
    url = path.startsWith('/') ? origin + path : `http://${path}`,
    httpVersion = '',
    headers = [],
    body,
  } = capture?.request ?? {};
  return {
    method,
    url,
    httpVersion,
    cookies: [],
    headers: named(headers),
    queryString: named(new URLSearchParams(splitQuery(url)[1])),
    postData: body && postDataOf(body, headers),
    headersSize: UNKNOWN,
    bodySize: capture ? (body?.bytes ?? 0) : UNKNOWN,
  };
}

async function responseOf({ status, capture, sentBytes }: RequestRecord, stored: StoredRequest): Promise<object> {
  const { headers = [], body } = capture?.reply ?? {};
  const kept = stored.capture?.replyBody;
  const decoded = kept && (await readable(kept, headers.flat(), true)).bytes;
  const binary = body && { text: decoded?.toString('base64') ?? body.base64, encoding: 'base64' };
  return {
    status,
    statusText: STATUS_CODES[status] ?? '',
    httpVersion: capture?.request.httpVersion ?? '',
    cookies: [],
    headers: named(headers),
    content: {
      size: (body?.complete ? decoded?.length : undefined) ?? body?.bytes ?? sentBytes,
      mimeType: valueIn(headers, 'content-type'),
      ...(body?.text === undefined ? binary : { text: body.text }),
      comment: body?.note,
    },
    redirectURL: valueIn(headers, 'location'),
    headersSize: UNKNOWN,
    bodySize: body?.bytes ?? sentBytes,
  };
}

async function entryOf(stored: StoredRequest, origin: string): Promise<object> {
  const record = await recordOf(stored);
  const { id, time, durationMs, firstByteMs = durationMs, error, attempts, captured } = record;
  return {
    startedDateTime: time,
    time: durationMs,
    request: requestOf(record, origin),
    response: await responseOf(record, stored),
    cache: {},
    timings: { send: 0, wait: firstByteMs, receive: Math.round((durationMs - firstByteMs) * 100) / 100 },
    comment: [error, !captured && 'not captured, so the query, headers and bodies are missing']
      .filter(Boolean)
      .join('; '),
    _id: id,
    _attempts: attempts,
  };
}

/** In pieces, since a thousand requests with their bodies are too much to hold at once. */
export async function* harOf(
  requests: AsyncIterable<StoredRequest> | Iterable<StoredRequest>,
  origin: string,
): AsyncGenerator<string> {
  yield `{"log":{"version":"1.2","creator":${JSON.stringify({ name: 'slashgate', version: VERSION })},"entries":[`;
  let separator = '';
  for await (const stored of requests) {
    yield separator + JSON.stringify(await entryOf(stored, origin));
    separator = ',';
  }
  yield ']}}\n';
}
