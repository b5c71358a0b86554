import { LocalUsers } from '../access/local-users.js';
import { isLoopback } from '../base/address.js';
import { type Config, hasSignIn } from '../config/options.js';
import { type Report, THE_GATEWAY, warning } from '../model/event.js';

/**
 * Which listeners are kept to their owner, since nothing else would stop the machine's other users: the traffic
 * listener if it hands out a cluster with no sign-in, and the admin listener if it shows a cluster or what a sign-in guards.
 */
export async function localUsersOf(
  config: Config,
  report: Report,
  mayBeOnLoopback = isLoopback(config.listen.host),
): Promise<Record<'traffic' | 'admin', LocalUsers | undefined>> {
  const { cluster, adminListen, adminTokenFile } = config;
  const signsIn = hasSignIn(config);
  const traffic = cluster && !signsIn && mayBeOnLoopback;
  const admin = (cluster || signsIn) && !adminTokenFile && adminListen !== undefined && isLoopback(adminListen.host);
  const onRefusal = (message: string): void => report(warning(THE_GATEWAY, 'UserRefused', message));
  const users = traffic || admin ? await LocalUsers.create(config.allowLocalUsers, onRefusal) : undefined;
  return { traffic: traffic ? users : undefined, admin: admin ? users : undefined };
}
