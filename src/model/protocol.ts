import type { Scheme } from './route.js';

/** How a port is spoken to when the URL names no scheme. */
export interface Protocol {
  scheme: Scheme;
  http2: boolean;
  /** As `appProtocol` calls it. Absent if nothing declares one, so that a request may decide. */
  name?: string;
}

/** The setting `app-protocol`: protocols' names by a port's name or number, and under `*` that of all other ports. */
export type AppProtocols = Record<string, string>;

export const UNDECLARED: Protocol = { scheme: 'http', http2: false };

const PROTOCOLS: Protocol[] = [
  { name: 'http', scheme: 'http', http2: false },
  { name: 'ws', scheme: 'http', http2: false },
  { name: 'https', scheme: 'https', http2: false },
  { name: 'wss', scheme: 'https', http2: false },
  { name: 'h2c', scheme: 'http', http2: true },
  { name: 'grpc', scheme: 'http', http2: true },
  { name: 'grpcs', scheme: 'https', http2: true },
];
export const PROTOCOL_NAMES = PROTOCOLS.map(({ name }) => name);

/** For an `appProtocol`, or the scheme of a `--service` URL. */
export function protocolNamed(given: string | null | undefined): Protocol | undefined {
  const wanted = given?.toLowerCase().replace(/^kubernetes\.io\//, '');
  return PROTOCOLS.find(({ name }) => name === wanted);
}

/** By Istio's convention. `grpc-web` is no gRPC: it is what browsers speak, over either version of HTTP. */
export function protocolOfPortName(portName: string): Protocol | undefined {
  const [, name] = /^(https|grpc(?!-web(?:-|$))|h2c|http2)(?:-|$)/.exec(portName) ?? [];
  return protocolNamed(name === 'http2' ? 'h2c' : name);
}

export function protocolSetFor(
  setting: AppProtocols | undefined,
  { name, port }: { name: string; port: number },
): Protocol | undefined {
  const key = setting && [name, `${port}`, '*'].find((candidate) => Object.hasOwn(setting, candidate));
  return key ? protocolNamed(setting[key]) : undefined;
}

/** A service's port, as far as it tells what is spoken there. */
export interface DeclaredPort {
  name: string;
  port: number;
  protocol?: Protocol | undefined;
  /** An `appProtocol` that is none of the gateway's. */
  otherProtocol?: string;
}

/** Servers that speak no HTTP, by their usual port, with the words that name them. */
const NOT_HTTP: Record<number, string> = {
  22: 'ssh',
  25: 'smtp',
  53: 'dns',
  389: 'ldap',
  587: 'smtp',
  636: 'ldaps',
  1433: 'mssql',
  1521: 'oracle',
  1883: 'mqtt',
  2181: 'zookeeper',
  3306: 'mysql mariadb',
  4222: 'nats',
  5432: 'postgres postgresql',
  5671: 'amqps',
  5672: 'amqp',
  6379: 'redis valkey',
  6432: 'pgbouncer',
  7687: 'bolt',
  9042: 'cql',
  9092: 'kafka',
  11211: 'memcache memcached',
  26379: 'sentinel',
  27017: 'mongo mongodb',
};
const NOT_HTTP_WORDS = new Set(Object.values(NOT_HTTP).flatMap((words) => words.split(' ')));
const HTTP_WORD = /^(?:https?\d?|grpc|web|ui|api|metrics|exporter|dashboard|console)$/;

/** A guess, for offering a link or a forward: by what is declared, then by the port's name, and last by its number. */
export function speaksHttp(port: DeclaredPort, setting: AppProtocols | undefined): boolean {
  if ((protocolSetFor(setting, port) ?? port.protocol)?.name) return true;
  const words = (port.otherProtocol ?? port.name).toLowerCase().split(/[-/]/);
  if (words.some((word) => HTTP_WORD.test(word))) return true;
  return !port.otherProtocol && !words.some((word) => NOT_HTTP_WORDS.has(word)) && !(port.port in NOT_HTTP);
}
