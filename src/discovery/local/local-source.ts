import { messageOf } from '../../base/errors.js';
import { each, inSlices, type Steps } from '../../base/pacer.js';
import { Queue } from '../../base/queue.js';
import { counted, quoted } from '../../base/text.js';
import { formatDuration } from '../../base/units.js';
import { ConfigError } from '../../model/errors.js';
import { notice, type Report, subjectOf, THE_GATEWAY, warning } from '../../model/event.js';
import type { Pod } from '../../model/pod.js';
import { keyOf } from '../../model/service.js';
import type { Source } from '../../model/source.js';
import { inBatches } from '../batches.js';
import type { PublishServices } from '../catalog.js';
import { type Lookup, Names, type Resolved } from '../names.js';
import { checkOverrides } from './conflicts.js';
import { FileWatch, isTemporary } from './file-watch.js';
import { GrantLimit } from './grant-limit.js';
import { type Load, Loader, type LoaderOptions } from './loader.js';
import { addressesIn, type LocalState, NOTHING, problemsToReport } from './local-state.js';
import { type Plan, planFor } from './plan.js';

/** A file cut short can still be valid YAML, so a change that leaves less than there was must stand still this long. */
const SHRINK_HOLD_MS = 1200;

export interface LocalSourceOptions extends LoaderOptions {
  lookup: Lookup;
  dnsRefreshMs: number;
  report: Report;
  publish: PublishServices;
  /** No other source has services, so a `--set` or `--endpoint` must name one of these. */
  onlySource: boolean;
  /** How long a change that may be half-written must stand still. */
  holdMs?: number;
}

/** A load, with every address that it mentions. */
interface Reading {
  load: Load;
  addresses: Set<string>;
}

function* sizeOf({ services, pods }: LocalState): Steps<number> {
  let size = services.size;
  yield* each(services.values(), ({ ports }) => {
    for (const { endpoints } of ports) size += 1 + endpoints.length;
  });
  yield* each(pods.values(), ({ host, containers }) => {
    size += host === undefined ? 0 : 1 + containers.length;
  });
  return size;
}

/** The pod manifests whose file has left its folder. Refuses a load that looks like an accident. */
function* vanishedFrom(before: Load, load: Load): Steps<Set<string>> {
  const onPurpose = 'To remove its objects on purpose, write "kind: List" and "items: []" in it';
  const vanished = new Set<string>();
  for (const [path, { objects }] of before.manifests) {
    if (objects.length === 0) continue;
    const now = load.manifests.get(path);
    if (now?.objects.length === 0 && !now.hasList)
      throw new ConfigError(`${path}: the file is empty of objects that the gateway uses. ${onPurpose}`);
    if (!now && load.manifests.size === 0)
      throw new ConfigError(`${path}: this file and all others are gone. ${onPurpose}`);
    if (!now) yield* each(objects, (object) => object.kind === 'Pod' && vanished.add(keyOf(object)));
  }
  return vanished;
}

/** Follows the flags, the manifest files and the DNS names in them, and publishes what changes. */
export class LocalSource implements Source {
  readonly reloads = { success: 0, failure: 0, lastFailed: false };
  readonly #options: LocalSourceOptions;
  readonly #loader: Loader;
  readonly #names: Names;
  readonly #watch: FileWatch;
  readonly #grantLimit: GrantLimit;
  readonly #reloading = new Queue();
  /** Apart from `#reloading`, so that a new DNS answer does not wait while files are parsed or held back. */
  readonly #publishing = new Queue();
  #reading: Reading | undefined;
  #state: LocalState = NOTHING;
  /** Between `prepare` and `start`. */
  #firstPlan: Plan | undefined;
  /** Counts changed DNS answers. A plan made at an earlier count may be out of date. */
  #answers = 0;
  /** The count that the published state was planned at. */
  #publishedAnswers = 0;
  #refreshWaiting = false;
  #running = false;
  #watching = false;

  constructor(options: LocalSourceOptions) {
    this.#options = options;
    this.#loader = new Loader(options);
    this.#names = new Names(options.lookup, options.dnsRefreshMs, (name, now) => this.#onResolved(name, now));
    this.#watch = new FileWatch(() => [...options.filenames, ...this.#loader.pemPaths]);
    this.#grantLimit = new GrantLimit(options.publish);
  }

