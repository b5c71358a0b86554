#!/usr/bin/env node
import { Argument, Command, Help, Option } from 'commander';
import { VERSION } from '../api/version.js';
import { codeOf, isOutOfAddressSpace, messageOf } from '../base/errors.js';
import { printable } from '../base/text.js';
import { ConfigError } from '../model/errors.js';
import { CLUSTER_DOMAIN } from '../url/cluster-names.js';
import { COMPLETION_SCRIPTS } from './completion-scripts.js';
import { addConfigFlags, applyConfig, CONFIG_VARIABLES, configFileOf, forwardChoicesOf } from './config-flags.js';
import { addFlags, collect, flagsOf, withCommandFirst, withoutEquals, withPlainSwitches } from './flags.js';
import { addKubeFlags, addProxyFlags, clusterAccessOf } from './kube-flags.js';
import { checkVariables } from './variables.js';

// Each command's code is imported when it is chosen, so that none pays for another's libraries.

const VARIABLES = '\nEach flag also has a variable: SLASHGATE_ADMIN_LISTEN for --admin-listen, and so on.';

/** The width of the column of flags in `--help`. A longer flag has a line to itself. */
const FLAG_WIDTH = 30;

function examples(...lines: string[]): string {
  return `\nExamples:\n${lines.map((line) => `  ${line}`).join('\n')}\n`;
}

/** Lays out one flag or command in `--help`. */
function formatItem(term: string, width: number, description: string, help: Help): string {
  const isLong = term.length > FLAG_WIDTH;
  const item = Help.prototype.formatItem.call(help, isLong ? '' : term, Math.min(width, FLAG_WIDTH), description, help);
  return isLong ? `  ${term}\n${item}` : item;
}

function addServerFlags(command: Command): Command {
  return command
    .option('-n, --namespace <NS>', 'the namespace; by default all for a list, and "default" for a name')
    .option('-A, --all-namespaces', 'accepted as in kubectl; lists cover all namespaces anyway')
    .addOption(
      new Option('-s, --server <URL>', "the gateway's admin listener")
        .default('http://127.0.0.1:8081')
        .env('SLASHGATE_SERVER'),
    )
    .addOption(new Option('--token <TOKEN>', 'a token of its --admin-token-file').env('SLASHGATE_TOKEN'))
    .addOption(
      new Option('--certificate-authority <FILE>', 'the CA that signed its --admin-tls-cert-file').env(
        'SLASHGATE_CERTIFICATE_AUTHORITY',
      ),
    );
}

const program = new Command('slashgate')
  .description("The Kubernetes API server's service proxy as a gateway of its own.")
  .version(VERSION, '-v, --version')
  .configureHelp({ minWidthToWrap: 20, formatItem })
  .configureOutput({ outputError: (text, write) => write(`${printable(text.trim().replace(/\n\(/, ' ('))}\n`) })
  .addHelpText(
    'after',
    examples('slashgate demo', 'slashgate proxy', 'slashgate serve --service web=3000', 'slashgate get pods'),
  );

addConfigFlags(addProxyFlags(program.command('proxy')))
  .description('reach a cluster from outside it, as kubectl proxy does, and open each service under its own hostname')
  .addHelpText(
    'after',
    examples(
      'slashgate proxy',
      'slashgate proxy --context staging -n shop --port 8011',
      'curl http://web.shop.localhost:8001/',
    ),
  )
  .action(async (_, command: Command) => (await import('./proxy.js')).proxy(command));

addConfigFlags(addFlags(program.command('serve')).optionsGroup('Common:'))
  .optionsGroup('Options:')
  .description('run the gateway')
  .addHelpText('after', VARIABLES)
  .addHelpText(
    'after',
    examples(
      'slashgate serve --service web=3000',
      'slashgate serve --service web=3000,3001 --set web:health-path=/healthz',
      'slashgate serve -f manifests/ -p 9000',
      'slashgate serve --service api=https://api.example.com --access-log',
      'helm template shop ./chart | slashgate serve -f - -n shop --endpoint frontend=3000',
    ),
  )
  .action(
    async (_, command: Command) =>
      void (await (await import('./serve.js')).serve(flagsOf(command), forwardChoicesOf(command))),
  );

