// How the values of a service's settings are read and shown.
import { hostnameOf, isHost } from '../base/address.js';
import { quoted } from '../base/text.js';
import type { RawHeaders } from '../wire/headers.js';
import { SIGN_IN_PATH } from './caller.js';
import { partsOf, type Texts } from './inputs.js';
import { isForwardingHeader, isIdentityHeader, plainName } from './own-headers.js';
import { type AppProtocols, PROTOCOL_NAMES, protocolNamed } from './protocol.js';
import { DNS_LABEL } from './service.js';

/** What `request-headers` or `response-headers` does. */
export interface HeaderEdits {
  /** The names that are set or removed, as `plainName` gives them. */
  replaced: string[];
  added: RawHeaders;
}

export function parseHealthPath(text: string): string {
  if (text === '' || /^https?:\/\//i.test(text)) throw new Error(`${quoted(text)} is not a path such as /healthz`);
  return text;
}

export function parseHostHeader(text: string): string {
  if (/^([\w.-]+|\[[\da-f:.]+\])(:\d+)?$/i.test(text) && isHost(hostnameOf(text))) return text;
  throw new Error(`${quoted(text)} is not client, backend or a host name`);
}

export function parseServerName(text: string): string {
  if (!isHost(text)) throw new Error(`${quoted(text)} is not a host name`);
  return text;
}

/** Gives the origin as a browser writes it in `Origin`. Apps and extensions have schemes of their own. */
export function parseOrigin(text: string): string {
  if (text === '*') return text;
  const url = /^[a-z][\w+.-]*:\/\/[^/?#@*]+\/?$/i.test(text) && URL.canParse(text) ? new URL(text) : undefined;
  if (!url) throw new Error(`${quoted(text)} is neither an origin such as https://app.example.com nor *`);
  return `${url.protocol}//${url.host}`;
}

export function parseHeaderName(text: string): string {
  if (!/^\w[\w.-]*$/.test(text)) throw new Error(`${quoted(text)} is not a header's name`);
  if (isForwardingHeader(text) || isIdentityHeader(text)) throw new Error(`${quoted(text)} is the gateway's own`);
  return text.toLowerCase();
}

export function parseCookieName(text: string): string {
  if (!/^(?:\*|[^\p{Cc};=*]+)$/u.test(text)) throw new Error(`${quoted(text)} is neither a cookie's name nor *`);
  return text;
}

/** A path with nothing that servers read in different ways: no escape, parameter, dot segment or doubled slash. */
const PLAIN_PATH = /^(?:\/(?!\.\.|\.(?:\/|$))[\w.~!$&'()+=:@-]+)*(?:\/\*?)?$/;

export function parsePublicPath(text: string): string {
  if (text === '' || !PLAIN_PATH.test(text))
    throw new Error(`${quoted(text)} is neither a plain path such as /manifest.json nor a prefix such as /hooks/*`);
  if (text.startsWith(SIGN_IN_PATH)) throw new Error(`${quoted(text)} is the gateway's own`);
  return text;
}

/** `NAME` or `PORT=NAME`. A browser reads a name whose last label is a number as an address. */
export function parseChosenName(text: string): string {
  const entry = text.toLowerCase().replace(/\.$/, '');
  const name = entry.replace(/^[a-z\d-]+=/, '');
  const isName = name.length <= 253 && name.split('.').every((label) => DNS_LABEL.test(label));
  if (isName && !/(?:^|\.)(?:\d+|0x[\da-f]*)$/.test(name)) return entry;
  throw new Error(`${quoted(text)} is neither a DNS name such as grafana.example.com nor PORT=NAME`);
}

/** `PROTOCOL` for every port, `PORT=PROTOCOL` for one, or several of those with commas. */
export function parseAppProtocols(input: Texts): AppProtocols {
  const entries = partsOf(input, ',').map((part) => {
    const [, port = '*', given = ''] = /^\s*(?:([a-z\d-]+)\s*[=:]\s*)?(.*?)\s*$/s.exec(part) ?? [];
    const name = protocolNamed(given)?.name;
    if (name) return [port, name];
    throw new Error(
      `${quoted(part)} is neither PROTOCOL nor PORT=PROTOCOL; the protocols are ${PROTOCOL_NAMES.join(', ')}`,
    );
  });
  return Object.fromEntries(entries);
}

export function showAppProtocols(protocols: AppProtocols): string {
  return Object.entries(protocols)
    .map(([port, protocol]) => (port === '*' ? protocol : `${port}=${protocol}`))
    .join(',');
}

const LINE = /^(?:-\s*([\w!#$%&'*+.^`|~-]+)|(\w[\w!#$%&'*+.^`|~-]*)[ \t]*:[ \t]*(.*))$/s;
const FRAMING =
  /^(?:connection|keep-alive|proxy-(?:connection|authenticate|authentication-info|authorization)|te|trailer|transfer-encoding|upgrade|http2-settings|expect|content-(?:length|encoding|range)|sec-websocket-.*)$/;
const SET_BY_GATEWAY =
  /^(?:forwarded|x-forwarded-(?:for|host|proto|prefix|uri)|x-request-id|max-forwards|slashgate-.*)$/;

function checkEditable(name: string, inRequests: boolean): void {
  const plain = plainName(name);
  if (plain === 'host') throw new Error('Host cannot be edited here; use the setting host');
  if (FRAMING.test(plain))
    throw new Error(`${quoted(name)} frames the message or belongs to one connection, so it cannot be edited`);
  if (inRequests && (SET_BY_GATEWAY.test(plain) || isIdentityHeader(name)))
    throw new Error(`${quoted(name)} is the gateway's own, so it cannot be edited`);
}

/** Reads lines of `Name: value` and `-Name`. No message quotes a value, which may be a secret. */
export function parseHeaderEdits(input: Texts, inRequests: boolean): HeaderEdits {
  const edits: HeaderEdits = { replaced: [], added: [] };
  for (const [i, line] of partsOf(input, '\n').entries()) {
    if (/^\s*(#|$)/.test(line)) continue;
    const [, removed, set, value = ''] = LINE.exec(line.trim()) ?? [];
    const name = removed ?? set;
    if (name === undefined) throw new Error(`line ${i + 1} is neither "Name: value" nor "-Name"`);
    checkEditable(name, inRequests);
    if (/[^\P{Cc}\t]/u.test(value)) throw new Error(`the value of ${quoted(name)} has a control character`);
    if (!edits.replaced.includes(plainName(name))) edits.replaced.push(plainName(name));
    // Headers travel as one character for each byte.
    if (set) edits.added.push(set, Buffer.from(value).toString('latin1'));
  }
  return edits;
}

/** Leaves out the values, which may be secrets. */
export function showHeaderEdits({ replaced, added }: HeaderEdits): string {
  const set = added.filter((_, i) => i % 2 === 0);
  const removed = replaced.filter((name) => !set.some((other) => plainName(other) === name));
  return [...set.map((name) => `${name}: …`), ...removed.map((name) => `-${name}`)].join(', ');
}
