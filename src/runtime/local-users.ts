// Which loopback listeners are kept to their owner, since nothing else would stop the machine's other users.
import { LocalUsers } from '../access/local-users.js';
import { isLoopback } from '../base/address.js';
import { type Config, hasSignIn } from '../config/options.js';
import { type Report, THE_GATEWAY, warning } from '../model/event.js';

function localUsersOf({ allowLocalUsers }: Config, report: Report): Promise<LocalUsers | undefined> {
  return LocalUsers.create(allowLocalUsers, (message) => report(warning(THE_GATEWAY, 'UserRefused', message)));
}

/** The traffic listener is kept to its owner if it hands out a cluster with no sign-in. */
export async function trafficUsersOf(
  config: Config,
  report: Report,
  mayBeOnLoopback = isLoopback(config.listen.host),
): Promise<LocalUsers | undefined> {
  return config.cluster && !hasSignIn(config) && mayBeOnLoopback ? localUsersOf(config, report) : undefined;
}

/** The admin listener is kept to its owner if it has no tokens, and shows a cluster or what a sign-in guards. */
export async function adminUsersOf(config: Config, report: Report, boundTo: string): Promise<LocalUsers | undefined> {
  const isPrivate = (config.cluster || hasSignIn(config)) && !config.adminTokenFile;
  return isPrivate && isLoopback(boundTo) ? localUsersOf(config, report) : undefined;
}
