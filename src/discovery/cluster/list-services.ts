import type { ClusterApi } from '../../kube/cluster-api.js';
import type { ApiObject } from '../../kube/reflector.js';
import type { ServiceObject } from '../manifests/objects.js';
import { readClusterService } from './scope.js';

const PAGE_SIZE = 250;

interface Page {
  metadata: { continue?: string };
  items: ApiObject[] | null;
}

/** The services of one namespace or of all, read once and not followed. */
export async function listServices(
  api: Pick<ClusterApi, 'get'>,
  namespace: string | undefined,
  signal: AbortSignal,
): Promise<ServiceObject[]> {
  const path = `/api/v1${namespace ? `/namespaces/${namespace}` : ''}/services`;
  const services: ServiceObject[] = [];
  let token = '';
  do {
    const page = await api.get<Page>(
      `${path}?${new URLSearchParams({ limit: `${PAGE_SIZE}`, continue: token })}`,
      signal,
    );
    // What is wrong with a service's settings is reported once its namespace is used.
    services.push(...(page.items ?? []).flatMap((raw) => readClusterService(raw, () => {}) ?? []));
    token = page.metadata.continue ?? '';
  } while (token);
  return services;
}
