// Puts together what `slashgate run` gives its command: variables, names, and a proxy.
import type { HostPort } from '../base/address.js';
import { messageOf } from '../base/errors.js';
import { counted, listed, quoted } from '../base/text.js';
import { withTimeout } from '../base/timeouts.js';
import type { Forwarder } from '../forward/forwarder.js';
import type { Target } from '../forward/kinds.js';
import { LocalPort, type LocalPortOptions } from '../forward/local-port.js';
import { clusterNamesOf, type SearchPath, spellingsOfName } from '../url/cluster-names.js';
import { Directory, isHeadless, type Place } from './directory.js';
import { readStores, resolveVariables, type Variables } from './environment.js';
import { httpProxy } from './http-proxy.js';
import { LocalServices } from './local-services.js';
import { staysLocal } from './local-variables.js';
import { giveNames, likelyOwnPorts } from './names.js';
import { PrivateHosts } from './private-hosts.js';
import { proxyVariablesOf, userProxyOf } from './proxy-variables.js';
import { findUses, type Row, redirect } from './redirect.js';
import { hasLinks, linksOf } from './service-links.js';
import { readWorkload, type Workload } from './workload.js';

/** Each is a listening socket. Past this, only what the variables name is forwarded. */
const MAX_PORTS = 2000;
const LOOKUP_TIMEOUT_MS = 5000;

export interface SurroundingsOptions extends Omit<LocalPortOptions, 'addresses'> {
  forwarder: Forwarder;
  search: SearchPath;
  workload: Target | undefined;
  container: string | undefined;
  /** From `--env`. */
  given: Variables;
  /** The variables that are taken as they are, even if they name a service or would stay local. */
  verbatim: readonly string[];
  /** Further namespaces whose services get names. */
  namespaces: readonly string[];
  /** Undefined to take the container's. */
  ownPorts: readonly number[] | undefined;
  hostsFile: boolean;
  proxyVariables: boolean;
  /** This process's own variables. */
  env: NodeJS.ProcessEnv;
}

export class Surroundings {
  /** To be added to this process's own. */
  readonly variables: Variables = new Map();
  /** What to tell the user at the start: a heading, the table of addresses, and lines on what does not work. */
  heading = '';
  rows: Row[] = [];
  readonly notes: string[] = [];
  readonly #options: SurroundingsOptions;
  readonly #directory: Directory;
  #hosts: PrivateHosts | undefined;
  #local: LocalServices | undefined;
  #proxy: LocalPort | undefined;

  constructor(options: SurroundingsOptions) {
    this.#options = options;
    this.#directory = new Directory(options.forwarder.api, options.search);
  }

  /** The words to put before the command. */
  get prefix(): readonly string[] {
    return this.#hosts?.prefix ?? [];
  }

