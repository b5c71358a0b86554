import { delimiter } from 'node:path';
import { type Command, Option } from 'commander';
import type { Option as Declared } from '../config/option-kinds.js';
import { type FlagOptions, flagOf, GROUPS, OPTION_ENTRIES } from '../config/options.js';

export function variableOf(name: string): string {
  return `SLASHGATE_${flagOf(name).slice(2).toUpperCase().replaceAll('-', '_')}`;
}

export function collect(value: string, earlier: string[] = []): string[] {
  return [...earlier, value];
}

/** kubectl also takes `-p=8001` and `-n=shop`. */
export function withoutEquals(value: string): string {
  return value.replace(/^=/, '');
}

export function addFlag(command: Command, name: string, declared: Declared): void {
  const { short, placeholder, description, fallback, repeatable } = declared;
  const names = [short, flagOf(name)].filter(Boolean).join(', ');
  const notes = `${repeatable ? '; repeatable' : ''}${fallback ? ` (default ${fallback})` : ''}`;
  const option = new Option(placeholder ? `${names} <${placeholder}>` : names, description + notes);
  if (repeatable) option.argParser(collect);
  else if (short && placeholder) option.argParser(withoutEquals);
  command.addOption(option);
}

function hasEveryOption(command: Command): boolean {
  return ['serve', 'demo'].includes(command.name());
}

/** The gateway's options that a command has, with that command's defaults. */
function optionsOf(command: Command): [string, Declared][] {
  const name = command.name();
  return OPTION_ENTRIES.filter(([, { also }]) => hasEveryOption(command) || also?.some((other) => other === name)).map(
    ([key, option]) => [key, name === 'proxy' ? { ...option, ...option.inProxy } : option],
  );
}

/** Adds the gateway's options that the command has. They are checked later, by the same code as the library's. */
export function addFlags(command: Command): Command {
  for (const [name, option] of optionsOf(command)) {
    const heading = Object.entries(GROUPS).find(([, group]) => name in group)?.[0];
    if (hasEveryOption(command)) command.optionsGroup(`${heading}:`);
    addFlag(command, name, option);
  }
  return command.optionsGroup('Options:');
}

/** By option, those that are set. A variable holds several values apart by white space, or paths as `PATH` does. */
export function variablesOf(command: Command): Record<string, string | string[]> {
  const entries = optionsOf(command).flatMap(([name, { repeatable }]) => {
    const variable = process.env[variableOf(name)]?.trim();
    if (!variable) return [];
    return [[name, repeatable ? variable.split(name === 'filename' ? delimiter : /(?<![,\s])\s+/) : variable]];
  });
  return Object.fromEntries(entries);
}

/** A flag outranks its variable. */
export function flagsOf(command: Command): FlagOptions {
  const variables = variablesOf(command);
  const flags: Record<string, unknown> = {};
  for (const [name, { inProxy }] of optionsOf(command)) {
    const fallback = command.name() === 'proxy' ? inProxy?.fallback : undefined;
    flags[name] = command.getOptionValue(name) ?? variables[name] ?? fallback;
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
  for (const [index, arg] of args.entries()) {
    // What follows is another program's.
    if (arg === '--') return [...plain, ...args.slice(index)];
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
