import type { Config } from '../config/options.js';
import { Catalog } from '../discovery/catalog.js';
import type { ClusterSource } from '../discovery/cluster/cluster-source.js';
import type { LoaderOptions } from '../discovery/local/loader.js';
import { LocalSource } from '../discovery/local/local-source.js';
import type { Lookup } from '../discovery/names.js';
import type { ClusterApi } from '../kube/cluster-api.js';
import type { ClusterAccess } from '../kube/current-context.js';
import type { Publish } from '../model/change.js';
import type { Report } from '../model/event.js';
import { whyNotChoosable } from '../url/hostname.js';
import type { ClusterClient } from './replica.js';

export function loaderOptions(config: Config, hasHostnames = true): LoaderOptions {
  return {
    filenames: config.filename,
    namespace: config.namespace ?? 'default',
    serviceFlags: config.service,
    endpointFlags: config.endpoint,
    protocolFromPortNames: config.protocolFromPortNames,
    setFlags: config.set,
    allowExec: config.allowExec,
    maxManifestBytes: config.maxManifestSize,
    maxAliasValues: config.maxYamlAliasValues,
    hostnameRule: (name) =>
      hasHostnames
        ? whyNotChoosable(name, config)
        : 'needs the option domain, without which a mounted gateway has no hostnames',
  };
}

// The cluster's code is imported only when asked for: its libraries take a while to load.

export async function clusterClientFor(config: Config, access: ClusterAccess): Promise<ClusterClient> {
  const api = new (await import('../kube/cluster-api.js')).ClusterApi(access);
  const streams = config.via === 'direct' ? undefined : (await import('../kube/tunnels/pool.js')).streamsOf(api);
  return { api, streams };
}

export interface SourceParts {
  lookup: Lookup;
  report: Report;
  publish: Publish;
  api: ClusterApi | undefined;
  /** The cluster's namespaces are followed as they are used. */
  onDemand: boolean;
  hasHostnames: boolean;
}

/** The sources of services and pods that the options ask for. They publish through one catalog. */
export async function serviceSourcesOf(
  config: Config,
  { lookup, report, publish, api, onDemand, hasHostnames }: SourceParts,
): Promise<{ catalog: Catalog; local: LocalSource; cluster: ClusterSource | undefined }> {
  const catalog = new Catalog({ publish, report, protocolFromPortNames: config.protocolFromPortNames });
  const common = { lookup, report, dnsRefreshMs: config.dnsRefreshInterval };
  const local = new LocalSource({
    ...common,
    ...loaderOptions(config, hasHostnames),
    // A gateway that starts with nothing gets its services from `apply`.
    onlySource: !config.cluster && config.filename.length + config.service.length > 0,
    publish: catalog.addSource(),
  });
  if (!api) return { catalog, local, cluster: undefined };
  const cluster = new (await import('../discovery/cluster/cluster-source.js')).ClusterSource({
    ...common,
    api,
    namespaces: onDemand ? 'on demand' : config.namespaces,
    throughApiServer: config.via !== 'direct',
    allowedCidrs: config.allowEndpointCidrs,
    watchTimeoutMs: config.watchTimeout,
    limits: {
      'connect-timeout': config.connectTimeout,
      'first-byte-timeout': config.firstByteTimeout,
      'idle-timeout': config.idleTimeout,
      'max-requests': config.maxRequestsPerService,
    },
    publish: catalog.addSource(),
  });
  return { catalog, local, cluster };
}
