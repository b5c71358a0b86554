// What a user may give as the value of an option or a setting: text from a flag or an annotation, or a program's value.
import { MAX_TIMER_MS, parseDurationMs } from '../base/units.js';

/** Milliseconds, or text such as `'500ms'`, `'30s'` or `'5m'`. */
export type Duration = number | string;
export type Texts = string | readonly string[];
/** One backend or several. A number is a port of `localhost`. */
export type Addresses = string | number | readonly (string | number)[];

/** The type that a declared option or setting takes. */
export type InputOf<Declared> = Declared extends { read: (input: infer Input, ...rest: never[]) => unknown }
  ? Input
  : never;

/** One `--service`, `--endpoint` or `--set`, or one entry of such an option's object. */
export interface Assignment {
  /** `[NS/]NAME`. */
  service: string;
  /** A port, or a setting's name. */
  qualifier: string | undefined;
  /** Undefined if the flag has no `=`. */
  value: Texts | number | boolean | undefined;
}

/** Checks at run time too, since a JavaScript program may give anything. */
export function textOf(input: unknown): string {
  if (typeof input === 'string' || typeof input === 'number' || input instanceof URL) return `${input}`;
  const given = Array.isArray(input) ? 'an array' : typeof input === 'object' ? 'an object' : `a ${typeof input}`;
  throw new Error(`must be a string or a number, not ${typeof input === 'boolean' || input === null ? input : given}`);
}

export function partsOf(input: unknown, separator: string | RegExp): string[] {
  return [input].flat().flatMap((item) => textOf(item).split(separator));
}

/** `false` is 0, which means no limit. */
export function msOrZero(input: Duration | false): number {
  if (input === false) return 0;
  if (typeof input !== 'number') return parseDurationMs(textOf(input));
  if (input >= 0 && input <= MAX_TIMER_MS) return Math.ceil(input);
  throw new Error(`${input} is not a duration in milliseconds, from 0 to ${MAX_TIMER_MS}`);
}

export function positiveMs(input: Duration): number {
  const ms = msOrZero(input);
  if (ms === 0) throw new Error('must be more than 0');
  return ms;
}
