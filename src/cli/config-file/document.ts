// A config file's text as plain values, each with its line.
import { type Document, isMap, isScalar, visit } from 'yaml';
import { quoted } from '../../base/text.js';
import { measureAliases, offsetOf } from '../../discovery/manifests/documents.js';
import type { Path } from '../../discovery/manifests/fields.js';
import { repeatsInYaml } from '../../discovery/manifests/repeated-keys.js';
import { parseYaml } from '../../kube/yaml.js';
import { ConfigError, located } from '../../model/errors.js';

const MAX_ALIAS_VALUES = 100_000;

export interface ConfigDocument {
  values: Record<string, unknown>;
  /** `FILE:LINE` of what is at `path`, or of the nearest thing above it. */
  placeOf(path: Path): string;
  /** Those that leave the rest readable. */
  problems: string[];
}

function isEmpty({ contents }: Document): boolean {
  return contents === null || (isScalar(contents) && contents.value === null);
}

/** Leaves numbers as the text that a flag would give. YAML would make 1.1 of `1.10`, and round a long client id. */
function keepNumbersAsText(document: Document): void {
  visit(document, {
    Scalar(_, scalar) {
      if (typeof scalar.value === 'number') scalar.value = scalar.source;
    },
  });
}

/** @throws {ConfigError} if the text is no mapping in YAML or JSON. */
export function parseConfig(file: string, text: string): ConfigDocument {
  const { documents, problems: syntax, lineAt } = located(file, () => parseYaml(text, { schema: 'core' }));
  if (syntax.length > 0) throw new ConfigError(syntax.map(({ line, message }) => `${file}:${line}: ${message}`));
  const at = (offset = 0): string => `${file}:${lineAt(offset)}`;
  const [document, second] = documents.filter((one) => !isEmpty(one));
  if (!document) return { values: {}, placeOf: () => file, problems: [] };
  const placeOf = (path: Path): string => at(offsetOf(document, path));
  if (!isMap(document.contents))
    throw new ConfigError(`${placeOf([])}: must hold keys and their values, such as "namespace: shop"`);
  if (document.has('apiVersion') && document.has('kind'))
    throw new ConfigError(`${placeOf(['kind'])}: is a Kubernetes file, which goes in -f or --kubeconfig`);

  keepNumbersAsText(document);
  let aliasValues = 0;
  measureAliases(document.contents, (alias, count) => {
    const place = at(alias.range?.[0]);
    if (count === undefined)
      throw new ConfigError(`${place}: the alias ${quoted(`${alias}`)} needs an anchor before it`);
    aliasValues += count;
    if (aliasValues > MAX_ALIAS_VALUES)
      throw new ConfigError(`${place}: aliases expand to more than ${MAX_ALIAS_VALUES} values`);
  });
  const problems = [
    // Such as the tag of `!env NAME`, which would otherwise be dropped.
    ...document.warnings.map(({ pos, message }) => `${at(pos[0])}: ${message}`),
    ...repeatsInYaml(document).map(({ key, offset }) => `${at(offset)}: the key ${quoted(key)} is repeated`),
    ...(second ? [`${at(second.range?.[0])}: a second document begins here; remove the ---`] : []),
  ];
  return { values: located(file, () => document.toJS({ maxAliasCount: -1 })), placeOf, problems };
}
