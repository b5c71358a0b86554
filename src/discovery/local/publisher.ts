import { messageOf } from '../../base/errors.js';
import { each, inSlices, type Steps } from '../../base/pacer.js';
import { Queue } from '../../base/promises.js';
import { quoted } from '../../base/text.js';
import { type Report, subjectOf, THE_GATEWAY, warning } from '../../model/event.js';
import type { Pod } from '../../model/pod.js';
import { keyOf } from '../../model/service.js';
import { inBatches } from '../batches.js';
import type { PublishServices } from '../catalog.js';
import { type Lookup, Names, type Resolved } from '../names.js';
import type { Load } from './loader.js';
import { addressesIn, type LocalState, NOTHING, problemsToReport } from './local-state.js';
import { type Plan, planFor } from './plan.js';

export interface PublisherOptions {
  lookup: Lookup;
  dnsRefreshMs: number;
  report: Report;
  publish: PublishServices;
}

/** A load whose names are being looked up. */
interface Followed {
  load: Load;
  /** Every address that it mentions. */
  addresses: Set<string>;
}

/** A plan, with what it takes to make it again if the state or a DNS answer changes before it is published. */
export interface Draft {
  plan: Plan;
  followed: Followed;
  skipsPreStop(pod: Pod): boolean;
  from: LocalState;
  dnsVersion: number;
}

/** Publishes the changes that a load makes, and more whenever one of its DNS names gets a new answer. */
export class Publisher {
  state: LocalState = NOTHING;
  readonly #options: PublisherOptions;
  readonly #names: Names;
  readonly #queue = new Queue();
  #followed: Followed | undefined;
  /** Goes up with each changed DNS answer. */
  #dnsVersion = 0;
  #publishedDnsVersion = 0;
  #refreshWaiting = false;
  #closed = false;

  constructor(options: PublisherOptions) {
    this.#options = options;
    this.#names = new Names(options.lookup, options.dnsRefreshMs, (name, now) => this.#onResolved(name, now));
  }

  /** Looks up the load's names and works out its changes. @throws {ConfigError} if they would not fit in memory. */
  async draft(load: Load, skipsPreStop: (pod: Pod) => boolean = () => false): Promise<Draft> {
    const addresses = await inSlices(addressesIn(load));
    await this.#names.add(addresses);
    // An address that has left DNS may already be somebody else's, so it gets no preStop.
    return this.#plan({ load, addresses }, (pod) => skipsPreStop(pod) || this.#hasLeftDns(pod));
  }

  /** Resolves to the number of changes, once all are published. */
  publish(draft: Draft): Promise<number> {
    return this.#queue.run(async () => {
      const isCurrent = draft.dnsVersion === this.#dnsVersion && draft.from === this.state;
      const current = isCurrent ? draft : await this.#plan(draft.followed, draft.skipsPreStop);
      const { load, addresses } = current.followed;
      await inSlices(this.#warnOf(load.warnings, this.#followed?.load.warnings ?? []));
      this.#names.keepOnly((name) => addresses.has(name));
      await this.#apply(current);
      return current.plan.count;
    });
  }

  close(): void {
    this.#closed = true;
    this.#names.close();
  }

  async #plan(followed: Followed, skipsPreStop: Draft['skipsPreStop']): Promise<Draft> {
    const [from, dnsVersion] = [this.state, this.#dnsVersion];
    const plan = await planFor(followed.load, from, this.#names.resolve, skipsPreStop);
    return { plan, followed, skipsPreStop, from, dnsVersion };
  }

  #hasLeftDns({ host, hostname }: Pod): boolean {
    return hostname !== undefined && !this.#names.resolve(hostname).hosts.some((now) => now.host === host);
  }

  #onResolved(name: string, { hosts, problem }: Resolved): void {
    this.#dnsVersion++;
    if (this.#closed || !this.#followed?.addresses.has(name)) return;
    if (problem && hosts.length > 0) this.#lookupFailed(`The last answer for ${quoted(name)} is kept: ${problem}`);
    this.#refreshSoon();
  }

  #lookupFailed(message: string): void {
    this.#options.report(warning(THE_GATEWAY, 'LookupFailed', message));
  }

  /** Publishes the same load with the newest DNS answers. Answers that come while it waits its turn share it. */
  #refreshSoon(): void {
    if (this.#refreshWaiting) return;
    this.#refreshWaiting = true;
    this.#queue
      .run(async () => {
        this.#refreshWaiting = false;
        if (this.#closed || this.#dnsVersion === this.#publishedDnsVersion) return;
        // Only DNS has changed, so every pod that goes has left it.
        await this.#apply(await this.#plan(this.#followed as Followed, () => true));
      })
      .catch((error) => {
        this.#lookupFailed(`The last answers are kept: ${messageOf(error)}`);
        setTimeout(() => this.#refreshSoon(), this.#options.dnsRefreshMs).unref();
      });
  }

  #apply({ plan, followed, from, dnsVersion }: Draft): Promise<void> {
    this.#followed = followed;
    this.state = plan.state;
    this.#publishedDnsVersion = dnsVersion;
    if (dnsVersion !== this.#dnsVersion) this.#refreshSoon();
    return inSlices(this.#emit(plan, from));
  }

  *#emit({ groups, count, state }: Plan, before: LocalState): Steps {
    const { publish, report } = this.#options;
    yield* this.#warnOf(state.warnings, before.warnings);
    // A certificate that --set names may be all that has changed.
    for (const batch of count > 0 ? inBatches(groups) : [[]]) {
      if (this.#closed) return;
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
