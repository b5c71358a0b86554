import { each, type Steps } from '../../base/pacer.js';
import type { Entry } from '../manifests/manifest.js';
import type { ManifestObject } from '../manifests/objects.js';

/** Which of a file's objects came from one document. */
interface Span {
  line: number;
  from: number;
  count: number;
  hasList: boolean;
}

/** What one file holds, put together from the parser's entries and the documents that have not changed. */
export class ManifestFile {
  readonly objects: ManifestObject[] = [];
  readonly errors: string[] = [];
  readonly warnings: string[] = [];
  /** The certificate and key files that it names. Their text is in its objects, so each reload must parse it again. */
  readonly pemPaths = new Set<string>();
  /** An empty list is meant to be empty, where an empty file may only be half-written. */
  hasList = false;
  /** The line of each object. */
  readonly #lines: number[] = [];
  /** By digest: the documents that mean the same wherever in the file they stand, and whenever they are read. */
  readonly #reusable = new Map<string, Span>();
  #digest = '';
  #span: Span = { line: 1, from: 0, count: 0, hasList: false };

  constructor(
    readonly name: string,
    readonly bytes: Buffer,
  ) {}

  get reusableDigests(): string[] {
    return [...this.#reusable.keys()];
  }

  /** `file:line` of one of its objects. */
  placeOf(index: number): string {
    return `${this.name}:${this.#lines[index]}`;
  }

  /** `earlier` is the version whose `reusableDigests` the parser was given. */
  *add(entries: Iterable<Entry>, earlier: ManifestFile | undefined): Steps {
    for (const entry of entries) {
      if (entry.type === 'document') {
        this.#digest = entry.digest;
        this.#span = { line: entry.line, from: this.objects.length, count: 0, hasList: false };
        this.#reusable.set(entry.digest, this.#span);
        if (earlier) yield* this.#copyFrom(earlier);
      } else if (entry.type === 'object') {
        this.#addObject(entry.object, entry.line);
      } else if (entry.type === 'list') {
        this.hasList = this.#span.hasList = true;
      } else {
        this.#reusable.delete(this.#digest);
        if (entry.type === 'pem') this.pemPaths.add(entry.path);
        else if (entry.type !== 'aliases') (entry.type === 'error' ? this.errors : this.warnings).push(entry.text);
      }
      yield;
    }
  }

  #addObject(object: ManifestObject, line: number): void {
    this.objects.push(object);
    this.#lines.push(line);
    this.#span.count++;
  }

  *#copyFrom(earlier: ManifestFile): Steps {
    const same = earlier.#reusable.get(this.#digest);
    if (!same) return;
    const { from, count, line, hasList } = same;
    if (hasList) this.hasList = this.#span.hasList = true;
    yield* each(earlier.objects.slice(from, from + count).entries(), ([i, object]) =>
      this.#addObject(object, (earlier.#lines[from + i] as number) - line + this.#span.line),
    );
  }
}
