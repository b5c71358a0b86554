import { dirname, resolve } from 'node:path';
import { each, inSlices, type Steps } from '../../base/pacer.js';
import { ConfigError } from '../../model/errors.js';
import type { Entry, ParseJob } from '../manifests/manifest.js';
import type { ManifestObject } from '../manifests/objects.js';
import { pemReader } from '../manifests/settings.js';
import { conflictsIn, type HostnameRule, type ObjectGroup } from './conflicts.js';
import { type FoundFile, filesAt, readBounded, STDIN } from './files.js';
import { type GivenFlags, parseFlags } from './flags.js';
import type { Declared } from './local-state.js';
import { ManifestFile } from './manifest-file.js';
import { requireRoom } from './memory.js';
import { ParserProcess } from './parser-process.js';

/** Up to this size, parsing takes a few milliseconds, where starting a process for it takes hundreds. */
const SMALL_FILE_BYTES = 8 * 1024;
const MAX_PROBLEMS = 1000;

export interface LoaderOptions extends GivenFlags {
  filenames: readonly string[];
  protocolFromPortNames: boolean;
  allowExec: boolean;
  maxManifestBytes: number;
  maxAliasValues: number;
  hostnameRule: HostnameRule;
}

/** What a program has given to `apply`. */
export interface AppliedObject extends ObjectGroup {
  value: unknown;
  pemPaths: Set<string>;
  warnings: string[];
}

/** By kind, namespace and name. */
export type Applied = ReadonlyMap<string, AppliedObject>;

export interface Load extends Declared {
  objects: ManifestObject[];
  applied: Applied;
  /** By path. */
  manifests: Map<string, ManifestFile>;
  warnings: string[];
  /** Some file is only the beginning of what it was in the load before. */
  cutShort: boolean;
}

/** Anchors and aliases can make a small file stand for a large one. */
function isQuickToParse(bytes: Buffer): boolean {
  return bytes.length <= SMALL_FILE_BYTES && !(bytes.includes('&') && bytes.includes('*'));
}

/** Fills in the load's `objects`, `warnings` and `cutShort` from its files, and adds to `problems`. */
function* combine(load: Load, before: Load | undefined, problems: string[], rule: HostnameRule): Steps {
  for (const [path, { bytes, warnings, errors }] of load.manifests) {
    const earlier = before?.manifests.get(path)?.bytes;
    if (earlier && bytes.length < earlier.length && earlier.subarray(0, bytes.length).equals(bytes))
      load.cutShort = true;
    yield* each(warnings, (text) => load.warnings.push(text));
    yield* each(errors, (text) => problems.push(text));
  }
  yield* each(load.applied.values(), ({ warnings }) => load.warnings.push(...warnings));
  yield* each(yield* conflictsIn(load, rule), (text) => problems.push(text));
}

async function combined(load: Load, before: Load | undefined, problems: string[], rule: HostnameRule): Promise<Load> {
  await inSlices(combine(load, before, problems, rule), requireRoom);
  if (problems.length > MAX_PROBLEMS)
    throw new ConfigError([...problems.slice(0, MAX_PROBLEMS), `and more: only ${MAX_PROBLEMS} problems are listed`]);
  if (problems.length > 0) throw new ConfigError(problems);
  return load;
}

/** Reads the flags and the manifest files, as often as asked, and parses only what has changed. */
export class Loader {
  /** The certificate and key files that settings have named. */
  readonly pemPaths = new Set<string>();
  readonly #options: LoaderOptions;
  #readHere: ((bytes: Buffer, job: ParseJob) => Iterable<Entry>) | undefined;
  /** Lives for one load at most, so that what parsing took goes back to the system. */
  #parser: ParserProcess | undefined;
  #closed = false;

  constructor(options: LoaderOptions) {
    this.#options = options;
  }

