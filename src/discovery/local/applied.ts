// The objects that a program gives to `apply`, which stand beside those of the files.
import { forEachInSlices } from '../../base/pacer.js';
import { ConfigError } from '../../model/errors.js';
import { Checker, dig, type Finding, type Path, showFinding, showPath } from '../manifests/fields.js';
import { asItemOf, identityOf, readObject } from '../manifests/kinds.js';
import { pemReader } from '../manifests/settings.js';
import type { Applied, AppliedObject, LoaderOptions } from './loader.js';

type Options = Pick<LoaderOptions, 'namespace' | 'allowExec'>;

/** One object, and where it stands in the argument of `apply` or `remove`. */
interface Given {
  value: unknown;
  path: Path;
}

/** The objects in arrays and `List`s, at any depth. */
function* flattened(value: unknown, path: Path): Generator<Given> {
  const kind = dig(value, 'kind');
  const isList = typeof kind === 'string' && kind.endsWith('List');
  const items = isList ? (dig(value, 'items') ?? []) : value;
  if (isList && !Array.isArray(items)) throw new ConfigError(`${showPath([...path, 'items'])}: must be a list`);
  if (!Array.isArray(items)) return yield { value, path };
  for (const [i, item] of items.entries())
    yield* flattened(asItemOf(value, item), isList ? [...path, 'items', i] : [...path, i]);
}

function read(value: unknown, place: string, options: Options): AppliedObject & { errors: string[] } {
  const checker = new Checker();
  const pemPaths = new Set<string>();
  const readPem = pemReader('.', pemPaths);
  const objects = readObject(value, checker, { ...options, readPem, inFolder: false });
  const show = (finding: Finding): string => `${place}: ${showFinding(finding)}`;
  const [errors, warnings] = [checker.errors.map(show), checker.warnings.map(show)];
  return { value, objects, pemPaths, errors, warnings, placeOf: () => place };
}

/** Adds or replaces objects. @throws {ConfigError} with the problems of all of them. */
export async function withApplied(before: Applied, objects: unknown, options: Options): Promise<Applied> {
  const applied = new Map(before);
  const seen = new Set<string>();
  const problems: string[] = [];
  await forEachInSlices(flattened(objects, ['objects']), ({ value, path }) => {
    const identity = identityOf(value, options.namespace);
    const isNamed = identity && dig(value, 'metadata', 'name');
    const object = read(value, isNamed ? `applied ${identity}` : showPath(path), options);
    problems.push(...object.errors);
    if (!isNamed) return;
    if (seen.has(identity)) problems.push(`${showPath(path)}: ${identity} is given twice`);
    seen.add(identity);
    applied.set(identity, object);
  });
  if (problems.length > 0) throw new ConfigError(problems);
  return applied;
}

/** Only kinds, names and namespaces are looked at. One that was never applied is passed over. */
export function withoutApplied(before: Applied, objects: unknown, { namespace }: Options): Applied {
  const applied = new Map(before);
  const problems: string[] = [];
  for (const { value, path } of flattened(objects, ['objects'])) {
    const isNamed = typeof dig(value, 'kind') === 'string' && dig(value, 'metadata', 'name');
    if (isNamed) applied.delete(identityOf(value, namespace) ?? '');
    else problems.push(`${showPath(path)}: needs a kind and a metadata.name`);
  }
  if (problems.length > 0) throw new ConfigError(problems);
  return applied;
}

/** Reads again the certificate and key files that the applied objects name. */
export function withFreshFiles(before: Applied, options: Options): Applied {
  const entries = [...before].map(([identity, object]) => {
    if (object.pemPaths.size === 0) return [identity, object] as const;
    const fresh = read(object.value, object.placeOf(0), options);
    if (fresh.errors.length > 0) throw new ConfigError(fresh.errors);
    return [identity, fresh] as const;
  });
  return new Map(entries);
}
