import { messageOf } from '../base/errors.js';
import { quoted } from '../base/text.js';
import { FORWARDS } from '../config/forward-options.js';
import { type Config, type FlagOptions, flagOf, OPTION_ENTRIES } from '../config/options.js';
import type { GatewayParts } from '../gateway.js';
import { ConfigError } from '../model/errors.js';
import { SILENT, stderrLogger } from '../runtime/log.js';
import { readConfig } from '../runtime/read-config.js';
import { VALID_BASE } from '../url/hostname.js';
import type { GatewayOptions, MountOptions } from './types.js';

const NAMES_BY_FLAG = new Map(OPTION_ENTRIES.map(([name]) => [flagOf(name), name]));

type AnyOptions = Omit<GatewayOptions, 'authorize'> & MountOptions<never>;

/** Rethrows a `ConfigError`, whose problems name flags, with the option's name added where that is spelt otherwise. */
export function withOptionNames(error: unknown): never {
  if (!(error instanceof ConfigError)) throw error;
  const named = (problem: string): string => {
    const name = NAMES_BY_FLAG.get(/^[^"]*?(--[a-z][a-z\d-]*)/.exec(problem)?.[1] ?? '');
    return name && /[A-Z]/.test(name) ? `${problem} (the option ${name})` : problem;
  };
  throw new ConfigError(error.problems.map(named));
}

function* problemsIn(options: AnyOptions, isMounted: boolean): Generator<string> {
  const { logger, authorize, services, workers, mountPath } = options;
  if (services && (typeof services !== 'object' || Array.isArray(services)))
    yield "services: must be an object, such as { web: 'http://127.0.0.1:3000' }";
  try {
    FORWARDS.read(options.forwards);
  } catch (error) {
    yield* messageOf(error)
      .split('\n')
      .map((problem) => `forwards: ${problem}`);
  }
  for (const name of ['authorize', 'lookup'] as const)
    if (options[name] !== undefined && typeof options[name] !== 'function') yield `${name}: must be a function`;
  if (logger && !(['info', 'warn', 'error'] as const).every((level) => typeof logger[level] === 'function'))
    yield 'logger: must be false, or have the functions info, warn and error';
  if (!isMounted) {
    if (mountPath !== undefined) yield 'mountPath: is for createGateway; behind another proxy, give externalUrl';
    if (authorize && `${workers ?? 1}` !== '1')
      yield 'authorize: a function cannot be given to workers, so workers must be 1';
    return;
  }
  if (mountPath && (typeof mountPath !== 'string' || !VALID_BASE.test(mountPath.replace(/\/$/, ''))))
    yield `mountPath: ${quoted(`${mountPath}`)} is not a path such as /gateway`;
  for (const [name, { ofListener }] of OPTION_ENTRIES)
    if (ofListener && options[name] !== undefined)
      yield `${name}: a mounted gateway has no listener; that is up to your own server, or to startGateway`;
}

/** @throws {ConfigError} with every problem. */
export function readLibraryOptions(options: AnyOptions, isMounted: boolean): { config: Config; parts: GatewayParts } {
  const { logger, lookup, authorize, services, forwards, mountPath, domain, ...flags } = options;
  const hasDomain = (domain ?? false) !== false;
  const config = readConfig(
    {
      ...flags,
      service: [flags.service, services].filter((given) => (given ?? false) !== false).flat() as FlagOptions['service'],
      domain: hasDomain ? domain : undefined,
      adminListen: flags.adminListen ?? (isMounted ? false : undefined),
    },
    [...problemsIn(options, isMounted)],
    forwards !== undefined,
  );
  const parts = { logger: logger === false ? SILENT : (logger ?? stderrLogger()), lookup, authorize } as GatewayParts;
  if (forwards) parts.forwards = { list: FORWARDS.read(forwards), namespace: config.namespace };
  if (isMounted) parts.mount = { path: (mountPath || '').replace(/\/$/, ''), hostnames: hasDomain };
  return { config, parts };
}
