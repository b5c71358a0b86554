import { hostnameOf } from '../base/address.js';
import { resolveDots, splitQuery } from './normalize.js';

/** Where a backend appears to its client. Mapping a URL back through it is the normalizer's inverse. */
export interface Mount {
  /** The path that the client put before the backend's, without a final slash. Empty under a hostname. */
  prefix: string;
  /** The scheme and the host, with any port, that the client used. */
  scheme: string;
  host: string;
  /** The hosts by which the backend may call itself, each with its port unless that is 80 or 443. */
  backendHosts: readonly string[];
  /** A prefix that another proxy, between this one and the backend, has put on its URLs. It is taken off first. */
  addedPrefix?: string | undefined;
}

// Browsers read a backslash as a slash, and drop tabs and line breaks wherever they stand.
const ABSOLUTE = /^(https?:)?[/\\]{2}([^/\\?#]*)(.*)$/is;
const DOT_SEGMENT = /[/\\](\.|%2e){1,2}(?=[/\\]|$)/i;
const IGNORED = /[\t\n\r]/g;
/** The usual link: from the root, with no dot segment and nothing that a browser would read in another way. */
const PLAIN_PATH = /^\/(?!\/)(?:[\w/~-]|(?<!\/)\.)*(?:[?#][!-~]*)?$/;
const SPACE = 0x20;

function sameHost(a: string, b: string): boolean {
  const plain = (host: string): string => host.toLowerCase().replace(/:(80|443)?$/, '');
  return plain(a) === plain(b);
}

/** The length of the prefix at the start of `path`, or -1. Apps that are told their prefix may escape its colons. */
function prefixLength(path: string, prefix: string): number {
  let length = prefix.length;
  if (!path.startsWith(prefix)) {
    if (!path.includes('%') && !prefix.includes('%')) return -1;
    const start = path.split('/', prefix.split('/').length).join('/');
    if (start.replace(/%3a/gi, ':') !== prefix.replace(/%3a/gi, ':')) return -1;
    length = start.length;
  }
  return length === path.length || path[length] === '/' ? length : -1;
}

function withoutAdded(url: string, { addedPrefix }: Mount): string {
  const length = addedPrefix ? prefixLength(url.slice(0, url.search(/[?#]|$/)), addedPrefix) : -1;
  return length < 0 ? url : `/${url.slice(length).replace(/^\//, '')}`;
}

/** Puts a root-relative URL under the prefix: never twice, and with no `..` left that could climb out. */
function underPrefix(url: string, prefix: string): string {
  const end = url.search(/[?#]|$/);
  const path = url.slice(0, end);
  const length = prefixLength(path, prefix);
  const own = length < 0 ? path : path.slice(length);
  // With no prefix before it, a second slash would turn the path into a host.
  const needsWork = DOT_SEGMENT.test(own) || (prefix === '' && /^[/\\]{2}/.test(own));
  const safe = needsWork ? `/${resolveDots(own.replaceAll('\\', '/'))}` : own;
  return (length < 0 ? prefix : path.slice(0, length)) + safe + url.slice(end);
}

/**
 * Maps a URL that a backend wrote to the one its client needs. Root-relative URLs, and absolute ones that name the
 * backend or the client's own host, go under the prefix. Relative URLs and other sites' are returned as they are.
 *
 * @example mapUrl('/login', { prefix: '/p', scheme: 'http', host: 'gateway', backendHosts: [] }) // '/p/login'
 */
export function mapUrl(url: string, mount: Mount): string {
  if (PLAIN_PATH.test(url) && !url.startsWith(mount.prefix) && !mount.addedPrefix) return mount.prefix + url;
  // Browsers drop spaces and control characters at both ends, so to them `/.. ` ends in a dot segment.
  let [start, end] = [0, url.length];
  while (start < end && url.charCodeAt(start) <= SPACE) start++;
  while (start < end && url.charCodeAt(end - 1) <= SPACE) end--;
  return url.slice(0, start) + mapTrimmed(url.slice(start, end), mount) + url.slice(end);
}

function mapTrimmed(url: string, mount: Mount): string {
  const compact = url.replace(IGNORED, '');
  const absolute = ABSOLUTE.exec(compact);
  if (!absolute) return /^[/\\]/.test(compact) ? underPrefix(withoutAdded(compact, mount), mount.prefix) : url;
  const [, scheme = '', host = '', rest = ''] = absolute;
  const path = underPrefix(withoutAdded(/^[/\\]/.test(rest) ? rest : `/${rest}`, mount), mount.prefix);
  // A backend that does not know of the TLS in front of it says http. One that says https means it.
  if (sameHost(host, mount.host)) return `${scheme && mount.scheme === 'https' ? 'https:' : scheme}//${host}${path}`;
  return mount.backendHosts.some((candidate) => sameHost(host, candidate)) ? path : url;
}

/** `5; url=/next`, as a header or in a `meta` tag: https://html.spec.whatwg.org/#shared-declarative-refresh-steps */
export function mapRefresh(value: string, mount: Mount): string {
  const [start] = /^\s*[\d.]+(?:\s*[;,]|\s)\s*(?:url\s*=\s*)?['"]?/i.exec(value) ?? [];
  if (start === undefined) return value;
  const quote = start.at(-1) === '"' || start.at(-1) === "'" ? value.indexOf(start.at(-1) as string, start.length) : -1;
  const end = quote < 0 ? value.length : quote;
  return start + mapUrl(value.slice(start.length, end), mount) + value.slice(end);
}

/**
 * `Service-Worker-Allowed`, the widest scope that the script at `scriptPath` may have. The browser resolves it and
 * compares paths as text, so whatever would not lie below the prefix becomes the prefix.
 */
export function mapWorkerScope(value: string, mount: Mount, scriptPath: string): string {
  if (mount.prefix === '') return value;
  const [scope, script] = [mapUrl(value, mount), `http://gateway${mount.prefix}${scriptPath}`];
  const path = URL.canParse(scope, script) ? new URL(scope, script).pathname : '';
  return path.startsWith(`${mount.prefix}/`) ? path : `${mount.prefix}/`;
}

/** The inverse of `mapUrl`: what follows the prefix in a URL that a client wrote. Undefined if it leads elsewhere. */
export function belowPrefix(url: string, { prefix, host }: Pick<Mount, 'prefix' | 'host'>): string | undefined {
  const [, , given = host, rest = url] = ABSOLUTE.exec(url) ?? [];
  const length = sameHost(given, host) && rest.startsWith('/') ? prefixLength(splitQuery(rest)[0], prefix) : -1;
  return length < 0 ? undefined : rest.slice(length);
}

/** The `Link` header of RFC 8288. Angle brackets inside a quoted parameter are text. */
export function mapLink(value: string, mount: Mount): string {
  return value.replace(/"(?:[^"\\]|\\.)*"?|<([^<>]*)>/g, (match, url?: string) =>
    url === undefined ? match : `<${mapUrl(url, mount)}>`,
  );
}

/** A URL runs to the next white space and may hold commas: https://html.spec.whatwg.org/#parsing-a-srcset-attribute */
export function mapSrcset(value: string, mount: Mount): string {
  return value.replace(/([^ \t\n\f\r,][^ \t\n\f\r]*)((?<!,)[^,]*)?/g, (_, url: string, descriptors = '') => {
    let end = url.length;
    while (url[end - 1] === ',') end--;
    return mapUrl(url.slice(0, end), mount) + url.slice(end) + descriptors;
  });
}

/** Moves a cookie's `Path` under the prefix, and drops a `Domain` that fits the backend but not the client's host. */
export function mapSetCookie(value: string, mount: Mount): string {
  // Browsers refuse such a cookie unless its path is `/`.
  if (/^__Host-/i.test(value)) return value;
  const [pair, ...attributes] = value.split(';');
  const mapped = attributes.flatMap((attribute) => {
    const [, start, name = '', setting = ''] = /^(\s*(path|domain)\s*=\s*)(.*)$/is.exec(attribute) ?? [];
    if (start === undefined) return [attribute];
    if (name.toLowerCase() === 'path')
      return [setting.startsWith('/') ? start + underPrefix(setting.trimEnd(), mount.prefix) : attribute];
    const domain = setting.trim().replace(/^\./, '').toLowerCase();
    const covers = (host: string): boolean => `.${hostnameOf(host)}`.endsWith(`.${domain}`);
    return mount.backendHosts.some(covers) && !covers(mount.host) ? [] : [attribute];
  });
  return [pair, ...mapped].join(';');
}
