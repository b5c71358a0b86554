import type { Route } from '../model/route.js';
import { findPodPort, portAt } from './resolve.js';
import type { Table } from './table.js';

/** The ways to write the route's port: by name, by number, and not at all if it is the default. */
function portSpellings(table: Table, route: Route): string[] {
  const found = portAt(table, route);
  if (!found) return [route.port];
  return [found.name, `${found.port}`, ''].filter((port) => portAt(table, { ...route, port })?.port === found.port);
}

/** Every ID that leads to the same port as the route's, beginning with the one typed. */
export function spellingsOf(table: Table, route: Route): string[] {
  const { id, name } = route;
  const ids = portSpellings(table, route).flatMap((port) => [
    ...(port ? [] : [name]),
    `${name}:${port}`,
    `http:${name}:${port}`,
    `https:${name}:${port}`,
  ]);
  return [...new Set([id, ...ids])];
}

/** For a pod's route: the same request, by each service that sends to that port. */
export function routesThroughServices(table: Table, route: Route): Route[] {
  const pod = route.kind === 'pods' ? table.pods.get(route.namespace, route.name) : undefined;
  const found = pod && findPodPort(pod, route.port);
  if (!pod || !found) return [];
  const port = found.at?.port ?? found.port;
  return table.servicesOf(pod).flatMap(({ spec: { namespace, name }, destinations }) =>
    destinations
      .filter(({ endpoints }) => endpoints.some(({ spec }) => spec.podId === pod.spec.id && spec.port === port))
      .map((destination): Route => {
        const label = destination.name || `${destination.port}`;
        return { ...route, kind: 'services', namespace, name, port: label, id: `${name}:${label}` };
      }),
  );
}
