// Finds the addresses in variables: in URLs, as `host:port`, as `host=… port=…`, and as a `…_HOST` with its `…_PORT`.
import type { Variables } from './environment.js';

/** A piece of a variable's value. */
export interface Span {
  variable: string;
  start: number;
  end: number;
}

/** Its span is the host, with the port if that follows at once. */
export interface Mention extends Span {
  host: string;
  /** As written, or implied by the URL's scheme. */
  port: number | undefined;
  /** A `host` has no room for a port after it. */
  form: 'url' | 'pair' | 'host';
  /** Where the port of a `host` stands, if no other host depends on it, so that it may be changed. */
  portAt?: Span | undefined;
}

const HOST = String.raw`[a-z\d][a-z\d.-]{0,253}`;
const ADDRESS = String.raw`${HOST}(?::\d{1,5})?`;
/** gRPC writes `dns:///host`. */
const SCHEME = String.raw`(?<![\w+.-])(?<scheme>[a-z][\w+.-]{0,30})://(?:(?<=dns://)/)?`;
/** An `@` after the end of a JSON string, or in one of JDBC's `;key=value`, is not the URL's. */
const USER = String.raw`(?:(?:(?!;\w+=)[^\s/?#"]){0,2000}@)?`;
const HOSTS = String.raw`(?<hosts>${ADDRESS}(?:,${ADDRESS}){0,99})(?![\w.@:-])`;
/** The path and query are matched so that no address is found in them. */
const IN_URL = String.raw`${SCHEME}${USER}(?:${HOSTS})?(?:[/?#][^\s,;"']*)?`;
/** Oracle writes `@//host:port`. */
const PAIR = String.raw`(?<=^|[\s,;=@("'[]|@//)(?<pair>${HOST}:\d{1,5})(?![^\s,;/)"'\]])`;
const ADDRESSES = new RegExp(`${IN_URL}|${PAIR}`, 'dgi');
const BARE_HOST = new RegExp(String.raw`(?<![^\s,;])${HOST}(?![^\s,;])`, 'gi');
const HOST_KEYWORD = new RegExp(String.raw`(?<=(?:^|[\s;:])(?:host|server)=)${HOST}(?![^\s;])`, 'gi');
const PORT_KEYWORD = /(?<=(?:^|[\s;])port=)\d{1,5}(?![^\s;])/gi;
/** Its group is the stem of the port's variable. `HOST` alone is where an app listens. */
const HOST_VARIABLE = /^(.+?)(?:HOST(?:NAME)?|ADDR(?:ESSE?)?|SERVER)S?$/;
/** These may hold any text, or a name that is compared and not dialled. */
const NO_ADDRESS =
  /(?:PASS|PASSWD|PASSWORD|TOKEN|ALLOWED.?HOSTS|ORIGINS|[._]V(?:IRTUAL.?)?HOST|AUDIENCES?|ISSUER(?:.?UR[IL])?)$/i;

const DEFAULT_PORTS = new Map(
  Object.entries({
    http: 80,
    ws: 80,
    https: 443,
    wss: 443,
    redis: 6379,
    rediss: 6379,
    postgres: 5432,
    postgresql: 5432,
    mysql: 3306,
    mysql2: 3306,
    mariadb: 3306,
    sqlserver: 1433,
    mongodb: 27_017,
    amqp: 5672,
    amqps: 5671,
    nats: 4222,
  }),
);

function spanOf(variable: string, { 0: text, index }: RegExpExecArray): Span {
  return { variable, start: index, end: index + text.length };
}

