// The option `forwards` of a gateway. They are the first process's, whatever the number of workers.
import { LocalUsers } from '../access/local-users.js';
import { type Forward, PORT_FORWARD_OPTIONS } from '../config/forward-options.js';
import type { Config } from '../config/options.js';
import type { Forwards } from '../forward/forwards.js';
import type { ClusterAccess } from '../kube/current-context.js';
import { located, readAll } from '../model/errors.js';
import { notice, type Report, THE_GATEWAY, warning } from '../model/event.js';
import type { Duration } from '../model/inputs.js';
import type { Source } from '../model/source.js';

export interface ForwardChoices {
  list: readonly Forward[];
  /** The one that was given. That of `proxy` is else its context's, which must not hold for other contexts. */
  namespace: string | undefined;
  podRunningTimeout?: Duration | undefined;
  /** Follows the file that the list is from, and gives `apply` each later one. */
  follow?(apply: (list: readonly Forward[]) => Promise<void>, report: Report): Source;
}

/** No sign-in or filter can guard plain TCP, so forwards stay on loopback and with their owner, wherever HTTP is served. */
export function forwardsSource(config: Config, access: ClusterAccess, choices: ForwardChoices, report: Report): Source {
  let forwards: Forwards | undefined;
  let isClosed = false;
  const warnAs = (reason: string) => (message: string) => report(warning(THE_GATEWAY, reason, message));
  const apply = async (list: readonly Forward[]): Promise<void> => {
    if (!forwards && list.length === 0) return;
    const { parseAddresses, parseForward } = await import('../forward/arguments.js');
    const specs = readAll(list, (forward) => located('forwards', () => parseForward(forward)));
    forwards ??= new (await import('../forward/forwards.js')).Forwards({
      access,
      namespace: choices.namespace,
      addresses: parseAddresses(['localhost']),
      podTimeoutMs: PORT_FORWARD_OPTIONS.podRunningTimeout.read(choices.podRunningTimeout),
      admits: (await LocalUsers.create(config.allowLocalUsers, warnAs('UserRefused')))?.admits,
      onListening: (line) => report(notice(THE_GATEWAY, 'Forwarding', line)),
      onNotice: warnAs('ForwardTrouble'),
    });
    if (!isClosed) await forwards.apply(specs);
  };
  const file = choices.follow?.(apply, report);
  return {
    prepare: () => apply(choices.list),
    start: () => file?.start(),
    reload: async () => file?.reload?.(),
    close() {
      isClosed = true;
      file?.close();
      forwards?.close();
    },
  };
}
