import type { Config, FlagOptions } from '../config/options.js';
import { tryOptions } from '../config/read-options.js';
import { parseFlags } from '../discovery/local/flags.js';
import { pemReader } from '../discovery/manifests/settings.js';
import { ConfigError } from '../model/errors.js';
import { loaderOptions } from './sources.js';

/** @throws {ConfigError} with every problem that shows without a manifest, after the caller's own. */
export function readConfig(given: FlagOptions, earlier: readonly string[] = [], hasForwards = false): Config {
  const { config, problems } = tryOptions(given, hasForwards);
  try {
    parseFlags(loaderOptions(config), pemReader('.', new Set()));
  } catch (error) {
    if (!(error instanceof ConfigError)) throw error;
    problems.push(...error.problems);
  }
  if (earlier.length + problems.length > 0) throw new ConfigError([...earlier, ...problems]);
  return config;
}
