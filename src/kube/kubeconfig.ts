import { existsSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { basename, delimiter, dirname, resolve } from 'node:path';
import { type Document, isCollection, isMap, isScalar, type YAMLMap, type YAMLSeq } from 'yaml';
import { decodeText } from '../base/decode-text.js';
import { quoted } from '../base/text.js';
import { located } from '../model/errors.js';
import { type Cluster, type Context, KUBECONFIG, type User } from './kubeconfig-schema.js';
import { inKubeFolder } from './platform.js';
import { parseYaml } from './yaml.js';

/** One kubeconfig file, or several merged. Its paths are absolute. */
export interface Kubeconfig {
  files: string[];
  currentContext: string | undefined;
  /** The file that says which is current. */
  currentContextFile: string | undefined;
  clusters: Map<string, Cluster>;
  users: Map<string, User>;
  contexts: Map<string, Context>;
}

/** The file's first document, which is the only one that kubectl reads. */
function readDocument(file: string): Document | undefined {
  const { documents, problems, lineAt } = parseYaml(decodeText(readFileSync(file)));
  const [[document, second], [problem]] = [documents, problems];
  if (problem && (!second || problem.line <= lineAt(second.range?.[0] ?? 0)))
    throw new Error(`line ${problem.line} ${problem.discreetMessage}`);
  return document;
}

function valuesOf(document: Document | undefined): unknown {
  try {
    return document?.toJS() ?? {};
  } catch {
    throw new Error('it has a YAML alias or merge that cannot be resolved');
  }
}

function byName<Entry extends { name?: string | undefined }, Value>(
  kind: string,
  entries: Entry[] | undefined,
  read: (entry: Entry, name: string) => Value,
): Map<string, Value> {
  const values = new Map<string, Value>();
  for (const entry of entries ?? []) {
    const name = entry.name ?? '';
    if (values.has(name)) throw new Error(`two ${kind} are named ${quoted(name)}`);
    values.set(name, read(entry, name));
  }
  return values;
}

export function readKubeconfig(file: string): Kubeconfig {
  const { data, error } = KUBECONFIG.safeParse(valuesOf(readDocument(file)));
  if (!data) throw new Error(error.issues.map(({ path, message }) => `${path.join('.') || 'top'}: ${message}`)[0]);
  const beside = (path: string | undefined): string | undefined => path && resolve(dirname(file), path);
  // A bare name is looked up on PATH.
  const commandOf = (command = ''): string | undefined => (basename(command) === command ? command : beside(command));
  return {
    files: [file],
    currentContext: data['current-context'],
    currentContextFile: file,
    contexts: byName('contexts', data.contexts, ({ context }) => context ?? {}),
    clusters: byName('clusters', data.clusters, ({ cluster }) => ({
      ...cluster,
      'certificate-authority': beside(cluster?.['certificate-authority']),
    })),
    users: byName('users', data.users, ({ user }, name) => ({
      ...user,
      origin: { file: resolve(file), name },
      'client-certificate': beside(user?.['client-certificate']),
      'client-key': beside(user?.['client-key']),
      tokenFile: beside(user?.tokenFile),
      exec: user?.exec && { ...user.exec, command: commandOf(user.exec.command) },
    })),
  };
}

/** Reads `explicit`, or else those files of KUBECONFIG that exist, or else ~/.kube/config. */
export function loadKubeconfig(explicit: string | undefined): Kubeconfig {
  const candidates = process.env.KUBECONFIG ? process.env.KUBECONFIG.split(delimiter) : [inKubeFolder('config')];
  const files = explicit ? [explicit] : [...new Set(candidates)].filter((file) => existsSync(file));
  const configs = files.map((file) =>
    located(`${explicit ? '--kubeconfig' : 'kubeconfig'} ${quoted(file)}`, () => readKubeconfig(file)),
  );
  // The first file to have a name gives the whole entry.
  const merged = <T>(entriesOf: (config: Kubeconfig) => Map<string, T>): Map<string, T> =>
    new Map(configs.toReversed().flatMap((config) => [...entriesOf(config)]));
  const current = configs.find(({ currentContext }) => currentContext);
  return {
    files,
    currentContext: current?.currentContext,
    currentContextFile: current?.currentContextFile,
    clusters: merged(({ clusters }) => clusters),
    users: merged(({ users }) => users),
    contexts: merged(({ contexts }) => contexts),
  };
}

/** The library's `setIn` follows the first of a repeated key, and it is the last that counts. */
function setLast(node: YAMLMap | YAMLSeq, path: (string | number)[], value: string): void {
  const [key, ...rest] = path;
  const pair = isMap(node) ? node.items.findLast((one) => isScalar(one.key) && one.key.value === key) : undefined;
  const next = isMap(node) ? pair?.value : node.get(key);
  if (rest.length > 0 && isCollection(next)) setLast(next, rest, value);
  else if (rest.length === 0 && isScalar(next)) next.value = value;
  else node.setIn(path, value);
}

/** Sets fields of a user's `auth-provider` in `file`, and keeps the rest of it, comments included. */
export function saveProviderConfig(file: string, user: string, fields: Record<string, string>): void {
  // kubectl's own lock, which it takes in the same way.
  const lock = `${file}.lock`;
  writeFileSync(lock, '', { flag: 'wx' });
  try {
    const document = readDocument(file);
    const index = KUBECONFIG.safeParse(valuesOf(document)).data?.users?.findIndex(({ name }) => name === user) ?? -1;
    if (!isMap(document?.contents) || index < 0)
      throw new Error(`${quoted(file)} no longer has the user ${quoted(user)}`);
    for (const [name, value] of Object.entries(fields))
      setLast(document.contents, ['users', index, 'user', 'auth-provider', 'config', name], value);
    const isJson = document.contents.flow;
    writeFileSync(file, isJson ? `${JSON.stringify(document, null, 2)}\n` : document.toString({ lineWidth: 0 }));
  } finally {
    rmSync(lock);
  }
}
