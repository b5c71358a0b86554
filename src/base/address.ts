import { BlockList, isIP } from 'node:net';
import { quoted } from './text.js';

export interface HostPort {
  host: string;
  port: number;
}

const SOCKET_SCHEME = 'unix://';
/** Node would silently truncate a longer socket path. */
const MAX_SOCKET_PATH_BYTES = process.platform === 'linux' ? 107 : 103;

/** A backend's host may be `unix://` and a path. Its port is then only a label. */
export function isSocket(host: string): boolean {
  return host.startsWith(SOCKET_SCHEME);
}

export function socketPathOf(host: string): string {
  return host.slice(SOCKET_SCHEME.length);
}

/** Undefined if the text is not meant as a Unix socket. */
export function parseSocket(text: string): string | undefined {
  const [, slashes, path] = /^unix:(?=[/.~])(\/\/)?(.*)$/is.exec(text) ?? [];
  if (path === undefined) return undefined;
  if (!/^\/\P{Cc}*[^/]$/u.test(path))
    throw new Error(
      `${quoted(text)} needs the socket's whole path${slashes ? ', so three slashes' : ''}, as in unix:///run/app.sock`,
    );
  if (Buffer.byteLength(path) > MAX_SOCKET_PATH_BYTES)
    throw new Error(`${quoted(text)} is too long: a socket's path has at most ${MAX_SOCKET_PATH_BYTES} bytes`);
  return SOCKET_SCHEME + path;
}

/** What a backend is sent as its own `Host`. */
export function authorityOf(host: string, port: number): string {
  return isSocket(host) ? 'localhost' : joinHostPort(host, port);
}

/** A host as part of a pod's name. */
export function asNamePart(host: string): string {
  return host.replace(/^unix:\/+/, '').replace(/[^\w.-]/g, '-');
}

export function joinHostPort(host: string, port: number | string): string {
  if (isSocket(host)) return host;
  return host.includes(':') ? `[${host}]:${port}` : `${host}:${port}`;
}

export const DEFAULT_PORTS: Record<string, number> = { 'http:': 80, 'https:': 443, 'socks5:': 1080, 'socks5h:': 1080 };

/** What to dial for a URL. */
export function addressOf({ hostname, port, protocol }: URL): HostPort {
  return { host: hostname.replace(/^\[|\]$/g, ''), port: Number(port || DEFAULT_PORTS[protocol]) };
}

/** The name in a `Host` header: lower case, without port, brackets or final dot. */
export function hostnameOf(host: string): string {
  if (host.startsWith('[')) return host.slice(1, host.indexOf(']')).toLowerCase();
  const colon = host.indexOf(':');
  const name = (colon < 0 ? host : host.slice(0, colon)).toLowerCase();
  return name.endsWith('.') ? name.slice(0, -1) : name;
}

/** A dual-stack socket reports IPv4 peers as `::ffff:a.b.c.d`. */
export function unmapped(address: string): string {
  return address.startsWith('::ffff:') && address.includes('.') ? address.slice(7) : address;
}

/** What limits count as one client: an IPv4 address, or the /64 of an IPv6 one, since a host may use any in it. */
export function clientNetwork(address: string): string {
  if (!address.includes(':')) return address;
  const [before = [], after = []] = address.split('::').map((part) => (part ? part.split(':') : []));
  const groups = [...before, ...Array<string>(Math.max(0, 8 - before.length - after.length)).fill('0'), ...after];
  return `${groups
    .slice(0, 4)
    .map((group) => Number.parseInt(group, 16).toString(16))
    .join(':')}::/64`;
}

/** Underscores are allowed because Compose's names have them. A numeric last label is a mistyped IP. */
export function isDnsName(name: string): boolean {
  return name.length <= 254 && /^\w[\w-]*(\.\w[\w-]*)*\.?$/.test(name) && !/(^|\.)\d+\.?$/.test(name);
}

export function isHost(host: string): boolean {
  return isDnsName(host) || isIP(host) !== 0;
}

/** A set of IP ranges. IPv4 ranges also match their IPv4-mapped IPv6 spelling. */
export class Networks {
  readonly #ranges = new BlockList();

  /** Each entry is a CIDR or a single address. */
  constructor(cidrs: readonly string[]) {
    for (const cidr of cidrs) {
      const [, address = '', bits] = /^([\da-fA-F:.]*)(?:\/(\d{1,3}))?$/.exec(cidr) ?? [];
      const [family, width] = address.includes(':') ? (['ipv6', 128] as const) : (['ipv4', 32] as const);
      try {
        this.#ranges.addSubnet(address, Number(bits ?? width), family);
      } catch {
        throw new Error(`${quoted(cidr)} is not an IP address or a CIDR`);
      }
    }
  }

  has(address: string): boolean {
    const family = isIP(address);
    return family !== 0 && this.#ranges.check(address, family === 6 ? 'ipv6' : 'ipv4');
  }
}

const LOOPBACK = new Networks(['127.0.0.0/8', '::1']);
const UNSPECIFIED = new Networks(['0.0.0.0', '::']);

/** What a user types for their own machine. Another loopback address may belong to another program on the same port. */
export const LOOPBACK_NAMES = ['localhost', '127.0.0.1', '::1'];

export function isLoopback(host: string): boolean {
  return host === 'localhost' || LOOPBACK.has(host);
}

export function isUnspecified(host: string): boolean {
  return UNSPECIFIED.has(host);
}

/** Idle time before TCP keep-alive starts asking whether the peer is still there. */
export const TCP_KEEP_ALIVE_MS = 30_000;

/** https://www.rfc-editor.org/rfc/rfc3986#section-3.2.2, less the characters and the lengths that no real host has. */
export const VALID_HOST = /^(?=.{0,300}$)(?:[\w.~%-]*|\[[\da-fA-F:.]+(?:%[\w.~%-]+)?\])(?::\d*)?$/;
