// Every setting of a service, declared once. docs/architecture.md says how to add one.
import { formatDuration, formatRate, parseBoolean, parseChoice, parseCount, parseRate } from '../base/units.js';
import { type InputOf, msOrZero, partsOf, positiveMs, type Texts, textOf } from './inputs.js';
import * as values from './setting-values.js';

export type { HeaderEdits } from './setting-values.js';

/** A PEM file. Its text travels with the service, so that the traffic path reads no files. */
export interface PemFile {
  path: string;
  pem: string;
}

/** Reads a file that a setting names, or throws. */
export type ReadPem = (path: string) => PemFile;

interface Kind<Input, Value> {
  /** An annotation or a flag gives text, and a program gives `Input`. */
  read(input: Input, readPem: ReadPem): Value;
  /** For a value that `String` would not show as the user wrote it. */
  show?(value: Value): string;
  /** For shell completion. */
  choices?: readonly string[];
  /** Several `--set` flags add up. Otherwise the last one counts. */
  addsUp?: boolean;
  /** Leaving the setting out turns it off, so a program may give `false` for that. */
  offIfAbsent?: boolean;
}

export interface Setting<Input, Value> extends Kind<Input, Value> {
  /** Markdown, with links that are relative to docs/. */
  description: string;
  /** What holds without the setting, for the manual. The code that uses the setting applies it. */
  fallback?: string;
  /** A cluster's annotation may set it. Never for what could collect tokens, take a hostname or open an app to others. */
  inCluster?: boolean;
}

function setting<Input, Value>(
  kind: Kind<Input, Value>,
  description: string,
  more: Pick<Setting<Input, Value>, 'fallback' | 'inCluster' | 'offIfAbsent'> = {},
): Setting<Input, Value> {
  return { ...kind, description, ...more };
}

function text<Value>(parse: (text: string) => Value): Kind<string, Value> {
  return { read: (input) => parse(textOf(input)) };
}

function choice<const T extends string>(...choices: T[]): Kind<T, T> {
  return { read: (input) => parseChoice(textOf(input), choices), choices };
}

/** Items apart by commas or white space. An empty list is refused with the message of `parse`. */
function list(parse: (text: string) => string): Kind<Texts, string[]> {
  const read = (input: Texts): string[] => {
    const items = partsOf(input, /[\s,]+/).filter(Boolean);
    return [...new Set((items.length > 0 ? items : ['']).map(parse))];
  };
  return { read, offIfAbsent: true };
}

function headerEdits(inRequests: boolean): Kind<Texts, values.HeaderEdits> {
  const read = (input: Texts): values.HeaderEdits => values.parseHeaderEdits(input, inRequests);
  return { read, show: values.showHeaderEdits, addsUp: true, offIfAbsent: true };
}

const TOGGLE: Kind<boolean, boolean> = { read: (input) => parseBoolean(`${input}`), choices: ['true', 'false'] };
const COUNT: Kind<number, number> = { read: (input) => parseCount(textOf(input)) };
const DURATION = { read: positiveMs, show: formatDuration };
const DURATION_OR_ZERO = { read: msOrZero, show: formatDuration };
const PEM_FILE: Kind<string, PemFile> = {
  read: (input, readPem) => readPem(textOf(input)),
  show: ({ path }) => path,
  offIfAbsent: true,
};
const LIKE_THE_FLAG = { fallback: "the flag's", inCluster: true };

