import { setTimeout as sleep } from 'node:timers/promises';
import { messageOf } from '../../base/errors.js';
import { fingerprint } from './files.js';

const POLL_MS = 200;
/** A change counts once the files have stood still for this long. */
const SETTLE_MS = 60;

/** Whether a load failed only for lack of file descriptors, and may succeed with the same files. */
export function isTemporary(error: unknown): boolean {
  return /EMFILE|ENFILE/.test(messageOf(error));
}

/**
 * Notices when files change. It polls, because change notifications follow the old file after a rename or a
 * symlink swap, and do not cross many container and network mounts.
 */
export class FileWatch {
  readonly #paths: () => Iterable<string>;
  #seen: string | undefined;
  #stopped = false;

  constructor(paths: () => Iterable<string>) {
    this.#paths = paths;
  }

  /** Records how the files are now, to compare with later. Call it before reading them. */
  async mark(): Promise<void> {
    this.#seen = await fingerprint(this.#paths());
  }

  /** After a temporary error, the next poll counts as a change. */
  retryIfTemporary(error: unknown): void {
    if (isTemporary(error)) this.#seen = undefined;
  }

  async changed(): Promise<boolean> {
    return (await fingerprint(this.#paths())) !== this.#seen;
  }

  /** Waits up to `ms`, and says whether the files stayed as marked. */
  async staysStill(ms: number): Promise<boolean> {
    for (let waited = 0; waited < ms; waited += SETTLE_MS) {
      await sleep(SETTLE_MS, undefined, { ref: false });
      if (this.#stopped || (await this.changed())) return false;
    }
    return true;
  }

  /** `onChange` must not reject, and is not called again before it has finished. */
  async run(onChange: () => Promise<unknown>): Promise<void> {
    while (!this.#stopped) {
      await sleep(POLL_MS, undefined, { ref: false });
      if (this.#stopped || !(await this.changed())) continue;
      await this.mark();
      if (await this.staysStill(SETTLE_MS)) await onChange();
      else this.#seen = undefined;
    }
  }

  stop(): void {
    this.#stopped = true;
  }
}
