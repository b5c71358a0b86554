// `--config`. The file's keys become the values of the flags that were not given, so a command reads both alike.
import { type Command, Option } from 'commander';
import { printable } from '../base/text.js';
import { declarationsOf } from '../config/file-keys.js';
import { ConfigError } from '../model/errors.js';
import type { ForwardChoices } from '../runtime/forwards.js';
import type { ConfigFile } from './config-file/config-file.js';
import { variablesOf } from './flags.js';

export const CONFIG_VARIABLES = ['SLASHGATE_CONFIG'];
const FORWARDING = ['serve', 'proxy', 'port-forward', 'run'];

function onlyOnce(path: string, earlier: string | undefined): string {
  if (earlier !== undefined) throw new ConfigError('--config: give one file');
  if (path === '') throw new ConfigError('--config: must not be empty');
  return path;
}

export function addConfigFlags(command: Command): Command {
  const config = new Option('--config <FILE>', 'options and forwards, in YAML or JSON; flags outrank it');
  return command.addOption(config.argParser(onlyOnce));
}

/** The options that the command has a use for. */
function usedBy(command: Command): Set<string> {
  const names = new Set(command.options.map((option) => option.attributeName()));
  // As a flag of kubectl's, it names one of the kubeconfig's clusters. The key is the switch of `serve`.
  if (command.name() !== 'serve') names.delete('cluster');
  if (FORWARDING.includes(command.name())) names.add('forwards').add('podRunningTimeout');
  return names;
}

/** Reads the file, if the command was given one. @throws {ConfigError} with every mistake in it. */
export async function applyConfig(command: Command): Promise<ConfigFile | undefined> {
  const uses = usedBy(command);
  const { SLASHGATE_CONFIG } = process.env;
  const path = uses.has('config') && (command.getOptionValue('config') ?? SLASHGATE_CONFIG?.trim());
  if (!path) return undefined;
  const typed = Object.entries(command.opts()).filter(
    ([name]) => uses.has(name) && command.getOptionValueSource(name) !== 'default',
  );
  const { ConfigFile } = await import('./config-file/config-file.js');
  const file = await ConfigFile.open(path, {
    command: command.name(),
    uses,
    given: { ...variablesOf(command), ...Object.fromEntries(typed) },
    flags: new Set(command.parent?.commands.flatMap(({ options }) => options.map((option) => option.attributeName()))),
  });
  for (const [name, value] of Object.entries(file.first.values)) {
    const [[owner, option] = []] = declarationsOf(name, command.name());
    // `port-forward` and `run` take a value only as their flags give it.
    const asFlag = owner === 'run' || (owner === 'port-forward' && option?.repeatable) ? option?.read(value) : value;
    if (uses.has(name)) command.setOptionValueWithSource(name, asFlag, 'config');
  }
  for (const warning of file.first.warnings) console.error(`warning: ${printable(warning)}`);
  command.setOptionValue('configFile', file);
  return file;
}

export function configFileOf(command: Command): ConfigFile | undefined {
  return command.getOptionValue('configFile');
}

/** For `serve` and `proxy`. A file with no forwards is followed too, since an edit may add some. */
export function forwardChoicesOf(command: Command): ForwardChoices | undefined {
  const file = configFileOf(command);
  if (!file) return undefined;
  const { namespace, podRunningTimeout } = { ...variablesOf(command), ...command.opts() } as Partial<ForwardChoices>;
  return {
    list: file.first.forwards,
    namespace,
    podRunningTimeout,
    follow: (apply, report) => file.follow(apply, report),
  };
}