  /** One call at a time. `before` is the last good load. @throws {ConfigError} with the problems of every file. */
  async load(before?: Load): Promise<Load> {
    const { protocolFromPortNames } = this.#options;
    const load: Load = {
      ...parseFlags(this.#options, pemReader('.', this.pemPaths)),
      protocolFromPortNames,
      applied: before?.applied.size
        ? (await import('./applied.js')).withFreshFiles(before.applied, this.#options)
        : new Map(),
      manifests: new Map(),
      objects: [],
      warnings: [],
      cutShort: false,
    };
    const problems: string[] = [];
    load.manifests = await this.#readFiles(before, problems);
    return combined(load, before, problems, this.#options.hostnameRule);
  }

  /** After `load` has failed: the objects of the files that can still be read. */
  async readableObjects(before: Load): Promise<ManifestObject[]> {
    return [...(await this.#readFiles(before, [])).values()].flatMap(({ objects }) => objects);
  }

  /** A load with objects applied or removed. The files are not read again. */
  async edit(before: Load, verb: 'apply' | 'remove', objects: unknown): Promise<Load> {
    const { withApplied, withoutApplied } = await import('./applied.js');
    const applied = await (verb === 'apply' ? withApplied : withoutApplied)(before.applied, objects, this.#options);
    const edited = { ...before, applied, objects: [], warnings: [], cutShort: false };
    const load = await combined(edited, before, [], this.#options.hostnameRule);
    for (const { pemPaths } of applied.values()) for (const path of pemPaths) this.pemPaths.add(path);
    return load;
  }

  /** Stops a load that is under way. Its result is then incomplete, and must not be used. */
  close(): void {
    this.#closed = true;
    this.#endParser();
  }

  #endParser(): void {
    this.#parser?.close();
    this.#parser = undefined;
  }

  /** By path. A file that cannot be read is left out, and adds to `problems`. */
  async #readFiles(before: Load | undefined, problems: string[]): Promise<Map<string, ManifestFile>> {
    const manifests = new Map<string, ManifestFile>();
    const note = (error: unknown): undefined => {
      this.#endParser();
      if (!(error instanceof ConfigError)) throw error;
      problems.push(...error.problems);
    };
    const seen = new Set<string>();
    for (const filename of this.#options.filenames) {
      for (const file of (await filesAt(filename).catch(note)) ?? []) {
        if (seen.has(resolve(file.path)) || this.#closed) continue;
        seen.add(resolve(file.path));
        const manifest = await this.#read(file, before).catch(note);
        if (manifest) manifests.set(file.path, manifest);
      }
    }
    this.#endParser();
    return manifests;
  }

  async #read({ path, inFolder, regular }: FoundFile, before: Load | undefined): Promise<ManifestFile> {
    const { namespace, allowExec, maxAliasValues, maxManifestBytes } = this.#options;
    const earlier = before?.manifests.get(path);
    // What came through a pipe can be read only once.
    const bytes = !regular && earlier ? earlier.bytes : await readBounded(path, maxManifestBytes);
    if (earlier?.pemPaths.size === 0 && earlier.bytes.equals(bytes)) return earlier;

    const name = path === STDIN ? 'stdin' : path;
    const folder = resolve(regular ? dirname(path) : '.');
    const job = { name, folder, namespace, inFolder, allowExec, maxAliasValues, known: earlier?.reusableDigests ?? [] };
    const manifest = new ManifestFile(name, bytes);
    for await (const entries of await this.#parse(bytes, job, before === undefined)) {
      await inSlices(manifest.add(entries, earlier));
      if (manifest.errors.length > MAX_PROBLEMS) break;
    }
    for (const pemPath of manifest.pemPaths) this.pemPaths.add(pemPath);
    return manifest;
  }

  async #parse(
    bytes: Buffer,
    job: ParseJob,
    starting: boolean,
  ): Promise<AsyncIterable<Iterable<Entry>> | Iterable<Entry>[]> {
    if (isQuickToParse(bytes)) {
      // The YAML and schema libraries take long to load. A gateway with only --service starts without them,
      // and one that already carries traffic does not wait for them.
      if (starting) this.#readHere ??= (await import('../manifests/manifest.js')).readManifest;
      await requireRoom(0, `${job.name}: its objects`);
      if (this.#readHere) return [this.#readHere(bytes, job)];
    }
    if (this.#closed) return [];
    this.#parser ??= new ParserProcess();
    return this.#parser.parse(bytes, job);
  }
}
