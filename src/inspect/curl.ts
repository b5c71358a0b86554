// A captured request as a command for a POSIX shell. All of it was written by a client, and must stay data when pasted.
import { isUtf8 } from 'node:buffer';
import { hostnameOf, isLoopback } from '../base/address.js';
import { type Header, MASK } from '../model/request-record.js';
import { headerValue, isNamed, withoutHeaders } from '../wire/headers.js';
import { readable } from './bodies.js';
import type { StoredBody, StoredHeads } from './capture.js';
import { isWhole, type Original, pairsOf } from './replay.js';

/** curl works these out by itself. With `--compressed` it asks only for the codings that it can read. */
const LEFT_TO_CURL =
  /^(?:host|content-length|transfer-encoding|trailer|expect|accept-encoding|proxy-connection|http2-settings)$/i;
/** A terminal acts on control characters, and the others can hide or reorder what is shown. */
const UNFIT_TO_PASTE = /[^\P{Cc}\n]|[\p{Cf}\p{Zl}\p{Zp}]/u;

/** `bytes` has one character for each byte. Undefined if they cannot be pasted as they are. */
function quotedText(bytes: string): string | undefined {
  const buffer = Buffer.from(bytes, 'latin1');
  const text = buffer.toString();
  if (!isUtf8(buffer) || UNFIT_TO_PASTE.test(text)) return undefined;
  // In fish a backslash escapes even between single quotes, and could end them. Outside them, all shells read it alike.
  return `'${text.replace(/'|\\(?=['\\]|$)/g, (special) => `'\\${special}'`)}'`;
}

function quotedWord(bytes: string): string {
  const octal = (byte: string): string => `\\${byte.charCodeAt(0).toString(8).padStart(3, '0')}`;
  return quotedText(bytes) ?? `"$(printf '${bytes.replace(/[^\w :/.,=]/g, octal)}')"`;
}

/** An interactive zsh runs a comment as a command, so it may hold nothing that a shell would act on. */
function comment(text: string): string {
  return `# ${text.replace(/[^\w .,:*-]/g, '_')}\n`;
}

function notesOn({ heads, body }: Original, headers: Header[], user: string | undefined): string[] {
  const masked = [
    ...(heads.url.includes(MASK) ? ['the URL'] : []),
    ...new Set(headers.filter(([, value]) => value.includes(MASK)).map(([name]) => `the header ${name}`)),
    ...(body?.start.includes(MASK) ? ['the body'] : []),
  ];
  const hasToken = headers.some(([name]) => /^(?:authorization|slashgate-token)$/i.test(name));
  return [
    masked.length > 0 && `Credentials are masked. Fill in or remove ${MASK} in ${masked.join(', ')}.`,
    user !== undefined &&
      !hasToken &&
      'The user was signed in. Add a token of your own, in the header Slashgate-Token.',
    body && !isWhole(body) && 'The body was cut short. Put it into a file named request-body.',
  ].filter((note) => typeof note === 'string');
}

/** What comes before `curl`, and its argument. */
function bodyParts(body: StoredBody): [string, string] {
  // Unlike curl's own `@file`, the shell refuses to go on if the file is missing.
  if (!isWhole(body)) return ['', '--data-binary @- < request-body'];
  const text = quotedText(body.start);
  if (text) return ['', `--data-raw ${text}`];
  return [`printf %s '${Buffer.from(body.start, 'latin1').toString('base64')}' | base64 -d | `, '--data-binary @-'];
}

/** For a request that used the gateway as a forward proxy. */
function proxyOptions({ forwarded, host, target }: StoredHeads, gatewayUrl: string): string | undefined {
  if (!forwarded) return undefined;
  const proxy = `--proxy ${quotedWord(gatewayUrl)}`;
  if (forwarded.tunnelTo) return `${proxy} --proxytunnel`;
  // This client left TLS to the proxy, where curl would ask for a tunnel.
  return forwarded.urlScheme === 'https'
    ? `${proxy} --request-target ${quotedWord(`https://${host}${target}`)}`
    : proxy;
}

/** After `curl -H 'Host: shop.example'`, the URL alone would lead to another machine, or to another port of this one. */
function connectOption({ isDirect, isMounted, host }: StoredHeads, gatewayUrl: string): string | undefined {
  if (!isDirect || isMounted || !URL.canParse(gatewayUrl)) return undefined;
  const { host: ownHost, hostname, port, protocol } = new URL(gatewayUrl);
  const name = hostnameOf(host);
  const leadsHere = host === ownHost || (/:\d+$/.test(host) && (isLoopback(name) || name.endsWith('.localhost')));
  return leadsHere
    ? undefined
    : `--connect-to ${quotedWord(`::${hostname}:${port || (protocol === 'https:' ? 443 : 80)}`)}`;
}

/** A compressed body in which a field is masked is given as plain text, so that the field can be filled in. */
async function withMaskedBody(original: Original): Promise<Original> {
  const { heads, body } = original;
  const { bytes, isMasked, isWhole = false } = body ? await readable(body, heads.headers, false) : {};
  if (!bytes || !isMasked) return original;
  return {
    ...original,
    heads: { ...heads, headers: withoutHeaders(heads.headers, (name) => isNamed(name, 'content-encoding')) },
    body: { start: bytes.toString('latin1'), bytes: bytes.length, ended: isWhole },
  };
}

export async function curlFor(captured: Original, user: string | undefined, gatewayUrl: string): Promise<string> {
  const original = await withMaskedBody(captured);
  const { method, heads, body } = original;
  const has = (name: string): boolean => headerValue(heads.headers, name) !== undefined;
  const headers = pairsOf(heads.headers).filter(
    ([name]) => !LEFT_TO_CURL.test(name) && (heads.isUpgrade || !/^(?:connection|upgrade)$/i.test(name)),
  );
  if (!body && has('content-length')) headers.push(['Content-Length', '0']);
  // curl would add these, and a name without a value tells it not to.
  const unwanted = ['Accept', 'User-Agent', ...(body ? ['Content-Type'] : [])].filter(
    (name) => !has(name.toLowerCase()),
  );
  const [before, data] = body ? bodyParts(body) : ['', ''];
  const first = [
    'curl',
    method === 'HEAD' ? '--head' : (method !== 'GET' || body) && `-X ${quotedWord(method)}`,
    quotedWord(heads.url),
    proxyOptions(heads, gatewayUrl) ?? connectOption(heads, gatewayUrl),
    /[[\]{}]/.test(heads.url) && '--globoff',
    /\/\.\.?(?:[/?]|$)/.test(heads.url) && '--path-as-is',
    heads.http2 && heads.url.startsWith('http:') && '--http2-prior-knowledge',
    has('accept-encoding') && '--compressed',
  ];
  const lines = [
    before + first.filter(Boolean).join(' '),
    ...headers.map(([name, value]) => `-H ${quotedWord(value ? `${name}: ${value}` : `${name};`)}`),
    unwanted.map((name) => `-H '${name}:'`).join(' '),
    data,
  ];
  return `${notesOn(original, headers, user).map(comment).join('')}${lines.filter(Boolean).join(' \\\n  ')}\n`;
}
