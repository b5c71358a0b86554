// The HTTP or SOCKS proxy on the way to an API server: which one to use, and how to get through it.

import { BlockList, isIP, type Socket } from 'node:net';
import { unescape as decodeEscapes } from 'node:querystring';
import { domainToASCII } from 'node:url';
import { Client } from 'undici';
import { addressOf, DEFAULT_PORTS } from '../base/address.js';
import { ConfigError } from '../model/errors.js';

function inRange(ip: string, range: string): boolean {
  const [base = '', bits] = range.split('/');
  const [family, allBits] = isIP(base) === 6 ? (['ipv6', 128] as const) : (['ipv4', 32] as const);
  if (!isIP(ip) || isIP(ip) !== isIP(base) || !/^\d+$/.test(bits ?? '0') || Number(bits) > allBits) return false;
  const list = new BlockList();
  list.addSubnet(base, Number(bits ?? allBits), family);
  return list.check(ip, family);
}

/** One entry of NO_PROXY, by Go's rules. The libraries for this follow curl's, and know no ranges. */
function exempts(entry: string, host: string, port: number): boolean {
  if (entry === '*') return true;
  if (entry.includes('/') || isIP(entry)) return inRange(host, entry);
  const [, name = entry, onlyPort] = /^\[?(.*?)\]?:(\d+)$/.exec(entry) ?? [];
  if (onlyPort && Number(onlyPort) !== port) return false;
  if (isIP(name) || isIP(host)) return inRange(host, name);
  const [, onlyBelow, given = ''] = /^(\*?\.)?(.*)$/s.exec(name) ?? [];
  const domain = domainToASCII(given);
  return domain !== '' && (host.endsWith(`.${domain}`) || (!onlyBelow && host === domain));
}

/** The message leaves out the URL, which may hold a password. */
function parseProxy(source: string, text: string): URL {
  const url = URL.parse(text);
  if (url?.hostname && url.protocol in DEFAULT_PORTS) return url;
  throw new ConfigError(`${source} is not an http://, https:// or socks5:// URL`);
}

/** The proxy on the way to `target`: the kubeconfig's, or else that of the environment. */
export function proxyFor(target: URL, proxyUrl?: string, env: NodeJS.ProcessEnv = process.env): URL | undefined {
  if (proxyUrl) return parseProxy('proxy-url', proxyUrl);
  const variable = target.protocol === 'https:' ? 'HTTPS_PROXY' : 'HTTP_PROXY';
  const proxy = env[variable] || env[variable.toLowerCase()];
  const { host, port } = addressOf(target);
  if (!proxy || host === 'localhost' || inRange(host, '127.0.0.0/8') || inRange(host, '::1')) return undefined;
  const exceptions = (env.NO_PROXY || env.no_proxy || '').split(',');
  if (exceptions.some((entry) => exempts(entry.trim(), host, port))) return undefined;
  return parseProxy(variable, proxy.includes('://') ? proxy : `http://${proxy}`);
}

export function basicAuthorization(username = '', password = ''): string {
  return `Basic ${Buffer.from(`${username}:${password}`).toString('base64')}`;
}

/** The user and password of a URL, as a header's value. */
export function authorizationIn({ username, password }: URL): string | undefined {
  return username || password ? basicAuthorization(decodeEscapes(username), decodeEscapes(password)) : undefined;
}

async function askSocks(socket: Socket, proxy: URL, target: URL): Promise<void> {
  const { SocksClient } = await import('socks');
  await SocksClient.createConnection({
    command: 'connect',
    existing_socket: socket,
    destination: addressOf(target),
    proxy: {
      ...addressOf(proxy),
      type: 5,
      userId: decodeEscapes(proxy.username),
      password: decodeEscapes(proxy.password),
    },
  });
}

async function askHttp(socket: Socket, proxy: URL, target: URL): Promise<void> {
  const authority = `${target.hostname}:${addressOf(target).port}`;
  const client = new Client(proxy.origin, { connect: (_, done) => queueMicrotask(() => done(null, socket)) });
  try {
    const headers = { host: authority, 'proxy-authorization': authorizationIn(proxy) };
    const { statusCode } = await client.connect({ path: authority, headers });
    if (statusCode !== 200) throw new Error(`it answered ${statusCode} to CONNECT ${authority}`);
  } finally {
    void client.destroy();
  }
}

/** Turns a connection to `proxy` into one to `target`. The proxy resolves the target's name. */
export function openTunnel(socket: Socket, proxy: URL, target: URL): Promise<void> {
  return proxy.protocol.startsWith('socks') ? askSocks(socket, proxy, target) : askHttp(socket, proxy, target);
}
