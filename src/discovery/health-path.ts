import { asNamePart, joinHostPort } from '../base/address.js';
import { DEFAULT_GRACE_MS, type Pod } from '../model/pod.js';
import { type HttpGetAction, PROBE_DEFAULTS } from '../model/probe.js';
import type { EndpointSpec, Service, ServicePort } from '../model/service.js';
import { fixedHost } from '../model/settings.js';
import { tlsOptionsFor } from '../model/transport.js';

function standIn(
  service: Service,
  { name, protocol }: ServicePort,
  { host, hostname, port }: EndpointSpec,
  path: string,
): Pod {
  const { namespace, source, settings } = service;
  const authority = fixedHost(settings) ?? (hostname && joinHostPort(hostname, port));
  const action: HttpGetAction = {
    kind: 'httpGet',
    port,
    path,
    scheme: protocol.scheme,
    http2: protocol.http2,
    verifies: true,
    headers: authority ? ['Host', authority] : [],
    tls: protocol.scheme === 'https' ? tlsOptionsFor(settings, hostname) : undefined,
  };
  return {
    id: `${namespace}/${service.name}#${joinHostPort(host, port)}`,
    namespace,
    name: `${service.name}-${asNamePart(host)}-${port}`,
    source,
    host,
    hostname,
    ports: [{ name, port, service: { name: service.name, protocol } }],
    containers: [{ name: service.name, probes: { Readiness: { action, ...PROBE_DEFAULTS } } }],
    graceMs: DEFAULT_GRACE_MS,
  };
}

/**
 * Applies `health-path`: each endpoint without a pod gets a stand-in with that readiness probe. The service's
 * first port is probed, and its other ports follow the stand-in on the same host if there is exactly one.
 */
export function withHealthPath(service: Service): { service: Service; pods: Pod[] } {
  const path = service.settings['health-path'];
  if (path === undefined) return { service, pods: [] };
  const pods = new Map<string, Pod>();
  const ports = service.ports.map((port) => {
    const earlier = [...pods.values()];
    const endpoints = port.endpoints.map((endpoint) => {
      if (endpoint.podId) return endpoint;
      const [only, ...others] = earlier.filter(({ host }) => host === endpoint.host);
      const pod = only && others.length === 0 ? only : standIn(service, port, endpoint, path);
      if (!pods.has(pod.id)) pods.set(pod.id, pod);
      return { ...endpoint, podId: pod.id };
    });
    return { ...port, endpoints };
  });
  return { service: { ...service, ports }, pods: [...pods.values()] };
}
