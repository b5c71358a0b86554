// Wires up `slashgate proxy`: a gateway that follows a cluster on demand, behind the filters of `kubectl proxy`.
import { lstatSync, rmSync, statSync } from 'node:fs';
import { resolve } from 'node:path';
import { checkHost, checkPaths, isNarrowerThan } from '../access/kubectl-filter.js';
import type { AdminContext } from '../admin/admin-context.js';
import { type HostPort, isDnsName, isLoopback, isUnspecified } from '../base/address.js';
import { messageOf } from '../base/errors.js';
import { quoted } from '../base/text.js';
import { type KubectlConfig, readKubectlOptions } from '../config/kubectl-options.js';
import type { Catalog } from '../discovery/catalog.js';
import type { ClusterSource } from '../discovery/cluster/cluster-source.js';
import { NamespacesOnDemand } from '../discovery/cluster/on-demand.js';
import { listServices } from '../discovery/cluster/scope.js';
import { ConfigError } from '../model/errors.js';
import type { Logger } from '../model/logger.js';
import type { Route } from '../model/route.js';
import { servePac } from '../own-pages/proxy-pac.js';
import { serveFile } from '../own-pages/static-files.js';
import { forwardSteps } from '../proxy/cluster/forward-steps.js';
import { apiSpellingsOf, basePathOf, kubectlSteps } from '../proxy/cluster/kubectl-steps.js';
import type { Listener } from '../server/listener.js';
import { contextLabelFor } from '../url/context-label.js';
import { bind } from './addresses.js';
import { proxyPage } from './proxy-page.js';
import { proxyViewOf } from './proxy-view.js';
import type { ClusterClient, Replica } from './replica.js';
import type { KubectlMode } from './traffic-core.js';

export interface KubectlParts {
  replica: Replica;
  catalog: Catalog;
  source: ClusterSource;
  /** It is made later than this mode. */
  admin(): AdminContext;
  logger: Logger;
  /** Resolves once the table has all that was published. */
  applied(): Promise<void>;
}

/** As kubectl does, it takes the place of an earlier socket, and only its owner may connect. */
async function listenOnSocket(path: string, listener: Listener): Promise<HostPort> {
  const umask = process.umask(0o077);
  try {
    if (lstatSync(path, { throwIfNoEntry: false })?.isSocket()) rmSync(path);
    return await listener.listen({ path });
  } catch (error) {
    throw new ConfigError(`cannot listen on --unix-socket ${quoted(path)}: ${messageOf(error)}`);
  } finally {
    process.umask(umask);
  }
}

function listenOnPort({ address, port }: KubectlConfig, listener: Listener): Promise<HostPort> {
  const named = address === 'localhost' ? '127.0.0.1' : address;
  // To Go, 0.0.0.0 is every address of both families.
  const host = named === '' || isUnspecified(named) ? undefined : named;
  return bind('--port or --address', { host: named, port }, { listen: () => listener.listen({ host, port }) });
}

function warningsAbout({ www, disableFilter, unixSocket, appendServerPath }: KubectlConfig, server: string): string[] {
  const { pathname } = new URL(server);
  const isFolder = www && statSync(www, { throwIfNoEntry: false })?.isDirectory();
  return [
    www && !isFolder && `--www ${quoted(www)} is not a folder`,
    disableFilter && !unixSocket && 'With --disable-filter, any site that you visit can use your credentials',
    !appendServerPath &&
      pathname !== '/' &&
      `The server's URL has the path ${pathname}; --append-server-path puts it before each request to the API`,
  ].filter((warning) => typeof warning === 'string' && warning !== '') as string[];
}

export interface KubectlChoices {
  /** The namespace given with `-n`. */
  namespace: string | undefined;
  kubeconfig: string | undefined;
  protocolFromPortNames: boolean;
}

export function kubectlMode(config: KubectlConfig, choices: KubectlChoices, parts: KubectlParts): KubectlMode {
  const { namespace, protocolFromPortNames } = choices;
  const { replica, catalog, source, admin, logger, applied } = parts;
  const { table } = replica;
  const { api } = replica.cluster as ClusterClient;
  const { www, wwwPrefix, unixSocket } = config;
  const filter = config.disableFilter ? undefined : config;
  const onDemand = new NamespacesOnDemand(source, applied, (listed) => catalog.noteListed(listed));
  for (const warning of warningsAbout(config, api.server)) logger.warn({}, warning);
  const contextLabel = contextLabelFor(api.contextName, api.server);
  const isOpen = (route: Route): boolean => !filter || !checkPaths(filter, apiSpellingsOf(table, route));
  const search = { namespace: namespace ?? api.namespace, clusterDomain: config.clusterDomain };
  const listing = {
    namespaces: namespace ? [namespace] : [undefined, api.namespace],
    list: (where: string | undefined, signal: AbortSignal) => listServices(api, where, signal),
    isOpen,
  };
  const forwarding = {
    table,
    filter,
    search,
    isNarrowed: isNarrowerThan(config, readKubectlOptions({})),
    checkNamespace: onDemand.check,
    listeners: () => replica.listeners,
    async hasServices(where: string): Promise<boolean> {
      const { items } = await api.get<{ items: unknown[] | null }>(`/api/v1/namespaces/${where}/services?limit=1`);
      return Boolean(items?.length);
    },
  };
  const servePage = proxyPage({
    admin,
    isLocal: () => Boolean(unixSocket) || isLoopback(replica.listeners[0]?.host ?? ''),
  });
  const names = {
    contextName: api.contextName,
    kubeconfig: choices.kubeconfig,
    basePath: basePathOf(config.apiPrefix),
  };
  return {
    view: proxyViewOf({ ...listing, ...names, table, catalog, filter, checkNamespace: onDemand.check }),
    contextLabel,
    // A host that the user has given for the proxy itself stays its own.
    namespaceAt: (host) => (checkHost(config, host) ? search.namespace : undefined),
    guardsOrigins: filter !== undefined,
    mayUse: async (_, route) => isOpen(route),
    mayBeOnLoopback: !unixSocket && (isLoopback(config.address) || isDnsName(config.address)),
    basePath: basePathOf(config.apiPrefix),
    // A namespace that is misspelt in a flag would never be used, and so never be found to be empty.
    onReady() {
      for (const named of catalog.overriddenNamespaces) void onDemand.check(named);
    },
    listen: (listener) => (unixSocket ? listenOnSocket(unixSocket, listener) : listenOnPort(config, listener)),
    steps(usual, stepParts) {
      const { router, podAccess } = stepParts;
      const steps = kubectlSteps(usual, {
        isOpen,
        table,
        router,
        podAccess,
        filter,
        checkNamespace: onDemand.check,
        overridesFor: catalog.overridesFor,
        isRedirected: catalog.isRedirected,
        protocolFromPortNames,
        listeners: () => replica.listeners,
        apiPrefix: config.apiPrefix,
        appendServerPath: config.appendServerPath,
        files: www
          ? {
              prefix: wwwPrefix,
              serve: (context) => serveFile(context, resolve(www), context.client.url.slice(wwwPrefix.length - 1)),
            }
          : undefined,
        serveIndex: (context) => servePac(context, { ...listing, search }) ?? servePage(context),
      });
      return forwardSteps(steps, { ...forwarding, ...stepParts });
    },
  };
}
