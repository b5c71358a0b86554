// The JSON Schemas of values in a config file. They guide an editor, and the options' own readers have the last word.
import { formatDuration } from '../base/units.js';
import { SETTING_NAMES, type Setting, settingNamed } from '../model/settings.js';

export type Shape = Readonly<Record<string, unknown>>;

export function anyOf(...shapes: Shape[]): Shape {
  return { anyOf: shapes };
}

export function orFalse(shape: Shape): Shape {
  return anyOf(shape, { const: false });
}

/** A file's number is read as the text that stands there, so `context: 1.10` needs no quotes. */
export const TEXT: Shape = { type: ['string', 'number'] };
export const TEXTS: Shape = anyOf(TEXT, { type: 'array', items: TEXT });
export const BOOLEAN: Shape = { type: 'boolean' };
export const COUNT: Shape = { type: ['integer', 'string'], minimum: 0, pattern: '^\\d+$' };
export const DURATION: Shape = { type: 'string', pattern: '^(\\d+(\\.\\d+)?(ms|s|m|h))+$' };
export const DURATION_OR_ZERO: Shape = anyOf(DURATION, { enum: [0, '0', false] });

/** A mapping, or the flag's texts. It is null once its last entry has been commented out. */
export function entries(entry: Shape): Shape {
  const one = anyOf({ type: 'object', additionalProperties: entry }, { type: 'string' });
  return anyOf(one, { type: 'array', items: one }, { enum: [null, false] });
}

function shapeOfSetting({ choices, show, offIfAbsent }: Setting<unknown, unknown>): Shape {
  if (choices) return choices.includes('true') ? BOOLEAN : { enum: choices };
  if (show === formatDuration) return DURATION_OR_ZERO;
  return offIfAbsent ? orFalse(TEXTS) : TEXTS;
}

export const SERVICE_SETTINGS: Shape = {
  type: 'object',
  additionalProperties: false,
  properties: Object.fromEntries(
    SETTING_NAMES.map((name) => {
      const setting = settingNamed(name) as Setting<unknown, unknown>;
      return [name, { description: setting.description, ...shapeOfSetting(setting) }];
    }),
  ),
};
