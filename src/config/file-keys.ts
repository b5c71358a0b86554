// The keys of a config file, and its schema. Users keep such files, so a key never changes its name or meaning.
import { FORWARDS, PORT_FORWARD_OPTIONS } from './forward-options.js';
import { KUBECTL_OPTIONS } from './kubectl-options.js';
import type { Option } from './option-kinds.js';
import { OPTIONS } from './options.js';
import { RUN_OPTIONS } from './run-options.js';
import { anyOf, type Shape } from './shapes.js';

type Declared = Readonly<Record<string, Option>>;

/** By the command that declares them. Other commands have some of them too, and every option of the library is in `serve`. */
export const KEYS_BY_COMMAND: Readonly<Record<string, Declared>> = {
  serve: { ...OPTIONS, services: OPTIONS.service, forwards: FORWARDS },
  proxy: KUBECTL_OPTIONS,
  'port-forward': PORT_FORWARD_OPTIONS,
  run: RUN_OPTIONS,
};

export const KEYS = [...new Set(Object.values(KEYS_BY_COMMAND).flatMap(Object.keys))];

/** Keys that mean nothing to slashgate: an editor's, and those that hold YAML anchors, as in a Compose file. */
export const IGNORED_KEY = /^(?:x-|\$schema$)/;

/** A few keys, such as `address`, are declared by two commands. That of `command` comes first. */
export function declarationsOf(key: string, command = ''): [command: string, option: Option][] {
  return Object.entries(KEYS_BY_COMMAND)
    .flatMap(([name, declared]): [string, Option][] =>
      Object.hasOwn(declared, key) ? [[name, declared[key] as Option]] : [],
    )
    .sort(([a], [b]) => Number(b === command) - Number(a === command));
}

function propertyOf(key: string): Shape {
  const declarations = declarationsOf(key);
  const sentences = declarations.map(
    ([command, { description, fallback }]) =>
      `${command === 'serve' && declarations.length === 1 ? '' : `${command}: `}${description}${fallback ? ` (default ${fallback})` : ''}`,
  );
  const shapes = declarations.map(([, { shape }]) => shape);
  return { description: sentences.join('\n'), ...(shapes.length > 1 ? anyOf(...shapes) : shapes[0]) };
}

/** Draft 7 is the latest that all common editors know. */
export function fileSchema(): Shape {
  return {
    $schema: 'http://json-schema.org/draft-07/schema#',
    title: 'A file for slashgate --config',
    type: ['object', 'null'],
    properties: Object.fromEntries(KEYS.map((key) => [key, propertyOf(key)])),
    patternProperties: { [IGNORED_KEY.source]: true },
    additionalProperties: false,
  };
}

const isOn = (value: unknown): boolean => (Array.isArray(value) ? value.length > 0 : Boolean(value));

/** Keys that only one of `serve` and `proxy` has, with the values that limit who gets in, or what they reach. The other may not pass them over. */
const GUARDS: Readonly<Record<string, (value: never) => boolean>> = {
  tlsCertFile: isOn,
  tokenAuthFile: isOn,
  oidcIssuerUrl: isOn,
  authorizationMode: (mode?: string) => mode !== undefined && mode !== 'AlwaysAllow',
  namespaces: isOn,
  forwardBearerTokens: (on: boolean) => !on,
  unixSocket: isOn,
  acceptPaths: () => true,
  rejectPaths: isOn,
  rejectMethods: isOn,
};

export function isGuard(key: string, value: unknown): boolean {
  return GUARDS[key]?.(value as never) === true;
}
