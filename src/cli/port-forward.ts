import { LocalUsers } from '../access/local-users.js';
import { isLoopback } from '../base/address.js';
import { ignoreError, messageOf } from '../base/errors.js';
import { printable, quoted } from '../base/text.js';
import { MAX_TIMER_MS, parseDurationMs } from '../base/units.js';
import { OPTIONS } from '../config/options.js';
import { parseAddresses, parseForwards } from '../forward/arguments.js';
import { Forwards } from '../forward/forwards.js';
import { type ListedSpec, listSpecs } from '../forward/port-plan.js';
import { ClusterApi } from '../kube/cluster-api.js';
import type { ClusterAccess } from '../kube/current-context.js';
import { ConfigError, located } from '../model/errors.js';
import type { ConfigFile } from './config-file/config-file.js';

interface Flags {
  configFile?: ConfigFile;
  namespace?: string;
  all?: boolean;
  selector?: string;
  address?: string[];
  allowLocalUsers?: string[];
  podRunningTimeout: string;
}

export async function portForward(args: readonly string[], flags: Flags, access: ClusterAccess): Promise<void> {
  const specs = parseForwards(args);
  const isListing = flags.all || flags.selector !== undefined;
  const file = flags.configFile;
  if (specs.length === 0 && !isListing && !file?.first.forwards.length)
    throw new ConfigError('nothing to forward: give TYPE/NAME, --all, -l LABELS, or --config with forwards');
  const addresses = parseAddresses(flags.address ?? ['localhost']);
  const podTimeoutMs = located('--pod-running-timeout', () => parseDurationMs(flags.podRunningTimeout));
  if (podTimeoutMs === 0) throw new ConfigError('--pod-running-timeout: it must be more than 0');
  const onNotice = (text: string): void => console.error(printable(text));
  const allowed = located('--allow-local-users', () => OPTIONS.allowLocalUsers.read(flags.allowLocalUsers));
  const users = addresses.some(({ host }) => isLoopback(host)) ? await LocalUsers.create(allowed, onNotice) : undefined;
  const api = isListing ? new ClusterApi({ ...access, warn: onNotice }) : undefined;
  const forwards = new Forwards({
    access,
    api,
    namespace: flags.namespace,
    addresses,
    podTimeoutMs,
    eager: true,
    admits: users?.admits,
    onListening: (line) => console.log(printable(line)),
    onConnection: (localPort) => console.log(`Handling connection for ${localPort}`),
    onNotice,
  });
  // A script may read the first line, and then close the pipe.
  for (const stream of [process.stdout, process.stderr]) stream.removeAllListeners('error').on('error', ignoreError);
  for (const signal of ['SIGINT', 'SIGTERM']) {
    process.on(signal, () => {
      forwards.close();
      process.exit(0);
    });
  }
  const listed = api ? await listServices(api, flags) : [];
  // A service that is also named keeps the ports that were given for it.
  const others = listed.filter(({ kind, name }) => !specs.some((spec) => spec.kind === kind && spec.name === name));
  if (!file) return forwards.apply([...specs, ...others]);
  await file.keepOpen(forwards, [...specs, ...others], onNotice);
  // An edit may close the last port, and a later one open another.
  setInterval(() => {}, MAX_TIMER_MS);
}

async function listServices(api: ClusterApi, { namespace: given, selector }: Flags): Promise<ListedSpec[]> {
  const namespace = given || api.namespace;
  const listed = await listSpecs(api, namespace, selector).catch((error) => {
    throw new ConfigError(`cannot list the services of ${quoted(namespace)}: ${messageOf(error)}`);
  });
  if (listed.length > 0) return listed;
  const which = selector ? `no service with the labels ${quoted(selector)}` : 'no service';
  throw new ConfigError(`the namespace ${quoted(namespace)} has ${which} that leads to TCP ports of pods`);
}
