import { stat } from 'node:fs/promises';
import { ignoreError, messageOf } from '../base/errors.js';
import { FileWatch, isTemporary } from '../discovery/local/file-watch.js';
import { readBounded } from '../discovery/local/files.js';
import { notice, type Report, THE_GATEWAY, warning } from '../model/event.js';
import type { Source } from '../model/source.js';

export const MAX_SECRET_BYTES = 32 * 1024 * 1024;

export interface FileUser {
  /** Throws if the contents have a problem. */
  use(contents: Buffer[]): void | Promise<void>;
  /**
   * For a list of who may get in, from which nothing that was removed may go on working. `use` then takes the sound
   * lines before it throws, and this is called if the file cannot be read at all. Without it, the last good content stays.
   */
  withdrawAll?(): void | Promise<void>;
}

/** Files of secrets that are read at start and again when they change. */
export class WatchedFiles implements Source {
  /** Set for as long as the files on disk differ from the contents in use. */
  problem: string | undefined;
  readonly #paths: readonly string[];
  readonly #user: FileUser;
  readonly #report: Report;
  readonly #watch: FileWatch;
  /** Contents by path. A pipe, as from `<(command)`, would be empty if it were read again. */
  readonly #piped = new Map<string, Buffer>();

  constructor(paths: readonly string[], user: FileUser, report: Report) {
    this.#paths = paths;
    this.#user = user;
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
      const outcome =
        this.#user.withdrawAll && !isTemporary(error)
          ? 'nothing was added, and what was removed or cannot be read has ended'
          : 'the last good content is kept';
      this.problem = `${this.#paths.join(' and ')} could not be reloaded, so ${outcome}: ${cause}`;
      this.#report(warning(THE_GATEWAY, 'ReloadFailed', this.problem));
      throw error;
    }
  }

  close(): void {
    this.#watch.stop();
  }

  async #bytesOf(path: string): Promise<Buffer> {
    const bytes = this.#piped.get(path) ?? (await readBounded(path, MAX_SECRET_BYTES));
    if ((await stat(path).catch(ignoreError))?.isFIFO()) this.#piped.set(path, bytes);
    return bytes;
  }

  async #read(): Promise<void> {
    await this.#watch.mark();
    const contents = await Promise.all(this.#paths.map((path) => this.#bytesOf(path))).catch(async (error) => {
      if (!isTemporary(error)) await this.#user.withdrawAll?.();
      throw error;
    });
    await this.#user.use(contents);
  }
}
