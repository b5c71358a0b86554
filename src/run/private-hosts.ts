// Gives one process tree an /etc/hosts of its own, in a mount namespace. It takes no privilege, and nothing is on disk.
import { type ChildProcess, spawn } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync, writeFileSync } from 'node:fs';
import { hostname } from 'node:os';
import { text } from 'node:stream/consumers';
import { findProgram } from '../kube/platform.js';

/**
 * Makes the namespace's files, and then holds it open until its input ends. Some systems ask their resolver before the
 * hosts file, or a daemon that reads the machine's own, so the order is set and the result is tried.
 */
const SCRIPT = `set -e
mount -t tmpfs tmpfs /tmp
exec 3>/tmp/hosts
chmod 644 /tmp/hosts
echo '127.0.0.1 slashgate.invalid' >&3
mount --bind /tmp/hosts /etc/hosts
if [ -f /etc/nsswitch.conf ]; then
  sed 's/^hosts:/& files /' /etc/nsswitch.conf >/tmp/nsswitch.conf
  chmod 644 /tmp/nsswitch.conf
  mount --bind /tmp/nsswitch.conf /etc/nsswitch.conf
fi
umount -l /tmp
if command -v getent >/dev/null && ! getent ahosts slashgate.invalid >/dev/null; then
  echo 'a daemon such as nscd answers in its place' >&2
  exit 1
fi
echo ready
read -r _`;

const OWN_MOUNTS = ['--mount', '--propagation', 'slave'];
const OWN_USERS = ['--map-current-user', '--keep-caps'];

/** The machine's lines, less the names that are now the cluster's. */
function withoutNames(file: string, names: ReadonlySet<string>): string {
  return file.replace(/^[ \t]*([^\s#]+)([^#\n]*)/gm, (_, address: string, rest: string) => {
    const kept = rest.split(/\s+/).filter((name) => name && !names.has(name.toLowerCase()));
    return kept.length > 0 ? `${address} ${kept.join(' ')} ` : '';
  });
}

export class PrivateHosts {
  /** A service with one of these names does not get it. */
  static readonly MACHINE_NAMES = ['localhost', 'localhost.localdomain', hostname().toLowerCase()];

  /** Rejects with the reason if this system does not allow it. */
  static async create(): Promise<PrivateHosts> {
    if (process.platform !== 'linux') throw new Error('only Linux has one');
    const [unshare, nsenter] = [findProgram('unshare'), findProgram('nsenter')];
    if (!unshare || !nsenter) throw new Error('it needs unshare and nsenter, from util-linux');
    const hold = async (ownUsers: boolean): Promise<PrivateHosts> => {
      const args = [...(ownUsers ? OWN_USERS : []), ...OWN_MOUNTS, 'sh', '-c', SCRIPT];
      const holder = spawn(unshare, args, { env: { PATH: process.env.PATH } });
      const ended = once(holder, 'close');
      const failure = Promise.all([text(holder.stderr), ended]).then(
        ([said]) => said.split('\n')[0] || 'unshare failed',
      );
      const result = await Promise.race([once(holder.stdout, 'data'), failure]);
      if (typeof result === 'string') throw new Error(result);
      // Entering by a second program, which drops the namespace's capabilities, keeps a shell from the command's variables.
      const users = ownUsers ? ['--user', '--preserve-credentials'] : [];
      return new PrivateHosts(holder, ended, [nsenter, `--target=${holder.pid}`, ...users, '--mount', '--wd', '--']);
    };
    // In a user namespace root would lose its powers.
    return process.geteuid?.() === 0 ? hold(false).catch(() => hold(true)) : hold(true);
  }

  private constructor(
    private readonly holder: ChildProcess,
    private readonly ended: Promise<unknown>,
    /** The words to put before a command. */
    readonly prefix: readonly string[],
  ) {}

  /**
   * Names without an address are only taken out of the machine's lines, which may lead to a local stand-in. It writes
   * through the holder's descriptor, which can never be the machine's own file.
   */
  write(namesByAddress: readonly [string | undefined, string[]][]): void {
    const lines = namesByAddress.map(([address, names]) => (address ? `${address} ${names.join(' ')}\n` : ''));
    const machine = withoutNames(
      readFileSync('/etc/hosts', 'latin1'),
      new Set(namesByAddress.flatMap(([, names]) => names)),
    );
    writeFileSync(`/proc/${this.holder.pid}/fd/3`, lines.join('') + machine, { encoding: 'latin1', flag: 'r+' });
  }

  async close(): Promise<void> {
    this.holder.stdin?.destroy();
    await this.ended;
  }
}
