import { isDeepStrictEqual } from 'node:util';
import { joinHostPort } from '../base/address.js';
import { spellerOf } from '../base/near-miss.js';
import { listed, quoted } from '../base/text.js';
import type { Change, Publish } from '../model/change.js';
import { notice, type Report, subjectOf, warning } from '../model/event.js';
import type { Pod } from '../model/pod.js';
import { findPort, keyOf, type Service, showPort } from '../model/service.js';
import { type Settings, withOverrides } from '../model/settings.js';
import { byRank, SOURCE_RULES } from '../model/source.js';
import { withHealthPath } from './health-path.js';
import { withPortProtocols, withProtocols } from './protocols.js';
import { noSuchPort, type Redirect, withRedirects } from './redirects.js';

const ALL = '*';

function namespaceOf(key: string): string {
  return key.slice(0, key.indexOf('/'));
}

/** What the flags change in a service, whichever source has it. */
export interface Override {
  settings: Settings;
  /** Empty for a service from a flag or file, to which `StateBuilder` has applied `--endpoint` already. */
  redirects: Redirect[];
}

/** Publishes one source's changes. `overrides` are by service key. */
export type PublishServices = (changes: Change[], overrides?: Map<string, Override>) => void;

export interface CatalogOptions {
  publish: Publish;
  report: Report;
  protocolFromPortNames: boolean;
}

/** Whoever may edit a cluster's Service must not have this machine probed, or undo the operator's check of a certificate. */
function ownSettings({ source, settings }: Service, { settings: given, redirects }: Override): Settings {
  const own = { ...settings };
  if (SOURCE_RULES[source].byOperator) return own;
  if (redirects.length > 0) delete own['health-path'];
  if (redirects.length > 0 || given['tls-ca-file'] || given['tls-server-name']) delete own['tls-skip-verify'];
  if (redirects.length > 0) delete own['tls-server-name'];
  return own;
}

/** Combines the sources. Of services with the same name the highest rank counts, and the flags go on top. */
export class Catalog {
  readonly #options: CatalogOptions;
  /** The services of each source, by key. */
  readonly #layers: Map<string, Service>[] = [];
  /** By service key: the pods that `health-path` has made up to carry its probe. */
  readonly #standIns = new Map<string, Pod[]>();
  /** The cluster's namespaces that have been read. */
  readonly #listed = new Set<string>();
  /** The last event about each `--endpoint`, and about each missing service that a flag names. */
  readonly #lastReported = new Map<string, string>();
  #overrides = new Map<string, Override>();

  constructor(options: CatalogOptions) {
    this.#options = options;
  }

