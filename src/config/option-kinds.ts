import { isIP } from 'node:net';
import { type HostPort, hostnameOf, isDnsName, isHost, isLoopback, Networks } from '../base/address.js';
import { messageOf } from '../base/errors.js';
import { quoted } from '../base/text.js';
import { parseBoolean, parseBytes, parseChoice, parseCount, parseDurationMs, parsePositiveMs } from '../base/units.js';
import { DNS_LABEL, LABEL_RULE } from '../model/service.js';
import { VALID_BASE } from '../url/hostname.js';
import type { Addresses, ServiceSettings } from './option-types.js';

/** One flag of `serve`, which is also an option of `startGateway` and a `SLASHGATE_…` variable. */
export interface Option<Input, Value> {
  /** What the value is called in `--help`. A switch has none. */
  placeholder: string | undefined;
  description: string;
  /** The default, as it would be typed. */
  fallback: string | undefined;
  repeatable: boolean;
  read: (input: Input | undefined) => Value;
}

type Parse<Value> = (text: string) => Value;

/** Values by the name before their `=`. */
type ByName<Value> = Readonly<Record<string, Value>>;

/** A program may give anything. */
function textOf(input: unknown): string {
  if (typeof input === 'string' || typeof input === 'number' || input instanceof URL) return `${input}`;
  const given = Array.isArray(input) ? 'an array' : typeof input === 'object' ? 'an object' : `a ${typeof input}`;
  throw new Error(`must be a string or a number, not ${typeof input === 'boolean' || input === null ? input : given}`);
}

export function single<Value, Input extends string | number = string>(
  placeholder: string,
  fallback: string,
  parse: Parse<Value>,
  description: string,
): Option<Input, Value> {
  return { placeholder, description, fallback, repeatable: false, read: (input) => parse(textOf(input ?? fallback)) };
}

/** `false` stands for `off`, which is how the flag says it. */
export function orOff<Input, Value>(option: Option<Input, Value>, off: NoInfer<Input>): Option<Input | false, Value> {
  return { ...option, read: (input) => option.read(input === false ? off : input) };
}

export function optional<Value>(
  placeholder: string,
  parse: Parse<Value>,
  description: string,
): Option<string | false, Value | undefined> {
  return {
    placeholder,
    description,
    fallback: undefined,
    repeatable: false,
    read: (input = false) => (input === false ? undefined : parse(textOf(input))),
  };
}

export function repeatable(
  placeholder: string,
  parse: Parse<string[]>,
  description: string,
): Option<string | readonly string[], string[]> {
  return {
    placeholder,
    description,
    fallback: undefined,
    repeatable: true,
    read: (input = []) => ((input as unknown) === false ? [] : [input].flat()).map(textOf).flatMap(parse),
  };
}

function isByName(input: unknown): input is ByName<never> {
  return typeof input === 'object' && !Array.isArray(input);
}

/** A repeatable `NAME=VALUE`, which a program may give as an object. `spell` writes one entry as flags. */
export function byName<Value>(
  placeholder: string,
  spell: (name: string, value: Value) => string[],
  description: string,
): Option<string | readonly string[] | ByName<Value>, string[]> {
  const option = repeatable(placeholder, (text) => [nonEmpty(text)], description);
  const flagsOf = (input: ByName<Value>): string[] =>
    Object.entries(input).flatMap(([name, value]) => (value === undefined ? [] : spell(name, value)));
  return { ...option, read: (input) => option.read(isByName(input) ? flagsOf(input) : (input as string[])) };
}

/** A number is a port of this machine, and `local` what goes before it. */
export function addressesAfter(local: string): (name: string, value: Addresses) => string[] {
  const spell = (address: unknown): string => (typeof address === 'number' ? local + address : textOf(address));
  return (name, value) => {
    try {
      return [`${name}=${[value].flat().map(spell).join(',')}`];
    } catch (error) {
      throw new Error(`${quoted(name)} ${messageOf(error)}`);
    }
  };
}

/** These settings are off by being left out. */
const OFF_IF_ABSENT =
  /^(?:cors-origins|forward-(?:cookies|headers)|health-path|hostnames|public-paths|rate-limit|(?:request|response)-headers|tls-\w+-(?:file|name))$/;

