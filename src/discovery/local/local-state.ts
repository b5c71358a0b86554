import { each, type Steps } from '../../base/pacer.js';
import { counted, listed } from '../../base/text.js';
import type { Grant } from '../../model/identity.js';
import type { Pod } from '../../model/pod.js';
import { keyOf, type Service } from '../../model/service.js';
import type { Override } from '../catalog.js';
import { addressesOf } from '../join.js';
import type { ManifestObject } from '../manifests/objects.js';
import type { Resolve } from '../names.js';
import type { ParsedFlags } from './flags.js';
import { grantsIn, meansToLimitAccess } from './grants.js';
import { NO_ADDRESS, StateBuilder } from './state-builder.js';

export interface Declared extends ParsedFlags {
  objects: readonly ManifestObject[];
  protocolFromPortNames: boolean;
}

/** Services and overrides by key, and pods by id. */
export interface LocalState {
  services: Map<string, Service>;
  pods: Map<string, Pod>;
  grants: Grant[];
  /** The objects are meant to limit who reaches services, whether or not they grant anything. */
  hasRules: boolean;
  overrides: Map<string, Override>;
  warnings: string[];
}

export const NOTHING: LocalState = {
  services: new Map(),
  pods: new Map(),
  grants: [],
  hasRules: false,
  overrides: new Map(),
  warnings: [],
};

/** For commands that look at manifests without asking DNS. */
export const asWritten: Resolve = (host) => ({ hosts: [{ host }] });

/** Leaves out `NO_ADDRESS`, for which the state has one warning about all workloads. */
export function problemsToReport({ problems }: Service): string[] {
  return problems.filter((problem) => problem !== NO_ADDRESS);
}

/** Every address that the flags and files mention, IP or name. */
export function* addressesIn({ flagServices, endpointFlags, objects }: Declared): Steps<Set<string>> {
  const ofObject = (object: ManifestObject): string[] => {
    if (object.kind === 'Pod') return object.addresses;
    if (object.kind === 'Service') return object.externalName ? [object.externalName] : [];
    return 'subsets' in object ? addressesOf(object.subsets) : [];
  };
  const addresses = new Set(flagServices.flatMap(({ subsets }) => addressesOf(subsets)));
  for (const { host } of endpointFlags.flatMap((flag) => flag.addresses)) addresses.add(host);
  for (const object of objects) yield* each(ofObject(object), (address) => addresses.add(address));
  return addresses;
}

function summaryOf({ workloads, ports }: StateBuilder['withoutAddress']): string[] {
  const fix = 'To say where one runs, give --endpoint [NS/]SERVICE[:PORT]=HOST:PORT';
  return [
    workloads.length > 0 &&
      `no address, and so no traffic, for ${counted(workloads.length, 'workload')}: ${listed(workloads)}. ${fix}`,
    ports.length > 0 &&
      `no address, and so no traffic, probe or hook, for ${counted(ports.length, 'port')}: ${ports.join(', ')}. ${fix}`,
  ].filter((warning) => warning !== false);
}

/** What the flags and files come to, with the DNS answers of this moment. */
export function* buildLocalState(declared: Declared, resolve: Resolve): Steps<LocalState> {
  const builder = new StateBuilder(declared, resolve);
  yield* builder.build();
  const { joined: services, pods, withoutAddress } = builder;
  const overrides = new Map<string, Override>();
  for (const [key, settings] of declared.overrides) overrides.set(key, { settings, redirects: [] });
  for (const flag of declared.endpointFlags) {
    const key = keyOf(flag);
    const { settings = {}, redirects = [] } = overrides.get(key) ?? {};
    overrides.set(key, { settings, redirects: services.has(key) ? [] : [...redirects, builder.redirectOf(flag, [])] });
  }
  return {
    services,
    pods,
    overrides,
    hasRules: meansToLimitAccess(declared.objects),
    warnings: summaryOf(withoutAddress),
    grants: yield* grantsIn(declared.objects),
  };
}
