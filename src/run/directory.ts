// Says which service or pod a host stands for, as the cluster's DNS would.
import { LOOPBACK_NAMES } from '../base/address.js';
import { messageOf } from '../base/errors.js';
import { quoted } from '../base/text.js';
import { withTimeout } from '../base/timeouts.js';
import { collectionPath, POD, SERVICE, type Target } from '../forward/kinds.js';
import { declaredPortsOf, type Owner, type Pod, selectorOf } from '../forward/objects.js';
import { FORBIDDEN, statusOf } from '../model/cluster-link.js';
import { ConfigError } from '../model/errors.js';
import { type ClusterName, clusterNamesOf, type SearchPath } from '../url/cluster-names.js';
import { type Getter, getObject } from './workload.js';

/** How many hosts such as `a.b` are asked about, where the user may not list the namespaces. */
const MAX_GUESSES = 100;
const NAMESPACES_TIMEOUT_MS = 3000;
/** The end of the name of a StatefulSet's pod. */
const ORDINAL = /-\d+$/;

export interface Service extends Owner {
  metadata: { namespace: string; name: string };
  spec: Owner['spec'] & { externalName?: string };
}

type NamedPod = Pod & { spec: { hostname?: string; subdomain?: string } };
type Name = Omit<ClusterName, 'certain'>;

/** A service, or one pod behind a headless service. There is one of these for each name. */
export interface Place {
  name: Name;
  /** Such as `redis.shop` or `db-0.db.shop`. */
  title: string;
  /** For an `ExternalName` that names another service, this is that one. */
  service: Service;
  /** Where its connections go. Undefined for a service without a selector. */
  target: Target | undefined;
  ports: number[];
}

export function isHeadless({ spec }: Service): boolean {
  return spec.clusterIP === 'None';
}

function remembered<T>(known: Map<string, T>, key: string, find: () => T): T {
  if (!known.has(key)) known.set(key, find());
  return known.get(key) as T;
}

export class Directory {
  readonly #services = new Map<string, Promise<Service | undefined>>();
  readonly #pods = new Map<string, Promise<NamedPod[]>>();
  readonly #places = new Map<string, Place>();
  readonly #byClusterIp = new Map<string, Name>();
  /** The namespaces whose services were all read, and those that are known to exist. */
  readonly #listed = new Set<string>();
  readonly #known = new Set<string>();
  #all: Promise<Set<string> | undefined> | undefined;
  #guessesLeft = MAX_GUESSES;

  constructor(
    readonly api: Getter,
    readonly search: SearchPath,
  ) {
    this.#known.add(search.namespace);
  }

