// `slashgate __complete`: what may come at the end of a command line. completion-scripts.ts has the shells' side.
import { homedir } from 'node:os';
import { text } from 'node:stream/consumers';
import type { Command, Option } from 'commander';
import { SETTING_NAMES, settingNamed } from '../model/settings.js';
import { namespaceNames, objectNames } from './completion-names.js';
import { withCommandFirst, withPlainSwitches } from './flags.js';

/** A word, or one with a tab and its description. */
type Candidate = string;
type Reply = Candidate[] | 'files';

/** No shell gives these characters a meaning. A server's names are offered only if they have no others. */
const PLAIN_NAME = /^[a-z\d][a-z\d.-]*$/;
const FORWARD_TYPES = ['svc', 'pod', 'deploy', 'sts', 'ds', 'rs', 'job'];

/** Splits a line as a shell does, but expands only `~/`. The last word is the one at the cursor, and may be empty. */
function wordsOf(line: string): string[] {
  // The mark at the end makes a word of an empty one too.
  const words = `${line}\0`.match(/(?:[^\s'"\\]|\\.|'[^']*'?|"[^"]*"?)+/gs) ?? [];
  return words.map((word) =>
    word
      .replace(/^~\//, () => `${homedir()}/`)
      .replace(/\\(.)|'([^']*)'?|"([^"]*)"?/gs, (_, escaped, single, double) => escaped ?? single ?? double)
      .replace('\0', ''),
  );
}

function around(before: string, names: readonly string[], after = ''): Candidate[] {
  return names.filter((name) => PLAIN_NAME.test(name)).map((name) => before + name + after);
}

/** For `[NS/]NAME` and then `after`. */
async function services(command: Command, typed: string, after: string): Promise<Candidate[]> {
  const [, namespace] = /^([^/]*)\//.exec(typed) ?? [];
  if (namespace) return around(`${namespace}/`, await objectNames(command, 'services', namespace), after);
  const [names, namespaces] = await Promise.all([objectNames(command, 'services'), namespaceNames(command)]);
  return [...around('', names, after), ...around('', namespaces, '/')];
}

async function settings(command: Command, typed: string): Promise<Candidate[]> {
  const [, service, name] = /^([^:]*:)(?:([^=]*)=)?/.exec(typed) ?? [];
  if (!service) return services(command, typed, ':');
  if (!name) return around(service, SETTING_NAMES, '=');
  return around(`${service}${name}=`, settingNamed(name)?.choices ?? []);
}

/** Goes by the flag's placeholder, so that a new flag needs nothing here. */
async function flagValues(command: Command, option: Option, typed: string): Promise<Reply> {
  const [, placeholder = ''] = /<(.*)>/.exec(option.flags) ?? [];
  if (option.long === '--set') return settings(command, typed);
  if (option.long === '--endpoint') return services(command, typed, '=');
  if (/^(?:FILE|FOLDER|PATH)$/.test(placeholder)) return 'files';
  if (/^NS\b/.test(placeholder)) return around(typed.replace(/[^,]*$/, ''), await namespaceNames(command));
  const choices = placeholder.includes('|') ? placeholder.split('|') : [];
  return option.argChoices ?? choices.filter((choice) => !/^(?:N|SIZE|FOLDER|URL)$/.test(choice));
}

async function operands(command: Command, earlier: string[], typed: string): Promise<Candidate[]> {
  const name = command.name();
  if (!['port-forward', 'run', 'get', 'describe'].includes(name))
    return command.registeredArguments[earlier.length]?.argChoices ?? [];
  const [, type] = /^([^/]+)\//.exec(typed) ?? [];
  if (name === 'port-forward' || name === 'run') {
    if (type) return around(`${type}/`, await objectNames(command, type));
    if (name === 'run')
      return earlier.length > 0
        ? []
        : around(
            '',
            FORWARD_TYPES.filter((one) => !/^s(?:vc|ervice)/.test(one)),
            '/',
          );
    // A port comes after each target.
    return earlier.at(-1)?.includes('/') ? [] : around('', FORWARD_TYPES, '/');
  }
  const [first, second] = earlier;
  if (first) return second ? [] : around('', await objectNames(command, first));
  if (type) return around(`${type}/`, await objectNames(command, type));
  return name === 'get' ? ['services', 'pods', 'events', 'requests'] : ['service', 'pod'];
}

async function candidates(program: Command, before: string[], typed: string): Promise<Reply> {
  const [, , name, ...args] = withPlainSwitches(withCommandFirst(['node', ...before], program), program);
  const command = program.commands.find((candidate) => candidate.name() === name) ?? program;
  const help = command.createHelp();
  // The value is in this word after an `=`, or the flag is the word before.
  const [, joined = ''] = /^(-[\w-]+=)/.exec(typed) ?? [];
  const flag = joined ? joined.slice(0, -1) : args.at(-1);
  const option = command.options.find(({ required, long, short }) => required && flag && [long, short].includes(flag));
  if (!option && typed.startsWith('-'))
    return help.visibleOptions(command).map(({ long, description }) => `${long}\t${description}`);
  if (command === program)
    return help.visibleCommands(program).map((other) => `${other.name()}\t${other.description()}`);

  const { operands: earlier } = command.parseOptions(option && !joined ? args.slice(0, -1) : args);
  // `parseOptions` leaves variables to the full parse, which would also run the command.
  for (const other of command.options) {
    const [key, value] = [other.attributeName(), other.envVar && process.env[other.envVar]];
    if (value && command.getOptionValueSource(key) !== 'cli') command.setOptionValue(key, value);
  }
  if (!option) return operands(command, earlier, typed);
  const values = await flagValues(command, option, typed.slice(joined.length));
  return values === 'files' ? values : values.map((value) => joined + value);
}

export async function complete(program: Command): Promise<void> {
  const words = wordsOf((await text(process.stdin)).replace(/\n$/, ''));
  const typed = words.pop() ?? '';
  const reply = await candidates(program, words, typed).catch(() => []);
  const lines = reply === 'files' ? [reply] : ['words', ...new Set(reply.filter((word) => word.startsWith(typed)))];
  // The shell waits for the exit, which an idle connection would hold up.
  process.stdout.write(`${lines.join('\n')}\n`, () => process.exit(0));
}
