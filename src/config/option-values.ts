// Checks of the values that options take. Each returns the value as the gateway uses it, or throws.
import { isIP } from 'node:net';
import { type HostPort, hostnameOf, isDnsName, isHost, isLoopback, Networks } from '../base/address.js';
import { quoted } from '../base/text.js';
import { DNS_LABEL, LABEL_RULE } from '../model/service.js';
import { VALID_BASE } from '../url/hostname.js';

export function nonEmpty(text: string): string {
  if (text === '') throw new Error('must not be empty');
  return text;
}

export function cidr(text: string): string {
  new Networks([text]);
  return text;
}

export function hostName(text: string): string {
  if (!isHost(text)) throw new Error(`${quoted(text)} is not a host name or an IP address`);
  return text.toLowerCase();
}

/** `HOST:PORT`; `:PORT` for every interface; or a port alone, on loopback. */
export function listenAddress(text: string): HostPort {
  const [, bracketed, plain, port] = /^(?:(?:\[([^\]]+)\]|([^:[\]]*)):)?(\d{1,5})$/.exec(text) ?? [];
  const given = bracketed ?? plain ?? '127.0.0.1';
  const host = given === '' ? '0.0.0.0' : given === 'localhost' ? '127.0.0.1' : given;
  if (port === undefined || Number(port) > 65535 || !isIP(host)) {
    throw new Error(`${quoted(text)} is not an IP address and port, such as 127.0.0.1:8080, [::1]:8080 or :8080`);
  }
  return { host, port: Number(port) };
}

export function listenAddressOrOff(text: string): HostPort | undefined {
  return text === 'off' ? undefined : listenAddress(text);
}

export function publicUrl(text: string): string {
  const url = /^https?:\/\/[^?#@]+$/i.test(text) && URL.canParse(text) ? new URL(text) : undefined;
  if (!url || !VALID_BASE.test(url.pathname.replace(/\/+$/, ''))) {
    throw new Error(`${quoted(text)} is not a base URL such as https://example.com/gateway`);
  }
  return url.href.replace(/\/+$/, '');
}

/** Keeps the URL as typed, since a token's issuer must be exactly the same. */
export function issuerUrl(text: string): string {
  const url = /^https?:\/\/[^?#@\s]+$/.test(text) && URL.canParse(text) ? new URL(text) : undefined;
  if (!url || (url.protocol === 'http:' && !isLoopback(hostnameOf(url.host))))
    throw new Error(
      `${quoted(text)} is not a URL such as https://accounts.example.com; http:// is taken only for loopback`,
    );
  return text;
}

export function isRedisUrl(text: string): boolean {
  return /^rediss?:\/\//.test(text);
}

function isDecodable(text: string): boolean {
  try {
    return decodeURIComponent(text) !== '';
  } catch {
    return false;
  }
}

/** The error does not quote the URL, which may hold a password. */
export function sessionStore(text: string): string {
  if (!/^[a-z][a-z+]+:\/|^[\w.-]+:\d+$/i.test(text)) return nonEmpty(text);
  const url = isRedisUrl(text) && URL.canParse(text) ? new URL(text) : undefined;
  if (url?.hostname && /^\/?\d*$/.test(url.pathname) && !url.search && !url.hash && isDecodable(text)) return text;
  throw new Error(
    'must be a folder, memory, or redis[s]://[[USER]:PASSWORD@]HOST[:PORT][/DATABASE], with any / ? # or % in the password percent-encoded',
  );
}

export function nameAndValue(text: string): string {
  if (!/^[^=\s]+=/.test(text)) throw new Error(`${quoted(text)} is not NAME=VALUE`);
  return text;
}

export function domainName(text: string): string {
  const name = text.toLowerCase().replace(/^\*?\.|\.$/g, '');
  if (!isDnsName(name)) throw new Error(`${quoted(text)} is not a domain such as apps.example.com`);
  return name;
}

export function emailDomain(text: string): string {
  const name = text.toLowerCase().replace(/^@|\.$/g, '');
  if (!isDnsName(name)) throw new Error(`${quoted(text)} is not a domain such as example.com; name each one in full`);
  return name;
}

export function localUser(text: string): string {
  if (!/^(?:\*|[^\s:*-][^\s:*]*)$/.test(text)) throw new Error(`${quoted(text)} is not a user's name or id, or *`);
  return text;
}

export function pattern(text: string): string {
  new RegExp(text);
  return text;
}

export function namespaceName(text: string): string {
  if (!DNS_LABEL.test(text)) throw new Error(`${quoted(text)} must be ${LABEL_RULE}`);
  return text;
}