addKubeFlags(addConfigFlags(program.command('port-forward')))
  .description('forward local ports to pods, as kubectl does, and outlive rollouts')
  .usage('[options] TYPE/NAME [[LOCAL:]REMOTE...] [TYPE/NAME [[LOCAL:]REMOTE...]]...')
  .argument('[TYPE/NAME]', 'a pod, service or workload; a name alone is a pod')
  .argument('[ports...]', 'numbers or names; :REMOTE takes a free local port, and none takes all that it declares')
  .option('--all', 'forward every service of the namespace')
  .option('-l, --selector <LABELS>', 'forward the services with these labels, such as tier=db', withoutEquals)
  .option('--address <ADDRESSES>', 'IP addresses to listen on, with commas (default localhost)', collect)
  .option(
    '--allow-local-users <USERS>',
    'users of this machine, by name or id or * for all, who may connect on loopback beside you and root',
    collect,
  )
  .option('--pod-running-timeout <DURATION>', 'how long to wait for a pod, at the start and for each connection', '1m')
  .addHelpText(
    'after',
    examples(
      'slashgate port-forward svc/web 8080:80',
      'slashgate port-forward svc/web :http deploy/db 5432 -n shop',
      'slashgate port-forward --all -n shop',
    ),
  )
  .action(async (_first, _rest, flags, command: Command) =>
    (await import('./port-forward.js')).portForward(command.args, flags, clusterAccessOf(command)),
  );

addKubeFlags(
  addConfigFlags(program.command('run'))
    .option(
      '-c, --container <NAME>',
      "the container whose variables to take; by default the workload's first",
      withoutEquals,
    )
    .option('--env <NAME=VALUE>', "outranks the container's variable; a NAME alone keeps your own; repeatable", collect)
    .option(
      '--verbatim <NAMES>',
      'variables to take as they are, even if they name a service or could run code',
      collect,
    )
    .option('--namespaces <NAMES>', 'further namespaces whose services get names, with commas', collect)
    .option(
      '--own-ports <PORTS>',
      "the ports that the command listens on, with commas, or none (default the container's)",
    )
    .option('--cluster-domain <DOMAIN>', "the domain of the cluster's names", CLUSTER_DOMAIN)
    .option('--disable-hosts-file', 'give the command no private /etc/hosts')
    .option('--disable-proxy-variables', 'leave HTTP_PROXY and its kin as they are')
    .option(
      '--allow-local-users <USERS>',
      'users of this machine who may use the forwards beside you and root',
      collect,
    )
    .option('--pod-running-timeout <DURATION>', 'how long a connection waits for a pod', '1m')
    .optionsGroup('Cluster and credentials:'),
)
  .description("run a local command with a workload's environment, and the cluster's services in reach")
  .usage('[options] [TYPE/NAME] -- COMMAND [ARG...]')
  .argument('[words...]')
  .addHelpText(
    'after',
    examples('slashgate run deploy/orders -n shop -- npm start', 'slashgate run -n shop -- psql -h postgres'),
  )
  .action(async (args: string[], flags, command: Command) => {
    const words = process.argv.slice(process.argv.indexOf('--') + 1 || process.argv.length);
    await (await import('./run.js')).run(
      args.slice(0, args.length - words.length),
      words,
      flags,
      clusterAccessOf(command),
    );
  });

addFlags(program.command('demo'))
  .description('run the gateway with example backends, and print commands to try')
  .addHelpText('after', examples('slashgate demo', 'slashgate demo -p 9000 --admin-listen 9001'))
  .action(async (_, command: Command) => (await import('./demo.js')).demo(flagsOf(command)));

addFlags(addConfigFlags(program.command('check')))
  .description('validate a config file, manifests and token files, and print the routes; exits with 0 or 1')
  .addHelpText(
    'after',
    examples('slashgate check -f manifests/', 'kubectl get services,endpointslices -o yaml | slashgate check -f -'),
  )
  .action(async (_, command: Command) => (await import('./check.js')).check(flagsOf(command), configFileOf(command)));

