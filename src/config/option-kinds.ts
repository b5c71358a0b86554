// The kinds of option. A kind says what a flag or a program may give, and reads that.
import { messageOf } from '../base/errors.js';
import { quoted } from '../base/text.js';
import { parseBoolean, parseBytes, parseChoice, parseCount } from '../base/units.js';
import {
  type Addresses,
  type Assignment,
  type Duration,
  msOrZero,
  partsOf,
  positiveMs,
  type Texts,
  textOf,
} from '../model/inputs.js';
import { type ServiceSettings, settingNamed } from '../model/settings.js';
import { nonEmpty } from './option-values.js';
import * as shapes from './shapes.js';

export interface Kind<Input, Value> {
  /** What `--help` calls the value, and so what the shell completes: `FILE`, `NS` or `a|b`. A switch has none. */
  placeholder?: string;
  /** The default, as it would be typed. */
  fallback?: string | undefined;
  repeatable?: boolean;
  /** What a config file may give, for editors. */
  shape: shapes.Shape;
  /** A flag or a variable gives text, and a program gives `Input`. */
  read(input: Input | undefined): Value;
}

interface Details {
  /** Such as `-f`. */
  short?: string;
  /** The commands that have the flag, beside `serve` and `demo`. */
  also?: readonly ('proxy' | 'check' | 'explain')[];
  /** What differs in `proxy`. */
  inProxy?: { fallback: string; placeholder?: string };
  /** A further sentence for the library's doc comment. */
  inLibrary?: string;
}

/** One flag of `serve`, which is also a `SLASHGATE_…` variable and an option of the library. */
export interface Option<Input = unknown, Value = unknown> extends Kind<Input, Value>, Details {
  description: string;
  ofListener?: boolean;
}

export function option<Input, Value>(
  kind: Kind<Input, Value>,
  description: string,
  details?: Details,
): Option<Input, Value> {
  return { ...kind, description, ...details };
}

/** An option of the traffic listener, which a mounted gateway does not have. */
export function listenerOption<Input, Value>(
  kind: Kind<Input, Value>,
  description: string,
  details?: Details,
): Option<Input, Value> & { ofListener: true } {
  return { ...option(kind, description, details), ofListener: true };
}

type Parse<Value> = (text: string) => Value;

export function single<Value, Input extends string | number = string>(
  placeholder: string,
  fallback: string,
  parse: Parse<Value>,
): Kind<Input, Value> {
  return { placeholder, fallback, shape: shapes.TEXT, read: (input) => parse(textOf(input ?? fallback)) };
}

/** As `single`, and a program may give a number. */
export const numeric: <Value>(
  placeholder: string,
  fallback: string,
  parse: Parse<Value>,
) => Kind<string | number, Value> = single;

/** Lets a program give `false` where the flag says `off`. */
export function orFalse<Value>(kind: Kind<string | number, Value>, off: string): Kind<string | number | false, Value> {
  return { ...kind, shape: shapes.orFalse(kind.shape), read: (input) => kind.read(input === false ? off : input) };
}

/** Has no default, and a program may give `false` for none. */
export function optional<Value, Input = string | false>(
  placeholder: string,
  parse: Parse<Value>,
): Kind<Input, Value | undefined> {
  const read = (input: unknown): Value | undefined =>
    input === undefined || input === false ? undefined : parse(textOf(input));
  return { placeholder, shape: shapes.orFalse(shapes.TEXT), read };
}

function itemsOf(input: unknown): unknown[] {
  return input === undefined || input === false ? [] : [input].flat();
}

export function repeatable(placeholder: string, parse: Parse<string>): Kind<Texts, string[]> {
  return {
    placeholder,
    repeatable: true,
    shape: shapes.orFalse(shapes.TEXTS),
    read: (input) => itemsOf(input).map(textOf).map(parse),
  };
}

/** Repeatable, and each flag may hold several items apart by commas. */
export function list(item: string, parse: Parse<string>): Kind<Texts, string[]> {
  const read = (input: unknown): string[] => partsOf(itemsOf(input), ',').map((part) => parse(nonEmpty(part.trim())));
  return { placeholder: `${item}[,${item}…]`, repeatable: true, shape: shapes.orFalse(shapes.TEXTS), read };
}

