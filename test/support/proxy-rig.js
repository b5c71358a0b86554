// `slashgate proxy` in this process, from the same flags. A process of its own costs most of a second to start.
import { Command } from 'commander';
import { withPlainSwitches } from '../../dist/cli/flags.js';
import { addProxyFlags } from '../../dist/cli/kube-flags.js';
import { readProxyFlags } from '../../dist/cli/proxy.js';
import { startWith } from '../../dist/gateway.js';
import { rig } from './rig.js';

/** As `rig`. `said(reason)` gives the messages of the events that were logged with that reason. */
export async function proxyRig(t, args, backend) {
  const program = new Command().exitOverride();
  const command = addProxyFlags(program.command('proxy'));
  program.parse(withPlainSwitches(['proxy', ...args], program), { from: 'user' });
  const { config, mode } = readProxyFlags(command);
  const create = ({ logger }) => startWith({ ...config, shutdownTimeout: 0 }, { logger, mode, isEmbedded: true });
  const g = await rig(t, { cluster: true, backend, create });
  const said = (reason) => g.logs.filter((line) => line.reason === reason).map(({ message }) => message);
  return Object.assign(g, { said });
}
