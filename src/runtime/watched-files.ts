import { ignoreError, messageOf } from '../base/errors.js';
import { FileWatch } from '../discovery/local/file-watch.js';
import { readBounded } from '../discovery/local/files.js';
import { notice, type Report, THE_GATEWAY, warning } from '../model/event.js';
import type { Source } from '../model/source.js';

export const MAX_SECRET_BYTES = 32 * 1024 * 1024;

/** Files of secrets that are read at start and again when they change. If they go bad, the last good content stays. */
export class WatchedFiles implements Source {
  /** Set for as long as what is on disk is not what is in use. */
  problem: string | undefined;
  readonly #paths: readonly string[];
  readonly #use: (contents: Buffer[]) => void | Promise<void>;
  readonly #report: Report;
  readonly #watch: FileWatch;

  /** `use` throws to refuse the contents. */
  constructor(paths: readonly string[], use: (contents: Buffer[]) => void | Promise<void>, report: Report) {
    this.#paths = paths;
    this.#use = use;
    this.#report = report;
    this.#watch = new FileWatch(() => paths);
  }

  prepare(): Promise<void> {
    return this.#read();
  }

  start(): void {
    void this.#watch.run(() => this.reload().catch(ignoreError));
  }

  async reload(): Promise<void> {
    try {
      await this.#read();
      this.problem = undefined;
      this.#report(notice(THE_GATEWAY, 'Reloaded', `${this.#paths.join(' and ')} reloaded`));
    } catch (error) {
      this.#watch.retryIfTemporary(error);
      const cause = messageOf(error).replaceAll('\n', '; ');
      this.problem = `${this.#paths.join(' and ')} could not be reloaded, so the last good content is in use, and what was removed from it still works: ${cause}`;
      this.#report(warning(THE_GATEWAY, 'ReloadFailed', `The last good content is kept: ${cause}`));
      throw error;
    }
  }

  close(): void {
    this.#watch.stop();
  }

  async #read(): Promise<void> {
    await this.#watch.mark();
    await this.#use(await Promise.all(this.#paths.map((path) => readBounded(path, MAX_SECRET_BYTES))));
  }
}
