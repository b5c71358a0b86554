import type { Config } from '../config/options.js';
import { Catalog } from '../discovery/catalog.js';
import type { ClusterSource } from '../discovery/cluster/cluster-source.js';
import type { LoaderOptions } from '../discovery/local/loader.js';
import { LocalSource } from '../discovery/local/local-source.js';
import type { Lookup } from '../discovery/names.js';
import type { ClusterApi } from '../kube/cluster-api.js';
import type { Publish } from '../model/change.js';
import type { Report } from '../model/event.js';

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

// The cluster's code is imported only when asked for: its libraries take a while to load.

export async function clusterApiFor({ kubeconfig, context }: Config): Promise<ClusterApi> {
  return new (await import('../kube/cluster-api.js')).ClusterApi({ kubeconfig, context });
}

/** The sources of services and pods that the options ask for. They publish through one catalog. */
export async function serviceSourcesOf(
  config: Config,
  { lookup, report, publish }: { lookup: Lookup; report: Report; publish: Publish },
): Promise<{ local: LocalSource; cluster: ClusterSource | undefined }> {
  const catalog = new Catalog(publish);
  const common = { lookup, report, dnsRefreshMs: config.dnsRefreshInterval };
  const local = new LocalSource({
    ...common,
    ...loaderOptions(config),
    onlySource: !config.cluster,
    publish: catalog.addSource(),
  });
  if (!config.cluster) return { local, cluster: undefined };
  const cluster = new (await import('../discovery/cluster/cluster-source.js')).ClusterSource({
    ...common,
    api: await clusterApiFor(config),
    namespaces: config.namespaces,
    allowedCidrs: config.allowEndpointCidrs,
    watchTimeoutMs: config.watchTimeout,
    publish: catalog.addSource(),
  });
  return { local, cluster };
}
