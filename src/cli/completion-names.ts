// The names that the shell completes. They come from where the command itself would look.
import type { Command } from 'commander';
import { OPTIONS } from '../config/options.js';
import { flagsOf } from './flags.js';
import { clusterAccessOf } from './kube-flags.js';

const TIMEOUT_MS = 5000;

interface List {
  items: { metadata: { name: string; namespace?: string } }[];
}

function readsGateway(command: Command): boolean {
  return ['get', 'describe'].includes(command.name());
}

async function listInGateway(command: Command, path: string): Promise<List['items']> {
  const { AdminClient } = await import('./admin-client.js');
  return (await new AdminClient(command.opts(), TIMEOUT_MS).get<List>(path)).items;
}

/** `pathIn` is given the context's namespace. A command that would not ask a cluster gets no names. */
async function namesInCluster(command: Command, pathIn: (namespace: string) => string): Promise<string[]> {
  const { cluster, kubeconfig, context } = flagsOf(command);
  const isLikeKubectl = ['proxy', 'port-forward', 'run'].includes(command.name());
  if (!isLikeKubectl && !OPTIONS.cluster.read(cluster)) return [];
  const { ClusterApi } = await import('../kube/cluster-api.js');
  const api = new ClusterApi(
    isLikeKubectl ? clusterAccessOf(command) : { kubeconfig: kubeconfig || undefined, context: context || undefined },
  );
  try {
    const path = pathIn(isLikeKubectl ? api.namespace : 'default');
    return (await api.get<List>(path, AbortSignal.timeout(TIMEOUT_MS))).items.map(({ metadata }) => metadata.name);
  } finally {
    api.close();
  }
}

/** The services of `-f` and `--service`. */
async function localServices(command: Command): Promise<{ namespace: string; name: string }[]> {
  const { filename, service, namespace } = flagsOf(command);
  if (!filename && !service) return [];
  const { Loader } = await import('../discovery/local/loader.js');
  const { readConfig } = await import('../runtime/read-config.js');
  const { loaderOptions } = await import('../runtime/sources.js');
  const load = await new Loader(loaderOptions(readConfig({ filename, service, namespace }))).load();
  return [...load.flagServices.map(({ service }) => service), ...load.objects.filter(({ kind }) => kind === 'Service')];
}

/** A source that fails adds nothing, since an error has no place in the middle of a command line. */
async function gathered(...sources: Promise<string[]>[]): Promise<string[]> {
  return (await Promise.all(sources.map((source) => source.catch(() => [])))).flat();
}

export function namespaceNames(command: Command): Promise<string[]> {
  if (readsGateway(command)) {
    const lists = ['services', 'pods'].map((resource) => listInGateway(command, `/api/v1/${resource}`));
    return gathered(...lists.map(async (list) => (await list).map(({ metadata }) => metadata.namespace ?? '')));
  }
  return gathered(
    namesInCluster(command, () => '/api/v1/namespaces'),
    localServices(command).then((services) => services.map(({ namespace }) => namespace)),
  );
}

/** `type` is as kubectl spells it. Without `chosen`, the namespace is that of `-n`, or the command's default. */
export async function objectNames(command: Command, type: string, chosen?: string): Promise<string[]> {
  const { collectionPath, parseKind } = await import('../forward/kinds.js');
  const given: string | undefined = chosen ?? flagsOf(command).namespace ?? command.getOptionValue('namespace');
  const pathIn = (fallback: string): string => collectionPath(parseKind(type), given || fallback);
  if (readsGateway(command))
    return (await listInGateway(command, pathIn('default'))).map(({ metadata }) => metadata.name);
  return gathered(
    namesInCluster(command, pathIn),
    localServices(command).then((services) =>
      services.flatMap(({ namespace, name }) => (namespace === (given || 'default') ? name : [])),
    ),
  );
}
