import { type HostPort, isHost, parseSocket } from '../../base/address.js';
import { quoted } from '../../base/text.js';
import { located, readAll } from '../../model/errors.js';
import { type Protocol, protocolNamed } from '../../model/protocol.js';
import { DNS_LABEL, keyOf, LABEL_RULE } from '../../model/service.js';
import type { Settings } from '../../model/settings.js';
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

/** A socket has no port, and this stands in where one is shown. */
const SOCKET_PORT = 80;

function label(what: string, text: string): string {
  if (!DNS_LABEL.test(text)) throw new Error(`the ${what} ${quoted(text)} must be ${LABEL_RULE}`);
  return text;
}

/** Splits `[NS/]NAME[:QUALIFIER]=VALUE`. */
function split(flag: string, form: string, fallback: string): Named & { qualifier: string | undefined; value: string } {
  const [, namespace = fallback, name, qualifier, value] =
    /^(?:([^/:=]*)\/)?([^/:=]*)(?::([^=]*))?=(.*)$/s.exec(flag) ?? [];
  if (name === undefined || value === undefined) throw new Error(`write ${form}`);
  return { namespace: label('namespace', namespace), name: label('name', name), qualifier, value };
}

function parseBackend(text: string): { host: string; port: number; protocol: Protocol | undefined } {
  const socket = parseSocket(text);
  if (socket) return { host: socket, port: SOCKET_PORT, protocol: undefined };
  const [, scheme, authority = '', rest] = /^([a-z][a-z\d]*):\/\/([^/?#\\]*)(.*)$/is.exec(text) ?? [];
  const protocol = protocolNamed(scheme);
  if (authority.includes('@')) throw new Error('a URL must not hold a user or password');
  if (!protocol)
    throw new Error(`${quoted(text)} must begin with http://, https://, h2c://, grpc://, grpcs:// or unix://`);
  if (rest !== '' && rest !== '/') {
    throw new Error(
      `${quoted(text)} has a path or query; give only scheme, host and port, and put the path in the request`,
    );
  }
  const origin = `${protocol.scheme}://${authority}`;
  const url = URL.canParse(origin) ? new URL(origin) : undefined;
  const host = url?.hostname.replace(/^\[|\]$/g, '') ?? '';
  if (!url || !isHost(host) || url.port === '0') throw new Error(`${quoted(text)} has no valid host and port`);
  return { host, port: Number(url.port || (protocol.scheme === 'https' ? 443 : 80)), protocol };
}

function addService(services: Map<string, FlagService>, flag: string, fallback: string): void {
  const {
    namespace,
    name,
    qualifier = 'http',
    value,
  } = split(flag, '[NS/]NAME[:PORTNAME]=URL[,URL…], as in web=http://127.0.0.1:3000', fallback);
  if (/^\d+$/.test(label('port name', qualifier)))
    throw new Error(`the port name ${quoted(qualifier)} needs a letter; the number comes from the URL`);
  const backends = value.split(',').map((text) => parseBackend(text.trim()));
  const { port } = backends[0] as (typeof backends)[number];
  const [protocol, ...others] = backends.flatMap((backend) => backend.protocol ?? []);
  if (others.some((other) => other.scheme !== protocol?.scheme || other.http2 !== protocol.http2)) {
    throw new Error('the URLs of one port must have the same scheme');
  }

  const key = keyOf({ namespace, name });
  const entry = services.get(key) ?? {
    service: {
      kind: 'Service',
      namespace,
      name,
      ports: [],
      selector: undefined,
      externalName: undefined,
      sticky: false,
      settings: {},
    },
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

function withoutPasswords(flag: string): string {
  return quoted(flag.replace(/\/\/[^/]*@/g, '//…@'));
}

/** Several flags for one name give it several ports. `namespace` is for those that name none. */
function parseServiceFlags(flags: readonly string[], namespace: string): FlagService[] {
  const services = new Map<string, FlagService>();
  readAll(flags, (flag) => located(`--service ${withoutPasswords(flag)}`, () => addService(services, flag, namespace)));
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

function parseEndpointFlags(flags: readonly string[], fallback: string): EndpointFlag[] {
  return readAll(flags, (flag) => {
    const place = `--endpoint ${withoutPasswords(flag)}`;
    return located(place, () => {
      const form = '[NS/]NAME[:PORT]=HOST:PORT[,…], as in web=127.0.0.1:3000';
      const { namespace, name, qualifier: port = '', value } = split(flag, form, fallback);
      const addresses = [...new Set(value.split(',').map((text) => text.trim()))].map(parseAddress);
      return { namespace, name, port, addresses, place };
    });
  });
}

/** The settings from `--set`, by service key. The last flag counts, but `app-protocol` and the header edits add up. */
function parseSetFlags(flags: readonly string[], namespace: string, readPem: ReadPem): Map<string, Settings> {
  const overrides = new Map<string, Settings>();
  const earlier = new Map<string, string>();
  readAll(flags, (flag) => {
    // A header's value may be a secret.
    located(`--set ${quoted(flag.replace(/(?<=-headers?=).*/s, '…'))}`, () => {
      const form = '[NS/]NAME:SETTING=VALUE, as in web:health-path=/healthz';
      const parts = split(flag, form, namespace);
      if (parts.qualifier === undefined) throw new Error(`write ${form}`);
      const { qualifier: name } = parts;
      let { value } = parts;
      if (name === 'request-headers' || name === 'response-headers' || name === 'app-protocol') {
        const key = `${keyOf(parts)}:${name}`;
        value = (earlier.get(key) ?? '') + value;
        earlier.set(key, value + (name === 'app-protocol' ? ',' : '\n'));
      }
      overrides.set(keyOf(parts), { ...overrides.get(keyOf(parts)), ...parseSetting(name, value, readPem) });
    });
  });
  return overrides;
}

/** Only what `--set` says of `hostnames`, for which no file is read. */
export function hostnamesInFlags(flags: readonly string[], namespace: string): (Named & { settings: Settings })[] {
  const own = flags.filter((flag) => /^[^=]*:hostnames=/.test(flag));
  return [...parseSetFlags(own, namespace, pemReader('.', new Set()))].map(([key, settings]) => {
    const [namespace = '', name = ''] = key.split('/');
    return { namespace, name, settings };
  });
}

export interface GivenFlags {
  namespace: string;
  serviceFlags: readonly string[];
  endpointFlags: readonly string[];
  setFlags: readonly string[];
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
