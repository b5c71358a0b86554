import { isHost } from '../../base/address.js';
import { quoted } from '../../base/text.js';
import { located } from '../../model/errors.js';
import { DNS_LABEL, keyOf, LABEL_RULE, type Protocol } from '../../model/service.js';
import type { Settings } from '../../model/settings.js';
import { type Named, protocolNamed, type ServiceObject, type Subset } from '../manifests/objects.js';
import { parseSetting, type ReadPem } from '../manifests/settings.js';

/** A `--service`, in the terms of a Service and its slices. */
export interface FlagService {
  service: ServiceObject;
  subsets: Subset[];
}

function label(what: string, text: string): string {
  if (!DNS_LABEL.test(text)) throw new Error(`the ${what} ${quoted(text)} must be ${LABEL_RULE}`);
  return text;
}

/** Splits `[NS/]NAME[:QUALIFIER]=VALUE`. */
function split(flag: string, form: string): Named & { qualifier: string | undefined; value: string } {
  const [, namespace = 'default', name, qualifier, value] =
    /^(?:([^/:=]*)\/)?([^/:=]*)(?::([^=]*))?=(.*)$/s.exec(flag) ?? [];
  if (name === undefined || value === undefined) throw new Error(`write ${form}`);
  return { namespace: label('namespace', namespace), name: label('name', name), qualifier, value };
}

function parseBackend(text: string): { host: string; port: number; protocol: Protocol } {
  const [, scheme, authority = '', rest] = /^([a-z][a-z\d]*):\/\/([^/?#\\]*)(.*)$/is.exec(text) ?? [];
  const protocol = protocolNamed(scheme);
  if (authority.includes('@')) throw new Error('a URL must not hold a user or password');
  if (!protocol) throw new Error(`${quoted(text)} must begin with http://, https://, h2c://, grpc:// or grpcs://`);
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

function addService(services: Map<string, FlagService>, flag: string): void {
  const {
    namespace,
    name,
    qualifier = 'http',
    value,
  } = split(flag, '[NS/]NAME[:PORTNAME]=URL[,URL…], as in web=http://127.0.0.1:3000');
  if (/^\d+$/.test(label('port name', qualifier)))
    throw new Error(`the port name ${quoted(qualifier)} needs a letter; the number comes from the URL`);
  const backends = value.split(',').map((text) => parseBackend(text.trim()));
  const { port, protocol } = backends[0] as (typeof backends)[number];
  if (backends.some((other) => other.protocol.scheme !== protocol.scheme || other.protocol.http2 !== protocol.http2)) {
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
      prefersIpv6: false,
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

/** Several flags for one name give it several ports. */
export function parseServiceFlags(flags: readonly string[]): FlagService[] {
  const services = new Map<string, FlagService>();
  for (const flag of flags)
    located(`--service ${quoted(flag.replace(/\/\/[^/]*@/g, '//…@'))}`, () => addService(services, flag));
  return [...services.values()];
}

/** The settings from `--set`, by service key. The last flag counts, but those that edit headers add up. */
export function parseSetFlags(flags: readonly string[], readPem: ReadPem): Map<string, Settings> {
  const overrides = new Map<string, Settings>();
  const headerLines = new Map<string, string>();
  for (const flag of flags) {
    // A header's value may be a secret.
    located(`--set ${quoted(flag.replace(/(?<=-headers?=).*/s, '…'))}`, () => {
      const form = '[NS/]NAME:SETTING=VALUE, as in web:health-path=/healthz';
      const parts = split(flag, form);
      if (parts.qualifier === undefined) throw new Error(`write ${form}`);
      const { qualifier: name } = parts;
      let { value } = parts;
      if (name === 'request-headers' || name === 'response-headers') {
        const key = `${keyOf(parts)}:${name}`;
        value = (headerLines.get(key) ?? '') + value;
        headerLines.set(key, `${value}\n`);
      }
      overrides.set(keyOf(parts), { ...overrides.get(keyOf(parts)), ...parseSetting(name, value, readPem) });
    });
  }
  return overrides;
}
