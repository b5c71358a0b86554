// What one command takes from a config file, and every mistake in it.
import { messageOf } from '../../base/errors.js';
import { whyUnknown } from '../../base/near-miss.js';
import { listed, quoted } from '../../base/text.js';
import { parseBoolean } from '../../base/units.js';
import { declarationsOf, IGNORED_KEY, isGuard, KEYS } from '../../config/file-keys.js';
import { FORWARDS, type Forward } from '../../config/forward-options.js';
import { KUBECTL_OPTIONS, readKubectlOptions } from '../../config/kubectl-options.js';
import type { Option } from '../../config/option-kinds.js';
import { flagOf, OPTIONS } from '../../config/options.js';
import { tryOptions } from '../../config/read-options.js';
import type { Path } from '../../discovery/manifests/fields.js';
import { parseForward } from '../../forward/arguments.js';
import { ConfigError } from '../../model/errors.js';
import type { Assignment } from '../../model/inputs.js';
import type { ConfigDocument } from './document.js';
import {
  BY_SERVICE,
  checkPiece,
  checkServiceEntry,
  hasEntries,
  type Piece,
  piecesOf,
  withPathsFrom,
} from './pieces.js';

/** The command that a file is read for. */
export interface Reader {
  command: string;
  /** Where the file's relative paths begin. */
  folder: string;
  /** The options that it has a use for. */
  uses: ReadonlySet<string>;
  /** Those that a flag or a variable gives. */
  given: Readonly<Record<string, unknown>>;
  /** The flags of all commands, by the names that they would have as keys. */
  flags: ReadonlySet<string>;
}

/** A key whose value is sound. */
interface Key {
  name: string;
  option: Option;
  pieces: Piece[];
}

/** A flag in a message, or quoted text, in which none is looked for. */
const FLAG_OR_QUOTE = /"(?:[^"\\]|\\.)*"|--[a-z][a-z\d-]*/g;
const KEY_BY_FLAG = new Map(KEYS.map((key) => [flagOf(key), key]));
/** `--unix-socket` takes the place of a file's `port`, and the other way round. */
const RIVALS: Readonly<Record<string, string>> = { port: 'unixSocket', unixSocket: 'port' };
/** Without a cluster `serve` would refuse these, which the file may have for `proxy` or `run`. */
const NEED_CLUSTER = ['via', 'namespaces'];

function problemsOf(error: unknown): readonly string[] {
  return error instanceof ConfigError ? error.problems : [messageOf(error)];
}

function failureOf(act: () => unknown): readonly string[] {
  try {
    act();
    return [];
  } catch (error) {
    return problemsOf(error);
  }
}

function only(values: Record<string, unknown>, declared: object): Record<string, unknown> {
  return Object.fromEntries(Object.entries(values).filter(([name]) => Object.hasOwn(declared, name)));
}

function optionNameOf(key: string): string {
  return key === 'services' ? 'service' : key;
}

function inputOf({ name, option, pieces }: Key): unknown {
  return option.repeatable || name === 'forwards' ? pieces.map(({ input }) => input) : pieces[0]?.input;
}

export class Reading {
  /** By option: what the file adds to the flags. An option with entries has the flags' too. */
  readonly values: Record<string, unknown> = {};
  readonly warnings: string[] = [];
  forwards: Forward[] = [];
  readonly #document: ConfigDocument;
  readonly #reader: Reader;
  readonly #problems: string[];
  /** The keys that count. */
  readonly #taken: Key[] = [];
  readonly #wrong = new Set<string>();

  private constructor(document: ConfigDocument, reader: Reader) {
    this.#document = document;
    this.#reader = reader;
    this.#problems = [...document.problems];
  }

