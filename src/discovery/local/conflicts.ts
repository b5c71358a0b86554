import type { Steps } from '../../base/pacer.js';
import { listed, quoted } from '../../base/text.js';
import { ConfigError } from '../../model/errors.js';
import { findPort, keyOf } from '../../model/service.js';
import { chosenNamesIn, type Settings } from '../../model/settings.js';
import type { ManifestObject, ServiceObject } from '../manifests/objects.js';
import { settingsProblem } from '../manifests/settings.js';
import { noSuchPort } from '../redirects.js';
import type { Load } from './loader.js';
import { containerPortNamed, Workloads } from './workloads.js';

/** Objects, and where each was given. */
export interface ObjectGroup {
  readonly objects: readonly ManifestObject[];
  placeOf(index: number): string;
}

/** Fills in the load's objects, each name once. Returns the place of each, by kind and key. */
function* admit(load: Load, errors: string[]): Steps<Map<string, string>> {
  const places = new Map<string, string>();
  for (const group of [...load.manifests.values(), ...load.applied.values()]) {
    for (const [i, object] of group.objects.entries()) {
      yield;
      const [title, place] = [`${object.kind} ${keyOf(object)}`, group.placeOf(i)];
      const first = places.get(title);
      if (first) errors.push(`${place}: metadata.name: ${title} is already defined at ${first}`);
      else {
        places.set(title, place);
        load.objects.push(object);
      }
    }
  }
  return places;
}

/** Whether an `--endpoint` names a port of the service's workloads, such as one that is only for probes. */
function isContainerPort(asked: string, service: ServiceObject, objects: readonly ManifestObject[]): boolean {
  const workloads = new Workloads();
  for (const object of objects) if (object.kind === 'Pod') workloads.add(object);
  return workloads.selectedBy(service).some((pod) => containerPortNamed(asked, pod) !== undefined);
}

function endpointProblems({ endpointFlags, objects }: Load, services: Map<string, ServiceObject>): string[] {
  const taken = new Set<string>();
  return endpointFlags.flatMap((flag) => {
    const service = services.get(keyOf(flag));
    const own = service && findPort(service.ports, flag.port);
    if (service && !own && !isContainerPort(flag.port, service, objects))
      return `${flag.place}: ${noSuchPort(service.ports, flag.port)}`;
    const port = own?.name ?? flag.port;
    const isRepeated = taken.has(`${keyOf(flag)}:${port}`);
    taken.add(`${keyOf(flag)}:${port}`);
    return isRepeated
      ? `${flag.place}: that port is given twice; list its addresses in one flag, separated by commas`
      : [];
  });
}

/** Says why a name cannot be one of a service's `hostnames`, if it cannot. */
export type HostnameRule = (name: string) => string | undefined;

/** Returns the function that claims a service's `hostnames`, and adds to `errors`. */
function hostnameClaims(whyNot: HostnameRule, errors: string[]): (key: string, settings: Settings, at: string) => void {
  const claims = new Map<string, string>();
  return (key, settings, place) => {
    for (const { chosen } of chosenNamesIn(settings)) {
      const problem = claims.get(chosen) ?? whyNot(chosen);
      if (problem) errors.push(`${place}: hostnames: ${quoted(chosen)} ${problem}`);
      else claims.set(chosen, `is already given to the service ${key}, at ${place}`);
    }
  };
}

/** What is wrong with the flags and objects taken together. Returns the errors, and fills in the load's objects and warnings. */
export function* conflictsIn(load: Load, hostnameRule: HostnameRule): Steps<string[]> {
  const { flagServices, overrides, objects, warnings } = load;
  const errors: string[] = [];
  const places = yield* admit(load, errors);
  const claim = hostnameClaims(hostnameRule, errors);
  const services = new Map(flagServices.map(({ service }) => [keyOf(service), service]));
  for (const object of objects) {
    if (object.kind !== 'Service') continue;
    yield;
    const key = keyOf(object);
    const place = places.get(`Service ${key}`);
    if (services.has(key)) {
      warnings.push(`${place}: the service ${key} is replaced by a --service of the same name`);
      continue;
    }
    services.set(key, object);
    const problem = overrides.has(key) ? undefined : settingsProblem(object.settings, object);
    if (problem) errors.push(`${place}: metadata.annotations: ${problem}`);
    if (!overrides.get(key)?.hostnames) claim(key, object.settings, `${place}: metadata.annotations`);
  }
  for (const [key, override] of overrides) {
    const service = services.get(key);
    const problem = settingsProblem({ ...service?.settings, ...override }, service);
    if (problem) errors.push(`--set ${quoted(key)}: ${problem}`);
    claim(key, override, `--set ${quoted(key)}`);
  }
  return [...errors, ...endpointProblems(load, services)];
}

/** A `--set` or `--endpoint` for a service that is not there is most likely a typo. */
export function checkOverrides({ overrides, endpointFlags, flagServices, objects }: Load): void {
  const services = [...flagServices.map(({ service }) => service), ...objects.filter(({ kind }) => kind === 'Service')];
  const keys = services.map(keyOf);
  const named = [
    ...[...overrides.keys()].map((key) => ['--set', key] as const),
    ...endpointFlags.map((flag) => ['--endpoint', keyOf(flag)] as const),
  ];
  const problems = named.flatMap(([flag, key]) => {
    if (keys.includes(key)) return [];
    const namesakes = services.filter(({ name }) => key.endsWith(`/${name}`)).map(keyOf);
    const others = keys.length > 0 ? `, only ${listed(namesakes.length > 0 ? namesakes : keys)}` : '';
    return `${flag}: there is no service ${quoted(key)}${others}`;
  });
  if (problems.length > 0) throw new ConfigError([...new Set(problems)]);
}