  /** Call `close` even if this fails. */
  async start(): Promise<void> {
    const { given, verbatim, ownPorts, search, proxyVariables, env } = this.#options;
    const making = this.#makeHosts();
    const listing = this.#listPlaces();
    const [workload, places] = await Promise.all([this.#takeWorkload(listing), listing]).finally(() => making);
    for (const [name, value] of given) this.variables.set(name, value);
    const uses = await findUses(
      new Map([...this.variables].filter(([name]) => !verbatim.includes(name))),
      this.#directory,
    );
    const own = ownPorts ?? likelyOwnPorts(workload, places, { ...env, ...Object.fromEntries(this.variables) });
    const local = new LocalServices({ ...this.#options, ownPorts: new Set(own) });
    this.#local = local;
    const isTooMany = places.flatMap(({ ports }) => ports).length > MAX_PORTS;
    if (isTooMany)
      this.notes.push(`there are over ${MAX_PORTS} ports, so only the services that variables name are forwarded`);
    const forwarded = [...new Set([...(isTooMany ? [] : places), ...uses.flatMap(({ place }) => place ?? [])])];
    if (this.#hosts) this.notes.push(...(await giveNames(forwarded, local, this.#hosts, search)));
    this.rows = await redirect(this.variables, uses, local, this.#directory);
    if (workload) await this.#addLinks(linkedOf(workload, forwarded), local);
    if (proxyVariables)
      await this.#startProxy(local, [
        ...places.map(({ name }) => name),
        { service: 'any', namespace: search.namespace },
      ]);
  }

  async close(): Promise<void> {
    this.#proxy?.close();
    this.#local?.close();
    await this.#hosts?.close();
  }

  async #makeHosts(): Promise<void> {
    if (!this.#options.hostsFile) return;
    try {
      this.#hosts = await PrivateHosts.create();
    } catch (error) {
      this.notes.push(
        `names in code work only through the proxy variables, since there is no private hosts file: ${messageOf(error)}`,
      );
    }
  }

  async #listPlaces(): Promise<Place[]> {
    const { search, namespaces } = this.#options;
    const lists = [...new Set([search.namespace, ...namespaces])].map(async (namespace) => {
      const places = await this.#directory.list(namespace);
      if (!places)
        this.notes.push(
          `only the services that variables name are forwarded: you need the right to list services in ${quoted(namespace)}`,
        );
      else if (places.length === 0) this.notes.push(`the namespace ${quoted(namespace)} has no services`);
      return places ?? [];
    });
    return (await Promise.all(lists)).flat();
  }

  async #takeWorkload(listing: Promise<Place[]>): Promise<Workload | undefined> {
    const { forwarder, workload: target, container, given, verbatim, search } = this.#options;
    const { api } = forwarder;
    const where = `${search.namespace} (${api.contextName || api.server})`;
    this.heading = `the services of ${where}`;
    if (!target) return undefined;
    const workload = await readWorkload(api, target, container);
    const [stores, places] = await Promise.all([readStores(api, workload, given), listing]);
    const links = linkedOf(workload, places).flatMap(({ service }) =>
      linksOf(service, (port) => ({ host: service.spec.clusterIP ?? '', port })),
    );
    const { variables, leftOut } = resolveVariables(workload, stores, given, new Map(links));
    const keptLocal: string[] = [];
    for (const [name, value] of variables) {
      if (staysLocal(name, value) && !verbatim.includes(name)) keptLocal.push(name);
      else this.variables.set(name, value);
    }
    this.heading = `${counted(this.variables.size, 'variable')} of ${workload.title}, container ${workload.container.name}, in ${where}`;
    if (keptLocal.length > 0)
      this.notes.push(
        `not taken from the cluster, since they steer programs here (see --verbatim): ${keptLocal.join(', ')}`,
      );
    if (leftOut.length > 0)
      this.notes.push(`left out, since they are no text, too long, or from a file: ${listed(leftOut)}`);
    return workload;
  }

  async #addLinks(places: readonly Place[], local: LocalServices): Promise<void> {
    for (const place of places.filter(({ target }) => target)) {
      const addresses = new Map<number, HostPort>();
      for (const port of place.ports) addresses.set(port, await local.open(place, port));
      for (const [name, value] of linksOf(place.service, (port) => addresses.get(port) as HostPort))
        if (!this.variables.has(name) && !staysLocal(name, value)) this.variables.set(name, value);
    }
  }

  async #startProxy(local: LocalServices, names: readonly Place['name'][]): Promise<void> {
    const { search, given } = this.#options;
    const env = { ...this.#options.env, ...Object.fromEntries(given) };
    try {
      const accept = httpProxy({ inCluster: (address) => this.#inCluster(address, local), proxyFor: userProxyOf(env) });
      this.#proxy = await LocalPort.open(
        0,
        { ...this.#options, addresses: [{ host: '127.0.0.1', optional: false }] },
        accept,
      );
    } catch (error) {
      return void this.notes.push(`the proxy variables stay as they are: ${messageOf(error)}`);
    }
    const spellings = names.flatMap((name) => spellingsOfName(name, search));
    for (const [name, value] of proxyVariablesOf(`http://127.0.0.1:${this.#proxy.port}`, env, spellings))
      this.variables.set(name, value);
  }

  async #inCluster({ host, port }: HostPort, local: LocalServices): Promise<HostPort | undefined> {
    const isCertain = clusterNamesOf(host, this.#options.search)[0]?.certain;
    const finding = this.#directory.find(host, false);
    // What may be for another host must not depend on the API server.
    const place = await (isCertain ? finding : withTimeout(finding, LOOKUP_TIMEOUT_MS).catch(() => undefined));
    if (!place && isCertain) throw new Error(`the cluster has no ${quoted(host)}`);
    if (!place) return undefined;
    const { title, service, target, ports } = place;
    if (service.spec.externalName) return { host: service.spec.externalName, port };
    if (!target) throw new Error(`${title} has no selector, so it has no pods`);
    const moved = local.movedPortOf(place, port);
    if (moved || ports.includes(port) || isHeadless(service)) return moved ?? local.open(place, port);
    throw new Error(`${title} has no port ${port}; it has ${listed(ports)}`);
  }
}

/** The services for which the kubelet would give the workload variables. */
function linkedOf({ namespace, pod }: Workload, places: readonly Place[]): Place[] {
  if (pod.spec.enableServiceLinks === false) return [];
  return places.filter(
    ({ name, service }) =>
      name.namespace === namespace &&
      service.metadata.name === name.service &&
      service.metadata.namespace === namespace &&
      hasLinks(service),
  );
}
