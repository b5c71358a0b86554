import { once } from 'node:events';
import { type AddressInfo, connect, createServer, type Server, type Socket } from 'node:net';
import { isLoopback, joinHostPort, TCP_KEEP_ALIVE_MS } from '../base/address.js';
import { codeOf, ignoreError, messageOf } from '../base/errors.js';
import { ConfigError } from '../model/errors.js';
import type { ListenAddress } from './arguments.js';
import { resetClient } from './relay.js';

const NO_SUCH_ADDRESS = ['EADDRNOTAVAIL', 'EAFNOSUPPORT'];
const ADVICE: Record<string, string> = {
  EADDRINUSE: 'the port is in use; give another as LOCAL:REMOTE, or :REMOTE for any free one',
  EACCES: 'permission denied; give a local port above 1023, as in 8080:80',
  EADDRNOTAVAIL: 'this machine has no such address',
};
/** The port that is free on the first address may be taken on the next. */
const FREE_PORT_TRIES = 5;
const SERVER_OPTIONS = {
  allowHalfOpen: true,
  noDelay: true,
  keepAlive: true,
  keepAliveInitialDelay: TCP_KEEP_ALIVE_MS,
};

export interface LocalPortOptions {
  addresses: readonly ListenAddress[];
  /** Asked about each connection to a loopback address. */
  admits?: ((client: Socket) => Promise<boolean>) | undefined;
  /** Takes a port for used if another program has it on all addresses. Only Linux refuses that by itself. */
  givesWay?: boolean;
  onNotice(text: string): void;
}

/** Whether some program takes connections there. */
export async function isAnswering(host: string, port: number): Promise<boolean> {
  const socket = connect({ host, port, signal: AbortSignal.timeout(1000) }).on('error', ignoreError);
  return once(socket, 'connect')
    .then(
      () => true,
      () => false,
    )
    .finally(() => socket.destroy());
}

/** One port number on one or more addresses, and its clients. */
export class LocalPort {
  readonly #options: LocalPortOptions;
  readonly #onClient: (client: Socket) => void;
  readonly #servers: Server[] = [];
  readonly #clients = new Set<Socket>();

  /**
   * A port in use on one half of "localhost" is an error, because a client would reach either this program or the other.
   * @throws {ConfigError} with the system's `code`.
   */
  static async open(port: number, options: LocalPortOptions, onClient: (client: Socket) => void): Promise<LocalPort> {
    for (let triesLeft = FREE_PORT_TRIES; ; triesLeft--) {
      const local = new LocalPort(options, onClient);
      try {
        await local.#listen(port);
        return local;
      } catch (error) {
        local.close();
        if (port !== 0 || codeOf(error) !== 'EADDRINUSE' || triesLeft === 0) throw error;
      }
    }
  }

  private constructor(options: LocalPortOptions, onClient: (client: Socket) => void) {
    this.#options = options;
    this.#onClient = onClient;
  }

  get addresses(): AddressInfo[] {
    return this.#servers.map((server) => server.address() as AddressInfo);
  }

  get port(): number {
    return this.addresses[0]?.port ?? 0;
  }

  close(): void {
    for (const server of this.#servers.splice(0)) server.close();
    for (const client of this.#clients) resetClient(client);
  }

  async #listen(port: number): Promise<void> {
    const { addresses, givesWay, onNotice } = this.#options;
    for (const [index, { host, optional }] of addresses.entries()) {
      const chosen = this.port || port;
      const server = createServer(SERVER_OPTIONS, (client) => void this.#screen(client, host));
      try {
        if (givesWay && chosen && process.platform !== 'linux' && (await isAnswering(host, chosen)))
          throw Object.assign(new Error(), { code: 'EADDRINUSE' });
        await once(server.listen({ host, port: chosen, ipv6Only: host === '::' }), 'listening');
        this.#servers.push(server.on('error', (error) => onNotice(`cannot accept: ${messageOf(error)}`)));
      } catch (error) {
        const code = codeOf(error);
        const hasOthers = this.#servers.length > 0 || index < addresses.length - 1;
        if (optional && hasOthers && NO_SUCH_ADDRESS.includes(code)) continue;
        const problem = `cannot listen on ${joinHostPort(host, chosen)}: ${ADVICE[code] ?? messageOf(error)}`;
        throw Object.assign(new ConfigError(problem), { code });
      }
    }
  }

  /** The pod hears nothing of a client that is refused. */
  async #screen(client: Socket, host: string): Promise<void> {
    const { admits } = this.#options;
    this.#clients.add(client.on('error', ignoreError).once('close', () => this.#clients.delete(client)));
    if (admits && isLoopback(host) && !(await admits(client))) resetClient(client);
    else if (!client.destroyed) this.#onClient(client);
  }
}