export function toggle({ on = false } = {}): Kind<boolean, boolean> {
  return { fallback: on ? 'true' : undefined, shape: shapes.BOOLEAN, read: (input = on) => parseBoolean(`${input}`) };
}

export function duration(fallback: string): Kind<Duration, number> {
  return { placeholder: 'DURATION', fallback, shape: shapes.DURATION, read: (input = fallback) => positiveMs(input) };
}

export function durationOrZero(fallback: string): Kind<Duration | false, number> {
  return {
    placeholder: 'DURATION',
    fallback,
    shape: shapes.DURATION_OR_ZERO,
    read: (input = fallback) => msOrZero(input),
  };
}

export function size(fallback: string, leastBytes = 1): Kind<string | number, number> {
  return numeric('SIZE', fallback, (text) => {
    if (parseBytes(text) < leastBytes) throw new Error(`must be at least ${leastBytes} bytes`);
    return parseBytes(text);
  });
}

/** Takes 0 only if that is the default. */
export function count(fallback: number): Kind<string | number, number> {
  const parse = (text: string): number => (fallback === 0 && text === '0' ? 0 : parseCount(text));
  return { ...numeric('N', `${fallback}`, parse), shape: shapes.COUNT };
}

/** The first is the default. */
export function choice<const T extends string>(...choices: [T, ...T[]]): Kind<T, T> {
  return { ...single(choices.join('|'), choices[0], (text) => parseChoice(text, choices)), shape: { enum: choices } };
}

export function optionalChoice<const T extends string>(...choices: T[]): Kind<T, T | undefined> {
  return { ...optional(choices.join('|'), (text) => parseChoice(text, choices)), shape: { enum: [...choices, false] } };
}

type ByService<Value> = Kind<Texts | Readonly<Record<string, Value>>, Assignment[]>;

export function isRecord(input: unknown): input is Record<string, unknown> {
  return typeof input === 'object' && input !== null && !Array.isArray(input);
}

/** Takes `[NS/]NAME[:QUALIFIER][=VALUE]` apart. The parts are checked once the namespace is known. */
function assignmentOf(text: string): Assignment {
  const [, service = '', qualifier, value] = /^([^:=]*)(?::([^=]*))?(?:=(.*))?$/s.exec(text) ?? [];
  return { service, qualifier, value };
}

/** Repeatable `NAME=VALUE`, which a program may give as an object. `readEntry` reads one entry of that. */
function byService<Value>(
  placeholder: string,
  entryShape: shapes.Shape,
  readEntry: (key: string, value: unknown) => Assignment[],
): ByService<Value> {
  const readItem = (item: unknown): Assignment[] => {
    if (!isRecord(item)) return [assignmentOf(nonEmpty(textOf(item)))];
    return Object.entries(item).flatMap(([key, value]) => {
      try {
        return value === undefined ? [] : readEntry(key, value);
      } catch (error) {
        throw new Error(`${quoted(key)} ${messageOf(error)}`);
      }
    });
  };
  return {
    placeholder,
    repeatable: true,
    shape: shapes.entries(entryShape),
    read: (input) => itemsOf(input).flatMap(readItem),
  };
}

export function addresses(placeholder: string): ByService<Addresses> {
  return byService(placeholder, shapes.TEXTS, (key, value) => {
    const items = [value].flat().map(textOf);
    if (items.length === 0) throw new Error('needs an address');
    return [{ ...assignmentOf(key), value: items }];
  });
}

export function settings(placeholder: string): ByService<ServiceSettings> {
  return byService(placeholder, shapes.SERVICE_SETTINGS, (service, given) => {
    if (!isRecord(given)) throw new Error("must be an object, such as { 'health-path': '/healthz' }");
    return Object.entries(given).flatMap(([qualifier, value = null]): Assignment[] => {
      if (value === null || (value === false && settingNamed(qualifier)?.offIfAbsent)) return [];
      if (typeof value === 'boolean' || typeof value === 'number') return [{ service, qualifier, value }];
      return [{ service, qualifier, value: Array.isArray(value) ? value.map(textOf) : textOf(value) }];
    });
  });
}
