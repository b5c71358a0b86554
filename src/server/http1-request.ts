// Strict toward clients: what RFC 9112 calls invalid or ambiguous is refused. llhttp reads the headers, and this file
// the request line and what the headers mean together.
import { VALID_HOST } from '../base/address.js';
import { rememberLast } from '../base/caches.js';
import { escapeHighBytes, quoted } from '../base/text.js';
import { GatewayError, methodNotAllowed } from '../model/errors.js';
import type { Scheme } from '../model/route.js';
import { Framing } from '../wire/framing.js';
import { HeadReader } from '../wire/head-reader.js';
import { type RawHeaders, tokensOf } from '../wire/headers.js';
import { REQUEST_HEADERS, TooLarge, WireError } from '../wire/llhttp.js';
import { expectProblem, methodProblem, tunnelTargetProblem } from './refusals.js';

const LF = 0x0a;
const USUAL_LINE = /^[\w!#$%&'*+.^`|~-]+ [!-~]+ HTTP\/1\.[01]\r\n$/;
/** A later minor version is read as 1.1: https://www.rfc-editor.org/rfc/rfc9110#section-2.5 */
const VALID_LINE = /^[\w!#$%&'*+.^`|~-]+ [!-~\x80-\xff]+ HTTP\/1\.\d\r\n$/;
const NEVER_IN_A_LINE = /[^\r -~\x80-\xff]/;
const LINE_END_LENGTH = ' HTTP/1.1\r\n'.length;
const ABSOLUTE_FORM = /^(https?):\/\/([^/?#]+)(.*)$/is;

export interface RequestHead {
  method: string;
  /** Path and query, with the bytes beyond ASCII escaped. */
  url: string;
  host: string;
  urlScheme: Scheme | undefined;
  /** False for HTTP/1.0. */
  http11: boolean;
  headers: RawHeaders;
  framing: Framing;
  /** Why it is refused. Nothing after such a head is read. */
  problem: GatewayError | undefined;
}

function lineProblem(line: string): string {
  if (line.startsWith('\x16\x03')) return 'it looks like TLS, which this port does not speak; use http://';
  if (/ HTTP\/1\.\d\n$/.test(line)) return 'lines must end in CRLF';
  if (!/^[\w!#$%&'*+.^`|~-]+ /.test(line)) return 'it must begin with a method and a space';
  if (line.endsWith('\n') && !/ HTTP\/1\.\d\r\n$/.test(line))
    return 'the request line must end in HTTP/1.1 or HTTP/1.0';
  return 'the URL is missing, or holds a space or control character; percent-encode those';
}

const isValidHost = rememberLast((host) => VALID_HOST.test(host));

function badRequest(message: string): GatewayError {
  return new GatewayError('BadRequest', message);
}

function framingProblem({ http11, framing }: RequestHead): GatewayError | undefined {
  const { coding, length } = framing;
  if (length !== undefined && !Number.isSafeInteger(Number(length)))
    return badRequest('the Content-Length is too large');
  if (coding === undefined) return undefined;
  if (length !== undefined) return badRequest('a request may not have both Content-Length and Transfer-Encoding');
  if (http11 && framing.chunked) return undefined;
  const codings = tokensOf(coding);
  return http11 && codings.length > 1 && codings.indexOf('chunked') === codings.length - 1
    ? new GatewayError('NotImplemented', `Transfer-Encoding ${quoted(coding)} is not supported; use Content-Encoding`)
    : badRequest(`the length of a body in Transfer-Encoding ${quoted(coding)} cannot be known here`);
}

function headProblem(head: RequestHead): GatewayError | undefined {
  const { method, url, http11 } = head;
  const { host, expect } = head.framing;
  const miscased = methodProblem(method);
  if (miscased) return miscased;
  if (method === 'CONNECT') return methodNotAllowed('CONNECT is not supported: this is not a forward proxy');
  if (!url.startsWith('/') && (url !== '*' || method !== 'OPTIONS'))
    return badRequest('the URL must begin with a slash, http:// or https://');
  if (host === undefined ? http11 : host.includes(', ')) return badRequest('a request needs exactly one Host header');
  if (!isValidHost(head.host)) return badRequest(`${quoted(head.host)} is not a valid Host`);
  if (host !== undefined && host !== head.host && !VALID_HOST.test(host))
    return badRequest(`${quoted(host)} is not a valid Host`);
  return framingProblem(head) ?? (http11 ? expectProblem(expect) : undefined);
}

/** Many clients send no `Host` with it, and the target says the same. */
function connectProblem({ url, framing }: RequestHead): GatewayError | undefined {
  const hasBody = framing.coding !== undefined || Number(framing.length) > 0;
  return hasBody ? badRequest('a CONNECT may not have a body') : tunnelTargetProblem(url);
}

/** `line` is a request line that is known to be well-formed, with its CRLF. */
export function headOf(line: string, headers: RawHeaders, takesConnect = false): RequestHead {
  const space = line.indexOf(' ');
  const framing = new Framing(headers);
  const head: RequestHead = {
    method: line.slice(0, space),
    url: line.slice(space + 1, -LINE_END_LENGTH),
    host: framing.host ?? '',
    urlScheme: undefined,
    http11: line[line.length - 3] !== '0',
    headers,
    framing,
    problem: undefined,
  };
  if (takesConnect && head.method === 'CONNECT')
    return { ...head, host: head.url, url: '/', problem: connectProblem(head) };
  // An absolute target's authority outranks `Host`: https://www.rfc-editor.org/rfc/rfc9112#section-3.2.2
  const absolute = head.url.startsWith('/') ? null : ABSOLUTE_FORM.exec(head.url);
  if (absolute) {
    const [, scheme = '', host = '', rest = ''] = absolute;
    head.urlScheme = scheme.toLowerCase() as Scheme;
    head.host = host;
    head.url = rest.startsWith('/') ? rest : `/${rest}`;
  }
  head.problem = headProblem(head);
  return head;
}

/** Reads the heads of one connection's requests, from pieces of any size. */
export class RequestReader {
  /** The index after the head that `read` last returned. */
  end = 0;
  readonly #maxBytes: number;
  readonly #takesConnect: boolean;
  readonly #headers = new HeadReader(REQUEST_HEADERS);
  #line = '';
  #lineIsWhole = false;
  /** Of the request line, and of the empty lines that may come before it. */
  #lineBytes = 0;

  constructor(maxBytes: number, takesConnect = false) {
    this.#takesConnect = takesConnect;
    this.#maxBytes = maxBytes;
  }

  /** Part of a head has come. */
  get begun(): boolean {
    return this.#line !== '';
  }

  /**
   * Returns undefined if the head goes on in the next piece.
   * @throws {WireError}
   */
  read(bytes: Buffer, start: number): RequestHead | undefined {
    let at = start;
    while (!this.#lineIsWhole && at < bytes.length) at = this.#readLine(bytes, at);
    if (at === bytes.length) return undefined;
    this.end = this.#headers.read(bytes, at, this.#maxBytes - this.#lineBytes);
    if (this.end < 0) return undefined;
    const head = headOf(this.#line, this.#headers.headers, this.#takesConnect);
    this.#headers.forget();
    this.#line = '';
    this.#lineIsWhole = false;
    this.#lineBytes = 0;
    return head;
  }

  close(): void {
    this.#headers.close();
    this.#headers.forget();
    this.#line = '';
  }

  #readLine(bytes: Buffer, start: number): number {
    const lf = bytes.indexOf(LF, start);
    const end = lf < 0 ? bytes.length : lf + 1;
    const piece = bytes.toString('latin1', start, end);
    const line = this.#line + piece;
    this.#lineBytes += piece.length;
    if (this.#lineBytes > this.#maxBytes) throw new TooLarge('the request line is too large');
    if (lf < 0) {
      // Bytes that cannot be HTTP are refused at once, since their line may never end.
      if (NEVER_IN_A_LINE.test(piece)) throw new WireError(lineProblem(line));
      this.#line = line;
    } else if (line === '\r\n') {
      this.#line = '';
    } else {
      const usual = USUAL_LINE.test(line);
      if (!usual && !VALID_LINE.test(line)) throw new WireError(lineProblem(line));
      this.#line = usual ? line : escapeHighBytes(line);
      this.#lineIsWhole = true;
    }
    return end;
  }
}
