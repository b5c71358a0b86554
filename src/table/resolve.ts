import { listed, quoted } from '../base/text.js';
import { GatewayError } from '../model/errors.js';
import { subjectOf } from '../model/event.js';
import type { PodPort } from '../model/pod.js';
import type { Route } from '../model/route.js';
import { showPort } from '../model/service.js';
import type { Settings } from '../model/settings.js';
import { SOURCE_RULES } from '../model/source.js';
import { Destination } from './destination.js';
import { Endpoint } from './endpoint.js';
import type { LivePod } from './live-pod.js';
import { LiveService } from './live-service.js';
import type { Table } from './table.js';

const NUMBER = /^\d+$/;
const NO_SETTINGS: Settings = Object.freeze({});
/** A cluster's pod is open on any port, and a port scan must not grow the table. */
const MAX_POD_DESTINATIONS = 64;
const LISTINGS = { services: 'GET / lists the services', pods: '"slashgate get pods" lists the pods' };

/** The port that `asked` names. Without a name: the only port, or the unnamed one. */
export function findServicePort(service: LiveService, asked: string): Destination | undefined {
  const { destinations } = service;
  if (asked === '' && destinations.length === 1) return destinations[0];
  for (const destination of destinations) if (destination.name === asked) return destination;
  return NUMBER.test(asked) ? destinations.find(({ port }) => port === Number(asked)) : undefined;
}

/** The port that `asked` names, if the pod is open on it. Without a name: its first. */
export function findPodPort({ spec }: LivePod, asked: string): PodPort | undefined {
  const number = NUMBER.test(asked) ? Number(asked) : undefined;
  const declared =
    asked === '' ? spec.ports[0] : spec.ports.find(({ name, port }) => name === asked || port === number);
  if (declared || !SOURCE_RULES[spec.source].opensUndeclaredPorts) return declared;
  const port = asked === '' ? 80 : number;
  return port && port <= 65535 ? { name: '', port } : undefined;
}

export function notFound({ phase }: Table, { kind, name, namespace }: Route, fix = LISTINGS[kind]): GatewayError {
  if (phase === 'syncing') {
    return new GatewayError(
      'ServiceUnavailable',
      `${kind} ${quoted(name)} not known yet: the gateway is still reading its sources`,
    );
  }
  return new GatewayError('NotFound', `${kind} ${quoted(name)} not found in namespace ${quoted(namespace)}; ${fix}`, {
    name,
    kind,
  });
}

function portsThereAre(ports: readonly { name: string; port: number }[]): string {
  return ports.length > 0 ? `its ports are ${listed(ports.map(showPort))}` : 'it declares no TCP port';
}

function noSuchServicePort({ id, namespace, name, port, prefix }: Route, service: LiveService): GatewayError {
  const ports = portsThereAre(service.destinations);
  const first = service.destinations[0];
  const label = first?.name || first?.port;
  const fix = prefix
    ? `name one, as in ${name}:${label}`
    : `begin the hostname with one, as in ${label}.${name}.${namespace}`;
  const example = first ? `; ${fix}` : '';
  const message = NUMBER.test(port)
    ? `no service port ${port} found for service ${quoted(name)}: ${ports}`
    : `no endpoints available for service ${quoted(id)}: ${ports}${example}`;
  return new GatewayError('ServiceUnavailable', message);
}

function settingsOfPodPort(table: Table, { spec }: LivePod, port: PodPort | undefined): Settings {
  return (port?.service && table.services.get(spec.namespace, port.service.name)?.settings) ?? NO_SETTINGS;
}

/** The settings that apply where a route leads, if it leads anywhere. */
export function settingsAt(table: Table, { kind, namespace, name, port }: Route): Settings {
  if (kind === 'services') return table.services.get(namespace, name)?.settings ?? NO_SETTINGS;
  const pod = table.pods.get(namespace, name);
  return pod ? settingsOfPodPort(table, pod, findPodPort(pod, port)) : NO_SETTINGS;
}

function podDestination(table: Table, pod: LivePod, route: Route): Destination {
  const { spec } = pod;
  const found = findPodPort(pod, route.port);
  if (!found) {
    const asked = route.port ? `port ${quoted(route.port)}` : 'any port';
    const message = `pods ${quoted(route.id)} is forbidden: the pod does not declare ${asked}; ${portsThereAre(spec.ports)}`;
    throw new GatewayError('Forbidden', `${message}. Add a containerPort to open one`);
  }
  if (spec.host === undefined) {
    const { noAddressHint } = SOURCE_RULES[spec.source];
    throw new GatewayError('ServiceUnavailable', `pod ${quoted(spec.name)} has no address ${noAddressHint}`);
  }
  const settings = settingsOfPodPort(table, pod, found);
  const known = pod.destinations?.get(found.port);
  if (known?.owner.settings === settings) return known;
  if (known || pod.destinations?.size === MAX_POD_DESTINATIONS) pod.forgetDestinations();

  const tally = table.podTally(spec.namespace);
  const owner = {
    subject: subjectOf('Pod', spec),
    source: spec.source,
    settings,
    serviceName: found.service?.name,
    sticky: false,
    tally,
    gauge: pod,
  };
  const destination = new Destination(
    owner,
    found.name,
    found.port,
    found.service?.protocol ?? { scheme: 'http', http2: false },
  );
  const endpoint = new Endpoint({
    host: spec.host,
    port: found.port,
    hostname: spec.hostname,
    podId: spec.id,
    via: spec.via,
    condition: 'ready',
  });
  destination.endpoints = destination.serving = [endpoint];
  pod.add(endpoint);
  pod.destinations = (pod.destinations ?? new Map<number, Destination>()).set(found.port, destination);
  return destination;
}

/** @throws {GatewayError} if the service, pod or port does not exist. */
export function resolve(table: Table, route: Route): Destination {
  if (route.kind === 'pods') {
    const pod = table.pods.get(route.namespace, route.name);
    if (!pod) throw notFound(table, route);
    return podDestination(table, pod, route);
  }
  const service = table.services.get(route.namespace, route.name);
  if (!service) throw notFound(table, route);
  const destination = findServicePort(service, route.port);
  if (!destination) throw noSuchServicePort(route, service);
  return destination;
}

/** The 503 for a destination none of whose endpoints gets traffic, with the reason for the first few. */
export function noEndpoints(table: Table, route: Route, destination: Destination): GatewayError {
  const { owner } = destination;
  const { endpoints } = destination.readiness();
  const causes: string[] = [];
  if (owner instanceof LiveService) {
    for (const { endpoint, reason } of endpoints.slice(0, 3)) {
      const pod = table.podById(endpoint.spec.podId);
      const who = pod ? `pod ${quoted(pod.spec.name)} (${endpoint.address})` : endpoint.address;
      causes.push(`${who}: ${reason}`);
    }
    if (endpoints.length > 3) causes.push(`and ${endpoints.length - 3} more`);
    causes.push(...owner.spec.problems.slice(0, 3));
  }
  if (causes.length === 0) causes.push('no pod or EndpointSlice gives this port an address');
  return new GatewayError(
    'ServiceUnavailable',
    `no endpoints available for service ${quoted(route.id)}: ${causes.join('; ')}`,
  );
}
