// A container's variables, resolved as the kubelet does. No message here may show a value.
import { isUtf8 } from 'node:buffer';
import { quoted } from '../base/text.js';
import { ConfigError, readAll } from '../model/errors.js';
import { fieldOf, resourceOf } from './pod-fields.js';
import { type Getter, getObject, type Reference, type Variable, type Workload } from './workload.js';

export type Variables = Map<string, string>;

/** Linux starts no program with a longer variable. */
const MAX_VALUE_LENGTH = 128 * 1024;
const REFERENCE = /\$\$|\$\(([^)]{0,1000})\)/g;

type StoreKind = 'configmap' | 'secret';
/** The keys of a ConfigMap or Secret. A value is undefined if it is not text, which a variable cannot hold. */
type Store = Map<string, string | undefined>;
/** By `KIND/NAME`. Undefined if there is no such object, and an error if it cannot be read. */
export type Stores = Map<string, Store | ConfigError | undefined>;

async function readStore(api: Getter, namespace: string, kind: StoreKind, name: string): Promise<Store | undefined> {
  const object = await getObject<{ data?: Record<string, string> }>(api, {
    kind: { name: kind, group: '' },
    namespace,
    name,
  });
  const textOf = (written: string): string | undefined => {
    const bytes = Buffer.from(written, kind === 'secret' ? 'base64' : 'utf8');
    return isUtf8(bytes) ? bytes.toString() : undefined;
  };
  return object && new Map(Object.entries(object.data ?? {}).map(([key, written]) => [key, textOf(written)]));
}

function sourceOf(configMap: Reference | undefined, secret: Reference | undefined): [StoreKind, Reference] | undefined {
  return configMap ? ['configmap', configMap] : secret && ['secret', secret];
}

/** Reads the ConfigMaps and Secrets that the container refers to, but none that only gives a variable of `given`. */
export async function readStores(api: Getter, { namespace, container }: Workload, given: Variables): Promise<Stores> {
  const { env = [], envFrom = [] } = container;
  const sources = [
    ...envFrom.map(({ configMapRef, secretRef }) => sourceOf(configMapRef, secretRef)),
    ...env.map(
      ({ name, valueFrom }) => !given.has(name) && sourceOf(valueFrom?.configMapKeyRef, valueFrom?.secretKeyRef),
    ),
  ];
  const distinct = new Map(sources.flatMap((source) => (source ? [[`${source[0]}/${source[1].name}`, source]] : [])));
  const stores: Stores = new Map();
  await Promise.all(
    [...distinct].map(async ([key, [kind, { name }]]) => {
      stores.set(key, await readStore(api, namespace, kind, name).catch((error: ConfigError) => error));
    }),
  );
  return stores;
}

export interface Resolved {
  variables: Variables;
  /** The variables that no process can be given, or whose source means nothing here. */
  leftOut: string[];
}

/**
 * `given` outranks the container's own, also where another variable refers to it. `links` are those that the kubelet
 * adds for services; they are only looked up here.
 */
export function resolveVariables(workload: Workload, stores: Stores, given: Variables, links: Variables): Resolved {
  const { namespace, container } = workload;
  const found: Store = new Map();

  function storeOf([kind, { name, optional }]: [StoreKind, Reference], user: string): Store | undefined {
    const store = stores.get(`${kind}/${name}`);
    if (store instanceof ConfigError) throw new ConfigError(`${user}: ${store.message}`);
    if (store || optional) return store;
    throw new ConfigError(`${user}: ${kind}/${name} is not in the namespace ${quoted(namespace)}`);
  }

  function expand({ name, value = '' }: Variable): string {
    let added = 0;
    return value.replace(REFERENCE, (written, other: string | undefined) => {
      const text = other === undefined ? '$' : (given.get(other) ?? found.get(other) ?? links.get(other) ?? written);
      added += text.length;
      if (added > MAX_VALUE_LENGTH) throw new ConfigError(`the variable ${name} would be longer than 128 KiB`);
      return text;
    });
  }

  function add(variable: Variable): void {
    const { name, valueFrom } = variable;
    const source = sourceOf(valueFrom?.configMapKeyRef, valueFrom?.secretKeyRef);
    if (variable.value || !valueFrom) found.set(name, expand(variable));
    else if (valueFrom.fieldRef) found.set(name, fieldOf(workload, valueFrom.fieldRef.fieldPath));
    else if (valueFrom.resourceFieldRef) found.set(name, resourceOf(workload, valueFrom.resourceFieldRef));
    else if (!source) found.set(name, undefined);
    else {
      const user = `the variable ${name}, which --env can set`;
      const [kind, { key = '', optional, name: storeName }] = source;
      const store = storeOf(source, user);
      if (store?.has(key)) found.set(name, store.get(key));
      else if (!optional) throw new ConfigError(`${user}: ${kind}/${storeName} has no key ${quoted(key)}`);
    }
  }

  function addAll({ prefix = '', configMapRef, secretRef }: NonNullable<typeof container.envFrom>[number]): void {
    const source = sourceOf(configMapRef, secretRef);
    for (const [key, value] of (source && storeOf(source, 'envFrom')) ?? []) found.set(prefix + key, value);
  }

  const own = container.env?.filter(({ name }) => !given.has(name)) ?? [];
  readAll([...(container.envFrom ?? []), ...own], (entry) => ('name' in entry ? add(entry) : addAll(entry)));
  const resolved: Resolved = { variables: new Map(), leftOut: [] };
  for (const [name, value] of found) {
    if (given.has(name)) continue;
    const fits = value !== undefined && Buffer.byteLength(`${name}=${value}`) < MAX_VALUE_LENGTH;
    if (fits && /^[^=\0]+$/.test(name) && !value.includes('\0')) resolved.variables.set(name, value);
    else resolved.leftOut.push(name);
  }
  return resolved;
}