  /** Every service of a namespace, and the pods that have names. Undefined if the user may not list them. */
  async list(namespace: string): Promise<Place[] | undefined> {
    this.#known.add(namespace);
    const services = await this.#items<Service>(
      collectionPath(SERVICE, namespace),
      `the services of ${quoted(namespace)}`,
    );
    if (!services) return undefined;
    this.#listed.add(namespace);
    for (const service of services) {
      this.#services.set(`${service.metadata.name}.${namespace}`, Promise.resolve(service));
      if (!isHeadless(service) && service.spec.clusterIP)
        this.#byClusterIp.set(service.spec.clusterIP, { service: service.metadata.name, namespace });
    }
    const places = services.map(async (service) => {
      const name = { service: service.metadata.name, namespace };
      const pods = (await this.#podsOf(service)).flatMap((pod) => hostnameOf(pod, service) ?? []);
      const names = [name, ...new Set(pods)].map((one) => (typeof one === 'string' ? { ...name, pod: one } : one));
      // An alias may lead into a namespace that is closed to the user.
      return Promise.all(names.map((one) => this.#placeOf(one, false).catch(() => undefined)));
    });
    return (await Promise.all(places)).flat().filter((place) => place !== undefined);
  }

  /**
   * `example.com` could be a service in the namespace `com`. The cluster is asked about such a host only if that namespace
   * is known to exist, or with `mayGuess` if the user may not list namespaces.
   */
  async find(host: string, mayGuess: boolean): Promise<Place | undefined> {
    if (LOOPBACK_NAMES.includes(host.toLowerCase())) return undefined;
    const byAddress = this.#byClusterIp.get(host);
    if (byAddress) return this.#placeOf(byAddress, false);
    for (const { certain, ...name } of clusterNamesOf(host, this.search)) {
      if (!certain && !(await this.#mayExist(name.namespace, mayGuess))) continue;
      // Without a list of the services, `example.com` would have to be asked about as a pod of the service `com`.
      if (!certain && name.pod && !this.#listed.has(name.namespace) && !ORDINAL.test(name.pod)) continue;
      const isGuess = !certain && (name.pod || name.namespace !== this.search.namespace);
      const place = await this.#placeOf(name, certain).catch((error) => (isGuess ? undefined : Promise.reject(error)));
      if (place) return place;
    }
    return undefined;
  }

  async #mayExist(namespace: string, mayGuess: boolean): Promise<boolean> {
    if (this.#known.has(namespace)) return true;
    this.#all ??= withTimeout(
      this.#items<{ metadata: { name: string } }>('/api/v1/namespaces', 'the namespaces'),
      NAMESPACES_TIMEOUT_MS,
    ).then(
      (items) => items && new Set(items.map(({ metadata }) => metadata.name)),
      () => undefined,
    );
    return (await this.#all)?.has(namespace) ?? (mayGuess && this.#guessesLeft-- > 0);
  }

  async #placeOf(name: Name, certain: boolean): Promise<Place | undefined> {
    const named = await this.#serviceOf(name, certain);
    const [alias] = clusterNamesOf(named?.spec.externalName ?? '', this.search);
    const service = alias?.certain && !alias.pod ? await this.#serviceOf(alias, true) : named;
    if (!service || (name.pod && !isHeadless(service))) return undefined;
    const pods = await this.#podsOf(service);
    const pod = name.pod && pods.find((one) => hostnameOf(one, service) === name.pod)?.metadata.name;
    // A StatefulSet's pod has its hostname as its name, and may be away for a moment.
    if (name.pod && !pod && !ORDINAL.test(name.pod)) return undefined;
    const title = [name.pod, name.service, name.namespace].filter(Boolean).join('.');
    const declared = service.spec.ports?.length ? declaredPortsOf(service) : pods.flatMap(declaredPortsOf);
    const ofService = selectorOf(service) ? { kind: SERVICE, ...service.metadata } : undefined;
    const target = name.pod ? { kind: POD, namespace: service.metadata.namespace, name: pod || name.pod } : ofService;
    const ports = [...new Set(declared.map(({ port }) => port))];
    this.#known.add(name.namespace);
    return remembered(this.#places, title, () => ({ name, title, service, target, ports }));
  }

  /** Only a service that was found is remembered, since a later request may find one that is new. */
  async #serviceOf({ service: name, namespace }: Name, certain: boolean): Promise<Service | undefined> {
    const key = `${name}.${namespace}`;
    if (this.#listed.has(namespace) && !certain) return this.#services.get(key);
    let service: Service | undefined;
    try {
      service = await remembered(this.#services, key, () =>
        getObject<Service>(this.api, { kind: SERVICE, namespace, name }),
      );
      return service;
    } finally {
      if (!service) this.#services.delete(key);
    }
  }

  /** Only a headless service's pods have names, so no others are read. */
  async #podsOf(service: Service): Promise<NamedPod[]> {
    const labelSelector = selectorOf(service);
    if (!isHeadless(service) || !labelSelector) return [];
    const path = `${collectionPath(POD, service.metadata.namespace)}?${new URLSearchParams({ labelSelector })}`;
    return remembered(this.#pods, path, async () => (await this.#items<NamedPod>(path, 'pods').catch(() => [])) ?? []);
  }

  async #items<T>(path: string, what: string): Promise<T[] | undefined> {
    try {
      return (await this.api.get<{ items: T[] | null }>(path)).items ?? [];
    } catch (error) {
      if (statusOf(error) === FORBIDDEN) return undefined;
      throw new ConfigError(`cannot list ${what}: ${messageOf(error)}`);
    }
  }
}

function hostnameOf({ spec }: NamedPod, service: Service): string | undefined {
  return spec.subdomain === service.metadata.name ? spec.hostname : undefined;
}
