import { addressOf, type HostPort, isHost, parseSocket } from '../../base/address.js';
import { quoted } from '../../base/text.js';
import { located, readAll } from '../../model/errors.js';
import { type Assignment, partsOf } from '../../model/inputs.js';
import { type Protocol, protocolNamed } from '../../model/protocol.js';
import { DNS_LABEL, keyOf, LABEL_RULE } from '../../model/service.js';
import { type Settings, settingNamed } from '../../model/settings.js';
import type { Named, ServiceObject, Subset } from '../manifests/objects.js';
import { parseSetting, pemReader, type ReadPem } from '../manifests/settings.js';

/** A `--service`, in the terms of a Service and its slices. */
export interface FlagService {
  service: ServiceObject;
  subsets: Subset[];
}

/** An `--endpoint`. */
export interface EndpointFlag extends Named {
  /** The service's port: a name, a number, or empty. */
  port: string;
  addresses: HostPort[];
  /** The flag, as messages name it. */
  place: string;
}

/** Shown as the port of a Unix socket, which has none. */
const SOCKET_PORT = 80;

function label(what: string, text: string): string {
  if (!DNS_LABEL.test(text)) throw new Error(`the ${what} ${quoted(text)} must be ${LABEL_RULE}`);
  return text;
}

/** The service that a flag is about. `form` says how the flag is written. */
function serviceOf({ service, value }: Assignment, form: string, fallback: string): Named {
  const [, namespace = fallback, name] = /^(?:([^/]*)\/)?([^/]*)$/.exec(service) ?? [];
  if (name === undefined || value === undefined) throw new Error(`write ${form}`);
  return { namespace: label('namespace', namespace), name: label('name', name) };
}

/** The flag as messages name it, without a URL's password or a header's value, which may be secrets. */
function placeOf(flag: string, { service, qualifier, value }: Assignment): string {
  const text = service + (qualifier === undefined ? '' : `:${qualifier}`) + (value === undefined ? '' : `=${value}`);
  const shown = flag === '--set' ? text.replace(/(?<=-headers?=).*/s, '…') : text;
  return `${flag} ${quoted(shown.replace(/\/\/[^/]*@/g, '//…@'))}`;
}

