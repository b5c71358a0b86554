import { existsSync, readFileSync } from 'node:fs';
import { isIPv6 } from 'node:net';
import { listed, quoted } from '../base/text.js';
import { ConfigError } from '../model/errors.js';
import { type Kubeconfig, loadKubeconfig } from './kubeconfig.js';
import type { Cluster, User } from './kubeconfig-schema.js';

const SERVICE_ACCOUNT = '/var/run/secrets/kubernetes.io/serviceaccount';

/** Which cluster to use, and as whom. The names are those of kubectl's global flags, and outrank the kubeconfig. */
export interface ClusterAccess {
  kubeconfig?: string | undefined;
  /** The file that says which credential plugins may run. The default is KUBERC, or ~/.kube/kuberc. */
  kuberc?: string | undefined;
  context?: string | undefined;
  cluster?: string | undefined;
  user?: string | undefined;
  server?: string | undefined;
  token?: string | undefined;
  as?: string | undefined;
  asGroups?: readonly string[] | undefined;
  asUid?: string | undefined;
  certificateAuthority?: string | undefined;
  clientCertificate?: string | undefined;
  clientKey?: string | undefined;
  insecureSkipTlsVerify?: boolean | undefined;
  tlsServerName?: string | undefined;
  username?: string | undefined;
  password?: string | undefined;
  /** How long a connection is idle before TCP checks it. The default is 30 s, and 0 turns that off. */
  keepAliveMs?: number | undefined;
  /** Told of trouble that fails no request by itself. */
  warn?: ((message: string) => void) | undefined;
}

/** The cluster and user of the kubeconfig's context, with the flags applied. */
export interface CurrentContext {
  /** Empty if no context of a kubeconfig is in use. */
  name: string;
  server: URL;
  cluster: Cluster;
  user: User;
  namespace: string;
  /** The file of `--kuberc`. */
  kuberc: string | undefined;
}

function namesOf(entries: Map<string, unknown>): string {
  return listed([...entries.keys()].sort()) || 'none';
}

/** Only a name given by a flag has to exist. */
function pick<T>(kind: string, entries: Map<string, T>, byFlag?: string, byFile = ''): T | undefined {
  if (!byFlag || entries.has(byFlag)) return entries.get(byFlag || byFile);
  throw new ConfigError(
    `--${kind}: the kubeconfig has no usable ${kind} ${quoted(byFlag)}; it has ${namesOf(entries)}`,
  );
}

function serviceAccount({
  token,
}: ClusterAccess): { cluster: Cluster; user: User; namespace: string | undefined } | undefined {
  const { KUBERNETES_SERVICE_HOST: host, KUBERNETES_SERVICE_PORT: port, POD_NAMESPACE } = process.env;
  const existing = (name: string): string | undefined =>
    [`${SERVICE_ACCOUNT}/${name}`].find((file) => existsSync(file));
  const [tokenFile, namespaceFile] = [existing('token'), existing('namespace')];
  if (!host || !port || !tokenFile) return undefined;
  return {
    cluster: {
      server: `https://${isIPv6(host) ? `[${host}]` : host}:${port}`,
      'certificate-authority': existing('ca.crt'),
    },
    user: token ? {} : { tokenFile },
    namespace: POD_NAMESPACE || (namespaceFile && readFileSync(namespaceFile, 'utf8').trim()),
  };
}

function overrideCluster(cluster: Cluster, access: ClusterAccess): Cluster {
  const result = { ...cluster, server: access.server || cluster.server };
  // The file's name for the server does not hold for another server.
  if (access.server || access.tlsServerName) result['tls-server-name'] = access.tlsServerName || undefined;
  if (access.insecureSkipTlsVerify || access.certificateAuthority) {
    result['insecure-skip-tls-verify'] = access.insecureSkipTlsVerify;
    result['certificate-authority'] = access.certificateAuthority || undefined;
    result['certificate-authority-data'] = undefined;
  }
  return result;
}

function overrideUser(user: User, access: ClusterAccess): User {
  if (access.token && user.tokenFile) access.warn?.("the kubeconfig's tokenFile outranks --token, as in kubectl");
  return {
    ...user,
    token: access.token || user.token,
    as: access.as || user.as,
    'as-uid': access.asUid || user['as-uid'],
    'as-groups': access.asGroups?.length ? [...access.asGroups] : user['as-groups'],
    'client-certificate': access.clientCertificate || user['client-certificate'],
    'client-key': access.clientKey || user['client-key'],
    username: access.username || user.username,
    password: access.password || user.password,
  };
}

function parseServer(server: string): URL {
  const text = server.includes('://') ? server : `http://${server}`;
  const url = URL.parse(text);
  if (url?.protocol === 'https:' || url?.protocol === 'http:') return url;
  const shown = quoted(server.replace(/^(\w+:\/\/)?.*@/s, '$1'));
  throw new ConfigError(`the cluster's server ${shown} is not an https:// or http:// URL`);
}

/** kubectl would go on to try localhost:8080, which is this gateway. */
function whyNoServer({ files, contexts }: Kubeconfig, context: string | undefined): string {
  if (files.length > 0 && !context) {
    const fix = contexts.size > 0 ? `give --context; it has ${namesOf(contexts)}` : 'give another with --kubeconfig';
    return `the kubeconfig ${files.join(', ')} has no current context; ${fix}`;
  }
  if (files.length > 0 && context) {
    const cluster = contexts.get(context)?.cluster;
    return cluster
      ? `the kubeconfig has no server for the cluster ${quoted(cluster)} of context ${quoted(context)}`
      : `the kubeconfig's context ${quoted(context)} names no cluster`;
  }
  const { KUBECONFIG, KUBERNETES_SERVICE_HOST } = process.env;
  if (KUBECONFIG) return `no file of KUBECONFIG exists: ${quoted(KUBECONFIG)}`;
  const pod = KUBERNETES_SERVICE_HOST ? `this pod has no token in ${SERVICE_ACCOUNT}` : 'this is not a pod';
  return `no kubeconfig was found and ${pod}; give --kubeconfig or set KUBECONFIG`;
}

export function currentContext(access: ClusterAccess): CurrentContext {
  const config = loadKubeconfig(access.kubeconfig);
  const name = access.context || config.currentContext;
  const context = pick('context', config.contexts, access.context, name);
  if (name && !context) {
    const problem = `the current-context of ${config.currentContextFile} is ${quoted(name)}, but the kubeconfig has no such context`;
    throw new ConfigError(
      `${problem}; it has ${namesOf(config.contexts)}. Choose one with "kubectl config use-context"`,
    );
  }
  const pod = serviceAccount(access);
  const named = {
    cluster: pick('cluster', config.clusters, access.cluster, context?.cluster) ?? {},
    user: pick('user', config.users, access.user, context?.user) ?? {},
  };
  const chosen = access.server || named.cluster.server ? named : (pod ?? named);
  const cluster = overrideCluster(chosen.cluster, access);
  if (!cluster.server) throw new ConfigError(whyNoServer(config, name));
  return {
    name: name ?? '',
    server: parseServer(cluster.server),
    cluster,
    user: overrideUser(chosen.user, access),
    namespace: context?.namespace || pod?.namespace || 'default',
    kuberc: access.kuberc,
  };
}
