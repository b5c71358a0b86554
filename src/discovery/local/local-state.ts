import { Multimap } from '../../base/multimap.js';
import { each, type Steps } from '../../base/pacer.js';
import { quoted } from '../../base/text.js';
import type { Grant } from '../../model/identity.js';
import type { Pod } from '../../model/pod.js';
import { keyOf, type Service } from '../../model/service.js';
import type { SourceName } from '../../model/source.js';
import { externalSubset, joinService, type Locate } from '../join.js';
import type { ManifestObject, PodObject, ServiceObject, SliceObject, Subset } from '../manifests/objects.js';
import type { Resolved } from '../names.js';
import type { FlagService } from './flags.js';
import { grantsIn } from './grants.js';

/** The most that joining takes in the heap for one endpoint of one port, or for one pod. */
const JOIN_BYTES = 500;

export interface Declared {
  flagServices: readonly FlagService[];
  objects: readonly ManifestObject[];
}

/** Services by key and pods by id. */
export interface LocalState {
  services: Map<string, Service>;
  pods: Map<string, Pod>;
  grants: Grant[];
}

export const NOTHING: LocalState = { services: new Map(), pods: new Map(), grants: [] };

export type Resolve = (address: string) => Resolved;

/** For commands that look at manifests without asking DNS. */
export const asWritten: Resolve = (host) => ({ hosts: [{ host }] });

/** Every address that the flags and files mention, IP or name. */
export function* addressesIn({ flagServices, objects }: Declared): Steps<Set<string>> {
  const ofSubsets = (subsets: Subset[]): string[] =>
    subsets.flatMap(({ endpoints }) => endpoints.map(({ address }) => address));
  const ofObject = (object: ManifestObject): string[] => {
    if (object.kind === 'Pod') return object.addresses;
    if (object.kind === 'Service') return object.externalName ? [object.externalName] : [];
    return 'subsets' in object ? ofSubsets(object.subsets) : [];
  };
  const addresses = new Set(flagServices.flatMap(({ subsets }) => ofSubsets(subsets)));
  for (const object of objects) yield* each(ofObject(object), (address) => addresses.add(address));
  return addresses;
}

/** A pod for each address of the manifest, or one without an address. */
function podsOf({ namespace, name, addresses, ports, containers, graceMs }: PodObject, resolve: Resolve): Pod[] {
  const hosts = [
    ...new Map(addresses.flatMap((address) => resolve(address).hosts).map((found) => [found.host, found])).values(),
  ];
  const places: { host?: string; hostname?: string }[] = hosts.length > 0 ? hosts : [{}];
  return places.map(({ host, hostname }) => ({
    id: `${namespace}/${name}@${host ?? ''}`,
    namespace,
    name: places.length > 1 ? `${name}-${host?.replace(/[:%]/g, '-')}` : name,
    source: 'file',
    host,
    hostname,
    ports: ports.map((port) => ({ ...port })),
    containers,
    graceMs,
  }));
}

/** Joins the objects of one load. The indexes keep that linear in their number. */
class StateBuilder {
  readonly state: LocalState = { services: new Map(), pods: new Map(), grants: [] };
  readonly #resolve: Resolve;
  readonly #podsByManifest = new Map<string, Pod[]>();
  readonly #manifestsByLabel = new Multimap<string, PodObject>();
  readonly #slicesByService = new Multimap<string, SliceObject>();

