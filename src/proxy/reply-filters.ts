import type { BodyWriter, ReplyHead } from '../model/client.js';
import { headerValue, removeHeader } from '../wire/headers.js';
import { endToEnd } from '../wire/hop-by-hop.js';
import type { ProxyContext } from './context.js';

/** Puts a writer of its own in front of `next`. */
export type BodyFilter = (next: BodyWriter) => BodyWriter;

/** Edits a backend's reply, a 1xx too: the head in place, and the body if it returns a filter for that. */
export type ReplyFilter = (head: ReplyHead, context: ProxyContext) => BodyFilter | undefined;

export function dropHopByHop(head: ReplyHead): undefined {
  if (head.status === 426) head.upgrade = headerValue(head.headers, 'upgrade');
  head.headers = endToEnd(head.headers);
  if (head.status < 200 || head.status === 204) removeHeader(head.headers, 'content-length');
}

/** Runs the filters on a head, and returns where its body is to go. The first filter is also the first to see that. */
export function applyFilters(filters: readonly ReplyFilter[], head: ReplyHead, context: ProxyContext): BodyWriter {
  let bodyFilters: BodyFilter[] | undefined;
  for (const filter of filters) {
    const bodyFilter = filter(head, context);
    if (bodyFilter) bodyFilters = [...(bodyFilters ?? []), bodyFilter];
  }
  return bodyFilters?.reduceRight<BodyWriter>((next, wrap) => wrap(next), context) ?? context;
}
