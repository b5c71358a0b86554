import { messageOf } from '../../base/errors.js';
import { FORBIDDEN, type NamespaceCheck, statusOf } from '../../model/cluster-link.js';
import { GatewayError } from '../../model/errors.js';
import type { Table } from '../../table/table.js';
import { type ClusterName, clusterNamesOf, type SearchPath } from '../../url/cluster-names.js';
import type { Hostname } from '../../url/hostname.js';

/** How many namespaces may have been asked about within `REMEMBERED_MS`. */
const MAX_ASKED = 64;
const REMEMBERED_MS = 2000;

type Presence = 'has services' | 'empty' | 'forbidden';

export interface NameFinderOptions {
  table: Table;
  search: SearchPath;
  checkNamespace: NamespaceCheck;
  /** Asks the API server once, and starts no watch. */
  hasServices(namespace: string): Promise<boolean>;
}

/**
 * Finds what a name of the cluster's DNS leads to. A forward proxy is asked for any host, and `example.com` reads as a
 * service in the namespace `com`. So a namespace is followed only once it is known to have services.
 */
export class NameFinder {
  readonly #options: NameFinderOptions;
  readonly #asked = new Map<string, Promise<Presence>>();

  constructor(options: NameFinderOptions) {
    this.#options = options;
  }

  /** Undefined if it may be a host outside the cluster. What is returned for a name under `.svc` need not exist. */
  async find(host: string, port: string): Promise<Hostname | undefined> {
    const { search, checkNamespace } = this.#options;
    for (const reading of clusterNamesOf(host, search)) {
      const { pod, service, namespace, certain } = reading;
      const presence = await this.#presenceOf(namespace);
      if (presence === 'empty' && certain) throw noSuch(reading);
      // RBAC forbids a namespace whether or not it exists.
      if (presence === 'empty' || (presence === 'forbidden' && !certain && namespace !== search.namespace)) continue;
      const isListed = !(await checkNamespace(namespace));
      const asWritten: Hostname = { kind: pod ? 'pods' : 'services', namespace, name: pod ?? service, port };
      if (!isListed && (certain || !pod)) return asWritten;
      const found = isListed ? this.#inTable(reading, asWritten) : undefined;
      if (found || (certain && !pod)) return found ?? asWritten;
      if (certain) throw noSuch(reading);
    }
    return undefined;
  }

  #inTable({ pod, service, namespace }: ClusterName, asWritten: Hostname): Hostname | undefined {
    const { table } = this.#options;
    const destinations = table.services.get(namespace, service)?.destinations;
    if (!destinations || !pod) return destinations && asWritten;
    const ports = destinations.flatMap(({ port, endpoints }) =>
      endpoints.flatMap(({ spec }) => (table.podById(spec.podId)?.spec.name === pod ? [[port, spec.port]] : [])),
    );
    const [, targetPort = asWritten.port] = ports.find(([port]) => `${port}` === asWritten.port) ?? [];
    return ports.length > 0 ? { ...asWritten, port: `${targetPort}` } : undefined;
  }

  #presenceOf(namespace: string): Presence | Promise<Presence> {
    const { table, hasServices } = this.#options;
    const known = table.services.has(namespace) ? 'has services' : this.#asked.get(namespace);
    if (known) return known;
    if (this.#asked.size >= MAX_ASKED)
      throw new GatewayError('TooManyRequests', `names in ${MAX_ASKED} other namespaces have just been asked for`);
    const asking = hasServices(namespace)
      .then((has): Presence => (has ? 'has services' : 'empty'), presenceAfter)
      .finally(() => setTimeout(() => this.#asked.delete(namespace), REMEMBERED_MS).unref());
    this.#asked.set(namespace, asking);
    return asking;
  }
}

function presenceAfter(failure: unknown): Presence {
  if (statusOf(failure) === FORBIDDEN) return 'forbidden';
  throw new GatewayError('ServiceUnavailable', `the cluster's services cannot be listed: ${messageOf(failure)}`);
}

/** The labels have passed `DNS_LABEL`, so they need no escapes. */
function noSuch({ pod, service, namespace }: ClusterName): GatewayError {
  const what = pod ? `service "${service}" with a pod "${pod}"` : `service "${service}"`;
  return new GatewayError('NotFound', `namespace "${namespace}" has no ${what}`);
}
