import { messageOf } from '../../base/errors.js';
import { inSlices } from '../../base/pacer.js';
import { Queue } from '../../base/promises.js';
import { counted } from '../../base/text.js';
import { formatDuration } from '../../base/units.js';
import { notice, THE_GATEWAY, warning } from '../../model/event.js';
import type { Source } from '../../model/source.js';
import type { ManifestObject } from '../manifests/objects.js';
import { mayBeHalfWritten, vanishedFrom } from './accidents.js';
import { checkOverrides } from './conflicts.js';
import { FileWatch, isTemporary } from './file-watch.js';
import { grantsIn } from './grants.js';
import { type Load, Loader, type LoaderOptions } from './loader.js';
import { type Draft, Publisher, type PublisherOptions } from './publisher.js';

const HOLD_MS = 1200;

export interface LocalSourceOptions extends LoaderOptions, PublisherOptions {
  /** No other source has services, so a `--set` or `--endpoint` must name one of these. */
  onlySource: boolean;
  /** How long a change that may be half-written must stand still. */
  holdMs?: number;
}

/** Loads the flags and manifest files at the start and after each change, and hands each good load to the publisher. */
export class LocalSource implements Source {
  readonly reloads = { success: 0, failure: 0, lastFailed: false };
  readonly #options: Required<LocalSourceOptions>;
  readonly #loader: Loader;
  readonly #publisher: Publisher;
  readonly #watch: FileWatch;
  /** The publisher has a queue of its own, so a new DNS answer does not wait while files are parsed or held back. */
  readonly #queue = new Queue();
  #lastGood!: Load;
  /** Set from `prepare` until `start` has published it. */
  #firstDraft: Draft | undefined;
  /** The roles and bindings that can still be read, while the files are broken. */
  #readableRights: ManifestObject[] | undefined;
  #running = false;
  #watching = false;

  constructor(options: LocalSourceOptions) {
    this.#options = { holdMs: HOLD_MS, ...options };
    this.#loader = new Loader(options);
    this.#publisher = new Publisher(options);
    this.#watch = new FileWatch(() => [...options.filenames, ...this.#loader.pemPaths]);
  }

  /** Whether the manifests have a rule on `services/proxy` or `pods/proxy`. It is known from `prepare` on. */
  get hasRules(): boolean {
    return (this.#firstDraft?.plan ?? this.#publisher).state.hasRules;
  }

  async prepare(): Promise<void> {
    await this.#watch.mark();
    this.#lastGood = await this.#loader.load();
    if (this.#options.onlySource) checkOverrides(this.#lastGood);
    this.#firstDraft = await this.#publisher.draft(this.#lastGood);
  }

  /** Resolves once everything has been published. */
  async start(): Promise<void> {
    this.#running = true;
    await this.#publisher.publish(this.#firstDraft as Draft);
    this.#firstDraft = undefined;
    this.#watchIfNeeded();
  }

  /** Resolves once the change has been published. @throws {ConfigError}, and then nothing has changed. */
  edit(verb: 'apply' | 'remove', objects: unknown): Promise<void> {
    return this.#queue.run(async () => {
      const load = await this.#loader.edit(this.#lastGood, verb, objects);
      await this.#publisher.publish(await this.#publisher.draft(load));
      this.#lastGood = load;
      if (this.#readableRights) await this.#limitRightsTo(this.#readableRights);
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
    this.#publisher.close();
  }

  #watchIfNeeded(): void {
    if (this.#watching || !this.#running || this.#options.filenames.length + this.#loader.pemPaths.size === 0) return;
    this.#watching = true;
    void this.#watch.run(() => this.#enqueue(false));
  }

  /** Applies the files whole, or keeps the last good state and resolves to the reason. */
  #enqueue(asked: boolean): Promise<Error | undefined> {
    return this.#queue.run(() =>
      this.#reload(asked).then(
        () => undefined,
        (error: Error) => (this.#running ? this.#onFailure(error, asked) : undefined),
      ),
    );
  }

  /** `asked` is true for a signal or a call, and false when the watch has seen a change. */
  async #reload(asked: boolean): Promise<void> {
    await this.#watch.mark();
    const load = await this.#loader.load(this.#lastGood);
    if (!this.#running) return;
    const vanished = await inSlices(vanishedFrom(this.#lastGood, load));
    const draft = await this.#publisher.draft(load, ({ id }) => vanished.has(id.slice(0, id.indexOf('@'))));
    const isSuspect = !asked && (await inSlices(mayBeHalfWritten(load, draft.plan, this.#publisher.state)));
    if (isSuspect && !(await this.#holdBack())) return;

    const changes = await this.#publisher.publish(draft);
    this.#lastGood = load;
    if (!this.#running) return;
    if (this.#readableRights) this.#options.publish([{ kind: 'grantLimit', grants: undefined }]);
    this.#readableRights = undefined;
    this.reloads.success++;
    if (changes > 0 || asked || this.reloads.lastFailed)
      this.#options.report(notice(THE_GATEWAY, 'Reloaded', `Manifests reloaded, with ${counted(changes, 'change')}`));
    this.reloads.lastFailed = false;
  }

  /** Resolves to whether the files stayed as they are. */
  #holdBack(): Promise<boolean> {
    const { holdMs, report } = this.#options;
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
    const readable = await this.#loader.readableObjects(this.#lastGood).catch(() => []);
    if (!asked && !(await this.#watch.staysStill(this.#options.holdMs))) return;
    if (!this.#running) return;
    await this.#limitRightsTo(readable.filter((object) => 'rules' in object || 'subjects' in object));
    const message =
      'Until the manifests load again, a role or binding that was removed or cannot be read grants nothing';
    this.#options.report(warning(THE_GATEWAY, 'RightsLimited', message));
  }

  /**
   * A failed reload keeps the last good state, but must not keep a right that the same edit removed. So until the files
   * load again, a right counts only if what can still be read of them, or what a program has applied, grants it too.
   */
  async #limitRightsTo(readable: ManifestObject[]): Promise<void> {
    this.#readableRights = readable;
    const applied = [...this.#lastGood.applied.values()].flatMap(({ objects }) => objects);
    this.#options.publish([{ kind: 'grantLimit', grants: await inSlices(grantsIn([...readable, ...applied])) }]);
  }
}
