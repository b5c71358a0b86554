import { type IncomingMessage, STATUS_CODES } from 'node:http';
import { quoted } from '../base/text.js';
import { GatewayError } from '../model/errors.js';
import { headerValue, type RawHeaders, tokensOf } from '../wire/headers.js';

const ABSOLUTE_FORM = /^https?:\/\/([^/?#]*)(.*)$/is;
const PLAIN_REASON = /^[\t -~]*$/;

export function headText(firstLine: string, headers: RawHeaders): string {
  let text = `${firstLine}\r\n`;
  for (let i = 0; i < headers.length; i += 2) text += `${headers[i]}: ${headers[i + 1]}\r\n`;
  return `${text}\r\n`;
}

/** undici reads the reason phrase as UTF-8, and Node writes it as latin1 and throws on controls. */
export function reasonPhrase(status: number, reason: string): string {
  if (PLAIN_REASON.test(reason)) return reason || (STATUS_CODES[status] ?? '');
  return /[\p{Cc}\ufffd]/u.test(reason) ? (STATUS_CODES[status] ?? '') : Buffer.from(reason).toString('latin1');
}

/** A whole reply for a connection that has no request to answer through, after which it closes. */
export function closingReply(error: GatewayError): string {
  const body = `${JSON.stringify(error.toStatus())}\n`;
  const headers = [
    'Content-Type',
    'application/json',
    'Content-Length',
    `${Buffer.byteLength(body)}`,
    'Connection',
    'close',
  ];
  return headText(`HTTP/1.1 ${error.code} ${STATUS_CODES[error.code]}`, headers) + body;
}

/** The host and the path. An absolute target's authority outranks `Host`: RFC 9112 §3.2.2. */
export function locate(request: IncomingMessage): { host: string; url: string } {
  const url = request.url ?? '';
  const absolute = url.startsWith('/') ? null : ABSOLUTE_FORM.exec(url);
  if (!absolute) return { host: request.headers.host ?? '', url };
  const [, host = '', rest = ''] = absolute;
  return { host, url: rest.startsWith('/') ? rest : `/${rest}` };
}

/** What RFC 9112 tells a server to refuse and Node's parser lets through. */
export function headProblem(request: IncomingMessage): GatewayError | undefined {
  const { host, expect, 'transfer-encoding': coding } = request.headers;
  if (request.httpVersionMajor !== 1)
    return new GatewayError('BadRequest', 'the request line must end in HTTP/1.1 or HTTP/1.0');
  const modern = request.httpVersionMinor > 0;
  if (host === undefined ? modern : host !== headerValue(request.rawHeaders, 'host')) {
    return new GatewayError('BadRequest', 'a request needs exactly one Host header');
  }
  if (coding !== undefined) {
    const codings = tokensOf(coding);
    if (!modern || codings.at(-1) !== 'chunked') {
      return new GatewayError(
        'BadRequest',
        `the length of a body in Transfer-Encoding ${quoted(coding)} cannot be known here`,
      );
    }
    if (codings.length > 1) {
      return new GatewayError(
        'NotImplemented',
        `Transfer-Encoding ${quoted(coding)} is not supported; use Content-Encoding`,
      );
    }
  }
  if (modern && expect !== undefined && expect.toLowerCase() !== '100-continue') {
    return new GatewayError('ExpectationFailed', `Expect ${quoted(expect)} is not supported; only 100-continue is`);
  }
  return undefined;
}
