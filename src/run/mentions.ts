// Finds the addresses in variables: in URLs, as `host:port`, in lists of those, and as a `…_HOST` with its `…_PORT`.
import type { Variables } from './environment.js';

export interface Mention {
  variable: string;
  /** Where the host, and any port after it, stand in the value. */
  start: number;
  end: number;
  host: string;
  /** As written, or implied by the URL's scheme or the port's variable. */
  port: number | undefined;
  form: 'url' | 'pair' | 'host';
  /** For a bare host that stands alone, the variable that says its port, or would. */
  portVariable?: string | undefined;
}

const HOST = '[a-z\\d][a-z\\d.-]{0,253}';
const ADDRESS = `${HOST}(?::\\d{1,5})?`;
/** gRPC writes `dns:///host`, and MongoDB several hosts. The rest is matched so that no address is found in it. */
const URL_PART = `(?<![\\w+.-])(?<scheme>[a-z][a-z\\d+.-]{0,30})://(?:(?<=dns://)/)?(?:[^\\s/?#]*@)?(?:(?<hosts>${ADDRESS}(?:,${ADDRESS}){0,99})(?![\\w.@:-]))?(?:[/?#][^\\s,;"']*)?`;
const PAIR_PART = `(?<![^\\s,;=@("'[])(?<pair>${HOST}:\\d{1,5})(?![^\\s,;/)"'\\]])`;
const ADDRESSES = new RegExp(`${URL_PART}|${PAIR_PART}`, 'dgi');
const BARE_HOST = new RegExp(`(?<![^\\s,;])${HOST}(?![^\\s,;])`, 'gi');
/** `HOST` alone is where an app listens. */
const HOST_VARIABLE = /^(.+?)(?:HOST(?:NAME)?|ADDR(?:ESS)?(?:E)?|SERVER)S?$/i;
/** These may hold any text, and a list of hosts that an app accepts is no address. */
const NO_ADDRESS = /(?:PASS|PASSWD|PASSWORD|TOKEN|ALLOWED_?HOSTS|ORIGINS)$/i;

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
    mariadb: 3306,
    mongodb: 27_017,
    amqp: 5672,
    amqps: 5671,
    nats: 4222,
  }),
);

function inValue(variable: string, value: string): Mention[] {
  return [...value.matchAll(ADDRESSES)].flatMap(({ groups, indices }) => {
    const { scheme = '', hosts, pair } = groups ?? {};
    // Such a URL names a DNS record, and may have no port.
    if (scheme.endsWith('+srv')) return [];
    let [start = 0] = indices?.groups?.hosts ?? indices?.groups?.pair ?? [];
    return ((hosts ?? pair)?.split(',') ?? []).map((address): Mention => {
      const [host = '', written] = address.split(':');
      const port = written ? Number(written) : DEFAULT_PORTS.get(scheme.toLowerCase().replace(/\+.*/, ''));
      const end = start + address.length;
      const mention: Mention = { variable, start, end, host, port, form: pair ? 'pair' : 'url' };
      start = end + 1;
      return mention;
    });
  });
}

function inHostVariable(variable: string, value: string, portVariables: Map<string, [string, string]>): Mention[] {
  const [, stem] = HOST_VARIABLE.exec(variable) ?? [];
  if (!stem) return [];
  const [portVariable, written] = portVariables.get(`${stem}PORT`.toUpperCase()) ?? [`${stem}PORT`, ''];
  const port = /^\s*\d{1,5}\s*$/.test(written) ? Number(written) : undefined;
  return [...value.matchAll(BARE_HOST)].map(({ 0: host, index }) => ({
    variable,
    start: index,
    end: index + host.length,
    host,
    port,
    form: 'host',
    portVariable: host === value.trim() ? portVariable : undefined,
  }));
}

export function mentionsIn(variables: Variables): Mention[] {
  const byUpperCase = new Map([...variables].map((entry) => [entry[0].toUpperCase(), entry]));
  return [...variables].flatMap(([variable, value]) => {
    if (NO_ADDRESS.test(variable)) return [];
    const written = inValue(variable, value);
    return written.length > 0 ? written : inHostVariable(variable, value, byUpperCase);
  });
}

/** Puts the texts in place of their mentions, which are in the order of `mentionsIn`. */
export function replaceMentions(variables: Variables, texts: readonly [Mention, string][]): void {
  for (const [{ variable, start, end }, text] of texts.toReversed()) {
    const value = variables.get(variable) ?? '';
    variables.set(variable, value.slice(0, start) + text + value.slice(end));
  }
}
