// Makes the addresses in variables lead to local forwards.
import { isIP } from 'node:net';
import { joinHostPort } from '../base/address.js';
import { messageOf } from '../base/errors.js';
import { listed } from '../base/text.js';
import { clusterNamesOf, spellingsOfName } from '../url/cluster-names.js';
import { type Directory, isHeadless, type Place } from './directory.js';
import type { Variables } from './environment.js';
import type { LocalServices } from './local-services.js';
import { type Mention, mentionsIn, replaceSpans, type Span } from './mentions.js';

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
  const texts: [Span, string][] = [];

  /** A name is kept where the hosts file has it, because TLS checks it. */
  function hostFor({ host }: Mention, place: Place, address: string): string {
    const name = host.replace(/\.$/, '');
    if (!local.named.has(place) || isIP(host)) return address;
    return spellingsOfName(place.name, directory.search).includes(name.toLowerCase()) ? name : address;
  }

  /**
   * A bare host works if the service has the same port numbers here, or if its port can be changed too. Otherwise it
   * stays, since on loopback those numbers would lead to whichever program has them.
   */
  async function redirectHost(mention: Mention, place: Place, ports: number[]): Promise<string> {
    const opened = await Promise.all(ports.map((port) => local.open(place, port, true)));
    const moved = ports.filter((port, index) => port !== opened[index]?.port);
    const [first] = opened;
    if (!first) throw new Error('the service declares no TCP port');
    // A named service's other ports refuse connections, so one that works is enough.
    const isEnough = moved.length === 0 || (local.named.has(place) && moved.length < ports.length);
    if (!isEnough && !mention.portAt)
      throw new Error(`port ${listed(moved)} cannot be had here; give this host a port of its own with --env`);
    if (!isEnough && mention.portAt) texts.push([mention.portAt, `${first.port}`]);
    const host = hostFor(mention, place, first.host);
    texts.push([mention, host]);
    return `${host}:${isEnough ? listed(ports.filter((port) => !moved.includes(port))) : first.port}`;
  }

  async function redirectOne(mention: Mention, place: Place): Promise<string> {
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
    if (mention.form === 'host') return redirectHost(mention, place, ports);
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
    const outcome = place ? redirectOne(mention, place) : Promise.reject(problem);
    rows.push([mention.variable, service, await outcome.catch((error) => `nowhere: ${messageOf(error)}`)]);
  }
  replaceSpans(variables, texts);
  return rows;
}
