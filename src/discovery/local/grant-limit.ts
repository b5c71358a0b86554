import { inSlices } from '../../base/pacer.js';
import type { Publish } from '../../model/change.js';
import type { ManifestObject } from '../manifests/objects.js';
import { grantsIn } from './grants.js';
import type { Applied } from './loader.js';

/**
 * A failed reload keeps the last good state, but must not keep a right that the same edit removed. So until the files
 * load again, a right counts only if what can still be read of them grants it too.
 */
export class GrantLimit {
  readonly #publish: Publish;
  /** The roles and bindings of the broken files. Undefined while there is no limit. */
  #readable: ManifestObject[] | undefined;

  constructor(publish: Publish) {
    this.#publish = publish;
  }

  set(readable: readonly ManifestObject[], applied: Applied): Promise<void> {
    this.#readable = readable.filter((object) => 'rules' in object || 'subjects' in object);
    return this.follow(applied);
  }

  /** What a program applies counts while the files are broken too. */
  async follow(applied: Applied): Promise<void> {
    if (!this.#readable) return;
    const objects = [...this.#readable, ...[...applied.values()].flatMap((group) => group.objects)];
    this.#publish([{ kind: 'grantLimit', grants: await inSlices(grantsIn(objects)) }]);
  }

  lift(): void {
    if (this.#readable) this.#publish([{ kind: 'grantLimit', grants: undefined }]);
    this.#readable = undefined;
  }
}
