import * as z from 'zod';
import { isHost, parseSocket } from '../../base/address.js';
import { messageOf } from '../../base/errors.js';
import { quoted } from '../../base/text.js';
import { parseBoolean } from '../../base/units.js';
import { DNS_LABEL, LABEL_RULE } from '../../model/service.js';

export type Path = readonly PropertyKey[];

export interface Finding {
  path: Path;
  message: string;
}

/** `spec.ports[0].name` */
export function showPath(path: Path): string {
  return path
    .map((key, i) => {
      if (typeof key === 'number') return `[${key}]`;
      return /^\w+$/.test(String(key)) ? `${i > 0 ? '.' : ''}${String(key)}` : `[${quoted(String(key))}]`;
    })
    .join('');
}

export function showFinding({ path, message }: Finding): string {
  return path.length > 0 ? `${showPath(path)}: ${message}` : message;
}

function shown(value: unknown): string {
  if (Array.isArray(value)) return 'a list';
  if (typeof value === 'object' && value !== null) return 'a mapping';
  return typeof value === 'string' ? quoted(value) : String(value);
}

function wanted(what: string, value: unknown): string {
  return value === undefined || value === null ? `is required: ${what}` : `must be ${what}, not ${shown(value)}`;
}

const SHAPES: Record<string, string> = { object: 'a mapping', record: 'a mapping', array: 'a list' };

/** Collects what is wrong with an object. Parts are read one by one, so that one fault does not hide the next. */
export class Checker {
  readonly errors: Finding[] = [];
  readonly warnings: Finding[] = [];

  read<T>(schema: z.ZodType<T>, value: unknown, path: Path): T | undefined {
    // zod is much slower when it is given options, so they are kept for what has failed.
    const first = schema.safeParse(value);
    if (first.success) return first.data;
    const { error } = schema.safeParse(value, {
      error: (issue) =>
        issue.code === 'invalid_type' ? wanted(SHAPES[issue.expected] ?? issue.expected, issue.input) : undefined,
    });
    for (const issue of error?.issues ?? []) this.fail([...path, ...issue.path], issue.message);
    return undefined;
  }

  fail(path: Path, message: string): undefined {
    this.errors.push({ path, message });
    return undefined;
  }

  warn(path: Path, message: string): undefined {
    this.warnings.push({ path, message });
    return undefined;
  }
}

/** A single value. YAML is read without types, so `8080` and `"8080"` are alike, and `1.10` keeps its zero. */
function scalar<T>(what: string, convert: (text: string) => T | undefined): z.ZodType<T> {
  return z.unknown().transform((value, context) => {
    let message: string | undefined;
    try {
      const converted = value === undefined || typeof value === 'object' ? undefined : convert(String(value));
      if (converted !== undefined) return converted;
    } catch (error) {
      message = messageOf(error);
    }
    context.issues.push({ code: 'custom', message: message ?? wanted(what, value), input: value });
    return z.NEVER;
  });
}

export function matching(what: string, pattern: RegExp): z.ZodType<string> {
  return scalar(what, (value) => (pattern.test(value) ? value : undefined));
}

export function oneOf<const T extends string>(...choices: T[]): z.ZodType<T> {
  return scalar(choices.join(' or '), (value) =>
    choices.find((choice) => choice.toLowerCase() === value.toLowerCase()),
  );
}

/** Go's ways to write a number, such as `8_080`, `0x50` and Helm's `1e+06`. Not a leading zero, which it reads as octal. */
const NUMBER = /^(?:\+?(?:0|[1-9][\d_]*)(?:\.\d*)?(?:e\+?\d+)?|0x[\da-f]+|0o[0-7]+)$/i;

function wholeNumber(value: string, least: number, most: number): number | undefined {
  const number = NUMBER.test(value) ? Number(value.replaceAll('_', '')) : Number.NaN;
  return Number.isInteger(number) && number >= least && number <= most ? number : undefined;
}

const PORT_NAME = /^(?=.*[a-z])[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$/i;

export const text = scalar('text', (value) => value);
export const count = scalar('a whole number, 0 or more', (value) => wholeNumber(value, 0, 2 ** 31 - 1));
export const portNumber = scalar('a port number from 1 to 65535', (value) => wholeNumber(value, 1, 65535));
export const portReference = scalar("a port number from 1 to 65535, or a port's name", (value) =>
  PORT_NAME.test(value) ? value : wholeNumber(value, 1, 65535),
);
export const portName = scalar(`a name of ${LABEL_RULE}`, (value) =>
  value === '' || DNS_LABEL.test(value) ? value : undefined,
);
export const host = scalar('an IP address or a DNS name', (value) => (isHost(value) ? value.toLowerCase() : undefined));
/** A cluster's objects cannot use a socket: only IP addresses pass `isDiallable`. */
export const hostOrSocket = scalar('an IP address, a DNS name or unix:///PATH', (value) =>
  isHost(value) ? value.toLowerCase() : parseSocket(value),
);
export const dnsLabel = matching(LABEL_RULE, DNS_LABEL);
export const dnsSubdomain = matching(
  'lower-case letters, digits, "-" and ".", with a letter or digit at each end',
  /^[a-z0-9]([-.a-z0-9]{0,251}[a-z0-9])?$/,
);
export const transportProtocol = oneOf('TCP', 'UDP', 'SCTP');
export const flag = scalar('true or false', parseBoolean);

/** Building a schema costs many times more than using it, and readers ask for these once for each object. */
const optionals = new WeakMap<z.ZodType, z.ZodType>();

/** Absent, null and empty mean the same, as they do to Kubernetes. */
export function optional<T>(schema: z.ZodType<T>): z.ZodType<T | undefined> {
  const built =
    optionals.get(schema) ??
    z.preprocess((value) => (value === null || value === '' ? undefined : value), schema.optional()).optional();
  optionals.set(schema, built);
  return built as z.ZodType<T | undefined>;
}

export function listOf<T>(schema: z.ZodType<T>): z.ZodType<T[]> {
  return z
    .array(schema)
    .nullish()
    .transform((items) => items ?? []);
}

export const textMap = z
  .record(
    z.string(),
    text.nullable().transform((value) => value ?? ''),
  )
  .nullish()
  .transform((map) => map ?? {});

export const mapping = z.record(z.string(), z.unknown());
export type Mapping = z.infer<typeof mapping>;

export function metadataNamed(
  name: z.ZodType<string>,
): z.ZodType<{ name: string; namespace: string; labels: Record<string, string> }> {
  return z.object({
    name,
    namespace: optional(dnsLabel).transform((namespace) => namespace ?? 'default'),
    labels: textMap,
  });
}

/** Like `value?.a?.b`, for a value of unknown shape. Null counts as absent. */
export function dig(value: unknown, ...path: string[]): unknown {
  return (
    path.reduce((at, key) => (typeof at === 'object' && at !== null ? (at as Mapping)[key] : undefined), value) ??
    undefined
  );
}
