// Makes the addresses in variables lead to local forwards.
import { isIP } from 'node:net';
import { joinHostPort } from '../base/address.js';
import { messageOf } from '../base/errors.js';
import { listed } from '../base/text.js';
import { clusterNamesOf, spellingsOfName } from '../url/cluster-names.js';
import { type Directory, isHeadless, type Place } from './directory.js';
import type { Variables } from './environment.js';
import type { LocalServices } from './local-services.js';
import { type Mention, mentionsIn, replaceMentions } from './mentions.js';

/** An address that names something of the cluster. Without `place`, `problem` says why it could not be found. */
export interface Use {
  mention: Mention;
  place?: Place;
  problem?: string;
}

/** A line of the table at the start. It has nothing of the value but the service that it names. */
export type Row = [variable: string, service: string, leadsTo: string];

/** `redis:7` may be an image, so a pair counts only with a port that the service could have. */
function hasPort({ service, ports }: Place, { host, form }: Mention, port: number): boolean {
  const takesAny = isHeadless(service) && (form !== 'pair' || host.includes('.') || ports.length === 0);
  return ports.includes(port) || (takesAny && port >= 1 && port <= 65_535);
}

export async function findUses(variables: Variables, directory: Directory): Promise<Use[]> {
  const lookups = new Map<string, Promise<Place | undefined>>();
  const uses = mentionsIn(variables).map(async (mention): Promise<Use | []> => {
    const { host, port = 0, form } = mention;
    if (!lookups.has(host)) lookups.set(host, directory.find(host, true));
    try {
      const place = await lookups.get(host);
      const isCertain = clusterNamesOf(host, directory.search)[0]?.certain;
      if (!place) return isCertain ? { mention, problem: 'the cluster has no such service or pod' } : [];
      const isMeant =
        form !== 'pair' || host.includes('.') || hasPort(place, mention, port) || (!place.target && port >= 80);
      return isMeant ? { mention, place } : [];
    } catch (error) {
      // The error names the host, which may be part of a secret if it is no service.
      const problem = messageOf(error).replace(/^cannot read \S+ /, '');
      return form === 'pair' && !host.includes('.') ? [] : { mention, problem };
    }
  });
  return (await Promise.all(uses)).flat();
}

/** Changes `variables`, and resolves to a row for each address. */
export async function redirect(
  variables: Variables,
  uses: readonly Use[],
  local: LocalServices,
  directory: Directory,
): Promise<Row[]> {
  const texts: [Mention, string][] = [];
  const movedPorts = new Map<string, string>();

  /** A name is kept where the hosts file has it, because TLS checks it. */
  function hostFor({ host }: Mention, place: Place, address: string): string {
    const name = host.replace(/\.$/, '');
    if (!local.named.has(place) || isIP(host)) return address;
    return spellingsOfName(place.name, directory.search).includes(name.toLowerCase()) ? name : address;
  }

  /** A bare host has no room for a port, so the service keeps its numbers, or else the port's variable changes. */
  async function leadHost(mention: Mention, place: Place, ports: number[]): Promise<string> {
    const opened = await Promise.all(ports.map((port) => local.open(place, port, true)));
    const kept = opened.filter(({ port }, index) => port === ports[index]);
    const [first = opened[0]] = kept;
    if (!first) throw new Error('the service declares no TCP port');
    if (kept.length === 0) {
      const { portVariable } = mention;
      const isFree = portVariable && (movedPorts.get(portVariable) ?? `${first.port}`) === `${first.port}`;
      if (!isFree || ports.length > 1)
        throw new Error(`port ${listed(ports)} cannot be had here; write it as HOST:PORT`);
      movedPorts.set(portVariable, `${first.port}`);
    }
    const host = hostFor(mention, place, first.host);
    texts.push([mention, host]);
    return `${host}:${listed((kept.length > 0 ? kept : opened).map(({ port }) => port))}`;
  }

  async function lead(mention: Mention, place: Place): Promise<string> {
    const { externalName } = place.service.spec;
    if (externalName) {
      const written = variables.get(mention.variable)?.slice(mention.start + mention.host.length, mention.end);
      texts.push([mention, externalName + written]);
      return `${externalName}, outside the cluster`;
    }
    if (!place.target) throw new Error('the service has no selector, so it has no pods');
    const ports = mention.port === undefined ? place.ports : [mention.port];
    if (mention.port !== undefined && !hasPort(place, mention, mention.port))
      throw new Error(`the service has another port: ${listed(place.ports) || 'none for TCP'}`);
    if (mention.form === 'host') return leadHost(mention, place, ports);
    const [port] = ports;
    if (port === undefined || ports.length > 1) throw new Error('the URL does not say which port');
    const address = await local.open(place, port);
    const host = hostFor(mention, place, address.host);
    if (host !== mention.host || address.port !== port) texts.push([mention, joinHostPort(host, address.port)]);
    return joinHostPort(host, address.port);
  }

  const rows: Row[] = [];
  for (const { mention, place, problem } of uses) {
    const hasKnownPort = place && mention.port !== undefined && hasPort(place, mention, mention.port);
    const service = (place?.title ?? '?') + (hasKnownPort ? `:${mention.port}` : '');
    const leading = place ? lead(mention, place) : Promise.reject(problem);
    rows.push([mention.variable, service, await leading.catch((error) => `nowhere: ${messageOf(error)}`)]);
  }
  replaceMentions(variables, texts);
  for (const [name, port] of movedPorts) variables.set(name, port);
  return rows;
}
