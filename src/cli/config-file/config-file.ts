// A config file for as long as a command runs: read at the start, and again for its forwards when it is edited.
import { stat } from 'node:fs/promises';
import { dirname, resolve } from 'node:path';
import { isDeepStrictEqual } from 'node:util';
import { decodeText } from '../../base/decode-text.js';
import { ignoreError, messageOf } from '../../base/errors.js';
import type { Forward } from '../../config/forward-options.js';
import { FileWatch } from '../../discovery/local/file-watch.js';
import { readBounded } from '../../discovery/local/files.js';
import { parseForward } from '../../forward/arguments.js';
import type { Forwards } from '../../forward/forwards.js';
import type { ListedSpec } from '../../forward/port-plan.js';
import { ConfigError } from '../../model/errors.js';
import { notice, type Report, THE_GATEWAY, warning } from '../../model/event.js';
import type { Source } from '../../model/source.js';
import { parseConfig } from './document.js';
import { type Reader, Reading } from './reading.js';

const MAX_BYTES = 2 ** 20;
/** A forward that names no context or namespace of its own takes them from these. */
const WHERE_FORWARDS_LEAD = ['kubeconfig', 'context', 'namespace'];

type Apply = (forwards: readonly Forward[]) => Promise<void>;

async function textOf(path: string): Promise<string> {
  const bytes = await readBounded(path, MAX_BYTES).catch((error) => {
    // That flag is for manifests alone.
    throw new ConfigError(messageOf(error).replace(' (--max-manifest-size)', ''));
  });
  return decodeText(bytes);
}

export class ConfigFile {
  private constructor(
    readonly path: string,
    /** The file as it was at the start. */
    readonly first: Reading,
    private readonly reader: Reader,
    /** A pipe has none, since it can be read only once. */
    private readonly watch: FileWatch | undefined,
  ) {}

  /** @throws {ConfigError} with every mistake. */
  static async open(path: string, command: Omit<Reader, 'folder'>): Promise<ConfigFile> {
    const isRegular = (await stat(path).catch(ignoreError))?.isFile();
    const watch = isRegular ? new FileWatch(() => [path]) : undefined;
    await watch?.mark();
    const reader = { ...command, folder: resolve(isRegular ? dirname(path) : '.') };
    return new ConfigFile(path, await Reading.of(parseConfig(path, await textOf(path)), reader), reader, watch);
  }

  /** For `port-forward` and `run`: opens the file's forwards beside `others`, and keeps them as the file has them. */
  async keepOpen(forwards: Forwards, others: readonly ListedSpec[], say: (text: string) => void): Promise<void> {
    const apply: Apply = (list) => forwards.apply([...others, ...list.map(parseForward)]);
    await apply(this.first.forwards);
    this.follow(apply, ({ message }) => say(message)).start();
  }

  /** Once started, it gives `apply` the forwards of each sound edit. */
  follow(apply: Apply, report: Report): Source {
    let last: Promise<unknown> = Promise.resolve();
    // One at a time, or an earlier text could be applied after a later one.
    const reload = (): Promise<void> => {
      const next = last.then(() => this.#reload(apply, report));
      last = next.catch(ignoreError);
      return next;
    };
    return {
      start: () => void this.watch?.run(() => reload().catch(ignoreError)),
      reload,
      close: () => this.watch?.stop(),
    };
  }

  async #reload(apply: Apply, report: Report): Promise<void> {
    if (!this.watch) return;
    let edited: Reading | undefined;
    try {
      await this.watch.mark();
      const text = await textOf(this.path);
      // `command > FILE` leaves it so for as long as the command takes.
      if (text === '') throw new ConfigError('it is empty; to close every forward, write "forwards: []"');
      edited = await Reading.of(parseConfig(this.path, text), this.reader);
      for (const text of edited.warnings) report(warning(THE_GATEWAY, 'GuardNotApplied', text));
      const changed = this.#changesIn(edited);
      const holdsForwards = changed.some((name) => WHERE_FORWARDS_LEAD.includes(name));
      for (const name of changed) {
        const more = WHERE_FORWARDS_LEAD.includes(name) ? '; until then the forwards stay as they are' : '';
        const place = name in edited.values ? edited.placeOf(name) : this.path;
        report(warning(THE_GATEWAY, 'RestartNeeded', `${place}: ${name} has changed, which takes a restart${more}`));
      }
      if (holdsForwards) return;
      await apply(edited.forwards);
      report(notice(THE_GATEWAY, 'Reloaded', `${this.path} reloaded`));
    } catch (error) {
      this.watch.retryIfTemporary(error);
      const problems = error instanceof ConfigError ? error.problems : [messageOf(error)];
      const outcome = edited
        ? 'has forwards that could not be opened'
        : 'could not be reloaded, so all stays as it was';
      const causes = problems.map((problem) => edited?.locate(problem) ?? problem).join('; ');
      report(warning(THE_GATEWAY, 'ReloadFailed', `${this.path} ${outcome}: ${causes}`));
      throw error;
    }
  }

  #changesIn({ values }: Reading): string[] {
    const names = Object.keys({ ...this.first.values, ...values });
    return names.filter((name) => name !== 'forwards' && !isDeepStrictEqual(this.first.values[name], values[name]));
  }
}