  /** @throws {ConfigError} with every mistake, in the order of their lines. */
  static async of(document: ConfigDocument, reader: Reader): Promise<Reading> {
    const reading = new Reading(document, reader);
    await reading.#read();
    const lineOf = (problem: string): number => Number(/:(\d+): /.exec(problem)?.[1] ?? 0);
    if (reading.#problems.length > 0) throw new ConfigError(reading.#problems.sort((a, b) => lineOf(a) - lineOf(b)));
    return reading;
  }

  placeOf(option: string): string {
    return this.#document.placeOf([this.#taken.find(({ name }) => optionNameOf(name) === option)?.name ?? option]);
  }

  /** Puts the file's line before a problem that is about something from the file, and names keys in place of flags. */
  locate(problem: string): string {
    const path = /^[^"]*?:\d+: /.test(problem.replace(/^cannot .*/s, '')) ? undefined : this.#pathMentionedIn(problem);
    if (!path) return problem;
    const asKey = (word: string): string => {
      const key = KEY_BY_FLAG.get(word);
      return key && !(key in this.#reader.given) ? key : word;
    };
    return `${this.#document.placeOf(path)}: ${problem.replace(FLAG_OR_QUOTE, asKey)}`;
  }

  #pathMentionedIn(problem: string): Path | undefined {
    const forward = this.#forwardPieces().find(({ input }) => {
      const { kind, name, namespace, context, ports } = parseForward(FORWARDS.read([input as Forward])[0] as Forward);
      const title = `${kind.name}/${name}${namespace ? ` in ${namespace}` : ''}${context ? ` of ${context}` : ''}`;
      return problem.startsWith(`${title}: `) || ports.some(({ local }) => local && problem.includes(`:${local}: `));
    });
    const file = this.#taken
      .flatMap(({ pieces }) => pieces)
      .find(({ input }) => typeof input === 'string' && problem.startsWith(`${input}: `));
    const [key] = (problem.match(FLAG_OR_QUOTE) ?? []).flatMap((flag) =>
      this.#taken.filter(
        ({ name }) => flagOf(optionNameOf(name)) === flag && !(optionNameOf(name) in this.#reader.given),
      ),
    );
    return forward?.path ?? file?.path ?? (key && [key.name]);
  }

