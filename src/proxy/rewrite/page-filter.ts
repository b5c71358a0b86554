import type { ReplyHead } from '../../model/client.js';
import { editHeader, headerValue, lastValue, type RawHeaders, removeHeader, tokensOf } from '../../wire/headers.js';
import type { ProxyContext } from '../context.js';
import type { BodyFilter } from '../reply-filters.js';
import { CODINGS } from './codings.js';
import { RequestMount } from './header-filter.js';
import { HtmlRewriter } from './html-rewriter.js';
import { CodedPageWriter, PageWriter } from './page-writer.js';

const HTML = /^(?:text\/html|application\/(xhtml)\+xml)\s*(?:;|$)/i;
const NEVER_A_PAGE = /^(script|style|image|font|audio|video|worker|manifest)$/;
/** True of the backend's bytes, and false of the rewritten ones. */
const STALE_AFTER_REWRITE = [
  'content-length',
  'accept-ranges',
  'content-md5',
  'digest',
  'content-digest',
  'repr-digest',
];

function rewritesPages({ route, origin, destination, apiPrefix }: ProxyContext): boolean {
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
  if (!rewritesPages(context) || headerValue(rawHeaders, 'range') !== undefined) return false;
  if (NEVER_A_PAGE.test(headerValue(rawHeaders, 'sec-fetch-dest') ?? '')) return false;
  return /html|\*\/\*|text\/\*/i.test(headerValue(rawHeaders, 'accept') ?? '*/*');
}

/** The reply filter that maps the URLs in HTML back under the prefix. */
export function rewritePage({ status, headers }: ReplyHead, context: ProxyContext): BodyFilter | undefined {
  if (status < 200 || status === 204 || status === 206 || !rewritesPages(context)) return undefined;
  const { client } = context;
  if (status === 304) {
    // The client's copy was rewritten if it holds the tag in its weak form.
    const tag = headerValue(headers, 'etag');
    if (tag && headerValue(client.rawHeaders, 'if-none-match')?.includes(`W/${tag}`)) dropLengthAndDigests(headers);
    return undefined;
  }
  const html = HTML.exec(lastValue(headers, 'content-type') ?? '');
  if (!html) return undefined;

  const [name = 'identity', ...stacked] = tokensOf(headerValue(headers, 'content-encoding'));
  const coding = CODINGS.get(name);
  const directives = [headers, client.rawHeaders].flatMap((side) => tokensOf(headerValue(side, 'cache-control')));
  const download = /^\s*attachment/i.test(headerValue(headers, 'content-disposition') ?? '');
  const readable = (coding !== undefined || name === 'identity') && stacked.length === 0;
  const isXhtml = html[1] !== undefined;
  // The API server heeds neither in `text/html`, and what it has put in must come out again.
  const keepsBytes = (directives.includes('no-transform') || download) && (isXhtml || !context.apiPrefix);
  if (!readable || keepsBytes) return undefined;

  dropLengthAndDigests(headers);
  if (client.method === 'HEAD') return undefined;
  const rewriter = new HtmlRewriter(new RequestMount(context), isXhtml);
  return (next) => (coding ? new CodedPageWriter(next, rewriter, coding) : new PageWriter(next, rewriter));
}
