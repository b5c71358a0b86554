import { parseTokenFile, type TokenFile } from '../access/token-file.js';
import { joinHostPort } from '../base/address.js';
import { counted, printable, quoted } from '../base/text.js';
import { type FlagOptions, OPTIONS } from '../config/options.js';
import { checkOverrides } from '../discovery/local/conflicts.js';
import { readBounded } from '../discovery/local/files.js';
import { bindingsWithoutRole } from '../discovery/local/grants.js';
import { type Load, Loader } from '../discovery/local/loader.js';
import { asWritten, NOTHING, problemsToReport } from '../discovery/local/local-state.js';
import { planFor } from '../discovery/local/plan.js';
import { ConfigError } from '../model/errors.js';
import { keyOf } from '../model/service.js';
import { readConfig } from '../runtime/read-config.js';
import { loaderOptions } from '../runtime/sources.js';
import { MAX_SECRET_BYTES } from '../runtime/watched-files.js';
import { columns } from './columns.js';
import type { ConfigFile } from './config-file/config-file.js';

async function readTokens(path: string | undefined, bareTokens: boolean): Promise<TokenFile[]> {
  if (!path) return [];
  const file = parseTokenFile(path, await readBounded(path, MAX_SECRET_BYTES), bareTokens);
  if (file.problems.length > 0) throw new ConfigError(file.problems);
  return [file];
}

function missingRoles({ objects, manifests }: Load): string[] {
  const unbound = new Set<object>(bindingsWithoutRole(objects));
  return [...manifests.values()].flatMap((manifest) =>
    manifest.objects.flatMap((object, i) => {
      if (!unbound.has(object) || !('role' in object)) return [];
      const role = object.role.startsWith('/')
        ? `ClusterRole ${quoted(object.role.slice(1))}`
        : `Role ${quoted(object.role)}`;
      return `${manifest.placeOf(i)}: roleRef: the ${role} is in none of the files, so ${object.kind} ${quoted(object.name)} grants nothing`;
    }),
  );
}

/** Validates as `serve` would, and prints the routes. It resolves no names and sends nothing. */
export async function check(flags: FlagOptions, file?: ConfigFile): Promise<void> {
  const hasManifests = flags.filename || flags.service;
  if (!hasManifests && !flags.tokenAuthFile && !flags.adminTokenFile && !file)
    throw new ConfigError('nothing to check: give -f with a manifest file or folder, --config or --token-auth-file');
  const config = readConfig(flags);
  const tokenFiles = [
    await readTokens(config.tokenAuthFile, false),
    await readTokens(config.adminTokenFile, true),
  ].flat();
  const load = await new Loader(loaderOptions(config)).load();
  // A config file's `set` and `endpoint` may be for a cluster's services, which are not looked up here.
  const mayMeanCluster = file && (!hasManifests || OPTIONS.cluster.read(file.first.values.cluster as boolean));
  if (!mayMeanCluster) checkOverrides(load);
  const { services, pods, warnings: summary } = (await planFor(load, NOTHING, asWritten)).state;

  const all = [...services.values()];
  const warnings = [
    ...load.warnings,
    ...summary,
    ...missingRoles(load),
    ...tokenFiles.flatMap((file) => file.warnings),
    ...all.flatMap((service) => problemsToReport(service).map((problem) => `service ${keyOf(service)}: ${problem}`)),
  ];
  if (hasManifests && services.size + pods.size === 0) warnings.push('no service or pod was found');
  for (const warning of warnings) console.error(`warning: ${printable(warning)}`);

  const rows = all.flatMap(({ namespace, name, ports, anyPort }) =>
    ports.map((port) => {
      const endpoints = port.endpoints.map(({ host, port: number }) => (anyPort ? host : joinHostPort(host, number)));
      const label = port.name ? `${port.name}:${port.port}` : port.port;
      const { scheme, http2, name: protocol } = port.protocol;
      const spoken = scheme === 'https' || http2 ? ` (${protocol})` : '';
      return [namespace, name, anyPort ? '<any>' : label, (endpoints.join(',') || '<none>') + spoken];
    }),
  );
  if (rows.length > 0) console.log(`${columns([['NAMESPACE', 'SERVICE', 'PORT', 'ENDPOINTS'], ...rows])}\n`);
  const counts = hasManifests ? [counted(services.size, 'service'), counted(pods.size, 'pod')] : [];
  if (tokenFiles.length > 0) counts.push(counted(tokenFiles.flatMap(({ entries }) => entries).length, 'token'));
  if (file) counts.push(counted(file.first.forwards.length, 'forward'));
  console.log(`ok: ${counts.join(', ')}`);
}
