import { quoted } from '../base/text.js';
import { type EndpointSpec, findPort, portsThereAre, type Service } from '../model/service.js';

/** One `--endpoint`, with its names resolved. */
export interface Redirect {
  /** The service's port: a name, a number, or empty. */
  port: string;
  endpoints: EndpointSpec[];
  /** Why an address gave no endpoint. */
  problems: string[];
}

/** Why an `--endpoint` fits none of a service's ports. */
export function noSuchPort(ports: readonly { name: string; port: number }[], asked: string): string {
  const problem = asked ? `the service has no port ${quoted(asked)}` : 'name a port, as in NAME:PORT=HOST:PORT';
  return `${problem}; ${portsThereAre(ports)}`;
}

/** The ports that are named get those endpoints and no others. The service keeps all else. */
export function withRedirects(service: Service, redirects: readonly Redirect[]): Service {
  const byPort = new Map(redirects.map((redirect) => [findPort(service.ports, redirect.port), redirect]));
  const ports = service.ports.map((port) => ({ ...port, endpoints: byPort.get(port)?.endpoints ?? port.endpoints }));
  const problems = [
    ...(service.ports.every((port) => byPort.has(port)) ? [] : service.problems),
    ...redirects.flatMap(({ port, problems: own }) =>
      findPort(service.ports, port) ? own : `--endpoint: ${noSuchPort(service.ports, port)}`,
    ),
  ];
  const { anyPort: _, ...declared } = service;
  return { ...declared, ports, problems };
}
