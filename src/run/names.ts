// Decides which services get their names in the private hosts file, and says what then does not work.
import { once } from 'node:events';
import { createServer } from 'node:net';
import { codeOf } from '../base/errors.js';
import { listed } from '../base/text.js';
import { isTcp } from '../forward/objects.js';
import { type SearchPath, spellingsOfName } from '../url/cluster-names.js';
import type { Place } from './directory.js';
import type { LocalServices } from './local-services.js';
import { PrivateHosts } from './private-hosts.js';
import type { Workload } from './workload.js';

const OWN_PORT_VARIABLE = /^(?:(?:HTTP|SERVER|APP|LISTEN)_)?PORT$/;
const ONLY_BY_PROXY = 'in code only through the proxy variables';

/** Where the command is likely to listen: what the container declares, what its services lead to, and `PORT`. */
export function likelyOwnPorts(
  workload: Workload | undefined,
  places: readonly Place[],
  variables: NodeJS.ProcessEnv,
): number[] {
  const labels = workload?.pod.metadata.labels ?? {};
  const isOwn = ({ service: { metadata, spec }, target }: Place): boolean =>
    target !== undefined &&
    metadata.namespace === workload?.namespace &&
    Object.entries(spec.selector ?? {}).every(([key, value]) => labels[key] === value);
  const servicePorts = places.filter(isOwn).flatMap(({ service }) => service.spec.ports ?? []);
  const written = [
    ...Object.entries(variables).flatMap(([name, value]) => (OWN_PORT_VARIABLE.test(name) ? value : [])),
    ...(workload?.container.ports?.filter(isTcp).map(({ containerPort }) => containerPort) ?? []),
    ...servicePorts.filter(isTcp).map(({ port, targetPort }) => targetPort ?? port),
  ];
  return written.map(Number).filter((port) => Number.isInteger(port) && port > 0 && port <= 65_535);
}

async function isInUse(port: number): Promise<boolean> {
  const server = createServer().listen(port, '0.0.0.0');
  const code = await once(server, 'listening').then(() => '', codeOf);
  server.close();
  return code === 'EADDRINUSE';
}

/** Resolves to the lines for the user. */
export async function giveNames(
  places: readonly Place[],
  local: LocalServices,
  hosts: PrivateHosts,
  search: SearchPath,
): Promise<string[]> {
  const nameable = places.filter(({ name }) => !PrivateHosts.MACHINE_NAMES.includes(name.service));
  const unnamed = new Map<string, string[]>();
  for (const place of nameable.filter(({ target }) => target)) {
    const reason = await local.name(place);
    if (reason) unnamed.set(reason, [...(unnamed.get(reason) ?? []), place.title]);
  }
  hosts.write(nameable.map((place) => [local.named.get(place)?.address, spellingsOfName(place.name, search)]));
  const low = [...local.named].flatMap(([{ title }, { lowPorts }]) => lowPorts.map((port) => `${title}:${port}`));
  const notes = [...unnamed].map(
    ([reason, titles]) => `${reason}, so these names work ${ONLY_BY_PROXY}: ${listed(titles)}`,
  );
  if (low.length > 0) notes.push(`a port below 1024 needs root, so these work ${ONLY_BY_PROXY}: ${listed(low)}`);
  for (const port of local.ownPorts) {
    if (await isInUse(port))
      notes.push(
        `the command's port ${port} is in use; if by another "slashgate run", give that one --own-ports ${port}`,
      );
  }
  return notes;
}
