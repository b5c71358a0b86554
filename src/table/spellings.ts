import type { Route } from '../model/route.js';
import { findPodPort, findServicePort } from './resolve.js';
import type { Table } from './table.js';

/** The ways to write the route's port: by name, by number, and not at all if it is the default. */
function portSpellings(table: Table, { kind, namespace, name, port }: Route): string[] {
  const service = kind === 'services' ? table.services.get(namespace, name) : undefined;
  const pod = kind === 'pods' ? table.pods.get(namespace, name) : undefined;
  const find = (asked: string): { name: string; port: number } | undefined =>
    service ? findServicePort(service, asked) : pod && findPodPort(pod, asked);
  const found = find(port);
  return found ? [found.name, `${found.port}`, ''].filter((asked) => find(asked)?.port === found.port) : [port];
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
