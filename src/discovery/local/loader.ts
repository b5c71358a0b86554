import { dirname, resolve } from 'node:path';
import { listed, quoted } from '../../base/text.js';
import { ConfigError } from '../../model/errors.js';
import { keyOf } from '../../model/service.js';
import type { Settings } from '../../model/settings.js';
import type { Manifest } from '../manifests/manifest.js';
import type { ManifestObject } from '../manifests/objects.js';
import { pemReader, settingsProblem } from '../manifests/settings.js';
import { type FoundFile, filesAt, readBounded, STDIN } from './files.js';
import { parseServiceFlags, parseSetFlags } from './flags.js';
import type { Declared } from './local-state.js';

export interface LoaderOptions {
  filenames: readonly string[];
  serviceFlags: readonly string[];
  setFlags: readonly string[];
  allowExec: boolean;
  maxManifestBytes: number;
  maxAliasValues: number;
}

export interface Load extends Declared {
  /** From `--set`, by service key. */
  overrides: Map<string, Settings>;
  manifests: Map<string, Manifest>;
  warnings: string[];
  /** Some file is only the beginning of what it was in the load before. */
  cutShort: boolean;
}

function duplicates(objects: readonly ManifestObject[]): string[] {
  const firsts = new Map<string, ManifestObject>();
  return objects.flatMap((object) => {
    const key = `${object.kind} ${keyOf(object)}`;
    const first = firsts.get(key);
    firsts.set(key, first ?? object);
    return first ? [`${object.place()}: metadata.name: ${key} is already defined at ${first.place()}`] : [];
  });
}

function conflicts({ flagServices, objects, overrides, warnings }: Load): string[] {
  const errors = duplicates(objects);
  const settings = new Map<string, Settings>();
  const byFlag = new Set(flagServices.map(({ service }) => keyOf(service)));
  const judge = (place: () => string, together: Settings): void => {
    const problem = settingsProblem(together);
    if (problem) errors.push(`${place()}: ${problem}`);
  };
  for (const object of objects) {
    if (object.kind !== 'Service') continue;
    const key = keyOf(object);
    if (byFlag.has(key))
      warnings.push(`${object.place()}: the service ${key} is replaced by a --service of the same name`);
    else if (overrides.has(key)) settings.set(key, object.settings);
    else judge(() => `${object.place()}: metadata.annotations`, object.settings);
  }
  for (const [key, override] of overrides) judge(() => `--set ${quoted(key)}`, { ...settings.get(key), ...override });
  return errors;
}

/** A `--set` for a service that is not there is most likely a typo. */
export function checkOverrides({ overrides, flagServices, objects }: Load): void {
  const keys = [...flagServices.map(({ service }) => service), ...objects.filter(({ kind }) => kind === 'Service')].map(
    keyOf,
  );
  const stray = [...overrides.keys()].find((key) => !keys.includes(key));
  if (stray)
    throw new ConfigError(
      `--set: there is no service ${quoted(stray)}${keys.length > 0 ? `, only ${listed(keys)}` : ''}`,
    );
}

/** Reads the flags and the manifest files, as often as asked. */
export class Loader {
  /** The certificate and key files that settings have named. */
  readonly pemPaths = new Set<string>();
  readonly #options: LoaderOptions;
  /** Saves parsing an unchanged file again, and holds what came through a pipe. */
  #parsed = new Map<string, { bytes: Buffer; manifest: Manifest | undefined }>();

  constructor(options: LoaderOptions) {
    this.#options = options;
  }

  /** @throws {ConfigError} with every problem of every file. */
  async load(before?: Load): Promise<Load> {
    const { filenames, serviceFlags, setFlags } = this.#options;
    const flagServices = parseServiceFlags(serviceFlags);
    const overrides = parseSetFlags(setFlags, pemReader('.', this.pemPaths));
    const errors: string[] = [];
    const note = (error: unknown): undefined => {
      if (!(error instanceof ConfigError)) throw error;
      errors.push(...error.problems);
    };
    const manifests = new Map<string, Manifest>();
    const seen = new Set<string>();
    for (const filename of filenames) {
      for (const file of (await filesAt(filename).catch(note)) ?? []) {
        if (seen.has(resolve(file.path))) continue;
        seen.add(resolve(file.path));
        const manifest = await this.#read(file).catch(note);
        if (manifest) manifests.set(file.path, manifest);
      }
    }
    this.#parsed = new Map([...this.#parsed].filter(([path]) => seen.has(resolve(path))));

    const all = [...manifests.values()];
    const cutShort = [...manifests].some(([path, { bytes }]) => {
      const earlier = before?.manifests.get(path)?.bytes;
      return earlier !== undefined && bytes.length < earlier.length && earlier.subarray(0, bytes.length).equals(bytes);
    });
    const load = {
      cutShort,
      flagServices,
      overrides,
      manifests,
      objects: all.flatMap((m) => m.objects),
      warnings: all.flatMap((m) => m.warnings),
    };
    const problems = [errors, ...all.map((manifest) => manifest.errors), conflicts(load)].flat();
    if (problems.length > 0) throw new ConfigError(problems);
    return load;
  }

  async #read({ path, inFolder, regular }: FoundFile): Promise<Manifest> {
    const { allowExec, maxAliasValues, maxManifestBytes } = this.#options;
    const earlier = this.#parsed.get(path);
    const bytes = !regular && earlier ? earlier.bytes : await readBounded(path, maxManifestBytes);
    if (earlier?.manifest && earlier.bytes.equals(bytes)) return earlier.manifest;

    // Loaded here so that a gateway with only --service starts without the YAML and schema libraries.
    const { parseManifest } = await import('../manifests/manifest.js');
    const named = new Set<string>();
    const readPem = pemReader(regular ? dirname(path) : '.', named);
    const manifest = parseManifest(path === STDIN ? 'stdin' : path, bytes, {
      allowExec,
      maxAliasValues,
      inFolder,
      readPem,
    });
    for (const pemPath of named) this.pemPaths.add(pemPath);
    // A manifest that names other files holds their text, so it must be read again when they may have changed.
    this.#parsed.set(path, { bytes, manifest: named.size === 0 ? manifest : undefined });
    return manifest;
  }
}