export const SETTINGS = {
  'app-protocol': setting(
    { read: values.parseAppProtocols, show: values.showAppProtocols, addsUp: true },
    '[how ports are spoken to](manifests.md#protocols): `PROTOCOL` for all, or `PORT=PROTOCOL`, separated by commas. The protocols are http, https, h2c, grpc and grpcs',
    { fallback: "the port's `appProtocol`", inCluster: true },
  ),
  browse: setting(
    choice('prefix', 'hostname'),
    "[where a browser runs its pages](web-apps.md#where-pages-run). `prefix` trusts them with the gateway's origin, which a mounted one shares with your app",
    { fallback: '`hostname` if the gateway holds credentials, else `prefix`', inCluster: true },
  ),
  'connect-timeout': setting(DURATION, 'as `--connect-timeout`', LIKE_THE_FLAG),
  'cors-origins': setting(
    list(values.parseOrigin),
    'origins whose pages [may call the service](policy.md#cors), separated by commas, or `*`',
  ),
  'first-byte-timeout': setting(DURATION_OR_ZERO, 'as `--first-byte-timeout`', LIKE_THE_FLAG),
  'forward-bearer': setting(TOGGLE, 'as `--forward-bearer-tokens`. When mounted, it passes on any `Authorization`', {
    fallback: "the flag's",
  }),
  'forward-cookies': setting(
    list(values.parseCookieName),
    'the names of the cookies that the backend [gets and may set](library.md#your-apps-credentials), or `*`',
    { fallback: '`*`, but none when mounted' },
  ),
  'forward-headers': setting(
    list(values.parseHeaderName),
    '[headers that only proxies may send](urls.md#headers), such as `X-Auth-User`, which this app takes from any client',
  ),
  'health-path': setting(text(values.parseHealthPath), 'a readiness probe for endpoints that have no pod manifest', {
    inCluster: true,
    offIfAbsent: true,
  }),
  host: setting(
    text(values.parseHostHeader),
    'the `Host` that the backend gets: `client`, `backend`, or a name. Left unset, it has [one exception](web-apps.md#where-pages-run)',
    { fallback: '`client`', inCluster: true },
  ),
  hostnames: setting(
    list(values.parseChosenName),
    '[further names for the service](web-apps.md#names-of-your-own): `NAME` or `PORT=NAME`, separated by commas. When mounted, it needs `--domain`',
  ),
  'identity-headers': setting(
    TOGGLE,
    'tell the backend [who the user is](policy.md#who-the-user-is), in `X-Remote-User` and `X-Remote-Group`',
    { fallback: '`false`' },
  ),
  'idle-timeout': setting(DURATION_OR_ZERO, 'as `--idle-timeout`', LIKE_THE_FLAG),
  inspect: setting(TOGGLE, '[capture](inspector.md) headers and bodies. `false` forbids that', {
    fallback: "the flag's",
  }),
  'keep-prefix': setting(TOGGLE, 'forward the prefix too, for an app that is configured with its base URL', {
    fallback: '`false`',
    inCluster: true,
  }),
  'max-requests': setting(COUNT, 'as `--max-requests-per-service`', LIKE_THE_FLAG),
  'outlier-detection': setting(TOGGLE, 'pass over an endpoint whose [requests keep failing](reliability.md#ejection)', {
    fallback: '`true`',
    inCluster: true,
  }),
  'public-paths': setting(
    list(values.parsePublicPath),
    '[paths that need no sign-in](policy.md#public-paths), such as `/manifest.json` or `/hooks/*`, separated by commas',
  ),
  'rate-limit': setting(
    { ...text(parseRate), show: formatRate },
    '[requests from each caller](policy.md#limits), such as `10/s`, `600/m` or `1000/h`',
    { inCluster: true, offIfAbsent: true },
  ),
  'request-headers': setting(
    headerEdits(true),
    '[headers to set or remove](policy.md#headers) in requests: `Name: value` sets, and `-Name` removes',
  ),
  'response-headers': setting(headerEdits(false), 'as `request-headers`, for replies'),
  rewrite: setting(
    choice('all', 'headers', 'none'),
    'what is mapped back under the prefix: `all`, `headers` or `none`',
    { fallback: '`all`', inCluster: true },
  ),
  'tls-ca-file': setting(PEM_FILE, "the CA that signed an `https` backend's certificate"),
  'tls-cert-file': setting(PEM_FILE, 'a client certificate to present'),
  'tls-key-file': setting(PEM_FILE, "the client certificate's key"),
  'tls-server-name': setting(text(values.parseServerName), 'the name to ask for and to verify', {
    fallback: "the endpoint's DNS name",
    inCluster: true,
    offIfAbsent: true,
  }),
  'tls-skip-verify': setting(TOGGLE, 'accept any certificate', { fallback: '`false`', inCluster: true }),
};

type Declared = typeof SETTINGS;
type Inputs = { [Name in keyof Declared]?: InputOf<Declared[Name]> };

/** A service's settings, under the names of their annotations. */
export interface ServiceSettings extends Inputs {}

/** A service's settings once read. Times are in milliseconds, and 0 is no limit. */
export type Settings = { [Name in keyof Declared]?: ReturnType<Declared[Name]['read']> };

/** The settings that take the place of a flag. */
export type Limits = Record<'connect-timeout' | 'first-byte-timeout' | 'idle-timeout' | 'max-requests', number>;

export const SETTING_NAMES = Object.keys(SETTINGS) as (keyof Settings)[];

export function settingNamed(name: string): Setting<unknown, unknown> | undefined {
  return Object.hasOwn(SETTINGS, name) ? SETTINGS[name as keyof Settings] : undefined;
}

/** The settings as the user wrote them, but for what may be secret: the content of files, and the values of headers. */
export function showSettings(settings: Settings): Record<string, string> {
  const shown = Object.entries(settings).map(([name, value]) => [name, (settingNamed(name)?.show ?? String)(value)]);
  return Object.fromEntries(shown);
}

/** `--set` outranks a service's own settings. A protocol for one port leaves those of the other ports. */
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

/** A limit's name for an error message: the setting or the flag, whichever the user has to change. */
export function limitName(name: keyof Limits, isServicesOwn: boolean): string {
  if (isServicesOwn) return `the service's ${name}`;
  return name === 'max-requests' ? '--max-requests-per-service' : `--${name}`;
}
