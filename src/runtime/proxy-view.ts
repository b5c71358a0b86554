// Gives the status page what it needs of `slashgate proxy`.
import { resolve } from 'node:path';
import { checkMethod, checkPaths, type FilterRules } from '../access/kubectl-filter.js';
import type { NamedPorts, ProxyView } from '../admin/proxy-view.js';
import { messageOf } from '../base/errors.js';
import type { Catalog } from '../discovery/catalog.js';
import type { ServiceObject } from '../discovery/manifests/objects.js';
import { FORBIDDEN, type NamespaceCheck, statusOf } from '../model/cluster-link.js';
import { GatewayError } from '../model/errors.js';
import { apiSpellingsOf } from '../proxy/cluster/kubectl-steps.js';
import type { Table } from '../table/table.js';

export interface ProxyViewOptions extends Pick<ProxyView, 'contextName' | 'kubeconfig' | 'basePath'> {
  table: Table;
  catalog: Catalog;
  filter: FilterRules | undefined;
  checkNamespace: NamespaceCheck;
  /** The namespaces to try in turn, until the user may list one. Undefined stands for all namespaces. */
  namespaces: readonly (string | undefined)[];
  list(namespace: string | undefined, signal: AbortSignal): Promise<ServiceObject[]>;
}

export function proxyViewOf(options: ProxyViewOptions): ProxyView {
  const { table, catalog, filter, namespaces, contextName, kubeconfig, basePath } = options;

  /** A listed service's annotations have not been checked, so only the ones that cannot lead a link elsewhere count. */
  function withSettings({ namespace, name, ports, settings: given }: ServiceObject): NamedPorts {
    const { hostnames: _, ...settings } = given;
    return { namespace, name, ports, settings: { ...settings, ...catalog.overridesFor(namespace, name) } };
  }

  return {
    contextName,
    kubeconfig: kubeconfig && resolve(kubeconfig),
    basePath,
    refusalOf: (route) => filter && (checkMethod(filter, 'GET') ?? checkPaths(filter, apiSpellingsOf(table, route))),
    follow: async (namespace) => options.checkNamespace(namespace),
    async list(signal) {
      for (const namespace of namespaces) {
        try {
          const services = (await options.list(namespace, signal)).map(withSettings);
          return { services, note: namespace ? `Only the namespace ${namespace} is listed.` : '' };
        } catch (error) {
          if (statusOf(error) !== FORBIDDEN)
            throw new GatewayError(
              'ServiceUnavailable',
              `the cluster's services cannot be listed: ${messageOf(error)}`,
            );
        }
      }
      const note = `You may not list the services of namespace ${namespaces.at(-1)}; start with -n to list another.`;
      return { services: [], note };
    },
  };
}
