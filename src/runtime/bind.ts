import { type HostPort, joinHostPort } from '../base/address.js';
import { codeOf, messageOf } from '../base/errors.js';
import { ConfigError } from '../model/errors.js';

const CAUSES: Record<string, string> = {
  EADDRINUSE: 'the address is already in use',
  EACCES: 'permission denied; ports below 1024 need privileges',
  EADDRNOTAVAIL: 'this machine has no such address',
};

/** Turns a failure to listen into one line that names the flag. */
export async function bind(
  flag: string,
  address: HostPort,
  listener: { listen(address: HostPort): Promise<HostPort> },
): Promise<HostPort> {
  try {
    return await listener.listen(address);
  } catch (error) {
    const cause = CAUSES[codeOf(error)] ?? messageOf(error);
    throw new ConfigError(
      `cannot listen on ${joinHostPort(address.host, address.port)}: ${cause}. Choose another with ${flag}`,
    );
  }
}
