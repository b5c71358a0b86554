import { listed, quoted } from '../base/text.js';
import type { Config } from '../config/options.js';
import type { ClusterSource, ClusterSourceOptions } from '../discovery/cluster/cluster-source.js';
import type { Load, LoaderOptions } from '../discovery/local/loader.js';
import type { ClusterApi } from '../kube/cluster-api.js';
import { ConfigError } from '../model/errors.js';
import { keyOf } from '../model/service.js';

export function loaderOptions(config: Config): LoaderOptions {
  return {
    filenames: config.filename,
    serviceFlags: config.service,
    setFlags: config.set,
    allowExec: config.allowExec,
    maxManifestBytes: config.maxManifestSize,
    maxAliasValues: config.maxYamlAliasValues,
  };
}

/** A `--set` for a service that is not there is most likely a typo. */
export function checkOverrides({ overrides, flagServices, objects }: Load): void {
  const keys = [...flagServices.map(({ service }) => service), ...objects.filter(({ kind }) => kind === 'Service')].map(
    keyOf,
  );
  const stray = [...overrides.keys()].find((key) => !keys.includes(key));
  if (stray)
    throw new ConfigError(
      `--set: there is no service ${quoted(stray)}${keys.length > 0 ? `, only ${listed(keys)}` : ''}`,
    );
}

// The cluster's code is imported only when asked for: its client library alone takes most of a second to load.

export async function clusterApiFor({ kubeconfig, context }: Config): Promise<ClusterApi> {
  return new (await import('../kube/cluster-api.js')).ClusterApi({ kubeconfig, context });
}

export async function clusterSourceFor(
  config: Config,
  rest: Pick<ClusterSourceOptions, 'lookup' | 'report' | 'publish'>,
): Promise<ClusterSource> {
  return new (await import('../discovery/cluster/cluster-source.js')).ClusterSource({
    api: await clusterApiFor(config),
    namespaces: config.namespaces,
    allowedCidrs: config.allowEndpointCidrs,
    watchTimeoutMs: config.watchTimeout,
    dnsRefreshMs: config.dnsRefreshInterval,
    ...rest,
  });
}
