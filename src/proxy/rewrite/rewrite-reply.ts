import { hostnameOf, isLoopback, joinHostPort } from '../../base/address.js';
import type { Caller } from '../../model/caller.js';
import type { Client, ReplyWriter } from '../../model/client.js';
import type { Endpoint } from '../../table/endpoint.js';
import { type Mount, mapLink, mapRefresh, mapSetCookie, mapUrl } from '../../url/map-back.js';
import { editHeader, headerValue, type RawHeaders, removeHeader, tokensOf } from '../../wire/headers.js';
import { NameSet } from '../../wire/hop-by-hop.js';
import type { Plan } from '../plan.js';
import { CODINGS, offerOnlyReadable } from './codings.js';
import { HtmlReply } from './html-reply.js';
import { HtmlRewriter } from './html-rewriter.js';

const HEADER_MAPPERS: Record<string, (value: string, mount: Mount) => string> = {
  location: mapUrl,
  'content-location': mapUrl,
  refresh: mapRefresh,
  link: mapLink,
  'set-cookie': mapSetCookie,
};
const OF_INTEREST = new NameSet([...Object.keys(HEADER_MAPPERS), 'content-type']);
const HTML = /^(?:text\/html|application\/(xhtml)\+xml)\s*(?:;|$)/i;
const NEVER_A_PAGE = /^(script|style|image|font|audio|video|worker|manifest)$/;
/** True of the backend's bytes, and false of the rewritten ones. */
const ABOUT_THE_BYTES = ['content-length', 'accept-ranges', 'content-md5', 'digest', 'content-digest', 'repr-digest'];

function mountOf({ route, origin, request }: Plan, { spec, address, authority }: Endpoint): Mount {
  const sent = request.host || authority;
  const inCluster = ['', `.${route.namespace}`, `.${route.namespace}.svc`, `.${route.namespace}.svc.cluster.local`].map(
    (rest) => route.name + rest,
  );
  // Servers often join the name from `Host` to the port that they listen on.
  const names = [
    hostnameOf(sent),
    ...inCluster,
    ...(isLoopback(spec.host) ? ['localhost', '127.0.0.1', '::1', '0.0.0.0'] : []),
  ];
  const backendHosts = [sent, address, authority, ...names.map((name) => joinHostPort(name, spec.port))];
  return { prefix: origin.base + route.prefix, scheme: origin.scheme, host: origin.host, backendHosts };
}

function rewritesPages({ route, origin, destination }: Plan): boolean {
  return (destination.owner.settings.rewrite ?? 'all') === 'all' && (route.prefix !== '' || origin.base !== '');
}

/** Takes back what a head says about the backend's exact bytes. */
function dropLengthAndDigests(headers: RawHeaders): void {
  for (const stale of ABOUT_THE_BYTES) removeHeader(headers, stale);
  editHeader(headers, 'etag', (tag) => (tag.startsWith('W/') ? tag : `W/${tag}`));
}

/** Sees that a reply which may be a page comes in a coding that can be rewritten. */
export function prepareForPage(caller: Caller, plan: Plan): void {
  const { accept, range, 'accept-encoding': offered, 'sec-fetch-dest': use } = caller.headers;
  if (offered === undefined || range !== undefined || !rewritesPages(plan) || NEVER_A_PAGE.test(`${use}`)) return;
  if (accept === undefined || /html|\*\/\*|text\/\*/i.test(accept)) offerOnlyReadable(plan.request.headers);
}

/** Maps the URLs in a reply's headers, in place. Returns its `Content-Type`. */
export function rewriteHeaders(headers: RawHeaders, plan: Plan, endpoint: Endpoint): string | undefined {
  if (plan.destination.owner.settings.rewrite === 'none') return undefined;
  let mount: Mount | undefined;
  let type: string | undefined;
  for (let i = 0; i < headers.length; i += 2) {
    const name = OF_INTEREST.find(headers[i] as string);
    if (name === undefined) continue;
    const value = headers[i + 1] as string;
    if (name === 'content-type') {
      type = value;
      continue;
    }
    mount ??= mountOf(plan, endpoint);
    headers[i + 1] = HEADER_MAPPERS[name]?.(value, mount) ?? value;
  }
  return type;
}

/** Rewrites a reply's head in place, and returns where its body is to go: through the HTML filter, or straight on. */
export function rewriteReply(
  client: Client,
  status: number,
  headers: RawHeaders,
  plan: Plan,
  endpoint: Endpoint,
): ReplyWriter {
  const type = rewriteHeaders(headers, plan, endpoint);
  if (status === 304) {
    // The client's copy was rewritten if it holds the tag in its weak form.
    const tag = headerValue(headers, 'etag');
    if (tag && client.headers['if-none-match']?.includes(`W/${tag}`) && rewritesPages(plan))
      dropLengthAndDigests(headers);
    return client;
  }
  const html = type === undefined ? null : HTML.exec(type);
  if (!html || !rewritesPages(plan) || status === 204 || status === 206) return client;

  const [name = 'identity', ...stacked] = tokensOf(headerValue(headers, 'content-encoding'));
  const coding = CODINGS.get(name);
  const directives = tokensOf(`${headerValue(headers, 'cache-control')},${client.headers['cache-control']}`);
  const download = /^\s*attachment/i.test(headerValue(headers, 'content-disposition') ?? '');
  if ((!coding && name !== 'identity') || stacked.length > 0 || directives.includes('no-transform') || download)
    return client;

  dropLengthAndDigests(headers);
  return client.method === 'HEAD'
    ? client
    : new HtmlReply(client, new HtmlRewriter(mountOf(plan, endpoint), html[1] !== undefined), coding);
}
