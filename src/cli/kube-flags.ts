import { type Command, Option } from 'commander';
import { KUBECTL_OPTIONS } from '../config/kubectl-options.js';
import type { ClusterAccess } from '../kube/current-context.js';
import { addFlag, addFlags, collect, withoutEquals } from './flags.js';

const FLAGS = {
  '--kubeconfig <FILE>': "the cluster's credentials; else KUBECONFIG, ~/.kube/config, or the pod's service account",
  '--kuberc <FILE>': 'says which credential plugins may run; else KUBERC, or ~/.kube/kuberc',
  '--context <NAME>': "the kubeconfig's context to use",
  '--cluster <NAME>': "the kubeconfig's cluster to use",
  '--user <NAME>': "the kubeconfig's user to use",
  '-n, --namespace <NS>': "the namespace; by default the context's",
  '-s, --server <URL>': 'the API server',
  '--token <TOKEN>': 'a bearer token for the API server',
  '--as <USER>': 'a user to impersonate',
  '--as-group <GROUP>': 'a group to impersonate; repeatable',
  '--as-uid <UID>': 'a UID to impersonate',
  '--certificate-authority <FILE>': "the authority of the API server's certificate",
  '--client-certificate <FILE>': 'a client certificate for the API server',
  '--client-key <FILE>': "that certificate's key",
  '--insecure-skip-tls-verify': "do not check the API server's certificate",
  '--tls-server-name <NAME>': "the name in the API server's certificate",
  '--username <NAME>': 'a user for basic authentication to the API server',
  '--password <PASSWORD>': "that user's password",
};

/** The rest of `kubectl options`, so that a script written for kubectl keeps working. */
const IGNORED = [
  '--cache-dir <FOLDER>',
  '--disable-compression',
  '--log-flush-frequency <DURATION>',
  '--match-server-version',
  '--profile <NAME>',
  '--profile-output <FILE>',
  '--request-timeout <DURATION>',
  '-v, --v <LEVEL>',
  '--vmodule <LEVELS>',
  '--warnings-as-errors',
];

/** Adds kubectl's global flags, except those that the command has already. */
export function addKubeFlags(command: Command): Command {
  // Otherwise the program would take `-v` for its own `--version`.
  command.parent?.enablePositionalOptions();
  const options = [
    ...Object.entries(FLAGS).map(([flags, description]) => new Option(flags, description)),
    ...IGNORED.map((flags) => new Option(flags).hideHelp()),
  ];
  for (const option of options) {
    if (option.long === '--as-group') option.argParser(collect);
    else if (option.short) option.argParser(withoutEquals);
    if (!command.options.some(({ long }) => long === option.long)) command.addOption(option);
  }
  return command;
}

export function addProxyFlags(command: Command): Command {
  command.optionsGroup('As in kubectl proxy:');
  for (const [name, option] of Object.entries(KUBECTL_OPTIONS)) addFlag(command, name, option);
  addKubeFlags(command.optionsGroup('Cluster and credentials:'));
  return addFlags(command.optionsGroup('As in slashgate serve:'));
}

export function clusterAccessOf(command: Command): ClusterAccess {
  const names = Object.keys(FLAGS).map((flags) => new Option(flags).attributeName());
  const given = Object.fromEntries(names.map((name) => [name, command.getOptionValue(name)]));
  const { namespace: _, asGroup, ...access } = given;
  return { ...access, asGroups: asGroup };
}
