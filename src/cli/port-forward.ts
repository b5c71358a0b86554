import { LocalUsers } from '../access/local-users.js';
import { isLoopback, joinHostPort } from '../base/address.js';
import { ignoreError } from '../base/errors.js';
import { printable } from '../base/text.js';
import { parseDurationMs } from '../base/units.js';
import { OPTIONS } from '../config/options.js';
import { parseAddresses, parseForwards } from '../forward/arguments.js';
import { Forwarder } from '../forward/forwarder.js';
import { ClusterApi } from '../kube/cluster-api.js';
import type { ClusterAccess } from '../kube/current-context.js';
import { ConfigError, located } from '../model/errors.js';

interface Flags {
  namespace?: string;
  address?: string[];
  allowLocalUsers?: string[];
  podRunningTimeout: string;
}

export async function portForward(args: readonly string[], flags: Flags, access: ClusterAccess): Promise<void> {
  const specs = parseForwards(args);
  const addresses = parseAddresses(flags.address ?? ['localhost']);
  const podTimeoutMs = located('--pod-running-timeout', () => parseDurationMs(flags.podRunningTimeout));
  if (podTimeoutMs === 0) throw new ConfigError('--pod-running-timeout: it must be more than 0');
  const onNotice = (text: string): void => console.error(printable(text));
  const others = located('--allow-local-users', () => OPTIONS.allowLocalUsers.read(flags.allowLocalUsers));
  const users = addresses.some(({ host }) => isLoopback(host)) ? await LocalUsers.create(others, onNotice) : undefined;
  const api = new ClusterApi({ ...access, warn: onNotice });
  const forwarder = new Forwarder({
    api,
    namespace: flags.namespace || api.namespace,
    addresses,
    podTimeoutMs,
    admits: users?.admits,
    onConnection: (localPort) => console.log(`Handling connection for ${localPort}`),
    onNotice,
  });
  // A script may read the first line, and then close the pipe.
  for (const stream of [process.stdout, process.stderr]) stream.removeAllListeners('error').on('error', ignoreError);
  for (const signal of ['SIGINT', 'SIGTERM']) {
    process.on(signal, () => {
      forwarder.close();
      process.exit(0);
    });
  }
  for (const { address, podPort } of await forwarder.start(specs))
    console.log(`Forwarding from ${joinHostPort(address.address, address.port)} -> ${podPort}`);
}