addFlags(addConfigFlags(program.command('explain')))
  .description('show where a URL or a bare path would go, and what the backend would receive')
  .argument('<url>')
  .addHelpText(
    'after',
    examples(
      'slashgate explain /namespaces/default/services/web:http/proxy//a/../test',
      'slashgate explain http://web.default.localhost:8080/test -f manifests/',
    ),
  )
  .action(async (url, _, command: Command) => (await import('./explain.js')).explainUrl(url, flagsOf(command)));

addServerFlags(program.command('get'))
  .description("list a running gateway's services, pods, events or requests")
  .argument('<type>', 'services, pods, events or requests')
  .argument('[name]', "a name, or a request's id")
  .addOption(new Option('-o, --output <FORMAT>', 'print JSON; with --watch, one object to a line').choices(['json']))
  .option('-w, --watch', 'go on printing changes')
  .option('--service <NAME>', "only this service's requests")
  .option('--status <STATUS>', 'only requests with this status: failed, a class such as 5xx, or a code')
  .addHelpText(
    'after',
    examples(
      'slashgate get services',
      'slashgate get pods -o json',
      'slashgate get events --watch',
      'slashgate get requests --status failed',
    ),
  )
  .action(async (type, name, flags) => (await import('./get.js')).get(type, name, flags));

addServerFlags(program.command('describe'))
  .description('show a pod or service in full, with its probes and events')
  .argument('<type>', 'pod or service')
  .argument('[name]')
  .addHelpText('after', examples('slashgate describe pod web-0', 'slashgate describe service web -n shop'))
  .action(async (type, name, flags) => (await import('./describe.js')).describe(type, name, flags));

program
  .command('completion')
  .description('print a script with which a shell completes commands, flags, namespaces and services')
  .addArgument(new Argument('<shell>').choices(Object.keys(COMPLETION_SCRIPTS)))
  .addHelpText(
    'after',
    examples(
      'source <(slashgate completion bash)   # in ~/.bashrc',
      'source <(slashgate completion zsh)    # in ~/.zshrc, after compinit',
      'slashgate completion fish | source    # in ~/.config/fish/config.fish',
    ),
  )
  .action((shell: keyof typeof COMPLETION_SCRIPTS) => console.log(COMPLETION_SCRIPTS[shell]));

program.command('__complete', { hidden: true }).action(async () => (await import('./completion.js')).complete(program));

program.hook('preAction', async (_, command) => {
  const ofClients = program.commands.flatMap(({ options }) => options.flatMap(({ envVar }) => envVar ?? []));
  const readsVariables = !['port-forward', 'run', 'completion', '__complete'].includes(command.name());
  if (readsVariables) checkVariables(process.env, [...new Set(ofClients), ...CONFIG_VARIABLES]);
  await applyConfig(command);
});

// kubectl's commands keep `-v` for their own.
for (const command of program.commands)
  if (!command.options.some(({ short }) => short === '-v')) command.version(VERSION, '-v, --version');

// As in `slashgate get pods | head -1`.
process.stdout.on('error', (error) => process.exit(codeOf(error) === 'EPIPE' ? 0 : 1));
// Node's own `fetch` meets the same limit, where nothing can catch it.
process.on('uncaughtExceptionMonitor', (error) => {
  if (isOutOfAddressSpace(error)) process.stderr.write(`error: ${messageOf(error)}\n`);
});

async function main(): Promise<void> {
  await program.parseAsync(withPlainSwitches(withCommandFirst(process.argv, program), program));
}

/** The command's end. It is not awaited here, since the bundle is CommonJS, which has no top-level `await`. */
export const finished: Promise<void> = main().catch((error: unknown) => {
  if (!(error instanceof ConfigError || isOutOfAddressSpace(error))) {
    process.exitCode = 1;
    throw error;
  }
  const file = program.commands.map(configFileOf).find(Boolean);
  const problems = (error instanceof ConfigError ? error.problems : [messageOf(error)]).map(
    (problem) => file?.first.locate(problem) ?? problem,
  );
  process.stderr.write(problems.map((problem) => `error: ${printable(problem)}\n`).join(''), () => process.exit(1));
});
