import { execFile } from 'node:child_process';
import { readFile } from 'node:fs/promises';
import type { Socket } from 'node:net';
import { promisify } from 'node:util';
import { unmapped } from '../base/address.js';
import { codeOf } from '../base/errors.js';
import { quoted } from '../base/text.js';
import { ConfigError, GatewayError } from '../model/errors.js';
import { type ListedSocket, SocketTable, TCP_TABLE } from './socket-table.js';

const ROOT = 0;
const FOR_ALL = "to let in every user of this machine, give --allow-local-users '*'";
const WHOLE_UID_MAP = /^\s*0\s+0\s+4294967295\s*$/;

/** `id` knows the users of a directory service too, which /etc/passwd does not. */
async function uidOf(user: string): Promise<number> {
  if (/^\d+$/.test(user)) return Number(user);
  try {
    return Number.parseInt((await promisify(execFile)('id', ['-u', '--', user])).stdout, 10);
  } catch (error) {
    const why = codeOf(error) === 'ENOENT' ? 'has no program "id" to look up' : 'has no user';
    throw new ConfigError(`--allow-local-users: this machine ${why} ${quoted(user)}; a numeric id works too`);
  }
}

/** In a user namespace, the one id under which the kernel lists all users that the namespace does not know. */
async function uidOfOutsiders(): Promise<number | undefined> {
  const map = await readFile('/proc/self/uid_map', 'latin1').catch(() => undefined);
  if (map === undefined || WHOLE_UID_MAP.test(map)) return undefined;
  return Number(await readFile('/proc/sys/kernel/overflowuid', 'latin1').catch(() => 65_534));
}

/** Writing nothing sends nothing, but fails if the connection has been reset. */
function isStillConnected(socket: Socket): Promise<boolean> {
  return new Promise((resolve) => socket.write(Buffer.alloc(0), (error) => resolve(!error)));
}

/** Keeps a loopback port to the user who opened it, root, and those of `--allow-local-users`. */
export class LocalUsers {
  /** The error for a refused client. It does not say which other users are admitted. */
  readonly refusal = new GatewayError(
    'Forbidden',
    'this port takes connections only from the user who started slashgate, and from root; that user can add others with --allow-local-users, and their log says who was refused',
  );
  readonly #table = new SocketTable();
  readonly #allowed: ReadonlySet<number>;
  readonly #outsiders: number | undefined;
  readonly #onRefusal: (message: string) => void;

  /**
   * Resolves to undefined if everyone may connect: with `*`, and on systems other than Linux.
   * @throws {ConfigError} if a user is unknown, or no connection's user could ever be told.
   */
  static async create(
    others: readonly string[],
    onRefusal: (message: string) => void,
  ): Promise<LocalUsers | undefined> {
    if (process.platform !== 'linux' || others.includes('*')) return undefined;
    const own = process.geteuid?.() as number;
    const [outsiders, uids] = await Promise.all([uidOfOutsiders(), Promise.all(others.map(uidOf))]);
    const cannotTell = (why: string): ConfigError =>
      new ConfigError(
        `a loopback port is only for you and root, but here users cannot be told apart: ${why}; ${FOR_ALL}`,
      );
    // WSL 1 has the file, and nothing in it.
    if (!(await readFile(TCP_TABLE, 'latin1').catch(() => ''))) throw cannotTell(`${TCP_TABLE} is missing or empty`);
    if (outsiders !== undefined && [own, ...uids].includes(outsiders))
      throw cannotTell(`in this user namespace, the id ${outsiders} stands for every user outside it`);
    return new LocalUsers(new Set([own, ROOT, ...uids]), outsiders, onRefusal);
  }

  private constructor(
    allowed: ReadonlySet<number>,
    outsiders: number | undefined,
    onRefusal: (message: string) => void,
  ) {
    this.#allowed = allowed;
    this.#outsiders = outsiders;
    this.#onRefusal = onRefusal;
  }

  /** The socket needs a listener for `error`. What the client sends meanwhile waits in it. */
  readonly admits = async (socket: Socket): Promise<boolean> => {
    const { remoteAddress, remotePort = 0, localAddress = '', localPort = 0 } = socket;
    if (remoteAddress === undefined) return false;
    const found = await this.#table.find(
      { host: unmapped(remoteAddress), port: remotePort },
      { host: unmapped(localAddress), port: localPort },
    );
    // After a reset, another user's socket may have taken the same port, and the row would be that one's.
    if (!(await isStillConnected(socket))) return false;
    const why = this.#whyRefused(found);
    // A port check connects and leaves at once, so refusing it does no harm.
    const hasOnlyKnocked = socket.readableEnded && socket.bytesRead === 0;
    if (why && !hasOnlyKnocked) this.#onRefusal(`a connection to port ${localPort} was refused: ${why}`);
    return why === undefined;
  };

  #whyRefused(found: ListedSocket | undefined): string | undefined {
    if (!found) return `Linux does not list its client, which may be outside it, as Windows is for WSL; ${FOR_ALL}`;
    const { uid, closed } = found;
    // A user namespace may show root under any id.
    if (closed && (uid === ROOT || this.#outsiders !== undefined))
      return `its client closed it at once, and Linux then no longer says whose it was. Have the client wait for the close; or ${FOR_ALL}`;
    if (uid === this.#outsiders) return `its user is outside this user namespace; ${FOR_ALL}`;
    if (this.#allowed.has(uid)) return undefined;
    return `it is from the user with id ${uid}; to let them in, give --allow-local-users ${uid}`;
  }
}
