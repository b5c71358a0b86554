import { quoted } from '../base/text.js';
import { GatewayError } from '../model/errors.js';
import { subjectOf } from '../model/event.js';
import { noResults } from '../model/last-results.js';
import { type PodPort, placeOf, portWithoutAddress } from '../model/pod.js';
import type { Route } from '../model/route.js';
import { findPort, portsThereAre } from '../model/service.js';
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

/** The port that a URL names, for a service that takes any port. */
function portInUrl({ port, scheme }: Route): { name: string; port: number } | undefined {
  const number = port === '' ? (scheme === 'https' ? 443 : 80) : Number(NUMBER.exec(port));
  return number >= 1 && number <= 65535 ? { name: '', port: number } : undefined;
}

function findServicePort(service: LiveService, route: Route): Destination | undefined {
  if (!service.spec.anyPort) return findPort(service.destinations, route.port);
  const asked = portInUrl(route);
  return asked && service.destinationAt(asked.port);
}

/** The port that a route leads to, if any. Unlike `resolve`, it adds nothing to the table. */
export function portAt(table: Table, route: Route): { name: string; port: number } | undefined {
  const service = route.kind === 'services' ? table.services.get(route.namespace, route.name) : undefined;
  const pod = route.kind === 'pods' ? table.pods.get(route.namespace, route.name) : undefined;
  if (service?.spec.anyPort) return portInUrl(route);
  const found = service ? findPort(service.destinations, route.port) : pod && findPodPort(pod, route.port);
  return found && { name: found.name, port: found.port };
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

function noSuchServicePort({ id, namespace, name, port, prefix }: Route, service: LiveService): GatewayError {
  const ports = service.spec.anyPort ? 'it takes any port, by number' : portsThereAre(service.destinations);
  const first = service.destinations[0];
  const label = first?.name || first?.port;
  const inChosen = service.settings.hostnames ? `, or write ${label}=NAME in the setting hostnames` : '';
  const fix = prefix
    ? `name one, as in ${name}:${label}`
    : `begin the hostname with one, as in ${label}.${name}.${namespace}${inChosen}`;
  const example = first ? `; ${fix}` : '';
  const message = NUMBER.test(port)
    ? `no service port ${port} found for service ${quoted(name)}: ${ports}`
    : `no endpoints available for service ${quoted(id)}: ${ports}${example}`;
  return new GatewayError('ServiceUnavailable', message);
}

function settingsOfPodPort(table: Table, pod: LivePod, port: PodPort | undefined): Settings {
  return (port && table.serviceOfPort(pod, port)?.settings) ?? NO_SETTINGS;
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
  const protocol = table.protocolOfPort(pod, found);
  if (known?.owner.settings === settings && known.protocol === protocol) return known;
  const place = placeOf(spec, found.port);
  if (!place) throw new GatewayError('ServiceUnavailable', portWithoutAddress(spec, found.port));
  if (known || pod.destinations?.size === MAX_POD_DESTINATIONS) pod.forgetDestinations();

  const endpoint = new Endpoint({
    ...place,
    inCluster: !SOURCE_RULES[spec.source].byOperator,
    podId: spec.id,
    via: spec.via,
    condition: 'ready',
  });
  const tally = table.podTally(spec.namespace);
  // Each service with an endpoint at this address reads these.
  const results = noResults();
  tally.results[endpoint.address] = results;
  const owner = {
    subject: subjectOf('Pod', spec),
    source: spec.source,
    settings,
    serviceName: table.serviceOfPort(pod, found)?.spec.name,
    sticky: false,
    tally,
    gauge: pod,
    countForServices(hasFailed: boolean) {
      for (const { byPodRoutes } of table.servicesOf(pod).map((service) => service.tally)) {
        byPodRoutes.requests++;
        if (hasFailed) byPodRoutes.failed++;
      }
    },
    resultsAt: () => results,
    resultsOfPort: () => results,
  };
  const destination = new Destination(owner, found.name, found.port, protocol);
  destination.endpoints = destination.serving = [endpoint];
  pod.add(endpoint);
  pod.destinations = (pod.destinations ?? new Map<number, Destination>()).set(found.port, destination);
  return destination;
}

/** @throws {GatewayError} if the service, pod or port does not exist. `fix` replaces the hint at a listing. */
export function resolve(table: Table, route: Route, fix?: string): Destination {
  if (route.kind === 'pods') {
    const pod = table.pods.get(route.namespace, route.name);
    if (!pod) throw notFound(table, route, fix);
    return podDestination(table, pod, route);
  }
  const service = table.services.get(route.namespace, route.name);
  if (!service) throw notFound(table, route, fix);
  const destination = findServicePort(service, route);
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
