import { LocalUsers } from '../access/local-users.js';
import { isDnsName } from '../base/address.js';
import { ignoreError } from '../base/errors.js';
import { printable, quoted } from '../base/text.js';
import { parseDurationMs } from '../base/units.js';
import { namespaceName } from '../config/option-values.js';
import { OPTIONS } from '../config/options.js';
import { parseAddresses, parseObject, parsePortNumber } from '../forward/arguments.js';
import { Forwarder } from '../forward/forwarder.js';
import { Forwards } from '../forward/forwards.js';
import { ClusterApi } from '../kube/cluster-api.js';
import type { ClusterAccess } from '../kube/current-context.js';
import { ConfigError, located } from '../model/errors.js';
import { runCommand, startGuard } from '../run/command.js';
import type { Variables } from '../run/environment.js';
import { Surroundings } from '../run/surroundings.js';
import { WORKLOAD_KINDS } from '../run/workload.js';
import { columns } from './columns.js';
import type { ConfigFile } from './config-file/config-file.js';

/** A client that tries again and again would otherwise bury the command's own output. */
const REPEAT_AFTER_MS = 10_000;

interface Flags {
  configFile?: ConfigFile;
  namespace?: string;
  container?: string;
  env?: string[];
  verbatim?: string[];
  namespaces?: string[];
  ownPorts?: string;
  clusterDomain: string;
  disableHostsFile?: boolean;
  disableProxyVariables?: boolean;
  allowLocalUsers?: string[];
  podRunningTimeout: string;
}

/** A name alone takes this process's value, which keeps a secret off the command line. No message shows a value. */
function parseVariables(written: readonly string[]): Variables {
  return new Map(
    written.map((text) => {
      const [, name, value = process.env[name ?? '']] = /^([^=]+)(?:=(.*))?$/s.exec(text) ?? [];
      if (name && value !== undefined) return [name, value];
      throw new ConfigError('--env: write NAME=VALUE, or the NAME of a variable that is set here');
    }),
  );
}

function noticeWriter(): (text: string) => void {
  const recent = new Set<string>();
  return (text) => {
    if (recent.has(text)) return;
    recent.add(text);
    setTimeout(() => recent.delete(text), REPEAT_AFTER_MS).unref();
    console.error(`slashgate: ${printable(text)}`);
  };
}

/** `targets` are the arguments before `--`, and `words` those after it. */
export async function run(
  targets: readonly string[],
  words: readonly string[],
  flags: Flags,
  access: ClusterAccess,
): Promise<never> {
  if (words.length === 0 || targets.length > 1)
    throw new ConfigError('the command goes after "--", as in: slashgate run deploy/orders -- npm start');
  const [workload] = targets.map((text) => located(quoted(text), () => parseObject(text, WORKLOAD_KINDS)));
  // A config file's container is for the runs that have a workload.
  if (flags.container && !workload && !flags.configFile?.first.values.container)
    throw new ConfigError('--container needs a workload, such as deploy/orders');
  if (!isDnsName(flags.clusterDomain))
    throw new ConfigError(`--cluster-domain: ${quoted(flags.clusterDomain)} is not a domain`);
  const given = parseVariables(flags.env ?? []);
  const ownPorts = located('--own-ports', () =>
    flags.ownPorts
      ?.split(',')
      .filter((text) => text !== 'none')
      .map((text) => parsePortNumber(text, 1)),
  );
  const namespaces = located(
    '--namespaces',
    () => flags.namespaces?.flatMap((list) => list.split(',')).map(namespaceName) ?? [],
  );
  const podTimeoutMs = located('--pod-running-timeout', () => parseDurationMs(flags.podRunningTimeout));
  if (podTimeoutMs === 0) throw new ConfigError('--pod-running-timeout: it must be more than 0');
  const allowed = located('--allow-local-users', () => OPTIONS.allowLocalUsers.read(flags.allowLocalUsers));

  // The command may outlive whoever reads these.
  process.stderr.on('error', ignoreError);
  const onNotice = noticeWriter();
  const api = new ClusterApi({ ...access, warn: onNotice });
  const namespace = located('--namespace', () => namespaceName(flags.namespace || api.namespace));
  const users = await LocalUsers.create(allowed, onNotice);
  const guarding = startGuard();
  const forwarder = new Forwarder({ api, podTimeoutMs, onNotice });
  const surroundings = new Surroundings({
    forwarder,
    search: { namespace, clusterDomain: flags.clusterDomain.toLowerCase().replace(/\.$/, '') },
    workload: workload && { ...workload, namespace },
    container: flags.container,
    given,
    verbatim: flags.verbatim?.flatMap((list) => list.split(',')) ?? [],
    namespaces,
    ownPorts,
    hostsFile: !flags.disableHostsFile,
    proxyVariables: !flags.disableProxyVariables,
    env: process.env,
    admits: users?.admits,
    onNotice,
  });
  const forwards = new Forwards({
    access,
    api,
    namespace: flags.namespace,
    addresses: parseAddresses(['localhost']),
    podTimeoutMs,
    admits: users?.admits,
    onListening: onNotice,
    onNotice,
  });
  let code: number;
  try {
    await flags.configFile?.keepOpen(forwards, [], onNotice);
    await surroundings.start();
    const { heading, rows, notes, prefix, variables } = surroundings;
    onNotice(heading);
    if (rows.length > 0) console.error(columns([['VARIABLE', 'SERVICE', 'LEADS TO'], ...rows], '  '));
    notes.forEach(onNotice);
    const env = { ...process.env, ...Object.fromEntries(variables) };
    code = await runCommand(words, { prefix, env, guard: await guarding, onNotice });
  } finally {
    await surroundings.close();
    forwards.close();
    forwarder.close();
  }
  process.exit(code);
}
