// The variables that the kubelet sets for each service of a pod's namespace, such as REDIS_SERVICE_HOST.
import type { HostPort } from '../base/address.js';
import { declaredPortsOf } from '../forward/objects.js';
import type { Service } from './directory.js';

function inVariable(name: string): string {
  return name.toUpperCase().replaceAll('-', '_');
}

export function hasLinks(service: Service): boolean {
  return !['None', '', undefined].includes(service.spec.clusterIP) && declaredPortsOf(service).length > 0;
}

/** `addressOf` says where each of the service's TCP ports is. */
export function linksOf(service: Service, addressOf: (port: number) => HostPort): [string, string][] {
  const prefix = inVariable(service.metadata.name);
  return declaredPortsOf(service).flatMap(({ name, port: number }, index) => {
    const { host, port } = addressOf(number);
    const url = `tcp://${host}:${port}`;
    return Object.entries({
      ...(index === 0 && { SERVICE_HOST: host, SERVICE_PORT: port, PORT: url }),
      ...(name && { [`SERVICE_PORT_${inVariable(name)}`]: port }),
      [`PORT_${number}_TCP`]: url,
      [`PORT_${number}_TCP_PROTO`]: 'tcp',
      [`PORT_${number}_TCP_PORT`]: port,
      [`PORT_${number}_TCP_ADDR`]: host,
    }).map(([suffix, value]): [string, string] => [`${prefix}_${suffix}`, `${value}`]);
  });
}