/** A URL, a socket, or a port of this machine. */
function parseBackend(text: string): { host: string; port: number; protocol: Protocol | undefined } {
  if (/^\d+$/.test(text)) return parseBackend(`http://localhost:${text}`);
  const socket = parseSocket(text);
  if (socket) return { host: socket, port: SOCKET_PORT, protocol: undefined };
  const [, scheme, authority = '', rest] = /^([a-z][a-z\d]*):\/\/([^/?#\\]*)(.*)$/is.exec(text) ?? [];
  const protocol = protocolNamed(scheme);
  if (authority.includes('@')) throw new Error('a URL must not hold a user or password');
  if (!protocol)
    throw new Error(
      `${quoted(text)} must begin with http://, https://, h2c://, grpc://, grpcs:// or unix://, or be a port`,
    );
  if (rest !== '' && rest !== '/') {
    throw new Error(
      `${quoted(text)} has a path or query; give only scheme, host and port, and put the path in the request`,
    );
  }
  const url = URL.parse(`${protocol.scheme}://${authority}`);
  const address = url && addressOf(url);
  if (!address?.port || !isHost(address.host)) throw new Error(`${quoted(text)} has no valid host and port`);
  return { ...address, protocol };
}

function addService(services: Map<string, FlagService>, flag: Assignment, fallback: string): void {
  const form = '[NS/]NAME[:PORTNAME]=URL[,URL…], as in web=http://127.0.0.1:3000 or web=3000';
  const { namespace, name } = serviceOf(flag, form, fallback);
  const { qualifier = 'http' } = flag;
  if (/^\d+$/.test(label('port name', qualifier)))
    throw new Error(`the port name ${quoted(qualifier)} needs a letter; the number comes from the URL`);
  const backends = partsOf(flag.value, ',').map((text) => parseBackend(text.trim()));
  const { port } = backends[0] as (typeof backends)[number];
  const [protocol, ...others] = backends.flatMap((backend) => backend.protocol ?? []);
  if (others.some((other) => other.scheme !== protocol?.scheme || other.http2 !== protocol.http2)) {
    throw new Error('the URLs of one port must have the same scheme');
  }

  const key = keyOf({ namespace, name });
  const entry = services.get(key) ?? {
    service: { kind: 'Service', namespace, name, ports: [], sticky: false, settings: {} },
    subsets: [],
  };
  if (entry.service.ports.some((other) => other.name === qualifier)) {
    throw new Error(`the port ${quoted(qualifier)} is given twice; list its URLs in one flag, separated by commas`);
  }
  entry.service.ports.push({ name: qualifier, port, targetPort: port, protocol });
  for (const backend of backends) {
    const endpoints = [{ address: backend.host, condition: 'ready' as const, podName: undefined }];
    entry.subsets.push({ ports: [{ name: qualifier, port: backend.port, protocol }], endpoints });
  }
  services.set(key, entry);
}

/** Several flags for one name give it several ports. `namespace` is for those that name none. */
function parseServiceFlags(flags: readonly Assignment[], namespace: string): FlagService[] {
  const services = new Map<string, FlagService>();
  readAll(flags, (flag) => located(placeOf('--service', flag), () => addService(services, flag, namespace)));
  return [...services.values()];
}

/** `HOST:PORT`, a socket, or a port of this machine. */
function parseAddress(text: string): HostPort {
  const socket = parseSocket(text);
  if (socket) return { host: socket, port: SOCKET_PORT };
  if (text.includes('//'))
    throw new Error(
      'give HOST:PORT and no URL; the protocol is the appProtocol of the port, or the setting app-protocol',
    );
  const [, bracketed, plain, port] = /^(?:(?:\[([^\]]+)\]|([^:[\]]*)):)?(\d{1,5})$/.exec(text) ?? [];
  const host = (bracketed ?? (plain || 'localhost')).toLowerCase();
  if (!isHost(host) || !(Number(port) >= 1 && Number(port) <= 65535))
    throw new Error(`${quoted(text)} is not an address such as 127.0.0.1:3000, [::1]:3000 or unix:///run/app.sock`);
  return { host, port: Number(port) };
}

function parseEndpointFlags(flags: readonly Assignment[], fallback: string): EndpointFlag[] {
  return readAll(flags, (flag) => {
    const place = placeOf('--endpoint', flag);
    return located(place, () => {
      const form = '[NS/]NAME[:PORT]=HOST:PORT[,…], as in web=127.0.0.1:3000';
      const service = serviceOf(flag, form, fallback);
      const addresses = [...new Set(partsOf(flag.value, ',').map((text) => text.trim()))].map(parseAddress);
      return { ...service, port: flag.qualifier ?? '', addresses, place };
    });
  });
}

/** The settings from `--set`, by service key. */
function parseSetFlags(flags: readonly Assignment[], namespace: string, readPem: ReadPem): Map<string, Settings> {
  const overrides = new Map<string, Settings>();
  const inputs = new Map<string, unknown[]>();
  readAll(flags, (flag) =>
    located(placeOf('--set', flag), () => {
      const form = '[NS/]NAME:SETTING=VALUE, as in web:health-path=/healthz';
      const key = keyOf(serviceOf(flag, form, namespace));
      const { qualifier: name, value } = flag;
      if (name === undefined) throw new Error(`write ${form}`);
      const all = [...(inputs.get(`${key}:${name}`) ?? []), value].flat();
      inputs.set(`${key}:${name}`, all);
      const input = settingNamed(name)?.addsUp ? all : value;
      overrides.set(key, { ...overrides.get(key), ...parseSetting(name, input, readPem) });
    }),
  );
  return overrides;
}

/** Only what `--set` says of `hostnames`, for which no file is read. */
export function hostnamesInFlags(flags: readonly Assignment[], namespace: string): (Named & { settings: Settings })[] {
  const own = flags.filter(({ qualifier }) => qualifier === 'hostnames');
  return [...parseSetFlags(own, namespace, pemReader('.', new Set()))].map(([key, settings]) => {
    const [namespace = '', name = ''] = key.split('/');
    return { namespace, name, settings };
  });
}

export interface GivenFlags {
  namespace: string;
  serviceFlags: readonly Assignment[];
  endpointFlags: readonly Assignment[];
  setFlags: readonly Assignment[];
}

export interface ParsedFlags {
  flagServices: FlagService[];
  endpointFlags: EndpointFlag[];
  /** From `--set`, by service key. */
  overrides: Map<string, Settings>;
}

/** @throws {ConfigError} with the problems of all three flags. */
export function parseFlags(given: GivenFlags, readPem: ReadPem): ParsedFlags {
  const { namespace } = given;
  const parts = [
    () => ({ flagServices: parseServiceFlags(given.serviceFlags, namespace) }),
    () => ({ endpointFlags: parseEndpointFlags(given.endpointFlags, namespace) }),
    () => ({ overrides: parseSetFlags(given.setFlags, namespace, readPem) }),
  ];
  return Object.assign({}, ...readAll(parts, (parse) => parse()));
}