  constructor(resolve: Resolve) {
    // A name may get a new answer between two steps, and a pod and its service must agree on its address.
    const answers = new Map<string, Resolved>();
    this.#resolve = (address) => {
      const answer = answers.get(address) ?? resolve(address);
      answers.set(address, answer);
      return answer;
    };
  }

  /** Every object must have been through here before the first service is added. */
  *index(object: ManifestObject): Steps {
    if ('subsets' in object) this.#slicesByService.add(`${object.namespace}/${object.service}`, object);
    yield object.kind === 'Pod' ? JOIN_BYTES * object.addresses.length * (1 + object.ports.length) : 0;
    if (object.kind !== 'Pod') return;
    const pods = podsOf(object, this.#resolve);
    this.#podsByManifest.set(keyOf(object), pods);
    for (const pod of pods) this.state.pods.set(pod.id, pod);
    for (const [label, value] of Object.entries(object.labels))
      this.#manifestsByLabel.add(`${object.namespace}/${label}=${value}`, object);
  }

  *add(object: ServiceObject, source: SourceName, given?: Subset[]): Steps {
    const problems = new Set<string>();
    const subsets = given ?? (yield* this.#subsetsOf(object, problems));
    yield JOIN_BYTES * object.ports.length * subsets.reduce((sum, { endpoints }) => sum + endpoints.length, 0);
    const service = joinService(object, source, subsets, this.#locator(object.namespace), problems);
    this.state.services.set(keyOf(service), service);
    for (const { protocol, endpoints } of service.ports) {
      for (const { podId = '', port } of endpoints) {
        const ports = this.state.pods.get(podId)?.ports;
        if (!ports) continue;
        const declared = ports.find((candidate) => candidate.port === port);
        if (declared) declared.service ??= { name: service.name, protocol };
        else ports.push({ name: '', port, service: { name: service.name, protocol } });
      }
    }
  }

  *#subsetsOf(service: ServiceObject, problems: Set<string>): Steps<Subset[]> {
    if (service.externalName) return [externalSubset(service)];
    const all = [...this.#slicesByService.get(keyOf(service))];
    // A dump of a cluster has both kinds, and they say the same.
    const slices = all.some(({ kind }) => kind === 'EndpointSlice')
      ? all.filter(({ kind }) => kind === 'EndpointSlice')
      : all;
    if (slices.length > 0) return slices.flatMap(({ subsets }) => subsets);
    if (!service.selector) problems.add('it has no selector, EndpointSlice or Endpoints');
    const pods = this.#selected(service, problems);
    yield JOIN_BYTES * service.ports.length * pods.length;
    return pods.map((pod) => ({
      endpoints: pod.addresses.map((address) => ({ address, condition: 'ready', podName: pod.name })),
      ports: service.ports.flatMap(({ name, targetPort }) => {
        const port =
          typeof targetPort === 'number'
            ? targetPort
            : pod.ports.find((declared) => declared.name === targetPort)?.port;
        if (!port) problems.add(`pod ${quoted(pod.name)} has no port named ${quoted(`${targetPort}`)}`);
        return port ? [{ name, port, protocol: undefined }] : [];
      }),
    }));
  }

  #selected({ namespace, selector }: ServiceObject, problems: Set<string>): PodObject[] {
    if (!selector) return [];
    const terms = Object.entries(selector).map(([label, value]) => `${label}=${value}`);
    const [fewest = [], ...others] = terms
      .map((term) => this.#manifestsByLabel.get(`${namespace}/${term}`))
      .sort((a, b) => a.size - b.size);
    const pods = [...fewest].filter((pod) => others.every((matches) => matches.has(pod)));
    if (pods.length === 0)
      problems.add(`no pod in namespace ${quoted(namespace)} matches its selector ${quoted(terms.join(','))}`);
    else if (pods.every(({ addresses }) => addresses.length === 0))
      problems.add('its pods have no address (slashgate/address)');
    return pods;
  }

  #locator(namespace: string): Locate {
    return ({ address, podName }, problems) => {
      const { hosts, problem } = this.#resolve(address);
      if (problem && hosts.length === 0) problems.add(problem);
      const pods = (podName && this.#podsByManifest.get(`${namespace}/${podName}`)) || [];
      return hosts.map((place) => ({
        ...place,
        podId: (pods.length === 1 ? pods[0] : pods.find(({ host }) => host === place.host))?.id,
      }));
    };
  }
}

/** What the flags and files come to, with the DNS answers of this moment. A `--service` outranks a file's. */
export function* buildLocalState({ flagServices, objects }: Declared, resolve: Resolve): Steps<LocalState> {
  const builder = new StateBuilder(resolve);
  for (const object of objects) yield* builder.index(object);
  for (const { service, subsets } of flagServices) yield* builder.add(service, 'flag', subsets);
  for (const object of objects) {
    if (object.kind === 'Service' && !builder.state.services.has(keyOf(object))) yield* builder.add(object, 'file');
  }
  return { ...builder.state, grants: yield* grantsIn(objects) };
}
