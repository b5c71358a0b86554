// Puts together what `slashgate run` gives its command: variables, names, and a proxy.
import type { HostPort } from '../base/address.js';
import { messageOf } from '../base/errors.js';
import { Multimap } from '../base/multimap.js';
import { counted, listed, quoted } from '../base/text.js';
import type { Forwarder } from '../forward/forwarder.js';
import type { Target } from '../forward/kinds.js';
import { LocalPort, type LocalPortOptions } from '../forward/local-port.js';
import { isTcp } from '../forward/objects.js';
import { clusterNamesOf, type SearchPath, spellingsOfName } from '../url/cluster-names.js';
import { Directory, isHeadless, type Place } from './directory.js';
import { readStores, resolveVariables, type Variables } from './environment.js';
import { httpProxy } from './http-proxy.js';
import { LocalServices } from './local-services.js';
import { staysLocal } from './local-variables.js';
import { PrivateHosts } from './private-hosts.js';
import { proxyVariablesOf, userProxyOf } from './proxy-variables.js';
import { findUses, type Row, redirect } from './redirect.js';
import { hasLinks, linksOf } from './service-links.js';
import { readWorkload, type Workload } from './workload.js';

/** Each is a listening socket. Past this, only what the variables name is forwarded. */
const MAX_PORTS = 2000;
const OWN_PORT_VARIABLE = /^(?:(?:HTTP|SERVER|APP|LISTEN)_)?PORT$/;

export interface SurroundingsOptions extends Omit<LocalPortOptions, 'addresses'> {
  forwarder: Forwarder;
  search: SearchPath;
  workload: Target | undefined;
  container: string | undefined;
  /** From `--env`. */
  given: Variables;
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
    const { given, ownPorts, search, proxyVariables } = this.#options;
    const making = this.#makeHosts();
    const listing = this.#listPlaces();
    const [workload, places] = await Promise.all([this.#takeWorkload(listing), listing]).finally(() => making);
    for (const [name, value] of given) this.variables.set(name, value);
    const uses = await findUses(this.variables, this.#directory);
    const local = new LocalServices({
      ...this.#options,
      ownPorts: new Set(ownPorts ?? this.#likelyOwnPorts(workload, places)),
    });
    this.#local = local;
    const fit = places.flatMap(({ ports }) => ports).length <= MAX_PORTS ? places : [];
    if (fit !== places)
      this.notes.push(`there are over ${MAX_PORTS} ports, so only the services that variables name are forwarded`);
    await this.#giveNames(new Set([...fit, ...uses.flatMap(({ place }) => place ?? [])]), local);
    this.rows = await redirect(this.variables, uses, local, this.#directory);
    if (workload) await this.#addLinks(linkedOf(workload, fit), local);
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
    const { forwarder, workload: target, container, given, search } = this.#options;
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
      if (staysLocal(name, value)) keptLocal.push(name);
      else this.variables.set(name, value);
    }
    this.heading = `${counted(this.variables.size, 'variable')} of ${workload.title}, container ${workload.container.name}, in ${where}`;
    if (keptLocal.length > 0)
      this.notes.push(`not taken from the cluster, since they steer programs here: ${keptLocal.join(', ')}`);
    if (leftOut.length > 0)
      this.notes.push(`left out, since they are no text, too long, or from a file: ${listed(leftOut)}`);
    return workload;
  }

  /** What the container declares, what its services lead to, and variables such as `PORT`. */
  #likelyOwnPorts(workload: Workload | undefined, places: readonly Place[]): number[] {
    const variables = [...Object.entries(this.#options.env), ...this.variables];
    const labels = workload?.pod.metadata.labels ?? {};
    const own = places.filter(
      ({ service: { metadata, spec }, target }) =>
        target &&
        metadata.namespace === workload?.namespace &&
        Object.entries(spec.selector ?? {}).every(([key, value]) => labels[key] === value),
    );
    return [
      ...variables.flatMap(([name, value]) => (OWN_PORT_VARIABLE.test(name) ? value : [])),
      ...(workload?.container.ports?.filter(isTcp).map(({ containerPort }) => containerPort) ?? []),
      ...own.flatMap(
        ({ service }) => service.spec.ports?.filter(isTcp).map(({ port, targetPort }) => targetPort ?? port) ?? [],
      ),
    ].map(Number);
  }

  async #giveNames(places: ReadonlySet<Place>, local: LocalServices): Promise<void> {
    if (!this.#hosts) return;
    const unnamed = new Multimap<string, string>();
    const reasons = new Set<string>();
    for (const place of places) {
      const reason =
        place.target && !PrivateHosts.MACHINE_NAMES.includes(place.name.service) ? await local.name(place) : undefined;
      if (reason) unnamed.add(reason, place.title);
      if (reason) reasons.add(reason);
    }
    const named = [...local.named];
    this.#hosts.write(named.map(([{ name }, { address }]) => [address, spellingsOfName(name, this.#options.search)]));
    const low = named.flatMap(([{ title }, { lowPorts }]) => lowPorts.map((port) => `${title}:${port}`));
    const elsewhere = 'in code only through the proxy variables';
    if (low.length > 0) this.notes.push(`a port below 1024 needs root, so these work ${elsewhere}: ${listed(low)}`);
    for (const reason of reasons)
      this.notes.push(`${reason}, so these names work ${elsewhere}: ${listed([...unnamed.get(reason)])}`);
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
    const place = await this.#directory.find(host, false);
    if (!place && clusterNamesOf(host, this.#options.search)[0]?.certain)
      throw new Error(`the cluster has no ${quoted(host)}`);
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