  /** Whether the manifests have a rule on `services/proxy` or `pods/proxy`. It is known from `prepare` on. */
  get hasRules(): boolean {
    return (this.#firstPlan?.state ?? this.#state).hasRules;
  }

  async prepare(): Promise<void> {
    await this.#watch.mark();
    const load = await this.#loader.load();
    if (this.#options.onlySource) checkOverrides(load);
    this.#reading = await this.#lookUp(load);
    this.#publishedAnswers = this.#answers;
    this.#firstPlan = await planFor(load, NOTHING, this.#names.resolve);
  }

  /** Resolves once everything has been published. */
  async start(): Promise<void> {
    const [reading, plan] = [this.#reading as Reading, this.#firstPlan as Plan];
    this.#firstPlan = undefined;
    this.#running = true;
    await this.#publishing.run(async () => {
      await inSlices(this.#warnOf(reading.load.warnings, []));
      await this.#publish(reading, plan, this.#publishedAnswers);
    });
    this.#watchIfNeeded();
  }

  /** Resolves once the change has been published. @throws {ConfigError}, and then nothing has changed. */
  edit(verb: 'apply' | 'remove', objects: unknown): Promise<void> {
    return this.#reloading.run(async () => {
      const before = (this.#reading as Reading).load;
      const reading = await this.#lookUp(await this.#loader.edit(before, verb, objects));
      await this.#publishing.run(async () => {
        const answers = this.#answers;
        const plan = await planFor(reading.load, this.#state, this.#names.resolve, (pod) => this.#hasLeftDns(pod));
        await inSlices(this.#warnOf(reading.load.warnings, before.warnings));
        await this.#publish(reading, plan, answers);
      });
      await this.#grantLimit.follow(reading.load.applied);
      this.#watchIfNeeded();
    });
  }

  async reload(): Promise<void> {
    const failure = await this.#enqueue(true);
    if (failure) throw failure;
  }

  close(): void {
    this.#running = false;
    this.#watch.stop();
    this.#loader.close();
    this.#names.close();
  }

  #watchIfNeeded(): void {
    if (this.#watching || !this.#running || this.#options.filenames.length + this.#loader.pemPaths.size === 0) return;
    this.#watching = true;
    void this.#watch.run(() => this.#enqueue(false));
  }

  /** Applies the files whole, or keeps the last good state and resolves to the reason. */
  #enqueue(asked: boolean): Promise<Error | undefined> {
    return this.#reloading.run(() =>
      this.#reload(asked).then(
        () => undefined,
        (error: Error) => (this.#running ? this.#onFailure(error, asked) : undefined),
      ),
    );
  }

  async #lookUp(load: Load): Promise<Reading> {
    const addresses = await inSlices(addressesIn(load));
    await this.#names.add(addresses);
    return { load, addresses };
  }

  async #reload(asked: boolean): Promise<void> {
    await this.#watch.mark();
    const before = (this.#reading as Reading).load;
    const load = await this.#loader.load(before);
    if (!this.#running) return;
    const vanished = await inSlices(vanishedFrom(before, load));
    const reading = await this.#lookUp(load);
    // The plan may be the first to carry a new DNS answer.
    const skipsPreStop = (pod: Pod): boolean =>
      vanished.has(pod.id.slice(0, pod.id.indexOf('@'))) || this.#hasLeftDns(pod);
    const makePlan = (): Promise<Plan> => planFor(load, this.#state, this.#names.resolve, skipsPreStop);
    let answers = this.#answers;
    const from = this.#state;
    let plan = await makePlan();
    if (!asked && (await inSlices(this.#mayBeHalfWritten(load, plan))) && !(await this.#holdBack())) return;

    await this.#publishing.run(async () => {
      if (answers !== this.#answers || from !== this.#state) {
        answers = this.#answers;
        plan = await makePlan();
      }
      await inSlices(this.#warnOf(load.warnings, before.warnings));
      await this.#publish(reading, plan, answers);
    });
    if (!this.#running) return;
    this.#grantLimit.lift();
    this.reloads.success++;
    if (plan.count > 0 || asked || this.reloads.lastFailed) {
      this.#options.report(
        notice(THE_GATEWAY, 'Reloaded', `Manifests reloaded, with ${counted(plan.count, 'change')}`),
      );
    }
    this.reloads.lastFailed = false;
  }

  #hasLeftDns({ host, hostname }: Pod): boolean {
    return hostname !== undefined && !this.#names.resolve(hostname).hosts.some((now) => now.host === host);
  }

  *#mayBeHalfWritten({ cutShort }: Load, { state, grantsChanged }: Plan): Steps<boolean> {
    // A rule cut short before its resourceNames would grant more, not less.
    return cutShort || grantsChanged || (yield* sizeOf(state)) < (yield* sizeOf(this.#state));
  }

  /** Resolves to whether the files stayed as they are. */
  #holdBack(): Promise<boolean> {
    const { holdMs = SHRINK_HOLD_MS, report } = this.#options;
    const message = `A file may be half-written, so the change is applied once it has been still for ${formatDuration(holdMs)}`;
    report(notice(THE_GATEWAY, 'ReloadDelayed', message));
    return this.#watch.staysStill(holdMs);
  }

  async #onFailure(error: Error, asked: boolean): Promise<Error> {
    this.#watch.retryIfTemporary(error);
    this.reloads.failure++;
    this.reloads.lastFailed = true;
    const message = `The last good state is kept: ${messageOf(error).replaceAll('\n', '; ')}`;
    this.#options.report(warning(THE_GATEWAY, 'ReloadFailed', message));
    if (this.hasRules && !isTemporary(error)) await this.#withdrawRights(asked);
    return error;
  }

  /** A half-written file must not cut anybody off, so unless the reload was asked for, the files must stand still. */
  async #withdrawRights(asked: boolean): Promise<void> {
    const { load } = this.#reading as Reading;
    const readable = await this.#loader.readableObjects(load).catch(() => []);
    if (!asked && !(await this.#watch.staysStill(this.#options.holdMs ?? SHRINK_HOLD_MS))) return;
    if (!this.#running) return;
    await this.#grantLimit.set(readable, load.applied);
    const message =
      'Until the manifests load again, a role or binding that was removed or cannot be read grants nothing';
    this.#options.report(warning(THE_GATEWAY, 'RightsLimited', message));
  }

  #onResolved(name: string, { hosts, problem }: Resolved): void {
    this.#answers++;
    if (!this.#running || !this.#reading?.addresses.has(name)) return;
    if (problem && hosts.length > 0) {
      this.#options.report(
        warning(THE_GATEWAY, 'LookupFailed', `The last answer for ${quoted(name)} is kept: ${problem}`),
      );
    }
    this.#refreshSoon();
  }

  /** Publishes the same files with the newest DNS answers. Answers that come while it waits its turn share it. */
  #refreshSoon(): void {
    if (this.#refreshWaiting) return;
    this.#refreshWaiting = true;
    this.#publishing
      .run(() => {
        this.#refreshWaiting = false;
        return this.#publishAnswers();
      })
      .catch((error) => {
        const { report, dnsRefreshMs } = this.#options;
        report(warning(THE_GATEWAY, 'LookupFailed', `The last answers are kept: ${messageOf(error)}`));
        setTimeout(() => this.#refreshSoon(), dnsRefreshMs).unref();
      });
  }

  async #publishAnswers(): Promise<void> {
    const [reading, answers] = [this.#reading as Reading, this.#answers];
    if (!this.#running || answers === this.#publishedAnswers) return;
    // An address that has left DNS may already be somebody else's, so it gets no preStop.
    await this.#publish(reading, await planFor(reading.load, this.#state, this.#names.resolve, () => true), answers);
  }

  /** `answers` is the count that the plan was made at. */
  async #publish(reading: Reading, plan: Plan, answers: number): Promise<void> {
    const before = this.#state;
    if (reading !== this.#reading) this.#names.keepOnly((name) => reading.addresses.has(name));
    this.#reading = reading;
    this.#state = plan.state;
    this.#publishedAnswers = answers;
    if (answers !== this.#answers) this.#refreshSoon();
    await inSlices(this.#emit(plan, before));
  }

  *#emit({ groups, count, state }: Plan, before: LocalState): Steps {
    const { publish, report } = this.#options;
    yield* this.#warnOf(state.warnings, before.warnings);
    // A certificate that --set names may be all that has changed.
    for (const batch of count > 0 ? inBatches(groups) : [[]]) {
      if (!this.#running) return;
      publish(batch, state.overrides);
      for (const change of batch) {
        if (change.kind !== 'service' || !change.service) continue;
        const known = before.services.get(keyOf(change))?.problems;
        for (const problem of problemsToReport(change.service))
          if (!known?.includes(problem)) report(warning(subjectOf('Service', change), 'MissingEndpoints', problem));
      }
      yield;
    }
  }

  *#warnOf(warnings: readonly string[], earlier: readonly string[]): Steps {
    const known = new Set<string>();
    yield* each(earlier, (text) => known.add(text));
    yield* each(
      warnings,
      (text) => known.has(text) || this.#options.report(warning(THE_GATEWAY, 'ManifestWarning', text)),
    );
  }
}
