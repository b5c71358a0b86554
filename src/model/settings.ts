import { formatDuration, formatRate, type Rate } from '../base/units.js';
import type { RawHeaders } from '../wire/headers.js';
import { plainName } from './own-headers.js';
import type { AppProtocols } from './protocol.js';

/** A PEM file. Its text travels with the service, so that the traffic path reads no files. */
export interface PemFile {
  path: string;
  pem: string;
}

/** What `request-headers` or `response-headers` does. */
export interface HeaderEdits {
  /** The names that are set or removed, as `plainName` gives them. */
  replaced: string[];
  added: RawHeaders;
}

/** The settings that take the place of a flag. Times are in milliseconds, and 0 is no limit. */
export interface Limits {
  'connect-timeout': number;
  'first-byte-timeout': number;
  'idle-timeout': number;
  'max-requests': number;
}

/** A service's settings, under the names that annotations and `--set` use. */
export interface Settings extends Partial<Limits> {
  'app-protocol'?: AppProtocols;
  browse?: 'prefix' | 'hostname';
  /** Origins as browsers write them, or `*`. */
  'cors-origins'?: string[];
  'forward-bearer'?: boolean;
  /** Cookies' names, or `*`. */
  'forward-cookies'?: string[];
  /** In lower case. */
  'forward-headers'?: string[];
  'health-path'?: string;
  /** `client`, `backend`, or the name to send. */
  host?: string;
  /** Each is `NAME` or `PORT=NAME`, in lower case. */
  hostnames?: string[];
  'identity-headers'?: boolean;
  'keep-prefix'?: boolean;
  'outlier-detection'?: boolean;
  /** Whole paths, and prefixes that end in `/*`. */
  'public-paths'?: string[];
  'rate-limit'?: Rate;
  'request-headers'?: HeaderEdits;
  'response-headers'?: HeaderEdits;
  rewrite?: 'all' | 'headers' | 'none';
  'tls-ca-file'?: PemFile;
  'tls-cert-file'?: PemFile;
  'tls-key-file'?: PemFile;
  'tls-server-name'?: string;
  'tls-skip-verify'?: boolean;
}

function showEdits({ replaced, added }: HeaderEdits): string {
  const set = added.filter((_, i) => i % 2 === 0);
  const removed = replaced.filter((name) => !set.some((other) => plainName(other) === name));
  return [...set.map((name) => `${name}: …`), ...removed.map((name) => `-${name}`)].join(', ');
}

function showSetting(name: string, value: NonNullable<Settings[keyof Settings]>): string {
  if (typeof value === 'number' && name.endsWith('-timeout')) return formatDuration(value);
  if (typeof value !== 'object' || Array.isArray(value)) return `${value}`;
  if (name === 'app-protocol')
    return Object.entries(value)
      .map(([port, protocol]) => (port === '*' ? protocol : `${port}=${protocol}`))
      .join(',');
  const other = value as PemFile | Rate | HeaderEdits;
  if ('path' in other) return other.path;
  return 'count' in other ? formatRate(other) : showEdits(other);
}

/** The settings as the user wrote them, but for what may be secret: the content of files, and the values of headers. */
export function showSettings(settings: Settings): Record<string, string> {
  return Object.fromEntries(Object.entries(settings).map(([name, value]) => [name, showSetting(name, value)]));
}

/** What `--set` gives goes on top. A protocol for one port leaves those of the others. */
export function withOverrides(own: Settings = {}, overrides: Settings = {}): Settings {
  const protocols = overrides['app-protocol'];
  const merged = protocols && !protocols['*'] && { 'app-protocol': { ...own['app-protocol'], ...protocols } };
  return { ...own, ...overrides, ...merged };
}

/** The name in the `host` setting, unless it is `client` or `backend`. */
export function fixedHost({ host }: Settings): string | undefined {
  return host === 'client' || host === 'backend' ? undefined : host;
}

/** The setting `hostnames`, taken apart. A port is as a route names it, and may be empty. */
export function chosenNamesIn({ hostnames = [] }: Settings): { chosen: string; port: string }[] {
  return hostnames.map((entry) => {
    const [chosen = '', port = ''] = entry.split('=').reverse();
    return { chosen, port };
  });
}

/** What a message calls a limit, so that it names the one to change. */
export function limitName(name: keyof Limits, isServicesOwn: boolean): string {
  if (isServicesOwn) return `the service's ${name}`;
  return name === 'max-requests' ? '--max-requests-per-service' : `--${name}`;
}
