import { type AppProtocols, protocolOfPortName, protocolSetFor } from '../model/protocol.js';
import type { Service } from '../model/service.js';

/** `app-protocol` outranks `appProtocol`, which outranks what a port's name suggests. */
export function withProtocols(service: Service, setting: AppProtocols | undefined, fromPortNames: boolean): Service {
  if (!setting && !fromPortNames) return service;
  const ports = service.ports.map((port) => {
    const guessed = fromPortNames && port.protocol.name === undefined ? protocolOfPortName(port.name) : undefined;
    return { ...port, protocol: protocolSetFor(setting, port) ?? guessed ?? port.protocol };
  });
  return { ...service, ports };
}
