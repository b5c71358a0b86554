import { delimiter } from 'node:path';
import { type Command, Option } from 'commander';
import type { Option as ConfigOption } from '../config/option-kinds.js';
import type { FlagOptions } from '../config/option-types.js';
import { flagOf, OPTION_ENTRIES, type OptionName } from '../config/options.js';

const SHORT: Partial<Record<OptionName, string>> = { filename: '-f', namespace: '-n' };

export function variableOf(name: string): string {
  return `SLASHGATE_${flagOf(name).slice(2).toUpperCase().replaceAll('-', '_')}`;
}

export function collect(value: string, earlier: string[] = []): string[] {
  return [...earlier, value];
}

type Described = Pick<ConfigOption<unknown, unknown>, 'placeholder' | 'description' | 'fallback' | 'repeatable'>;

export function addFlag(command: Command, name: string, described: Described, short?: string): void {
  const { placeholder, description, fallback, repeatable } = described;
  const names = [short, flagOf(name)].filter(Boolean).join(', ');
  const notes = `${repeatable ? '; repeatable' : ''}${fallback ? ` (default ${fallback})` : ''}`;
  const option = new Option(placeholder ? `${names} <${placeholder}>` : names, description + notes);
  if (repeatable) option.argParser(collect);
  // kubectl also takes `-p=8001`.
  else if (short && placeholder) option.argParser((value) => value.replace(/^=/, ''));
  command.addOption(option);
}

/** Adds the options of `serve`, or those in `only`. They are checked later, by the same code as the library's. */
export function addFlags(command: Command, only?: readonly OptionName[]): Command {
  for (const [name, option] of OPTION_ENTRIES)
    if (!only || only.includes(name)) addFlag(command, name, option, SHORT[name]);
  return command;
}

/** A flag outranks its variable. A variable holds several values apart by white space, or paths as `PATH` does. */
export function flagsOf(command: Command, only?: readonly OptionName[]): FlagOptions {
  const flags: Record<string, unknown> = {};
  for (const [name, { repeatable }] of OPTION_ENTRIES) {
    if (!(only?.includes(name) ?? command.options.some((option) => option.attributeName() === name))) continue;
    const variable = process.env[variableOf(name)]?.trim() || undefined;
    const values = name === 'filename' ? variable?.split(delimiter) : variable?.split(/(?<![,\s])\s+/);
    flags[name] = command.getOptionValue(name) ?? (repeatable ? values : variable);
  }
  return flags;
}

/** Lets flags come before the command's name, as kubectl does. `argv` begins with the program and its script. */
export function withCommandFirst(argv: readonly string[], { commands }: Command): string[] {
  const options = commands.flatMap((command) => command.options);
  const takesValue = (arg: string): boolean =>
    options.some(({ long, short, required }) => required && (arg === long || arg === short));
  let at = 2;
  while (argv[at]?.startsWith('-')) at += takesValue(argv[at] as string) ? 2 : 1;
  const name = commands.find((command) => command.name() === argv[at])?.name();
  return name ? [...argv.slice(0, 2), name, ...argv.slice(2, at), ...argv.slice(at + 1)] : [...argv];
}

/** Lets a switch of the chosen command be written `--flag=true` or `--flag=false`, as Kubernetes' are. */
export function withPlainSwitches(args: readonly string[], program: Command): string[] {
  const [command] = args.flatMap((arg) => program.commands.filter((candidate) => candidate.name() === arg));
  const switches = command?.options.filter((option) => option.isBoolean()) ?? [];
  let plain: string[] = [];
  for (const arg of args) {
    const [, flag, on] = /^(--?[\w-]+)=(?:(1|t|true)|0|f|false)$/i.exec(arg) ?? [];
    const option = flag && switches.find(({ long, short }) => flag === long || flag === short);
    if (!option) plain.push(arg);
    else if (on) plain.push(flag);
    else {
      plain = plain.filter((earlier) => earlier !== option.long && earlier !== option.short);
      delete process.env[variableOf(option.attributeName())];
      command?.setOptionValue(option.attributeName(), false);
    }
  }
  return plain;
}

export function examples(...lines: string[]): string {
  return `\nExamples:\n${lines.map((line) => `  ${line}`).join('\n')}\n`;
}
