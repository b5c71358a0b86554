// Refuses a misspelt variable. If it were ignored, the sign-in that it was meant to turn on would stay off.
import { spellerOf } from '../base/near-miss.js';
import { OPTION_ENTRIES } from '../config/options.js';
import { ConfigError } from '../model/errors.js';
import { variableOf } from './flags.js';

/** What a restart command or the command of `run` is given. It may well run `slashgate` itself. */
const FOR_COMMANDS = /^SLASHGATE_(?:POD_(?:NAME|NAMESPACE|ADDRESS|PORT)|CONTAINER_NAME|RUN_ID)$/;
/** What Kubernetes sets in every pod for each Service of its namespace, such as `slashgate` or `slashgate-admin`. */
const SERVICE_LINK = /_(?:SERVICE_(?:HOST|PORT(?:_\w+)?)|PORT(?:_\d+_(?:TCP|UDP|SCTP)(?:_(?:PROTO|PORT|ADDR))?)?)$/;
/** An unknown variable on these topics is always refused, since ignoring it could leave the gateway open. */
const GUARDS_ACCESS = /^(?:TOKEN|OIDC|AUTH|TLS)/;
const MOST_SUGGESTIONS = 3;
const SHORTEST_ABBREVIATION = 3;

const spellPrefix = spellerOf(['SLASHGATE']);

/** The words after the prefix, if the name begins with that or nearly so. */
function wordsOf(name: string): string[] | undefined {
  const [, prefix = '', rest = ''] = /^(SLASH[_-]GATE|[^_-]*)[_-]+(.*)$/s.exec(name.toUpperCase()) ?? [];
  return spellPrefix(prefix) ? rest.split(/[_-]+/) : undefined;
}

function standsFor(given: string, word: string): boolean {
  return (given.length >= SHORTEST_ABBREVIATION && word.startsWith(given)) || spellerOf([word])(given) !== undefined;
}

/** Whether `given` has some of the `known` words in any order, or all and one more. A single word is too weak a match. */
function hasSameWords(given: string[], known: string[]): boolean {
  if (given.length < 2 || known.length < 2) return false;
  if (given.every((one) => known.some((word) => standsFor(one, word)))) return true;
  return given.length === known.length + 1 && known.every((word) => given.some((one) => standsFor(one, word)));
}

function likelyMeant(name: string, known: readonly string[]): string[] {
  const given = wordsOf(name);
  if (!given) return [];
  const spelt = spellerOf(known.map((other) => other.replace('SLASHGATE_', '')))(given.join('_'));
  // A known name with a whole word added is no typo, however short that word is.
  const hasFurtherWord = given.length > 1 && given.includes(spelt ?? '');
  if (spelt && !hasFurtherWord) return [`SLASHGATE_${spelt}`];
  const alike = known.filter((other) => hasSameWords(given, wordsOf(other) ?? []));
  const topic = GUARDS_ACCESS.exec(given[0] ?? '')?.[0];
  if (alike.length > 0 || !topic) return alike;
  return known.filter((other) => other.includes(topic)).slice(0, MOST_SUGGESTIONS);
}

/**
 * Refuses a variable that is nearly one of an option, or one of `others`. Names that resemble none are the user's own.
 * @throws {ConfigError} that names the variable and never its value, which may be a secret.
 */
export function checkVariables(env: NodeJS.ProcessEnv, others: readonly string[]): void {
  const known = [...OPTION_ENTRIES.map(([name]) => variableOf(name)), ...others];
  const problems = Object.keys(env).flatMap((written) => {
    // Windows finds a variable in any letter case.
    const name = process.platform === 'win32' ? written.toUpperCase() : written;
    if (!env[written] || known.includes(name) || FOR_COMMANDS.test(name) || SERVICE_LINK.test(name)) return [];
    const meant = likelyMeant(name, known);
    return meant.length > 0
      ? `the variable ${written} is not one of slashgate's; did you mean ${meant.join(' or ')}?`
      : [];
  });
  if (problems.length > 0) throw new ConfigError(problems);
}