function inUrlsAndPairs(variable: string, value: string): Mention[] {
  return [...value.matchAll(ADDRESSES)].flatMap(({ groups, indices }) => {
    const { scheme = '', hosts, pair } = groups ?? {};
    // Such a URL names a DNS record, and may have no port.
    if (scheme.endsWith('+srv')) return [];
    let [next = 0] = indices?.groups?.hosts ?? indices?.groups?.pair ?? [];
    return ((hosts ?? pair)?.split(',') ?? []).flatMap((address): Mention | [] => {
      const [host = '', written] = address.split(':');
      const port = written ? Number(written) : DEFAULT_PORTS.get(scheme.toLowerCase().replace(/\+.*/, ''));
      const span = { variable, start: next, end: next + address.length };
      next = span.end + 1;
      // `s3://orders` is a bucket.
      return port === undefined && !host.includes('.') ? [] : { ...span, host, port, form: pair ? 'pair' : 'url' };
    });
  });
}

/** A connection string as libpq, PDO and ADO.NET have them. */
function inKeywords(variable: string, value: string): Mention[] {
  const [[host, ...others], [port]] = [[...value.matchAll(HOST_KEYWORD)], [...value.matchAll(PORT_KEYWORD)]];
  if (!host || others.length > 0) return [];
  const portAt = port && spanOf(variable, port);
  return [{ ...spanOf(variable, host), host: host[0], port: port && Number(port[0]), form: 'host', portAt }];
}

/** The stems of the variables that hold hosts, with the variable that holds the port of each. */
function portVariablesOf(variables: Variables): Map<string, { stem: string; portVariable: string | undefined }> {
  const numeric = new Map(
    [...variables].flatMap(([name, value]) => (/^\s*\d{1,5}\s*$/.test(value) ? [[name.toUpperCase(), name]] : [])),
  );
  return new Map(
    [...variables.keys()].flatMap((name) => {
      const [, stem] = (!NO_ADDRESS.test(name) && HOST_VARIABLE.exec(name.toUpperCase())) || [];
      return stem
        ? [[name, { stem, portVariable: numeric.get(`${stem}PORT`) ?? numeric.get(`${stem}PORT_NUMBER`) }]]
        : [];
    }),
  );
}

export function mentionsIn(variables: Variables): Mention[] {
  const hostVariables = portVariablesOf(variables);

  /** `DB_READ_HOST`, with no port of its own, most likely uses `DB_PORT` too. */
  function isShared(variable: string, stem: string): boolean {
    return [...hostVariables].some(
      ([name, other]) =>
        name !== variable && (other.stem === stem || (!other.portVariable && other.stem.startsWith(stem))),
    );
  }

  function inHostVariable(variable: string, value: string): Mention[] {
    const { stem, portVariable } = hostVariables.get(variable) ?? {};
    if (!stem) return [];
    const written = portVariable && variables.get(portVariable);
    // With a port elsewhere, even `http://web` is only a host.
    const [scheme = ''] = (written && /^\w+:\/\/(?=[\w.-]+$)/.exec(value)) || [];
    const hosts = [...(' '.repeat(scheme.length) + value.slice(scheme.length)).matchAll(BARE_HOST)];
    const mayMove = portVariable && written && hosts.length === 1 && !isShared(variable, stem);
    const portAt = mayMove ? { variable: portVariable, start: 0, end: written.length } : undefined;
    const port = written ? Number(written) : undefined;
    return hosts.map((host) => ({ ...spanOf(variable, host), host: host[0], port, form: 'host', portAt }));
  }

  return [...variables].flatMap(([variable, value]) => {
    if (NO_ADDRESS.test(variable)) return [];
    const bare = [...inHostVariable(variable, value), ...inKeywords(variable, value)];
    const starts = new Set(bare.map(({ start }) => start));
    return [...bare, ...inUrlsAndPairs(variable, value).filter(({ start }) => !starts.has(start))];
  });
}

export function replaceSpans(variables: Variables, texts: readonly [Span, string][]): void {
  for (const [{ variable, start, end }, text] of texts.toSorted(([a], [b]) => b.start - a.start)) {
    const value = variables.get(variable) ?? '';
    variables.set(variable, value.slice(0, start) + text + value.slice(end));
  }
}
