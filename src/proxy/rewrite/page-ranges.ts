// A backend counts a range in its own bytes, and the client in the rewritten ones. So a page that is rewritten is served
// whole, whatever range was asked for, which RFC 9110 §14.2 allows. Only the reply shows whether a URL is such a page.
import type { ReplyHead } from '../../model/client.js';
import { type BackendRequest, isRepeatable } from '../../model/transport.js';
import { headerValue, lastValue, type RawHeaders, withoutHeaders } from '../../wire/headers.js';
import type { ProxyContext } from '../context.js';
import { isByteRange, isRewrittenPage, rewritesPages } from './page-filter.js';

const ASKS_FOR_RANGE = /^(?:if-)?range$/i;

/** Whether a reply with this status has to be shown to a `RangeCheck`. */
export function answersRange(status: number): boolean {
  return status === 206 || status === 416;
}

/** A 416 and a reply in several parts do not state the whole's type, and a 206 after `If-Range` need not. */
function hidesType({ status, headers }: ReplyHead, request: BackendRequest): boolean {
  const type = lastValue(headers, 'content-type');
  if (status === 416 || /^multipart\/(?:x-)?byteranges/i.test(type ?? '')) return true;
  return type === undefined && headerValue(request.headers, 'if-range') !== undefined;
}

/** Follows one request whose range may be of a page: it asks for the whole, and for the range again if that is no page. */
export class RangeCheck {
  readonly #context: ProxyContext;
  #askedFor: 'range' | 'whole' | 'rangeAgain' = 'range';
  #rangeHeaders: RawHeaders = [];

  constructor(context: ProxyContext) {
    this.#context = context;
  }

  /**
   * The request to send in place of passing this reply on, if any.
   * @throws if the reply is a range of a page, and the whole cannot be had.
   */
  nextRequest(head: ReplyHead): BackendRequest | undefined {
    const context = this.#context;
    const { request } = context;
    if (!rewritesPages(context)) return undefined;
    const isPartOfPage = isByteRange(head) && isRewrittenPage(head, context);
    const asksForBytes = /^bytes\b/i.test(headerValue(request.headers, 'range') ?? '');
    if (this.#askedFor === 'range' && asksForBytes && isRepeatable(request))
      return isPartOfPage || hidesType(head, request) ? this.#askForWhole(request) : undefined;
    if (isPartOfPage)
      throw new Error('it is a range of a page whose links are rewritten; ask for the whole, or set rewrite=headers');
    // An error says nothing about what the whole is.
    if (this.#askedFor !== 'whole' || head.status !== 200 || isRewrittenPage(head, context)) return undefined;
    this.#askedFor = 'rangeAgain';
    return { ...request, headers: [...request.headers, ...this.#rangeHeaders] };
  }

  #askForWhole(request: BackendRequest): BackendRequest {
    this.#askedFor = 'whole';
    this.#rangeHeaders = withoutHeaders(request.headers, (name) => !ASKS_FOR_RANGE.test(name));
    return { ...request, headers: withoutHeaders(request.headers, (name) => ASKS_FOR_RANGE.test(name)) };
  }
}
