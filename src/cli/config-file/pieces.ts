// Takes a key's value apart into its items and entries, so that each mistake has a line of its own.
import { homedir } from 'node:os';
import { join, resolve } from 'node:path';
import { messageOf } from '../../base/errors.js';
import { FORWARDS, type Forward } from '../../config/forward-options.js';
import { isRecord, type Option } from '../../config/option-kinds.js';
import { isRedisUrl } from '../../config/option-values.js';
import { OPTIONS } from '../../config/options.js';
import { STDIN } from '../../discovery/local/files.js';
import { parseFlags } from '../../discovery/local/flags.js';
import type { Path } from '../../discovery/manifests/fields.js';
import { pemReader } from '../../discovery/manifests/settings.js';
import { parseForward } from '../../forward/arguments.js';
import { ConfigError, located, readAll } from '../../model/errors.js';
import type { Assignment } from '../../model/inputs.js';

/** A key's whole value, one item of its list, or a mapping with one of its entries. */
export interface Piece {
  path: Path;
  input: unknown;
}

/** The keys whose entries are about services, with the name that `parseFlags` has for each. */
export const BY_SERVICE: Readonly<Record<string, string>> = {
  service: 'serviceFlags',
  services: 'serviceFlags',
  endpoint: 'endpointFlags',
  set: 'setFlags',
};

/** `depth` is 2 for `set`, which has a mapping for each service. */
function entriesOf({ path, input }: Piece, depth: number): Piece[] {
  if (depth === 0 || !isRecord(input)) return [{ path, input }];
  return Object.entries(input).flatMap(([name, value]) =>
    entriesOf({ path: [...path, name], input: value }, depth - 1).map((piece) => ({
      path: piece.path,
      input: { [name]: piece.input },
    })),
  );
}

export function hasEntries(key: string): boolean {
  return Object.hasOwn(BY_SERVICE, key) || key === 'env';
}

export function piecesOf(key: string, value: unknown, { repeatable }: Option): Piece[] {
  // Only these may be left empty. An empty `tokenAuthFile:` or `namespaces:` would drop a guard.
  if (value === null && (hasEntries(key) || key === 'forwards')) return [];
  if (value === false && repeatable) return [];
  const isList = Array.isArray(value) && (repeatable || key === 'forwards');
  const items = isList ? value.map((input, i) => ({ path: [key, i], input })) : [{ path: [key], input: value }];
  return hasEntries(key) ? items.flatMap((item) => entriesOf(item, key === 'set' ? 2 : 1)) : items;
}

function pathFrom(folder: string, path: unknown): unknown {
  if (typeof path !== 'string' || path === '') return path;
  return /^~(?:[/\\]|$)/.test(path) ? join(homedir(), path.slice(1)) : resolve(folder, path);
}

/** The input with its paths made absolute. An option's placeholder tells whether it takes one. */
export function withPathsFrom(folder: string, key: string, input: unknown, { placeholder = '' }: Option): unknown {
  if (key === 'set') {
    const [{ service, qualifier, value } = {} as Partial<Assignment>] = OPTIONS.set.read(input as string);
    return qualifier?.endsWith('-file') && value ? { [`${service}`]: { [qualifier]: pathFrom(folder, value) } } : input;
  }
  const isNoPath =
    (key === 'filename' && input === STDIN) ||
    (key === 'sessionStore' && (input === 'memory' || isRedisUrl(`${input}`)));
  return /^(?:FILE|FOLDER|PATH)\b/.test(placeholder) && !isNoPath ? pathFrom(folder, input) : input;
}

function checkForward(input: unknown): void {
  const [{ target, ports = [] }] = FORWARDS.read([input as Forward]) as [Forward];
  readAll([undefined, ...ports], (port) =>
    port === undefined
      ? located('target', () => parseForward({ target }))
      : located('ports', () => parseForward({ target: 'any', ports: [port] })),
  );
}

/** Throws if the option does not take the piece. */
export function checkPiece(key: string, { path, input }: Piece, option: Option): void {
  if (input === null) throw new Error('has no value');
  if (key !== 'forwards') option.read(option.repeatable ? [input] : input);
  else if (path.length > 1) checkForward(input);
  else FORWARDS.read(input as Forward[]);
}

/** Throws if an entry's addresses or setting are wrong. Only a command that uses the key needs the files that it names. */
export function checkServiceEntry(key: string, input: unknown, option: Option, readsFiles: boolean): void {
  const none = { namespace: 'default', serviceFlags: [], endpointFlags: [], setFlags: [] };
  const readPem = readsFiles ? pemReader('.', new Set()) : (path: string) => ({ path, pem: '' });
  try {
    parseFlags({ ...none, [BY_SERVICE[key] as string]: option.read(input) }, readPem);
  } catch (error) {
    // The line takes the place of the flag that the message begins with.
    throw new ConfigError(messageOf(error).replace(/^--\w+ "(?:[^"\\]|\\.)*": /, ''));
  }
}
