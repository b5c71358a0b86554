import { once } from 'node:events';
import { type AddressInfo, createServer, type Server, type Socket } from 'node:net';
import { joinHostPort, TCP_KEEP_ALIVE_MS } from '../base/address.js';
import { codeOf, messageOf } from '../base/errors.js';
import { ConfigError } from '../model/errors.js';
import type { ListenAddress } from './arguments.js';

const NO_SUCH_ADDRESS = ['EADDRNOTAVAIL', 'EAFNOSUPPORT'];
const ADVICE: Record<string, string> = {
  EADDRINUSE: 'the port is in use; give another as LOCAL:REMOTE, or :REMOTE for any free one',
  EACCES: 'permission denied; give a local port above 1023, as in 8080:80',
  EADDRNOTAVAIL: 'this machine has no such address',
};
/** The port that is free on the first address may be taken on the next. */
const FREE_PORT_TRIES = 5;

export function addressOf(server: Server): AddressInfo {
  return server.address() as AddressInfo;
}

/**
 * Listens on the same port of every address. A port in use on one half of "localhost" is an error, because a client
 * would reach either this program or the other one.
 */
export async function listenOnAll(
  addresses: readonly ListenAddress[],
  port: number,
  onConnection: (client: Socket, host: string) => void,
  triesLeft: number = FREE_PORT_TRIES,
): Promise<Server[]> {
  const servers: Server[] = [];
  const options = { allowHalfOpen: true, noDelay: true, keepAlive: true, keepAliveInitialDelay: TCP_KEEP_ALIVE_MS };
  for (const [index, { host, optional }] of addresses.entries()) {
    const chosen = servers[0] ? addressOf(servers[0]).port : port;
    const server = createServer(options, (client) => onConnection(client, host));
    server.listen({ host, port: chosen, ipv6Only: host === '::' });
    try {
      await once(server, 'listening');
      servers.push(server);
    } catch (error) {
      const code = codeOf(error);
      const hasOthers = servers.length > 0 || index < addresses.length - 1;
      if (optional && hasOthers && NO_SUCH_ADDRESS.includes(code)) continue;
      for (const open of servers) open.close();
      if (port === 0 && code === 'EADDRINUSE' && triesLeft > 0)
        return listenOnAll(addresses, port, onConnection, triesLeft - 1);
      throw new ConfigError(`cannot listen on ${joinHostPort(host, chosen)}: ${ADVICE[code] ?? messageOf(error)}`);
    }
  }
  return servers;
}
