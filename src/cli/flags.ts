import { delimiter } from 'node:path';
import { type Command, Option } from 'commander';
import { type FlagOptions, flagOf, OPTION_ENTRIES, type OptionName } from '../config/options.js';

const SHORT: Partial<Record<OptionName, string>> = { filename: '-f' };

function variableOf(name: string): string {
  return `SLASHGATE_${flagOf(name).slice(2).toUpperCase().replaceAll('-', '_')}`;
}

export function collect(value: string, earlier: string[] = []): string[] {
  return [...earlier, value];
}

/** Adds the options of `serve`, or those in `only`. They are checked later, by the same code as the library's. */
export function addFlags(command: Command, only?: readonly OptionName[]): Command {
  for (const [name, { placeholder, description, fallback, repeatable }] of OPTION_ENTRIES) {
    if (only && !only.includes(name)) continue;
    const names = [SHORT[name], flagOf(name)].filter(Boolean).join(', ');
    const notes = `${repeatable ? '; repeatable' : ''}${fallback ? ` (default ${fallback})` : ''}`;
    const option = new Option(placeholder ? `${names} <${placeholder}>` : names, description + notes);
    command.addOption(repeatable ? option.argParser(collect) : option);
  }
  return command;
}

/** A flag outranks its variable. A variable holds several values apart by white space, or paths as `PATH` does. */
export function flagsOf(command: Command): FlagOptions {
  const flags: Record<string, unknown> = {};
  for (const [name, { repeatable }] of OPTION_ENTRIES) {
    if (!command.options.some((option) => option.attributeName() === name)) continue;
    const variable = process.env[variableOf(name)]?.trim() || undefined;
    const values = name === 'filename' ? variable?.split(delimiter) : variable?.split(/(?<![,\s])\s+/);
    flags[name] = command.getOptionValue(name) ?? (repeatable ? values : variable);
  }
  return flags;
}

/** Lets a switch be written `--flag=true` or `--flag=false`, as Kubernetes' are. */
export function withPlainSwitches(args: readonly string[]): string[] {
  const switches = OPTION_ENTRIES.filter(([, { placeholder }]) => !placeholder).map(([name]) => name);
  return args.flatMap((arg) => {
    const [, flag, value] = /^(--[\w-]+)=(true|false)$/.exec(arg) ?? [];
    const name = switches.find((candidate) => flagOf(candidate) === flag);
    if (!name) return [arg];
    if (value === 'false') delete process.env[variableOf(name)];
    return value === 'true' ? [flagOf(name)] : [];
  });
}

export function examples(...lines: string[]): string {
  return `\nExamples:\n${lines.map((line) => `  ${line}`).join('\n')}\n`;
}