  #forwardPieces(): Piece[] {
    return this.#taken.find(({ name }) => name === 'forwards')?.pieces ?? [];
  }

  #say(list: string[], path: Path, problem: string): void {
    list.push(`${this.#document.placeOf(path)}: ${String(path[0])}: ${problem}`);
  }

  async #read(): Promise<void> {
    const { command, uses, given } = this.#reader;
    const keys = Object.entries(this.#document.values).flatMap(([name, value]) => this.#keyOf(name, value) ?? []);
    const cluster = given.cluster ?? keys.find(({ name }) => name === 'cluster')?.pieces[0]?.input;
    const hasCluster = failureOf(() => parseBoolean(`${cluster}`)).length === 0 && parseBoolean(`${cluster}`);
    const servesCluster = command === 'proxy' || hasCluster;
    for (const key of keys) {
      if (['serve', 'check'].includes(command) && !servesCluster && NEED_CLUSTER.includes(key.name)) continue;
      if (command === 'check' || uses.has(optionNameOf(key.name))) this.#take(key);
      else if (command !== 'explain') this.#passOver(key, hasCluster);
    }
    this.forwards = FORWARDS.read(this.values.forwards as Forward[] | undefined);
    this.#checkTogether();
    this.#checkLocalPorts();
    if (command !== 'check') await this.#checkContexts();
  }

  /** Every key is checked, whether or not this command uses it, so that a mistake shows to whoever made it. */
  #keyOf(name: string, value: unknown): Key | undefined {
    if (IGNORED_KEY.test(name)) return undefined;
    const { command, folder, uses, flags } = this.#reader;
    const options = declarationsOf(name, command).map(([, option]) => option);
    if (options.length === 0) {
      const why = flags.has(name)
        ? `${name} is no key, and only a flag: ${flagOf(name)}`
        : whyUnknown('key', name, KEYS);
      this.#problems.push(`${this.#document.placeOf([name])}: ${why}`);
      return undefined;
    }
    const isUsed = uses.has(optionNameOf(name));
    const takesAll = (one: Option): boolean => failureOf(() => one.read(value)).length === 0;
    const option = (!isUsed && options.find(takesAll)) || (options[0] as Option);
    const pieces = piecesOf(name, value, option).flatMap((piece) => {
      try {
        checkPiece(name, piece, option);
        const input = withPathsFrom(folder, name, piece.input, option);
        if (BY_SERVICE[name]) checkServiceEntry(name, input, option, isUsed);
        return { ...piece, input };
      } catch (error) {
        this.#wrong.add(flagOf(name));
        for (const problem of problemsOf(error)) {
          const [, field = ''] = /^(?:unknown key ")?([^":]*)/.exec(problem) ?? [];
          this.#say(this.#problems, [...piece.path, field], problem);
        }
        return [];
      }
    });
    return pieces.length > 0 || (Array.isArray(value) && !hasEntries(name)) ? { name, option, pieces } : undefined;
  }

  #passOver(key: Key, hasCluster: boolean): void {
    const { command } = this.#reader;
    if (!isGuard(key.name, key.option.read(inputOf(key)))) return;
    const [[owner] = []] = declarationsOf(key.name);
    const problem = `is a guard of "slashgate ${owner}", which ${command} cannot apply`;
    // Without `cluster`, the namespaces are those of `run`, which limit nothing.
    if ((command === 'serve' || command === 'proxy') && (key.name !== 'namespaces' || hasCluster))
      this.#say(this.#problems, [key.name], `${problem}; give it there as a flag, or in a file of its own`);
    else this.#say(this.warnings, [key.name], problem);
  }

  /** A flag takes the place of a key, or of one entry: `--set web:host=backend` leaves the file's other settings. */
  #take(key: Key): void {
    const name = optionNameOf(key.name);
    const { given } = this.#reader;
    if (!hasEntries(name)) {
      if (name in given || `${RIVALS[name]}` in given) return;
      this.values[name] = inputOf(key);
      this.#taken.push(key);
      return;
    }
    const byFlags = new Set(
      failureOf(() => key.option.read(given[name])).length > 0 ? [] : this.#entryNames(key, given[name]),
    );
    const pieces = key.pieces.filter(({ input }) => !this.#entryNames(key, input).some((entry) => byFlags.has(entry)));
    this.values[name] = [pieces.map(({ input }) => input), this.values[name] ?? given[name] ?? []].flat();
    this.#taken.push({ ...key, pieces });
  }

  #entryNames({ name, option }: Key, input: unknown): string[] {
    const namespace = this.#reader.given.namespace ?? this.#document.values.namespace ?? 'default';
    return (option.read(input) as (Assignment | string)[]).map((entry) => {
      if (typeof entry === 'string') return entry.replace(/=.*/s, '');
      const { service, qualifier = optionNameOf(name) === 'service' ? 'http' : '' } = entry;
      return `${service.includes('/') ? '' : `${namespace}/`}${service}:${qualifier}`;
    });
  }

  #checkTogether(): void {
    const { command, given } = this.#reader;
    if (command === 'port-forward' || command === 'run') return;
    // These two mean other things to other commands, and no rule is about them.
    const { acceptHosts: _, address: __, ...all } = { ...given, ...this.values };
    const ofGateway = { ...only(all, OPTIONS), ...(command === 'proxy' && { cluster: true }) };
    const problems = [
      ...tryOptions(ofGateway, true).problems,
      ...failureOf(() => readKubectlOptions(only(all, KUBECTL_OPTIONS))),
    ];
    // A wrong key would otherwise be called missing as well.
    const isNew = (problem: string): boolean => !problem.match(FLAG_OR_QUOTE)?.some((flag) => this.#wrong.has(flag));
    this.#problems.push(...problems.filter(isNew).map((problem) => this.locate(problem)));
  }

  #checkLocalPorts(): void {
    const owners = new Map<number, string>();
    for (const [i, { path }] of this.#forwardPieces().entries()) {
      const forward = this.forwards[i] as Forward;
      for (const { local } of parseForward(forward).ports) {
        const owner = local && owners.get(local);
        if (owner) this.#say(this.#problems, [...path, 'ports'], `the local port ${local} is that of ${owner} too`);
        else if (local) owners.set(local, forward.target);
      }
    }
  }

  async #checkContexts(): Promise<void> {
    if (!this.forwards.some(({ context }) => context)) return;
    const { loadKubeconfig } = await import('../../kube/kubeconfig.js');
    const kubeconfig = (this.#reader.given.kubeconfig ?? this.values.kubeconfig) as string | undefined;
    const failure = failureOf(() => {
      const { contexts } = loadKubeconfig(kubeconfig);
      for (const [i, { path }] of this.#forwardPieces().entries()) {
        const { context } = this.forwards[i] as Forward;
        if (!context || contexts.has(context)) continue;
        const others = listed([...contexts.keys()].sort()) || 'none';
        this.#say(
          this.#problems,
          [...path, 'context'],
          `the kubeconfig has no context ${quoted(context)}; it has ${others}`,
        );
      }
    });
    this.#problems.push(...failure.map((problem) => this.locate(problem)));
  }
}
