import { isDeepStrictEqual } from 'node:util';
import { messageOf } from '../../base/errors.js';
import { counted, quoted } from '../../base/text.js';
import { formatDuration } from '../../base/units.js';
import { ConfigError } from '../../model/errors.js';
import { notice, type Report, subjectOf, THE_GATEWAY, warning } from '../../model/event.js';
import type { Source } from '../../model/source.js';
import type { PublishServices } from '../catalog.js';
import { type Lookup, Names, type Resolved } from '../names.js';
import { FileWatch } from './file-watch.js';
import { checkOverrides, type Load, Loader, type LoaderOptions } from './loader.js';
import { addressesIn, buildLocalState, differences, type LocalState, NOTHING } from './local-state.js';

/** A file cut short can still be valid YAML, so a change that leaves less than there was must stand still this long. */
const SHRINK_HOLD_MS = 1200;

export interface LocalSourceOptions extends LoaderOptions {
  lookup: Lookup;
  dnsRefreshMs: number;
  report: Report;
  publish: PublishServices;
  /** No other source has services, so a `--set` must name one of these. */
  onlySource: boolean;
  /** How long a change that may be half-written must stand still. */
  holdMs?: number;
}

function sizeOf({ services, pods }: LocalState): number {
  let size = services.size;
  for (const { ports } of services.values()) for (const { endpoints } of ports) size += 1 + endpoints.length;
  for (const { host, containers } of pods.values()) size += host === undefined ? 0 : 1 + containers.length;
  return size;
}

/** Follows the flags, the manifest files and the DNS names in them, and publishes what changes. */
export class LocalSource implements Source {
  readonly reloads = { success: 0, failure: 0, lastFailed: false };
  readonly #options: LocalSourceOptions;
  readonly #loader: Loader;
  readonly #names: Names;
  readonly #watch: FileWatch;
  #load: Load | undefined;
  #state: LocalState = NOTHING;
  #running = false;
  /** Reloads run one after another. */
  #queue: Promise<unknown> = Promise.resolve();

  constructor(options: LocalSourceOptions) {
    this.#options = options;
    this.#loader = new Loader(options);
    this.#names = new Names(options.lookup, options.dnsRefreshMs, (name, now) => this.#onResolved(name, now));
    this.#watch = new FileWatch(() => [...options.filenames, ...this.#loader.pemPaths]);
  }

