import type { Gate } from '../../access/gate.js';
import type { User } from '../../model/identity.js';
import { hostRoute } from '../../url/hostname.js';
import type { ServiceLinks } from '../links.js';

/** A cluster is asked about this many single ports for one index at most. The rest are left out. */
const MAX_REVIEWS = 200;

/** The ports that the user may `get`. */
export async function visibleTo(gate: Gate, user: User | undefined, services: ServiceLinks[]): Promise<ServiceLinks[]> {
  const wholeNamespace = new Map<string, boolean>();
  const visible: ServiceLinks[] = [];
  let reviews = 0;
  for (const { namespace, name, ports } of services) {
    const all =
      wholeNamespace.get(namespace) ?? (await gate.mayGet(user, hostRoute({ namespace, name: '', port: '' }, '/')));
    wholeNamespace.set(namespace, all);
    const allowed = all ? ports : [];
    for (const port of all || reviews >= MAX_REVIEWS ? [] : ports) {
      const answer = gate.mayGet(user, hostRoute({ namespace, name, port: port.name || `${port.port}` }, '/'));
      if (answer instanceof Promise) reviews++;
      if (await answer) allowed.push(port);
    }
    if (all || allowed.length > 0) visible.push({ namespace, name, ports: allowed });
  }
  return visible;
}
