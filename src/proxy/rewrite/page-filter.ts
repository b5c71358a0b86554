import type { ReplyHead } from '../../model/client.js';
import { editHeader, headerValue, lastValue, type RawHeaders, removeHeader, tokensOf } from '../../wire/headers.js';
import type { ProxyContext } from '../context.js';
import type { BodyFilter, ReplyFilter } from '../reply-filters.js';
import { clientOf } from '../request-places.js';
import { CodedPageWriter } from './coded-page-writer.js';
import { CODINGS } from './codings.js';
import { RequestMount } from './header-filter.js';
import { HtmlRewriter } from './html-rewriter.js';
import type { PageMemory } from './page-memory.js';
import { PageWriter } from './page-writer.js';

const HTML = /^(?:text\/html|application\/xhtml\+xml)\s*(?:;|$)/i;
const XHTML = /^application/i;
const NEVER_A_PAGE = /^(script|style|image|font|audio|video|worker|manifest)$/;
/** Headers that describe the backend's exact bytes, and so are wrong for the rewritten page. */
const STALE_AFTER_REWRITE = [
  'content-length',
  'accept-ranges',
  'content-md5',
  'digest',
  'content-digest',
  'repr-digest',
];

export function rewritesPages({ route, origin, destination, apiPrefix }: ProxyContext): boolean {
  if (apiPrefix) return true;
  return (destination.owner.settings.rewrite ?? 'all') === 'all' && (route.prefix !== '' || origin.base !== '');
}

/** Takes back what a head says about the backend's exact bytes. */
function dropLengthAndDigests(headers: RawHeaders): void {
  for (const stale of STALE_AFTER_REWRITE) removeHeader(headers, stale);
  editHeader(headers, 'etag', (tag) => (tag.startsWith('W/') ? tag : `W/${tag}`));
}

/** Whether the reply may be a page to rewrite, and so has to come in a coding that can be read here. */
export function mayAskForPage(context: ProxyContext): boolean {
  const { rawHeaders } = context.client;
  if (!rewritesPages(context)) return false;
  if (NEVER_A_PAGE.test(headerValue(rawHeaders, 'sec-fetch-dest') ?? '')) return false;
  return /html|\*\/\*|text\/\*/i.test(headerValue(rawHeaders, 'accept') ?? '*/*');
}

/** Some apps page through lists with a 206 and a unit of their own. Each such reply is a whole document. */
export function isByteRange({ status, headers }: ReplyHead): boolean {
  return status === 206 && /^bytes\b/i.test(headerValue(headers, 'content-range') ?? '');
}

/** Whether a body with these headers is HTML that can and may be changed. */
export function isRewrittenPage({ headers }: ReplyHead, { client, apiPrefix }: ProxyContext): boolean {
  const type = lastValue(headers, 'content-type') ?? '';
  if (!HTML.test(type)) return false;
  const [coding = 'identity', ...stacked] = tokensOf(headerValue(headers, 'content-encoding'));
  if (stacked.length > 0 || !(CODINGS.has(coding) || coding === 'identity')) return false;
  // The API server changes `text/html` whatever its headers say, and what it has put in must come out again.
  if (apiPrefix && !XHTML.test(type)) return true;
  const directives = [headers, client.rawHeaders].flatMap((side) => tokensOf(headerValue(side, 'cache-control')));
  const isDownload = /^\s*attachment/i.test(headerValue(headers, 'content-disposition') ?? '');
  return !directives.includes('no-transform') && !isDownload;
}

/** The reply filter that maps the URLs in HTML back under the prefix. `page-ranges.ts` keeps parts of pages away. */
export function pageFilter(memory: PageMemory): ReplyFilter {
  return (head, context) => rewritePage(head, context, memory);
}

function rewritePage(head: ReplyHead, context: ProxyContext, memory: PageMemory): BodyFilter | undefined {
  const { status, headers } = head;
  if (status < 200 || status === 204 || !rewritesPages(context)) return undefined;
  const { client } = context;
  if (status === 304) {
    // The client's copy was rewritten if it holds the tag in its weak form.
    const tag = headerValue(headers, 'etag');
    if (tag && headerValue(client.rawHeaders, 'if-none-match')?.includes(`W/${tag}`)) dropLengthAndDigests(headers);
    return undefined;
  }
  if (isByteRange(head) || !isRewrittenPage(head, context)) return undefined;

  dropLengthAndDigests(headers);
  if (client.method === 'HEAD') return undefined;
  const coding = CODINGS.get(tokensOf(headerValue(headers, 'content-encoding'))[0] ?? '');
  const rewriter = new HtmlRewriter(new RequestMount(context), XHTML.test(lastValue(headers, 'content-type') ?? ''));
  return (next) =>
    coding ? new CodedPageWriter(next, rewriter, coding, memory, clientOf(context)) : new PageWriter(next, rewriter);
}
