import { joinHostPort } from '../base/address.js';
import { counted, printable } from '../base/text.js';
import { type FlagOptions, readOptions } from '../config/options.js';
import { checkOverrides } from '../discovery/local/conflicts.js';
import { Loader } from '../discovery/local/loader.js';
import { asWritten, NOTHING } from '../discovery/local/local-state.js';
import { planFor } from '../discovery/local/plan.js';
import { ConfigError } from '../model/errors.js';
import { keyOf } from '../model/service.js';
import { loaderOptions } from '../runtime/sources.js';
import { columns } from './columns.js';

/** Validates as `serve` would, and prints the routes. It resolves no names and sends nothing. */
export async function check(flags: FlagOptions): Promise<void> {
  if (!flags.filename && !flags.service)
    throw new ConfigError('nothing to check: give -f with a manifest file or folder');
  const load = await new Loader(loaderOptions(readOptions(flags))).load();
  checkOverrides(load);
  const { services, pods } = (await planFor(load, NOTHING, asWritten)).state;

  const all = [...services.values()];
  const warnings = [
    ...load.warnings,
    ...all.flatMap((service) => service.problems.map((problem) => `service ${keyOf(service)}: ${problem}`)),
  ];
  if (services.size + pods.size === 0) warnings.push('no service or pod was found');
  for (const warning of warnings) console.error(`warning: ${printable(warning)}`);

  const rows = all.flatMap(({ namespace, name, ports }) =>
    ports.map((port) => {
      const endpoints = port.endpoints.map(({ host, port: number }) => joinHostPort(host, number));
      return [namespace, name, port.name ? `${port.name}:${port.port}` : port.port, endpoints.join(',') || '<none>'];
    }),
  );
  if (rows.length > 0) console.log(`${columns([['NAMESPACE', 'SERVICE', 'PORT', 'ENDPOINTS'], ...rows])}\n`);
  console.log(`ok: ${counted(services.size, 'service')}, ${counted(pods.size, 'pod')}`);
}