export function spellSettings(name: string, settings: ServiceSettings): string[] {
  if (!isByName(settings)) throw new Error(`${quoted(name)} must be an object, such as { 'health-path': '/healthz' }`);
  return Object.entries(settings as object).flatMap(([setting, value]) => {
    if (value === undefined || (value === false && OFF_IF_ABSENT.test(setting))) return [];
    const isTime = setting.endsWith('-timeout') && typeof value !== 'string';
    const text = isTime ? `${Number(value)}ms` : [value].flat().join(/^re.*-headers$/.test(setting) ? '\n' : ',');
    return `${name}:${setting}=${text}`;
  });
}

export function toggle(description: string, { on = false } = {}): Option<boolean, boolean> {
  return {
    placeholder: undefined,
    description,
    fallback: on ? 'true' : undefined,
    repeatable: false,
    read: (input = on) => parseBoolean(`${input}`),
  };
}

/** A number is milliseconds. */
export function duration(fallback: string, description: string): Option<string | number, number> {
  const option = single('DURATION', fallback, parsePositiveMs, description);
  return { ...option, read: (input) => option.read(typeof input === 'number' ? `${input}ms` : input) };
}

export function durationOrZero(fallback: string, description: string): Option<string | number | false, number> {
  const option = single('DURATION', fallback, parseDurationMs, description);
  return {
    ...option,
    read: (input) => option.read(typeof input === 'number' || input === false ? `${Number(input)}ms` : input),
  };
}

export function size(fallback: string, description: string, leastBytes = 1): Option<string | number, number> {
  const parse = (text: string): number => {
    if (parseBytes(text) < leastBytes) throw new Error(`must be at least ${leastBytes} bytes`);
    return parseBytes(text);
  };
  return single('SIZE', fallback, parse, description);
}

export function count(fallback: number, description: string, { zero = false } = {}): Option<string | number, number> {
  return single('N', `${fallback}`, (text) => (zero && text === '0' ? 0 : parseCount(text)), description);
}

export function choice<const T extends string>(choices: readonly [T, ...T[]], description: string): Option<T, T> {
  return single(choices.join('|'), choices[0], (text) => parseChoice(text, choices), description);
}

export function nonEmpty(text: string): string {
  if (text === '') throw new Error('must not be empty');
  return text;
}

export function commaSeparated(check: Parse<string>): Parse<string[]> {
  return (text) => text.split(',').map((part) => check(nonEmpty(part.trim())));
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

export function publicUrl(text: string): string {
  const url = /^https?:\/\/[^?#@]+$/i.test(text) && URL.canParse(text) ? new URL(text) : undefined;
  if (!url || !VALID_BASE.test(url.pathname.replace(/\/+$/, ''))) {
    throw new Error(`${quoted(text)} is not a base URL such as https://example.com/gateway`);
  }
  return url.href.replace(/\/+$/, '');
}

/** Kept as typed, since a token's issuer must be exactly the same. */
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

/** No message quotes a URL, which may hold a password. */
export function sessionStore(text: string): string {
  if (!/^[a-z][a-z+]+:\/|^[\w.-]+:\d+$/i.test(text)) return nonEmpty(text);
  const url = isRedisUrl(text) && URL.canParse(text) ? new URL(text) : undefined;
  if (url?.hostname && /^\/?\d*$/.test(url.pathname) && !url.search && !url.hash && isDecodable(text)) return text;
  throw new Error(
    'must be a folder, memory, or redis[s]://[[USER]:PASSWORD@]HOST[:PORT][/DATABASE], with any / ? # or % in the password percent-encoded',
  );
}

export function nameAndValue(text: string): string[] {
  if (!/^[^=\s]+=/.test(text)) throw new Error(`${quoted(text)} is not NAME=VALUE`);
  return [text];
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

const MAX_WORKERS = 256;

export function parseWorkers(text: string): number {
  if (parseCount(text) > MAX_WORKERS) throw new Error(`must be auto, or at most ${MAX_WORKERS}`);
  return Number(text);
}
