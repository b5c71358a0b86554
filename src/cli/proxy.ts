import { isatty } from 'node:tty';
import type { Command } from 'commander';
import { joinHostPort } from '../base/address.js';
import { type KubectlConfig, readKubectlOptions } from '../config/kubectl-options.js';
import { namespaceName } from '../config/option-values.js';
import type { Config } from '../config/options.js';
import { type ProxyMode, type RunningGateway, startWith } from '../gateway.js';
import { ConfigError, located } from '../model/errors.js';
import type { Logger } from '../model/logger.js';
import { kubectlMode } from '../runtime/kubectl-proxy.js';
import { readConfig } from '../runtime/read-config.js';
import { forwardChoicesOf } from './config-flags.js';
import { flagsOf } from './flags.js';
import { clusterAccessOf } from './kube-flags.js';
import { runInForeground } from './serve.js';

export function readProxyFlags(command: Command): { kubectl: KubectlConfig; config: Config; mode: ProxyMode } {
  const kubectl = readKubectlOptions(command.opts());
  const given = command.getOptionValue('namespace');
  const namespace = given ? located('--namespace', () => namespaceName(given)) : undefined;
  const config = readConfig({ ...flagsOf(command), namespace, cluster: true, forwardBearerTokens: true });
  if (config.via === 'direct')
    throw new ConfigError(
      '--via direct is for "slashgate serve --cluster": from here, a pod\'s IP may be another machine\'s',
    );
  const mode: ProxyMode = {
    access: { ...clusterAccessOf(command), keepAliveMs: kubectl.keepalive || undefined },
    kubectl: (parts) =>
      kubectlMode(kubectl, { ...config, namespace, kubeconfig: clusterAccessOf(command).kubeconfig }, parts),
  };
  return { kubectl, config, mode };
}

export async function proxy(command: Command): Promise<void> {
  const { kubectl, config, mode } = readProxyFlags(command);
  // The proxy holds the user's credentials, so it must end with their terminal. Under nohup there is no terminal.
  const reloadsOnHangup = ![0, 1, 2].some(isatty);
  const start = (logger: Logger): Promise<RunningGateway> =>
    startWith(config, { logger, mode, forwards: forwardChoicesOf(command) });
  const { address, url, adminUrl } = await runInForeground(config.logLevel, start, { reloadsOnHangup });
  // Scripts read this line, so it is the only one on standard output.
  console.log(`Starting to serve on ${kubectl.unixSocket ?? (address && joinHostPort(address.host, address.port))}`);
  if (process.stderr.isTTY && !kubectl.unixSocket)
    console.error(`The cluster's services and your requests are at ${url}/`);
  if (adminUrl) console.error(`Status page, events and metrics: ${adminUrl}/`);
}
