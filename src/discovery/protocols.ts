import type { Pod } from '../model/pod.js';
import { type AppProtocols, type Protocol, protocolOfPortName, protocolSetFor } from '../model/protocol.js';
import type { Service, ServicePort } from '../model/service.js';

const HTTP_PORT = 80;

function sharesTarget(port: ServicePort, other: ServicePort): boolean {
  if (port.endpoints.length === 0 || other.endpoints.length === 0) return port.targetPort === other.targetPort;
  const targets = new Set(port.endpoints.map(({ host, port: number }) => `${host} ${number}`));
  return other.endpoints.some(({ host, port: number }) => targets.has(`${host} ${number}`));
}

function leadsToHttp({ targetPort, endpoints }: ServicePort): boolean {
  return /^http(?:-|$)/.test(`${targetPort}`) || (endpoints[0]?.port ?? targetPort) === HTTP_PORT;
}

/** `app-protocol` outranks `appProtocol`, which outranks what a port's name suggests. */
export function withProtocols(service: Service, setting: AppProtocols | undefined, fromPortNames: boolean): Service {
  if (!setting && !fromPortNames) return service;
  const declared = service.ports.map((port) => ({ ...port, protocol: protocolSetFor(setting, port) ?? port.protocol }));
  const suggested = ({ name, protocol }: ServicePort): Protocol =>
    (fromPortNames && protocol.name === undefined && protocolOfPortName(name)) || protocol;
  const plain = declared.filter((port) => suggested(port).scheme === 'http');
  const ports = declared.map((port) => {
    const protocol = suggested(port);
    if (protocol === port.protocol) return port;
    // A balancer that ends TLS takes a port named https, and sends plain HTTP on to its target.
    const staysPlain =
      protocol.scheme === 'https' && (leadsToHttp(port) || plain.some((other) => sharesTarget(port, other)));
    return staysPlain ? port : { ...port, protocol };
  });
  return { ...service, ports };
}

/** Gives a pod's ports the protocols that their own names suggest. */
export function withPortProtocols(pod: Pod): Pod {
  if (!pod.ports.some(({ name }) => protocolOfPortName(name))) return pod;
  const ports = pod.ports.map((port) => {
    const suggested = protocolOfPortName(port.name);
    const isAlsoPlain = pod.ports.some((other) => other.port === port.port && !protocolOfPortName(other.name));
    return suggested && !isAlsoPlain ? { ...port, suggested } : port;
  });
  return { ...pod, ports };
}
