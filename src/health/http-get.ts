import { addressOf, authorityOf, isSocket } from '../base/address.js';
import { quoted } from '../base/text.js';
import type { HttpGetAction } from '../model/probe.js';
import type { BackendRequest, Network, Peer } from '../model/transport.js';
import { declaredTarget, escapeHighBytes, normalizeTarget, splitQuery } from '../url/normalize.js';
import { headerValue, type RawHeaders, removeHeader } from '../wire/headers.js';
import { fetchReply } from './fetch-reply.js';

export const PROBE_AGENT = 'kube-probe/1.34';
export const HOOK_AGENT = 'kube-lifecycle/1.34';

const REDIRECTS = [301, 302, 303, 307, 308];
const MAX_REDIRECTS = 10;
/** What a gRPC server answers to anything else. */
const NOT_GRPC = 415;
/** The transport writes these itself, whatever a manifest says. */
const NOT_SENT = ['host', 'connection', 'content-length', 'transfer-encoding', 'keep-alive', 'upgrade', 'expect'];

export interface GetResult {
  status: number;
  /** Where a redirect that was not followed leads. */
  elsewhere?: string;
}

interface Hop {
  peer: Peer;
  request: BackendRequest;
  orHttp1?: boolean | undefined;
  samePortOnly?: boolean | undefined;
}

/** The one request builder, for probes and hooks alike. */
export function buildRequest(action: HttpGetAction, podHost: string, userAgent: string): Hop {
  const host = action.host ?? podHost;
  const headers: RawHeaders = action.headers.map((text) => Buffer.from(text).toString('latin1'));
  const authority = headerValue(headers, 'host')?.split(',', 1)[0] || authorityOf(host, action.port);
  for (const name of NOT_SENT) removeHeader(headers, name);
  for (const [name, fallback] of [
    ['Accept', '*/*'],
    ['User-Agent', userAgent],
  ] as const) {
    const given = headerValue(headers, name.toLowerCase());
    if (given === undefined) headers.unshift(name, fallback);
    else if (given === '') removeHeader(headers, name.toLowerCase());
  }
  const serverName = isSocket(host) ? undefined : action.host;
  const verify = Boolean(action.verifies && action.tls?.verify);
  const tls = action.scheme === 'https' ? { serverName, ...action.tls, verify } : undefined;
  return {
    peer: { host, otherHosts: action.otherHosts, port: action.port, tls, http2: action.http2 },
    request: { method: 'GET', target: declaredTarget(action.path), host: authority, headers },
    orHttp1: action.orHttp1,
    samePortOnly: action.samePortOnly,
  };
}

/** The next hop, or undefined if the redirect leaves the host name that was dialled. */
function follow({ peer, request }: Hop, location: string): Hop | undefined {
  const [reference = ''] = escapeHighBytes(location).split('#', 1);
  const absolute = /^(?:([a-z][a-z\d+.-]*):)?\/\/([^/?]*)(.*)$/is.exec(reference);
  if (!absolute) {
    if (/^[a-z][a-z\d+.-]*:/i.test(reference)) return undefined;
    const [path] = splitQuery(request.target);
    const folder = reference === '' || reference.startsWith('?') ? path : path.slice(0, path.lastIndexOf('/') + 1);
    return {
      peer,
      request: { ...request, target: normalizeTarget(reference.startsWith('/') ? reference : folder + reference) },
    };
  }
  const [, scheme = peer.tls ? 'https' : 'http', authority, rest = ''] = absolute;
  if (!/^https?$/i.test(scheme)) return undefined;
  const url = URL.parse(`${scheme}://${authority}`);
  if (!url) throw new Error(`the redirect to ${quoted(location)} is not a URL`);
  const { host, port } = addressOf(url);
  if (host !== (isSocket(peer.host) ? 'localhost' : peer.host.toLowerCase())) return undefined;
  const tls = url.protocol === 'https:' ? (peer.tls ?? { verify: false }) : undefined;
  return { peer: { ...peer, port, tls }, request: { ...request, host: url.host, target: normalizeTarget(rest) } };
}

export interface GetOptions {
  network: Network;
  signal: AbortSignal;
  /** For a probe that a caller chose: a redirect may then not open another port of the host. */
  samePortOnly?: boolean | undefined;
  /** For such a probe too: whether its caller may ask for the target of a redirect. */
  mayFollow?: ((target: string) => Promise<boolean>) | undefined;
  /** Called each time the request may have reached a backend. */
  onSent?: () => void;
}

async function getFollowing(first: Hop, options: GetOptions): Promise<GetResult> {
  let hop = first;
  for (let redirects = 1; ; redirects++) {
    const { status, headers } = await fetchReply(hop.peer, hop.request, options);
    const location = REDIRECTS.includes(status) ? headerValue(headers, 'location') : undefined;
    if (location === undefined) return { status };
    const next = follow(hop, location);
    const isAllowed = next && (!options.mayFollow || (await options.mayFollow(next.request.target)));
    // The query is left out, since it may hold a credential and this goes into events and logs.
    if (!isAllowed || ((options.samePortOnly || first.samePortOnly) && next.peer.port !== first.peer.port))
      return { status, elsewhere: splitQuery(location)[0] };
    if (redirects === MAX_REDIRECTS) throw new Error(`stopped after ${MAX_REDIRECTS} redirects`);
    hop = next;
  }
}

/** Sends the request and follows redirects on the same host name. Rejects if there is no whole reply. */
export async function httpGet(first: Hop, options: GetOptions): Promise<GetResult> {
  const outcome = getFollowing(first, options);
  if (!first.orHttp1) return outcome;
  const isDeclined = await outcome.then(
    ({ status }) => status === NOT_GRPC,
    () => !options.signal.aborted,
  );
  if (!isDeclined) return outcome;
  return getFollowing({ ...first, peer: { ...first.peer, http2: false } }, options).catch(() => outcome);
}
