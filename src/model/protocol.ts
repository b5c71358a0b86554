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