  async prepare(): Promise<void> {
    await this.#watch.mark();
    this.#load = await this.#loader.load();
    if (this.#options.onlySource) checkOverrides(this.#load);
    await this.#names.add(addressesIn(this.#load));
  }

  start(): void {
    const load = this.#load as Load;
    this.#running = true;
    this.#warnOf(load.warnings);
    this.#commit(load, () => false);
    if (this.#options.filenames.length + this.#loader.pemPaths.size > 0)
      void this.#watch.run(() => this.#enqueue(false));
  }

  async reload(): Promise<void> {
    const failure = await this.#enqueue(true);
    if (failure) throw failure;
  }

  close(): void {
    this.#running = false;
    this.#watch.stop();
    this.#names.close();
  }

  /** Applies the files whole, or keeps the last good state and resolves to the reason. */
  #enqueue(asked: boolean): Promise<Error | undefined> {
    const outcome = this.#queue
      .then(() => this.#reload(asked))
      .then(
        () => undefined,
        (error: Error) => this.#onFailure(error),
      );
    this.#queue = outcome;
    return outcome;
  }

  async #reload(asked: boolean): Promise<void> {
    await this.#watch.mark();
    const before = this.#load as Load;
    const load = await this.#loader.load(before);
    const vanished = this.#vanishedFrom(before, load);
    await this.#names.add(addressesIn(load));
    const next = buildLocalState(load, this.#names.resolve);
    // A rule cut short before its resourceNames would grant more, not less.
    const risky =
      load.cutShort || sizeOf(next) < sizeOf(this.#state) || !isDeepStrictEqual(next.grants, this.#state.grants);
    if (!asked && risky && !(await this.#holdBack())) return;
    if (!this.#running) return;

    const known = new Set(before.warnings);
    this.#warnOf(load.warnings.filter((text) => !known.has(text)));
    const changes = this.#commit(load, (id) => vanished.has(id.slice(0, id.indexOf('@'))));
    this.reloads.success++;
    if (changes > 0 || asked || this.reloads.lastFailed) {
      this.#options.report(notice(THE_GATEWAY, 'Reloaded', `Manifests reloaded, with ${counted(changes, 'change')}`));
    }
    this.reloads.lastFailed = false;
  }

  /** Resolves to whether the files stayed as they are. */
  #holdBack(): Promise<boolean> {
    const { holdMs = SHRINK_HOLD_MS, report } = this.#options;
    const message = `A file may be half-written, so the change is applied once it has been still for ${formatDuration(holdMs)}`;
    report(notice(THE_GATEWAY, 'ReloadDelayed', message));
    return this.#watch.staysStill(holdMs);
  }

  /** The pod manifests whose file has left its folder. Refuses a load that looks like an accident. */
  #vanishedFrom(before: Load, load: Load): Set<string> {
    const onPurpose = 'To remove its objects on purpose, write "kind: List" and "items: []" in it';
    const vanished = new Set<string>();
    for (const [path, { objects }] of before.manifests) {
      if (objects.length === 0) continue;
      const now = load.manifests.get(path);
      if (now?.objects.length === 0 && !now.hasList)
        throw new ConfigError(`${path}: the file is empty of objects that the gateway uses. ${onPurpose}`);
      if (!now && load.manifests.size === 0)
        throw new ConfigError(`${path}: this file and all others are gone. ${onPurpose}`);
      if (!now)
        for (const { kind, namespace, name } of objects) if (kind === 'Pod') vanished.add(`${namespace}/${name}`);
    }
    return vanished;
  }

  #onFailure(error: Error): Error {
    this.#watch.retryIfTemporary(error);
    this.reloads.failure++;
    this.reloads.lastFailed = true;
    const message = `The last good state is kept: ${messageOf(error).replaceAll('\n', '; ')}`;
    this.#options.report(warning(THE_GATEWAY, 'ReloadFailed', message));
    return error;
  }

  #onResolved(name: string, { hosts, problem }: Resolved): void {
    if (!this.#running || !addressesIn(this.#load as Load).has(name)) return;
    if (problem && hosts.length > 0) {
      this.#options.report(
        warning(THE_GATEWAY, 'LookupFailed', `The last answer for ${quoted(name)} is kept: ${problem}`),
      );
    }
    // An address that has left DNS may already be somebody else's, so it gets no preStop.
    this.#publish(this.#load as Load, () => true);
  }

  #commit(load: Load, skipsPreStop: (podId: string) => boolean): number {
    const addresses = addressesIn(load);
    this.#load = load;
    this.#names.keepOnly((name) => addresses.has(name));
    return this.#publish(load, skipsPreStop);
  }

  #publish(load: Load, skipsPreStop: (podId: string) => boolean): number {
    const before = this.#state;
    this.#state = buildLocalState(load, this.#names.resolve);
    const changes = differences(before, this.#state, skipsPreStop);
    this.#options.publish(changes, load.overrides);
    for (const [key, service] of this.#state.services) {
      const fresh = service.problems.filter((problem) => !before.services.get(key)?.problems.includes(problem));
      for (const problem of fresh)
        this.#options.report(warning(subjectOf('Service', service), 'MissingEndpoints', problem));
    }
    return changes.length;
  }

  #warnOf(warnings: readonly string[]): void {
    for (const text of warnings) this.#options.report(warning(THE_GATEWAY, 'ManifestWarning', text));
  }
}
