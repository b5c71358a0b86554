import { quoted } from '../base/text.js';
import { GatewayError } from '../model/errors.js';
import type { Route, Scheme } from '../model/route.js';
import { escapeHighBytes, splitQuery } from './normalize.js';

const SUBRESOURCE = /^(?:\/api\/v1)?\/namespaces\/([^/?]+)\/(services|pods)\/([^/?]+)\/(proxy|probe)(?=[/?]|$)/;
const OLD_SPELLING = /^(?:\/api\/v1)?\/proxy\/namespaces\/([^/?]+)\/(services|pods)\/([^/?]+)/;
const BROKEN_ESCAPE = /%(?![0-9a-fA-F]{2}).{0,2}/;
/** A port may have any number of zeros before it, and each link of a rewritten page would repeat them. */
const MAX_ID_LENGTH = 1024;
const ESCAPE_OR_HIGH_BYTE = /[%\x80-\xff]/;

/** Checks a client's path and query, and escapes its raw bytes. Escapes need not be UTF-8. */
export function checkedUrl(url: string): string {
  if (!ESCAPE_OR_HIGH_BYTE.test(url)) return url;
  const broken = BROKEN_ESCAPE.exec(splitQuery(url)[0]);
  if (broken) {
    throw new GatewayError('BadRequest', `invalid URL escape ${quoted(broken[0])}: write a percent sign as %25`);
  }
  return escapeHighBytes(url);
}

/** Its groups are the namespace, the kind, the ID and the action. */
function matchPrefix(url: string): RegExpExecArray | null {
  return SUBRESOURCE.exec(url) ?? OLD_SPELLING.exec(url);
}

function decoded(segment: string): string {
  if (!segment.includes('%')) return segment;
  return segment.replace(/%([0-9a-f]{2})/gi, (_, hex: string) => String.fromCharCode(Number.parseInt(hex, 16)));
}

/** Splits `[scheme:]name[:port]`. Undefined if it is not of that form. */
function parseId(id: string): Pick<Route, 'scheme' | 'name' | 'port'> | undefined {
  const first = id.indexOf(':');
  if (first < 0) return id ? { scheme: undefined, name: id, port: '' } : undefined;
  const second = id.indexOf(':', first + 1);
  if (second < 0)
    return first > 0 ? { scheme: undefined, name: id.slice(0, first), port: id.slice(first + 1) } : undefined;
  const scheme = id.slice(0, first);
  if (second === first + 1 || id.includes(':', second + 1) || !/^(https?)?$/.test(scheme)) return undefined;
  return {
    scheme: (scheme || undefined) as Scheme | undefined,
    name: id.slice(first + 1, second),
    port: id.slice(second + 1),
  };
}

/**
 * Reads the route from a request's raw path and query (`request.url`), before any normalizing, so that
 * no `..` can reach another service. Returns undefined for a URL that names no service or pod.
 *
 * @throws {GatewayError} a 400 for a malformed ID or a broken percent-escape.
 */
export function parseRoute(rawUrl: string): Route | undefined {
  const url = checkedUrl(rawUrl);
  const match = matchPrefix(url);
  if (!match) return undefined;
  const prefix = match[0];
  const kind = match[2] === 'pods' ? 'pods' : 'services';
  const id = decoded(match[3] as string);
  const parts = id.length > MAX_ID_LENGTH ? undefined : parseId(id);
  if (!parts) {
    const form = 'write NAME, NAME:PORT or SCHEME:NAME:PORT, where SCHEME is http or https';
    throw new GatewayError('BadRequest', `invalid ${kind.slice(0, -1)} request ${quoted(id)}: ${form}`);
  }
  return {
    action: match[4] === 'probe' ? 'probe' : 'proxy',
    kind,
    namespace: decoded(match[1] as string),
    id,
    scheme: parts.scheme,
    name: parts.name,
    port: parts.port,
    prefix,
    rest: url.slice(prefix.length),
  };
}

/**
 * For a request to a hostname, whose route is `whole`: the route of `path` if that begins with a prefix of the same service
 * or pod. An app that is set up for its prefix writes such URLs. `base` stood before the path.
 */
export function ownPrefixRoute(whole: Route, path: string, base: string): Route | undefined {
  const match = matchPrefix(path);
  if (!match || match[4] === 'probe' || match[2] !== whole.kind || decoded(match[1] as string) !== whole.namespace)
    return undefined;
  const route = parseId(decoded(match[3] as string))?.name === whole.name ? parseRoute(path) : undefined;
  return route && { ...route, prefix: base + route.prefix };
}

/** Whether a path, even a decoded one, begins as a service's or a pod's does. */
export function looksLikeRoute(path: string): boolean {
  return matchPrefix(path) !== null;
}

/** The prefix under which a path is proxied, if it is. */
export function prefixOf(path: string): string | undefined {
  const match = matchPrefix(path);
  return match?.[4] === 'probe' ? undefined : match?.[0];
}

/** The path under which a service or pod is proxied, without the final slash. */
export function proxyPrefix(kind: Route['kind'], namespace: string, id: string): string {
  return `/namespaces/${namespace}/${kind}/${id}/proxy`;
}
