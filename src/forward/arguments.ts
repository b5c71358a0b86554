import { isIP } from 'node:net';
import { quoted } from '../base/text.js';
import { ConfigError, located } from '../model/errors.js';
import { DNS_LABEL } from '../model/service.js';
import { type Kind, POD, parseKind } from './kinds.js';

export interface PortPair {
  /** 0 for any free port. Undefined for the number of the remote port, which has a name. */
  local: number | undefined;
  remote: number | string;
}

export interface ForwardSpec {
  kind: Kind;
  name: string;
  /** Without any, all the TCP ports that the object declares. */
  ports: PortPair[];
  namespace?: string | undefined;
  context?: string | undefined;
  /** It was given on the command line. */
  isTyped?: boolean;
}

/** A forward as a config file or a program writes it. */
export interface WrittenForward {
  target: string;
  namespace?: string | undefined;
  context?: string | undefined;
  ports?: readonly (string | number)[] | undefined;
}

export interface ListenAddress {
  host: string;
  /** Set for the two addresses of "localhost", since a machine may lack one of them. */
  optional: boolean;
}

export function parsePortNumber(text: string, lowest: number): number {
  if (/^\d+$/.test(text) && Number(text) >= lowest && Number(text) <= 65535) return Number(text);
  throw new Error(`${quoted(text)} is not a port from ${lowest} to 65535`);
}

function parsePortPair(text: string): PortPair {
  const [, local, port] = /^(?:([^:]*):)?([\w-]+)$/.exec(text) ?? [];
  if (port === undefined) throw new Error('a port is written [LOCAL:]REMOTE, and an address goes in --address');
  const remote = /[a-z]/i.test(port) ? port : parsePortNumber(port, 1);
  if (local !== undefined) return { local: parsePortNumber(local || '0', 0), remote };
  return { local: typeof remote === 'number' ? remote : undefined, remote };
}

/** Reads `TYPE/NAME`, or a pod's bare name. */
export function parseObject(text: string, kinds?: readonly Kind[]): ForwardSpec {
  const slash = text.indexOf('/');
  const kind = slash < 0 ? POD : parseKind(text.slice(0, slash), kinds);
  const name = text.slice(slash + 1);
  if (!/^[a-z\d][a-z\d.-]*$/.test(name)) throw new Error(`${quoted(name)} is not the name of a ${kind.name}`);
  return { kind, name, ports: [] };
}

export function parseForward({ target, namespace, context, ports = [] }: WrittenForward): ForwardSpec {
  if (namespace !== undefined && !DNS_LABEL.test(namespace))
    throw new Error(`${quoted(namespace)} is not the name of a namespace`);
  return { ...parseObject(target), namespace, context, ports: ports.map((port) => parsePortPair(`${port}`)) };
}

/** Reads `TYPE/NAME [PORT…] [TYPE/NAME [PORT…]]…`. Only the first may be a pod's bare name, as a port has names too. */
export function parseForwards(args: readonly string[]): ForwardSpec[] {
  const specs: ForwardSpec[] = [];
  for (const arg of args) {
    const last = specs.at(-1);
    located(quoted(arg), () =>
      last && !arg.includes('/')
        ? last.ports.push(parsePortPair(arg))
        : specs.push({ ...parseObject(arg), isTyped: true }),
    );
  }
  return specs;
}

/** Each value is a list, with commas, of IP addresses and "localhost". */
export function parseAddresses(values: readonly string[]): ListenAddress[] {
  const names = values.flatMap((value) => value.split(','));
  const bad = names.find((name) => name !== 'localhost' && !isIP(name));
  if (bad !== undefined) throw new ConfigError(`--address: ${quoted(bad)} is neither an IP address nor "localhost"`);
  const hosts = new Set(names.flatMap((name) => (name === 'localhost' ? ['127.0.0.1', '::1'] : name)));
  // A port cannot be bound on all addresses and on one of them too.
  const isCovered = (host: string): boolean => {
    const all = isIP(host) === 6 ? '::' : '0.0.0.0';
    return host !== all && hosts.has(all);
  };
  return [...hosts].filter((host) => !isCovered(host)).map((host) => ({ host, optional: !names.includes(host) }));
}