  /** Returns the function through which one more source publishes. */
  addSource(): PublishServices {
    const layer = new Map<string, Service>();
    this.#layers.push(layer);
    return (changes, overrides = this.#overrides) => {
      const edited = (overrides === this.#overrides ? [] : [...overrides]).filter(
        ([key, override]) => !isDeepStrictEqual(override, this.#overrides.get(key)),
      );
      this.#overrides = overrides;
      this.#merge(layer, changes, new Set(edited.map(([key]) => key)));
    };
  }

  readonly overridesFor = (namespace: string, name: string): Settings | undefined =>
    this.#overrides.get(`${namespace}/${name}`)?.settings;

  readonly isRedirected = (namespace: string, name: string): boolean =>
    Boolean(this.#overrides.get(`${namespace}/${name}`)?.redirects.length);

  /** The namespaces that `--set` and `--endpoint` name. */
  get overriddenNamespaces(): Set<string> {
    return new Set([...this.#overrides.keys()].map(namespaceOf));
  }

  /** One line for each `--set` or `--endpoint` whose service is known not to be there. */
  readonly unusedFlags = (): string[] => [...this.#overrides.keys()].flatMap((key) => this.#whyUnused(key) ?? []);

  /** A cluster's namespace has been read, or all of them, so a flag that matches nothing there is likely a typo. */
  noteListed(namespace = ALL): void {
    if (namespace !== ALL && !this.overriddenNamespaces.has(namespace)) return;
    this.#listed.add(namespace);
    for (const key of this.#overrides.keys()) this.#reportIfUnused(key);
  }

  #whyUnused(key: string): string | undefined {
    const override = this.#overrides.get(key);
    if (!override || this.#highest(key) || !(this.#listed.has(ALL) || this.#listed.has(namespaceOf(key))))
      return undefined;
    const flags = [Object.keys(override.settings).length > 0 && '--set', override.redirects.length > 0 && '--endpoint'];
    return `${flags.filter(Boolean).join(' and ')}: there is no service ${quoted(key)}, so this has no effect`;
  }

  #reportIfUnused(key: string): void {
    const message = this.#whyUnused(key);
    if (message === undefined) this.#lastReported.delete(key);
    if (message === undefined || this.#lastReported.has(key)) return;
    this.#lastReported.set(key, message);
    const [namespace = '', name = ''] = key.split('/');
    const meant = spellerOf(this.#layers.flatMap((layer) => [...layer.keys()]))(key);
    const hint = meant ? `. Did you mean ${meant}?` : '';
    const reason = this.isRedirected(namespace, name) ? 'MissingEndpoints' : 'InvalidSetting';
    this.#options.report(warning(subjectOf('Service', { namespace, name }), reason, message + hint));
  }

  #merge(layer: Map<string, Service>, changes: Change[], touched: Set<string>): void {
    const passed = changes
      .filter((change) => change.kind !== 'service')
      .map((change) =>
        change.kind === 'pod' && change.pod && this.#options.protocolFromPortNames
          ? { ...change, pod: withPortProtocols(change.pod) }
          : change,
      );
    for (const change of changes) {
      if (change.kind !== 'service') continue;
      const key = keyOf(change);
      const before = this.#highest(key);
      if (change.service) layer.set(key, change.service);
      else layer.delete(key);
      if (this.#highest(key) !== before) touched.add(key);
    }
    const batch = [...passed, ...[...touched].flatMap((key) => this.#effective(key))];
    if (batch.length > 0) this.#options.publish(batch);
    for (const key of touched) this.#reportIfUnused(key);
  }

  #highest(key: string): Service | undefined {
    return this.#layers.flatMap((layer) => layer.get(key) ?? []).sort(byRank)[0];
  }

  #withFlags(found: Service): Service {
    const override = this.#overrides.get(keyOf(found));
    const settings = override ? withOverrides(ownSettings(found, override), override.settings) : found.settings;
    const service = withProtocols(
      { ...found, settings },
      settings['app-protocol'],
      this.#options.protocolFromPortNames,
    );
    return override?.redirects.length ? this.#redirected(service, override.redirects) : service;
  }

  #redirected(found: Service, redirects: Redirect[]): Service {
    const service = withRedirects(found, redirects);
    const subject = subjectOf('Service', service);
    for (const { port: asked, endpoints, problems } of redirects) {
      const port = findPort(service.ports, asked);
      const where = listed(endpoints.map(({ host, port: number }) => joinHostPort(host, number)));
      const problem = port ? problems[0] : noSuchPort(service.ports, asked);
      const newEvent =
        port && !problem
          ? notice(subject, 'Redirected', `Port ${showPort(port)} is served by ${where}, as --endpoint says`)
          : warning(subject, 'MissingEndpoints', `--endpoint: ${problem}`);
      const topic = `${keyOf(service)}:${asked}`;
      if (this.#lastReported.get(topic) !== newEvent.message) this.#options.report(newEvent);
      this.#lastReported.set(topic, newEvent.message);
    }
    return service;
  }

  #effective(key: string): Change[] {
    const [namespace = '', name = ''] = key.split('/');
    const found = this.#highest(key);
    const { service, pods } = found ? withHealthPath(this.#withFlags(found)) : { service: undefined, pods: [] };

    const gone = new Map(this.#standIns.get(key)?.map((pod) => [pod.id, pod]));
    const changes: Change[] = [{ kind: 'service', namespace, name, service }];
    for (const pod of pods) {
      if (!isDeepStrictEqual(pod, gone.get(pod.id))) changes.push({ kind: 'pod', id: pod.id, pod });
      gone.delete(pod.id);
    }
    for (const id of gone.keys()) changes.push({ kind: 'pod', id });
    if (pods.length > 0) this.#standIns.set(key, pods);
    else this.#standIns.delete(key);
    return changes;
  }
}
